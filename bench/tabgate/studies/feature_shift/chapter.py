"""The chapter on feature shift, with TabFSBench's figures."""

import pandas as pd

from tabgate import Report, Section
from tabgate.core.wording import counted
from tabgate.reports.figures import Drawing, add_legend, new_figure, style_of
from tabgate.studies.feature_shift import tables
from tabgate.studies.feature_shift.tables import correlation, distinct_points, measures, shared_points

SHARED = "A cell is a mean over the tables that have all its block's models and degrees, with their number."


def chapters(report: Report) -> dict[str, list[Section]]:
    points = tables.removal_points(report.records)
    return {} if points.empty else {"Feature shift": _sections(points)}


def _sections(points: pd.DataFrame) -> list[Section]:
    left_out = int(points["degree"].count()) - len(tables.shared_points(points))
    shared = SHARED
    if left_out:
        shared += f" That leaves out {counted(left_out, 'result')}; see the scores below."
    return [
        Section(
            "shift_curves",
            "Feature shift: Δ by model and degree",
            "Δ = (shifted - intact) / intact, of accuracy or of RMSE, so a loss is negative for classes and "
            "positive for a regression. Degradation is Δ signed so that a loss is positive, and r is its "
            f"correlation. {shared}",
            tables.delta_lines(points),
            curves_figure(points),
        ),
        Section(
            "shift_ranks",
            "Feature shift: average rank",
            f"By shifted accuracy or RMSE, with 1 for the best. {shared}",
            tables.rank_lines(points),
        ),
        Section("shift_single", "Feature shift: Δ for each feature alone", "", tables.single_lines(points)),
        Section(
            "shift_importance",
            "Feature shift: degradation against importance",
            "A point is one model, table and set of removed features. Points of one table are not independent.",
            tables.importance_lines(points),
            importance_figure(points),
        ),
        Section(
            "shift_intact",
            "Feature shift: intact against shifted performance",
            "Pearson's r over models and tables, with the number of points. The figure joins the scenarios.",
            tables.intact_lines(points),
            intact_figure(points),
        ),
    ]


def curves_figure(points: pd.DataFrame) -> Drawing:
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


def importance_figure(points: pd.DataFrame) -> Drawing:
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


def intact_figure(points: pd.DataFrame) -> Drawing:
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
