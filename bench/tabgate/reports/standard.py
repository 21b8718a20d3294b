"""The standard tables of a study, by shots and by serializer, and the figures that go with them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tabgate.reports.entries import Entry, by, grouped, grouped_by
from tabgate.reports.figures import Drawing, add_legend, new_figure, panel_grid, style_of, undrawn
from tabgate.reports.means import Mean, contest
from tabgate.reports.measures import TITLES
from tabgate.reports.pivots import Pivot, pivot, pivot_section
from tabgate.reports.section import Section, file_name
from tabgate.store.results import Stored

MOST_PANELS = 24


def sections(entries: Sequence[Entry], stored: Stored, flipped: bool, suffix: str = "") -> Iterator[Section]:
    """For ROC-AUC, RMSE, and any other metric that is a case's main one."""
    others = sorted({entry.record.main_metric for entry in entries} - {"roc_auc", "rmse"})
    for metric in ("roc_auc", "rmse", *others):
        title = TITLES.get(metric, metric)
        ending = suffix if metric == "roc_auc" else f"_{file_name(metric)}{suffix}"
        table = pivot(entries, ["dataset", "shots"], ["model"], metric, stored)
        more = "A language model's cell is the mean over its serializers."
        yield pivot_section(f"shots{ending}", f"{title} against shots", table, flipped, figure=curves(table), more=more)

        writers = [entry for entry in entries if entry.reads_text and metric in entry.values]
        table = pivot(writers, ["dataset", "serializer"], ["model", "shots"], metric, stored)
        figure = _heat_map(writers) if metric == "roc_auc" else None
        more = "The heat map shows means over tables." if figure else ""
        yield pivot_section(
            f"serializations{ending}", f"{title} by serializer", table, flipped, figure=figure, more=more
        )


def curves(table: Pivot) -> Drawing:
    means = [mean for found in table.contests.values() for mean in found.ranked.values()]

    def along(among: Sequence[Mean], *names: str) -> dict[tuple[Any, ...], list[Mean]]:
        return grouped_by(among, lambda mean: tuple(map(mean.entries[0].on, names)))

    steps = [shots for (shots,) in along(means, "shots")]
    if len(steps) < 2:
        return None
    tables = along(means, "dataset", "setting")
    drawn = list(tables.items())[:MOST_PANELS]
    models = sorted({mean.entries[0].model for mean in means})
    figure, panels = panel_grid(len(drawn), across=2 if len(drawn) == 4 else 3, width=4, height=2.8)
    handles = {}
    for panel, ((dataset, setting), own) in zip(panels, drawn, strict=True):
        for (model,), curve in along(own, "model").items():
            turn = models.index(model)
            style = style_of(turn) | {"linestyle": "-" if curve[0].entries[0].reads_text else "--"}
            offset = 0.3 * (turn + 0.5 - len(models) / 2) / len(models)
            x = np.array([steps.index(mean.entries[0].case.shots) for mean in curve]) + offset
            y, spread, low, high = np.array([[mean.value, mean.spread, *mean.interval] for mean in curve]).T
            (handles[model],) = panel.plot(x, y, linewidth=1.3, **style)
            panel.vlines(x, low, high, color=style["color"], linewidth=0.7, alpha=0.6)
            panel.fill_between(x, y - spread, y + spread, color=style["color"], alpha=0.1, linewidth=0)
        if table.metric == "roc_auc":
            panel.axhline(0.5, color="0.6", linestyle=":", linewidth=1)
        panel.set_xticks(range(len(steps)), map(str, steps))
        panel.set_title(dataset if table.setting else f"{dataset}\n{setting}")
    caption = "shots; bars: 95% interval over test rows; bands: ± std over seeds; dashed: classical"
    figure.supxlabel(caption + undrawn(len(tables), MOST_PANELS), fontsize=9)
    figure.supylabel(TITLES.get(table.metric, table.metric), fontsize=10)
    add_legend(figure, dict(sorted(handles.items())))
    return figure


def points(table: Pivot) -> Drawing:
    """For a table with one number of shots: each model's value and interval, with a panel for each dataset."""
    contests = [found for found in table.contests.values() if found.ranked]
    drawn = contests[:MOST_PANELS]
    if not drawn:
        return None
    figure, panels = panel_grid(
        len(drawn), across=1, width=7, height=0.3 * max(len(each.ranked) for each in drawn) + 0.4
    )
    for panel, found in zip(panels, drawn, strict=True):
        for place, mean in enumerate(found.ranked.values()):
            colour = "black" if mean.entries[0].reads_text else "0.55"
            panel.plot(np.array(mean.interval), [place] * 2, color=colour)
            panel.plot(mean.value, place, "o", color=colour)
        first = next(iter(found.ranked.values())).entries[0]
        panel.set_yticks(range(len(found.ranked)), list(found.ranked))
        panel.set_ylim(len(found.ranked) - 0.4, -0.6)
        panel.set_title(f"{first.case.dataset}, {first.case.shots} shots, {first.setting}")
    caption = f"{TITLES.get(table.metric, table.metric)} with its 95% interval over test rows; grey: classical"
    figure.supxlabel(caption + undrawn(len(contests), MOST_PANELS), fontsize=9)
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
    figure, ((panel,),) = new_figure(1, 1, width=3.6 + 1.1 * len(names), height=0.26 * len(rows))
    reach = np.nanmax(np.abs(values - 0.5), initial=0.1)
    image = panel.imshow(values, cmap="RdBu", vmin=0.5 - reach, vmax=0.5 + reach, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value - 0.5) > 0.6 * reach else "black"
        text = "-" if np.isnan(value) else f"{value:.2f}"
        panel.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    panel.set_xticks(range(len(names)), names, fontsize=8)
    panel.set_yticks(range(len(rows)), list(rows), fontsize=8)
    figure.colorbar(image, label="ROC-AUC")
    return figure
