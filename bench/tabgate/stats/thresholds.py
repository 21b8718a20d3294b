"""Chooses the threshold that meets a goal on a sample of validation rows."""

import numpy as np

from tabgate.stats.curve_metrics import ROUNDING
from tabgate.stats.curves import Curve
from tabgate.stats.sample import Sample


def choose_threshold(sample: Sample, goal: str) -> float | None:
    """Return the lowest score that is to count as positive, or None if no threshold meets the goal.

    `goal` is `f1`, `cost`, or `precision`, `recall` or `fpr` with a value, as in `precision@0.9`. Of thresholds that
    are equally good, it takes the highest.
    """
    curve = Curve.of_binary(sample)
    kind, _, text = goal.partition("@")
    if kind == "cost":
        assert sample.costs is not None
        costs = curve.mean_cost(sample.costs)
        return float(curve.thresholds[costs.argmin()]) if costs.min() < sample.mean(sample.costs[:, 0]) else np.inf
    if kind == "f1":
        f1 = curve.true_positives / (curve.selected + curve.true_positives[-1])
        return float(curve.thresholds[f1.argmax()])
    if kind == "recall":
        return float(curve.thresholds[np.argmax(curve.recall >= float(text) - ROUNDING)])

    room = curve.precision - float(text) if kind == "precision" else float(text) - curve.false_positive_rate
    recall = np.where(room >= -ROUNDING, curve.recall, 0)
    return float(curve.thresholds[recall.argmax()]) if recall.any() else None
