"""What a report holds, whatever its format: the verdict, the leaderboard, and the chapters of each study."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tabgate.compare.pooled_over_cases import PooledCheck, PooledOutcome, is_pooled
from tabgate.compare.rendering import too_few_rows_warnings
from tabgate.core.hooks import Hooks
from tabgate.core.settings import GateSettings
from tabgate.data.sources.catalog import DATASETS
from tabgate.errors import UsageError
from tabgate.reports.aggregate.entries import Entry, superseded_warnings, to_entries, without_idle_axes
from tabgate.reports.aggregate.pivots import build_pivot, pivot_section
from tabgate.reports.aggregate.reference_tests import with_configured_reference
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.chapters import shots_and_serializers
from tabgate.reports.chapters.calibration import calibration_section
from tabgate.reports.chapters.conclusion import caveat_lines, passing_loss_lines
from tabgate.reports.chapters.cost import cost_section
from tabgate.reports.chapters.gate_status import GateStatus, gate_status, latest_outcomes
from tabgate.reports.chapters.leaderboard import (
    build_rankings,
    is_ranked,
    leaderboard_section,
    ranked_entries,
    studies_with_chapters,
)
from tabgate.reports.chapters.score_table import score_sections
from tabgate.reports.chapters.subgroups import subgroup_section
from tabgate.reports.chapters.unranked_models import unranked_section
from tabgate.reports.chapters.worth_in_rows import estimate_worths, worth_section
from tabgate.reports.redaction import gap_without_values, record_without_values
from tabgate.reports.section import Line, Section, safe_file_name, with_display_names
from tabgate.reports.style import current_style, line_style
from tabgate.results.reader import ResultReader
from tabgate.results.record import MissingResult, Record
from tabgate.results.result import Result
from tabgate.results.store import ResultStore
from tabgate.running.axes import MAIN_STUDY

PROVENANCE_COLUMNS = (
    "weights",
    "adapter",
    "finetune",
    "engine",
    "dtype",
    "device",
    "scores",
    "reasoning",
    "provider",
    "transformers",
    "torch",
    "vllm",
    "scikit-learn",
)


@dataclass(frozen=True)
class Report:
    """What a study's `chapters` are written from. With `flipped`, the reader asks for max(AUC, 1 - AUC) too."""

    stored: ResultReader
    verdicts: TableVerdicts
    flipped: bool = False

    @property
    def records(self) -> list[Record]:
        """The record of every stored case, from all studies."""
        return self.stored.records

    def result(self, record: Record) -> Result:
        """Load a record's full result, with its rows and exhibits."""
        return self.stored.store.result(record)

    def table(
        self,
        name: str,
        title: str,
        records: Iterable[Record],
        rows: Sequence[str],
        columns: Sequence[str] = ("model",),
        metric: str = "roc_auc",
        about: str = "",
    ) -> Section:
        """A table that is averaged, marked and summed up like all the others, and whose cells lead to their cases.

        Args:
            name: For its files, as in `tables/NAME.tex`.
            title: Its heading.
            records: The results to show.
            rows: Axes, or `study` or `model`.
            columns: As for `rows`.
            metric: Any metric's name, or that of a finding that is a number.
            about: What to say after the legend.
        """
        entries = self.verdicts.marked(to_entries(records, apart=[*rows, *columns]))
        entries = [_with_finding(without_idle_axes(entry), metric) for entry in entries]
        table = with_configured_reference(build_pivot(entries, rows, columns, metric, self.stored))
        return pivot_section(name, title, table, more=about)

    def style_of(self, model: str) -> dict[str, Any]:
        """The colour, marker and dash that a model has in every figure, as arguments of matplotlib's `plot`."""
        return line_style(model)


WriteChapters = Callable[[Report], Mapping[str, Sequence[Section]]]
CHAPTER_HOOKS = Hooks[WriteChapters]()


@dataclass(frozen=True)
class Chapter:
    title: str
    sections: list[Section]

    @property
    def conclusion(self) -> str:
        return next((section.conclusion for section in self.sections if section.conclusion), "")


@dataclass(frozen=True)
class ReportContents:
    """`cases` has the latest outcome of each case. `notes` are lists of sentences, by their title."""

    stored: ResultReader
    cases: list[Record | MissingResult]
    verdicts: TableVerdicts
    status: GateStatus
    notes: dict[str, list[str]]
    chapters: list[Chapter]
    scores: list[Section]
    sources: list[Section]
    with_values: bool

    @property
    def sections(self) -> list[Section]:
        return [section for chapter in self.chapters for section in chapter.sections]


def pooled_checks(store: ResultStore, records: Iterable[Record], limits: GateSettings) -> list[PooledOutcome]:
    pools = PooledCheck()
    for record in filter(is_pooled, records):
        pools.add(record, store.arrays(record))
    return pools.judge(limits)


def build_contents(
    stored: ResultReader, limits: GateSettings, flipped: bool, with_values: bool = True
) -> ReportContents:
    """Build everything that a report holds. Call it inside `report_style` and `figure_style`."""
    gaps = stored.store.gaps()
    if not with_values:
        stored.records = list(map(record_without_values, stored.records))
        gaps = list(map(gap_without_values, gaps))
    records = stored.records
    report = Report(stored, TableVerdicts(records), flipped)
    chapters = build_chapters(report, gaps)
    left_out = []
    if not with_values:
        left_out = [section.title for chapter in chapters for section in chapter.sections if not section.shareable]
        chapters = [Chapter(each.title, [own for own in each.sections if own.shareable]) for each in chapters]

    cases = latest_outcomes(records, gaps)
    status = gate_status(cases, pooled_checks(stored.store, records, limits), stored.store.latest_faults())
    notes = {
        "Warnings": [
            *report.verdicts.warnings,
            *superseded_warnings(records),
            *passing_loss_lines(records),
            *too_few_rows_warnings(records),
            *caveat_lines(records),
            *reference_warnings(records, current_style().against),
        ],
        "How the tables were read": caveat_lines(records, notes=True),
        "Left out, since it may show a table's values": left_out,
    }
    return ReportContents(
        stored=stored,
        cases=cases,
        verdicts=report.verdicts,
        status=replace(status, sections=list(map(with_display_names, status.sections))),
        notes={title: lines for title, lines in notes.items() if lines},
        chapters=[chapter for chapter in chapters if chapter.sections],
        scores=score_sections(stored, report.verdicts),
        sources=[
            Section("models", "Models", "", _distinct(map(_model, records))),
            Section("data", "Data", "", _distinct(map(_data, records))),
        ],
        with_values=with_values,
    )


def build_chapters(report: Report, gaps: Sequence[MissingResult]) -> list[Chapter]:
    """The leaderboard, the standard chapters, and those of the studies."""
    stored, records = report.stored, report.records
    ranked = report.verdicts.marked(ranked_entries(records))
    with_votes = stored.with_votes(records)
    has_votes = len(with_votes) > len(records)
    rankings = list(build_rankings(report.verdicts.marked(ranked_entries(with_votes)) if has_votes else ranked, stored))
    sections = {
        "Which model is best": [leaderboard_section(rankings), unranked_section(rankings, records, gaps)],
        "Worth in labelled rows": [worth_section(list(estimate_worths(ranked, stored)))],
        **dict(_standard_chapters(report)),
        "Calibration, cost and subgroups": [
            calibration_section(ranked, stored),
            cost_section(ranked),
            subgroup_section(ranked, stored),
        ],
    }
    for name, write_chapters in CHAPTER_HOOKS.in_order().items():
        for title, own in _study_chapters(name, write_chapters, report).items():
            sections[title] = [*sections.get(title, ()), *own]
    chapters = [Chapter(title, list(map(with_display_names, _non_empty(own)))) for title, own in sections.items()]
    _check_names([section for chapter in chapters for section in chapter.sections])
    return [chapter for chapter in chapters if chapter.sections]


def reference_warnings(records: Sequence[Record], against: str | None, setting: str = "report.against") -> list[str]:
    """Return a warning unless `against` names exactly one model."""
    models = {entry.model for entry in to_entries(records)} if against else set()
    if not against or against.casefold() in map(str.casefold, models):
        return []
    starts = (f"{against.casefold()} (", f"{against.casefold()}, ")
    namesakes = sorted(model for model in models if model.casefold().startswith(starts))
    if namesakes:
        return [f"{setting} names {against}, which stands for several models; write one of: {'; '.join(namesakes)}"]
    return [f"{setting} names {against}, but these results have no such model"]


def _standard_chapters(report: Report) -> Iterator[tuple[str, list[Section]]]:
    """Yield the standard tables for the main study, and for each study that has no chapter of its own."""
    names = {record.case.study for record in report.records} - studies_with_chapters()
    for study in sorted(names, key=lambda name: (name != MAIN_STUDY, name)):
        records = [record for record in report.records if record.case.study == study]
        if study == MAIN_STUDY:
            title = "Few shots"
            suffix = ""
            records = list(filter(is_ranked, records))
        else:
            title = f"Study {study}"
            suffix = f"_of_{safe_file_name(study)}"
        entries = report.verdicts.marked(to_entries(report.stored.with_votes(records)))
        yield title, list(shots_and_serializers.standard_sections(entries, report.stored, report.flipped, suffix))


def _study_chapters(name: str, write_chapters: WriteChapters, report: Report) -> dict[str, list[Section]]:
    chapters = write_chapters(report)
    if not isinstance(chapters, Mapping) or not all(
        isinstance(sections, Sequence) and all(isinstance(section, Section) for section in sections)
        for sections in chapters.values()
    ):
        raise UsageError(f"the study {name}: chapters has to return a dict from a title to a list of tabgate.Section")
    return {title: list(map(_as_text, sections)) for title, sections in chapters.items()}


def _as_text(section: Section) -> Section:
    """Convert every cell to a string."""
    titles = dict.fromkeys(title for line in section.lines for title in line)

    def text(cell: object) -> str:
        return cell if isinstance(cell, str) else str(cell)

    return replace(section, lines=[{text(each): text(line.get(each, "")) for each in titles} for line in section.lines])


def _check_names(sections: Sequence[Section]) -> None:
    """Refuse section names that are repeated or unsafe, since they become file names."""
    seen = {"all", "pivot", "gate", "gate_cases", "cases", "models", "data"}
    for section in sections:
        if not re.fullmatch(r"\w[\w.-]*", section.name, flags=re.ASCII):
            raise UsageError(f"the section name {section.name!r} may hold only letters, digits, '_', '.' and '-'")
        if section.name in seen:
            raise UsageError(f"the section name {section.name} is taken; give that section another")
        seen.add(section.name)


def _with_finding(entry: Entry, name: str) -> Entry:
    finding = entry.record.findings.get(name)
    return replace(entry, more_values={name: finding}) if isinstance(finding, int | float) else entry


def _non_empty(sections: Iterable[Section]) -> list[Section]:
    return [section for section in sections if section.lines or section.figure]


def _distinct(lines: Iterable[Line]) -> Sequence[Line]:
    return [dict(items) for items in sorted({tuple(line.items()) for line in lines})]


def _model(record: Record) -> Line:
    details = {name: record.provenance.get(name, "") for name in PROVENANCE_COLUMNS}
    return {"model": record.case.model.name, "target": record.case.model.resolved, **details}


def _data(record: Record) -> Line:
    name = record.case.dataset
    credit = DATASETS[name].credit if name in DATASETS else ""
    return {"dataset": name, "fingerprint": record.data, "split": record.provenance["split"], "credit": credit}
