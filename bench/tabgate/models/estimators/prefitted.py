"""Predicts with an estimator that was trained elsewhere, matching its columns, categories and classes to the table."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.column_parsing import CODE_PATTERN, as_text
from tabgate.data.raw_table import name_key, quote_names
from tabgate.data.targets import NO, YES
from tabgate.errors import CannotRun
from tabgate.models.estimators.code_fingerprint import nested_objects
from tabgate.models.estimators.fitting import FittedEstimator
from tabgate.models.estimators.user_estimator import fitted_subestimators, is_frozen, last_step
from tabgate.models.predictions import Predictions, Problem, TableSource

MAX_UNKNOWN_SHARE = 0.2
PREFITTED_NOTE = (
    "it is judged as it was trained, so shots and seeds do not change it; refit=True trains it on the examples"
)


def predict_prefitted(name: str, estimator: Any, problem: Problem) -> Predictions:
    said = {"note trained": PREFITTED_NOTE}
    # What a FrozenEstimator is given is fixed: the cells as tabgate reads them, and classes by their number.
    frozen = is_frozen(last_step(estimator))
    test = _training_columns(name, estimator, problem)
    test, doubts = _training_dtypes(estimator, test, retype=not frozen)
    count = len(problem.description.classes)
    if count:
        own = _own_classes(estimator, count)
        places, reading = _map_classes(name, own, problem.source, count, by_number=frozen)
        fit = FittedEstimator(estimator, count, places, 0.0, answers=own)
        said |= reading
    else:
        fit = FittedEstimator(estimator, 0, np.empty(0), 0.0)
    return replace(Predictions.from_arrays(fit.predict(test)), warnings=said | doubts)


def _attribute_of(estimator: Any, attribute: str) -> Any:
    """Return an attribute of the estimator, or else of the fitted model that it wraps."""
    if hasattr(estimator, attribute):
        return getattr(estimator, attribute)
    inside = fitted_subestimators(last_step(estimator))
    return getattr(inside[0], attribute, None) if inside else None


def _training_columns(name: str, estimator: Any, problem: Problem) -> pd.DataFrame:
    """Select the columns that it was trained on, in its order and spelling. If it names none, pass all."""
    # The second is CatBoost's name for them. Trained on an array, it numbers them.
    wanted = getattr(estimator, "feature_names_in_", getattr(estimator, "feature_names_", None))
    if wanted is None or list(wanted) == [str(place) for place in range(len(wanted))]:
        return problem.test
    # LightGBM writes a space as an underscore.
    columns = {name_key(column).replace(" ", "_"): column for column in problem.test.columns}
    columns |= {name_key(column): column for column in problem.test.columns}
    columns |= {name_key(old): new for old, new in problem.source.renamed.items() if new in problem.test}
    absent = [column for column in wanted if name_key(column) not in columns]
    if absent:
        raise CannotRun(f"{name} was trained on columns that these rows lack: {quote_names(absent)}")
    return problem.test[[columns[name_key(column)] for column in wanted]].set_axis(list(wanted), axis=1)


def _training_dtypes(estimator: Any, test: pd.DataFrame, retype: bool) -> tuple[pd.DataFrame, dict[str, str]]:
    """Convert tabgate's floats and cleaned text back to what pandas gave the estimator in training."""
    known = _categories(estimator)
    columns = {}
    doubts = {}
    for name, column in test.items():
        if name not in known or column.dtype.kind == "f":
            columns[name] = _as_pandas_reads(column) if retype else column
            continue
        columns[name] = _as_categories(column, known[name])
        strangers = column[column.notna() & ~columns[name].isin(known[name])]
        if len(strangers) > MAX_UNKNOWN_SHARE * len(column):
            share = f"{len(strangers) / len(column):.0%} of the cells of {name}"
            doubts[f"gate unknown {name}"] = f"its encoder does not know {share}, such as {strangers.iloc[0][:40]!r}"
    return pd.DataFrame(columns), doubts


def _categories(estimator: Any) -> dict[Any, NDArray[Any]]:
    """By column, the categories that its encoders learnt."""
    known: dict[Any, NDArray[Any]] = {}
    for part in nested_objects(estimator):
        if inspect.isclass(part) or not hasattr(type(part), "fit"):
            continue
        names = getattr(part, "feature_names_in_", ())
        # Behind an imputer, an encoder has no names of its own.
        for _, step in getattr(part, "steps", [("", part)]):
            categories = getattr(step, "categories_", ())
            if len(categories) and len(categories) == len(names):
                known |= dict(zip(names, categories, strict=True))
    return known


def _as_categories(column: "pd.Series[Any]", categories: NDArray[Any]) -> "pd.Series[Any]":
    """Each cell as the encoder spells it: `True` for true, 3 for the text 3, or with the space that it had."""
    own = pd.Series(categories)
    spelling = {name_key(text): value for text, value in zip(as_text(own), own, strict=True) if pd.notna(text)}
    spelling |= {value: value for value in own if isinstance(value, str)}
    cells = {text: spelling.get(text, spelling.get(name_key(text), text)) for text in column.dropna().unique()}
    respelt = column.astype(object).map(cells).astype(object)
    if "?" in spelling and own.notna().all():
        respelt = respelt.fillna("?")
    return respelt.infer_objects()


def _as_pandas_reads(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if column.dtype.kind == "f":
        whole = ((column % 1 == 0) & (column.abs() < 2**53)).all()
        return column.astype("int64") if whole else column
    cells = column.dropna().astype("str")
    if cells.str.lower().isin(["true", "false"]).all():
        return column.astype("str").str.lower().map({"true": True, "false": False})
    if cells.str.fullmatch(r"-?[0-9]+(\.[0-9]+)?").all() and not cells.str.fullmatch(CODE_PATTERN).any():
        return pd.to_numeric(column)
    return column


def _own_classes(estimator: Any, count: int) -> NDArray[Any]:
    """Return its classes in the order of its probabilities. Without `classes_`, they are 0, 1, ..."""
    classes = _attribute_of(estimator, "classes_")
    return np.arange(count) if classes is None else np.asarray(classes)


def _map_classes(
    name: str, own: NDArray[Any], source: TableSource, count: int, by_number: bool
) -> tuple[NDArray[np.int64], dict[str, str]]:
    """Return the table's class for each of the estimator's, and any note for the user."""
    spellings = source.spellings
    written = [name_key(text) for text in as_text(pd.Series(own))]
    named = _classes_by_name(spellings)
    numbered = {str(place): place for place in range(count)} | ({"false": 0, "true": 1} if count == 2 else {})
    readings = [[reading[text] for text in written] for reading in (named, numbered) if set(written) <= set(reading)]
    if not readings:
        theirs = quote_names([each[0] for each in spellings])
        raise CannotRun(f"{name} predicts the classes {quote_names(written)}, and this table has {theirs}")
    places = readings[-1] if by_number else readings[0]
    if len(set(places)) < len(places) and (count > 2 or places.count(1) > 1):
        raise CannotRun(f"{name} tells classes apart that are one in this table: {quote_names(written)}")

    if len(spellings) != count or (set(written) <= set(named) and readings[0] == readings[-1]):
        return np.array(places), {}
    pairs = ", ".join(f"{text} as {spellings[place][0]}" for text, place in zip(written, places, strict=True))
    names = [name_key(each[0]) for each in spellings]
    # A LabelEncoder numbers the classes in sorted order, and `tabgate export` in the table's.
    if by_number or (len(readings) == 1 and (source.numbers_classes or names == sorted(names))):
        return np.array(places), {"note class numbers": f"its classes are read so: {pairs}"}
    if len(readings) > 1 and source.numbers_classes:
        return np.array(places), {}
    raise CannotRun(
        f"{name} predicts the classes {quote_names(written)}, which may stand for {quote_names(names)} "
        "in more than one order; declare the table's classes in the order in which the model numbers them"
    )


def _classes_by_name(spellings: Sequence[Sequence[str]]) -> dict[str, int]:
    named = {name_key(value): place for place, values in enumerate(spellings) for value in values}
    for words in (YES, NO):
        places = {named[word] for word in words if word in named}
        if len(spellings) == 2 and len(places) == 1 and set(named) <= {*YES, *NO}:
            named = dict.fromkeys(words, min(places)) | named
    return named
