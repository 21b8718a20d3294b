"""summary.md: the gate's outcome of one run, short enough for a comment on a pull request."""

import os
from collections.abc import Sequence
from pathlib import Path

from tabgate.core.storage import explained, write_atomically
from tabgate.core.wording import counted
from tabgate.gate.explanations import figure
from tabgate.gate.pooled import Pooled
from tabgate.gate.verdicts import VERDICTS
from tabgate.reports.conclusion import Conclusion
from tabgate.reports.markup import bullet_section, escaped, fenced, table
from tabgate.reports.notes import gap_lines, gate_caveats, gate_lines, uncounted_lines, verdict_line
from tabgate.run.record import CheckRecord, Gap, Record

# GitHub takes 65,536 characters in a comment.
MOST_LINES, MOST_TOLD, LONGEST_TEXT = 40, 8, 1500


def gate_summary(
    conclusion: Conclusion,
    records: Sequence[Record],
    gaps: Sequence[Gap],
    pooled: Sequence[Pooled],
    faults: Sequence[str] = (),
    remarks: Sequence[str] = (),
) -> str:
    parts = [f"## tabgate: {conclusion.word}", escaped(conclusion.sentence[:LONGEST_TEXT]), verdict_line(records)]
    parts += _section("Faults", faults)
    parts += _section("Pooled tests", [found.line for found in sorted(pooled, key=lambda found: not found.fails)])
    notable = sorted(
        (record for record in records if record.failed or record.notes or record.verdict == "improved"),
        key=lambda record: (not record.failed, VERDICTS.index(record.verdict), record.case.id),
    )
    if notable:
        parts += ["### Cases", table([_line(record) for record in notable[:MOST_LINES]])]
    if len(notable) > MOST_LINES:
        parts.append(f"And {counted(len(notable) - MOST_LINES, 'more case')}.")
    parts += _section("No result", gap_lines(gaps))
    parts += _section("Losses that pass", gate_lines(record for record in notable if not record.failed))
    parts += _section("To know", [*remarks, *gate_caveats(records), *uncounted_lines(records)])
    told = [(record, _deciding(record)) for record in notable if _deciding(record).fails]
    for record, check in told[:MOST_TOLD]:
        parts += [f"### {escaped(record.case.id)}", fenced(check.explanation[:LONGEST_TEXT])]
    return "\n\n".join(parts) + "\n"


def publish(folder: Path, text: str) -> None:
    """Beside the results, and on the page of a GitHub Actions job."""
    write_atomically(folder / "summary.md", text.encode())
    page = os.environ.get("GITHUB_STEP_SUMMARY")
    if page:
        with explained("write", Path(page)), Path(page).open("a", encoding="utf-8") as file:
            file.write(f"\n{text}")


def _section(title: str, items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - MOST_TOLD:,} more"] if len(items) > MOST_TOLD else []
    return bullet_section(title, [item[: LONGEST_TEXT // 3] for item in items[:MOST_TOLD]] + more, level=3)


def _deciding(record: Record) -> CheckRecord:
    """The check that gave a case its verdict."""
    checks = record.checks
    return min(checks, key=lambda check: (not check.fails, VERDICTS.index(check.verdict)), default=CheckRecord())


def _line(record: Record) -> dict[str, str]:
    check = _deciding(record)
    line = {"verdict": record.verdict, "study": record.case.study, "case": record.case.id}
    line |= {"check": check.check, "golden": "", "new": "", "drop [95%]": ""}
    if check.old is not None and check.new is not None:
        line |= {"golden": figure(check.old), "new": figure(check.new)}
    if check.drop is not None and check.low is not None and check.high is not None:
        line["drop [95%]"] = f"{figure(check.drop)} [{figure(check.low)}, {figure(check.high)}]"
    return line
