"""Reads a model's output as predictions: scores, a column for each class, labels, or a regression's values.

A `predictions:`, `python:` or `endpoint:` model may give:

- One column of scores, from 0 to 1, for two classes. They are of the positive class, which the table has to make plain:
  by words such as yes and no, by 1 and 0, or by `positive`.
- A column for each class, named for it as `gold`, `p_gold`, `prob(gold)` or `gold_score`. They add up to 1. An array
  has no names, so it needs `classes=`, unless the classes are 0, 1, ... or the table declares its `classes`.
- Labels. Alone, they get the metrics of decisions. Beside scores, a column called `prediction`, `pred` or `decision`
  holds the model's own decisions.
- One column of numbers, for a regression.

Columns that the table has too are passed over, and so is a copy of the target beside other columns. Where more than one
column could be meant, or a column's class is unclear, the case is an error that says so.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from scipy.special import expit, logit, softmax

from tabgate.data.number_parsing import Column
from tabgate.data.raw_table import name_key, quote_names
from tabgate.errors import ModelError
from tabgate.models.estimators.fitting import MIN_LOG_ODDS
from tabgate.models.external.class_names import SCORE_WORDS, ClassNames
from tabgate.models.external.options import OutputOptions
from tabgate.models.predictions import ASSUMED_CLASS, NAMED_AS_TRUTH, THRESHOLD, Predictions, Problem, log_odds
from tabgate.stats.decision_metrics import decisions_at
from tabgate.stats.sample import Floats

# By name: a column, or an array with several columns.
Outputs = Mapping[str, Column | NDArray[Any]]
DescribeRows = Callable[[NDArray[np.intp]], str]

DECISION_NAME = re.compile(r"(y_?)?(decisions?|pred(ict(ed|ions?)?)?)([ _](label|class))?")
TRUTH_NAME = re.compile(r"label|target|actual|truth|y|y_?true|y_?test|true[ _](label|class)")
NEGATION = re.compile(r"(^|[\W_])(no|not|non|neg|negative)([\W_]|$)")
# A probability may leave its range by this much through rounding, and a row's sum may miss 1 by this much a class.
ROUNDING, ROUNDING_OF_A_SUM = 1e-6, 0.006


def as_outputs(name: str, values: Any, rows: int) -> Outputs:
    """Convert an array, a list or a column to one output. It may be flat, nested, or a single column."""
    if not isinstance(values, pd.Series) or (len(values) and isinstance(values.iloc[0], list | np.ndarray)):
        try:
            values = np.asarray(values.tolist() if isinstance(values, pd.Series) else values)
        except ValueError:
            raise ModelError(f"the rows of {name or 'its output'} differ in length") from None
    fits = values.size and values.size % rows == 0 and (values.ndim == 1 or rows in (len(values), values.size))
    if not fits or (values.ndim == 1 and isinstance(values, pd.Series) and len(values) != rows):
        raise ModelError(f"{name or 'its output'} has the shape {values.shape}, for {rows:,} rows")
    if values.size > rows:
        return {name: np.reshape(values, (rows, -1))}
    column = values if isinstance(values, pd.Series) else pd.Series(values.ravel())
    return {name: column.reset_index(drop=True).infer_objects()}


@dataclass(frozen=True)
class OutputReader:
    """`describe` names some of the problem's rows, for a message."""

    problem: Problem
    options: OutputOptions
    describe: DescribeRows

    @property
    def _classes(self) -> ClassNames:
        return ClassNames(self.problem.source)

    def read(self, outputs: Outputs) -> Predictions:
        """Raise a `ModelError` that names the cause, if the outputs cannot be read in one way only."""
        columns = self._as_columns(self._candidates(outputs))
        predictions = self._from_columns(columns)
        names = [name for name in columns if self._is_named_as_truth(name)]
        if names and not self.options.column:
            return replace(predictions, provenance={**predictions.provenance, NAMED_AS_TRUTH: names[0]})
        return predictions

    def _is_named_as_truth(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.problem.source.target) or bool(TRUTH_NAME.fullmatch(name_key(name)))

    def _from_columns(self, columns: Mapping[str, Column]) -> Predictions:
        if not self.problem.description.classes:
            return Predictions(self._numbers(*self._only_one(columns, "its predictions")))

        labels = {
            name: self._classes.of_labels(column) for name, column in columns.items() if self._may_be_labels(name)
        }
        labels = {name: own for name, own in labels.items() if _all_known(own, columns[name])}
        decisions = [own for name, own in labels.items() if DECISION_NAME.fullmatch(name_key(name))]
        scores = {name: column for name, column in columns.items() if name not in labels and is_numeric_dtype(column)}
        if not scores:
            return self._from_labels(columns, labels)
        predictions = self._from_scores(scores)
        if self.options.threshold is not None:
            return self._at_own_threshold(predictions, self.options.threshold)
        return self._with_decisions(predictions, decisions[0]) if len(decisions) == 1 else predictions

    def _candidates(self, outputs: Outputs) -> Outputs:
        """Keep the outputs that may be the model's own."""
        source = self.problem.source
        if self.options.column:
            chosen = {name: own for name, own in outputs.items() if name_key(name) == name_key(self.options.column)}
            if not chosen:
                raise ModelError(f"it has no column {self.options.column!r}; it has {quote_names(list(outputs))}")
            return chosen
        of_table = set(map(name_key, source.columns))
        own = {name: each for name, each in outputs.items() if name_key(name) not in of_table or len(outputs) == 1}
        kept = {
            name: each
            for name, each in own.items()
            if not self._is_named_as_truth(name) or self._is_class_score(name, each)
        }
        if not own:
            raise ModelError("it has no column of predictions beside those of the table; name one as column=NAME")
        # A lone column may well have the target's name, but not beside one that is a feature's too.
        if not kept and len(own) < len(outputs):
            raise ModelError(
                f"it has only the table's own columns, {quote_names(list(outputs))}; name one as column=NAME"
            )
        return kept or own

    def _is_class_score(self, name: str, output: Column | NDArray[Any]) -> bool:
        """Whether a column holds fractions under a class's name, as `churned` may where the target is so called too."""
        has_fractions = output.dtype.kind == "f" and bool((output % 1 > 0).any())
        return has_fractions and bool(self.problem.description.classes) and self._classes.of_column(name) is not None

    def _as_columns(self, outputs: Outputs) -> dict[str, Column]:
        """Give each column of an array its class's name."""
        columns = {name: output for name, output in outputs.items() if isinstance(output, pd.Series)}
        arrays = {name: output for name, output in outputs.items() if name not in columns}
        if not arrays:
            return columns
        name, array = self._only_one(arrays, "its scores")
        if not self.problem.description.classes:
            raise ModelError(f"{name or 'its output'} has {array.shape[1]} columns, and a regression takes one")
        names = self.options.classes or self._classes.by_position()
        if not names or len(set(names)) != array.shape[1]:
            raise ModelError(
                f"{name or 'its output'} has {array.shape[1]} columns with no names, and the classes are "
                f"{self._classes.listed}; give the class of each column in the spec, as classes=[FIRST,SECOND]"
            )
        decisions = {name: column for name, column in columns.items() if DECISION_NAME.fullmatch(name_key(name))}
        return decisions | {f"p({each})": pd.Series(array[:, at]).infer_objects() for at, each in enumerate(names)}

    def _only_one(self, candidates: Mapping[str, Any], what: str) -> tuple[str, Any]:
        """Return the only candidate, or else the only one that is named as a prediction is."""
        named = [name for name in candidates if DECISION_NAME.fullmatch(name_key(name))]
        names = named if len(named) == 1 else list(candidates)
        if len(names) > 1:
            raise ModelError(f"{quote_names(names)} could each be {what}; name one in the spec, as column=NAME")
        return names[0], candidates[names[0]]

    def _may_be_labels(self, name: str) -> bool:
        is_score = any(word in SCORE_WORDS for word in re.split(r"[\W_]+", name_key(name)))
        is_a_target = name_key(name) in map(name_key, self.problem.source.target)
        is_of_a_class = self._classes.of_column(name) is not None and not is_a_target
        return not (is_score or is_of_a_class or self.options.positive)

    def _numbers(self, name: str, column: Column) -> Floats:
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
        self._refuse(column.notna().to_numpy() & np.isnan(numbers), f"{name or 'its output'} is not a number", column)
        return numbers

    def _refuse(self, wrong: NDArray[np.bool_], fault: str, cells: Column, advice: str = "") -> None:
        rows = np.flatnonzero(wrong)
        if len(rows):
            raise ModelError(
                f"{fault} in {self.describe(rows)}, where the first has {str(cells.iloc[rows[0]])[:40]!r}{advice}"
            )

    def _from_labels(self, columns: Mapping[str, Column], labels: Mapping[str, Floats]) -> Predictions:
        if not labels:
            name, column = self._only_one(columns, "its predictions")
            numbers = pd.to_numeric(column, errors="coerce")
            if numbers.count() > column.count() / 2:
                self._numbers(name, column)
            strangers = np.isnan(self._classes.of_labels(column)) & column.notna().to_numpy()
            self._refuse(strangers, f"{name or 'its output'} is none of the classes {self._classes.listed}", column)
        _, values = self._only_one(labels or {name: self._classes.of_labels(column)}, "its predictions")
        if self.options.threshold is not None:
            raise ModelError("it gives only labels, so it takes no threshold")
        chosen = np.eye(self._classes.count)[np.nan_to_num(values).astype(int)]
        return Predictions(values, log_odds(chosen), provenance={"scores": "labels"})

    def _from_scores(self, columns: Mapping[str, Column]) -> Predictions:
        classes = self._classes
        named = {name: label for name in columns if (label := classes.of_column(name)) is not None}
        provenance = {"scores": "margins" if self.options.scores == "margins" else "probabilities"}
        if len(set(named.values())) == classes.count:
            scores = self._of_all_classes({name: columns[name] for name in named}, named)
        elif classes.count > 2:
            lacking = quote_names([classes.name_of(at) for at in range(classes.count) if at not in named.values()])
            raise ModelError(f"none of its columns {quote_names(list(columns))} is named for the classes {lacking}")
        else:
            name = self._score_column(columns)
            label = self._class_of_scores(name, named.get(name))
            if name not in named and not self.options.positive:
                provenance[ASSUMED_CLASS] = "the positive class"
            own = self._checked_scores(name, columns[name])
            scores = (2 * label - 1) * (_logit(own) if self.options.scores == "probabilities" else own)
        values = scores > 0 if scores.ndim == 1 else np.nan_to_num(scores).argmax(axis=1)
        is_missing = np.isnan(scores).reshape(len(scores), -1).any(axis=1)
        return Predictions(np.where(is_missing, np.nan, values), scores, provenance=provenance)

    def _score_column(self, columns: Mapping[str, Column]) -> str:
        """Return the one column of scores. Others that could not be probabilities, such as amounts, are passed over."""
        names = list(columns)
        if len(names) > 1 and self.options.scores == "probabilities":
            names = [name for name in names if columns[name].dropna().between(0, 1).all() or _is_score_name(name)]
        if len(names) != 1 or (len(columns) > 1 and not _is_score_name(names[0])):
            raise ModelError(
                f"the class of each of its columns {quote_names(list(columns))} is unclear, since the classes are "
                f"{self._classes.listed}; name the columns for them, or name one in the spec, as column=NAME"
            )
        return names[0]

    def _class_of_scores(self, name: str, named: int | None) -> int:
        classes = self._classes
        if self.options.positive:
            label = classes.of_value(self.options.positive)
            if label is None:
                raise ModelError(f"positive={self.options.positive} is none of the classes {classes.listed}")
            return label
        if named is not None:
            return named
        if not self.problem.source.positive_is_known or NEGATION.search(name_key(name)):
            raise ModelError(
                f"it is unclear which of the classes {classes.listed} the scores in {name or 'its output'} are of; "
                "name the table's positive class, or add positive=CLASS to the spec"
            )
        return 1

    def _checked_scores(self, name: str, column: Column) -> Floats:
        scores = self._numbers(name, column)
        if self.options.scores == "probabilities":
            advice = "; for other scores than probabilities, add scores=margins or scores=log_odds to the spec"
            outside = (scores < -ROUNDING) | (scores > 1 + ROUNDING)
            self._refuse(outside, f"{name or 'its output'} is outside 0 to 1", column, advice)
            return scores
        return np.where(np.isinf(scores), -np.sign(scores) * MIN_LOG_ODDS, scores)

    def _of_all_classes(self, columns: Mapping[str, Column], labels: Mapping[str, int]) -> Floats:
        """Several columns of one class are added up, as where the table joins all classes but the positive one."""
        given = np.column_stack([self._checked_scores(name, column) for name, column in columns.items()])
        if self.options.scores == "probabilities":
            sums = given.sum(axis=1)
            wrong = np.abs(sums - 1) > ROUNDING_OF_A_SUM * len(columns)
            self._refuse(wrong, f"{quote_names(list(columns))} do not add up to 1", pd.Series(sums.round(4)))
        elif len(columns) == self._classes.count:
            return log_odds(given[:, np.argsort(list(labels.values()))])
        else:
            given = softmax(given, axis=1)
        shares = given @ np.eye(self._classes.count)[list(labels.values())]
        scores = _logit(shares)
        return scores[:, 1] if self._classes.count == 2 else scores

    def _with_decisions(self, predictions: Predictions, decisions: Floats) -> Predictions:
        scores = predictions.scores
        assert scores is not None
        if ASSUMED_CLASS in predictions.provenance:
            lowest_positive = np.nanmin(scores[decisions == 1], initial=np.inf)
            if np.nanmax(scores[decisions == 0], initial=-np.inf) > lowest_positive:
                raise ModelError(
                    f"its decisions are not a threshold on its scores, as a score of {expit(lowest_positive):.3g} is "
                    "positive and a higher one is not, so the scores may be of each row's own decision; if they are of "
                    "the positive class, name their column for it, or read them alone with column=NAME"
                )
        return replace(predictions, values=decisions)

    def _at_own_threshold(self, predictions: Predictions, threshold: float) -> Predictions:
        scores = predictions.scores
        if scores is None or scores.ndim > 1 or self.options.scores == "margins":
            raise ModelError("a threshold needs the probabilities of two classes")
        provenance = {**predictions.provenance, THRESHOLD: f"{threshold:g}"}
        return replace(predictions, values=decisions_at(scores, float(logit(threshold))), provenance=provenance)


def _all_known(labels: Floats, column: Column) -> bool:
    return bool(column.count()) and np.count_nonzero(~np.isnan(labels)) == column.count()


def _is_score_name(name: str) -> bool:
    words = re.split(r"[\W_]+", name_key(name))
    return any(word in SCORE_WORDS for word in words) or bool(DECISION_NAME.fullmatch(name_key(name)))


def _logit(probabilities: Floats) -> Floats:
    scores: Floats = np.clip(logit(np.clip(probabilities, 0, 1)), MIN_LOG_ODDS, -MIN_LOG_ODDS)
    return scores
