"""Predicts with an estimator that was trained elsewhere, and matches its classes to the table's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.column_parsing import as_text
from tabgate.data.raw_table import name_key, quote_names
from tabgate.data.targets import NO, YES
from tabgate.errors import CannotRun
from tabgate.models.estimators import boosters
from tabgate.models.estimators.fitting import FittedEstimator
from tabgate.models.estimators.prefitted_input import (
    CastingBooster,
    input_rows,
    restoring_categories,
    unknown_category_warnings,
)
from tabgate.models.estimators.user_estimator import fitted_subestimators, is_frozen, last_step
from tabgate.models.predictions import Predictions, Problem, TableSource

MAX_ROWS_TO_CONFIRM = 2000
DECLARE_CLASSES = "declare the table's classes in the order in which the model numbers them, as classes=FIRST,SECOND"
PREFITTED_NOTE = "it is judged as it was trained, with no examples; refit=True trains it on a case's examples"


def predict_prefitted(name: str, estimator: Any, problem: Problem) -> Predictions:
    rows, said = input_rows(name, estimator, problem.test, problem.source)
    said |= {"note trained": PREFITTED_NOTE} | unknown_category_warnings(estimator, rows)
    count = len(problem.description.classes)
    with_classes = estimator
    if boosters.is_native(estimator):
        with_classes = boosters.with_sklearn_interface(estimator, has_classes=bool(count))
        predictor = CastingBooster(estimator, with_classes)
    else:
        predictor = restoring_categories(estimator)

    if count:
        own = _own_classes(with_classes, count)
        # The classes of a FrozenEstimator go by their number.
        by_number = is_frozen(last_step(estimator))
        places, reading = _map_classes(name, own, problem.source, count, by_number)
        fit = FittedEstimator(predictor, count, places, 0.0, answers=own)
        said |= reading
        if reading and not (by_number or problem.source.numbers_classes):
            _confirm_class_order(name, estimator, fit, problem)
    else:
        fit = FittedEstimator(predictor, 0, np.empty(0), 0.0)
    return replace(fit.predict_every_row(rows), warnings=said)


def _confirm_class_order(name: str, estimator: Any, fit: FittedEstimator, problem: Problem) -> None:
    """Refuse to read numbered classes in sorted order if another order fits the training rows better."""
    from scipy.optimize import linear_sum_assignment

    train = problem.train
    if train is None or len(np.unique(train.target)) < fit.classes:
        return
    train = train.take(np.arange(0, len(train), len(train) // MAX_ROWS_TO_CONFIRM + 1))
    rows, _ = input_rows(name, estimator, train.features, problem.source)
    probabilities = pd.DataFrame(fit.predict_every_row(rows).probabilities)
    by_class = probabilities.groupby(train.target).mean().reindex(range(fit.classes)).fillna(0).to_numpy()
    if by_class[linear_sum_assignment(by_class, maximize=True)].sum() > by_class.trace() + 1e-9:
        names = quote_names([each[0] for each in problem.source.spellings])
        raise CannotRun(
            f"{name} numbers its classes, and on the training rows its numbers do not fit the sorted order {names}; "
            f"{DECLARE_CLASSES}"
        )


def _attribute_of(estimator: Any, attribute: str) -> Any:
    """Return an attribute of the estimator, or else of the fitted model that it wraps."""
    if hasattr(estimator, attribute):
        return getattr(estimator, attribute)
    inside = fitted_subestimators(last_step(estimator))
    return getattr(inside[0], attribute, None) if inside else None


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
    named = classes_by_name(spellings)
    numbered = {str(place): place for place in range(count)} | ({"false": 0, "true": 1} if count == 2 else {})
    readings = [[reading[text] for text in written] for reading in (named, numbered) if set(written) <= set(reading)]
    if not readings:
        theirs = quote_names([each[0] for each in spellings])
        raise CannotRun(f"{name} predicts the classes {quote_names(written)}, and this table has {theirs}")
    places = readings[-1] if by_number else readings[0]
    if len(set(places)) < len(places) and (count > 2 or places.count(1) > 1):
        raise CannotRun(f"{name} tells classes apart that are one in this table: {quote_names(written)}")

    if len(spellings) != count or (set(written) <= set(named) and places == readings[0]):
        return np.array(places), {}
    pairs = ", ".join(f"{text} as {spellings[place][0]}" for text, place in zip(written, places, strict=True))
    names = [name_key(each[0]) for each in spellings]
    # A LabelEncoder numbers the classes in sorted order.
    are_numbers = all(name.removeprefix("-").isdecimal() for name in names)
    is_sorted = names == (sorted(names, key=int) if are_numbers else sorted(names))
    if by_number or source.numbers_classes or is_sorted:
        return np.array(places), {"note class numbers": f"its classes are read so: {pairs}"}
    raise CannotRun(
        f"{name} predicts the classes {quote_names(written)}, which may stand for {quote_names(names)} "
        f"in more than one order; {DECLARE_CLASSES}"
    )


def classes_by_name(spellings: Sequence[Sequence[str]]) -> dict[str, int]:
    named = {name_key(value): place for place, values in enumerate(spellings) for value in values}
    for words in (YES, NO):
        places = {named[word] for word in words if word in named}
        if len(spellings) == 2 and len(places) == 1 and set(named) <= {*YES, *NO}:
            named = dict.fromkeys(words, min(places)) | named
    return named
