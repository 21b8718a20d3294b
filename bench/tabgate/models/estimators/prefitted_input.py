"""Builds the frame that a trained estimator is given: its own columns, with the cells and dtypes that it knows."""

import copy
from collections.abc import Iterator
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from tabgate.data.raw_table import name_key, quote_names
from tabgate.errors import CannotRun
from tabgate.models.estimators import boosters
from tabgate.models.estimators.code_fingerprint import nested_objects
from tabgate.models.estimators.recorded_categories import category_codes, is_text
from tabgate.models.estimators.user_estimator import is_from_sklearn, is_frozen
from tabgate.models.predictions import TableSource

MAX_UNKNOWN_SHARE = 0.2
# Where scikit-learn's meta-estimators keep the models that they hand their rows to.
INNER_MODELS = {"estimator", "estimator_", "estimators_", "calibrated_classifiers_", "regressor_"}


def unwrapped(estimator: Any) -> Any:
    """Return the model that a search or a `FrozenEstimator` hands its rows to."""
    while is_from_sklearn(estimator) and (is_frozen(estimator) or hasattr(estimator, "best_estimator_")):
        estimator = estimator.estimator if is_frozen(estimator) else estimator.best_estimator_
    return estimator


def training_columns(estimator: Any) -> list[Any] | None:
    """Return the names of the columns that it was trained on, if it records them."""
    estimator = unwrapped(estimator)
    if boosters.library_of(estimator):
        return boosters.feature_names(estimator)
    names = getattr(estimator, "feature_names_in_", None)
    # Inside a meta-estimator, LightGBM makes names up for the columns of an array.
    if names is None or list(names) == [f"Column_{place}" for place in range(len(names))]:
        return None
    return list(names)


def input_rows(
    name: str, estimator: Any, parsed: pd.DataFrame, source: TableSource
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the `parsed` rows as the estimator takes them, and any note for the user."""
    wanted = training_columns(estimator)
    original = source.original
    rows = original.like(parsed, wanted or ()) if original else parsed
    if wanted is None:
        return rows, _positional_note(name, unwrapped(estimator), rows)

    # LightGBM writes a space as an underscore.
    columns = {name_key(column).replace(" ", "_"): column for column in rows.columns}
    columns |= {name_key(column): column for column in rows.columns}
    renamed = source.renamed.items()
    columns |= {name_key(new): columns[name_key(old)] for old, new in renamed if name_key(old) in columns}
    present = [column for column in wanted if name_key(column) in columns]
    unused = _unused_columns(estimator)
    absent = [column for column in wanted if column not in present and column not in unused]
    if absent:
        raise CannotRun(
            f"{name} was trained on columns that these rows lack: {quote_names(absent)}; "
            "the file has to have them, and the table's declaration must not drop them"
        )
    rows = rows[[columns[name_key(column)] for column in present]].set_axis(present, axis=1)
    return _with_encoded_texts(estimator, rows), {}


def _with_encoded_texts(estimator: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """Where an encoder recorded texts, and pandas reads the column as numbers or booleans, restore the texts."""
    for column, categories in _encoded_columns(estimator):
        if column in rows and is_text(categories) and rows[column].count() and not is_text(rows[column]):
            cells = rows[column]
            codes = category_codes(cells, categories)
            rows[column] = cells.astype("str").mask(codes >= 0, pd.Series(categories[codes], cells.index))
    return rows


def _unused_columns(estimator: Any) -> set[Any]:
    """Return the columns, such as an id, that a leading `ColumnTransformer` drops and so can do without."""
    step = unwrapped(estimator)
    while is_from_sklearn(step) and hasattr(step, "steps"):
        step = step.steps[0][1]
    if not (hasattr(step, "transformers_") and hasattr(step, "feature_names_in_")):
        return set()
    names = list(step.feature_names_in_)
    dropped = [each for _, part, columns in step.transformers_ if part == "drop" for each in np.atleast_1d(columns)]
    return {each if isinstance(each, str) else names[each] for each in dropped}


def _positional_note(name: str, estimator: Any, rows: pd.DataFrame) -> dict[str, str]:
    is_booster = boosters.library_of(estimator)
    count = boosters.feature_count(estimator) if is_booster else getattr(estimator, "n_features_in_", None)
    if not count:
        return {}
    names = quote_names(list(map(str, rows.columns)))
    if count != rows.shape[1]:
        raise CannotRun(
            f"{name} takes {count} columns by position, and the table has {rows.shape[1]}: {names}; "
            "list its columns, in its order, as the table's `features`"
        )
    return {"note positions": f"it records no column names, so it takes them by position, in this order: {names}"}


def restoring_categories(estimator: Any) -> Any:
    """Return an estimator that predicts as this one does, with each booster's categories restored just before it."""
    if not any(map(boosters.library_of, nested_objects(estimator))):
        return estimator
    estimator = unwrapped(estimator)
    if boosters.library_of(estimator):
        return CastingBooster(estimator, estimator) if boosters.is_trained(estimator) else estimator
    # The user's own class is left to do its own casting.
    if not is_from_sklearn(estimator):
        return estimator

    duplicate = copy.copy(estimator)
    if hasattr(duplicate, "steps"):
        *first, (name, last) = duplicate.steps
        duplicate.steps = [*first, (name, restoring_categories(last))]
    for attribute in INNER_MODELS & vars(duplicate).keys():
        inner = getattr(duplicate, attribute)
        is_list = isinstance(inner, list)
        setattr(
            duplicate, attribute, list(map(restoring_categories, inner)) if is_list else restoring_categories(inner)
        )
    return duplicate


class CastingBooster:
    """Stands for `predictor`, and casts the rows for `booster` before each prediction."""

    def __init__(self, booster: Any, predictor: Any) -> None:
        self._booster = booster
        self._predictor = predictor

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._predictor, name)
        if name not in ("predict", "predict_proba", "decision_function"):
            return found

        @wraps(found)
        def method(rows: Any, **options: Any) -> Any:
            return found(boosters.with_recorded_categories(self._booster, rows), **options)

        return method


def unknown_category_warnings(estimator: Any, rows: pd.DataFrame) -> dict[str, str]:
    """Warn of a column in which an encoder does not know many of the cells, as when it was trained on another file."""
    warnings = {}
    for column, categories in _encoded_columns(estimator):
        if column not in rows:
            continue
        cells = rows[column].dropna()
        unknown = cells[~cells.isin(categories)]
        if len(unknown) > MAX_UNKNOWN_SHARE * len(rows):
            share = f"{len(unknown) / len(rows):.0%} of the cells of {column}"
            example = str(unknown.iloc[0])[:40]
            warnings[f"gate unknown {column}"] = f"its encoder does not know {share}, such as {example!r}"
    return warnings


def _encoded_columns(step: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each column that reaches an encoder unchanged but for imputation, with the encoder's categories."""
    step = unwrapped(step)
    if not is_from_sklearn(step):
        return
    names = getattr(step, "feature_names_in_", ())
    for _, part in getattr(step, "steps", ()):
        if type(part).__name__ != "SimpleImputer":
            step = part
            break
    for _, part, _ in getattr(step, "transformers_", ()):
        yield from _encoded_columns(part)
    categories = getattr(step, "categories_", ())
    if len(categories) == len(names):
        yield from zip(names, categories, strict=True)
