"""The figures of the five hypotheses."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tabgate.reports.entries import Entry, grouped
from tabgate.reports.figures import add_legend, new_figure, style_of
from tabgate.store.stored import Stored
from tabgate.studies.diagnostics.interventions import STEPS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TICKS, MOST_TABLES = 8, 20


def trend_figure(points: Mapping[str, pd.DataFrame], axis: str, within: bool) -> "Figure | None":
    """A faint mark for each table, and the fitted line."""
    if not any(map(len, points.values())):
        return None
    (figure, ((panel,),)) = new_figure(1, 1, 7.5, 3.4)
    handles = {}
    for number, (model, own) in enumerate(points.items()):
        if len(own):
            panel.plot(own["x"], own["score"], linestyle="", alpha=0.25, **style_of(number))
            centred = own[["x", "score"]] - (own.groupby("table")[["x", "score"]].transform("mean") if within else 0)
            slope = np.polyfit(centred["x"], centred["score"], 1)[0] if own["x"].nunique() > 1 else 0
            x = np.linspace(own["x"].min(), own["x"].max(), 2)
            (handles[model],) = panel.plot(x, own["score"].mean() + slope * (x - own["x"].mean()), **style_of(number))
    for level in (0, 1):
        panel.axhline(level, color="0.5", linestyle=":", linewidth=1)
    levels = sorted({x for own in points.values() for x in own["x"]})
    if len(levels) <= MOST_TICKS:
        panel.set_xticks(levels, [f"{level:.3g}" for level in levels])
    panel.set(xlabel=axis, ylabel="normalised score")
    add_legend(figure, handles)
    return figure


def components_figure(entries: Sequence[Entry], stored: Stored) -> "Figure | None":
    firsts = grouped((entry for entry in entries if entry.case.fold == 0), "dataset", "shift")
    shown = {key: stored.store.result(own[0].record).exhibits for key, own in firsts.items()}
    tables = list(dict.fromkeys(key[0] for key in shown if "points" in shown[key]))[:MOST_TABLES]
    if not tables:
        return None
    # One panel for each table, with the steps side by side, draws several times faster than one for each step.
    figure, panels = new_figure(len(tables), 1, 10, 1.25)
    for table, (panel,) in zip(tables, panels, strict=True):
        steps = {int(shift.partition(":")[2]): each for (name, shift), each in shown.items() if name == table}
        everything = np.vstack([each["points"] for each in steps.values()])
        low = everything.min(axis=0)
        span = np.ptp(everything, axis=0) + 1e-12
        for step, each in steps.items():
            x, y = ((each["points"] - low) / span).T
            colours = np.array(["C0", "C3", "0.75"])[np.minimum(each["point labels"], 2)]
            panel.scatter(step + 0.88 * (x - 0.5), y, s=5, c=colours.tolist(), linewidths=0, alpha=0.7)
        panel.vlines(np.arange(1.5, STEPS), 0, 1, color="0.85", linewidth=0.8)
        panel.set(xlim=(0.5, STEPS + 0.5), xticks=[], yticks=[])
        panel.set_ylabel(table, rotation=0, ha="right", va="center")
    panels[-1, 0].set_xticks(range(1, STEPS + 1), [f"step {step}" for step in range(1, STEPS + 1)])
    figure.suptitle("class 0 in blue, class 1 in red, other classes in grey", fontsize=10)
    return figure
