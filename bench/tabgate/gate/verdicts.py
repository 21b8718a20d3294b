"""Judges a result against its golden, and decides whether `--bench-update` may record it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tabgate.compare import rendering
from tabgate.compare.checks import Check, lost_metrics
from tabgate.compare.decision import ErrorRates, check_outcome, judge_losses, rows_for_retraining
from tabgate.compare.estimation import Loss, estimate_loss
from tabgate.compare.flips import flip_checks
from tabgate.compare.pairing import Pair, provenance_of
from tabgate.compare.same_model import has_fingerprint, is_same_model, same_fingerprint
from tabgate.compare.soundness import (
    Fault,
    answer_fault,
    cached_reply_fault,
    lost_label_mass_fault,
    other_way_fault,
    pairing_fault,
)
from tabgate.core.settings import GateSettings
from tabgate.gate import failure_messages
from tabgate.gate.drift import best_value, drift_message
from tabgate.gate.failure_messages import UpdateCommands
from tabgate.gate.goldens.golden import Golden
from tabgate.gate.other_rows import describe_overlap, fall_on_other_rows
from tabgate.gate.watched import watched_figures
from tabgate.results.record import CheckRecord, verdict_of
from tabgate.results.result import Result
from tabgate.results.statuses import (
    CANNOT_TELL,
    INVALID,
    MEASURED,
    NO_GOLDEN,
    PASSED,
    SOUND,
    STALE,
    WORSE,
)
from tabgate.stats.differences import NO_DIFFERENCE, Difference, SamplingError
from tabgate.stats.sample import Sample


@dataclass(frozen=True)
class GateRules:
    """How to judge one result.

    Attributes:
        gated: If not, the model is only measured, and needs no golden.
        update: Record a result that passes, or that has no golden.
        accept_loss: Also record one that does not pass, if its answers can be used.
        reset_best: Forget the best values, and so any drift.
    """

    limits: GateSettings
    levels: ErrorRates
    gated: bool = True
    update: bool = False
    accept_loss: bool = False
    reset_best: bool = False
    commands: UpdateCommands = field(default_factory=UpdateCommands)


@dataclass(frozen=True, eq=False)
class Verdict:
    """What `golden.check` found.

    Attributes:
        verdict: `passed`, `worse` or `cannot tell`. It is `measured` where no comparison was due.
        soundness: `sound`, or what was wrong with the run.
        fails: Whether it fails its test. `explanation` then says why.
        checks: The outcome of each check, with `check`, `verdict`, `old`, `new`, `drop`, `low`, `high` and `margin`.
        notes: The losses that do not fail it.
        overlap: Which rows were judged, if the test rows have changed since the golden.
    """

    verdict: str
    soundness: str = SOUND
    fails: bool = False
    explanation: str = ""
    checks: tuple[CheckRecord, ...] = ()
    notes: tuple[str, ...] = ()
    overlap: str = ""
    losses: tuple[Loss, ...] = ()
    best: Mapping[str, float | None] = field(default_factory=dict)

    @classmethod
    def of_fault(cls, fault: Fault, lines: Sequence[str] = (), advice: Sequence[str] = ()) -> "Verdict":
        explanation = failure_messages.format_failure(
            f"{fault.soundness}: {fault.reason}", [*fault.details, *lines], advice
        )
        return cls(CANNOT_TELL, fault.soundness, fails=True, explanation=explanation)


def judge(result: Result, golden: Golden | None, checks: Sequence[Check], rules: GateRules, listed: bool) -> Verdict:
    """Return the verdict. `checks` cover all rows, even after an early stop. `listed` means no metric was named."""
    fault = answer_fault(result, [check.within(result) for check in checks], rules.limits)
    if fault:
        verdict = Verdict.of_fault(fault, failure_messages.provenance_changes(golden, result) if golden else ())
        if rules.gated or rules.update:
            return verdict
        return replace(verdict, verdict=MEASURED, fails=fault.soundness == INVALID)

    verdict = _against_golden(result, golden, checks, rules, listed) if golden else _without_a_golden(rules)
    if rules.update and (rules.accept_loss or not verdict.fails):
        return _recorded_verdict(verdict, result, checks, rules)
    return verdict


def _without_a_golden(rules: GateRules) -> Verdict:
    if rules.update or not rules.gated:
        return Verdict(MEASURED)
    fault = Fault(
        NO_GOLDEN,
        "this case has no baseline to be compared with",
        ("to score it without the gate, add --bench-measure",),
    )
    return Verdict.of_fault(fault, advice=rules.commands.to_record())


def _against_golden(result: Result, golden: Golden, checks: Sequence[Check], rules: GateRules, listed: bool) -> Verdict:
    whole = golden.paired_with(result.whole)
    fault = pairing_fault(whole, rules.limits.min_overlap) or _missing_metric_fault(whole, checks, listed)
    if fault:
        return _stale_verdict(result, golden, checks, fault, rules)
    fault = other_way_fault(whole) or lost_label_mass_fault(result, golden.metrics.get("label_mass"))
    if fault:
        return Verdict.of_fault(fault, failure_messages.provenance_changes(golden, result), rules.commands.to_accept())
    verdict = _compare(result, golden, whole, checks, rules)
    if whole.has_other_rows and not verdict.fails:
        provenance = provenance_of(result)
        is_the_old_model = _is_known_by_fingerprint(provenance) and same_fingerprint(golden.provenance, provenance)
        fault = None if is_the_old_model else fall_on_other_rows(result, verdict.losses)
        if fault:
            advice = rules.commands.to_record_the_old_model(golden)
            return replace(Verdict.of_fault(fault, [verdict.overlap], advice), checks=verdict.checks)
    return _fail_if_probabilities_lost(verdict, whole, rules) if listed else verdict


def _missing_metric_fault(pair: Pair, checks: Sequence[Check], listed: bool) -> Fault | None:
    """Return a fault if the golden lacks a checked metric. Of the default checks, it needs only one."""
    lacking = [check.name for check in checks if not check.metric.suits(pair.old)]
    if lacking and (not listed or len(lacking) == len(checks)):
        return Fault(STALE, f"the golden has no {lacking[0]}")
    return None


def _fail_if_probabilities_lost(verdict: Verdict, pair: Pair, rules: GateRules) -> Verdict:
    """Fail a model that no longer gives probabilities, since it would otherwise escape the calibration check."""
    lost = lost_metrics(pair.result, pair.old, rules.limits)
    if not lost or verdict.fails:
        return verdict
    fault = Fault(INVALID, f"the golden has {lost[0]}, and {pair.result.lacks(lost[0])}")
    refusal = Verdict.of_fault(fault, advice=rules.commands.to_accept())
    return replace(refusal, checks=verdict.checks, notes=(fault.reason,))


def _compare(result: Result, golden: Golden, whole: Pair, checks: Sequence[Check], rules: GateRules) -> Verdict:
    pair = golden.paired_with(result) if result.stopped_early else whole
    reference = whole.old
    checks = [check for check in checks if check.metric.suits(reference)]
    same_model = is_same_model(pair, on_all_rows=not result.stopped_early)
    losses = [estimate_loss(pair, check.within(result), same_model) for check in checks]

    outcomes, notes, best = [], [], {}
    drifts = []
    for check, loss in zip(checks, losses, strict=True):
        of_golden = reference.take(check.members & whole.shared)
        outcome = judge_losses([loss], rules.levels, of_golden)
        best_so_far = _best_on_shared_rows(golden, check, whole, of_golden)
        drifted = "" if same_model or rules.reset_best else _drift(best_so_far, check, outcome, result, of_golden)
        if drifted and rules.limits.fail_on_drift:
            outcome = replace(outcome, verdict=CANNOT_TELL if result.stopped_early else WORSE)
            drifts.append(drifted)
        notes += [drifted, "" if check.declared else failure_messages.passing_loss_note(outcome)]
        outcomes.append(outcome)
        if not (same_model and check.name not in golden.best) and outcome.required:
            best[check.name] = best_value(check, best_so_far, loss.before, loss.after, paired=True)
            if whole.has_other_rows and not result.stopped_early:
                on_all_rows = _value_of(check, result.sample.take(check.members))
                best[check.name] = best_value(check, best[check.name], loss.after, on_all_rows, paired=False)
    outcomes += flip_checks(pair, rules.limits, rules.levels)
    outcomes += _watched_figure_checks(result, golden, rules, same_model)

    overlap = describe_overlap(pair, losses) if whole.has_other_rows else ""
    verdict = Verdict(verdict_of(outcomes), checks=tuple(outcomes), overlap=overlap, losses=tuple(losses), best=best)
    fault = cached_reply_fault(result)
    failing = sorted((each for each in outcomes if each.fails), key=lambda each: each.verdict != WORSE)
    if failing:
        deciding = [each for each in losses if each.check.name == failing[0].check]
        lines = [*drifts, *filter(None, [overlap]), *failure_messages.provenance_changes(golden, result)]
        lines += failure_messages.moved_rows(deciding[0]) if deciding else []
        verdict = replace(
            verdict, fails=True, explanation=failure_messages.explain_failed_checks(failing, lines, rules.commands)
        )
    elif fault:
        explanation = Verdict.of_fault(fault, advice=failure_messages.ASK_AGAIN).explanation
        verdict = replace(verdict, verdict=CANNOT_TELL, fails=True, explanation=explanation)
    accepted = [f"accepted as {rendering.in_one_line(each)}" for each in failing[: failure_messages.MAX_OTHER_CHECKS]]
    notes = accepted if failing else notes
    return replace(verdict, soundness=fault.soundness if fault else SOUND, notes=tuple(filter(None, notes)))


def _value_of(check: Check, sample: Sample) -> float:
    return check.metric.value(sample.take(check.metric.usable(sample)))


def _best_on_shared_rows(golden: Golden, check: Check, whole: Pair, of_golden: Sample) -> float | None:
    """Return the best accepted value. If the rows have changed, it moves by as much as the golden's own value does."""
    best, recorded = golden.best.get(check.name), golden.metrics.get(check.name)
    if best is None or recorded is None or not whole.has_other_rows:
        return best
    return best + _value_of(check, of_golden) - recorded


def _drift(best: float | None, check: Check, outcome: CheckRecord, result: Result, of_golden: Sample) -> str:
    """Return any drift message. After an early stop, the upper bound of the loss is used."""
    if outcome.verdict != PASSED or outcome.new is None or best is None:
        return ""
    value = outcome.new
    if result.stopped_early:
        old = _value_of(check, of_golden)
        value = old - check.metric.sign * (outcome.high or 0) * (abs(old) if outcome.relative else 1)
    return drift_message(best, check, value)


def _watched_figure_checks(result: Result, golden: Golden, rules: GateRules, same_model: bool) -> Iterator[CheckRecord]:
    """Check a study's watched figures, assuming that the golden's are as uncertain as the new ones."""
    for watched in watched_figures(result):
        old = golden.metrics.get(watched.name) or 0.0
        rise = Difference(watched.value - old, (SamplingError(math.sqrt(2) * watched.standard_error),))
        # A golden keeps four decimals.
        if same_model and not abs(rise.size) > 1e-3:
            rise = NO_DIFFERENCE
        yield replace(check_outcome(watched.title, rise, watched.least_rise, rules.levels), old=old, new=watched.value)


def _stale_verdict(result: Result, golden: Golden, checks: Sequence[Check], fault: Fault, rules: GateRules) -> Verdict:
    """Judge a result whose rows cannot be paired. An update records it only if the golden came from the same model."""
    outcomes, best = [], {}
    has_fallen = False
    for check in checks:
        old = golden.metrics.get(check.name)
        if old is not None and check.name in result.metrics:
            new = result.metrics[check.name].value
            outcomes.append(CheckRecord(check.name, CANNOT_TELL, old=old, new=new))
            best[check.name] = best_value(check, golden.best.get(check.name), old, new, paired=False)
            has_fallen |= check.exceeds_margin(old, new)
    moved = [
        f"{rendering.headline(each)}, on {golden.n_test:,} rows then and {result.n_test:,} now" for each in outcomes
    ]

    provenance = provenance_of(result)
    is_the_old_model = same_fingerprint(golden.provenance, provenance)
    # A service, or code that reads a file, can change with nothing on record to show it.
    is_the_old_file = "file" in provenance and provenance["file"] == golden.provenance.get("file")
    if not (_is_known_by_fingerprint(provenance) or is_the_old_file):
        is_the_old_model &= bool(outcomes) and not has_fallen
    may_replace = is_the_old_model or golden.unanswered
    if rules.update and may_replace:
        return Verdict(MEASURED, best=best)
    advice = rules.commands.to_record() if may_replace else rules.commands.to_record_the_old_model(golden)
    verdict = Verdict.of_fault(fault, [*moved[:1], *failure_messages.provenance_changes(golden, result)], advice)
    return replace(
        verdict, checks=tuple(outcomes), notes=tuple(f"accepted on other rows: {each}" for each in moved[:1])
    )


def _is_known_by_fingerprint(provenance: Mapping[str, str]) -> bool:
    return has_fingerprint(provenance) and "code" not in provenance


def _recorded_verdict(verdict: Verdict, result: Result, checks: Sequence[Check], rules: GateRules) -> Verdict:
    """Turn a verdict into that of a recorded golden, noting each check that has too few rows for a retrained model."""
    known = {outcome.check: outcome for outcome in verdict.checks}
    outcomes = []
    for check in checks:
        sample = result.sample.take(check.members)
        needed = rows_for_retraining(check, sample)
        outcome = replace(
            known.get(check.name, CheckRecord(check.name, MEASURED)),
            rows=sample.n_rows,
            recorded=_value_of(check, sample),
        )
        outcomes.append(replace(outcome, rows_to_retrain=needed, required=not check.declared or needed is None))
    forgets = rules.reset_best or verdict.fails
    best = dict.fromkeys(check.name for check in checks) if forgets else verdict.best
    return replace(verdict, soundness=SOUND, fails=False, explanation="", checks=tuple(outcomes), best=best)
