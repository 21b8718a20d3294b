"""Judge a result against its golden, and say whether an update may make it the next one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tabgate.compare import rendering
from tabgate.compare.checks import Check, lost_metrics
from tabgate.compare.decision import Levels, judge_losses, outcome_of, rows_for_retraining
from tabgate.compare.estimation import Loss, estimate
from tabgate.compare.identity import has_fingerprint, is_same_model, same_fingerprint
from tabgate.compare.pairing import Pair, provenance_of
from tabgate.compare.soundness import Fault, fault_of_answers, fault_of_pairing, fault_of_replies
from tabgate.core.settings import Thresholds
from tabgate.gate import explanations
from tabgate.gate.drift import best_value, drift
from tabgate.gate.explanations import Commands
from tabgate.gate.snapshot import Golden
from tabgate.running.outcomes import (
    CANNOT_TELL,
    INVALID,
    MEASURED,
    NO_GOLDEN,
    PASSED,
    SOUND,
    STALE,
    WORSE,
)
from tabgate.running.record import CheckRecord, verdict_of
from tabgate.running.result import Result
from tabgate.running.study import watched_figures
from tabgate.stats.differences import NO_DIFFERENCE, Difference, SamplingError
from tabgate.stats.sample import Sample


@dataclass(frozen=True)
class Rules:
    """A model that is not `gated` is only measured. An `update` stores a result that passes, or has no golden.

    With `accept_loss`, it stores any result whose answers can be used. With `reset_best`, it forgets a drift.
    """

    limits: Thresholds
    levels: Levels
    gated: bool = True
    update: bool = False
    accept_loss: bool = False
    reset_best: bool = False
    commands: Commands = field(default_factory=Commands)


@dataclass(frozen=True, eq=False)
class Verdict:
    """What `golden.check` found.

    Attributes:
        verdict: `passed`, `worse` or `cannot tell`. It is `measured` where no comparison was due.
        soundness: `sound`, or what was wrong with the run.
        fails: Whether it fails its test. `explanation` then says why.
        checks: The outcome of each check, with `check`, `verdict`, `old`, `new`, `drop`, `low`, `high` and `margin`.
        notes: The losses that do not fail it.
    """

    verdict: str
    soundness: str = SOUND
    fails: bool = False
    explanation: str = ""
    checks: tuple[CheckRecord, ...] = ()
    notes: tuple[str, ...] = ()
    losses: tuple[Loss, ...] = ()
    best: Mapping[str, float | None] = field(default_factory=dict)

    @classmethod
    def of_fault(cls, fault: Fault, lines: Sequence[str] = (), advice: Sequence[str] = ()) -> "Verdict":
        explanation = explanations.failure(f"{fault.soundness}: {fault.reason}", [*fault.details, *lines], advice)
        return cls(CANNOT_TELL, fault.soundness, fails=True, explanation=explanation)


def judge(result: Result, golden: Golden | None, checks: Sequence[Check], rules: Rules, listed: bool) -> Verdict:
    """`checks` are about all the case's rows, even if it stopped early. They are `listed` if the test named none."""
    fault = fault_of_answers(result, [check.within(result) for check in checks], rules.limits)
    if fault:
        verdict = Verdict.of_fault(fault, explanations.changes(golden, result) if golden else ())
        if rules.gated or rules.update:
            return verdict
        return replace(verdict, verdict=MEASURED, fails=fault.soundness == INVALID)

    verdict = _beside_the_golden(result, golden, checks, rules, listed) if golden else _without_a_golden(rules)
    if rules.update and (rules.accept_loss or not verdict.fails):
        return _recorded(verdict, result, checks, rules)
    return verdict


def _without_a_golden(rules: Rules) -> Verdict:
    if rules.update or not rules.gated:
        return Verdict(MEASURED)
    fault = Fault(NO_GOLDEN, "this case has none", ("a run that is no gate takes --bench-measure",))
    return Verdict.of_fault(fault, advice=rules.commands.to_record())


def _beside_the_golden(result: Result, golden: Golden, checks: Sequence[Check], rules: Rules, listed: bool) -> Verdict:
    whole = golden.beside(result.whole)
    fault = fault_of_pairing(whole) or _lacking(whole, checks, listed)
    if fault:
        return _stale(result, golden, checks, fault, rules)
    verdict = _compared(result, golden, whole, checks, rules)
    return _with_its_probabilities(verdict, whole, rules) if listed else verdict


def _lacking(pair: Pair, checks: Sequence[Check], listed: bool) -> Fault | None:
    """Of the listed checks, a golden need not have all: a model may have gained probabilities."""
    lacking = [check.name for check in checks if not check.metric.suits(pair.old)]
    if lacking and (not listed or len(lacking) == len(checks)):
        return Fault(STALE, f"the golden has no {lacking[0]}")
    return None


def _with_its_probabilities(verdict: Verdict, pair: Pair, rules: Rules) -> Verdict:
    """A model does not escape the check of its calibration by losing them."""
    lost = lost_metrics(pair.result, pair.old, rules.limits)
    if not lost or verdict.fails:
        return verdict
    fault = Fault(INVALID, f"the golden has {lost[0]}, and {pair.result.lacks(lost[0])}")
    refusal = Verdict.of_fault(fault, advice=rules.commands.to_accept())
    return replace(refusal, checks=verdict.checks, notes=(fault.reason,))


def _compared(result: Result, golden: Golden, whole: Pair, checks: Sequence[Check], rules: Rules) -> Verdict:
    pair = golden.beside(result) if result.stopped_early else whole
    reference = whole.old
    checks = [check for check in checks if check.metric.suits(reference)]
    same_model = is_same_model(pair, on_all_rows=not result.stopped_early)
    losses = [estimate(pair, check.within(result), same_model) for check in checks]

    outcomes, notes, best = [], [], {}
    drifts = []
    for check, loss in zip(checks, losses, strict=True):
        outcome = judge_losses([loss], rules.levels, reference.take(check.members))
        drifted = "" if same_model or rules.reset_best else _drift(golden, check, outcome, result, reference)
        if drifted and rules.limits.fail_on_drift:
            outcome = replace(outcome, verdict=CANNOT_TELL if result.stopped_early else WORSE)
            drifts.append(drifted)
        notes += [drifted, "" if check.declared else explanations.loss_that_passes(outcome)]
        outcomes.append(outcome)
        if not (same_model and check.name not in golden.best) and outcome.required:
            best[check.name] = best_value(check, golden.best.get(check.name), loss.before, loss.after, paired=True)
    outcomes += _of_watched_figures(result, golden, rules, same_model)

    verdict = Verdict(verdict_of(outcomes), checks=tuple(outcomes), losses=tuple(losses), best=best)
    fault = fault_of_replies(result)
    failing = sorted((each for each in outcomes if each.fails), key=lambda each: each.verdict != WORSE)
    if failing:
        deciding = [each for each in losses if each.check.name == failing[0].check]
        lines = [*drifts, *explanations.changes(golden, result)]
        lines += explanations.moved_rows(deciding[0]) if deciding else []
        verdict = replace(verdict, fails=True, explanation=explanations.of_checks(failing, lines, rules.commands))
    elif fault:
        explanation = Verdict.of_fault(fault, advice=explanations.ASK_AGAIN).explanation
        verdict = replace(verdict, verdict=CANNOT_TELL, fails=True, explanation=explanation)
    accepted = [f"accepted as {rendering.in_one_line(each)}" for each in failing[: explanations.MOST_OTHERS]]
    notes = accepted if failing else notes
    return replace(verdict, soundness=fault.soundness if fault else SOUND, notes=tuple(filter(None, notes)))


def _drift(golden: Golden, check: Check, outcome: CheckRecord, result: Result, reference: Sample) -> str:
    """A case may stop early only if even the upper bound of its loss would be no drift."""
    if outcome.verdict != PASSED or outcome.new is None or check.name not in golden.best:
        return ""
    value = outcome.new
    if result.stopped_early:
        old = check.metric.value(reference.take(check.members & check.metric.usable(reference)))
        value = old - check.metric.sign * (outcome.high or 0) * (abs(old) if outcome.relative else 1)
    return drift(golden.best[check.name], check, value)


def _of_watched_figures(result: Result, golden: Golden, rules: Rules, same_model: bool) -> Iterator[CheckRecord]:
    """The golden's figure is taken to be as uncertain as the new one."""
    for watched in watched_figures(result):
        old = golden.metrics.get(watched.name) or 0.0
        rise = Difference(watched.value - old, (SamplingError(math.sqrt(2) * watched.standard_error),))
        # A golden keeps four decimals.
        if same_model and not abs(rise.size) > 1e-3:
            rise = NO_DIFFERENCE
        yield replace(outcome_of(watched.title, rise, watched.least_rise, rules.levels), old=old, new=watched.value)


def _stale(result: Result, golden: Golden, checks: Sequence[Check], fault: Fault, rules: Rules) -> Verdict:
    """No rows can be paired. An update stores the result only if it comes from the model that made the golden."""
    outcomes, best = [], {}
    has_fallen = False
    for check in checks:
        old = golden.metrics.get(check.name)
        if old is not None and check.name in result.metrics:
            new = result.metrics[check.name].value
            outcomes.append(CheckRecord(check.name, CANNOT_TELL, old=old, new=new))
            best[check.name] = best_value(check, golden.best.get(check.name), old, new, paired=False)
            has_fallen |= check.is_beyond_the_margin(old, new)
    moved = [
        f"{rendering.headline(each)}, on {golden.n_test:,} rows then and {result.n_test:,} now" for each in outcomes
    ]

    provenance = provenance_of(result)
    is_the_old_model = same_fingerprint(golden.provenance, provenance)
    # A service, or code that reads a file, can change with nothing on record to show it.
    if "code" in provenance or not has_fingerprint(provenance):
        is_the_old_model &= bool(outcomes) and not has_fallen
    may_replace = is_the_old_model or golden.unanswered
    if rules.update and may_replace:
        return Verdict(MEASURED, best=best)
    advice = rules.commands.to_record() if may_replace else rules.commands.to_record_the_old_model(golden)
    verdict = Verdict.of_fault(fault, [*moved[:1], *explanations.changes(golden, result)], advice)
    return replace(
        verdict, checks=tuple(outcomes), notes=tuple(f"accepted on other rows: {each}" for each in moved[:1])
    )


def _recorded(verdict: Verdict, result: Result, checks: Sequence[Check], rules: Rules) -> Verdict:
    """The result becomes the golden. Each check says at once if it has too few rows for the next model."""
    known = {outcome.check: outcome for outcome in verdict.checks}
    outcomes = []
    for check in checks:
        sample = result.sample.take(check.members)
        needed = rows_for_retraining(check, sample)
        outcome = replace(known.get(check.name, CheckRecord(check.name, MEASURED)), rows=sample.n_rows)
        outcomes.append(replace(outcome, rows_to_retrain=needed, required=not check.declared or needed is None))
    forgets = rules.reset_best or verdict.fails
    best = dict.fromkeys(check.name for check in checks) if forgets else verdict.best
    return replace(verdict, soundness=SOUND, fails=False, explanation="", checks=tuple(outcomes), best=best)
