"""`Problem`, which a model is given, and `Predictions`, which it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_expit, logsumexp

from tabgate.data.original_cells import OriginalCells
from tabgate.data.row_ids import RowIds
from tabgate.data.splits.rows import Rows
from tabgate.data.table import Description
from tabgate.engines.batching import collect_prompts
from tabgate.engines.interface import Prompt
from tabgate.errors import ModelError
from tabgate.stats.sample import Floats

# The values of `scores` in provenance for scores that only rank the rows, and are not log-odds.
UNCALIBRATED_SCORES = ("answers", "labels", "margins")
# In provenance: the threshold of its decisions, and that a lone column of scores was taken for the positive class.
THRESHOLD, ASSUMED_CLASS = "threshold", "scores taken for"
# In provenance: the lone column of an output, if it has a name that the true labels might have.
NAMED_AS_TRUTH = "column"
# The values of `scores` in provenance for probabilities that a model stated, and for shares of its samples.
STATED, SAMPLED = "stated", "sampled"
# In provenance: what a search chose. Seeds that choose differently are averaged all the same.
CHOICE = "choice"
# Among the extras: for each row and class, whether a service gave only an upper bound for its probability.
CENSORED = "censored_labels"
# In provenance and among the warnings, if a model reasoned without being asked to.
REASONING = "reasoning"
# In provenance: the version of the default prompt. A result that the first version gave has none.
DEFAULT_PROMPT = "default_prompt"
# If the labels get less of the probability than this, a model's scores are those of replies that it would not give.
LOW_LABEL_MASS = 0.5


def is_low_label_mass(mass: float | None) -> bool:
    return mass is not None and mass < LOW_LABEL_MASS


def describe_low_label_mass(mass: float) -> str:
    return f"the labels get only {mass:.1%} of the probability, so its scores are unsound"


def recorded_prompt_version(provenance: Mapping[str, str]) -> int:
    """Return the version of the default prompt, for a result that was asked with it."""
    return int(provenance.get(DEFAULT_PROMPT, 1))


@dataclass(frozen=True)
class TableSource:
    """What a model that was trained elsewhere needs to know about the original table.

    Attributes:
        spellings: For each class, its values in the file.
        renamed: The declaration's new name for each renamed column.
        cells: The features before any shift.
        original: Reads rows as the table's owner has them.
        is_held_out: Whether the test rows are known to be new to such a model.
        is_own: Whether the table is the user's own.
        numbers_classes: Whether the declaration gives each class its number.
        positive_is_known: Whether the declaration or the words of two classes say which is positive.
        ids: The id of each row of the table, if it declares one.
        target: The names that the target column may have.
        columns: The names of the table's other columns.
    """

    spellings: tuple[tuple[str, ...], ...] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)
    dataset: str = ""
    fingerprint: str = ""
    cells: pd.DataFrame | None = field(default=None, compare=False, repr=False)
    original: OriginalCells | None = field(default=None, compare=False, repr=False)
    is_held_out: bool = True
    is_own: bool = False
    numbers_classes: bool = False
    positive_is_known: bool = True
    ids: RowIds | None = field(default=None, compare=False, repr=False)
    target: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that a model may see. The test labels are not part of it.

    Attributes:
        description: The task, its text, and what the classes and the features mean.
        examples: The labelled rows, with `features` and `target`.
        test: The rows to predict.
        axes: The case's value of each axis, by name.
        template: The name of the prompt's template.
        shots: How many examples the case asks for. Under `all`, the number of training rows.
        train: For a method, or a model that `reads_train`, all the training rows. A split by time keeps their order.
        own_examples: If a method gives each test row examples of its own, those. See `examples_by_row`.
        head_labels: For a model with a classification head, the name of its output for each class.
        scoring: `stated` or `sampled`, if a method gets a language model's scores without its log-probabilities.
        takes_answer_start: Whether a language model's reply can be started for it.
    """

    description: Description
    examples: Rows
    test: pd.DataFrame
    seed: int = 0
    serializer: str | None = None
    task_text: str = "context"
    search_steps: int = 0
    axes: Mapping[str, Any] = field(default_factory=dict)
    source: TableSource = field(default_factory=TableSource)
    template: str = "default"
    shots: int = 0
    train: Rows | None = None
    own_examples: Sequence[Rows] = ()
    head_labels: tuple[str, ...] = ()
    scoring: str = ""
    takes_answer_start: bool = True

    @property
    def examples_by_row(self) -> list[Rows]:
        """The examples of each test row."""
        return list(self.own_examples) or [self.examples] * len(self.test)


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's answer for each test row.

    Attributes:
        values: A class index or a regression's value, or NaN where the reply could not be read.
        scores: Log-odds: of class 1 with two classes, and a column for each class against the rest with more.
        extras: Further arrays with a value for each row, such as `label_mass`.
        usage: Counts of tokens and dollars.
        variant: A digest of the prompt's wording or the estimator's code. Results that differ in it are not averaged.
        texts: Samples for a reader: a `prompt`, and perhaps a `reply`, an `explanation` and a `rule`.
        prompts, replies: For each row, the last prompt about it and the reply to that.
        rows: In an answer to a method, the index of the rows that it asked about.
    """

    values: Floats
    scores: Floats | None = None
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    seconds: float = 0.0
    usage: Mapping[str, float] = field(default_factory=dict)
    variant: str = ""
    provenance: Mapping[str, str] = field(default_factory=dict)
    warnings: Mapping[str, str] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)
    prompts: Sequence[Prompt | None] = field(default=(), repr=False)
    replies: Sequence[str] = field(default=(), repr=False)
    rows: "pd.Index[Any] | None" = field(default=None, repr=False)

    @property
    def logprobs(self) -> Floats:
        """A column for each class, with its log-probability among the classes. NaN where there is no answer."""
        if self.scores is None:
            raise ModelError("a regression has values, and no probabilities")
        odds = np.column_stack([-self.scores, self.scores]) if self.scores.ndim == 1 else self.scores
        return np.where(self.valid[:, None], log_expit(odds), np.nan)

    @property
    def probabilities(self) -> Floats:
        """A column for each class."""
        return np.exp(self.logprobs)

    @property
    def valid(self) -> NDArray[np.bool_]:
        readable = np.isfinite(self.values)
        if self.scores is None:
            return readable
        return readable & np.isfinite(self.scores).reshape(len(readable), -1).all(axis=1)

    def arrays(self) -> dict[str, NDArray[Any]]:
        scores = {} if self.scores is None else {"score": self.scores}
        return {"prediction": self.values, **scores, **self.extras}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], **details: Any) -> "Predictions":
        extras = dict(arrays)
        return cls(extras.pop("prediction"), extras.pop("score", None), extras, **details)

    @classmethod
    def from_logprobs(cls, logprobs: Any) -> "Predictions":
        """Build predictions from each row's class log-probabilities, normalised or not. An empty row has no answer.

        >>> Predictions.from_logprobs([[-2.0, -0.5], [-1.0, -3.0], []]).scores
        array([ 1.5, -2. ,  nan])
        """
        classes = max(map(len, logprobs), default=0)
        if classes < 2:
            raise ModelError("no row has the log-probabilities of two or more classes")
        if not all(map(len, logprobs)):
            logprobs = [row if len(row) else [np.nan] * classes for row in logprobs]
        table = np.array(logprobs, dtype=np.float64)
        values = np.where(np.isnan(table).any(axis=1), np.nan, table.argmax(axis=1))
        return cls(values, log_odds(table))

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """Concatenate the predictions for several batches of rows.

        >>> Predictions.joined([Predictions.from_logprobs([[0, 3]]), Predictions.from_logprobs([[1, 0]])]).scores
        array([ 3., -1.])
        """
        whole = concatenate_predictions(list(parts))
        indexes = [part.rows for part in parts if part.rows is not None]
        return replace(whole, rows=indexes[0].append(indexes[1:])) if len(indexes) == len(parts) else whole

    @classmethod
    def mean(cls, several: Sequence["Predictions"]) -> "Predictions":
        """Average the log-probabilities, or a regression's values. A row that any of them lacks has no answer.

        >>> Predictions.mean([Predictions.from_logprobs([[0, 3]]), Predictions.from_logprobs([[1, 0]])]).scores
        array([1.])
        """
        first, *others = several
        for other in others:
            if first.rows is not None and other.rows is not None and not first.rows.equals(other.rows):
                raise ModelError("the predictions in a mean have to be for the same rows, in the same order")
        if first.scores is None:
            return cls(np.mean([each.values for each in several], axis=0), rows=first.rows)
        # Rounded, so that the order of a sum does not break a tie.
        logprobs = np.mean([each.logprobs for each in several], axis=0).round(12)
        return replace(cls.from_logprobs(logprobs), rows=first.rows)


def validate_predictions(predictions: Predictions, problem: Problem, name: str) -> Predictions:
    """Refuse predictions whose shape or values do not fit the problem. Without scores, the answers are used."""
    if not isinstance(predictions, Predictions):
        raise ModelError(f"{name} has to return tabgate.Predictions, not {type(predictions).__name__}")
    rows = len(problem.test)
    classes = len(problem.description.classes)
    try:
        values = np.asarray(predictions.values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ModelError(f"{name} has to predict numbers: the index of a class, or a regression's value") from None
    if values.shape != (rows,):
        raise ModelError(f"{name} gives predictions of the shape {values.shape} for {rows:,} rows")
    if not classes:
        return replace(predictions, values=values, scores=None)
    answered = np.isfinite(values)
    if not np.isin(values[answered], np.arange(classes)).all():
        raise ModelError(f"{name} has to predict the index of a class, from 0 to {classes - 1}")
    if predictions.scores is None:
        chosen = np.eye(classes)[np.where(answered, values, 0).astype(int)]
        provenance = {**predictions.provenance, "scores": "answers"}
        return replace(predictions, values=values, scores=log_odds(chosen), provenance=provenance)
    scores = np.asarray(predictions.scores, dtype=np.float64)
    shape = (rows,) if classes == 2 else (rows, classes)
    if scores.shape != shape:
        raise ModelError(f"{name} gives scores of the shape {scores.shape}, and this case needs {shape}")
    return replace(predictions, values=values, scores=scores)


def log_odds(logprobs: Floats) -> Floats:
    """Convert class log-probabilities, normalised or not, to log-odds without leaving log space."""
    classes = logprobs.shape[1]
    if classes == 2:
        return logprobs[:, 1] - logprobs[:, 0]
    rest = [logsumexp(np.delete(logprobs, label, axis=1), axis=1) for label in range(classes)]
    # Rounded, so that the order of a sum does not break a tie.
    return np.round(logprobs - np.column_stack(rest), 10)


def concatenate_predictions(parts: list[Predictions]) -> Predictions:
    """Concatenate the predictions for several sets of rows."""
    if len(parts) == 1:
        return parts[0]
    arrays = [part.arrays() for part in parts]
    names = [name for name in arrays[0] if all(name in each for each in arrays)]
    return Predictions.from_arrays(
        {name: np.concatenate([each[name] for each in arrays]) for name in names},
        seconds=sum(part.seconds for part in parts),
        usage={name: sum(part.usage.get(name, 0) for part in parts) for name in parts[0].usage},
        variant=parts[0].variant,
        provenance=parts[0].provenance,
        texts=parts[0].texts,
        warnings={kind: text for part in parts for kind, text in part.warnings.items()},
        prompts=collect_prompts(prompt for part in parts for prompt in part.prompts or [None] * len(part.values)),
        replies=[reply for part in parts for reply in part.replies or [""] * len(part.values)],
    )
