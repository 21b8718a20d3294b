"""One-sided tests of whether new predictions are worse than old ones for the same rows.

The gate's tests are one-sided and paired. A test row that a shift repeats counts once, and so does a group.

- `roc_auc`: DeLong's test, checked against R's pROC 1.19.1.
- `accuracy`, `unseen_recall`: McNemar's exact test, checked against SciPy's `binomtest`.
- `brier`, `log_loss`, `rmse`: A t-test on each row's difference in loss, checked against SciPy's `ttest_rel`.
- `delta`, `delta_roc_auc`, `degradation`: The delta method, over both runs with and without the shift. It is checked
  against the jackknife.
- `f1`, `ece`, your own: 1,000 swaps of old and new within rows, with a normal tail beyond them. This is checked against
  SciPy's `permutation_test`.

For a metric that reads only ranks, or that ignores a shift or a scale of the scores, both runs' scores are put on one
scale before they are swapped. So the test keeps its power when all scores move.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, ndtr, ndtri, stdtr, stdtrit

from tabgate.stats.intervals import units_by_class
from tabgate.stats.losses import hits
from tabgate.stats.ranks import on_one_scale
from tabgate.stats.sample import RESAMPLES, Floats, Sample, influence_on_mean, quantile_of

POWER = 0.8
# The mean gap that the largest errors are taken to have at least, on the log scale, since whole numbers tie.
LEAST_TAIL = 0.2

# From the better sample, the worse one, and the drop between them, to a p-value.
Test = Callable[[Sample, Sample, "Drop"], float]


@dataclass(frozen=True)
class Drop:
    """How much worse the new predictions are, in the metric's own units. A gain is negative.

    Its error has finite degrees of `freedom` where it rests on a few groups or seeds.
    """

    size: float
    standard_error: float
    freedom: float = math.inf

    @property
    def interval(self) -> tuple[float, float]:
        reach = quantile_of(self.freedom) * self.standard_error
        return self.size - reach, self.size + reach

    @property
    def p_value(self) -> float:
        if not self.standard_error:
            return float(self.size <= 0)
        ratio = -self.size / self.standard_error
        return float(ndtr(ratio) if math.isinf(self.freedom) else stdtr(self.freedom, ratio))

    def detectable(self, level: float) -> float:
        """The smallest drop that these rows would show at this level, four times in five."""
        found, chance = ndtri([POWER, level]) if math.isinf(self.freedom) else stdtrit(self.freedom, [POWER, level])
        return float(found - chance) * self.standard_error


def linearised(old: Sample, new: Sample, drop: Drop) -> float:
    return drop.p_value


def delong(old: Sample, new: Sample, drop: Drop) -> float:
    # A class of one row has no variance to go by.
    varied = sum(count > 1 for count in units_by_class(old))
    return drop.p_value if varied > 1 else 1.0


def differences(loss: Callable[[Sample], Floats]) -> Test:
    """The paired t-test on each row's loss."""

    def test(old: Sample, new: Sample, drop: Drop) -> float:
        change = loss(new) - loss(old)
        freedom = min(old.n_rows - 1, old.units.freedom)
        error = old.units.standard_error(influence_on_mean(change))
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
    """The exact test on the rows that only one of the two gets right. It needs independent rows."""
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
    """Swaps old and new in random units. Beyond what the draws resolve, their normal tail takes over."""

    def test(old: Sample, new: Sample, drop: Drop) -> float:
        old, new = on_one_scale(goodness, old, new)
        distinct, row_of = np.unique(old.units.numbers, return_inverse=True)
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
