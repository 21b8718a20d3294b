"""95% intervals for a metric over the sampling of test rows."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from tabgate.stats import auc, losses
from tabgate.stats.sample import Floats, Sample, Z, count_rows, influence_on_mean, resamples

Interval = tuple[float, float]

# Chosen so that log-normal errors on 48 rows are covered 9 times in 10. perf/gate.py measures that.
UNSEEN_LOSS = 8
WIDEST_LOG_REACH = 50


def wilson(share: float, count: float) -> Interval:
    centre = share + Z**2 / (2 * count)
    reach = Z * math.sqrt(share * (1 - share) / count + Z**2 / (4 * count**2))
    return max((centre - reach) / (1 + Z**2 / count), 0.0), min((centre + reach) / (1 + Z**2 / count), 1.0)


def bootstrap(compute: Callable[[Sample], float], sample: Sample, value: float) -> Interval:
    values = np.array([compute(sample.take(positions)) for positions in resamples(sample)])
    values = values[np.isfinite(values)]
    if not len(values):
        return math.nan, math.nan
    low, high = np.quantile(values, [0.025, 0.975]).tolist()
    units = sample.units
    if units.grouped:
        # Resamples of a few groups vary too little.
        reach = units.quantile * float(values.std()) * (1 + 1 / units.freedom)
        return min(low, value - reach), max(high, value + reach)
    return low, high


def reach_of(sample: Sample, influence: Floats) -> float:
    """How far a 95% interval reaches to either side."""
    return sample.units.quantile * sample.units.standard_error(influence)


def linearised(influence: Callable[[Sample], Floats], sample: Sample, value: float) -> Interval:
    reach = reach_of(sample, influence(sample))
    return value - reach, value + reach


def auc_interval(sample: Sample, value: float) -> Interval:
    """DeLong's, on the logit scale, which keeps it inside 0 to 1."""
    rarest = min(units_by_class(sample))
    # DeLong's variance is zero at a perfect score and unknown for a class of one, neither of which is certainty.
    if value in (0, 1) or rarest < 2:
        return wilson(value, rarest)
    reach = reach_of(sample, auc.influence(sample)) / (value * (1 - value))
    return float(expit(logit(value) - reach)), float(expit(logit(value) + reach))


def units_by_class(sample: Sample) -> list[int]:
    """For each class that is among the labels, how many independent units have it."""
    numbers = sample.units.numbers
    return [count_rows(numbers[sample.labels == label]) for label in np.flatnonzero(np.bincount(sample.labels))]


def share_interval(sample: Sample, value: float, influence: Floats) -> Interval:
    """Wilson's, for as many independent rows as would give this error. A row's repeats never count as more."""
    error = reach_of(sample, influence) / Z
    return wilson(value, value * (1 - value) / error**2 if error > 1e-12 and 0 < value < 1 else sample.units.count)


def accuracy_interval(sample: Sample, value: float) -> Interval:
    if sample.independent:
        return wilson(value, len(sample))
    return share_interval(sample, value, influence_on_mean(losses.hits(sample)))


def balanced_accuracy_interval(sample: Sample, value: float) -> Interval:
    """From each class's Wilson interval, joined as in Zou and Donner's method of variance estimates recovery."""
    classes = [sample.take(sample.labels == label) for label in np.unique(sample.labels)]
    recalls = np.array([losses.hits(each).mean() for each in classes])
    ends = np.array([accuracy_interval(each, recall) for each, recall in zip(classes, recalls, strict=True)])
    down, up = np.linalg.norm(ends - recalls[:, None], axis=0) / len(classes)
    if sample.units.grouped:
        # The classes share their groups, so their errors need not cancel.
        over_groups = reach_of(sample, losses.balanced_accuracy_influence(sample))
        down, up = max(down, over_groups), max(up, over_groups)
    return max(value - float(down), 0.0), min(value + float(up), 1.0)


def f1_interval(sample: Sample, value: float) -> Interval:
    """Of class 1, F1 is 2J / (1 + J), where J is the share of hits among the rows that are, or are called, class 1."""
    if not (sample.binary and sample.independent):
        return share_interval(sample, value, losses.f1_influence(sample))
    low, high = wilson(value / (2 - value), int(((sample.labels == 1) | (sample.predictions == 1)).sum()))
    return 2 * low / (1 + low), 2 * high / (1 + high)


def mean_loss_interval(sample: Sample, loss: Floats) -> Interval:
    """For the mean of a loss that is never negative, on the log scale.

    Losses are skewed, and most samples hold too few of the large ones, so the upper end allows for one more test row.
    The more of the variance the worst row has, the further beyond it the added one lies.
    """
    counts = np.bincount(sample.rows)
    of_rows = np.bincount(sample.rows, weights=loss)[counts > 0] / counts[counts > 0]
    value = float(loss.mean())
    if not value or len(of_rows) < 2:
        return math.nan, math.nan
    # As multiples of their mean, so that a wild loss can be squared.
    relative = of_rows / of_rows.mean()
    worst = float(relative.max())
    squares = float(np.square(relative - 1).sum())
    share = (worst - 1) ** 2 / squares if squares > 1e-12 else 0.0
    with_one_more = np.append(relative, worst * (1 + UNSEEN_LOSS * share))
    down, up = _log_reach(relative), _log_reach(with_one_more)
    if sample.units.grouped:
        over_groups = math.exp(min(reach_of(sample, influence_on_mean(loss / value)), WIDEST_LOG_REACH))
        down, up = max(down, over_groups), max(up, over_groups)
    return value / down, value * float(with_one_more.mean()) * up


def _log_reach(values: Floats) -> float:
    return math.exp(Z * float(values.std(ddof=1) / values.mean()) / math.sqrt(len(values)))


def rmse_interval(sample: Sample, value: float) -> Interval:
    low, high = mean_loss_interval(sample, losses.squared_errors(sample))
    return math.sqrt(low), math.sqrt(high)


def brier_interval(sample: Sample, value: float) -> Interval:
    low, high = mean_loss_interval(sample, losses.brier_losses(sample))
    return low, min(high, 1.0 if sample.binary else 2.0)


def log_loss_interval(sample: Sample, value: float) -> Interval:
    return mean_loss_interval(sample, losses.log_losses(sample))


def clipped_log_loss_interval(sample: Sample, value: float) -> Interval:
    low, high = mean_loss_interval(sample, losses.clipped_log_losses(sample))
    return low, min(high, -math.log(losses.LEAST_PROBABILITY))


def ece_bias(sample: Sample) -> float:
    """Chance alone opens a gap in every bin. This is the mean size of those gaps."""
    forecast, outcome = losses.forecasts(sample)
    bins = losses.bins_of(forecast)
    gaps = (forecast - outcome) / len(sample)
    errors = [sample.units.standard_error(gaps * (bins == each)) for each in np.unique(bins)]
    return math.sqrt(2 / math.pi) * sum(errors)


def ece_interval(sample: Sample, value: float) -> Interval:
    reach = reach_of(sample, influence_on_mean(losses.calibration_gaps(sample)))
    # A confident model with no mistake in these rows has next to no variance, yet may make one in the next.
    reach = max(reach, 3 / sample.n_rows)
    return max(value - ece_bias(sample) - reach, 0.0), min(value + reach, 1.0)
