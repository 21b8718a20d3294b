"""LLMTabBench's tables of shots and of serializations, and the figures that go with them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tabgate.reports.entries import Entry, grouped
from tabgate.reports.figures import add_legend, new_figure, panel_grid, style_of, undrawn
from tabgate.reports.means import contest
from tabgate.reports.measures import TITLES
from tabgate.reports.pivots import FLIPPED_NOTE, Pivot, pivot
from tabgate.reports.section import Section
from tabgate.store.reader import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 24


def pivot_section(
    name: str, title: str, table: Pivot, flipped: bool, figure: "Figure | None" = None, more: str = ""
) -> Section:
    about = " ".join(filter(None, [table.legend, more, FLIPPED_NOTE * (flipped and table.metric == "roc_auc")]))
    return Section(name, title, about, table.lines(flipped), figure)


def sections(entries: Sequence[Entry], stored: Stored, flipped: bool) -> Iterator[Section]:
    for metric, suffix in {"roc_auc": "", "rmse": "_rmse"}.items():
        by_shots = pivot(entries, ["dataset", "shots"], ["model"], metric, stored)
        more = "A language model's cell is the mean over its serializers."
        yield pivot_section(
            f"shots{suffix}", f"{TITLES[metric]} against shots", by_shots, flipped, _curves(by_shots), more
        )
        writers = [entry for entry in entries if entry["serializer"] and metric in entry["values"]]
        table = pivot(writers, ["dataset", "serializer"], ["model", "shots"], metric, stored)
        figure = _heat_map(writers) if metric == "roc_auc" else None
        more = "The heat map shows means over tables." * bool(figure)
        yield pivot_section(f"serializations{suffix}", f"{TITLES[metric]} by serializer", table, flipped, figure, more)


def _curves(table: Pivot) -> "Figure | None":
    points: list[Entry] = [
        dict(zip(table.axes, key, strict=True)) | {"model": model, "mean": mean, "setting": mean.entries[0]["setting"]}
        for key, found in table.contests.items()
        for model, mean in found.means.items()
        if mean and np.isfinite(mean.value)
    ]
    if len({point["shots"] for point in points}) < 2:
        return None
    tables, models = grouped(points, "dataset", "setting"), sorted({each["model"] for each in points})
    groups = list(tables.items())[:MOST_PANELS]
    steps = [shots for (shots,) in grouped(points, "shots")]
    (figure, panels), handles = panel_grid(len(groups), 3 if len(groups) != 4 else 2, 4, 2.8), {}
    for panel, ((dataset, setting), own) in zip(panels, groups, strict=True):
        for (model,), each in grouped(own, "model").items():
            style = style_of(turn := models.index(model))
            style["linestyle"] = "-" if each[0]["mean"].entries[0]["serializer"] else "--"
            x = np.array([steps.index(point["shots"]) for point in each]) + 0.3 * (turn + 0.5 - len(models) / 2) / len(
                models
            )
            y, spread, low, high = np.array(
                [[point["mean"].value, point["mean"].spread, *point["mean"].interval] for point in each]
            ).T
            (handles[model],) = panel.plot(x, y, linewidth=1.3, **style)
            panel.vlines(x, low, high, color=style["color"], linewidth=0.7, alpha=0.6)
            panel.fill_between(x, y - spread, y + spread, color=style["color"], alpha=0.1, linewidth=0)
        if table.metric == "roc_auc":
            panel.axhline(0.5, color="0.6", linestyle=":", linewidth=1)
        panel.set_xticks(range(len(steps)), map(str, steps))
        panel.set_title(dataset + f"\n{setting}" * (not table.setting))
    caption = "shots; bars: 95% interval over test rows; bands: ± std over seeds; dashed: classical"
    figure.supxlabel(caption + undrawn(len(tables), MOST_PANELS), fontsize=9)
    figure.supylabel(TITLES[table.metric], fontsize=10)
    add_legend(figure, dict(sorted(handles.items())))
    return figure


def _heat_map(entries: Sequence[Entry]) -> "Figure | None":
    """Along a row, the serializers meet on the cases that they share."""
    if len(names := sorted({entry["serializer"] for entry in entries})) < 2:
        return None
    several, rows = len({entry["setting"] for entry in entries}) > 1, {}
    for (model, setting, shots), own in grouped(entries, "model", "setting", "shots").items():
        means = contest(
            {name: each for (name,), each in grouped(own, "serializer").items()}, "roc_auc", None, False
        ).means
        title = f"{model}, {shots} shots" + f", {setting}" * several
        rows[title] = [mean.value if (mean := means.get(name)) else np.nan for name in names]
    values = np.array(list(rows.values()))
    figure, ((panel,),) = new_figure(1, 1, 3.6 + 1.1 * len(names), 0.26 * len(rows))
    reach = np.nanmax(np.abs(values - 0.5), initial=0.1)
    image = panel.imshow(values, cmap="RdBu", vmin=0.5 - reach, vmax=0.5 + reach, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value - 0.5) > 0.6 * reach else "black"
        panel.text(
            column, row, "-" if np.isnan(value) else f"{value:.2f}", ha="center", va="center", color=colour, fontsize=8
        )
    panel.set_xticks(range(len(names)), names, fontsize=8)
    panel.set_yticks(range(len(rows)), list(rows), fontsize=8)
    figure.colorbar(image, label="ROC-AUC")
    return figure
