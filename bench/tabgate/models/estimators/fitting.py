"""Fits an estimator, and converts its predictions to log-odds."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax, logit

from tabgate.data.splits.rows import Rows
from tabgate.errors import ModelError
from tabgate.models.estimators.code_fingerprint import nested_objects
from tabgate.models.predictions import Predictions, log_odds
from tabgate.stats.sample import Floats

# The log-odds that stand for a probability of zero: lower than those of any float64, yet finite.
MIN_LOG_ODDS = -750.0


@dataclass(frozen=True, eq=False)
class FittedEstimator:
    """A fitted estimator, and how its classes map to the table's.

    Attributes:
        classes: The number of classes in the table, or 0 for a regression.
        seen: The classes that have an example. With only one, nothing is fitted.
        answers: For an estimator that was trained elsewhere, its own label for each class in `seen`.
    """

    estimator: Any
    classes: int
    seen: NDArray[Any]
    seconds: float
    answers: NDArray[Any] | None = None

    @classmethod
    def of(cls, estimator: Any, examples: Rows, classes: int) -> "FittedEstimator":
        from sklearn.exceptions import ConvergenceWarning

        seen = np.unique(examples.target)
        started = time.perf_counter()
        if not classes or len(seen) > 1:
            with warnings.catch_warnings():
                # Both come with fitting a handful of rows, and would be repeated for every case.
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes is greater")
                # Some libraries insist on labels without gaps.
                target = np.searchsorted(seen, examples.target) if classes else examples.target.copy()
                # Other cases share these rows, and a user's estimator may change what it is given.
                estimator.fit(examples.features.copy(deep=False), target)
        return cls(estimator, classes, seen, time.perf_counter() - started)

    def predict(self, test: pd.DataFrame) -> dict[str, NDArray[Any]]:
        """Predict each distinct row once. Otherwise rounding could rank one of two equal rows above the other."""
        hashes = pd.util.hash_pandas_object(test, index=False).to_numpy()
        first = np.flatnonzero(~pd.Series(hashes).duplicated())
        copy_of = pd.factorize(hashes)[0]
        return {name: array[copy_of] for name, array in self.predict_every_row(test.iloc[first]).arrays().items()}

    def predict_every_row(self, test: pd.DataFrame) -> Predictions:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            warnings.filterwarnings("ignore", "X has feature names, but")
            return self._predict(test)

    def _predict(self, test: pd.DataFrame) -> Predictions:
        if self.classes and len(self.seen) == 1:
            certain = np.full((len(test), 1), -MIN_LOG_ODDS)
            return Predictions(np.full(len(test), float(self.seen[0])), self._for_all_classes(certain))
        given = np.asarray(self.estimator.predict(test.copy(deep=False)))
        if given.size != len(test):
            raise ModelError(f"it gives {given.size:,} predictions for {len(test):,} rows")
        if not self.classes:
            return Predictions(given.astype(np.float64).reshape(len(test)))
        places = self._places(given.reshape(len(test)))
        scores = self._for_all_classes(_class_scores(self.estimator, test, places, len(self.seen)))
        return Predictions(self.seen[places].astype(np.float64), scores)

    def _places(self, given: NDArray[Any]) -> NDArray[np.int64]:
        """Return the index in `seen` of each predicted label."""
        answers = np.arange(len(self.seen)) if self.answers is None else self.answers
        place_of = {answer: place for place, answer in enumerate(answers.tolist())}
        values = (given.astype(np.float64) if self.answers is None else given).tolist()
        strangers = [value for value in values if value not in place_of]
        if strangers:
            if self.answers is None or (isinstance(strangers[0], float) and not strangers[0].is_integer()):
                raise ModelError(
                    "it is a regressor, but the target has classes; for a numeric target, declare regression=true"
                )
            raise ModelError(f"it predicts {strangers[0]!r}, which is not among its classes; name them in classes_")
        return np.array([place_of[value] for value in values], dtype=np.int64)

    def _for_all_classes(self, scores: Floats) -> Floats:
        """Widen the scores to all classes. A class with no example gets the lowest score in every row."""
        widened = np.full((len(scores), self.classes), MIN_LOG_ODDS)
        widened[:, self.seen] = scores
        return widened[:, 1] if self.classes == 2 else widened


def _class_scores(estimator: Any, test: pd.DataFrame, places: NDArray[np.int64], classes: int) -> Floats:
    """Each class's log-odds against the rest. Where an estimator has no probabilities, its margins stand for logits."""
    probabilities = margins = None
    if hasattr(estimator, "predict_proba"):
        probabilities = np.asarray(estimator.predict_proba(test.copy(deep=False)), dtype=np.float64)
        if probabilities.shape != (len(test), classes):
            raise ModelError(f"its probabilities have the shape {probabilities.shape}, not {(len(test), classes)}")
    if hasattr(estimator, "decision_function"):
        with _one_margin_per_class(estimator) if classes > 2 else nullcontext():
            margins = np.asarray(estimator.decision_function(test.copy(deep=False)), dtype=np.float64)
        margins = np.column_stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins
    # Where the margins are the logits, they still rank the rows whose probabilities have rounded to 0 or 1.
    if margins is not None and margins.shape[1] == classes:  # noqa: SIM102
        if probabilities is None or np.allclose(np.exp(log_softmax(margins, axis=1)), probabilities, atol=1e-6):
            odds = log_odds(margins)
            return np.column_stack([-odds, odds]) if classes == 2 else odds
    if probabilities is None:
        probabilities = np.eye(classes)[places]
    scores: Floats = np.clip(logit(np.clip(probabilities, 0, 1)), MIN_LOG_ODDS, -MIN_LOG_ODDS)
    return scores


@contextmanager
def _one_margin_per_class(estimator: Any) -> Iterator[None]:
    """Under `decision_function_shape="ovo"`, an SVM gives a margin for each pair of classes. Switch that off."""
    # A stack's final estimator was trained on the margins as they are.
    parts = nested_objects(estimator, closed=lambda part: "final_estimator_" in getattr(part, "__dict__", ()))
    pairwise = [part for part in parts if getattr(part, "__dict__", {}).get("decision_function_shape") == "ovo"]
    for part in pairwise:
        part.decision_function_shape = "ovr"
    try:
        yield
    finally:
        for part in pairwise:
            part.decision_function_shape = "ovo"
