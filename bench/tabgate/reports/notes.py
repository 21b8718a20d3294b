"""What a reader must know beside the scores, each thing said once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tabgate.core.wording import counted
from tabgate.gate.verdicts import VERDICTS
from tabgate.run.record import Gap, Record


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
