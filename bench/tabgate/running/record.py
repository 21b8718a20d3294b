"""A result as it is stored: all but its rows, and what the gate made of it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from tabgate.running.case import Case
from tabgate.running.outcomes import CANNOT_TELL, MEASURED, PASSED, RECORDED, SOUND, WORSE, gravest
from tabgate.running.study import main_metric_of
from tabgate.stats.metrics import Estimate

# The kind of caveat on an API's replies from an earlier run.
FROM_THE_CACHE = "gate cached"
STOPPED_EARLY = "stopped early"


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


@dataclass(frozen=True)
class CheckRecord:
    """The outcome of one check.

    Attributes:
        check: Its name, as in `f1 where region=west`.
        required: Whether it has to pass. A subgroup that is too small to judge does not.
        old, new: The golden's value and this result's.
        drop: The loss, with the ends `low` and `high` of its interval. If it is `relative`, it is a share of `old`,
            and so is the `margin`.
        p_value: One-sided, in the direction of the change.
        missing: How many of the `rows` had an answer only in the golden.
        rows_needed: How many test rows would settle a check that cannot be told.
        rows_to_retrain: When a golden is recorded on too few rows, how many a retrained model would need to pass. It
            is 0 if no number would do.
    """

    check: str = ""
    verdict: str = MEASURED
    required: bool = True
    old: float | None = None
    new: float | None = None
    drop: float | None = None
    low: float | None = None
    high: float | None = None
    confidence: float = 0.95
    margin: float | None = None
    relative: bool = False
    p_value: float | None = None
    rows: int = 0
    seeds: int = 1
    missing: int = 0
    rows_needed: int | None = None
    rows_to_retrain: int | None = None

    @property
    def fails(self) -> bool:
        return self.verdict == WORSE or (self.verdict == CANNOT_TELL and self.required)

    def to_json(self) -> dict[str, Any]:
        """Without what is at its default, or is no number that JSON can hold."""
        return {
            name: value
            for name, value in vars(self).items()
            if value != getattr(CheckRecord, name) and (isinstance(value, str) or math.isfinite(value))
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "CheckRecord":
        return cls(**_known_fields(cls, stored))


def verdict_of(checks: Iterable[CheckRecord], at_best: str | None = None) -> str:
    """That of a case: the gravest of its checks, but for those that need not pass."""
    verdicts = [check.verdict if check.fails or check.verdict == MEASURED else PASSED for check in checks]
    return gravest([*verdicts, at_best or MEASURED])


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
        all_rows: If it stopped early, how many test rows it has in all. `n_test` of them were asked about.
        verdict: `passed`, `worse` or `cannot tell`, the gravest of its `checks`. With no comparison, `measured`.
        soundness: `sound`, or what was wrong with its run.
        explanation: Why it `failed`. `notes` are the losses that did not fail it.
        recorded: Whether it became the golden.
        when: The time at which its test ended.
        best: What a golden of it would remember, with `options` and `test_file`.
        pooled_drop: The loss that it adds to the pooled check, if it takes part.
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
    all_rows: int | None = None

    verdict: str = MEASURED
    soundness: str = SOUND
    checks: tuple[CheckRecord, ...] = ()
    explanation: str = ""
    recorded: bool = False
    notes: tuple[str, ...] = ()
    failed: bool = False
    has_golden: bool = False
    gated: bool = False
    when: float = 0.0
    reuse: Mapping[str, Any] = field(default_factory=dict)
    best: Mapping[str, float] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    test_file: str = ""
    pooled_drop: float | None = None
    pooled_allowances: tuple[float, float, float] = (0.0, 0.0, 0.0)
    pooled_as_share: bool = False
    pooled_metric: str = ""

    @property
    def status(self) -> str:
        """Its verdict and soundness in one word, for a table that has room for no more."""
        if self.recorded and self.soundness == SOUND:
            return RECORDED
        return self.verdict if self.soundness == SOUND else gravest([self.verdict, self.soundness])

    @property
    def stopped_early(self) -> bool:
        return self.all_rows is not None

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
        absent = [name for name in ("vote", "all_rows", "pooled_drop") if stored[name] is None]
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
            "pooled_allowances": tuple(stored.get("pooled_allowances", cls.pooled_allowances)),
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
