"""Accuracy, F1, RMSE, the calibration metrics and Δ: each row's loss, and its influence on the metric."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from tabgate.stats.sample import Floats, Sample, influence_on_mean

BINS = 10
MIN_PROBABILITY = 0.001
# Relative to the largest label. An error below this is rounding, and dividing by it would mean nothing.
ZERO_TOLERANCE = 1e-10


def is_correct(sample: Sample) -> Floats:
    right: Floats = (sample.predictions == sample.labels).astype(np.float64)
    return right


def squared_errors(sample: Sample) -> Floats:
    errors: Floats = np.square(sample.predictions - sample.labels)
    return errors


def probabilities(sample: Sample) -> Floats:
    """Return the predicted probabilities, with a column for each class."""
    assert sample.scores is not None
    shares = expit(np.column_stack([-sample.scores, sample.scores]) if sample.binary else sample.scores)
    normalised: Floats = shares / shares.sum(axis=1, keepdims=True)
    return normalised


def brier_losses(sample: Sample) -> Floats:
    """Return each row's Brier loss: 0 to 1 for two classes, and 0 to 2 for more, as in scikit-learn."""
    if sample.binary:
        return np.square(1 - probability_of_label(sample))
    gaps = probabilities(sample)
    gaps[np.arange(len(sample)), sample.labels] -= 1
    losses: Floats = np.square(gaps).sum(axis=1)
    return losses


def probability_of_label(sample: Sample) -> Floats:
    assert sample.scores is not None
    if sample.binary:
        given: Floats = expit(np.where(sample.labels == 1, sample.scores, -sample.scores))
        return given
    return np.take_along_axis(probabilities(sample), sample.labels[:, None], axis=1)[:, 0]


def log_losses(sample: Sample) -> Floats:
    losses: Floats = -np.log(np.maximum(probability_of_label(sample), np.finfo(np.float64).eps))
    return losses


def clipped_log_losses(sample: Sample) -> Floats:
    """Return each row's log loss, capped at 6.9, so that one probability of zero cannot dominate the mean."""
    losses: Floats = np.minimum(log_losses(sample), -math.log(MIN_PROBABILITY))
    return losses


def forecasts(sample: Sample) -> tuple[Floats, Floats]:
    """The probability of class 1, or of the likeliest of several classes, and whether that class came true."""
    shares = probabilities(sample)
    chosen = np.ones(len(sample), dtype=int) if sample.binary else shares.argmax(axis=1)
    return shares[np.arange(len(sample)), chosen], (sample.labels == chosen).astype(np.float64)


def calibration_bins(forecast: Floats) -> NDArray[np.int64]:
    return np.minimum((forecast * BINS).astype(np.int64), BINS - 1)


def calibration_gaps(sample: Sample) -> Floats:
    """Return forecast minus outcome, with the sign of its bin's total. Their mean is the expected calibration error."""
    forecast, outcome = forecasts(sample)
    bins = calibration_bins(forecast)
    over = np.bincount(bins, weights=(forecast - outcome) * sample.entry_weights) >= 0
    return np.where(over[bins], forecast - outcome, outcome - forecast)


def rmse(sample: Sample) -> float:
    return math.sqrt(sample.mean(squared_errors(sample)))


def rmse_influence(sample: Sample) -> Floats:
    return influence_on_mean(squared_errors(sample), sample.weights) / (2 * rmse(sample) or 1)


def _recalls(sample: Sample) -> tuple[Floats, Floats]:
    """Return each class's recall and its total weight."""
    weights = sample.entry_weights
    totals = np.bincount(sample.labels, weights).astype(np.float64)
    return np.bincount(sample.labels, weights * is_correct(sample)) / np.where(totals, totals, 1), totals


def balanced_accuracy(sample: Sample) -> float:
    recalls, totals = _recalls(sample)
    return float(recalls[totals > 0].mean()) if np.count_nonzero(totals) > 1 else math.nan


def balanced_accuracy_influence(sample: Sample) -> Floats:
    recalls, totals = _recalls(sample)
    counts = np.maximum(np.bincount(sample.labels), 1)
    scale = totals * np.sqrt(np.maximum(counts - 1, 1) / counts) * np.count_nonzero(totals)
    influence: Floats = sample.entry_weights * (is_correct(sample) - recalls[sample.labels]) / scale[sample.labels]
    return influence


def _f1_counts(sample: Sample) -> tuple[NDArray[np.int64], Floats, Floats]:
    """Return the predictions, each class's F1, and each class's weight. With two classes, only class 1 has weight."""
    predictions = sample.predictions.astype(np.int64)
    classes = max(sample.labels.max(), predictions.max(), 1) + 1
    weights = sample.entry_weights
    right = np.bincount(sample.labels, weights * is_correct(sample), classes)
    involved = np.bincount(sample.labels, weights, classes) + np.bincount(predictions, weights, classes)
    counted = (involved > 0) & (np.arange(classes) == 1 if sample.binary else True)
    involved = np.where(involved, involved, 1)
    return predictions, 2 * right / involved, counted / involved / max(counted.sum(), 1)


def f1(sample: Sample) -> float:
    _, scores, weights = _f1_counts(sample)
    return float(scores[weights > 0].mean()) if weights.any() else math.nan


def f1_influence(sample: Sample) -> Floats:
    predictions, scores, weights = _f1_counts(sample)
    costs = scores * weights
    influence: Floats = 2 * is_correct(sample) * weights[sample.labels] - costs[sample.labels] - costs[predictions]
    return influence * sample.entry_weights


def _intact(compute: Callable[[Sample], float], sample: Sample) -> float:
    assert sample.intact is not None
    value = compute(sample.intact)
    return 0.0 if abs(value) <= ZERO_TOLERANCE * np.abs(sample.labels).max() else value


def relative_change(compute: Callable[[Sample], float], sample: Sample) -> float:
    """Return (shifted - intact) / intact, or NaN if the intact value is zero."""
    intact = _intact(compute, sample)
    return (compute(sample) - intact) / intact if intact else math.nan


def relative_change_influence(
    compute: Callable[[Sample], float], influence: Callable[[Sample], Floats], sample: Sample
) -> Floats:
    """Return the influences by the delta method. Both values come from the same rows, so they are paired."""
    assert sample.intact is not None
    intact = _intact(compute, sample)
    if not intact:
        return np.zeros(len(sample))
    return (influence(sample) - compute(sample) / intact * influence(sample.intact)) / intact
