"""The difference between two models in one metric, and its confidence bounds.

Each source of sampling error, such as the test rows or a few seeds, gets its own quantile of Student's t, as in
Banerjee's interval. Welch's joint degrees of freedom would give narrower intervals, and with two or three seeds they
call equal models different too often.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from scipy.special import ndtri, stdtrit

K = TypeVar("K")

# The probability beyond each end of a 95% interval.
TAIL_PROBABILITY = 0.025
# A smaller difference is only rounding.
ROUNDING_TOLERANCE = 1e-12
SMALLEST_P_VALUE = 1e-30


class SamplingError(NamedTuple):
    """The standard error from one source of variation, and its degrees of freedom."""

    size: float
    degrees_of_freedom: float = math.inf

    def half_width(self, level: float) -> float:
        quantile = ndtri(level) if math.isinf(self.degrees_of_freedom) else stdtrit(self.degrees_of_freedom, level)
        return -float(quantile) * self.size


@dataclass(frozen=True)
class Difference:
    """The difference between two values of a metric. In the gate it is a loss, so a gain is negative.

    Attributes:
        size: The observed difference.
        errors: The error from the test rows, and then any from the seeds. With none, the bounds are NaN.
        unseen: How much one more test row could add. An upper bound has to allow for a kind of row that the sample
            happens to lack.
        slack: How much lower and higher `size` could be on these very rows, as when a score is only a bound.

    >>> Difference(0.0, (SamplingError(0.0),), unseen=1 / 30).upper()  # 30 decisions that agree
    0.128...
    """

    size: float
    errors: tuple[SamplingError, ...] = ()
    unseen: float = 0.0
    slack: tuple[float, float] = (0.0, 0.0)

    @property
    def standard_error(self) -> float:
        return math.hypot(*(error.size for error in self.errors)) if self.errors else math.nan

    def upper(self, level: float = TAIL_PROBABILITY) -> float:
        """Return a one-sided upper confidence bound at `level`. It is a score bound, like Wilson's.

        If the truth lies W above the observed size, and rows that each add `unseen` make up that gap, then they add
        W * unseen to the variance. The bound is the W that is just z standard errors away under that variance.
        """
        shift = float(ndtri(level)) ** 2 * self.unseen / 2
        return self.size + self.slack[1] + shift + math.hypot(shift, _half_width(self.errors, level))

    def lower(self, level: float = TAIL_PROBABILITY) -> float:
        """Return a one-sided lower bound. One unseen row is added to the variance, so a few agreeing rows prove
        nothing.
        """
        return self.size - self.slack[0] - self._sampling_half_width(level)

    @property
    def interval(self) -> tuple[float, float]:
        """The two-sided 95% confidence interval."""
        return self.lower(), self.upper()

    @property
    def p_value(self) -> float:
        """Two-sided, for the hypothesis of no difference."""
        from scipy.optimize import brentq  # Slow to import, and most runs need no p-value.

        if not math.isfinite(self.size + self.standard_error + self.unseen):
            return math.nan
        certain = abs(self.size) - self.slack[int(self.size < 0)]

        def excess(log_level: float) -> float:
            return self._sampling_half_width(math.exp(log_level)) - certain

        if certain <= ROUNDING_TOLERANCE or excess(math.log(0.5)) >= 0:
            return 1.0
        if excess(math.log(SMALLEST_P_VALUE)) <= 0:
            return 2 * SMALLEST_P_VALUE
        return 2 * math.exp(brentq(excess, math.log(SMALLEST_P_VALUE), math.log(0.5)))

    def _sampling_half_width(self, level: float) -> float:
        one_more_row = [SamplingError(self.unseen, of_rows.degrees_of_freedom) for of_rows in self.errors[:1]]
        return _half_width([*self.errors, *one_more_row], level)


NO_DIFFERENCE = Difference(0.0, (SamplingError(0.0),))


def _half_width(errors: Sequence[SamplingError], level: float) -> float:
    return math.hypot(*(error.half_width(level) for error in errors)) if errors else math.nan


def holm_correction(p_values: Mapping[K, float]) -> dict[K, float]:
    """Return Holm's adjusted p-values, which control the family-wise error rate."""
    adjusted = {}
    highest = 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, p_values[key] * (len(p_values) - rank))
        adjusted[key] = min(highest, 1.0)
    return adjusted
