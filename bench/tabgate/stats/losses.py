"""The metrics other than ROC-AUC: each row's loss, and its influence on the metric."""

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
    gaps = probabilities(sample)
    gaps[np.arange(len(sample)), sample.labels] -= 1
    losses: Floats = np.square(gaps).sum(axis=1) / (2 if sample.binary else 1)
    return losses


def log_losses(sample: Sample) -> Floats:
    given = probabilities(sample)[np.arange(len(sample)), sample.labels]
    losses: Floats = -np.log(np.maximum(given, np.finfo(np.float64).eps))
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
    over = np.bincount(bins, weights=forecast - outcome) >= 0
    return np.where(over[bins], forecast - outcome, outcome - forecast)


def rmse(sample: Sample) -> float:
    return float(np.sqrt(squared_errors(sample).mean()))


def rmse_influence(sample: Sample) -> Floats:
    return influence_on_mean(squared_errors(sample)) / (2 * rmse(sample) or 1)


def _recalls(sample: Sample) -> tuple[Floats, NDArray[np.int64]]:
    """Return each class's recall and its number of entries."""
    counts = np.bincount(sample.labels)
    return np.bincount(sample.labels, weights=is_correct(sample)) / np.maximum(counts, 1), counts


def balanced_accuracy(sample: Sample) -> float:
    recalls, counts = _recalls(sample)
    return float(recalls[counts > 0].mean()) if np.count_nonzero(counts) > 1 else math.nan


def balanced_accuracy_influence(sample: Sample) -> Floats:
    recalls, counts = _recalls(sample)
    scale = np.sqrt(np.maximum(counts * (counts - 1), 1)) * np.count_nonzero(counts)
    influence: Floats = (is_correct(sample) - recalls[sample.labels]) / scale[sample.labels]
    return influence


def _f1_counts(sample: Sample) -> tuple[NDArray[np.int64], Floats, Floats]:
    """Return the predictions, each class's F1, and each class's weight. With two classes, only class 1 has weight."""
    predictions = sample.predictions.astype(np.int64)
    classes = max(sample.labels.max(), predictions.max(), 1) + 1
    right = np.bincount(sample.labels[sample.labels == predictions], minlength=classes)
    involved = np.bincount(sample.labels, minlength=classes) + np.bincount(predictions, minlength=classes)
    counted = (involved > 0) & (np.arange(classes) == 1 if sample.binary else True)
    return predictions, 2 * right / np.maximum(involved, 1), counted / np.maximum(involved, 1) / max(counted.sum(), 1)


def f1(sample: Sample) -> float:
    _, scores, weights = _f1_counts(sample)
    return float(scores[weights > 0].mean()) if weights.any() else math.nan


def f1_influence(sample: Sample) -> Floats:
    predictions, scores, weights = _f1_counts(sample)
    costs = scores * weights
    influence: Floats = 2 * is_correct(sample) * weights[sample.labels] - costs[sample.labels] - costs[predictions]
    return influence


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
