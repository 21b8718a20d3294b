"""`Metric`: what a metric needs, how its value and interval are computed, and how it is judged in the gate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabgate.stats import intervals, worst_case
from tabgate.stats.sample import Floats, Sample, influence_on_mean, jackknife

Compute = Callable[[Sample], float]
# From the old sample, the new one and a one-sided level: the bounds on the new value minus the old.
PairedBounds = Callable[[Sample, Sample, float], intervals.Interval]

Needs = Literal[
    "probabilities",
    "scores",
    "a ranking",
    "a shift",
    "test rows of one class",
    "costs",
    "subgroups",
    "equal weights",
    None,
]
NEEDS_OF_A_MODEL = ("probabilities", "scores", "a ranking")
# What a declaration or a registration can mend. A check or a limit that lacks one of these is never just left out.
NEEDS_OF_A_PROJECT = ("costs", "subgroups", "equal weights")
BINARY = ("binary",)
CLASSIFICATION = ("binary", "multiclass")
REGRESSION = ("regression",)


class Estimate(NamedTuple):
    """A metric's value, and its 95% interval over the sampling of test rows."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Metric:
    """A metric. Only `compute` is required. `influence` defaults to the jackknife, and `interval` to the bootstrap.

    Attributes:
        bounded: If not, the metric has units, and the gate measures a loss relative to the golden's value.
        margin: The gate's default margin. None means a tenth of the golden's value.
        bias: The value that sampling noise alone adds to it.
        correlation: The correlation of a row's influence between two models whose scores correlate by 0.9. The gate
            uses it to estimate how many rows a retrained model needs.
        limits: The range of its values.
        needs_all_rows: Whether it means something else on a part of the rows. It is then not checked in each subgroup,
            and its case never stops early.
        gains_from_rows: Whether more test rows narrow its interval. They do not for the top k.
        one_more_row: How much one more row can change it, where answering a typical row badly would not show that.
        paired_bounds: For a metric that is not smooth, bounds on a change. The gate's own are widened to hold them.
    """

    compute: Compute
    tasks: tuple[str, ...] = CLASSIFICATION
    higher_is_better: bool = True
    interval: Callable[[Sample, float], intervals.Interval] | None = None
    influence: Callable[[Sample], Floats] | None = None
    needs: Needs = None
    also_needs: Needs = None
    bounded: bool = True
    margin: float | None = None
    bias: Compute | None = None
    correlation: float = 0.68
    limits: tuple[float, float] = (-math.inf, math.inf)
    needs_all_rows: bool = False
    gains_from_rows: bool = True
    one_more_row: Compute | None = None
    paired_bounds: PairedBounds | None = None

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def suits(self, sample: Sample) -> bool:
        return self.unmet_need(sample) is None

    def unmet_need(self, sample: Sample) -> Needs:
        """Return what the sample lacks. A need of the table or the case goes before one of the model."""
        unmet = [need for need in (self.needs, self.also_needs) if not _meets(sample, need)]
        return min(unmet, key=lambda need: need in NEEDS_OF_A_MODEL, default=None)

    def usable(self, sample: Sample) -> NDArray[np.bool_]:
        """Mark the entries that have all the answers this metric needs."""
        return sample.valid & sample.intact.valid if self.needs == "a shift" and sample.intact else sample.valid

    def value(self, sample: Sample) -> float:
        return float(self.compute(sample)) if len(sample) else math.nan

    def estimate(self, sample: Sample) -> Estimate:
        sample = sample.take(self.usable(sample))
        value = self.value(sample)
        if not math.isfinite(value):
            return Estimate(value, math.nan, math.nan)
        low, high = self._interval(sample, value)
        for end in worst_case.censoring_extremes(sample):
            own_low, own_high = self._interval(end, self.value(end))
            low, high = min(low, own_low), max(high, own_high)
        return Estimate(value, low, high)

    def _interval(self, sample: Sample, value: float) -> intervals.Interval:
        return (
            self.interval(sample, value) if self.interval else intervals.bootstrap_interval(self.compute, sample, value)
        )

    def influence_of(self, sample: Sample) -> Floats:
        return self.influence(sample) if self.influence else jackknife(self.compute, sample)

    def effect_of_one_more_row(self, sample: Sample, other: Sample | None) -> float:
        if self.one_more_row:
            return self.one_more_row(sample)
        return worst_case.effect_of_one_more_row(self.compute, sample, other)

    def slack(self, sample: Sample) -> tuple[float, float]:
        """Return how much lower and higher the value could be, given that some scores are censored."""
        ends = worst_case.censoring_extremes(sample)
        if not ends:
            return 0.0, 0.0
        value = self.value(sample)
        changes = [0.0, *(self.value(end) - value for end in ends)]
        return -min(changes), max(changes)

    def impute_worst_case(self, sample: Sample, other: Sample) -> Sample:
        """Fill in each missing answer so that the metric is worst. `other` holds another model's answers."""
        if self.usable(sample).all():
            return sample

        def goodness(filled: Sample) -> float:
            value = self.value(filled)
            return self.sign * value if math.isfinite(value) else math.inf

        return min(worst_case.imputations(sample, other, include_intact=self.needs == "a shift"), key=goodness)


def _meets(sample: Sample, need: Needs) -> bool:
    if need == "test rows of one class":
        return not np.ptp(sample.labels)
    has = {
        "probabilities": sample.probabilistic,
        "scores": sample.has_scores,
        "a ranking": sample.score_kind != "labels",
        "a shift": sample.intact is not None,
        "costs": sample.costs is not None,
        "subgroups": bool(sample.subgroups),
        "equal weights": sample.weights is None,
        None: True,
    }
    return has[need]


def mean_of(values: Callable[[Sample], Floats]) -> Metric:
    """Return the metric that is the weighted mean of a value for each entry."""
    return Metric(
        lambda sample: sample.mean(values(sample)),
        influence=lambda sample: influence_on_mean(values(sample), sample.weights),
    )
