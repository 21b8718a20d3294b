"""Predictions beside their labels, and how their rows add up to an error."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Floats = NDArray[np.float64]

Z = NormalDist().inv_cdf(0.975)
RESAMPLES = 1000
MOST_LEFT_OUT = 2000


@dataclass(frozen=True, eq=False)
class Sample:
    """One entry for each prediction. A test row appears in `rows` more than once if a shift made several of it.

    `probabilistic` scores are log-odds, and others only rank the rows. Under a shift, `intact` holds for each entry
    what the same model predicts for that row without the shift. Under a split by groups, `groups` has a number for each
    entry's group. `censored` has a column for each class, and marks the probabilities that are only upper bounds.
    """

    rows: NDArray[np.int64]
    labels: NDArray[Any]
    predictions: Floats
    scores: Floats | None = None
    probabilistic: bool = True
    intact: "Sample | None" = None
    groups: NDArray[np.int64] | None = None
    censored: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_rows(self) -> int:
        return count_rows(self.rows)

    @cached_property
    def units(self) -> "Units":
        return Units.of(self.rows, self.groups)

    @property
    def independent(self) -> bool:
        return self.units.count == len(self)

    @property
    def binary(self) -> bool:
        return self.scores is not None and self.scores.ndim == 1

    @property
    def valid(self) -> NDArray[np.bool_]:
        readable = np.isfinite(self.predictions)
        if self.scores is None:
            return readable
        return readable & (np.isfinite(self.scores) if self.binary else np.isfinite(self.scores).all(axis=1))

    def take(self, positions: NDArray[Any]) -> "Sample":
        scores = None if self.scores is None else self.scores[positions]
        intact = None if self.intact is None else self.intact.take(positions)
        rows, labels = self.rows[positions], self.labels[positions]
        groups = None if self.groups is None else self.groups[positions]
        censored = None if self.censored is None else self.censored[positions]
        return Sample(rows, labels, self.predictions[positions], scores, self.probabilistic, intact, groups, censored)

    def mixed(self, other: "Sample", chosen: NDArray[np.bool_]) -> "Sample":
        """With the other's predictions in the chosen entries."""
        scores, intact = self.scores, self.intact
        if scores is not None and other.scores is not None:
            scores = np.where(chosen, other.scores.T, scores.T).T
        if intact is not None and other.intact is not None:
            intact = intact.mixed(other.intact, chosen)
        predictions = np.where(chosen, other.predictions, self.predictions)
        return replace(self, predictions=predictions, scores=scores, intact=intact)


def count_rows(rows: NDArray[np.int64]) -> int:
    return int(np.count_nonzero(np.bincount(rows)))


@dataclass(frozen=True, eq=False)
class Units:
    """What is independent in a sample: its test rows, or its groups. `numbers` has the unit of each entry.

    Groups may be few and of any size, so their errors get Student's t, and a correction for each one's own weight.
    """

    numbers: NDArray[np.int64]
    grouped: bool = False

    @classmethod
    def of(cls, rows: NDArray[np.int64], groups: NDArray[np.int64] | None) -> "Units":
        """One group alone says nothing of how groups differ, so its rows stand in."""
        if groups is None:
            return cls(rows)
        return cls(groups, grouped=True) if count_rows(groups) > 1 else cls(rows)

    @cached_property
    def shares(self) -> Floats:
        """Of the entries, by unit."""
        return np.bincount(self.numbers) / len(self.numbers)

    @property
    def count(self) -> int:
        return count_rows(self.numbers)

    @property
    def freedom(self) -> float:
        return freedom_of(self.shares) if self.grouped else math.inf

    @property
    def quantile(self) -> float:
        """How many standard errors a 95% interval reaches."""
        return quantile_of(self.freedom)

    def totals(self, influence: NDArray[np.floating]) -> Floats:
        """By unit, since its entries are not independent. The squares add up to the variance."""
        totals = np.asarray(np.bincount(self.numbers, weights=influence), dtype=np.float64)
        # A group pulls the estimate towards itself, and so looks closer to it than it is to the truth.
        return totals / (1 - self.shares) if self.grouped else totals

    def standard_error(self, influence: NDArray[np.floating]) -> float:
        """From each entry's influence on a metric. Those of two models on the same rows can be subtracted first."""
        return float(np.sqrt(np.square(self.totals(influence)).sum()))


def freedom_of(shares: Floats) -> float:
    """The degrees of freedom of groups with these shares: one less than the equal groups that would tell as much."""
    return max(float(shares.sum() ** 2 / np.square(shares).sum()) - 1, 1.0)


def quantile_of(freedom: float) -> float:
    return Z if math.isinf(freedom) else float(stdtrit(freedom, 0.975))


def joint_freedom(parts: Iterable[tuple[float, float]]) -> float:
    """Of a sum of variances, each with its own degrees of freedom, after Welch and Satterthwaite."""
    parts = list(parts)
    total = sum(variance for variance, _ in parts)
    if not 0 < total < math.inf:
        return min((freedom for _, freedom in parts), default=math.inf)
    doubt = sum((variance / total) ** 2 / freedom for variance, freedom in parts)
    return 1 / doubt if doubt else math.inf


def influence_on_mean(values: Floats) -> Floats:
    influence: Floats = (values - values.mean()) / np.sqrt(len(values) * max(len(values) - 1, 1))
    return influence


def jackknife(compute: Callable[[Sample], float], sample: Sample) -> Floats:
    """Each entry's influence on any metric, from leaving out each unit in turn, or each set of many."""
    row_of = np.unique(sample.units.numbers, return_inverse=True)[1]
    group_of = row_of % MOST_LEFT_OUT
    count = int(group_of.max()) + 1
    if count < 2:
        return np.zeros(len(sample))
    without = np.array([compute(sample.take(group_of != group)) for group in range(count)], dtype=np.float64)
    known = np.isfinite(without)
    of_group = np.where(known, without[known].mean() - without if known.any() else 0, 0) * np.sqrt(1 - 1 / count)
    # Shared out so that the rows' squares add up to the group's.
    entries = np.bincount(row_of)
    members = np.bincount(np.arange(len(entries)) % MOST_LEFT_OUT)
    influence: Floats = (of_group / np.sqrt(members))[group_of] / entries[row_of]
    return influence


def resamples(sample: Sample) -> Iterator[NDArray[np.int64]]:
    """Positions of seeded bootstrap samples. A unit is drawn with all its entries, which are not independent."""
    distinct, row_of = np.unique(sample.units.numbers, return_inverse=True)
    random = np.random.RandomState(0)
    positions = np.arange(len(sample))
    for _ in range(RESAMPLES):
        times = np.bincount(random.randint(len(distinct), size=len(distinct)), minlength=len(distinct))
        yield np.repeat(positions, times[row_of])
