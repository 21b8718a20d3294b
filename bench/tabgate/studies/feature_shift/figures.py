"""TabFSBench's figures."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tabgate.studies.feature_shift.result_tables import correlation, distinct_points, measures, shared_points
from tabgate.study_api.reports import (
    GUIDE_LINE,
    SCATTER,
    OptionalFigure,
    add_legend,
    line_style,
    omitted_panels_note,
    panel_grid,
    wrap_label,
)

# With more, each model gets a panel of its own.
MAX_MODELS_TOGETHER = 4
MAX_PANELS = 36
SCENARIO_LINES = {"most": ("-", "o"), "least": ("--", "^"), "random": (":", "s")}


def curves_figure(points: pd.DataFrame) -> OptionalFigure:
    """Of Δ, as in the table beside it."""
    shared = shared_points(points)
    if shared.empty:
        return None
    together = shared["model"].nunique() <= MAX_MODELS_TOGETHER
    groups = list(shared.groupby(["block", "scenario" if together else "model"]))
    figure, panels = panel_grid(min(len(groups), MAX_PANELS), height=1.3, sharex=True)
    handles = {}
    first_of_block: dict[object, Any] = {}
    for panel, ((block, name), own) in zip(panels, groups, strict=False):
        for (scenario, model), each in own.groupby(["scenario", "model"]):
            style = line_style(str(model))
            if not together:
                style["linestyle"], style["marker"] = SCENARIO_LINES[str(scenario)]
            curve = pd.concat([pd.Series({0.0: 0.0}), each.groupby("degree")["delta"].mean(skipna=False) * 100])
            (line,) = panel.plot(curve.index, curve, label=model, **style)
            handles[str(model if together else scenario)] = line if together else _in_black(style)
        panel.axhline(0, **GUIDE_LINE)
        if first_of_block.setdefault(block, panel) is not panel:
            panel.sharey(first_of_block[block])
            panel.autoscale(axis="y")
        worse = "up" if own["task"].iloc[0] == "regression" else "down"
        panel.set_title(f"{wrap_label(str(name))}\n{wrap_label(str(block))}: {worse} is worse", fontsize="small")
    figure.supxlabel("features removed (%)" + omitted_panels_note(len(groups), MAX_PANELS))
    figure.supylabel("Δ (%), mean over tables")
    add_legend(figure, handles)
    return figure


def _in_black(style: dict[str, Any]) -> Any:
    from matplotlib.lines import Line2D

    return Line2D([], [], color="black", linestyle=style["linestyle"], marker=style["marker"])


def importance_figure(points: pd.DataFrame) -> OptionalFigure:
    points = distinct_points(points)
    if points.empty:
        return None
    figure, panels = panel_grid(points["task"].nunique())
    handles: dict[str, Any] = {}
    for panel, (task, own) in zip(panels, points.groupby("task"), strict=True):
        handles |= _scatter(panel, own["model"], own["importance"], own["degradation"] * 100)
        panel.set_title(f"{task}: {_r(own['importance'], own['degradation'])}")
    figure.supxlabel("summed importance of the removed features")
    figure.supylabel("relative loss (%)")
    add_legend(figure, handles)
    return figure


def intact_figure(points: pd.DataFrame) -> OptionalFigure:
    graded = points.dropna(subset="degree")
    if graded.empty:
        return None
    groups = list(graded.groupby([measures(graded), "degree"]))
    figure, panels = panel_grid(min(len(groups), MAX_PANELS))
    handles: dict[str, Any] = {}
    for panel, ((kind, degree), own) in zip(panels, groups, strict=False):
        handles |= _scatter(panel, own["model"], own["intact"], own["shifted"])
        panel.axline((own["intact"].mean(),) * 2, slope=1, **GUIDE_LINE)
        panel.locator_params(nbins=4)
        panel.set_title(f"{kind}, {degree:.0f}% removed\n{_r(own['intact'], own['shifted'])}", fontsize="small")
    figure.supxlabel("with all features" + omitted_panels_note(len(groups), MAX_PANELS))
    figure.supylabel("with features removed")
    add_legend(figure, handles)
    return figure


def _scatter(panel: Any, models: "pd.Series[str]", x: "pd.Series[Any]", y: "pd.Series[Any]") -> dict[str, Any]:
    handles = {}
    names: Sequence[str] = sorted(models.unique())
    for model in names:
        own = models == model
        (handles[model],) = panel.plot(x[own], y[own], label=model, **line_style(model) | SCATTER)
    return handles


def _r(one: "pd.Series[Any]", other: "pd.Series[Any]") -> str:
    return f"r = {correlation(one, other):.2f}".replace("nan", "n/a")
