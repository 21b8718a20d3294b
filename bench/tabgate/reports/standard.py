"""The standard tables of a study, by shots and by serializer, and the figures that go with them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tabgate.reports.differences import with_the_chosen_reference
from tabgate.reports.entries import Entry, by, grouped, grouped_by
from tabgate.reports.figures import COLUMN, GUIDE, PAGE, Drawing, add_legend, fitted, new_figure, panel_grid, undrawn
from tabgate.reports.leaderboard import draw_ranking, ranking_height
from tabgate.reports.means import Mean, contest
from tabgate.reports.measures import TITLES
from tabgate.reports.pivots import Pivot, pivot, pivot_section
from tabgate.reports.section import Section, file_name
from tabgate.reports.style import shown, style_of
from tabgate.store.results import Stored

MOST_PANELS = 24
# More bands than this would hide each other.
MOST_BANDS = 3
MOST_COLUMNS_IN_A_COLUMN = 5


def sections(entries: Sequence[Entry], stored: Stored, flipped: bool, suffix: str = "") -> Iterator[Section]:
    """For ROC-AUC, RMSE, and any other metric that is a case's main one."""
    others = sorted({entry.record.main_metric for entry in entries} - {"roc_auc", "rmse"})
    for metric in ("roc_auc", "rmse", *others):
        title = TITLES.get(metric, metric)
        ending = suffix if metric == "roc_auc" else f"_{file_name(metric)}{suffix}"
        table = with_the_chosen_reference(pivot(entries, ["dataset", "shots"], ["model"], metric, stored))
        figure = curves(table)
        more = "A language model's cell is the mean over its serializers."
        if figure:
            more += " In the figure, classical models are dashed."
        if figure and any(panel.collections for panel in figure.axes):
            more += " A band is ± one standard deviation over seeds."
        yield pivot_section(f"shots{ending}", f"{title} against shots", table, flipped, figure=figure, more=more)

        writers = [entry for entry in entries if entry.reads_text and metric in entry.values]
        table = with_the_chosen_reference(pivot(writers, ["dataset", "serializer"], ["model", "shots"], metric, stored))
        figure = _heat_map(writers) if metric == "roc_auc" else None
        more = "The heat map shows means over tables." if figure else ""
        yield pivot_section(
            f"serializations{ending}", f"{title} by serializer", table, flipped, figure=figure, more=more
        )


def curves(table: Pivot) -> Drawing:
    """A line for each model. The intervals are left to the tables."""
    means = [mean for found in table.contests.values() for mean in found.ranked.values()]

    def along(among: Sequence[Mean], *names: str) -> dict[tuple[Any, ...], list[Mean]]:
        return grouped_by(among, lambda mean: tuple(map(mean.entries[0].on, names)))

    steps = [shots for (shots,) in along(means, "shots")]
    if len(steps) < 2:
        return None
    tables = along(means, "dataset", "setting")
    drawn = list(tables.items())[:MOST_PANELS]
    with_bands = len(along(means, "model")) <= MOST_BANDS
    figure, panels = panel_grid(len(drawn), height=1.3)
    handles = {}
    for panel, ((dataset, setting), own) in zip(panels, drawn, strict=True):
        for (model,), curve in along(own, "model").items():
            style = style_of(model)
            x = [steps.index(mean.entries[0].case.shots) for mean in curve]
            y, spread = np.array([[mean.value, mean.spread] for mean in curve]).T
            (handles[model],) = panel.plot(x, y, label=model, **style)
            if with_bands and np.isfinite(spread).any():
                panel.fill_between(x, y - spread, y + spread, color=style["color"], alpha=0.12, linewidth=0)
        low, high = panel.get_ylim()
        if table.metric == "roc_auc" and low < 0.5 < high:
            panel.axhline(0.5, **GUIDE)
        panel.set_xticks(range(len(steps)), map(str, steps))
        panel.set_title(fitted(dataset if table.setting else f"{dataset}, {setting}"))
    figure.supxlabel(shown("shots") + undrawn(len(tables), MOST_PANELS))
    figure.supylabel(shown(TITLES.get(table.metric, table.metric)))
    add_legend(figure, dict(sorted(handles.items())))
    return figure


def points(table: Pivot) -> Drawing:
    """For a table with one number of shots: each model's value and interval, with a panel for each dataset."""
    contests = [found for found in table.contests.values() if found.ranked]
    drawn = contests[:MOST_PANELS]
    if not drawn:
        return None
    figure, panels = panel_grid(len(drawn), height=max(map(ranking_height, drawn)), in_a_column=1)
    for panel, found in zip(panels, drawn, strict=True):
        draw_ranking(panel, found)
        first = next(iter(found.ranked.values())).entries[0]
        panel.set_title(fitted(f"{first.case.dataset}, {first.case.shots} shots, {first.setting}", 32))
    caption = f"{shown(TITLES.get(table.metric, table.metric))}, with its 95% interval over test rows"
    figure.supxlabel(caption + undrawn(len(contests), MOST_PANELS))
    return figure


def _heat_map(entries: Sequence[Entry]) -> Drawing:
    """Along a row, the serializers meet on the cases that they share."""
    names = sorted({entry.case.serializer for entry in entries})
    if len(names) < 2:
        return None
    several = len({entry.setting for entry in entries}) > 1
    rows = {}
    for (model, setting, shots), own in grouped(entries, "model", "setting", "shots").items():
        ranked = contest(by(own, "serializer"), "roc_auc", None, of_models=False).ranked
        title = f"{model}, {shots} shots, {setting}" if several else f"{model}, {shots} shots"
        rows[title] = [ranked[name].value if name in ranked else np.nan for name in names]
    values = np.array(list(rows.values()))
    labels = [fitted(title, 28) for title in rows]
    height = 0.15 * len(rows) * max(label.count("\n") + 1 for label in labels) + 0.7
    figure, ((panel,),) = new_figure(1, 1, height, COLUMN if len(names) <= MOST_COLUMNS_IN_A_COLUMN else PAGE)
    reach = np.nanmax(np.abs(values - 0.5), initial=0.1)
    panel.imshow(values, cmap="RdBu", vmin=0.5 - reach, vmax=0.5 + reach, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value - 0.5) > 0.6 * reach else "black"
        text = "-" if np.isnan(value) else f"{value:.2f}"
        panel.text(column, row, text, ha="center", va="center", color=colour, fontsize="small", in_layout=False)
    panel.set_xticks(range(len(names)), map(shown, names), rotation=35, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(rows)), labels)
    figure.supxlabel("ROC-AUC; blue is above chance, and red below")
    return figure
