"""A straight line through scores from several tables, with an interval from resampling the tables."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from tabgate.study_api.cases import BOOTSTRAP_RESAMPLES, Estimate, Floats

MIN_TABLES = 3


class Trend(NamedTuple):
    """`span` is how far x ranges, so `slope * span` is the whole effect."""

    slope: Estimate
    r: float
    span: float
    tables: int

    def verdict(self, margin: float) -> str:
        if max(abs(self.slope.low), abs(self.slope.high)) * self.span <= margin:
            return "no effect"
        return "rises" if self.slope.low > 0 else "falls" if self.slope.high < 0 else "inconclusive"


def fit_trend(tables: NDArray[Any], x: Floats, y: Floats, within: bool) -> Trend:
    """`within` compares each table only with itself, so that wide tables cannot pass for an effect of width."""
    table_of = np.unique(tables, return_inverse=True)[1]
    count = int(table_of.max()) + 1
    sizes = np.bincount(table_of)
    span = float(np.mean([np.ptp(x[table_of == table]) for table in range(count)]) if within else np.ptp(x))
    if within:
        x, y = (values - (np.bincount(table_of, values) / sizes)[table_of] for values in (x, y))
    sums = np.column_stack([np.bincount(table_of, each) for each in (np.ones(len(x)), x, y, x * x, x * y, y * y)])

    def line(times: NDArray[Any]) -> tuple[Floats, Floats]:
        n, sx, sy, sxx, sxy, syy = (times @ sums).T
        across, both, up = sxx - sx * sx / n, sxy - sx * sy / n, syy - sy * sy / n
        across, up = (np.where(spread > 1e-9, spread, np.nan) for spread in (across, up))
        return both / across, both / np.sqrt(across * up)

    (slope,), (r,) = line(np.ones((1, count)))
    drawn = line(np.random.RandomState(0).multinomial(count, np.full(count, 1 / count), BOOTSTRAP_RESAMPLES))[0]
    drawn = drawn[np.isfinite(drawn)]
    error = drawn.std() * math.sqrt(count / max(count - 1, 1)) if len(drawn) else math.nan
    return Trend(_with_interval(round(float(slope), 12) + 0.0, round(float(error), 12), count), float(r), span, count)


def mean_over_tables(values: Floats) -> Estimate:
    error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return _with_interval(float(values.mean()), float(error), len(values))


def _with_interval(value: float, error: float, tables: int) -> Estimate:
    """By Student's t, since the percentiles of a bootstrap are too narrow for a dozen tables."""
    half_width = float(stdtrit(tables - 1, 0.975)) * error if tables >= MIN_TABLES else math.nan
    return Estimate(value, value - half_width, value + half_width)
