"""summary.md: the gate's outcome of one run, short enough for a comment on a pull request."""

import os
from collections.abc import Sequence
from pathlib import Path

from tabgate.core.storage import explained, write_atomically
from tabgate.gate.explanations import figure
from tabgate.gate.pooled import Pooled
from tabgate.gate.verdicts import VERDICTS
from tabgate.reports.conclusion import Conclusion
from tabgate.reports.markup import bullet_section, escaped, fenced, table
from tabgate.reports.notes import caveat_lines, counted, gap_lines, uncounted_lines, verdict_line
from tabgate.store.results import Summary

# GitHub takes 65,536 characters in a comment.
MOST_LINES, MOST_TOLD, LONGEST_TEXT = 40, 8, 1500


def gate_summary(
    conclusion: Conclusion,
    summaries: Sequence[Summary],
    gaps: Sequence[Summary],
    pooled: Sequence[Pooled],
    faults: Sequence[str] = (),
    remarks: Sequence[str] = (),
) -> str:
    parts = [f"## tabgate: {conclusion.word}", escaped(conclusion.sentence[:LONGEST_TEXT]), verdict_line(summaries)]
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
    parts += _section("To know", [*remarks, *gate_caveats(summaries), *uncounted_lines(summaries)])
    told = [(summary, _deciding(summary)) for summary in notable if _deciding(summary).get("fails")]
    for summary, check in told[:MOST_TOLD]:
        parts += [f"### {escaped(summary['case']['case_id'])}", fenced(check["explanation"][:LONGEST_TEXT])]
    return "\n\n".join(parts) + "\n"


def gate_caveats(summaries: Sequence[Summary]) -> list[str]:
    """Those that bear on whether a verdict can be trusted."""
    own = [
        summary | {"caveats": [caveat for caveat in summary["caveats"] if "gate" in caveat[1].split()[:2]]}
        for summary in summaries
    ]
    return [*caveat_lines(own), *caveat_lines(own, notes=True)]


def publish(folder: Path, text: str) -> None:
    """Beside the results, and on the page of a GitHub Actions job."""
    write_atomically(folder / "summary.md", text.encode())
    if page := os.environ.get("GITHUB_STEP_SUMMARY"):
        with explained("write", Path(page)), Path(page).open("a", encoding="utf-8") as file:
            file.write(f"\n{text}")


def _section(title: str, items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - MOST_TOLD:,} more"] * (len(items) > MOST_TOLD)
    return bullet_section(title, [item[: LONGEST_TEXT // 3] for item in items[:MOST_TOLD]] + more, level=3)


def _deciding(summary: Summary) -> Summary:
    """The check that gave a case its verdict."""
    checks = summary["checks"]
    return min(checks, key=lambda check: (not check["fails"], VERDICTS.index(check["verdict"])), default={})


def _line(summary: Summary) -> dict[str, str]:
    check = _deciding(summary)
    line = {"verdict": summary["verdict"], "study": summary["case"]["study"], "case": summary["case"]["case_id"]}
    line |= {"check": check.get("check", ""), "golden": "", "new": "", "drop [95%]": ""}
    if "old" in check:
        line |= {"golden": figure(check["old"]), "new": figure(check["new"])}
    if "drop" in check:
        drop, low, high = (figure(check[name]) for name in ("drop", "low", "high"))
        line["drop [95%]"] = f"{drop} [{low}, {high}]"
    return line
