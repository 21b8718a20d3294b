"""The one way in which cases are averaged, be it in the terminal, a report, `tabgate compare` or the pooled check."""

import math
from collections import defaultdict
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from tabgate.stats.differences import Difference, SamplingError
from tabgate.stats.sample import Floats, Units, freedom_of, joint_freedom, quantile_of


class Average:
    """Each table counts once, and the cases of one table count alike. A case with no value leaves it undefined.

    Its standard error is for the choice of test rows. Cases on one table share its rows, so each row's influence on
    them is added up before anything is squared. Under a split by groups, each group's is.

    >>> average = Average()
    >>> for table, value in [("compas", 0.6), ("compas", 0.8), ("vote", 0.9)]:
    ...     average.add(table, value)
    >>> round(average.value, 3)
    0.8
    """

    def __init__(self) -> None:
        self._values: dict[str, list[float]] = defaultdict(list)
        self._influence: dict[str, Floats] = {}
        # By table that is split by groups, each group's share of the cases' rows.
        self._groups: dict[str, Floats] = {}
        # By table, each case's own standard error, and the ends of its own interval.
        self._own: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
        # By table, for each case: what one more row could add, and how much lower and higher its value could be.
        self._allowances: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
        self._freedom: dict[str, float] = {}
        # By table and question, the value of each seed.
        self._seeds: dict[tuple[str, Hashable], dict[int, float]] = defaultdict(dict)

    def add(self, table: str, value: float) -> None:
        self._values[table].append(value)

    def add_influence(
        self,
        table: str,
        units: Units,
        influence: NDArray[np.floating],
        ends: tuple[float, float] = (math.nan, math.nan),
    ) -> None:
        """That of each test row on one case's value, which the standard error needs of every case.

        `ends` are those of the case's own interval, which `interval` needs.
        """
        by_unit = units.totals(influence)
        self._influence[table] = _added(self._influence[table], by_unit) if table in self._influence else by_unit
        self._own[table].append((math.sqrt(by_unit @ by_unit), *ends))
        if units.grouped:
            self._groups[table] = _added(self._groups.get(table, np.empty(0)), units.shares)

    def allow_for(self, table: str, doubt: tuple[float, float], unseen: float = 0.0, freedom: float = math.inf) -> None:
        """What a `Difference` has of one case beside its influence, and the degrees of freedom of its few rows."""
        self._allowances[table].append((unseen, *doubt))
        self._freedom[table] = min(freedom, self._freedom.get(table, math.inf))

    def add_seed(self, table: str, question: Hashable, seed: int | None, value: float) -> None:
        """Which seed one case has, for `against`. Cases of one `question` differ in nothing but the seed."""
        if seed is not None:
            self._seeds[table, question][seed] = value

    @property
    def tables(self) -> int:
        return len(self._values)

    def weight(self, table: str) -> float:
        """Of each of that table's cases."""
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
        """At 95%, within the metric's range.

        A mean over tables is near normal, unless its metric is `skewed`. Any other keeps the shape of the cases' own
        intervals, and narrows as much as the cases' errors cancel. Perfect scores have no error, and keep them whole.
        """
        value = self.value
        error, freedom = self._error_against(Average())
        _, down, up = self._allowed()
        if error and self.tables > 1 and not skewed:
            reach = quantile_of(freedom) * error
            return max(value - down - reach, least), min(value + up + reach, most)
        weighted = [np.sum(cases, axis=0) * self.weight(table) for table, cases in self._own.items()]
        own_error, low, high = np.sum(weighted, axis=0).tolist()
        narrowing = error / own_error if error else 1.0
        # What is in doubt on these very rows does not average out.
        return value - down - narrowing * (value - down - low), value + up + narrowing * (high - up - value)

    def against(self, other: "Average | None" = None) -> Difference:
        """This less the other, or less nothing. It allows for the test rows, and for the seeds where there are several.

        Both are paired. A seed that is lucky for both sides cancels, and one that is lucky in many cases adds up.
        """
        size = self.value - other.value if other else self.value
        other = other or Average()
        errors = [self._error_against(other)]
        counts = [len(values) for each in (self, other) for values in each._seeds.values() if len(values) > 1]
        if counts:
            own, theirs = self._luck(), other._luck()
            over_seeds = math.hypot(*(own[seed] - theirs[seed] for seed in sorted({*own, *theirs})))
            errors.append(SamplingError(over_seeds, min(counts) - 1))
        unseen, down, up = self._allowed()
        their_unseen, their_down, their_up = other._allowed()
        return Difference(size, tuple(errors), max(unseen, their_unseen), (down + their_up, up + their_down))

    def _error_against(self, other: "Average") -> SamplingError:
        """That of the test rows."""
        parts = []
        for table in sorted({*self._influence, *other._influence}):
            difference = _added(self._weighted(table), -other._weighted(table))
            groups = self._groups.get(table, other._groups.get(table))
            freedom = self._freedom.get(table, math.inf) if groups is None else freedom_of(groups)
            parts.append((float(difference @ difference), freedom))
        return SamplingError(math.sqrt(math.fsum(variance for variance, _ in parts)), joint_freedom(parts))

    def _allowed(self) -> tuple[float, float, float]:
        """One more row belongs to one table, and the doubts of all tables add up."""
        by_table = [np.sum(cases, axis=0) * self.weight(table) for table, cases in self._allowances.items()]
        unseen, down, up = np.transpose(by_table or [np.zeros(3)])
        return float(unseen.max()), float(down.sum()), float(up.sum())

    def _luck(self) -> dict[int, float]:
        """Each seed's influence on the value. The squares add up to the variance over seeds."""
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
    """Row by row. The shorter one has no influence from the rows that it lacks."""
    if len(one) == len(other):
        return one + other
    total = np.zeros(max(len(one), len(other)))
    total[: len(one)] += one
    total[: len(other)] += other
    return total
