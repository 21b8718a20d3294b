"""What a reader must know beside the scores: passed, failed or not checked, and each warning said once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tabgate.core.wording import counted
from tabgate.gate.pooled import Pooled
from tabgate.gate.verdicts import VERDICTS
from tabgate.running.record import CACHED, CheckRecord, Gap, Record

PASSED, FAILED, NOT_CHECKED = "passed", "failed", "not checked"

# What became of a case that failed, by its verdict.
FAILURES = {
    "regressed": "got worse",
    "invalid": "gave answers that cannot be used",
    "stale": "could not be compared with the golden",
    "error": "could not be judged",
    "failed": "broke a limit or an assertion",
    "inconclusive": "had too few rows to tell a drop from chance",
    "new": "had no golden",
    "unchecked": "had a golden and went unjudged",
}
NO_RESULT, SKIPPED = "had no result", "had a golden and did not run"
SUPPRESSED = "failed a check that the test let pass"
FROM_THE_CACHE = "used an API's replies from an earlier run"
ACCEPTED = "got a new golden"
NOTHING_EVALUATED = "no case could be evaluated"
NOTHING_JUDGED = "no case was compared with a golden"
ORDER = (*FAILURES.values(), SUPPRESSED, NO_RESULT, SKIPPED, FROM_THE_CACHE, ACCEPTED)


def count_verdicts(records: Sequence[Record]) -> dict[str, int]:
    """From the gravest on."""
    counts = Counter(record.verdict for record in records)
    return {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]}


def verdict_line(records: Sequence[Record]) -> str:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in count_verdicts(records).items())
    return f"{counted(len(records), 'case')}: {counts or 'none'}."


def gate_lines(records: Iterable[Record]) -> list[str]:
    """The losses that did not fail their case."""
    return [f"{record.case.id}: {note}" for record in records for note in record.notes]


def uncounted_lines(records: Sequence[Record]) -> list[str]:
    count = sum(check.uncounted for record in records for check in record.checks)
    advice = "false alarms are likelier than alpha until --bench-update records them"
    return [f"the goldens do not know of {counted(count, 'check')}, so {advice}"] if count else []


def caveat_lines(records: Sequence[Record], notes: bool = False, of_the_gate: bool = False) -> list[str]:
    """The warnings, or else the `notes` on how a table was read. Those `of_the_gate` bear on its verdicts."""
    said: dict[tuple[str, str], list[str]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.label_mass or 0):
        for caveat in record.caveats:
            if caveat.is_note == notes and (not of_the_gate or "gate" in caveat.kind.split()[:2]):
                said[caveat.subject, caveat.kind].append(caveat.text)
    lines = []
    for (subject, kind), texts in sorted(said.items()):
        scope = counted(len(texts), "case")
        if len(set(texts)) > 1:
            scope += ", at worst" if kind == "label mass" else ", for example"
        lines.append(f"{subject}: {texts[0]}" if notes else f"{subject} ({scope}): {texts[0]}")
    return lines


def gate_caveats(records: Sequence[Record]) -> list[str]:
    return [*caveat_lines(records, of_the_gate=True), *caveat_lines(records, notes=True, of_the_gate=True)]


def gap_lines(gaps: Sequence[Gap]) -> list[str]:
    """Why cases have no result."""
    cases: dict[str, list[str]] = defaultdict(list)
    for gap in gaps:
        cases[gap.reason].append(gap.case.id)
    return [f"{ids[0] if len(ids) == 1 else counted(len(ids), 'case')}: {reason}" for reason, ids in cases.items()]


@dataclass(frozen=True)
class Conclusion:
    word: str
    reason: str

    @property
    def sentence(self) -> str:
        return f"{self.word.capitalize()}: {self.reason}."


def conclude(
    records: Sequence[Record],
    gaps: Sequence[Gap],
    pooled: Sequence[Pooled],
    faults: Sequence[str] = (),
    doubts: Sequence[str] = (),
    other_checks: int = 0,
) -> Conclusion:
    """`faults` are other reasons for the run to fail, and `doubts` other reasons not to call it checked.

    `other_checks` counts the tests outside any grid that judged a result.
    """
    total = len(records) + len(gaps)
    failures = [FAILURES.get(record.verdict, FAILURES["failed"]) for record in records if record.failed]
    # After a model's first error, its other cases are not tried. They have no result either.
    broken = {gap.case.model.name for gap in gaps if gap.failed and not gap.skipped}
    failures += [_of_gap(gap) for gap in gaps if gap.failed or (gap.case.model.name in broken and not gap.skipped)]
    worse = [f"{found.model} got worse over its cases as a whole" for found in pooled if found.fails]
    if failures:
        return Conclusion(FAILED, _tally(failures, total))
    if worse or faults:
        return Conclusion(FAILED, [*worse, *faults][0].partition("\n")[0].rstrip("."))

    unchecked = [*filter(None, map(_why_unchecked, records)), *map(_of_gap, gaps)]
    unjudged = sum(not was_judged(record) for record in records)
    judged = len(records) - unjudged + other_checks
    losses = sum(bool(record.notes) for record in records)
    remark = f"; {counted(losses, 'case')} had a loss that does not fail the gate" if losses else ""
    if unchecked:
        return Conclusion(NOT_CHECKED, _tally(unchecked, total) + remark)
    if doubts or not judged:
        return Conclusion(NOT_CHECKED, doubts[0] if doubts else NOTHING_JUDGED)

    if not remark and any(found.verdict == "inconclusive" for found in pooled):
        remark = "; there is a small drop over all cases, which may be chance"
    if unjudged:
        remark += f"; {counted(unjudged, 'other case')} made no check"
    compared = "its golden" if judged == 1 else "their goldens"
    return Conclusion(PASSED, f"{counted(judged, 'case')} held up against {compared}{remark}")


def pooled_lines(pooled: Sequence[Pooled], records: Sequence[Record], gaps: Sequence[Gap]) -> list[str]:
    """For each model that has a pooled test: its verdict, by that test and by its cases, and what the test found."""
    lines = []
    for found in pooled:
        own_records = [record for record in records if _is_of(found, record)]
        word = conclude(own_records, [gap for gap in gaps if _is_of(found, gap)], [found]).word
        lines.append(f"{found.model}: {word}. {found.finding}")
    return lines


def _is_of(found: Pooled, outcome: Record | Gap) -> bool:
    model = outcome.case.model
    return (model.name, model.resolved) == (found.name, found.target)


def deciding_check(record: Record) -> CheckRecord:
    """The one that gave a case its verdict."""
    checks = record.checks
    return min(checks, key=lambda check: (not check.fails, VERDICTS.index(check.verdict)), default=CheckRecord())


def was_judged(record: Record) -> bool:
    return record.verdict != "unchecked" and any(check.check for check in record.checks)


def _of_gap(gap: Gap) -> str:
    return SKIPPED if gap.skipped else NO_RESULT


def _why_unchecked(record: Record) -> str:
    verdict, checks = record.verdict, record.checks
    if any(check.fails for check in checks):
        return SUPPRESSED
    if verdict == "new" or (verdict == "unchecked" and record.has_golden):
        return FAILURES[verdict]
    if verdict == "updated":
        return ACCEPTED
    if any(check.rows_needed for check in checks):
        return FAILURES["inconclusive"]
    if checks and any(kind == CACHED for _, kind, _ in record.caveats):
        return FROM_THE_CACHE
    return ""


def _tally(fates: Sequence[str], total: int) -> str:
    """As in `2 of 18 cases got worse, and 1 had no golden`."""
    (fate, count), *others = sorted(Counter(fates).items(), key=lambda pair: ORDER.index(pair[0]))
    cases = counted(total, "case") if count == total else f"{count:,} of {counted(total, 'case')}"
    parts = [f"{cases} {fate}", *(f"{count:,} {fate}" for fate, count in others)]
    if others:
        parts[-1] = f"and {parts[-1]}"
    return ", ".join(parts)
