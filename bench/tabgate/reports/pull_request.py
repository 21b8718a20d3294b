"""summary.md: the gate's outcome of one run, short enough for a comment on a pull request."""

import os
from collections.abc import Sequence
from pathlib import Path

from tabgate.gate.explanations import figure
from tabgate.gate.pooled import Pooled
from tabgate.gate.verdicts import VERDICTS
from tabgate.reports.markup import bullet_section, escaped, fenced, table
from tabgate.reports.notes import counted, gap_lines, verdict_line
from tabgate.storage import explained, write_atomically
from tabgate.store import Summary

# GitHub takes 65,536 characters in a comment.
MOST_LINES, MOST_TOLD, LONGEST_TEXT = 40, 8, 1500


def gate_summary(
    passed: bool, summaries: Sequence[Summary], gaps: Sequence[Summary], pooled: Sequence[Pooled], faults: Sequence[str]
) -> str:
    parts = [f"## tabgate: {'passed' if passed else 'failed'}", verdict_line(summaries)]
    parts += _section("Faults", faults)
    parts += _section("Pooled tests", [found.line for found in sorted(pooled, key=lambda found: not found.fails)])
    notable = sorted(
        (summary for summary in summaries if summary["failed"] or summary["notes"] or summary["verdict"] == "improved"),
        key=lambda summary: (not summary["failed"], VERDICTS.index(summary["verdict"]), summary["case"]["case_id"]),
    )
    if notable:
        parts += ["### Cases", table([_line(summary) for summary in notable[:MOST_LINES]])]
    if len(notable) > MOST_LINES:
        parts.append(f"And {counted(len(notable) - MOST_LINES, 'more case')}.")
    parts += _section("No result", gap_lines(gaps))
    parts += _section(
        "Losses that pass",
        [
            f"{summary['case']['case_id']}: {note}"
            for summary in notable
            if not summary["failed"]
            for note in summary["notes"]
        ],
    )
    told = [(summary, check) for summary in notable for check in summary["checks"] if check["fails"]]
    for summary, check in told[:MOST_TOLD]:
        parts += [f"### {escaped(summary['case']['case_id'])}", fenced(check["explanation"][:LONGEST_TEXT])]
    return "\n\n".join(parts) + "\n"


def publish(folder: Path, text: str) -> None:
    """Beside the results, and on the page of a GitHub Actions job."""
    write_atomically(folder / "summary.md", text.encode())
    if page := os.environ.get("GITHUB_STEP_SUMMARY"):
        with explained("write", Path(page)), Path(page).open("a", encoding="utf-8") as file:
            file.write(f"\n{text}")


def _section(title: str, items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - MOST_TOLD:,} more"] * (len(items) > MOST_TOLD)
    return bullet_section(title, [item[: LONGEST_TEXT // 3] for item in items[:MOST_TOLD]] + more, level=3)


def _line(summary: Summary) -> dict[str, str]:
    checks = summary["checks"]
    check: Summary = next(
        (check for check in checks if check["verdict"] == summary["verdict"]), checks[0] if checks else {}
    )
    line = {"verdict": summary["verdict"], "study": summary["case"]["study"], "case": summary["case"]["case_id"]}
    line |= {"check": check.get("check", ""), "golden": "", "new": "", "drop [95%]": ""}
    if "drop" in check:
        old, new, drop, low, high = (figure(check[name]) for name in ("old", "new", "drop", "low", "high"))
        line |= {"golden": old, "new": new, "drop [95%]": f"{drop} [{low}, {high}]"}
    return line
