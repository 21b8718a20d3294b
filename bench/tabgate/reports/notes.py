"""What a reader must know beside the scores, each thing said once."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tabgate.gate.verdicts import VERDICTS
from tabgate.store.results import Summary


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """A model's or a service's text may hold escape codes, which are shown and not obeyed."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text)


def count_verdicts(summaries: Sequence[Summary]) -> dict[str, int]:
    counts = Counter(summary["verdict"] for summary in summaries)
    return {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]}


def verdict_line(summaries: Sequence[Summary]) -> str:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in count_verdicts(summaries).items())
    return f"{counted(len(summaries), 'case')}: {counts or 'none'}."


def gate_lines(summaries: Sequence[Summary]) -> list[str]:
    """The losses that did not fail their case."""
    return [f"{summary['case']['case_id']}: {note}" for summary in summaries for note in summary["notes"]]


def uncounted_lines(summaries: Sequence[Summary]) -> list[str]:
    count = sum(check["uncounted"] for summary in summaries for check in summary["checks"])
    advice = "false alarms are likelier than alpha until --bench-update records them"
    return [f"the goldens do not know of {counted(count, 'check')}, so {advice}"] if count else []


def caveat_lines(summaries: Sequence[Summary], notes: bool = False) -> list[str]:
    """The warnings, or else the `notes` on how a table was read."""
    said: dict[tuple[str, str], list[str]] = defaultdict(list)
    for summary in sorted(summaries, key=lambda summary: summary["label_mass"] or 0):
        for subject, kind, text in summary["caveats"]:
            if kind.startswith("note") == notes:
                said[subject, kind].append(text)
    lines = []
    for (subject, kind), texts in sorted(said.items()):
        which = ", at worst" if kind == "label mass" else ", for example"
        scope = counted(len(texts), "case") + which * (len(set(texts)) > 1)
        lines.append(f"{subject}: {texts[0]}" if notes else f"{subject} ({scope}): {texts[0]}")
    return lines


def gap_lines(gaps: Sequence[Summary]) -> list[str]:
    """Why cases have no result."""
    cases: dict[str, list[str]] = defaultdict(list)
    for gap in gaps:
        cases[gap["reason"]].append(gap["case"]["case_id"])
    return [f"{ids[0] if len(ids) == 1 else counted(len(ids), 'case')}: {reason}" for reason, ids in cases.items()]
