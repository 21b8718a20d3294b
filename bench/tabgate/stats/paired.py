"""One-sided tests of whether new predictions are worse than old ones for the same rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, ndtr, ndtri, stdtr

from tabgate.stats.intervals import Z
from tabgate.stats.losses import hits
from tabgate.stats.ranks import on_one_scale
from tabgate.stats.sample import RESAMPLES, Floats, Sample, count_rows, influence_on_mean, standard_error

POWER = 0.8
# The mean gap that the largest errors are taken to have at least, on the log scale, since whole numbers tie.
LEAST_TAIL = 0.2

# From the better sample, the worse one, and the drop between them, to a p-value.
Test = Callable[[Sample, Sample, "Drop"], float]


@dataclass(frozen=True)
class Drop:
    """How much worse the new predictions are, in the metric's own units. A gain is negative."""

    size: float
    standard_error: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.size - Z * self.standard_error, self.size + Z * self.standard_error

    @property
    def p_value(self) -> float:
        return float(ndtr(-self.size / self.standard_error)) if self.standard_error else float(self.size <= 0)

    def detectable(self, level: float) -> float:
        """The smallest drop that these rows would show at this level, four times in five."""
        return float(ndtri(POWER) - ndtri(level)) * self.standard_error


def linearised(old: Sample, new: Sample, drop: Drop) -> float:
    return drop.p_value


def delong(old: Sample, new: Sample, drop: Drop) -> float:
    # A class of one row has no variance to go by.
    varied = sum(count_rows(old.rows[old.labels == label]) > 1 for label in range(old.labels.max() + 1))
    return drop.p_value if varied > 1 else 1.0


def differences(loss: Callable[[Sample], Floats]) -> Test:
    """The paired t-test on each row's loss."""

    def test(old: Sample, new: Sample, drop: Drop) -> float:
        change = loss(new) - loss(old)
        freedom = old.n_rows - 1
        error = standard_error(old.rows, influence_on_mean(change))
        if not error:
            return float(not freedom)
        return float(stdtr(freedom, -change.mean() / error))

    return test


def beyond_the_tail(old: Floats, new: Floats) -> float:
    """The p-value of the largest new error, if the new errors had the old ones' tail.

    A t-test cannot see a few wild errors, since they swell its variance as much as its mean. This takes the tail for
    Pareto's, which overstates most tails, with Hill's estimate of its weight and that estimate's own uncertainty.
    """
    largest = np.sort(old[old > 0])[::-1]
    count = min(len(largest) - 1, math.isqrt(len(old)) * 2, len(old) // 4)
    if count < 1 or new.max() <= largest[0]:
        return 1.0
    weight = max(float(np.log(largest[:count] / largest[count]).mean()), LEAST_TAIL)
    return float((1 + math.log(new.max() / largest[0]) / (count * weight)) ** -count)


def mcnemar(old: Sample, new: Sample, drop: Drop) -> float:
    """The exact test on the rows that only one of the two gets right. Repeated rows need paired differences."""
    if not old.independent:
        return drop.p_value
    change = hits(old) - hits(new)
    lost = int((change > 0).sum())
    gained = int((change < 0).sum())
    return float(bdtr(gained, lost + gained, 0.5)) if lost else 1.0


def reversed_mcnemar(old: Sample, new: Sample, drop: Drop) -> float:
    """Where a hit is a loss."""
    return mcnemar(new, old, drop)


def permutation(goodness: Callable[[Sample], float]) -> Test:
    """Swaps old and new in random test rows. Beyond what the draws resolve, their normal tail takes over."""

    def test(old: Sample, new: Sample, drop: Drop) -> float:
        old, new = on_one_scale(goodness, old, new)
        distinct, row_of = np.unique(old.rows, return_inverse=True)
        random = np.random.RandomState(0)
        swaps = ((random.random_sample(len(distinct)) < 0.5)[row_of] for _ in range(RESAMPLES))
        drawn = np.array([goodness(old.mixed(new, swap)) - goodness(new.mixed(old, swap)) for swap in swaps])
        drawn = drawn[np.isfinite(drawn)]
        if not drawn.any():
            return 1.0
        # The draws are symmetric about zero, so each counts on both sides.
        share = float((np.abs(drawn) >= drop.size * (1 - 1e-9)).mean()) / 2
        return max(share, float(ndtr(-drop.size / math.sqrt(np.square(drawn).mean()))))

    return test
