"""Judge a result against its golden, row by row."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tabgate.gate import explanations
from tabgate.gate.checks import Check, listed_metrics
from tabgate.gate.comparison import Comparison, compare, values
from tabgate.gate.explanations import figure
from tabgate.gate.history import drift
from tabgate.gate.power import case_level, precision_of, rows_needed
from tabgate.gate.ruin import ruin_in
from tabgate.gate.snapshot import Golden
from tabgate.running.record import CheckRecord, Precision
from tabgate.running.result import Result
from tabgate.running.study import watched_figures
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Sample

# From the gravest down. `judge` gives all but `error`, `failed`, `outdated` and `unchecked`.
VERDICTS = (
    *("regressed", "invalid", "stale", "error", "failed", "outdated", "inconclusive", "unanswered"),
    *("new", "updated", "improved", "ok", "unchecked"),
)
# What a test of a drop can find, from the worst on.
GRAVITY = ("regressed", "inconclusive", "ok", "improved")
NOT_STORED = "An update does not store this. If it is intended, delete that golden first."
TOO_FEW_ROWS = "too few rows"
MOST_OTHERS = 5


@dataclass(frozen=True)
class Rules:
    """`family` counts the model's checks. `accept` is the command that would write this case's golden.

    Between `rivals`, which are two models and not two builds of one, a constant is an answer like any other.
    With `reset_best`, an update forgets how good the model was.
    """

    family: int = 1
    strict: bool = False
    update: bool = False
    accept: str = ""
    rivals: bool = False
    reset_best: bool = False


@dataclass(frozen=True, eq=False)
class Verdict:
    """`notes` are what the summary says of a case that passes. An `uncounted` check is one that its golden lacks.

    `comparison` is the one of `comparisons` that decided. `values` are the golden's own and the new one.
    `rows_needed` is set for a drop over the ceiling that these rows cannot confirm.
    """

    name: str
    check: Check | None = None
    fails: bool = False
    explanation: str = ""
    notes: tuple[str, ...] = ()
    comparison: Comparison | None = None
    uncounted: bool = False
    comparisons: tuple[Comparison, ...] = ()
    values: tuple[float, float] | None = None
    rows_needed: int | None = None
    precision: Precision | None = None

    def stored(self) -> CheckRecord:
        old, new = self.values or (None, None)
        found = self.comparison
        low, high = found.drop.interval if found else (None, None)
        return CheckRecord(
            check=self.check.name if self.check else "",
            verdict=self.name,
            fails=self.fails,
            uncounted=self.uncounted,
            old=old,
            new=new,
            drop=found.drop.size if found else None,
            low=low,
            high=high,
            p_value=found.p_value if found else None,
            rows_needed=self.rows_needed,
            precision=self.precision,
            explanation=self.explanation if self.fails else "",
        )

    def record(self) -> dict[str, Any]:
        """In values that JSON can hold."""
        return self.stored().to_json()


def gravest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: (not verdict.fails, VERDICTS.index(verdict.name)))


def judge_all(
    result: Result, golden: Golden | None, checks: Sequence[Check], rules: Rules, listed: bool
) -> list[Verdict]:
    """Of the checks that fail, the gravest explains itself and names the others.

    If these are the `listed` checks of `gate.checks`, a model does not escape one by losing its probabilities.
    """
    verdicts = [judge(result, golden, check, rules) for check in checks]
    if listed and golden and not (rules.update or rules.rivals):
        for name in listed_metrics(result, checks[0].limits):
            if name not in result.metrics and golden.metrics.get(name) is not None:
                lines = [f"invalid: the golden has {name}, and {result.lacks(name)}", explanations.accept(rules.accept)]
                verdicts.append(Verdict("invalid", fails=True, explanation="\n".join(filter(None, lines))))

    first = gravest(verdicts)
    others = [verdict for verdict in verdicts if verdict.fails and verdict is not first]
    lines = [f"also {verdict.explanation.splitlines()[0]}" for verdict in others if verdict.comparison]
    if len(lines) > MOST_OTHERS:
        lines[MOST_OTHERS:] = [f"and {len(lines) - MOST_OTHERS:,} more checks"]
    if not lines:
        return verdicts
    advice = explanations.accept(rules.accept)
    details = first.explanation.removesuffix(advice).rstrip()
    told = replace(first, explanation="\n".join([details, *lines, first.explanation[len(details) :].strip()]).rstrip())
    return [told if verdict is first else verdict for verdict in verdicts]


def judge(result: Result, golden: Golden | None, check: Check, rules: Rules) -> Verdict:
    # Rounded as the golden was, so that equal predictions differ by exactly nothing.
    fresh = Golden.of(result)
    obstacle = _obstacle(golden, fresh, result, check) if golden else ""
    verdict = _without_a_test(result, golden, fresh, check, rules, paired=bool(golden) and not obstacle)
    if verdict:
        return verdict
    comparisons = compare(golden.sample(result), fresh.sample(result), check) if golden and not obstacle else []

    if golden is None:
        advice = explanations.accept(rules.accept, "To write one")
        verdict = _refusal("new", "this case has no golden", check, [advice], fails=rules.strict)
    elif comparisons:
        verdict = _tested(result, golden, fresh, check, comparisons, rules)
    else:
        obstacle = obstacle or f"{check.name} is not defined on the golden's predictions"
        verdict = _stale(result, golden, fresh, check, obstacle, rules)

    if rules.update:
        verdict = _accepted(verdict, precision_of(result, check))
    return _with_drift(verdict, golden, check, rules) if golden else verdict


def _refusal(name: str, reason: str, check: Check, more: list[str], fails: bool = True) -> Verdict:
    return Verdict(name, check, fails, "\n".join(filter(None, [f"{name}: {reason}", *more])))


def _without_a_test(
    result: Result, golden: Golden | None, fresh: Golden, check: Check, rules: Rules, paired: bool
) -> Verdict | None:
    """The verdict on predictions that are no good, or on a golden that has none."""

    def refusal(name: str, reason: str, advice: str = "") -> Verdict:
        return _refusal(name, reason, check, [*(explanations.changes(golden, fresh) if golden else ()), advice])

    if result.unanswered:
        # A model that never could answer has not got worse. One that could, has.
        if golden and not golden.unanswered:
            return refusal("invalid", "no attempt gave a label for each row, and the golden has them", NOT_STORED)
        return Verdict("unanswered", check) if paired and not rules.update else None
    fault = _fault(result, fresh.sample(result), check)
    if fault:
        return refusal("invalid", fault)
    if golden is None:
        return None
    if paired and not rules.update:
        reason = _risen_figure(result, golden, check, rules)
        if reason:
            return refusal("regressed", reason, explanations.accept(rules.accept))
        if golden.unanswered:
            return Verdict("improved", check)
    if fresh.constant and not golden.constant and not rules.rivals and not result.case.holds_class_out:
        kind = "score" if "score" in fresh.arrays else "prediction"
        return refusal("invalid", f"every row has the same {kind}, and the golden's vary", NOT_STORED)
    return None


def _tested(
    result: Result, golden: Golden, fresh: Golden, check: Check, comparisons: list[Comparison], rules: Rules
) -> Verdict:
    level = case_level(check.limits.alpha, rules.family)
    weighed = [(*_weighed(each, check, level, rules.family), each) for each in comparisons]
    name, reason, found = min(weighed, key=lambda each: (GRAVITY.index(each[0]), -each[2].drop.size))

    ceiling = check.limits.ceiling * found.unit
    beyond_ceiling = found.drop.size > ceiling
    name, needed = against_the_ceiling(name, check, found.drop, ceiling, found.new.n_rows, level)
    if name == "ok":
        reason = ""
    if needed is not None:
        told_apart = ceiling or found.drop.size
        reason += f"; it takes about {needed:,} test rows to tell a drop of {told_apart:.3g} from chance"
        if found.new.units.grouped:
            reason += ", in further groups of this size"
    fails = name == "regressed" or (rules.strict and needed is not None)
    headline = explanations.headline(TOO_FEW_ROWS if needed else name, check, found)
    missing = explanations.missing_answers(comparisons[0])

    notes = [f"{headline}; {reason}"] if reason else []
    if not reason and beyond_ceiling:
        notes = [f"{headline}, which this check allows"]
    lines = []
    if reason:
        lines = [headline, explanations.size(found), f"  {reason}"]
        lines += [f"  {missing}"] if missing else []
        lines += [f"  --bench-strict fails any drop over {ceiling:.3g}"] if needed and fails else []
        lines += explanations.changes(golden, fresh)
    if fails:
        lines += [*explanations.moved_rows(check, found), explanations.accept(rules.accept)]

    own = (found.before, found.after)
    if len(comparisons) > 1 or found.lost.any() or found.gained.any():
        own = values(golden.sample(result), fresh.sample(result), check)
    return Verdict(
        name=name,
        check=check,
        fails=fails,
        explanation="\n".join(filter(None, lines)),
        notes=() if fails else tuple(filter(None, [*notes, "" if check.where else missing])),
        comparison=found,
        uncounted=check.name not in golden.checks,
        comparisons=tuple(comparisons),
        values=own if all(map(math.isfinite, own)) else None,
        rows_needed=needed,
    )


def against_the_floor(check: Check, before: float, drop: float, is_significant: bool) -> str:
    """The verdict on a drop from `before`. A gain is a drop under zero."""
    least = check.least(before)
    if drop <= least:
        return "improved" if drop < -least and is_significant else "ok"
    return "regressed" if is_significant or check.limits.tolerance is not None else "inconclusive"


def against_the_ceiling(
    name: str, check: Check, drop: Drop, ceiling: float, rows: int, level: float
) -> tuple[str, int | None]:
    """What becomes of an inconclusive verdict, and how many test rows would settle a drop over the ceiling."""
    if name != "inconclusive":
        return name, None
    if drop.size <= ceiling:
        # Some small group moves by more than the floor in nearly every retraining.
        return "ok" if check.declared else name, None
    if check.declared:
        return name, None
    return name, rows_needed(rows, drop.standard_error, ceiling or drop.size, level)


def _weighed(comparison: Comparison, check: Check, level: float, family: int) -> tuple[str, str]:
    """The verdict's name, and for a loss the reason."""
    name = against_the_floor(check, comparison.before, comparison.drop.size, comparison.p_value < level)
    if name in ("ok", "improved"):
        return name, ""
    least = check.least(comparison.before)
    if check.limits.tolerance is not None:
        return "regressed", f"over the fixed tolerance of {least:.3g}"
    test = explanations.significance(comparison, level, family)
    if name == "regressed":
        return "regressed", f"over the floor of {least:.3g}, and {test}"
    reason = ruin_in(comparison, check, level)
    if reason:
        return "regressed", reason
    return "inconclusive", f"{test}; {explanations.reach(comparison.drop, level)}"


def _stale(result: Result, golden: Golden, fresh: Golden, check: Check, obstacle: str, rules: Rules) -> Verdict:
    """No test can be made, but the two values still say much. A golden keeps none of a subgroup."""
    name = check.metric_name
    before = golden.metrics.get(name)
    after = result.metrics[name].value
    lines = [*explanations.changes(golden, fresh), explanations.accept(rules.accept)]
    own = None
    if before is not None and math.isfinite(after):
        rows = f"on the golden's {golden.n_test:,} rows to {figure(after)} on these {result.n_test:,}"
        lines.insert(0, f"  {name} went from {figure(before)} {rows}")
        own = None if check.where else (before, after)
    return replace(_refusal("stale", f"{obstacle}, so the two cannot be compared", check, lines), values=own)


def _accepted(verdict: Verdict, precision: Precision | None) -> Verdict:
    """An update stores any loss, and says so."""
    check = verdict.check
    found = verdict.comparison
    notes = []
    assert check
    if found and verdict.name in ("regressed", "inconclusive"):
        notes.append(f"accepted as {explanations.headline(verdict.name, check, found)}")
        notes.append("" if check.where else explanations.missing_answers(verdict.comparisons[0]))
    elif found:
        notes += verdict.notes
    elif verdict.values:
        before, after = verdict.values
        if check.metric.sign * (before - after) > check.least(before):
            notes.append(f"accepted on other rows: {check.name} went from {figure(before)} to {figure(after)}")
    return replace(
        verdict,
        name="updated",
        fails=False,
        explanation="",
        notes=tuple(filter(None, notes)),
        uncounted=False,
        rows_needed=None,
        precision=precision,
    )


def _with_drift(verdict: Verdict, golden: Golden, check: Check, rules: Rules) -> Verdict:
    """While the golden is itself the best, only an update can start a drift: any other run is judged against it."""
    if verdict.fails or not verdict.values or rules.reset_best:
        return verdict
    remembered = check.name in golden.best
    told = drift(golden, check, *verdict.values)
    if told and check.limits.fail_on_drift and not check.declared and (remembered or rules.update):
        lines = [f"regressed: {told}", "  gate.fail_on_drift allows no drift beyond the floor"]
        explanation = "\n".join(filter(None, [*lines, explanations.accept(rules.accept)]))
        return replace(verdict, name="regressed", fails=True, explanation=explanation, notes=())
    return replace(verdict, notes=(*verdict.notes, told)) if told and remembered else verdict


def _risen_figure(result: Result, golden: Golden, check: Check, rules: Rules) -> str:
    """Of those that the studies watch. The golden's figure is taken to be as uncertain as the new one."""
    for watched in watched_figures(result):
        old = golden.metrics.get(watched.name) or 0.0
        rise = Drop(watched.value - old, math.sqrt(2) * watched.standard_error)
        if rise.size >= watched.least_rise and rise.p_value < case_level(check.limits.alpha, rules.family):
            return f"{watched.title} went from {old:.2f} to {watched.value:.2f}"
    return ""


def _fault(result: Result, new: Sample, check: Check) -> str:
    limits = check.limits
    told = {caveat.kind: f"\n  {caveat.text}" for caveat in result.caveats}
    usable = check.metric.usable(new)
    # A small subgroup could be lost whole within the limit for the table. In a declared one, one row may be over it.
    rate = max(1 - usable.mean(), 0 if check.declared else 1 - usable[check.members].mean())
    if rate > limits.max_invalid_rate + 1e-12:
        excess = f"{rate:.1%} of the replies cannot be read, over the limit of {limits.max_invalid_rate:.1%}"
        return excess + told.get("invalid", "") + told.get("truncated", "")
    if result.label_mass is not None and result.label_mass < limits.min_label_mass:
        return f"label mass is {result.label_mass:.1%}, under {limits.min_label_mass:.1%}" + told.get("label mass", "")
    if check.declared:
        return ""
    known = result.metrics.get(check.name)
    if not math.isfinite(known.value if known else check.metric.value(new.take(usable & check.members))):
        one_class = new.scores is not None and len(np.unique(new.labels[check.members])) < 2
        reason = f"{check.name} is not defined on {'test rows of one class' if one_class else 'these predictions'}"
        return reason + told.get("invalid", "")
    return ""


def _obstacle(golden: Golden, fresh: Golden, result: Result, check: Check) -> str:
    obstacle = golden.obstacle(fresh)
    if obstacle:
        return obstacle
    return "" if check.metric.suits(golden.sample(result)) else f"the golden has no {check.name}"
