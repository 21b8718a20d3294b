"""Judge the stored results of B with those of A as their goldens.

The level is divided among the checks. An estimator's case is paired with each serializer of a language model, and a
case with no seed with each seed. In a folder, a name stands for the target that ran last; in one store, write
`prod=hf:./old` to choose. `tabgate compare` also exits with 1 if a case of B ended in an error.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tabgate.core.settings import Thresholds
from tabgate.gate.checks import Check, make_checks
from tabgate.gate.over_seeds import judge_over_seeds
from tabgate.gate.pooled import Pools, with_verdicts
from tabgate.gate.review import review
from tabgate.gate.snapshot import Golden
from tabgate.gate.verdicts import Rules, Verdict, gravest, judge_all
from tabgate.running.case import Case
from tabgate.running.record import Record
from tabgate.running.result import Result
from tabgate.stats.paired import Drop


class Pair(NamedTuple):
    """A's result and B's."""

    reference: Result
    result: Result


@dataclass(frozen=True)
class Finding:
    """Of one check, on one case or over its `seeds`. `p_value` is one-sided, in the direction of the change."""

    case: Case
    seeds: int
    check: Check
    verdict: str
    before: float | None = None
    after: float | None = None
    drop: Drop | None = None
    p_value: float | None = None


def checks_of(before: Record | Result, result: Result, metric: str | None, limits: Thresholds) -> list[Check]:
    """Of `gate.checks`, those that A has a value for."""
    checks = make_checks(result, limits, metric)
    return [check for check in checks if check.metric_name in before.metrics] or checks[:1]


def case_of_both(reference: Case, case: Case) -> Case:
    """B's case, with A's serializer or seed where it has none, since it may then stand beside several of A's."""
    seed = reference.seed if case.seed is None else case.seed
    own = replace(reference, model=case.model) if case.serializer is None else case
    return own.changed(seed=seed)


@dataclass
class HeadToHead:
    limits: Thresholds
    metric: str | None
    rules: Rules
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    pools: Pools = field(default_factory=Pools)

    def add(self, seeds: Sequence[Pair]) -> None:
        """One pair is judged as the gate would. Several differ only in the seed, and get one verdict together."""
        verdicts = [self._gate(pair) for pair in seeds]
        places: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for seed, own in enumerate(verdicts):
            for number, verdict in enumerate(own):
                if verdict.check and verdict.comparisons:
                    places[verdict.check.name].append((seed, number))
        together = [own for own in places.values() if len(own) > 1]

        case = case_of_both(seeds[0].reference.case, seeds[0].result.case).changed(seed=None)
        for of_a_check in together:
            found = judge_over_seeds([verdicts[seed][number] for seed, number in of_a_check], self.rules)
            for (seed, number), verdict in zip(of_a_check, found.verdicts, strict=True):
                verdicts[seed][number] = verdict
            check = found.verdicts[0].check
            assert check
            finding = Finding(case, len(of_a_check), check, found.name)
            self._show(replace(finding, before=found.before, after=found.after, drop=found.drop, p_value=found.p_value))

        told = {place for own in together for place in own}
        for seed, (pair, own) in enumerate(zip(seeds, verdicts, strict=True)):
            for number, verdict in enumerate(own):
                if verdict.check and (seed, number) not in told:
                    self._show(_finding(pair, verdict, verdict.check))
            self._record(pair, own, alone=len(seeds) == 1)

    def _gate(self, pair: Pair) -> list[Verdict]:
        checks = checks_of(*pair, self.metric, self.limits)
        rules = replace(self.rules, rivals=_are_rivals(pair))
        return judge_all(pair.result, Golden.of(pair.reference), checks, rules, listed=not self.metric)

    def _show(self, finding: Finding) -> None:
        if not finding.check.declared or finding.verdict != "ok":
            self.findings.append(finding)

    def _record(self, pair: Pair, verdicts: Sequence[Verdict], alone: bool) -> None:
        reference, result = pair
        case = case_of_both(reference.case, result.case)
        verdict = gravest(verdicts)
        if verdict.name in ("invalid", "stale"):
            self.notes.append(f"{case.id}: {verdict.explanation.splitlines()[0]}")
        losses = [note for each in verdicts for note in each.notes]
        findings_tell = [each.notes[0] for each in verdicts if each.name == "inconclusive" and each.notes]
        if alone and any(each.rows_needed for each in verdicts):
            findings_tell = []
        # Two models differ in many ways. Two builds of one should not.
        if not (_are_rivals(pair) or verdict.fails):
            losses += review(result, Golden.of(reference), verdicts, self.limits).losses
        self.notes += [f"loss: {case.id}: {loss}" for loss in losses if loss not in findings_tell]

        record = replace(result.record(), case=case, verdict=verdict.name, failed=verdict.fails)
        record, influence = with_verdicts(replace(record, notes=tuple(losses), caveats=()), verdicts)
        self.records.append(record)
        self.pools.add(record, result.arrays() | influence)


def _are_rivals(pair: Pair) -> bool:
    return pair.reference.case.model.name != pair.result.case.model.name


def _finding(pair: Pair, verdict: Verdict, check: Check) -> Finding:
    reference, result = pair
    finding = Finding(case_of_both(reference.case, result.case), 1, check, verdict.name)
    found = verdict.comparison
    if found:
        return replace(finding, before=found.before, after=found.after, drop=found.drop, p_value=found.p_value)
    if check.name in reference.metrics:
        return replace(finding, before=reference.metrics[check.name].value, after=result.metrics[check.name].value)
    return finding
