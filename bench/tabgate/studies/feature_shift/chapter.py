"""The sections on feature shift."""

import pandas as pd

from tabgate.core.wording import counted
from tabgate.reports.contents import Report
from tabgate.reports.section import Section
from tabgate.studies.feature_shift import figures, tables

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
            figures.curves_figure(points),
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
            figures.importance_figure(points),
        ),
        Section(
            "shift_intact",
            "Feature shift: intact against shifted performance",
            "Pearson's r over models and tables, with the number of points. The figure joins the scenarios.",
            tables.intact_lines(points),
            figures.intact_figure(points),
        ),
    ]
