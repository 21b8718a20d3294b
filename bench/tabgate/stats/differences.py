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

# Of each end of a 95% interval.
TAIL = 0.025
# A smaller difference is only rounding.
LEAST_SIZE = 1e-12
SMALLEST_P_VALUE = 1e-30


class SamplingError(NamedTuple):
    """The standard error from one source, and the degrees of freedom that it is known with."""

    size: float
    freedom: float = math.inf

    def half_width(self, level: float) -> float:
        quantile = ndtri(level) if math.isinf(self.freedom) else stdtrit(self.freedom, level)
        return -float(quantile) * self.size


@dataclass(frozen=True)
class Difference:
    """One value less another. In the gate it is a loss, so that a gain is negative.

    Attributes:
        size: As observed.
        errors: That of the test rows, and then that of the seeds. With none, all but the size is NaN.
        unseen: How much one more test row could add. A claim that the size is small has to allow for rows of a kind
            that the sample happens to lack.
        doubt: How much lower and higher the size could be on these very rows, as when a score is only a bound.

    >>> Difference(0.0, (SamplingError(0.0),), unseen=1 / 30).upper()  # 30 decisions that agree
    0.128...
    """

    size: float
    errors: tuple[SamplingError, ...] = ()
    unseen: float = 0.0
    doubt: tuple[float, float] = (0.0, 0.0)

    @property
    def standard_error(self) -> float:
        return math.hypot(*(error.size for error in self.errors)) if self.errors else math.nan

    def upper(self, level: float = TAIL) -> float:
        """A score bound, like Wilson's. The true difference is over it with a probability of `level` at most.

        If the truth lies W above the observed size, and rows that each add `unseen` make up that gap, then they add
        W * unseen to the variance. The bound is the W that is just z standard errors away under that variance.
        """
        shift = float(ndtri(level)) ** 2 * self.unseen / 2
        return self.size + self.doubt[1] + shift + math.hypot(shift, _half_width(self.errors, level))

    def lower(self, level: float = TAIL) -> float:
        """One more row enters the variance, so that a few rows that all agree prove nothing."""
        return self.size - self.doubt[0] - self._chance(level)

    @property
    def interval(self) -> tuple[float, float]:
        """At 95%."""
        return self.lower(), self.upper()

    @property
    def p_value(self) -> float:
        """Two-sided, for the hypothesis of no difference."""
        from scipy.optimize import brentq  # Slow to import, and most runs need no p-value.

        if not math.isfinite(self.size + self.standard_error + self.unseen):
            return math.nan
        certain = abs(self.size) - self.doubt[int(self.size < 0)]

        def excess(log_level: float) -> float:
            return self._chance(math.exp(log_level)) - certain

        if certain <= LEAST_SIZE or excess(math.log(0.5)) >= 0:
            return 1.0
        if excess(math.log(SMALLEST_P_VALUE)) <= 0:
            return 2 * SMALLEST_P_VALUE
        return 2 * math.exp(brentq(excess, math.log(SMALLEST_P_VALUE), math.log(0.5)))

    def _chance(self, level: float) -> float:
        one_more_row = [SamplingError(self.unseen, of_rows.freedom) for of_rows in self.errors[:1]]
        return _half_width([*self.errors, *one_more_row], level)


NO_DIFFERENCE = Difference(0.0, (SamplingError(0.0),))


def _half_width(errors: Sequence[SamplingError], level: float) -> float:
    return math.hypot(*(error.half_width(level) for error in errors)) if errors else math.nan


def holm(p_values: Mapping[K, float]) -> dict[K, float]:
    """Holm's correction. With it, the chance of any false finding among these tests is at most their level."""
    adjusted = {}
    highest = 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, p_values[key] * (len(p_values) - rank))
        adjusted[key] = min(highest, 1.0)
    return adjusted
