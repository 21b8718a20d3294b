"""`tabgate compare`: judge the stored results of B with those of A as their goldens.

It makes the gate's checks, with the gate's margins, and exits with 0 only if B passed them all on every case of A. An
estimator's case is paired with each serializer of a language model, and a case with no seed with each seed. Calibration
is left out where one of two different models gives no probabilities. In a folder, a name stands for the target that ran
last; in one store, write `prod=hf:./old` to choose.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tabgate.compare.checks import Check, lost_metrics, make_checks
from tabgate.compare.decision import ErrorRates, judge_losses
from tabgate.compare.estimation import Loss, estimate_loss
from tabgate.compare.flips import flip_checks
from tabgate.compare.pairing import Pair, provenance_of
from tabgate.compare.pooled_over_cases import PooledCheck, with_pooled_loss
from tabgate.compare.same_model import is_same_model
from tabgate.compare.soundness import Fault, answer_fault, cached_reply_fault, lost_label_mass_fault, pairing_fault
from tabgate.core.settings import GateSettings
from tabgate.models.predictions import SAMPLED, STATED, is_low_label_mass
from tabgate.results.case_definition import Case, example_axes
from tabgate.results.record import CheckRecord, Record, default_prompt_version, verdict_of
from tabgate.results.result import Result
from tabgate.results.statuses import CANNOT_TELL, INVALID, SOUND, UNCHECKED

STOPPED = Fault(UNCHECKED, "it stopped early in A or in B; run it without --bench-until-sure")


@dataclass(frozen=True, eq=False)
class _Estimated:
    """One pair's losses, by the name of their check."""

    case: Case
    result: Result
    fault: Fault | None
    losses: dict[str, Loss] = field(default_factory=dict)
    pair: Pair | None = None


@dataclass
class StoredComparison:
    """Compares stored results pair by pair. `cases` is the number of comparisons, for the Bonferroni correction."""

    limits: GateSettings
    metrics: Sequence[str]
    cases: int
    pools: PooledCheck
    findings: list[tuple[Case, CheckRecord]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)

    def add(self, seeds: Sequence[tuple[Result, Result]]) -> None:
        """Judge (A, B) pairs that differ only in the seed. They get one verdict together."""
        estimated = [self._estimated(*pair) for pair in seeds]
        by_check: dict[str, list[Loss]] = defaultdict(list)
        for each in estimated:
            for name, loss in each.losses.items():
                by_check[name].append(loss)
        levels = ErrorRates.of(self.limits.alpha, self.cases * len(by_check))
        checks = tuple(judge_losses(losses, levels) for losses in by_check.values())
        pairs = [each.pair for each in estimated if each.pair]
        flips = [check for pair in pairs for check in flip_checks(pair, self.limits, levels)]
        checks += tuple(sorted(flips, key=lambda check: check.high or 0)[-1:])

        case = estimated[0].case.changed(seed=None) if len(seeds) > 1 else estimated[0].case
        self.findings += [(case, check) for check in checks]
        for each in estimated:
            self._record(each, checks)

    def _estimated(self, reference: Result, result: Result) -> _Estimated:
        case = _case_of_both(reference, result.case)
        pair = Pair.of(result, reference.predictions.arrays(), provenance_of(reference), name="A")
        named = [check for name in self.metrics for check in make_checks(result, self.limits, name)]
        checks = named or make_checks(result, self.limits)
        fault = STOPPED if reference.stopped_early or result.stopped_early else None
        fault = fault or answer_fault(result, checks, self.limits) or pairing_fault(pair, self.limits.min_overlap)
        if fault:
            return _Estimated(case, result, fault)
        checks = [check for check in checks if check.metric.suits(pair.old)]
        fault = cached_reply_fault(result) or self._lacking(pair, reference.case, checks)
        fault = fault or lost_label_mass_fault(result, reference.label_mass)
        same_model = is_same_model(pair)
        self.notes += [f"{case.id}: {note}" for note in _differences_in_asking(reference, result)]
        if pair.has_other_rows:
            self.notes.append(f"{case.id}: judged on {pair.overlap}")
        losses = {check.name: estimate_loss(pair, check, same_model) for check in checks}
        return _Estimated(case, result, fault, losses, pair)

    def _lacking(self, pair: Pair, reference: Case, checks: Sequence[Check]) -> Fault | None:
        """Return a fault if a metric cannot be compared. Only two builds of one model must both have probabilities."""
        if not checks:
            return Fault(UNCHECKED, "A has none of the metrics that are checked")
        is_a_build = reference.model.name == pair.result.case.model.name
        lost = lost_metrics(pair.result, pair.old, self.limits) if is_a_build and not self.metrics else []
        return Fault(INVALID, f"A has {lost[0]}, and B gives no probabilities") if lost else None

    def _record(self, estimated: _Estimated, checks: tuple[CheckRecord, ...]) -> None:
        fault, result = estimated.fault, estimated.result
        if fault:
            self.notes.append(f"{estimated.case.id}: {fault.soundness}: {fault.reason}")
        checks = checks if estimated.losses else ()
        record = replace(
            result.record(),
            case=estimated.case,
            verdict=verdict_of(checks, at_best=CANNOT_TELL if fault else None),
            soundness=fault.soundness if fault else SOUND,
            failed=bool(fault) or any(check.fails for check in checks),
            checks=checks,
            caveats=(),
        )
        record, influence = with_pooled_loss(record, next(iter(estimated.losses.values()), None))
        self.records.append(record)
        self.pools.add(record, result.arrays() | influence)


def _case_of_both(result: Result, case: Case) -> Case:
    """Return B's case, with A's serializer or seed if it has none, so that each pair has its own id."""
    # A trained model's one case stands for any examples.
    idle = example_axes(result.case) if "training" in result.provenance else []
    reference = result.case.changed(**{name: getattr(case, name) for name in idle})
    seed = reference.seed if case.seed is None else case.seed
    own = replace(reference, model=case.model) if case.serializer is None else case
    return own.changed(seed=seed)


def _differences_in_asking(reference: Result, result: Result) -> Iterator[str]:
    """Yield what a reader has to know about how the two sides were asked and scored."""
    sides = {"A": reference, "B": result}
    old, new = (own.provenance.get("scores", "") for own in sides.values())
    if old != new and {old, new} & {STATED, SAMPLED, "answers"}:
        yield f"the scores are of different kinds: {old} in A, and {new} in B"
    if {default_prompt_version(own.case, own.provenance) for own in sides.values()} == {1, 2}:
        yield "one side was asked with the template default_v1, and the other with default"
    for side, own in sides.items():
        if is_low_label_mass(own.label_mass):
            yield f"the scores of {side} are unsound: its label mass is {own.label_mass:.0%}"
