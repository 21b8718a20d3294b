"""`Result`: the predictions, metrics and provenance of one case."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.row_ids import RowIds
from tabgate.engines.interface import Prompt
from tabgate.models.predictions import CENSORED, UNCALIBRATED_SCORES, Predictions
from tabgate.results.case_definition import Case, protocol_of
from tabgate.results.main_metric import main_metric_of
from tabgate.results.record import Caveat, Record, TableBackground
from tabgate.results.transcript import unpack_transcript
from tabgate.stats.metric import NEEDS_OF_A_MODEL, Estimate
from tabgate.stats.metrics import METRICS, Estimates, estimate_all_metrics, metric_for
from tabgate.stats.sample import Sample, count_rows

EXHIBIT = "exhibit:"
TRANSCRIPT = "transcript"
# The stored arrays that come from the table, and not from the model: each entry's group, its weight, the cost of each
# decision for it, and with a column's name its subgroup.
GROUP, WEIGHT, COSTS, SUBGROUP = "split_group", "weight", "costs", "subgroup:"
# In a table with ids: a hash of each entry's id, and checksums of its cells and of its label.
ROW_ID, CELLS_CHECK, LABEL_CHECK = "row_id", "cells_check", "label_check"
LONGEST_TEXT = 4000


def table_arrays(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Return those of a result's arrays that hold for any model's answers to its rows."""
    return {
        name: array for name, array in arrays.items() if name in (GROUP, WEIGHT, COSTS) or name.startswith(SUBGROUP)
    }


def sample_from_arrays(
    rows: NDArray[np.int64], labels: NDArray[Any], arrays: Mapping[str, NDArray[Any]], provenance: Mapping[str, str]
) -> Sample:
    """Build a `Sample` from predictions under their stored names."""
    score_kind = provenance.get("scores", "")
    sample = Sample(
        rows,
        labels,
        arrays["prediction"],
        arrays.get("score"),
        probabilistic=score_kind not in UNCALIBRATED_SCORES,
        groups=arrays.get(GROUP),
        weights=arrays.get(WEIGHT),
        costs=arrays.get(COSTS),
        subgroups={name.removeprefix(SUBGROUP): array for name, array in arrays.items() if name.startswith(SUBGROUP)},
        score_kind=score_kind,
    )
    intact = None
    if "intact_prediction" in arrays:
        intact = replace(sample, predictions=arrays["intact_prediction"], scores=arrays.get("intact_score"))
    censored = arrays[CENSORED].astype(bool) if CENSORED in arrays else None
    return replace(sample, intact=intact, censored=censored)


def vote_sample(rows: NDArray[np.int64], labels: NDArray[Any], arrays: Mapping[str, NDArray[Any]]) -> Sample | None:
    """Return the majority vote of each row's own examples, or None if no method picked them."""
    if "vote_prediction" not in arrays:
        return None
    voted = {name: arrays[f"vote_{name}"] for name in ("prediction", "score") if f"vote_{name}" in arrays}
    return sample_from_arrays(rows, labels, voted | table_arrays(arrays), {"scores": "margins"})


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each metric is also an attribute, as in `result.roc_auc`. `rows` are positions in the table.

    A metric that takes an argument is computed when it is looked up, as in `result.metrics["recall@0.3"]`.

    Metrics are over the valid predictions; `invalid_rate` is the share that they leave out. `features` and `ids` are
    those of the whole table before any shift, and are not stored. `findings` and `exhibits` are what the studies
    measured.

    A case that stopped early has `all_rows` test rows, of which it holds some. `asked` marks those.

    >>> import tabgate
    >>> result = tabgate.evaluate("breast_cancer", "naive_argmax", rows=40)
    >>> result.roc_auc, result.n_test, result.metrics["accuracy"].value
    (0.5, 40, 0.625)
    """

    case: Case
    task: str
    n_examples: int
    rows: NDArray[np.int64]
    labels: NDArray[Any]
    predictions: Predictions
    metrics: Mapping[str, Estimate]
    provenance: Mapping[str, str]
    caveats: tuple[Caveat, ...] = ()
    features: pd.DataFrame | None = None
    background: TableBackground = field(default_factory=TableBackground)
    findings: Mapping[str, Any] = field(default_factory=dict)
    exhibits: Mapping[str, Any] = field(default_factory=dict)
    ids: RowIds | None = None
    all_rows: int | None = None
    asked: NDArray[np.bool_] | None = None
    _whole: "Result | None" = None

    @property
    def stopped_early(self) -> bool:
        return self.all_rows is not None

    @property
    def whole(self) -> "Result":
        """This result with every test row. If it stopped early, the unasked rows hold placeholders."""
        return self._whole or self

    @property
    def main_metric(self) -> str:
        usual = main_metric_of(self.case, self.task)
        return "balanced_accuracy" if (usual, self.provenance.get("scores")) == ("roc_auc", "labels") else usual

    @property
    def unanswered(self) -> bool:
        """Whether a protocol that may fail gave no reply that could be read."""
        protocol = protocol_of(self.case)
        return protocol is not None and protocol.may_fail and not self.predictions.valid.any()

    @property
    def sample(self) -> Sample:
        return sample_from_arrays(self.rows, self.labels, self.predictions.arrays(), self.provenance)

    @property
    def n_test(self) -> int:
        return count_rows(self.rows)

    @property
    def invalid_rate(self) -> float:
        return float((~self.predictions.valid).mean())

    @property
    def label_mass(self) -> float | None:
        """The mean probability that a language model gives to the labels, as against any other reply."""
        mass = self.predictions.extras.get("label_mass", np.empty(0))
        return float(np.nanmean(mass)) if np.isfinite(mass).any() else None

    @property
    def seconds(self) -> float:
        """The time that the model took, on the run that first asked it."""
        return self.predictions.seconds

    def transcript(self) -> tuple[Sequence[Prompt | None], list[str]]:
        """For each of `rows`, the last prompt that was about it, and the whole reply. An estimator has neither."""
        if TRANSCRIPT not in self.exhibits:
            return [None] * len(self.rows), [""] * len(self.rows)
        return unpack_transcript(self.exhibits[TRANSCRIPT])

    def __getattr__(self, name: str) -> float:
        with suppress(KeyError):
            return float(vars(self)["metrics"][name].value)
        raise AttributeError(self.lacks(name) if name in METRICS else f"this result has no {name}")

    def lacks(self, metric: str) -> str:
        """Return a message that says why this result does not have that metric."""
        return f"this result has no {metric}, since {self.reason_for_lacking(metric)}; it has {', '.join(self.metrics)}"

    def reason_for_lacking(self, metric: str) -> str:
        found = metric_for(metric, self.task)
        if not found:
            return f"its task is {self.task}"
        sample = self.sample
        need = found.unmet_need(sample)
        if need == "equal weights":
            return "its table has weights; apply sample.weights in the metric, and register it with weighted=True"
        if need in ("costs", "subgroups"):
            return f"its table declares no {need}"
        if need in NEEDS_OF_A_MODEL and not sample.has_scores:
            return f"it needs {need}, and the model gives only labels"
        return f"it needs {need or 'a new run'}"

    def __repr__(self) -> str:
        return f"<Result {self.case.id}>"

    def record(self) -> Record:
        """Return the result without its rows, and with no verdict yet."""
        vote = vote_sample(self.rows, self.labels, self.predictions.extras)
        return Record(
            case=self.case,
            task=self.task,
            n_examples=self.n_examples,
            n_test=self.n_test,
            n_predictions=len(self.rows),
            invalid_rate=self.invalid_rate,
            label_mass=self.label_mass,
            seconds=self.seconds,
            usage=dict(self.predictions.usage),
            variant=self.predictions.variant,
            metrics=dict(self.metrics),
            vote=dict(estimate_all_metrics(self.task, vote)) if vote else {},
            main_metric=self.main_metric,
            intact=self._intact_values(),
            spread=self._spread_of_labels() if self.task == "regression" else None,
            provenance=dict(self.provenance),
            caveats=self.caveats,
            background=self.background,
            unanswered=self.unanswered,
            findings=dict(self.findings),
            all_rows=self.all_rows,
        )

    def summary(self) -> dict[str, Any]:
        """The record, in values that JSON can hold."""
        return self.record().to_json()

    def _spread_of_labels(self) -> float:
        sample = self.sample
        return math.sqrt(sample.mean(np.square(self.labels - sample.mean(self.labels))))

    def _intact_values(self) -> dict[str, float | None]:
        """Return the metrics without the shift, on the rows that were answered both with and without it."""
        sample = self.sample
        if not sample.intact:
            return {}
        intact = sample.intact.take(sample.valid & sample.intact.valid)
        metrics = {name: metric_for(name, self.task) for name in ("accuracy", "roc_auc", "rmse")}
        values = {name: metric.value(intact) for name, metric in metrics.items() if metric and metric.suits(intact)}
        return {name: value if math.isfinite(value) else None for name, value in values.items()}

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"row": self.rows, "label": self.labels, **self.predictions.arrays()}

    def stored_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays to store: the predictions, the exhibits, and one array of JSON for all other values."""
        arrays = {f"{EXHIBIT}{name}": value for name, value in self.exhibits.items() if isinstance(value, np.ndarray)}
        rest = {name: value for name, value in self.exhibits.items() if not isinstance(value, np.ndarray)}
        rest |= {name: _abridged(text) for name, text in self.predictions.texts.items()}
        return self.arrays() | arrays | {EXHIBIT: np.array(json.dumps(rest).encode())}

    @classmethod
    def restore(cls, summary: Record | Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "Result":
        """Rebuild a result from its record or summary, and its stored arrays."""
        record = summary if isinstance(summary, Record) else Record.from_json(summary)
        predicted = {name: array for name, array in arrays.items() if name not in ("row", "label")}
        shown = {name: predicted.pop(name) for name in arrays if name.startswith(EXHIBIT)}
        exhibits = json.loads(shown.pop(EXHIBIT).item()) if shown else {}
        exhibits |= {name.removeprefix(EXHIBIT): array for name, array in shown.items()}
        predictions = Predictions.from_arrays(
            predicted, seconds=record.seconds, usage=record.usage, variant=record.variant
        )
        sample = sample_from_arrays(arrays["row"], arrays["label"], predicted, record.provenance)
        return cls(
            case=record.case,
            task=record.task,
            n_examples=record.n_examples,
            rows=arrays["row"],
            labels=arrays["label"],
            predictions=predictions,
            metrics=Estimates(record.task, sample, record.metrics.items()),
            provenance=record.provenance,
            caveats=record.caveats,
            background=record.background,
            findings=record.findings,
            exhibits=exhibits,
            all_rows=record.all_rows,
        )


def _abridged(text: str) -> str:
    if len(text) <= LONGEST_TEXT:
        return text
    half = LONGEST_TEXT // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
