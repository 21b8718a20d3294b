"""MAE, MAPE, pinball loss and R², as scikit-learn defines them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tabgate.stats import intervals, losses
from tabgate.stats.metric import REGRESSION, Metric, mean_of
from tabgate.stats.sample import Floats, Sample, influence_on_mean


def absolute_errors(sample: Sample) -> Floats:
    errors: Floats = np.abs(sample.predictions - sample.labels)
    return errors


def _relative_errors(sample: Sample) -> Floats:
    errors: Floats = absolute_errors(sample) / np.maximum(np.abs(sample.labels), np.finfo(np.float64).eps)
    return errors


def _mean_error(errors: Callable[[Sample], Floats]) -> Metric:
    def interval(sample: Sample, value: float) -> intervals.Interval:
        return intervals.mean_loss_interval(sample, errors(sample), intervals.UNSEEN_ERROR_FACTOR)

    return replace(
        mean_of(errors),
        tasks=REGRESSION,
        higher_is_better=False,
        interval=interval,
        bounded=False,
        margin=0.1,
        correlation=0.78,
        limits=(0.0, math.inf),
    )


def pinball(quantile: float) -> Metric:
    def errors(sample: Sample) -> Floats:
        shortfall = sample.labels - sample.predictions
        pinball_losses: Floats = np.maximum(quantile * shortfall, (quantile - 1) * shortfall)
        return pinball_losses

    return _mean_error(errors)


def _deviations(sample: Sample) -> Floats:
    """Return each label's squared distance from their mean."""
    deviations: Floats = np.square(sample.labels - sample.mean(sample.labels))
    return deviations


def r2(sample: Sample) -> float:
    if not np.ptp(sample.labels):
        return math.nan
    return 1 - sample.mean(losses.squared_errors(sample)) / sample.mean(_deviations(sample))


def r2_influence(sample: Sample) -> Floats:
    deviations = _deviations(sample)
    excess = losses.squared_errors(sample) - (1 - r2(sample)) * deviations
    return -influence_on_mean(excess, sample.weights) / sample.mean(deviations)


def r2_interval(sample: Sample, value: float) -> intervals.Interval:
    """On the log scale of 1 - R². It combines the interval of the squared error with that of the labels' variance."""
    error = losses.rmse(sample)
    if not error:
        return math.nan, math.nan
    deviations = _deviations(sample)
    variance = sample.mean(deviations)
    least_error, most_error = intervals.rmse_interval(sample, error)
    least_variance, most_variance = intervals.mean_loss_interval(sample, deviations)
    down = math.hypot(2 * math.log(least_error / error), math.log(most_variance / variance))
    up = math.hypot(2 * math.log(most_error / error), math.log(least_variance / variance))
    return 1 - (1 - value) * math.exp(up), 1 - (1 - value) * math.exp(-down)


MAE = _mean_error(absolute_errors)
MAPE = _mean_error(_relative_errors)
R2 = Metric(
    r2, REGRESSION, interval=r2_interval, influence=r2_influence, margin=0.05, correlation=0.81, limits=(-math.inf, 1.0)
)
