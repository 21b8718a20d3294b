"""Tests of a difference that is uncertain for several reasons at once, such as the test rows and a few seeds.

Each source of chance gets its own quantile of Student's t, as in Banerjee's interval. Welch's joint degrees of freedom
would give narrower intervals, and with two or three seeds they call equal models different too often.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

from scipy.special import ndtri, stdtrit

from tabgate.stats.paired import POWER, Drop

K = TypeVar("K")

# A smaller difference is only rounding.
LEAST_SIZE = 1e-12
SMALLEST_P_VALUE = 1e-30


class Chance(NamedTuple):
    """The standard error from one source, and the degrees of freedom that it is known with."""

    error: float
    freedom: float = math.inf


def joint_error(chances: Sequence[Chance]) -> float:
    return math.hypot(*(chance.error for chance in chances))


def reach_at(level: float, chances: Sequence[Chance]) -> float:
    """The size that chance exceeds, in one direction, with this probability at most."""
    quantiles = (ndtri(level) if math.isinf(each.freedom) else stdtrit(each.freedom, level) for each in chances)
    return math.hypot(*(chance.error * quantile for chance, quantile in zip(chances, quantiles, strict=True)))


def one_sided_p_value(size: float, chances: Sequence[Chance]) -> float:
    """The level at which `size` is just beyond chance."""
    from scipy.optimize import brentq  # Slow to import, and most runs need no p-value of a mean.

    if size < 0:
        return 1 - one_sided_p_value(-size, chances)
    if size <= LEAST_SIZE:
        return 0.5
    if size >= reach_at(SMALLEST_P_VALUE, chances):
        return SMALLEST_P_VALUE

    def excess(log_level: float) -> float:
        return reach_at(math.exp(log_level), chances) - size

    if excess(math.log(0.5)) >= 0:
        return 0.5
    return math.exp(brentq(excess, math.log(SMALLEST_P_VALUE), math.log(0.5)))


@dataclass(frozen=True)
class Difference:
    """One mean less another. With no `chances`, the two could not be tested, and all but the size is NaN."""

    size: float
    chances: tuple[Chance, ...] = ()

    @property
    def standard_error(self) -> float:
        return joint_error(self.chances) if self.chances else math.nan

    @property
    def reach(self) -> float:
        """Of its 95% interval, to either side."""
        return reach_at(0.025, self.chances) if self.chances else math.nan

    @property
    def p_value(self) -> float:
        """Two-sided."""
        if not (self.chances and math.isfinite(self.size + self.standard_error)):
            return math.nan
        return 2 * one_sided_p_value(abs(self.size), self.chances)


@dataclass(frozen=True)
class DropOverSeeds(Drop):
    """A mean drop, whose one-sided test allows for the seeds as well as the test rows."""

    chances: tuple[Chance, ...] = ()

    @classmethod
    def of(cls, size: float, chances: tuple[Chance, ...]) -> Self:
        return cls(round(size, 12), round(joint_error(chances), 12), chances=chances)

    @property
    def interval(self) -> tuple[float, float]:
        reach = reach_at(0.025, self.chances)
        return self.size - reach, self.size + reach

    @property
    def p_value(self) -> float:
        return one_sided_p_value(self.size, self.chances)

    def detectable(self, level: float) -> float:
        return reach_at(level, self.chances) + reach_at(1 - POWER, self.chances)


def holm(p_values: Mapping[K, float]) -> dict[K, float]:
    """Holm's correction. With it, the chance of any false finding among these tests is at most their level."""
    adjusted = {}
    highest = 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, p_values[key] * (len(p_values) - rank))
        adjusted[key] = min(highest, 1.0)
    return adjusted
