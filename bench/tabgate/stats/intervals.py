"""95% confidence intervals over the sampling of test rows: the general methods, and those of the usual metrics."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from tabgate.stats import losses, roc_auc
from tabgate.stats.sample import Z_95, Floats, Sample, bootstrap_resamples, influence_on_mean

Interval = tuple[float, float]

# Chosen so that log-normal errors on 48 rows are covered 9 times in 10. perf/gate.py measures that.
UNSEEN_LOSS_FACTOR = 8
MAX_LOG_HALF_WIDTH = 50
RARE_SHARE = 0.1
# By the rule of three, a kind of row that n rows lack may still make up 3/n of all rows. A regression's interval allows
# for that many errors of this many times the typical size.
RULE_OF_THREE = 3
UNSEEN_ERROR_FACTOR = 10


def wilson_interval(share: float, count: float, z: float = Z_95) -> Interval:
    centre = share + z**2 / (2 * count)
    half_width = z * math.sqrt(max(share * (1 - share), 0) / count + z**2 / (4 * count**2))
    scale = 1 + z**2 / count
    return max((centre - half_width) / scale, 0.0), min((centre + half_width) / scale, 1.0)


def bootstrap_interval(compute: Callable[[Sample], float], sample: Sample, value: float) -> Interval:
    values = np.array([compute(sample.take(positions)) for positions in bootstrap_resamples(sample)])
    values = values[np.isfinite(values)]
    if not len(values):
        return math.nan, math.nan
    low, high = np.quantile(values, [0.025, 0.975]).tolist()
    units = sample.units
    if units.grouped:
        # Resamples of a few groups vary too little.
        half_width = units.quantile * float(values.std()) * (1 + 1 / units.degrees_of_freedom)
        return min(low, value - half_width), max(high, value + half_width)
    return low, high


def half_width_of(sample: Sample, influence: Floats) -> float:
    """Return the half-width of a 95% interval, from each entry's influence."""
    return sample.units.quantile * sample.units.standard_error(influence)


def delta_method_interval(influence: Callable[[Sample], Floats], sample: Sample, value: float) -> Interval:
    half_width = half_width_of(sample, influence(sample))
    return value - half_width, value + half_width


def auc_interval(sample: Sample, value: float) -> Interval:
    """DeLong's interval on the logit scale, which keeps it between 0 and 1."""
    counts = units_by_class(sample)
    rarest = min(counts)
    # DeLong's variance is zero at a perfect score and unknown for a class of one, neither of which is certainty.
    if not 0 < value < 1 or rarest < 2:
        return wilson_interval(value, rarest)
    half_width = half_width_of(sample, roc_auc.influence(sample))
    low, high = expit(logit(value) + np.array([-1, 1]) * half_width / (value * (1 - value)))
    # A rare class may lack its badly ranked members, so the lower end also reaches the score bound for one of them.
    down = Z_95**2 / 2 * value / (2 * rarest)
    low = (
        min(low, value - down - math.hypot(down, half_width))
        if rarest < RARE_SHARE * sum(counts) and sample.binary
        else low
    )
    return max(float(low), 0.0), float(high)


def units_by_class(sample: Sample) -> list[float]:
    """Count the independent units (rows or groups) of each class that occurs."""
    return [sample.effective_units(sample.labels == label) for label in np.flatnonzero(np.bincount(sample.labels))]


def proportion_interval(sample: Sample, value: float, influence: Floats, most: float | None = None) -> Interval:
    """Wilson's interval at the effective sample size that the influences imply, which is `most` at most."""
    error = half_width_of(sample, influence) / Z_95
    if most is None and sample.weights is not None:
        most = sample.effective_units()
    if not (error > 1e-12 and 0 < value < 1):
        return wilson_interval(value, most or sample.units.count)
    return wilson_interval(value, min(value * (1 - value) / error**2, most or math.inf))


def accuracy_interval(sample: Sample, value: float) -> Interval:
    if sample.independent:
        return wilson_interval(value, len(sample))
    return proportion_interval(sample, value, influence_on_mean(losses.is_correct(sample), sample.weights))


def balanced_accuracy_interval(sample: Sample, value: float) -> Interval:
    """Combine the classes' Wilson intervals by Zou and Donner's method of variance estimates recovery (MOVER)."""
    classes = [sample.take(sample.labels == label) for label in np.unique(sample.labels)]
    recalls = np.array([each.mean(losses.is_correct(each)) for each in classes])
    ends = np.array([accuracy_interval(each, recall) for each, recall in zip(classes, recalls, strict=True)])
    down, up = np.linalg.norm(ends - recalls[:, None], axis=0) / len(classes)
    if sample.units.grouped:
        # The classes share their groups, so their errors need not cancel.
        over_groups = half_width_of(sample, losses.balanced_accuracy_influence(sample))
        down, up = max(down, over_groups), max(up, over_groups)
    return max(value - float(down), 0.0), min(value + float(up), 1.0)


def f1_interval(sample: Sample, value: float) -> Interval:
    """Wilson's interval for the Jaccard index J of class 1, mapped through F1 = 2J / (1 + J)."""
    if not sample.binary or (sample.weights is None and not sample.independent):
        return proportion_interval(sample, value, losses.f1_influence(sample))
    jaccard = value / (2 - value)
    involved = sample.effective_units((sample.labels == 1) | (sample.predictions == 1))
    if sample.independent:
        low, high = wilson_interval(jaccard, involved)
    else:
        low, high = proportion_interval(sample, jaccard, losses.f1_influence(sample) * 2 / (2 - value) ** 2, involved)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def mean_loss_interval(sample: Sample, loss: Floats, unseen_loss: float = 0.0) -> Interval:
    """An interval on the log scale for the mean of a loss that is never negative.

    Losses are skewed, and most samples hold too few of the large ones, so the upper end allows for one more test row.
    The more of the variance the worst row has, the further beyond it the added one lies. It also allows for a kind of
    row that the sample lacks, whose loss is `unseen_loss` times the mean.
    """
    value = sample.mean(loss)
    weighted = loss if sample.weights is None else loss * sample.weights
    counts = np.bincount(sample.rows)
    of_rows = np.bincount(sample.rows, weights=weighted)[counts > 0] / counts[counts > 0]
    if not value or len(of_rows) < 2:
        return math.nan, math.nan
    # As multiples of their mean, so that a wild loss can be squared.
    relative = of_rows / of_rows.mean()
    worst = float(relative.max())
    squares = float(np.square(relative - 1).sum())
    share = (worst - 1) ** 2 / squares if squares > 1e-12 else 0.0
    with_one_more = np.append(relative, worst * (1 + UNSEEN_LOSS_FACTOR * share))
    down, up = _log_half_width(relative), _log_half_width(with_one_more)
    if sample.units.grouped or sample.weights is not None:
        half_width = half_width_of(sample, influence_on_mean(loss / value, sample.weights))
        over_units = math.exp(min(half_width, MAX_LOG_HALF_WIDTH))
        down = max(down, over_units) if sample.weights is None else over_units
        up = max(up, over_units)
    with_unseen_rows = down + RULE_OF_THREE * unseen_loss / sample.effective_units()
    return value / down, value * max(float(with_one_more.mean()) * up, with_unseen_rows)


def _log_half_width(values: Floats) -> float:
    return math.exp(Z_95 * float(values.std(ddof=1) / values.mean()) / math.sqrt(len(values)))


def rmse_interval(sample: Sample, value: float) -> Interval:
    low, high = mean_loss_interval(sample, losses.squared_errors(sample), UNSEEN_ERROR_FACTOR**2)
    return math.sqrt(low), math.sqrt(high)


def brier_interval(sample: Sample, value: float) -> Interval:
    low, high = mean_loss_interval(sample, losses.brier_losses(sample))
    return low, min(high, 1.0 if sample.binary else 2.0)


def log_loss_interval(sample: Sample, value: float) -> Interval:
    return mean_loss_interval(sample, losses.log_losses(sample))


def clipped_log_loss_interval(sample: Sample, value: float) -> Interval:
    low, high = mean_loss_interval(sample, losses.clipped_log_losses(sample))
    return low, min(high, -math.log(losses.MIN_PROBABILITY))


def ece_bias(sample: Sample) -> float:
    """Return the expected ECE of a perfectly calibrated model on this many rows."""
    forecast, outcome = losses.forecasts(sample)
    bins = losses.calibration_bins(forecast)
    weights = sample.entry_weights
    gaps = (forecast - outcome) * weights / weights.sum()
    errors = [sample.units.standard_error(gaps * (bins == each)) for each in np.unique(bins)]
    return math.sqrt(2 / math.pi) * sum(errors)


def ece_interval(sample: Sample, value: float) -> Interval:
    half_width = half_width_of(sample, influence_on_mean(losses.calibration_gaps(sample), sample.weights))
    # A confident model with no mistake in these rows has next to no variance, yet may make one in the next.
    half_width = max(half_width, 3 / sample.n_rows)
    return max(value - ece_bias(sample) - half_width, 0.0), min(value + half_width, 1.0)
