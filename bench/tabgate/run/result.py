"""What came of one case. The gate and the reports read nothing else."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.splits import OWN
from tabgate.models.predictions import Predictions
from tabgate.run.case import Case
from tabgate.shifts.registry import UNSEEN_CLASS
from tabgate.stats.metrics import METRICS, Estimate, metric_for
from tabgate.stats.sample import Sample, count_rows

# Kinds of scores that rank the rows and are no log-odds.
RANKS_ONLY = ("answers", "margins")
EXHIBIT = "exhibit:"
LONGEST_TEXT = 4000
# The kind of caveat on an API's replies from an earlier run.
CACHED = "gate cached"


def sample_of(
    rows: NDArray[np.int64], labels: NDArray[Any], arrays: Mapping[str, NDArray[Any]], provenance: Mapping[str, str]
) -> Sample:
    """From predictions under the names that they are stored by."""
    intact = None
    if "intact_prediction" in arrays:
        intact = Sample(rows, labels, arrays["intact_prediction"], arrays.get("intact_score"))
    probabilistic = provenance.get("scores") not in RANKS_ONLY
    return Sample(rows, labels, arrays["prediction"], arrays.get("score"), probabilistic, intact)


class Caveat(NamedTuple):
    """Something to know before trusting a number. Each kind is said once for each model or dataset.

    A kind that starts with `note` is no warning. One with the word `gate` bears on whether a verdict can be trusted.
    """

    subject: str
    kind: str
    text: str


class Background(NamedTuple):
    """What places a table in its family. `cutoff` is the model's, and `level` an MLP-synthetic table's.

    `importance` is the sum over the features that a shift removed, as the mean over its subsets.
    """

    family: str = "real"
    level: int | None = None
    published: str | None = None
    cutoff: str | None = None
    importance: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each metric is also an attribute, as in `result.roc_auc`. `rows` are positions in the table.

    Metrics are over the valid predictions; `invalid_rate` is the share that they leave out. `features` is the
    whole table before any shift, and is not stored. `findings` and `exhibits` are those of `tabgate.findings`.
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
    background: Background = field(default_factory=Background)
    findings: Mapping[str, Any] = field(default_factory=dict)
    exhibits: Mapping[str, Any] = field(default_factory=dict)

    @property
    def main_metric(self) -> str:
        return main_metric_of(self.case.columns(), self.task)

    @property
    def unanswered(self) -> bool:
        """Whether the model, asked about the whole table, gave no reply that could be read."""
        return self.case.protocol == "table" and not self.predictions.valid.any()

    @property
    def sample(self) -> Sample:
        return sample_of(self.rows, self.labels, self.predictions.arrays(), self.provenance)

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

    def __getattr__(self, name: str) -> float:
        if name in self.__dict__.get("metrics", ()):
            return self.metrics[name].value
        raise AttributeError(self.lacks(name) if name in METRICS else f"this result has no {name}")

    def lacks(self, metric: str) -> str:
        """Why a registered metric is not among this result's."""
        found = metric_for(metric, self.task)
        reason = f"it needs {found.needs or 'a new run'}" if found else f"its task is {self.task}"
        return f"this result has no {metric}, since {reason}; it has {', '.join(self.metrics)}"

    def __repr__(self) -> str:
        return f"<Result {self.case.id}>"

    def summary(self) -> dict[str, Any]:
        """All but the rows, in values that JSON can hold."""
        return {
            "case": self.case.columns(),
            "task": self.task,
            "n_examples": self.n_examples,
            "n_test": self.n_test,
            "n_predictions": len(self.rows),
            "invalid_rate": self.invalid_rate,
            "label_mass": self.label_mass,
            "seconds": self.seconds,
            "usage": dict(self.predictions.usage),
            "variant": self.predictions.variant,
            "metrics": {
                name: [number if math.isfinite(number) else None for number in estimate]
                for name, estimate in self.metrics.items()
            },
            "intact": self._intact_values(),
            "spread": float(self.labels.std()) if self.task == "regression" else None,
            "provenance": dict(self.provenance),
            "caveats": self.caveats,
            "background": self.background._asdict(),
            "unanswered": self.unanswered,
            "findings": dict(self.findings),
        }

    def _intact_values(self) -> dict[str, float | None]:
        """What Δ is taken against, on the rows that could be read both ways."""
        if not (intact := (sample := self.sample).intact):
            return {}
        rules = {name: metric_for(name, self.task) for name in ("accuracy", "roc_auc", "rmse")}
        values = {name: rule.value(intact.take(sample.valid & intact.valid)) for name, rule in rules.items() if rule}
        return {name: value if math.isfinite(value) else None for name, value in values.items()}

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"row": self.rows, "label": self.labels, **self.predictions.arrays()}

    def stored_arrays(self) -> dict[str, NDArray[Any]]:
        """With the exhibits. Those that are no arrays, and the model's texts, are one array of JSON."""
        arrays = {f"{EXHIBIT}{name}": value for name, value in self.exhibits.items() if isinstance(value, np.ndarray)}
        rest = {name: value for name, value in self.exhibits.items() if not isinstance(value, np.ndarray)}
        rest |= {name: _abridged(text) for name, text in self.predictions.texts.items()}
        return self.arrays() | arrays | {EXHIBIT: np.array(json.dumps(rest).encode())}

    @classmethod
    def restore(cls, summary: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "Result":
        predicted = {name: array for name, array in arrays.items() if name not in ("row", "label")}
        shown = {name: predicted.pop(name) for name in arrays if name.startswith(EXHIBIT)}
        exhibits = json.loads(shown.pop(EXHIBIT).item()) if shown else {}
        return cls(
            case=Case.from_columns(summary["case"]),
            task=summary["task"],
            n_examples=summary["n_examples"],
            rows=arrays["row"],
            labels=arrays["label"],
            predictions=Predictions.from_arrays(
                predicted, **{name: summary[name] for name in ("seconds", "usage", "variant")}
            ),
            metrics={
                name: Estimate(*(math.nan if number is None else number for number in estimate))
                for name, estimate in summary["metrics"].items()
            },
            provenance=summary["provenance"],
            caveats=tuple(Caveat(*caveat) for caveat in summary["caveats"]),
            background=Background(**summary["background"]),
            findings=summary["findings"],
            exhibits=exhibits | {name.removeprefix(EXHIBIT): array for name, array in shown.items()},
        )


def main_metric_of(case: Mapping[str, Any], task: str) -> str:
    """What a case is judged by, unless its test names a metric."""
    if task == "regression":
        return "rmse"
    if case["shift"].partition("+")[0] == UNSEEN_CLASS:
        return "unseen_recall"
    return "roc_auc" if case["split"] == OWN and case["protocol"] == "row" else "accuracy"


def _abridged(text: str) -> str:
    half = LONGEST_TEXT // 2
    return (
        text
        if len(text) <= LONGEST_TEXT
        else f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    )
