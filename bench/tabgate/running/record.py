"""A result as it is stored: all but its rows, and what the gate made of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from tabgate.running.case import Case
from tabgate.running.study import main_metric_of
from tabgate.stats.metrics import Estimate

# The kind of caveat on an API's replies from an earlier run.
CACHED = "gate cached"


class Caveat(NamedTuple):
    """Something to know before trusting a number. Each kind is said once for each model or dataset.

    A kind that starts with `note` is no warning. One with the word `gate` bears on whether a verdict can be trusted.
    """

    subject: str
    kind: str
    text: str

    @property
    def is_note(self) -> bool:
        return self.kind.startswith("note")


class Background(NamedTuple):
    """What places a table in its family. `cutoff` is the model's, and `level` a synthetic table's complexity.

    `importance` is the sum over the features that a shift removed, as the mean over its subsets.
    """

    family: str = "real"
    level: int | None = None
    published: str | None = None
    cutoff: str | None = None
    importance: float | None = None


class Precision(NamedTuple):
    """How well `rows` test rows pin a metric down, beside the ceiling and the alpha that it is gated with."""

    rows: int
    error: float
    ceiling: float
    alpha: float


@dataclass(frozen=True)
class CheckRecord:
    """The outcome of one check. `check` is empty for a verdict on the whole case, such as a broken limit.

    `old` and `new` are the golden's value and this result's. `low` and `high` are the 95% interval of the `drop`.
    An `uncounted` check is one that its golden lacks. `rows_needed` is set for a drop that these rows cannot confirm.
    """

    check: str = ""
    verdict: str = "unchecked"
    fails: bool = False
    uncounted: bool = False
    old: float | None = None
    new: float | None = None
    drop: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    rows_needed: int | None = None
    precision: Precision | None = None
    explanation: str = ""

    def to_json(self) -> dict[str, Any]:
        stored = {name: value for name, value in vars(self).items() if value is not None}
        return stored | {"precision": self.precision._asdict()} if self.precision else stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "CheckRecord":
        known = _known_fields(cls, stored)
        if known.get("precision"):
            known["precision"] = Precision(**known["precision"])
        return cls(**known)


@dataclass(frozen=True, eq=False)
class Record:
    """Every field but the case and the task has a default, which stands where an older store lacks it.

    Attributes:
        case: The point of the grid.
        metrics: By name, each with `value`, `low` and `high`. What is not defined is NaN.
        vote: Likewise for the plain vote of each row's examples, if a method chose them.
        main_metric: The name of the one that the case is judged by.
        findings: What the studies measured.
        variant: Stands for the prompt's wording or the estimator's code. Results that differ in it are not averaged.
        intact: Under a shift, the metrics that Δ is taken against.
        spread: The standard deviation of a regression's target.
        unanswered: Whether a protocol that may fail did so.
        verdict: The gravest of its `checks`. `notes` are the losses that did not fail it.
        when: The time at which its test ended.
        best: What a golden of it would remember, with `options` and `test_file`.
        pooled_drop: What it adds to the pooled test, if it takes part. `pooled_drop_answered` is the same on the rows
            that both runs answered, where those are fewer.
    """

    case: Case
    task: str
    n_examples: int = 0
    n_test: int = 0
    n_predictions: int = 0
    invalid_rate: float = 0.0
    label_mass: float | None = None
    seconds: float = 0.0
    usage: Mapping[str, float] = field(default_factory=dict)
    variant: str = ""
    metrics: Mapping[str, Estimate] = field(default_factory=dict)
    vote: Mapping[str, Estimate] = field(default_factory=dict)
    main_metric: str = ""
    intact: Mapping[str, float | None] = field(default_factory=dict)
    spread: float | None = None
    provenance: Mapping[str, str] = field(default_factory=dict)
    caveats: tuple[Caveat, ...] = ()
    background: Background = field(default_factory=Background)
    unanswered: bool = False
    findings: Mapping[str, Any] = field(default_factory=dict)

    verdict: str = "unchecked"
    checks: tuple[CheckRecord, ...] = ()
    notes: tuple[str, ...] = ()
    failed: bool = False
    has_golden: bool = False
    strict: bool = False
    when: float = 0.0
    reuse: Mapping[str, Any] = field(default_factory=dict)
    best: Mapping[str, float] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    test_file: str = ""
    pooled_drop: float | None = None
    pooled_drop_answered: float | None = None
    pooled_as_share: bool = False
    pooled_metric: str = ""

    @cached_property
    def model_identity(self) -> tuple[str, ...]:
        """All that tells one model from another."""
        rest = (self.provenance.get(name, "") for name in ("engine", "dtype"))
        return self.case.model.name, self.case.model.resolved, self.weights, *rest

    @property
    def weights(self) -> str:
        """With those of its adapter. What a case trained for itself is no part of them."""
        return " + ".join(self.provenance[name] for name in ("weights", "adapter") if name in self.provenance)

    @property
    def data(self) -> str:
        """The fingerprint of its table."""
        return self.provenance.get("data", "")

    def to_json(self) -> dict[str, Any]:
        """In values that JSON can hold, which leaves no place for NaN."""
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        stored |= {
            "case": self.case.columns(),
            "metrics": _estimates_to_json(self.metrics),
            "vote": _estimates_to_json(self.vote) or None,
            "background": self.background._asdict(),
            "checks": [check.to_json() for check in self.checks],
        }
        absent = [name for name in ("vote", "pooled_drop", "pooled_drop_answered") if stored[name] is None]
        return {name: value for name, value in stored.items() if name not in absent}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Record":
        known = _known_fields(cls, stored)
        case = Case.from_columns(stored["case"])
        known |= {
            "case": case,
            "metrics": _estimates_from_json(stored.get("metrics", {})),
            "vote": _estimates_from_json(stored.get("vote", {})),
            "main_metric": stored.get("main_metric") or main_metric_of(case, stored["task"]),
            "caveats": tuple(Caveat(*caveat) for caveat in stored.get("caveats", ())),
            "background": Background(**stored.get("background", {})),
            "checks": tuple(map(CheckRecord.from_json, stored.get("checks", ()))),
            "notes": tuple(stored.get("notes", ())),
        }
        return cls(**known)


@dataclass(frozen=True, eq=False)
class Gap:
    """A case whose latest run gave no result. A `skipped` one was not even tried."""

    case: Case
    reason: str
    skipped: bool = False
    failed: bool = False
    has_golden: bool = False
    when: float = 0.0

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"case": self.case.columns()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Gap":
        known = _known_fields(cls, stored)
        known["case"] = Case.from_columns(stored["case"])
        return cls(**known)


def _known_fields(kind: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """A later release may have added more."""
    return {name: value for name, value in stored.items() if name in kind.__dataclass_fields__}


def _estimates_to_json(estimates: Mapping[str, Estimate]) -> dict[str, list[float | None]]:
    return {name: [each if math.isfinite(each) else None for each in ends] for name, ends in estimates.items()}


def _estimates_from_json(stored: Mapping[str, list[float | None]]) -> dict[str, Estimate]:
    return {name: Estimate(*[math.nan if each is None else each for each in ends]) for name, ends in stored.items()}
