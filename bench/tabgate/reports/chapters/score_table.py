"""The score table of the terminal and of the reports: a line for each group of cases that differ only in the seed."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tabgate.core.hashing import short_digest
from tabgate.reports.aggregate.entries import (
    Entry,
    key_without_averaged_axes,
    mark_if_stopped_early,
    model_labels,
    reading_order,
)
from tabgate.reports.aggregate.means import Mean
from tabgate.reports.aggregate.metric_columns import METRIC_TITLES
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.chapters.conclusion import count_verdicts
from tabgate.reports.section import Line, Section, format_score, format_short_interval, link_cells
from tabgate.results.case_definition import AXES, ID_AXES, axes_with_role, axis_named, has_effect
from tabgate.results.reader import ResultReader
from tabgate.results.record import STOPPED_EARLY, Record
from tabgate.results.statuses import STATUSES
from tabgate.stats.metrics import built_in_metrics

# In results.csv, and too many for a table that people read.
LEFT_OUT = (
    *("balanced_accuracy", "brier", "log_loss", "clipped_log_loss", "ece"),
    *("delta_roc_auc", "degradation", "degradation_roc_auc"),
)
# Likewise, unless a check names them.
SHOWN_IF_CHECKED = ("average_precision", "mcc", "mae", "r2", "mape", "selection_rate_gap", "recall_gap", "fpr_gap")
LEGEND = (
    "A cell reads mean ± standard deviation over seeds [95% interval]. The deviation shows how much the choice of "
    "examples matters. The interval is that of the mean, for the sampling of test rows. ROC-AUC is never "
    "flipped: under 0.5, a model ranks the rows the wrong way round. Mass is the probability that a language model "
    "gives to the labels, as against any other reply."
)
LAST_COLUMNS = ("mass", "invalid", "table", "verdict")


@dataclass(frozen=True)
class ScoreTable:
    """Cells as text by column title. `shown` are the lines that there is room for."""

    lines: list[Line]
    shown: list[Line]


def score_table(
    records: Sequence[Record],
    stored: ResultReader,
    verdicts: TableVerdicts,
    all_intervals: bool = False,
    most_lines: int | None = None,
) -> ScoreTable:
    """Build the table without its empty columns. With `most_lines`, the lines with the most severe status are shown."""
    groups = _groups(records)
    names = model_labels(records)
    by_gravity = sorted(groups, key=lambda version: STATUSES.index(next(iter(count_verdicts(groups[version])))))
    chosen = set(by_gravity[:most_lines])
    lines = {}
    for (line_key, version), group in groups.items():
        is_shown = (line_key, version) in chosen
        lines[line_key, version] = {
            **_axes(group, names),
            "version": version,
            **link_cells(_figures(group, stored if is_shown else None, all_intervals), group),
            "table": verdicts.shown(group[0]),
        }
    titles = sorted(dict.fromkeys(title for line in lines.values() for title in line), key=_column_rank)
    titles = [title for title in titles if _says_something(title, list(lines.values()))]
    whole = {key: {title: line.get(title, "") for title in titles} for key, line in lines.items()}
    return ScoreTable(list(whole.values()), [line for key, line in whole.items() if key in chosen])


def score_sections(stored: ResultReader, verdicts: TableVerdicts) -> list[Section]:
    """Return a table with every metric for each study and dataset."""
    sections = []
    ordered = sorted(stored.records, key=reading_order)
    for (study, dataset), own in itertools.groupby(ordered, lambda each: (each.case.study, each.case.dataset)):
        lines = score_table(list(own), stored, verdicts, all_intervals=True).lines
        lines = [{title: cell for title, cell in line.items() if title not in ("study", "dataset")} for line in lines]
        sections.append(Section(f"scores:{study}:{dataset}", f"{study}: {dataset}", lines=lines, shareable=True))
    return sections


def _groups(records: Sequence[Record]) -> dict[tuple[object, str], list[Record]]:
    """Results from other weights, data, wording or code are never averaged, whatever their names.

    Lines that would look alike get a version, which says what tells them apart.
    """
    groups: dict[tuple[object, tuple[int | None, str, str]], list[Record]] = defaultdict(list)
    for record in sorted(records, key=reading_order):
        case = record.case
        visible = case.study, record.model_identity, key_without_averaged_axes(case.changed(rows=None))
        groups[visible, (case.rows, record.data, record.variant)].append(record)
    caps: dict[object, list[int | None]] = defaultdict(list)
    for (visible_part, hidden), group in groups.items():
        caps[visible_part, _all_rows(group[0])].append(hidden[0])
    versioned: dict[tuple[object, str], list[Record]] = {}
    for (visible_part, hidden), group in groups.items():
        cap, alike, version = hidden[0], caps[visible_part, _all_rows(group[0])], ""
        if alike.count(cap) > 1:
            version = short_digest(hidden)[:6]
        elif len(alike) > 1:
            version = f"cap {cap or 'none'}"
        versioned[(visible_part, hidden), version] = group
    return versioned


def _axes(group: Sequence[Record], names: dict[tuple[str, ...], str]) -> Line:
    first, case = group[0], group[0].case
    line = {
        "study": case.study,
        "dataset": case.dataset,
        "shift": case.shift,
        "model": names[first.model_identity],
        "serializer": case.serializer or "",
        "shots": str(case.shots),
    }
    if first.n_examples and line["shots"] != str(first.n_examples):
        line["shots"] += f" ({first.n_examples})"
    counts = {
        axis.name: len({getattr(record.case, axis.name) for record in group}) for axis in axes_with_role("averaged")
    }
    for name, value in case.axes.items():
        if name not in (*ID_AXES, "rows"):
            axis = axis_named(name)
            is_idle = value is None or (axis.role == "compared" and not has_effect(axis, case))
            line[name] = "" if is_idle or counts.get(name, 1) > 1 else str(value)
    line["seeds"] = "" if case.seed is None else str(counts["seed"])
    line |= {f"{name}s": str(count) if count > 1 else "" for name, count in counts.items() if name != "seed"}
    return line | {"rows": _rows(group)}


def _all_rows(record: Record) -> int:
    return record.all_rows or record.n_test


def _rows(group: Sequence[Record]) -> str:
    if not any(record.stopped_early for record in group):
        return str(group[0].n_test)
    fewest, most = (choose(record.n_test for record in group) for choose in (min, max))
    return f"{fewest}{f' to {most}' if most > fewest else ''} of {_all_rows(group[0])}"


def _figures(group: Sequence[Record], stored: ResultReader | None, all_intervals: bool) -> Line:
    entries = [Entry(record) for record in group]
    main_metric = group[0].main_metric
    line = {}
    for metric in _metrics_shown(group[0]):
        in_full = all_intervals or metric == main_metric
        line[METRIC_TITLES.get(metric, metric)] = _cell(Mean(entries, metric, stored), in_full)
    mass = Mean(entries, "label_mass").value
    if math.isfinite(mass):
        line["mass"] = f"{mass:.0%}"
    invalid = Mean(entries, "invalid_rate").value
    if invalid:
        line["invalid"] = f"{invalid:.1%}"
    gravest, count = next(iter(count_verdicts(group).items()))
    return line | {
        "verdict": mark_if_stopped_early(gravest if count == len(group) else f"{gravest} {count}/{len(group)}", group)
    }


def _metrics_shown(record: Record) -> list[str]:
    """Where a study judges by accuracy or the like, the metrics that need more than the answers are left out."""
    left_out = set(LEFT_OUT) | (set(SHOWN_IF_CHECKED) & set(built_in_metrics())) - {
        check.check for check in record.checks
    }
    if record.main_metric in built_in_metrics() and record.main_metric not in ("roc_auc", "f1", *LEFT_OUT):
        left_out |= {"roc_auc", "f1", "accuracy"}
    return [name for name in record.metrics if name == record.main_metric or name not in left_out]


def _cell(mean: Mean, in_full: bool) -> str:
    """Format a mean. A single case shows its own value, whatever its verdict."""
    if len(mean.entries) == 1:
        value, low, high = mean.entries[0].record.metrics[mean.metric]
        text = ", ".join([format_score(value), *(mark for mark in mean.marks if mark != STOPPED_EARLY)])
    else:
        low, high = mean.interval if in_full else (math.nan, math.nan)
        # Its line's verdict says so once.
        text = mean.text(with_spread=in_full, but_for=STOPPED_EARLY)
    return f"{text} {format_short_interval(low, high)}" if in_full and math.isfinite(low) else text


def _column_rank(title: str) -> int:
    return LAST_COLUMNS.index(title) + 1 if title in LAST_COLUMNS else 0


def _says_something(title: str, lines: Sequence[Line]) -> bool:
    is_setting = title in AXES.entries and (title == "shift" or title not in ID_AXES)
    default = str(AXES[title].default) if is_setting else ""
    return any(line.get(title, "") not in ("", default) for line in lines)
