"""Averages a metric over cases. The terminal, the reports, `tabgate compare` and the pooled check all use it."""

import math
from collections import defaultdict
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from tabgate.stats.differences import Difference, SamplingError
from tabgate.stats.sample import (
    Floats,
    SamplingUnits,
    critical_value,
    effective_degrees_of_freedom,
    satterthwaite_degrees_of_freedom,
)


class Average:
    """A mean over cases in which each table has equal weight. One case with no value makes the mean NaN.

    The standard error is for the sampling of test rows. Cases on one table share their rows, so a row's influences
    are summed over those cases before they are squared. Under a split by groups, they are also summed by group.

    >>> average = Average()
    >>> for table, value in [("compas", 0.6), ("compas", 0.8), ("vote", 0.9)]:
    ...     average.add(table, value)
    >>> round(average.value, 3)
    0.8
    """

    def __init__(self) -> None:
        self._values: dict[str, list[float]] = defaultdict(list)
        self._influence: dict[str, Floats] = {}
        # For each table that is split by groups: each group's share of the rows.
        self._groups: dict[str, Floats] = {}
        # By table, each case's own standard error, and the ends of its own interval.
        self._own: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
        # By table, for each case: the effect of one unseen row, and how much lower and higher the value could be.
        self._allowances: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
        self._freedom: dict[str, float] = {}
        # By table and question, the value of each seed.
        self._seeds: dict[tuple[str, Hashable], dict[int, float]] = defaultdict(dict)

    def add(self, table: str, value: float) -> None:
        self._values[table].append(value)

    def add_influence(
        self,
        table: str,
        units: SamplingUnits,
        influence: NDArray[np.floating],
        ends: tuple[float, float] = (math.nan, math.nan),
    ) -> None:
        """Record each test row's influence on one case's value. `standard_error` needs this for every case.

        `ends` is the case's own confidence interval, which `interval` needs.
        """
        by_unit = units.totals(influence)
        self._influence[table] = _added(self._influence[table], by_unit) if table in self._influence else by_unit
        self._own[table].append((math.sqrt(by_unit @ by_unit), *ends))
        if units.grouped:
            self._groups[table] = _added(self._groups.get(table, np.empty(0)), units.shares)

    def add_allowances(
        self, table: str, slack: tuple[float, float], unseen: float = 0.0, degrees_of_freedom: float = math.inf
    ) -> None:
        """Record one case's `Difference.slack`, its `Difference.unseen`, and its degrees of freedom."""
        self._allowances[table].append((unseen, *slack))
        self._freedom[table] = min(degrees_of_freedom, self._freedom.get(table, math.inf))

    def add_seed(self, table: str, question: Hashable, seed: int | None, value: float) -> None:
        """Record one case's value by seed, for `against`. Cases with the same `question` differ only in their seed."""
        if seed is not None:
            self._seeds[table, question][seed] = value

    @property
    def tables(self) -> int:
        return len(self._values)

    def weight(self, table: str) -> float:
        """Return the weight of each case on that table."""
        return 1 / (self.tables * len(self._values[table]))

    @property
    def value(self) -> float:
        weighted = []
        for table, values in self._values.items():
            weight = self.weight(table)
            weighted += [value * weight for value in values]
        return math.fsum(weighted) if weighted and all(map(math.isfinite, weighted)) else math.nan

    @property
    def standard_error(self) -> float:
        return self._error_against(Average()).size

    def interval(self, least: float = -math.inf, most: float = math.inf, skewed: bool = False) -> tuple[float, float]:
        """Return the 95% confidence interval, clipped to the metric's range.

        A mean over several tables gets a normal or t interval, unless the metric is `skewed`. Otherwise the cases' own
        asymmetric intervals are averaged, and narrowed by as much as their errors cancel.
        """
        value = self.value
        error, degrees_of_freedom = self._error_against(Average())
        _, down, up = self._total_allowances()
        if error and self.tables > 1 and not skewed:
            half_width = critical_value(degrees_of_freedom) * error
            return max(value - down - half_width, least), min(value + up + half_width, most)
        weighted = [np.sum(cases, axis=0) * self.weight(table) for table, cases in self._own.items()]
        own_error, low, high = np.sum(weighted, axis=0).tolist()
        narrowing = error / own_error if error else 1.0
        # Slack is not sampling error, so averaging does not shrink it.
        return value - down - narrowing * (value - down - low), value + up + narrowing * (high - up - value)

    def against(self, other: "Average | None" = None) -> Difference:
        """Return this mean minus `other`, or minus zero, with errors for the test rows and for the seeds.

        Both errors are paired: a seed that is lucky for both sides cancels out.
        """
        size = self.value - other.value if other else self.value
        other = other or Average()
        errors = [self._error_against(other)]
        counts = [len(values) for each in (self, other) for values in each._seeds.values() if len(values) > 1]
        if counts:
            own, theirs = self._seed_influence(), other._seed_influence()
            over_seeds = math.hypot(*(own[seed] - theirs[seed] for seed in sorted({*own, *theirs})))
            errors.append(SamplingError(over_seeds, min(counts) - 1))
        unseen, down, up = self._total_allowances()
        their_unseen, their_down, their_up = other._total_allowances()
        return Difference(size, tuple(errors), max(unseen, their_unseen), (down + their_up, up + their_down))

    def covariance(self, other: "Average") -> float:
        """Return the covariance of two means, from the test rows and the seeds that they share."""
        total = 0.0
        for table in self._influence.keys() & other._influence.keys():
            own, theirs = self._weighted(table), other._weighted(table)
            shared = min(len(own), len(theirs))
            total += float(own[:shared] @ theirs[:shared])
        of_seeds = other._seed_influence()
        return total + math.fsum(luck * of_seeds[seed] for seed, luck in self._seed_influence().items())

    def _error_against(self, other: "Average") -> SamplingError:
        """Return the standard error of the paired difference, from the sampling of test rows."""
        parts = []
        for table in sorted({*self._influence, *other._influence}):
            difference = _added(self._weighted(table), -other._weighted(table))
            groups = self._groups.get(table, other._groups.get(table))
            degrees_of_freedom = (
                self._freedom.get(table, math.inf) if groups is None else effective_degrees_of_freedom(groups)
            )
            parts.append((float(difference @ difference), degrees_of_freedom))
        return SamplingError(
            math.sqrt(math.fsum(variance for variance, _ in parts)), satterthwaite_degrees_of_freedom(parts)
        )

    def _total_allowances(self) -> tuple[float, float, float]:
        """Return the largest effect of one unseen row on any table, and the summed slack below and above."""
        by_table = [np.sum(cases, axis=0) * self.weight(table) for table, cases in self._allowances.items()]
        unseen, down, up = np.transpose(by_table or [np.zeros(3)])
        return float(unseen.max()), float(down.sum()), float(up.sum())

    def _seed_influence(self) -> dict[int, float]:
        """Return each seed's influence on the mean. The squares add up to the variance over seeds."""
        luck: dict[int, float] = defaultdict(float)
        for (table, _), values in self._seeds.items():
            count = len(values)
            if count > 1:
                mean = math.fsum(values.values()) / count
                scale = self.weight(table) * math.sqrt(count / (count - 1))
                for seed, value in values.items():
                    luck[seed] += scale * (value - mean)
        return luck

    def _weighted(self, table: str) -> Floats:
        return self._influence[table] * self.weight(table) if table in self._influence else np.empty(0)


def _added(one: Floats, other: Floats) -> Floats:
    """Add two arrays of influences by row, padding the shorter with zeros."""
    if len(one) == len(other):
        return one + other
    total = np.zeros(max(len(one), len(other)))
    total[: len(one)] += one
    total[: len(other)] += other
    return total
