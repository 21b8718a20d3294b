"""95% intervals for a metric over the sampling of test rows."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from scipy.special import expit, logit

from tabgate.stats import auc, losses
from tabgate.stats.sample import Floats, Sample, parts_of_mean, resamples, standard_error

Interval = tuple[float, float]

Z = NormalDist().inv_cdf(0.975)


def wilson(share: float, count: float) -> Interval:
    centre = share + Z**2 / (2 * count)
    reach = Z * math.sqrt(share * (1 - share) / count + Z**2 / (4 * count**2))
    return max((centre - reach) / (1 + Z**2 / count), 0.0), min((centre + reach) / (1 + Z**2 / count), 1.0)


def bootstrap(compute: Callable[[Sample], float], sample: Sample) -> Interval:
    values = np.array([compute(sample.take(positions)) for positions in resamples(sample)])
    if not np.isfinite(values).any():
        return math.nan, math.nan
    low, high = np.quantile(values[np.isfinite(values)], [0.025, 0.975])
    return float(low), float(high)


def linearised(parts: Callable[[Sample], Floats], sample: Sample, value: float, least: float = -math.inf) -> Interval:
    reach = Z * standard_error(sample.rows, parts(sample))
    return max(value - reach, least), value + reach


def auc_interval(sample: Sample, value: float) -> Interval:
    """DeLong's, on the logit scale, which keeps it inside 0 to 1."""
    _, first = np.unique(sample.rows, return_index=True)
    rarest = int(np.unique(sample.labels[first], return_counts=True)[1].min())
    # DeLong's variance is zero at a perfect score and unknown for a class of one, neither of which is certainty.
    if value in (0, 1) or rarest < 2:
        return wilson(value, rarest)
    reach = Z * standard_error(sample.rows, auc.influence(sample)) / (value * (1 - value))
    return float(expit(logit(value) - reach)), float(expit(logit(value) + reach))


def share_interval(sample: Sample, value: float, parts: Floats) -> Interval:
    """Wilson's, for as many independent rows as would give this error. A row's repeats never count as more."""
    error = standard_error(sample.rows, parts)
    return wilson(value, value * (1 - value) / error**2 if error > 1e-12 and 0 < value < 1 else sample.n_rows)


def accuracy_interval(sample: Sample, value: float) -> Interval:
    if sample.independent:
        return wilson(value, len(sample))
    return share_interval(sample, value, parts_of_mean(losses.hits(sample)))


def f1_interval(sample: Sample, value: float) -> Interval:
    """Of class 1, F1 is 2J / (1 + J), where J is the share of hits among the rows that are, or are called, class 1."""
    if not (sample.binary and sample.independent):
        return share_interval(sample, value, losses.f1_parts(sample))
    low, high = wilson(value / (2 - value), int(((sample.labels == 1) | (sample.predictions == 1)).sum()))
    return 2 * low / (1 + low), 2 * high / (1 + high)


def rmse_interval(sample: Sample, value: float) -> Interval:
    """On the log scale, since squared errors are skewed."""
    factor = math.exp(Z * standard_error(sample.rows, losses.rmse_parts(sample)) / (value or 1))
    return value / factor, value * factor
