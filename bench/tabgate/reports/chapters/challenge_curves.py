"""The precision-recall and cost curves of a champion and a challenger."""

from typing import Any

import numpy as np

from tabgate.reports.figures import GUIDE_LINE, add_legend, new_figure
from tabgate.reports.section import Section
from tabgate.stats import decision_metrics
from tabgate.stats.curves import Curve
from tabgate.stats.sample import Floats, Sample

STYLES: dict[str, dict[str, Any]] = {
    "champion": {"color": "#0072b2", "linestyle": "--"},
    "challenger": {"color": "#d55e00", "linestyle": "-"},
}
MOST_POINTS = 1000
MARKS = "A dot marks the model's own decisions."


def curve_sections(old: Sample, new: Sample) -> list[Section]:
    """Return one figure with both kinds of curve, if there are two classes and a model has scores."""
    samples = {name: sample.take(sample.valid) for name, sample in zip(STYLES, (old, new), strict=True)}
    if not new.binary or not all(len(sample) and np.ptp(sample.labels) for sample in samples.values()):
        return []
    figure, ((left, right),) = new_figure(1, 2, height=2.4, width=6.9)
    handles = {}
    for name, sample in samples.items():
        style = STYLES[name]
        precision, recall = (each.value(sample) for each in (decision_metrics.PRECISION, decision_metrics.RECALL))
        (handles[name],) = left.plot(recall, precision, marker="o", markersize=5, **style)
        costs = _costs(sample)
        decided = sample.mean(costs[np.arange(len(sample)), sample.predictions.astype(int)])
        right.plot(sample.mean(sample.predictions), decided, marker="o", markersize=5, **style)
        if sample.has_scores:
            curve = Curve.of_binary(sample)
            shown = _thinned(curve)
            left.plot(np.r_[0, curve.recall[shown]], curve.precision[np.r_[0, shown]], drawstyle="steps-pre", **style)
            right.plot(curve.selected[shown] / curve.selected[-1], curve.mean_cost(costs)[shown], **style)

    sample = samples["challenger"]
    if_none = sample.mean(_costs(sample)[:, 0])
    left.axhline(sample.mean(sample.labels), **GUIDE_LINE)
    left.set(title="Precision and recall", xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    right.axhline(if_none, **GUIDE_LINE)
    right.set(title="Cost at each threshold", xlabel="share of rows decided as positive", xscale="log")
    right.set(ylabel="mean cost of a row" if sample.costs is not None else "mistakes for each row")
    highest = max(2 * if_none, *(1.2 * line.get_ydata()[0] for line in right.lines if len(line.get_ydata()) == 1))
    right.set_ylim(0, min(right.get_ylim()[1], highest) or 1)
    right.set_xlim(max(sample.mean(sample.labels) / 30, 1 / len(sample)), 1)
    right.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    add_legend(figure, handles)

    about = f"{MARKS} The dotted lines are the share of positives, and the cost of deciding that no row is positive."
    if sample.costs is None:
        about += " No costs are declared, so each mistake costs 1."
    return [Section("curves", "Curves", about, figure=figure)]


def _costs(sample: Sample) -> Floats:
    if sample.costs is not None:
        return sample.costs
    return np.column_stack([sample.labels, 1 - sample.labels]).astype(np.float64)


def _thinned(curve: Curve) -> Any:
    """Return enough points to draw it: evenly spread in recall, and on the log scale of the rank."""
    by_recall = np.searchsorted(curve.recall, np.linspace(0, 1, MOST_POINTS))
    by_rank = np.geomspace(1, len(curve.thresholds), MOST_POINTS).round().astype(int) - 1
    return np.union1d(by_recall, by_rank).clip(max=len(curve.thresholds) - 1)
