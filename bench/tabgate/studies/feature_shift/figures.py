"""TabFSBench's figures."""

from typing import TYPE_CHECKING

import pandas as pd

from tabgate.reports.figures import add_legend, new_figure, style_of
from tabgate.studies.feature_shift.tables import correlation, distinct_points, measures, shared_points

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def curves_figure(points: pd.DataFrame) -> "Figure | None":
    shared = shared_points(points)
    if shared.empty:
        return None
    tasks, scenarios, models = (sorted(shared[name].unique()) for name in ("block", "scenario", "model"))
    (figure, panels) = new_figure(len(tasks), len(scenarios), sharex=True, sharey="row")
    handles = {}
    for (task, scenario, model), own in shared.groupby(["block", "scenario", "model"]):
        panel = panels[tasks.index(task), scenarios.index(scenario)]
        means = own.groupby("degree")["degradation"]
        curve = pd.concat([pd.Series({0.0: 0.0}), means.mean(skipna=False) * 100])
        (handles[str(model)],) = panel.plot(curve.index, curve, **style_of(models.index(model)))
        panel.set_title(f"{task}, {scenario}", fontsize=10)
    figure.supxlabel("features removed (%)", fontsize=10)
    figure.supylabel("degradation (%), mean over tables", fontsize=10)
    add_legend(figure, handles)
    return figure


def importance_figure(points: pd.DataFrame) -> "Figure | None":
    points = distinct_points(points)
    if points.empty:
        return None
    tasks, models = (sorted(points[name].unique()) for name in ("task", "model"))
    (figure, panels) = new_figure(1, len(tasks))
    handles = {}
    for panel, (task, own) in zip(panels[0], points.groupby("task"), strict=True):
        for model, each in own.groupby("model"):
            style = style_of(models.index(model)) | {"linestyle": "", "alpha": 0.6}
            (handles[str(model)],) = panel.plot(each["importance"], each["degradation"] * 100, **style)
        panel.set_title(f"{task}: r = {correlation(own['importance'], own['degradation']):.2f}".replace("nan", "n/a"))
    figure.supxlabel("summed importance of the removed features", fontsize=10)
    figure.supylabel("degradation (%)", fontsize=10)
    add_legend(figure, handles)
    return figure


def intact_figure(points: pd.DataFrame) -> "Figure | None":
    graded = points.dropna(subset="degree")
    if graded.empty:
        return None
    kinds = sorted(measures(graded).unique())
    degrees = sorted(graded["degree"].unique())
    models = sorted(graded["model"].unique())
    handles = {}
    figure, panels = new_figure(len(kinds), len(degrees), width=2.6, sharex="row", sharey="row")
    for (kind, degree), own in graded.groupby([measures(graded), "degree"]):
        panel = panels[kinds.index(kind), degrees.index(degree)]
        for model, each in own.groupby("model"):
            style = style_of(models.index(model)) | {"linestyle": "", "alpha": 0.6}
            (handles[str(model)],) = panel.plot(each["intact"], each["shifted"], **style)
        panel.axline((own["intact"].mean(),) * 2, slope=1, color="0.6", linestyle=":", linewidth=1)
        panel.set_title(f"{degree:.0f}%: r = {correlation(own['intact'], own['shifted']):.2f}".replace("nan", "n/a"))
        panel.set_xlabel(f"intact {kind}")
        panels[kinds.index(kind), 0].set_ylabel(f"shifted {kind}")
    add_legend(figure, handles)
    return figure
