"""Judge a result against its golden, row by row."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabgate.findings.memory import LEAST_MEMORY, memory_of
from tabgate.gate import explanations
from tabgate.gate.checks import Check
from tabgate.gate.comparison import Comparison, compare
from tabgate.gate.levels import case_level
from tabgate.gate.snapshot import Golden
from tabgate.result import Result
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Sample

# From the gravest down. The gate gives all but `error`, `failed`, `outdated` and `unchecked`.
VERDICTS = (
    *("regressed", "invalid", "stale", "error", "failed", "outdated", "inconclusive", "unanswered"),
    *("new", "updated", "improved", "ok", "unchecked"),
)
NOT_STORED = "An update does not store this. If it is intended, delete that golden first."


@dataclass(frozen=True)
class Rules:
    """`family` counts the model's checks. `accept` is the command that would write this case's golden.

    Between `rivals`, which are two models and not two builds of one, a constant is an answer like any other.
    """

    family: int = 1
    strict: bool = False
    update: bool = False
    accept: str = ""
    rivals: bool = False


@dataclass(frozen=True, eq=False)
class Verdict:
    """`notes` are what the summary says of a case that passes. An `uncounted` check is one that its golden lacks."""

    name: str
    check: Check | None = None
    fails: bool = False
    explanation: str = ""
    notes: tuple[str, ...] = ()
    comparison: Comparison | None = None
    uncounted: bool = False

    def record(self) -> dict[str, Any]:
        """In values that JSON can hold."""
        record = {"check": self.check.name if self.check else "", "verdict": self.name, "fails": self.fails}
        record["uncounted"] = self.uncounted
        if found := self.comparison:
            low, high = found.drop.interval
            record |= {"old": found.before, "new": found.after, "drop": found.drop.size, "low": low, "high": high}
            record["p_value"] = found.p_value
        return record | {"explanation": self.explanation if self.fails else ""}


def judge(result: Result, golden: Golden | None, check: Check, rules: Rules) -> Verdict:
    # Rounded as the golden was, so that equal predictions differ by exactly nothing.
    fresh = Golden.of(result)
    new = fresh.sample(result)

    def refusal(name: str, reason: str, *more: str, fails: bool = True) -> Verdict:
        changes = explanations.changes(golden, fresh) if golden else []
        return Verdict(name, check, fails, "\n".join([f"{name}: {reason}", *changes, *filter(None, more)]))

    comparable = golden is not None and not _incomparable(golden, fresh, result, check)
    if result.unanswered:
        # A model that never could answer has not got worse. One that could, has.
        if golden and comparable and not golden.unanswered:
            return refusal("invalid", "no attempt gave a label for each row, and the golden has them", NOT_STORED)
        if comparable and not rules.update:
            return Verdict("unanswered", check)
    elif fault := _fault(result, new, check):
        return refusal("invalid", fault)
    elif golden and comparable and not rules.update and (reason := _new_memory(result, golden, check, rules)):
        return refusal("regressed", reason, explanations.accept(rules.accept))
    elif golden and comparable and golden.unanswered and not rules.update:
        return Verdict("improved", check)
    elif golden and fresh.constant and not golden.constant and not rules.rivals and not result.case.holds_class_out:
        reason = f"every row has the same {'prediction' if new.scores is None else 'score'}, and the golden's vary"
        return refusal("invalid", reason, NOT_STORED)
    reason = _incomparable(golden, fresh, result, check) if golden else ""
    if not golden or reason or not (comparison := compare(golden.sample(result), new, check)):
        if rules.update:
            return Verdict("updated", check)
        if not golden:
            command = explanations.accept(rules.accept, "To write one")
            return refusal("new", "this case has no golden", command, fails=rules.strict)
        reason = reason or f"{check.name} is not defined on the golden's predictions"
        return refusal("stale", f"{reason}, so the two cannot be compared", explanations.accept(rules.accept))

    level = case_level(check.limits.alpha, rules.family)
    name, reason = _weighed(comparison, check, level, rules)
    fails = name == "regressed" or (name == "inconclusive" and rules.strict and _ruinous(comparison, check))
    headline = explanations.headline(name, check, comparison)
    others = _other_losses(fresh, golden, check)
    if rules.update:
        return Verdict(
            "updated", check, notes=(f"accepted as {headline}",) * bool(reason) + others, comparison=comparison
        )
    uncounted = check.name not in golden.checks
    if not reason:
        return Verdict(name, check, notes=others, comparison=comparison, uncounted=uncounted)
    lines = [headline, explanations.size(comparison), f"  {reason}", *explanations.changes(golden, fresh)]
    if fails:
        lines += [*explanations.moved_rows(check, comparison), explanations.accept(rules.accept)]
    notes = () if fails else (f"{headline}; {reason}", *others)
    return Verdict(name, check, fails, "\n".join(filter(None, lines)), notes, comparison, uncounted)


def _weighed(comparison: Comparison, check: Check, level: float, rules: Rules) -> tuple[str, str]:
    """The verdict's name, and for a loss the reason."""
    limits, size, unit = check.limits, comparison.drop.size, comparison.unit
    least = unit * (limits.floor if limits.tolerance is None else limits.tolerance)
    if size <= least:
        return "improved" if size < -least and comparison.p_value < level else "ok", ""
    if limits.tolerance is not None:
        return "regressed", f"over the fixed tolerance of {least:.3g}"
    test = explanations.significance(comparison, level, rules.family)
    if comparison.p_value < level:
        return "regressed", f"over the floor of {least:.3g}, and {test}"
    reason = f"{test}; {explanations.reach(comparison.drop, level)}"
    if rules.strict and _ruinous(comparison, check):
        reason += f"\n  --bench-strict fails any drop over {limits.ceiling * unit:.3g}"
    return "inconclusive", reason


def _new_memory(result: Result, golden: Golden, check: Check, rules: Rules) -> str:
    """Recall cannot rise in a model that gave the unseen label to every row, so the probe's controls are gated too."""
    if not (counts := result.findings.get("memory")):
        return ""
    new, old = memory_of([[counts]]), golden.metrics.get("memory") or 0.0
    rise = Drop(new.size - old, math.sqrt(2) * new.error)
    significant = rise.size >= LEAST_MEMORY and rise.p_value < case_level(check.limits.alpha, rules.family)
    return f"its memory of this table went from {old:.2f} to {new.size:.2f}" * significant


def _ruinous(comparison: Comparison, check: Check) -> bool:
    return comparison.drop.size > check.limits.ceiling * comparison.unit


def _fault(result: Result, new: Sample, check: Check) -> str:
    limits, told = check.limits, {caveat.kind: f"\n  {caveat.text}" for caveat in result.caveats}
    usable = check.metric.usable(new)
    # A small subgroup could be lost whole within the limit for the table.
    if (rate := max(1 - usable.mean(), 1 - usable[check.members].mean())) > limits.max_invalid_rate + 1e-12:
        excess = f"{rate:.1%} of the replies cannot be read, over the limit of {limits.max_invalid_rate:.1%}"
        return excess + told.get("invalid", "") + told.get("truncated", "")
    if result.label_mass is not None and result.label_mass < limits.min_label_mass:
        return f"label mass is {result.label_mass:.1%}, under {limits.min_label_mass:.1%}" + told.get("label mass", "")
    known = result.metrics.get(check.name)
    if not math.isfinite(known.value if known else check.metric.value(new.take(usable & check.members))):
        one_class = new.scores is not None and len(np.unique(new.labels[check.members])) < 2
        return f"{check.name} is not defined on {'test rows of one class' if one_class else 'these predictions'}"
    return ""


def _incomparable(golden: Golden, fresh: Golden, result: Result, check: Check) -> str:
    if any(golden.provenance.get(key) != fresh.provenance[key] for key in ("data", "test_rows")):
        return "the golden was made on other rows"
    if any(
        golden.arrays.get(name, np.empty(0)).shape != array.shape
        for name, array in fresh.arrays.items()
        if name in ("prediction", "score")
    ):
        return "the golden was made for other classes"
    if not check.metric.suits(golden.sample(result)):
        return f"the golden has no {check.name}"
    return ""


def _other_losses(fresh: Golden, golden: Golden, check: Check) -> tuple[str, ...]:
    """Large falls in what the study does not gate on."""
    return tuple(
        f"{name} fell from {old:.3f} to {new:.3f}, and is not gated"
        for name in ("roc_auc", "f1", "accuracy", "label_mass")
        if name not in (check.name, *golden.checks)
        and "unseen_recall" not in fresh.metrics
        and (old := golden.metrics.get(name))
        and (new := fresh.metrics.get(name)) is not None
        and old - new > check.limits.ceiling
    )
