"""The conclusion of a run (passed, failed or measured), and the warnings that go with it, each said once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tabgate.compare.pooled_over_cases import PooledOutcome
from tabgate.core.formatting import pluralize
from tabgate.results import statuses
from tabgate.results.record import CheckRecord, MissingResult, Record
from tabgate.results.statuses import CANNOT_TELL, FAILED, MEASURED, OUTDATED, PASSED, RECORDED, STATUSES, WORSE

# What became of a case that failed, by its status.
FAILURES = {
    WORSE: "got worse",
    statuses.INVALID: "gave answers that cannot be used",
    statuses.STALE: "could not be paired row by row",
    statuses.ERROR: "could not be judged",
    FAILED: "broke a limit or an assertion",
    statuses.UNANSWERED: "went unanswered",
    statuses.NO_GOLDEN: "had no golden",
    statuses.CACHED: "used an API's replies from an earlier run",
    statuses.UNCHECKED: "went unchecked",
    CANNOT_TELL: "could not be shown to be no worse",
}
NO_RESULT, SKIPPED = "had no result", "had a golden and did not run"
NOTHING_EVALUATED = "no case could be evaluated"
ORDER = (*FAILURES.values(), NO_RESULT, SKIPPED)


def nothing_judged(model: str) -> str:
    return f"no case of {model} was compared with a golden"


def count_verdicts(records: Sequence[Record]) -> dict[str, int]:
    """Count the records by status, most severe first."""
    counts = Counter(record.status for record in records)
    return {status: counts[status] for status in STATUSES if counts[status]}


def verdict_line(records: Sequence[Record]) -> str:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in count_verdicts(records).items())
    return f"{pluralize(len(records), 'case')}: {counts or 'none'}."


def passing_loss_lines(records: Iterable[Record]) -> list[str]:
    """Return a line for each loss that did not fail its case."""
    return [f"{record.case.id}: {note}" for record in records for note in record.notes]


def caveat_lines(records: Sequence[Record], notes: bool = False, of_the_gate: bool = False) -> list[str]:
    """Return the warnings or, with `notes`, the notes. With `of_the_gate`, only those that concern a verdict."""
    said: dict[tuple[str, str], list[str]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.label_mass or 0):
        for caveat in record.caveats:
            if caveat.is_note == notes and (not of_the_gate or "gate" in caveat.kind.split()[:2]):
                said[caveat.subject, caveat.kind].append(caveat.text)
    lines = []
    for (subject, kind), texts in sorted(said.items()):
        scope = pluralize(len(texts), "case")
        if len(set(texts)) > 1:
            scope += ", at worst" if kind == "label mass" else ", for example"
        lines.append(f"{subject}: {texts[0]}" if notes else f"{subject} ({scope}): {texts[0]}")
    return lines


def gate_caveats(records: Sequence[Record]) -> list[str]:
    return [*caveat_lines(records, of_the_gate=True), *caveat_lines(records, notes=True, of_the_gate=True)]


def missing_result_lines(gaps: Sequence[MissingResult]) -> list[str]:
    """Return a line for each reason why cases have no result."""
    cases: dict[str, list[str]] = defaultdict(list)
    for gap in gaps:
        cases[gap.reason].append(gap.case.id)
    return [f"{ids[0] if len(ids) == 1 else pluralize(len(ids), 'case')}: {reason}" for reason, ids in cases.items()]


@dataclass(frozen=True)
class Conclusion:
    word: str
    reason: str

    @property
    def sentence(self) -> str:
        return f"{self.word.capitalize()}: {self.reason}."


def conclude(
    records: Sequence[Record],
    gaps: Sequence[MissingResult],
    pooled: Sequence[PooledOutcome],
    faults: Sequence[str] = (),
    other_checks: int = 0,
    reference: str = "",
) -> Conclusion:
    """Sum up a run in one word and one reason.

    `faults` are reasons to fail other than verdicts. `other_checks` counts the results that passed outside any grid.
    `reference` names what the cases were compared with, if not their goldens.
    """
    total = len(records) + len(gaps)
    failures = [FAILURES.get(record.status, FAILURES[FAILED]) for record in records if _has_failed(record)]
    # After a model's first error, its other cases are not tried. They have no result either.
    broken = {gap.case.model.name for gap in gaps if gap.failed and not gap.skipped}
    for gap in gaps:
        if gap.failed or gap.has_golden or (gap.case.model.name in broken and not gap.skipped):
            failures.append(SKIPPED if gap.skipped else NO_RESULT)
    if failures:
        return Conclusion(FAILED, _summarise_failures(failures, total))
    as_a_whole = [
        f"{found.model} {FAILURES[found.outcome.verdict]} over its cases as a whole" for found in pooled if found.fails
    ]
    if as_a_whole or faults:
        return Conclusion(FAILED, [*as_a_whole, *faults][0].partition("\n")[0].rstrip("."))

    counts = Counter(record.status for record in records)
    passed, recorded = counts[PASSED] + other_checks, counts[RECORDED]
    measured = len(records) - counts[PASSED] - recorded
    goldens = reference or ("its golden" if passed == 1 else "their goldens")
    parts = {
        RECORDED: (recorded, "got a new golden"),
        PASSED: (passed, f"{'is' if passed == 1 else 'are'} shown to be no worse than {goldens}"),
        MEASURED: (measured, f"{'was' if measured == 1 else 'were'} not compared with a golden"),
        "": (len(gaps), NO_RESULT),
    }
    said = {word: f"{pluralize(count, 'case')} {text}" for word, (count, text) in parts.items() if count}
    return Conclusion(next(iter(said), "") or MEASURED, "; ".join(said.values()) or "no case ran")


def _has_failed(record: Record) -> bool:
    if record.soundness == OUTDATED or record.recorded:
        return False
    return record.failed or record.verdict in (WORSE, CANNOT_TELL)


def pooled_lines(
    pooled: Sequence[PooledOutcome], records: Sequence[Record], gaps: Sequence[MissingResult]
) -> list[str]:
    """Return a line for each model with a pooled check: its overall verdict, and what that check found."""
    lines = []
    for found in pooled:
        own_records = [record for record in records if _is_of(found, record)]
        word = conclude(own_records, [gap for gap in gaps if _is_of(found, gap)], [found]).word
        lines.append(f"{found.model}: {word}. {found.finding}")
    return lines


def _is_of(found: PooledOutcome, outcome: Record | MissingResult) -> bool:
    model = outcome.case.model
    return (model.name, model.resolved) == (found.name, found.target)


def deciding_check(record: Record) -> CheckRecord:
    """Return the check that gave the case its verdict."""
    return min(record.checks, key=lambda check: (not check.fails, check.verdict != WORSE), default=CheckRecord())


def was_judged(record: Record) -> bool:
    return record.verdict != MEASURED or record.recorded


def _summarise_failures(fates: Sequence[str], total: int) -> str:
    """As in `2 of 18 cases got worse, and 1 had no golden`."""
    (fate, count), *others = sorted(Counter(fates).items(), key=lambda pair: ORDER.index(pair[0]))
    cases = pluralize(total, "case") if count == total else f"{count:,} of {pluralize(total, 'case')}"
    parts = [f"{cases} {fate}", *(f"{count:,} {fate}" for fate, count in others)]
    if others:
        parts[-1] = f"and {parts[-1]}"
    return ", ".join(parts)
