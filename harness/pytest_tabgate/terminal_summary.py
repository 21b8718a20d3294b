"""The summary that is printed at the end of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from tabulate import tabulate

from tabgate.compare.pooled_over_cases import PooledOutcome
from tabgate.core.cache_statistics import CacheStatistics
from tabgate.core.formatting import escape_control_characters, join_sentences, pluralize
from tabgate.engines.api.budget import Receipt
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.chapters.conclusion import (
    Conclusion,
    caveat_lines,
    missing_result_lines,
    passing_loss_lines,
    pooled_lines,
    verdict_line,
)
from tabgate.reports.chapters.score_table import ScoreTable
from tabgate.reports.section import Line
from tabgate.results.case_definition import AXES, ID_AXES
from tabgate.results.record import MissingResult, Record
from tabgate.results.statuses import CANNOT_TELL, FAILED, MEASURED, PASSED, UNSOUND, WORSE

MAX_LINES, MAX_NOTES = 40, 10
# Columns that move into the heading when all lines agree in them.
HEADING = {"study": "{}", "dataset": "{}", "shift": "shift {}", "rows": "{} test rows", "seeds": "{} seed(s)"}
COLOURS = dict.fromkeys([WORSE, CANNOT_TELL, *UNSOUND], "red")
CONCLUSION_COLOURS = {PASSED: "green", FAILED: "red"}


@dataclass
class RunSummary:
    """`skipped` are the cases that a marker or a fixture skipped, and that have no golden."""

    conclusion: Conclusion | None = None
    records: list[Record] = field(default_factory=list)
    gaps: list[MissingResult] = field(default_factory=list)
    skipped: list[MissingResult] = field(default_factory=list)
    pooled: list[PooledOutcome] = field(default_factory=list)
    verdicts: TableVerdicts = field(default_factory=TableVerdicts)
    scores: ScoreTable | None = None
    remarks: list[str] = field(default_factory=list)
    worth: list[str] = field(default_factory=list)
    votes: list[str] = field(default_factory=list)
    shard: tuple[int, int] | None = None
    unused: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    small_tables: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    reuse: CacheStatistics = field(default_factory=CacheStatistics)
    receipt: Receipt = field(default_factory=Receipt)
    missing_folder: Path | None = None
    goldens: list[Path] | None = None
    layout: str = ""
    exports: list[Path] = field(default_factory=list)
    reports: list[Path] = field(default_factory=list)

    @property
    def outcomes(self) -> list[Record | MissingResult]:
        return [*self.records, *self.gaps]


def write_summary(terminal: pytest.TerminalReporter, run: RunSummary, stored: bool) -> None:
    if not any([run.conclusion, run.records, run.gaps, run.errors, any(run.receipt), run.unused, run.warnings]):
        return
    terminal.section("tabgate: stored results" if stored else "tabgate")
    if run.conclusion:
        colour = CONCLUSION_COLOURS.get(run.conclusion.word, "yellow")
        terminal.line(escape_control_characters(run.conclusion.sentence), bold=True, **{colour: True})
    if run.scores:
        _write_scores(terminal, run.scores)
    for remark in filter(None, run.remarks):
        terminal.line(f"\n{escape_control_characters(remark)}")
    write_notes(terminal, "", run.worth, None)
    write_notes(terminal, "", run.votes, None)
    write_notes(terminal, "loss", passing_loss_lines(run.records), "yellow")
    part = " That is in this shard alone; tabgate merge tests them all." if run.shard else ""
    for found, line in zip(run.pooled, pooled_lines(run.pooled, run.records, run.gaps), strict=True):
        write_notes(terminal, "", [line + part], "red" if found.fails else None)
    write_notes(terminal, "note", caveat_lines(run.records, notes=True), None)
    missing = [f"there is no golden folder {run.missing_folder}"] if run.missing_folder else []
    write_notes(
        terminal,
        "warning",
        [*run.warnings, *missing, *run.verdicts.warnings, *caveat_lines(run.records)],
        "yellow",
    )
    write_notes(terminal, "warning", run.small_tables, "yellow")
    write_notes(terminal, "no result", missing_result_lines(run.gaps), "yellow")
    write_notes(terminal, "unused", run.unused, "yellow")
    write_notes(terminal, "error", list(dict.fromkeys(run.errors)), "red")
    if run.records:
        has_new = not stored and any(record.status == MEASURED and not record.gated for record in run.records)
        advice = "To gate a model, record its goldens with --bench-update." if has_new else ""
        terminal.line(join_sentences(verdict_line(run.records), advice))
    if any(run.receipt):
        terminal.line(run.receipt.line())
    if run.reuse.tallies:
        terminal.line(run.reuse.line())
    if run.goldens is not None:
        terminal.line(f"Goldens: {pluralize(len(run.goldens), 'file')} changed.")
    if run.exports:
        terminal.line(f"In {run.layout}: {', '.join(map(_shortest, run.exports))}")
    if run.reports:
        terminal.line(f"Reports: {', '.join(map(_shortest, run.reports))}")


def _write_scores(terminal: pytest.TerminalReporter, scores: ScoreTable) -> None:
    same = _in_the_heading(scores.lines)
    terminal.line(escape_control_characters(", ".join(same.values())), bold=True)
    rows = [{title: cell for title, cell in line.items() if title not in same} for line in scores.shown]
    titles, rule, *texts = tabulate(rows, headers="keys", disable_numparse=True).splitlines()
    terminal.line(f"{titles}\n{rule}")
    for line, text in zip(scores.shown, texts, strict=False):
        colour = next((colour for word, colour in COLOURS.items() if line["verdict"].startswith(word)), None)
        terminal.line(text, **({colour: True} if colour else {}))
    hidden = len(scores.lines) - len(scores.shown)
    if hidden:
        terminal.line(f"... and {hidden:,} more lines: -v shows them all, and so do the reports")
    legend = "A score is the mean ± its deviation over seeds [95% interval over test rows]."
    if "mass" in scores.lines[0]:
        legend += " Mass is the probability that the reply is a label; under 50%, a score is unsound."
    terminal.line(legend)


def _in_the_heading(lines: Sequence[Line]) -> dict[str, str]:
    """By column, the words for a value that all lines share. Beside `HEADING`, any setting that is a word may move."""
    words = [name for name, axis in AXES.entries.items() if name not in ID_AXES and isinstance(axis.default, str)]
    same = {}
    for title, form in (HEADING | {name: f"{name} {{}}" for name in words}).items():
        values = {line.get(title, "") for line in lines} - {""}
        if len(values) == 1:
            (value,) = values
            same[title] = form.replace("(s)", "" if value == "1" else "s").format(value)
    return same


def write_notes(terminal: pytest.TerminalReporter, kind: str, notes: Sequence[str], colour: str | None) -> None:
    shown = notes if terminal.verbosity > 0 else notes[:MAX_NOTES]
    markup = {colour: True} if colour else {}
    start = f"{kind}: " if kind else ""
    for note in shown:
        terminal.line(f"{start}{escape_control_characters(note)}".replace("\n", "\\n"), **markup)
    if len(shown) < len(notes):
        terminal.line(f"{start}... and {len(notes) - len(shown):,} more: -v shows them all")


def _shortest(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
