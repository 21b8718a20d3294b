"""`Record`, the stored form of a result without its rows, and `MissingResult`, a case that has no result."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from tabgate.models.predictions import SAMPLED, STATED, is_low_label_mass, recorded_prompt_version
from tabgate.results.case_definition import Case, example_axes
from tabgate.results.main_metric import main_metric_of
from tabgate.results.statuses import CANNOT_TELL, MEASURED, PASSED, RECORDED, SOUND, WORSE, most_severe
from tabgate.stats.metric import Estimate

# The kind of caveat on an API's replies from an earlier run.
CACHED_REPLIES = "gate cached"
STOPPED_EARLY = "stopped early"
# The mark on a score that comes with a low label mass.
UNSOUND_SCORE = "unsound"
# The start of the kind of caveat that says which rows a golden shares with its result.
OTHER_ROWS = "gate rows"


class Caveat(NamedTuple):
    """A warning or a note about a result. Each `kind` is shown once for each model or dataset, its `subject`.

    A kind that starts with `note` is a note, and any other a warning. One with the word `gate` concerns a verdict.
    """

    subject: str
    kind: str
    text: str

    @property
    def is_note(self) -> bool:
        return self.kind.startswith("note")


class TableBackground(NamedTuple):
    """Facts that reports group results by.

    Attributes:
        family, level, published: The table's family, its complexity if it is synthetic, and its publication date.
        cutoff: The end of the model's training data.
        importance: The total importance of the features that a shift removed, averaged over its subsets.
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
        recorded: When a golden is recorded, the value on all its rows.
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
    recorded: float | None = None

    @property
    def fails(self) -> bool:
        return self.verdict == WORSE or (self.verdict == CANNOT_TELL and self.required)

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are not at their default, and are finite."""
        return {
            name: value
            for name, value in vars(self).items()
            if value != getattr(CheckRecord, name) and (isinstance(value, str) or math.isfinite(value))
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "CheckRecord":
        return cls(**_known_fields(cls, stored))


def default_prompt_version(case: Case, provenance: Mapping[str, str]) -> int | None:
    """Return None unless the default prompt was used to score a first token, since the versions differ only there."""
    if provenance.get("scores") != "first token" or case.template != "default":
        return None
    return recorded_prompt_version(provenance)


def verdict_of(checks: Iterable[CheckRecord], at_best: str | None = None) -> str:
    """Return a case's verdict: the most severe among the checks that have to pass."""
    verdicts = [check.verdict if check.fails or check.verdict == MEASURED else PASSED for check in checks]
    return most_severe([*verdicts, at_best or MEASURED])


@dataclass(frozen=True, eq=False)
class Record:
    """A stored result, without its rows. A field that an older store lacks has its default.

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
        verdict: `passed`, `worse` or `cannot tell`, the most severe of its `checks`. With no comparison, `measured`.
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
    background: TableBackground = field(default_factory=TableBackground)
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
        """Its verdict and its soundness, reduced to the one more severe word."""
        if self.recorded and self.soundness == SOUND:
            return RECORDED
        return self.verdict if self.soundness == SOUND else most_severe([self.verdict, self.soundness])

    @property
    def idle_axes(self) -> list[str]:
        """The axes of the examples, if its model came trained. Its result stands for every value on them."""
        return example_axes(self.case) if "training" in self.provenance else []

    @property
    def stopped_early(self) -> bool:
        return self.all_rows is not None

    @property
    def has_low_label_mass(self) -> bool:
        """Whether the labels got too little of the probability for its scores to be sound."""
        return is_low_label_mass(self.label_mass)

    @property
    def score_marks(self) -> set[str]:
        """The words that follow its scores wherever they are shown: `stated`, `sampled` or `unsound`."""
        way = {self.provenance.get("scores", "")} & {STATED, SAMPLED}
        return way | {UNSOUND_SCORE} if self.has_low_label_mass else way

    @property
    def reported_soundness(self) -> str:
        """Its soundness for the user's scripts, which also tells of a low label mass."""
        return "low label mass" if self.soundness == SOUND and self.has_low_label_mass else self.soundness

    @property
    def default_prompt(self) -> int | None:
        """The version of the default prompt, where that makes a difference."""
        return default_prompt_version(self.case, self.provenance)

    @cached_property
    def model_identity(self) -> tuple[str, ...]:
        """The name, spec, weights, engine and dtype, which together identify its model."""
        rest = (self.provenance.get(name, "") for name in ("engine", "dtype"))
        return self.case.model.name, self.case.model.resolved, self.weights, *rest

    @property
    def weights(self) -> str:
        """The digest of the model's weights and of any adapter. Weights that the case trained are left out."""
        return " + ".join(self.provenance[name] for name in ("weights", "adapter") if name in self.provenance)

    @property
    def data(self) -> str:
        """The fingerprint of its table."""
        return self.provenance.get("data", "")

    def to_json(self) -> dict[str, Any]:
        """Return a dict that JSON can hold, with None for NaN."""
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        stored |= {
            "case": self.case.columns(),
            "metrics": _estimates_to_json(self.metrics),
            "vote": _estimates_to_json(self.vote) or None,
            "seconds": None if math.isnan(self.seconds) else self.seconds,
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
            "seconds": math.nan if stored.get("seconds", 0.0) is None else stored.get("seconds", 0.0),
            "main_metric": stored.get("main_metric") or main_metric_of(case, stored["task"]),
            "caveats": tuple(Caveat(*caveat) for caveat in stored.get("caveats", ())),
            "background": TableBackground(**stored.get("background", {})),
            "checks": tuple(map(CheckRecord.from_json, stored.get("checks", ()))),
            "notes": tuple(stored.get("notes", ())),
            "pooled_allowances": tuple(stored.get("pooled_allowances", cls.pooled_allowances)),
        }
        return cls(**known)


@dataclass(frozen=True, eq=False)
class MissingResult:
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
    def from_json(cls, stored: Mapping[str, Any]) -> "MissingResult":
        known = _known_fields(cls, stored)
        known["case"] = Case.from_columns(stored["case"])
        return cls(**known)


def _known_fields(kind: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Drop any field that a later release has added."""
    return {name: value for name, value in stored.items() if name in kind.__dataclass_fields__}


def _estimates_to_json(estimates: Mapping[str, Estimate]) -> dict[str, list[float | None]]:
    return {name: [each if math.isfinite(each) else None for each in ends] for name, ends in estimates.items()}


def _estimates_from_json(stored: Mapping[str, list[float | None]]) -> dict[str, Estimate]:
    return {name: Estimate(*[math.nan if each is None else each for each in ends]) for name, ends in stored.items()}
