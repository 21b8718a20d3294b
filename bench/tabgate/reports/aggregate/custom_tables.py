"""A table of the user's own choosing, for `tabgate report --rows` and `Results.table`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tabgate.core.formatting import join_sentences
from tabgate.core.registry import unknown_name_error
from tabgate.errors import UsageError
from tabgate.reports.aggregate.entries import Entry, to_entries, with_families, without_idle_axes
from tabgate.reports.aggregate.pivots import MISSING, Pivot, build_pivot, pivot_section
from tabgate.reports.aggregate.reference_tests import compare_with_reference, with_configured_reference
from tabgate.reports.aggregate.selection import filter_records
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.section import ColumnTitle, Line, Section
from tabgate.results.reader import ResultReader
from tabgate.stats.metrics import METRICS


def custom_pivots(
    stored: ResultReader,
    rows: Sequence[str],
    columns: Sequence[str],
    metrics: str | Sequence[str] | None,
    where: Mapping[str, Any],
    intervals: bool = False,
) -> list[Pivot]:
    """Build a pivot table for each metric. `metrics` is a list, or names separated by commas."""
    wanted = _listed(metrics)
    named = [name for name in wanted if name in METRICS]
    records = filter_records(stored.records, where)
    records = [stored.with_metrics(each, [name for name in named if name not in each.metrics]) for each in records]
    for name in named:
        if records and not any(name in record.metrics for record in records):
            reason = stored.store.result(records[0]).reason_for_lacking(name)
            raise UsageError(f"none of these results has {name}; the first lacks it since {reason}")
    records = stored.with_votes(records)
    entries = with_families(to_entries(records, apart=[*rows, *columns]))
    entries = list(map(without_idle_axes, TableVerdicts(stored.records).marked(entries)))
    tables = [build_pivot(entries, rows, columns, metric, stored) for metric in _metric_names(wanted, entries)]
    for table in tables[1:]:
        if table.rows != tables[0].rows:
            raise UsageError(
                f"{table.metric} and {tables[0].metric} need different rows; "
                f"give both these: {', '.join(dict.fromkeys([*table.rows, *tables[0].rows]))}"
            )
    has_several_datasets = len({entry.case.dataset for entry in entries}) > 1
    return [replace(table, with_counts=has_several_datasets, with_intervals=intervals) for table in tables]


def with_reference(tables: Sequence[Pivot], against: Any) -> list[Pivot]:
    """Test each cell against `against` or, if that is None, against the setting `report.against`."""
    if against is None:
        return list(map(with_configured_reference, tables))
    return [compare_with_reference(table, against) for table in tables]


def _listed(given: str | Sequence[str] | None) -> list[str]:
    texts = given.split(",") if isinstance(given, str) else given or ()
    names = [text.strip() for text in texts if text.strip()]
    return [METRICS.canonical(name) if name in METRICS else name for name in names]


def _metric_names(wanted: list[str], entries: Sequence[Entry]) -> list[str]:
    mains = sorted({entry.record.main_metric for entry in entries})
    if not wanted and len(mains) > 1:
        raise UsageError(f"these cases are judged by {' and '.join(mains)}; choose one, as in metric={mains[0]!r}")
    known = {name.lower(): name for entry in entries for name in entry.values}
    wanted = wanted or mains or ["roc_auc"]
    for name in wanted:
        if name.lower() not in known:
            raise unknown_name_error("metric", name, known.values())
    return list(dict.fromkeys(known[name.lower()] for name in wanted))


def custom_section(name: str, tables: Sequence[Pivot], flipped: bool = False) -> Section:
    """Return the tables side by side, each under its metric."""
    sections = [pivot_section(name, "Results", table, flipped) for table in tables]
    if len(sections) == 1:
        return sections[0]
    papers = [section.for_a_paper or section for section in sections]
    return replace(_side_by_side(sections, tables), for_a_paper=_side_by_side(papers, tables))


def _side_by_side(sections: Sequence[Section], tables: Sequence[Pivot]) -> Section:
    labels = tables[0].rows
    lines: dict[tuple[str, ...], Line] = {}
    for section, table in zip(sections, tables, strict=True):
        for line in section.lines:
            joined = lines.setdefault(tuple(line[title] for title in labels), {title: line[title] for title in labels})
            for title in [title for title in line if title not in labels]:
                own = title.removeprefix(table.metric_title).removeprefix(", ") or "mean"
                joined[ColumnTitle(table.metric_title, own)] = line[title]
    titles = dict.fromkeys(title for line in lines.values() for title in line)
    # The legends share most of their sentences.
    sentences = (f"{part.removesuffix('.')}." for section in sections for part in section.about.split(". "))
    about = join_sentences(*dict.fromkeys(sentences))
    whole = [{title: line.get(title, MISSING) for title in titles} for line in lines.values()]
    return replace(sections[0], about=about, lines=whole, for_a_paper=None)
