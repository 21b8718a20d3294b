"""The closing summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from tabulate import tabulate

from tabgate.core.reuse import Reuse
from tabgate.engines.api.budget import Receipt
from tabgate.gate.pooled import Pooled
from tabgate.gate.verdicts import VERDICTS
from tabgate.reports import families
from tabgate.reports.conclusion import FAILED, NOT_CHECKED, PASSED, Conclusion
from tabgate.reports.diagnostics.memory import Verdicts, memory_warnings
from tabgate.reports.notes import (
    caveat_lines,
    count_verdicts,
    counted,
    gap_lines,
    gate_lines,
    printable,
    uncounted_lines,
    verdict_line,
)
from tabgate.reports.scores import score_lines
from tabgate.reports.section import Line
from tabgate.store.results import Summary

MOST_LINES, MOST_NOTES = 40, 10
HEADING = {"study": "{}", "dataset": "{}", "shift": "shift {}", "rows": "{} test rows", "seeds": "{} seed(s)"}
HEADING |= {name: f"{name} {{}}" for name in ("split", "task_text", "protocol", "effort", "probe")}
COLOURS = dict.fromkeys(["regressed", "invalid", "stale", "error", "failed"], "red") | dict.fromkeys(
    ["inconclusive", "unanswered"], "yellow"
)
CONCLUSION_COLOURS = {PASSED: "green", FAILED: "red", NOT_CHECKED: "yellow"}


@dataclass
class Run:
    """`skipped` are the cases that a marker or a fixture skipped, and that have no golden."""

    conclusion: Conclusion | None = None
    summaries: list[Summary] = field(default_factory=list)
    gaps: list[Summary] = field(default_factory=list)
    skipped: list[Summary] = field(default_factory=list)
    pooled: list[Pooled] = field(default_factory=list)
    memory: Verdicts = field(default_factory=dict)
    worth: list[str] = field(default_factory=list)
    shard: tuple[int, int] | None = None
    unused: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    small_tables: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    reuse: Reuse = field(default_factory=Reuse)
    receipt: Receipt = field(default_factory=Receipt)
    missing_folder: Path | None = None
    goldens: list[Path] | None = None
    exports: list[Path] = field(default_factory=list)
    reports: list[Path] = field(default_factory=list)


def write_summary(terminal: pytest.TerminalReporter, run: Run, stored: bool) -> None:
    if not any([run.conclusion, run.summaries, run.gaps, run.errors, run.receipt.requests, run.unused, run.warnings]):
        return
    terminal.section("tabgate: stored results" if stored else "tabgate")
    if run.conclusion:
        terminal.line(printable(run.conclusion.sentence), bold=True, **{CONCLUSION_COLOURS[run.conclusion.word]: True})
    if run.summaries:
        _write_scores(terminal, score_lines(run.summaries, memory=run.memory))
        _write_families(terminal, run.summaries)
    write_notes(terminal, "worth", run.worth, None)
    write_notes(terminal, "loss", gate_lines(run.summaries), "yellow")
    part = ", in this shard alone; tabgate merge tests them all" * bool(run.shard)
    for found in run.pooled:
        write_notes(terminal, "pooled", [found.line + part], COLOURS.get(found.verdict))
    write_notes(terminal, "note", caveat_lines(run.summaries, notes=True), None)
    missing = [f"there is no golden folder {run.missing_folder}"] if run.missing_folder else []
    write_notes(
        terminal,
        "warning",
        [
            *run.warnings,
            *missing,
            *memory_warnings(run.memory),
            *uncounted_lines(run.summaries),
            *caveat_lines(run.summaries),
        ],
        "yellow",
    )
    write_notes(terminal, "warning", run.small_tables, "yellow")
    write_notes(terminal, "no result", gap_lines(run.gaps), "yellow")
    write_notes(terminal, "unused", run.unused, "yellow")
    write_notes(terminal, "error", list(dict.fromkeys(run.errors)), "red")
    if run.summaries:
        advise = "new" in count_verdicts(run.summaries) and not stored
        terminal.line(verdict_line(run.summaries) + " Keep the new ones as goldens with --bench-update." * advise)
    if (receipt := run.receipt).requests:
        unpriced = f", and {receipt.unpriced:,} of unknown cost" if receipt.unpriced else ""
        spent = f"${receipt.dollars:,.4f}{unpriced}" if receipt.unpriced < receipt.requests else "of unknown cost"
        terminal.line(f"API: {counted(receipt.requests, 'new request')}, {spent}.")
    if run.reuse.tallies:
        terminal.line(run.reuse.line())
    if run.goldens is not None:
        terminal.line(f"Goldens: {counted(len(run.goldens), 'file')} changed.")
    if run.exports:
        terminal.line(f"In LLMTabBench's layout: {', '.join(map(_shortest, run.exports))}")
    if run.reports:
        terminal.line(f"Reports: {', '.join(map(_shortest, run.reports))}")


def _write_scores(terminal: pytest.TerminalReporter, lines: Sequence[Line]) -> None:
    values = {title: {line.get(title, "") for line in lines} - {""} for title in HEADING}
    same = {title: found.pop() for title, found in values.items() if len(found) == 1}
    heading = (HEADING[title].format(value).replace("(s)", "s" * (value != "1")) for title, value in same.items())
    terminal.line(", ".join(heading), bold=True)

    shown = list(lines)
    if len(lines) > MOST_LINES and terminal.verbosity < 1:
        gravest = sorted(range(len(lines)), key=lambda number: VERDICTS.index(_verdict(lines[number])))
        shown = [lines[number] for number in sorted(gravest[:MOST_LINES])]
    rows = [{title: cell for title, cell in line.items() if title not in same} for line in shown]
    titles, rule, *texts = tabulate(rows, headers="keys", disable_numparse=True).splitlines()
    terminal.line(f"{titles}\n{rule}")
    for line, text in zip(shown, texts, strict=False):
        terminal.line(text, **({colour: True} if (colour := COLOURS.get(_verdict(line))) else {}))
    if len(shown) < len(lines):
        terminal.line(f"... and {len(lines) - len(shown):,} more lines: -v shows them all, and so do the reports")
    terminal.line(
        f"mean ± std over {'folds and seeds' if 'folds' in lines[0] else 'seeds'} [95% interval over test rows]"
        + "; mass: probability of the labels" * ("mass" in lines[0])
    )


def _write_families(terminal: pytest.TerminalReporter, summaries: Sequence[Summary]) -> None:
    entries = families.plain_entries(summaries)
    if len({entry["family"] for entry in entries}) > 1:
        table = families.family_table(entries)
        terminal.line(f"\n{printable(tabulate(table.lines(), headers='keys', disable_numparse=True))}\n{table.legend}")


def write_notes(terminal: pytest.TerminalReporter, kind: str, notes: Sequence[str], colour: str | None) -> None:
    shown, markup = notes if terminal.verbosity > 0 else notes[:MOST_NOTES], {colour: True} if colour else {}
    for note in shown:
        terminal.line(f"{kind}: {printable(note)}".replace("\n", "\\n"), **markup)
    if len(shown) < len(notes):
        terminal.line(f"{kind}: ... and {len(notes) - len(shown):,} more: -v shows them all")


def _verdict(line: Line) -> str:
    return line["verdict"].split()[0]


def _shortest(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
