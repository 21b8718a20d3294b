"""What a report holds, whatever its format: first the answers, then the chapters of the studies that have results."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tabgate.core.settings import Thresholds
from tabgate.data.catalog import DATASETS
from tabgate.errors import UsageError
from tabgate.gate.pooled import Pooled, Pools, takes_part
from tabgate.reports import beyond_auc, standard
from tabgate.reports.entries import Entry, TableVerdicts, entries_of, superseded_lines
from tabgate.reports.leaderboard import is_ranked, leaderboard, presented_studies, ranked_entries
from tabgate.reports.notes import caveat_lines, gap_lines, gate_lines
from tabgate.reports.pivots import pivot, pivot_section
from tabgate.reports.section import Line, Section, file_name
from tabgate.reports.worth import worth_section, worths
from tabgate.running.axes import MAIN_STUDY
from tabgate.running.record import Record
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
        """A table that is averaged and marked like all the others.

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
        return pivot_section(name, title, pivot(entries, rows, columns, metric, self.stored), more=about)


@dataclass(frozen=True)
class Contents:
    """`notes` are lists of sentences, by their title."""

    stored: Stored
    verdicts: TableVerdicts
    answers: list[Section]
    pooled: list[Pooled]
    notes: dict[str, list[str]]
    chapters: dict[str, list[Section]]
    sources: list[Section]

    @property
    def sections(self) -> list[Section]:
        return [*self.answers, *(section for own in self.chapters.values() for section in own)]


def pooled_over(store: Store, records: Iterable[Record], limits: Thresholds) -> list[Pooled]:
    pools = Pools()
    for record in filter(takes_part, records):
        pools.add(record, store.arrays(record))
    return pools.judge(limits)


def contents_of(stored: Stored, limits: Thresholds, flipped: bool) -> Contents:
    records = stored.records
    report = Report(stored, TableVerdicts(records), flipped)
    ranked = report.verdicts.marked(ranked_entries(records))
    with_votes = report.verdicts.marked(ranked_entries(stored.with_votes(records)))
    chapters = dict(_standard_chapters(report))
    chapters["Beyond AUC"] = [*beyond_auc.sections(ranked, stored), beyond_auc.subgroup_section(ranked, stored)]
    for name, study in STUDIES.entries.items():
        for title, sections in _chapters_of(name, study, report).items():
            chapters[title] = [*chapters.get(title, ()), *sections]
    notes = {
        "Warnings": [
            *report.verdicts.warnings,
            *superseded_lines(records),
            *gate_lines(records),
            *caveat_lines(records),
        ],
        "No result in their latest run": gap_lines(stored.store.gaps()),
        "How the tables were read": caveat_lines(records, notes=True),
    }
    contents = Contents(
        stored=stored,
        verdicts=report.verdicts,
        answers=_filled([leaderboard(with_votes, stored), worth_section(list(worths(ranked, stored)))]),
        pooled=pooled_over(stored.store, records, limits),
        notes={title: lines for title, lines in notes.items() if lines},
        chapters={title: _filled(own) for title, own in chapters.items() if _filled(own)},
        sources=[
            Section("models", "Models", "", _distinct(map(_model, records))),
            Section("data", "Data", "", _distinct(map(_data, records))),
        ],
    )
    _check_names(contents.sections)
    return contents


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
    seen = {"all", "pivot", "gate", "cases", "models", "data"}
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
