"""The largest gap between two subgroups in a rate of positive decisions, as Fairlearn's `difference` has it.

The largest of several differences is not smooth, and is above 0 by chance alone. So its bounds are made over all pairs
of subgroups, and not only for the pair that happens to be furthest apart.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from tabgate.stats import intervals
from tabgate.stats.differences import TAIL_PROBABILITY
from tabgate.stats.metric import BINARY, Metric
from tabgate.stats.sample import Z_95, Floats, Sample, influence_on_share

Mask = NDArray[np.bool_]
# Marks the entries that a rate is taken over.
Rate = Callable[[Sample], Mask]

RATES: dict[str, Rate] = {
    "selection_rate_gap": lambda sample: np.ones(len(sample), dtype=bool),
    "recall_gap": lambda sample: sample.labels == 1,
    "fpr_gap": lambda sample: sample.labels == 0,
}


@dataclass(frozen=True, eq=False)
class _GroupRates:
    """The rate in each subgroup that has entries to take it over. `pairs` are the ordered pairs within a column."""

    sample: Sample
    members: list[Mask]
    pairs: NDArray[np.intp]

    @classmethod
    def of(cls, sample: Sample, rate: Rate, only: str | None) -> "_GroupRates":
        counted = rate(sample)
        members: list[Mask] = []
        pairs: list[tuple[int, ...]] = []
        for column, numbers in sample.subgroups.items():
            if only in (None, column.casefold()):
                present = np.flatnonzero(np.bincount(numbers[counted]))
                pairs += itertools.permutations(range(len(members), len(members) + len(present)), 2)
                members += [counted & (numbers == number) for number in present]
        return cls(sample, members, np.array(pairs, dtype=np.intp).reshape(-1, 2))

    @cached_property
    def rates(self) -> Floats:
        decisions, weights = self.sample.predictions, self.sample.entry_weights
        return np.array([np.average(decisions[own], weights=weights[own]) for own in self.members])

    @cached_property
    def differences(self) -> Floats:
        differences: Floats = self.rates[self.pairs[:, 0]] - self.rates[self.pairs[:, 1]]
        return differences

    @cached_property
    def counts(self) -> Floats:
        return np.array([self.sample.effective_units(own) for own in self.members], dtype=np.float64)

    def influence(self, group: int) -> Floats:
        return influence_on_share(self.sample, self.sample.predictions, self.members[group])

    def quantile(self, level: float) -> float:
        return -float(ndtri(level)) * self.sample.units.quantile / Z_95

    def half_widths(self, level: float) -> tuple[Floats, Floats]:
        """How much lower and higher each pair's difference may be, by Newcombe's method."""
        ends = []
        for group, (rate, count) in enumerate(zip(self.rates, self.counts, strict=True)):
            error = 0.0 if self.sample.independent else self.sample.units.standard_error(self.influence(group))
            size = min(rate * (1 - rate) / error**2, count) if error else count
            ends.append(intervals.wilson_interval(rate, size, self.quantile(level)))
        down, up = np.abs(np.transpose(ends) - self.rates)
        first, second = self.pairs.T
        return np.hypot(down[first], up[second]), np.hypot(up[first], down[second])


def _paired_bounds(old: _GroupRates, new: _GroupRates, level: float) -> intervals.Interval:
    """Bound the new gap minus the old.

    It is at most the change in the pair that is truly furthest apart now, so the upper bound is the largest of any
    pair's. It is at least any new difference less the old gap, which needs a Bonferroni correction over the pairs.
    """
    from scipy import sparse

    units = new.sample.units
    groups = range(len(new.members))
    totals = sparse.vstack(
        [sparse.csr_array([units.totals(each.influence(at))]) for each in (new, old) for at in groups]
    )
    covariance = (totals @ totals.T).toarray()
    contrasts = np.eye(len(groups))[new.pairs[:, 0]] - np.eye(len(groups))[new.pairs[:, 1]]
    of_new = np.hstack([contrasts, 0 * contrasts])
    of_old = np.hstack([0 * contrasts, contrasts])

    # A row for each new pair, and a column for each old one.
    changes = new.differences[:, None] - old.differences
    new_variances, old_variances = ((each @ covariance * each).sum(axis=1) for each in (of_new, of_old))
    variances = np.maximum(new_variances[:, None] + old_variances - 2 * of_new @ covariance @ of_old.T, 0)
    unseen = 1 / new.counts[new.pairs].min(axis=1)

    z = new.quantile(level)
    shift = z**2 * unseen / 2
    high = (changes.diagonal() + shift + np.sqrt(shift**2 + z**2 * variances.diagonal())).max()
    errors = np.sqrt(variances + np.square(np.maximum.outer(unseen, unseen)))
    low = (changes - new.quantile(level / len(new.pairs)) * errors).max(axis=0).min()
    return float(low), float(high)


def gap_metric(rate: Rate, column: str | None = None) -> Metric:
    """Return the metric of the gap within one `column` of subgroups, or the largest gap within any."""

    def rates_of(sample: Sample) -> _GroupRates:
        return _GroupRates.of(sample, rate, column)

    def compute(sample: Sample) -> float:
        found = rates_of(sample)
        return float(found.differences.max()) if len(found.pairs) else math.nan

    def influence(sample: Sample) -> Floats:
        found = rates_of(sample)
        higher, lower = found.pairs[found.differences.argmax()]
        return found.influence(higher) - found.influence(lower)

    def interval(sample: Sample, value: float) -> intervals.Interval:
        found = rates_of(sample)
        down, _ = found.half_widths(TAIL_PROBABILITY / len(found.pairs))
        _, up = found.half_widths(TAIL_PROBABILITY)
        return max(float((found.differences - down).max()), 0.0), min(float((found.differences + up).max()), 1.0)

    return Metric(
        compute,
        BINARY,
        higher_is_better=False,
        interval=interval,
        influence=influence,
        needs="subgroups",
        margin=0.05,
        limits=(0.0, 1.0),
        needs_all_rows=True,
        one_more_row=lambda sample: float(1 / rates_of(sample).counts.min()),
        paired_bounds=lambda old, new, level: _paired_bounds(rates_of(old), rates_of(new), level),
    )
