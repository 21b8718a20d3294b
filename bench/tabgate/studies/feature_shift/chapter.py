"""The chapter on feature shift."""

import math

import pandas as pd

from tabgate import Report, Section
from tabgate.studies.feature_shift import figures, result_tables
from tabgate.study_api.common import pluralize
from tabgate.study_api.reports import display_name

SHARED = "A cell is a mean over the tables that have all its block's models and degrees, with their number."
DELTA = (
    "Δ = (shifted - intact) / intact, in the figure and the table alike. For classes it is of accuracy, so a loss is "
    "negative. For a regression it is of RMSE, so a loss is positive. most, least and random say which features were "
    "removed, by their importance."
)
REMOVED = {"most": "the most important", "least": "the least important", "random": "a random"}
# The conclusion is about the degree that is nearest to this. Near 100%, every model is down to guessing.
TELLING_DEGREE = 40


def chapters(report: Report) -> dict[str, list[Section]]:
    points = result_tables.removal_points(report.records)
    return {} if points.empty else {"Feature shift": _sections(points)}


def _sections(points: pd.DataFrame) -> list[Section]:
    left_out = int(points["degree"].count()) - len(result_tables.shared_points(points))
    shared = SHARED
    if left_out:
        shared += f" That leaves out {pluralize(left_out, 'result')}, which are among the cases."
    return [
        Section(
            "shift_curves",
            "Δ by model and share of features removed",
            f"{DELTA} {shared}",
            result_tables.delta_lines(points),
            figures.curves_figure(points),
            conclusion=_by_degree(result_tables.shared_points(points)),
            shareable=True,
        ),
        Section(
            "shift_ranks",
            "Average rank with features removed",
            f"By shifted accuracy or RMSE, with 1 for the best. {shared}",
            result_tables.rank_lines(points),
            shareable=True,
        ),
        Section(
            "shift_single",
            "Δ for each feature alone",
            "A loss is negative for classes, and positive for a regression.",
            result_tables.single_lines(points),
            conclusion=_worst_feature(points),
            shareable=True,
        ),
        Section(
            "shift_importance",
            "Loss against the importance of what was removed",
            "The relative loss is Δ, signed so that it is positive when the model got worse. A point is one model, "
            "table and set of removed features. Points of one table are not independent.",
            result_tables.importance_lines(points),
            figures.importance_figure(points),
            conclusion=_by_importance(result_tables.distinct_points(points)),
            shareable=True,
        ),
        Section(
            "shift_intact",
            "Intact against shifted performance",
            "Pearson's r over models and tables, with the number of points. The figure joins the scenarios.",
            result_tables.intact_lines(points),
            figures.intact_figure(points),
            shareable=True,
        ),
    ]


def _by_degree(shared: pd.DataFrame) -> str:
    """Which model loses most and which least, in the kind of task that has the most results."""
    known = shared.dropna(subset="degradation")
    if known.empty:
        return ""
    scenario = next(name for name in REMOVED if name in set(known["scenario"]))
    points = shared[shared["scenario"] == scenario]
    degree = min(sorted(set(points["degree"])), key=lambda each: abs(each - TELLING_DEGREE))
    points = points[points["degree"] == degree]
    block = points["block"].mode()[0]
    points = points[points["block"] == block]
    losses = points.groupby("model")["degradation"].mean(skipna=False).dropna().sort_values()
    if losses.empty:
        return ""
    measure = "RMSE" if points["task"].iloc[0] == "regression" else "accuracy"
    tables = f"{pluralize(points['dataset'].nunique(), 'table')} ({block})"
    start = f"Without {REMOVED[scenario]} {degree:.0f}% of the features, on {tables}"
    most = f"the {measure} of {display_name(losses.index[-1])} {_change(losses.iloc[-1])}"
    if len(losses) == 1:
        return f"{start}, {most}."
    return f"{start}, {most}. The steadiest model is {display_name(losses.index[0])}, which {_change(losses.iloc[0])}."


def _change(loss: float) -> str:
    return f"gets {abs(loss):.1%} {'better' if loss < 0 else 'worse'}" if round(loss, 3) else "stays the same"


def _worst_feature(points: pd.DataFrame) -> str:
    singles = points[points["scenario"] == "single"].dropna(subset="degradation")
    if singles.empty:
        return ""
    worst = singles.sort_values("degradation").iloc[-1]
    feature = worst["shift"].removesuffix("+omit").partition(":")[2]
    model, table = display_name(worst["model"]), display_name(worst["dataset"])
    return (
        f"The feature that is missed most is {feature} in {table}: without it, {model} {_change(worst['degradation'])}."
    )


def _by_importance(points: pd.DataFrame) -> str:
    r = result_tables.correlation(points["importance"], points["degradation"])
    if math.isnan(r):
        return ""
    return f"The loss and the importance of the removed features have a correlation of {r:.2f}."
