"""The sections on feature shift."""

from collections.abc import Sequence

from tabgate.reports import feature_shift, shift_figures
from tabgate.reports.notes import counted
from tabgate.reports.section import Section
from tabgate.store.results import Summary

SHARED = "A cell is a mean over the tables that have all its block's models and degrees, with their number."


def sections(summaries: Sequence[Summary]) -> list[Section]:
    if (points := feature_shift.removal_points(summaries)).empty:
        return []
    left_out = int(points["degree"].count()) - len(feature_shift.shared_points(points))
    shared = SHARED + f" That leaves out {counted(left_out, 'result')}; see the scores below." * bool(left_out)
    return [
        Section(
            "shift_curves",
            "Feature shift: Δ by model and degree",
            "Δ = (shifted - intact) / intact, of accuracy or of RMSE, so a loss is negative for classes and "
            "positive for a regression. Degradation is Δ signed so that a loss is positive, and r is its "
            f"correlation. {shared}",
            feature_shift.delta_lines(points),
            shift_figures.curves_figure(points),
        ),
        Section(
            "shift_ranks",
            "Feature shift: average rank",
            f"By shifted accuracy or RMSE, with 1 for the best. {shared}",
            feature_shift.rank_lines(points),
        ),
        Section("shift_single", "Feature shift: Δ for each feature alone", "", feature_shift.single_lines(points)),
        Section(
            "shift_importance",
            "Feature shift: degradation against importance",
            "A point is one model, table and set of removed features. Points of one table are not independent.",
            feature_shift.importance_lines(points),
            shift_figures.importance_figure(points),
        ),
        Section(
            "shift_intact",
            "Feature shift: intact against shifted performance",
            "Pearson's r over models and tables, with the number of points. The figure joins the scenarios.",
            feature_shift.intact_lines(points),
            shift_figures.intact_figure(points),
        ),
    ]
