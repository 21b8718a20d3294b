"""The standard tables of a study, by shots and by serializer, and the figures that go with them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tabgate.models.predictions import CHOICE
from tabgate.reports.aggregate.entries import (
    Entry,
    group_by_axes,
    group_by_axis,
    group_by_key,
    marked_names,
    records_of,
    with_score_marks,
)
from tabgate.reports.aggregate.means import Mean, compare_on_shared_cases
from tabgate.reports.aggregate.metric_columns import METRIC_TITLES
from tabgate.reports.aggregate.pivots import Pivot, build_pivot, pivot_section
from tabgate.reports.aggregate.reference_tests import with_configured_reference
from tabgate.reports.chapters.leaderboard import draw_ranking, ranking_height
from tabgate.reports.figures import (
    COLUMN_WIDTH,
    GUIDE_LINE,
    PAGE_WIDTH,
    OptionalFigure,
    add_legend,
    new_figure,
    omitted_panels_note,
    panel_grid,
    wrap_label,
)
from tabgate.reports.section import Section, safe_file_name
from tabgate.reports.style import display_name, line_style
from tabgate.results.reader import ResultReader

MAX_PANELS = 24
# More bands than this would hide each other.
MAX_BANDS = 3
MAX_COLUMNS_IN_A_COLUMN = 5


def standard_sections(
    entries: Sequence[Entry], stored: ResultReader, flipped: bool, suffix: str = ""
) -> Iterator[Section]:
    """Yield the tables for ROC-AUC, RMSE, and any other metric that is some case's main one."""
    others = sorted({entry.record.main_metric for entry in entries} - {"roc_auc", "rmse"})
    for metric in ("roc_auc", "rmse", *others):
        title = METRIC_TITLES.get(metric, metric)
        ending = suffix if metric == "roc_auc" else f"_{safe_file_name(metric)}{suffix}"
        table = with_configured_reference(build_pivot(entries, ["dataset", "shots"], ["model"], metric, stored))
        figure = learning_curves(table)
        more = "A language model's cell is the mean over its serializers."
        if figure:
            more += " In the figure, classical models are dashed."
        if figure and any(panel.collections for panel in figure.axes):
            more += " A band is ± one standard deviation over seeds."
        yield pivot_section(f"shots{ending}", f"{title} against shots", table, flipped, figure=figure, more=more)

        writers = [entry for entry in entries if entry.reads_text and metric in entry.values]
        # A search picks its own serializer.
        writers = [entry for entry in writers if CHOICE not in entry.record.provenance]
        table = build_pivot(writers, ["dataset", "serializer"], ["model", "shots"], metric, stored)
        baselines = sorted({entry.model for entry in entries if not entry.reads_text})
        table = with_configured_reference(replace(table, elsewhere=baselines))
        figure = _heat_map(writers) if metric == "roc_auc" else None
        more = "The heat map shows means over tables." if figure else ""
        yield pivot_section(
            f"serializations{ending}", f"{title} by serializer", table, flipped, figure=figure, more=more
        )


def learning_curves(table: Pivot) -> OptionalFigure:
    """Draw each model's score against the shots, with a panel for each table."""
    means = [mean for found in table.contests.values() for mean in found.ranked.values()]

    def along(among: Sequence[Mean], *names: str) -> dict[tuple[Any, ...], list[Mean]]:
        return group_by_key(among, lambda mean: tuple(map(mean.entries[0].value_on, names)))

    steps = [shots for (shots,) in along(means, "shots")]
    if len(steps) < 2:
        return None
    tables = along(means, "dataset", "setting")
    drawn = list(tables.items())[:MAX_PANELS]
    with_bands = len(along(means, "model")) <= MAX_BANDS
    figure, panels = panel_grid(len(drawn), height=1.3)
    handles = {}
    for panel, ((dataset, setting), own) in zip(panels, drawn, strict=True):
        for (model,), curve in along(own, "model").items():
            style = line_style(model)
            x = [steps.index(mean.entries[0].case.shots) for mean in curve]
            y, spread = np.array([[mean.value, mean.spread] for mean in curve]).T
            (handles[model],) = panel.plot(x, y, label=model, **style)
            if with_bands and np.isfinite(spread).any():
                panel.fill_between(x, y - spread, y + spread, color=style["color"], alpha=0.12, linewidth=0)
        low, high = panel.get_ylim()
        if table.metric == "roc_auc" and low < 0.5 < high:
            panel.axhline(0.5, **GUIDE_LINE)
        panel.set_xticks(range(len(steps)), map(str, steps))
        panel.set_title(wrap_label(dataset if table.setting else f"{dataset}, {setting}"))
    figure.supxlabel(display_name("shots") + omitted_panels_note(len(tables), MAX_PANELS))
    figure.supylabel(display_name(METRIC_TITLES.get(table.metric, table.metric)))
    marked = marked_names(entry for mean in means for entry in mean.entries)
    add_legend(figure, {marked[model]: handles[model] for model in sorted(handles)})
    return figure


def dot_plot(table: Pivot) -> OptionalFigure:
    """For a table with one number of shots: each model's value and interval, with a panel for each dataset."""
    contests = [found for found in table.contests.values() if found.ranked]
    drawn = contests[:MAX_PANELS]
    if not drawn:
        return None
    figure, panels = panel_grid(len(drawn), height=max(map(ranking_height, drawn)), in_a_column=1)
    for panel, found in zip(panels, drawn, strict=True):
        draw_ranking(panel, found)
        first = next(iter(found.ranked.values())).entries[0]
        panel.set_title(wrap_label(f"{first.case.dataset}, {first.case.shots} shots, {first.setting}", 32))
    caption = f"{display_name(METRIC_TITLES.get(table.metric, table.metric))}, with its 95% interval over test rows"
    figure.supxlabel(caption + omitted_panels_note(len(contests), MAX_PANELS))
    return figure


def _heat_map(entries: Sequence[Entry]) -> OptionalFigure:
    """Draw ROC-AUC by model and serializer. Each row uses the cases that its serializers share."""
    names = sorted({entry.case.serializer for entry in entries})
    if len(names) < 2:
        return None
    several = len({entry.setting for entry in entries}) > 1
    rows = {}
    for (model, setting, shots), own in group_by_axes(entries, "model", "setting", "shots").items():
        ranked = compare_on_shared_cases(group_by_axis(own, "serializer"), "roc_auc", None, of_models=False).ranked
        title = f"{model}, {shots} shots, {setting}" if several else f"{model}, {shots} shots"
        rows[with_score_marks(title, records_of(own))] = [
            ranked[name].value if name in ranked else np.nan for name in names
        ]
    values = np.array(list(rows.values()))
    labels = [wrap_label(title, 28) for title in rows]
    height = 0.15 * len(rows) * max(label.count("\n") + 1 for label in labels) + 0.7
    figure, ((panel,),) = new_figure(
        1, 1, height, COLUMN_WIDTH if len(names) <= MAX_COLUMNS_IN_A_COLUMN else PAGE_WIDTH
    )
    extent = np.nanmax(np.abs(values - 0.5), initial=0.1)
    panel.imshow(values, cmap="RdBu", vmin=0.5 - extent, vmax=0.5 + extent, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value - 0.5) > 0.6 * extent else "black"
        text = "-" if np.isnan(value) else f"{value:.2f}"
        panel.text(column, row, text, ha="center", va="center", color=colour, fontsize="small", in_layout=False)
    panel.set_xticks(range(len(names)), map(display_name, names), rotation=35, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(rows)), labels)
    figure.supxlabel("ROC-AUC; blue is above chance, and red below")
    return figure
