"""The calibration section: Brier score, log loss, calibration error and reliability diagrams."""

from collections.abc import Sequence

import numpy as np

from tabgate.reports.aggregate.entries import Entry, group_by_axes, group_by_axis, marked_names
from tabgate.reports.aggregate.metric_columns import METRIC_TITLES
from tabgate.reports.aggregate.pivots import build_pivot
from tabgate.reports.chapters.metric_table import SHARED_CASES_NOTE, metric_lines
from tabgate.reports.figures import GUIDE_LINE, OptionalFigure, add_legend, omitted_panels_note, panel_grid, wrap_label
from tabgate.reports.section import Section
from tabgate.reports.style import line_style
from tabgate.results.reader import ResultReader
from tabgate.results.statuses import INVALID
from tabgate.stats.losses import calibration_bins, forecasts

MAX_PANELS, MIN_ROWS_IN_BIN = 12, 5
ABOUT_CALIBRATION = (
    "Whether a model's probabilities match how often it is right. The figure shows those of class 1, or of the "
    "likeliest of several classes; a calibrated model lies on the dotted line. In the table, lower is better."
)


def calibration_section(entries: Sequence[Entry], stored: ResultReader) -> Section:
    scored = [entry for entry in entries if "brier" in entry.values]
    return Section(
        "calibration",
        "Calibration",
        f"{ABOUT_CALIBRATION} {SHARED_CASES_NOTE}, ± the standard deviation over seeds.",
        metric_lines(scored, {name: METRIC_TITLES[name] for name in ("brier", "log_loss", "ece")}),
        _reliability_diagrams(scored, stored),
        conclusion=_best_at(scored, "brier", stored),
        shareable=True,
    )


def _best_at(entries: Sequence[Entry], metric: str, stored: ResultReader) -> str:
    return build_pivot(entries, ["shots"], ["model"], metric, stored).conclusion if entries else ""


def _reliability_diagrams(entries: Sequence[Entry], stored: ResultReader) -> OptionalFigure:
    """Draw a panel for each table, at the most shots that a language model has, pooling seeds and serializers."""
    usable = group_by_axes((entry for entry in entries if entry.record.soundness != INVALID), "dataset", "setting")
    tables = list(usable.items())[:MAX_PANELS]
    if not tables:
        return None
    figure, panels = panel_grid(len(tables), height=1.5, sharex=True, sharey=True)
    handles = {}
    for panel, ((dataset, _), own) in zip(panels, tables, strict=True):
        shots = list(group_by_axis([entry for entry in own if entry.reads_text] or own, "shots"))[-1]
        for model, each in group_by_axis((entry for entry in own if entry.case.shots == shots), "model").items():
            samples = [sample.take(sample.valid) for sample in (stored.sample(entry.record) for entry in each)]
            forecast, outcome = np.hstack([forecasts(sample) for sample in samples])
            weights = np.concatenate([sample.entry_weights for sample in samples])
            bins = calibration_bins(forecast)
            shown = np.bincount(bins) >= MIN_ROWS_IN_BIN
            totals = np.bincount(bins, weights)[shown]
            x, y = (np.bincount(bins, values * weights)[shown] / totals for values in (forecast, outcome))
            (handles[model],) = panel.plot(x, y, label=model, **line_style(model))
        panel.axline((0, 0), slope=1, **GUIDE_LINE)
        panel.set(title=wrap_label(f"{dataset}, {shots} shots"), xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        panel.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    figure.supxlabel("forecast probability" + omitted_panels_note(len(usable), MAX_PANELS))
    figure.supylabel("how often it came true")
    names = marked_names(entry for _, own in tables for entry in own)
    add_legend(figure, {names[model]: handles[model] for model in sorted(handles)})
    return figure
