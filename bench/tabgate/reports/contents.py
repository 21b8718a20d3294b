"""What a report holds, whatever its format: the verdict, the leaderboard, and the chapters of each study."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tabgate.compare.pooled import Pooled, Pools, takes_part
from tabgate.compare.rendering import too_few_rows
from tabgate.core.settings import Thresholds
from tabgate.data.catalog import DATASETS
from tabgate.errors import UsageError
from tabgate.reports import beyond_auc, standard
from tabgate.reports.differences import with_the_chosen_reference
from tabgate.reports.entries import Entry, TableVerdicts, entries_of, superseded_lines
from tabgate.reports.leaderboard import is_ranked, leaderboard_of, presented_studies, ranked_entries, rankings_of
from tabgate.reports.no_values import gap_without_values, record_without_values
from tabgate.reports.notes import caveat_lines, gate_lines
from tabgate.reports.pivots import pivot, pivot_section
from tabgate.reports.section import Line, Section, file_name, with_display_names
from tabgate.reports.status import Status, latest_outcomes, status_of
from tabgate.reports.style import current_style, style_of
from tabgate.reports.unranked import unranked_section
from tabgate.reports.worth import worth_section, worths
from tabgate.running.axes import MAIN_STUDY
from tabgate.running.record import Gap, Record
from tabgate.running.result import Result
from tabgate.running.study import STUDIES, Study
from tabgate.store.results import Store, Stored

DETAILS = (
    "weights",
    "adapter",
    "finetune",
    "engine",
    "dtype",
    "device",
    "scores",
    "provider",
    "transformers",
    "torch",
    "vllm",
    "scikit-learn",
)


@dataclass(frozen=True)
class Report:
    """What a study's `chapters` are written from. With `flipped`, the reader asks for max(AUC, 1 - AUC) too."""

    stored: Stored
    verdicts: TableVerdicts
    flipped: bool = False

    @property
    def records(self) -> list[Record]:
        """Of every stored case, of any study."""
        return self.stored.records

    def result(self, record: Record) -> Result:
        """With its rows and exhibits."""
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
            columns: Likewise.
            metric: Any metric's name, or that of a finding that is a number.
            about: What to say after the legend.
        """
        entries = self.verdicts.marked(entries_of(records, apart=[*rows, *columns]))
        entries = [_with_finding(entry, metric) for entry in entries]
        table = with_the_chosen_reference(pivot(entries, rows, columns, metric, self.stored))
        return pivot_section(name, title, table, more=about)

    def style_of(self, model: str) -> dict[str, Any]:
        """The colour, marker and dash that a model has in every figure, as arguments of matplotlib's `plot`."""
        return style_of(model)


@dataclass(frozen=True)
class Chapter:
    title: str
    sections: list[Section]

    @property
    def conclusion(self) -> str:
        return next((section.conclusion for section in self.sections if section.conclusion), "")


@dataclass(frozen=True)
class Contents:
    """`cases` has the latest outcome of each case. `notes` are lists of sentences, by their title."""

    stored: Stored
    cases: list[Record | Gap]
    verdicts: TableVerdicts
    status: Status
    notes: dict[str, list[str]]
    chapters: list[Chapter]
    sources: list[Section]
    with_values: bool

    @property
    def sections(self) -> list[Section]:
        return [section for chapter in self.chapters for section in chapter.sections]


def pooled_over(store: Store, records: Iterable[Record], limits: Thresholds) -> list[Pooled]:
    pools = Pools()
    for record in filter(takes_part, records):
        pools.add(record, store.arrays(record))
    return pools.judge(limits)


def contents_of(stored: Stored, limits: Thresholds, flipped: bool, with_values: bool = True) -> Contents:
    """To be called within `styled` and `drawing`."""
    gaps = stored.store.gaps()
    if not with_values:
        stored.records = list(map(record_without_values, stored.records))
        gaps = list(map(gap_without_values, gaps))
    records = stored.records
    report = Report(stored, TableVerdicts(records), flipped)
    chapters = chapters_of(report, gaps)
    left_out = []
    if not with_values:
        left_out = [section.title for chapter in chapters for section in chapter.sections if not section.shareable]
        chapters = [Chapter(each.title, [own for own in each.sections if own.shareable]) for each in chapters]

    cases = latest_outcomes(records, gaps)
    status = status_of(cases, pooled_over(stored.store, records, limits), stored.store.latest_faults())
    notes = {
        "Warnings": [
            *report.verdicts.warnings,
            *superseded_lines(records),
            *gate_lines(records),
            *too_few_rows(records),
            *caveat_lines(records),
            *about_the_reference(records, current_style().against),
        ],
        "How the tables were read": caveat_lines(records, notes=True),
        "Left out, since it may show a table's values": left_out,
    }
    return Contents(
        stored=stored,
        cases=cases,
        verdicts=report.verdicts,
        status=replace(status, sections=list(map(with_display_names, status.sections))),
        notes={title: lines for title, lines in notes.items() if lines},
        chapters=[chapter for chapter in chapters if chapter.sections],
        sources=[
            Section("models", "Models", "", _distinct(map(_model, records))),
            Section("data", "Data", "", _distinct(map(_data, records))),
        ],
        with_values=with_values,
    )


def chapters_of(report: Report, gaps: Sequence[Gap]) -> list[Chapter]:
    """The leaderboard, the standard chapters, and those of the studies."""
    stored, records = report.stored, report.records
    ranked = report.verdicts.marked(ranked_entries(records))
    with_votes = stored.with_votes(records)
    has_votes = len(with_votes) > len(records)
    rankings = list(rankings_of(report.verdicts.marked(ranked_entries(with_votes)) if has_votes else ranked, stored))
    sections = {
        "Which model is best": [leaderboard_of(rankings), unranked_section(rankings, records, gaps)],
        "Worth in labelled rows": [worth_section(list(worths(ranked, stored)))],
        **dict(_standard_chapters(report)),
        "Calibration, cost and subgroups": list(beyond_auc.sections(ranked, stored)),
    }
    for name, study in STUDIES.entries.items():
        for title, own in _chapters_of(name, study, report).items():
            sections[title] = [*sections.get(title, ()), *own]
    chapters = [Chapter(title, list(map(with_display_names, _filled(own)))) for title, own in sections.items()]
    _check_names([section for chapter in chapters for section in chapter.sections])
    return [chapter for chapter in chapters if chapter.sections]


def about_the_reference(records: Sequence[Record], against: str | None, setting: str = "report.against") -> list[str]:
    """A warning, unless it names one model."""
    models = {entry.model for entry in entries_of(records)} if against else set()
    if not against or against.casefold() in map(str.casefold, models):
        return []
    starts = (f"{against.casefold()} (", f"{against.casefold()}, ")
    namesakes = sorted(model for model in models if model.casefold().startswith(starts))
    if namesakes:
        return [f"{setting} names {against}, which stands for several models; write one of: {'; '.join(namesakes)}"]
    return [f"{setting} names {against}, and no model of these results is called so"]


def _standard_chapters(report: Report) -> Iterator[tuple[str, list[Section]]]:
    """For the main study, and for each study that has no chapter of its own."""
    names = {record.case.study for record in report.records} - presented_studies()
    for study in sorted(names, key=lambda name: (name != MAIN_STUDY, name)):
        records = [record for record in report.records if record.case.study == study]
        if study == MAIN_STUDY:
            title = "Few shots"
            suffix = ""
            records = list(filter(is_ranked, records))
        else:
            title = f"Study {study}"
            suffix = f"_of_{file_name(study)}"
        entries = report.verdicts.marked(entries_of(report.stored.with_votes(records)))
        yield title, list(standard.sections(entries, report.stored, report.flipped, suffix))


def _chapters_of(name: str, study: Study, report: Report) -> dict[str, list[Section]]:
    chapters = study.chapters(report) if study.chapters else {}
    if not isinstance(chapters, Mapping) or not all(
        isinstance(sections, Sequence) and all(isinstance(section, Section) for section in sections)
        for sections in chapters.values()
    ):
        raise UsageError(f"the study {name}: chapters has to give a dict from a title to a list of tabgate.Section")
    return {title: list(map(_as_text, sections)) for title, sections in chapters.items()}


def _as_text(section: Section) -> Section:
    """With a string in each cell of each line."""
    titles = dict.fromkeys(title for line in section.lines for title in line)

    def text(cell: object) -> str:
        return cell if isinstance(cell, str) else str(cell)

    return replace(section, lines=[{text(each): text(line.get(each, "")) for each in titles} for line in section.lines])


def _check_names(sections: Sequence[Section]) -> None:
    """They become the names of files."""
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


def _filled(sections: Iterable[Section]) -> list[Section]:
    return [section for section in sections if section.lines or section.figure]


def _distinct(lines: Iterable[Line]) -> Sequence[Line]:
    return [dict(items) for items in sorted({tuple(line.items()) for line in lines})]


def _model(record: Record) -> Line:
    details = {name: record.provenance.get(name, "") for name in DETAILS}
    return {"model": record.case.model.name, "target": record.case.model.resolved, **details}


def _data(record: Record) -> Line:
    name = record.case.dataset
    credit = DATASETS[name].credit if name in DATASETS else ""
    return {"dataset": name, "fingerprint": record.data, "split": record.provenance["split"], "credit": credit}
