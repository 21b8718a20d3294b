"""`Sample`, a model's predictions beside the labels, and standard errors from each row's influence."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Floats = NDArray[np.float64]

Z_95 = NormalDist().inv_cdf(0.975)
BOOTSTRAP_RESAMPLES = 1000
MAX_JACKKNIFE_BLOCKS = 2000
PER_ENTRY = ("rows", "labels", "predictions", "scores", "groups", "censored", "weights", "costs")


@dataclass(frozen=True, eq=False)
class Sample:
    """Predictions and labels, with one entry for each prediction. A metric is a function of this.

    Attributes:
        rows: The test row of each entry. A row appears more than once if a shift made several versions of it.
        labels: The true class indices, or the true values of a regression.
        predictions: The predicted ones, with NaN where a reply could not be read.
        scores: One for each entry with two classes, and one for each entry and class with more.
        probabilistic: Whether the scores are log-odds. If not, they only rank the rows.
        intact: Under a shift, the same model's predictions for the same rows without it.
        groups: If rows come in groups, each entry's group.
        censored: For each entry and class, whether its probability is only an upper bound.
        weights: Each entry's weight, if the table declares them. `mean(values)` applies them.
        costs: For each entry and class, the cost of deciding for that class, if the table declares costs.
        subgroups: By column, the number of each entry's subgroup.
        score_kind: `answers` or `labels` if the scores only repeat the predictions. Only the first has a ROC-AUC.
    """

    rows: NDArray[np.int64]
    labels: NDArray[Any]
    predictions: Floats
    scores: Floats | None = None
    probabilistic: bool = True
    intact: "Sample | None" = None
    groups: NDArray[np.int64] | None = None
    censored: NDArray[np.bool_] | None = None
    weights: Floats | None = None
    costs: Floats | None = None
    subgroups: Mapping[str, NDArray[np.integer]] = field(default_factory=dict)
    score_kind: str = ""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_rows(self) -> int:
        return count_rows(self.rows)

    @cached_property
    def units(self) -> "SamplingUnits":
        return SamplingUnits.of(self.rows, self.groups)

    @property
    def independent(self) -> bool:
        """Whether each entry is a unit of its own, and all count alike."""
        return self.weights is None and self.units.count == len(self)

    @property
    def has_scores(self) -> bool:
        """Whether its scores say more than its predictions."""
        return self.scores is not None and self.score_kind not in ("answers", "labels")

    @property
    def entry_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def mean(self, values: Floats) -> float:
        """Return the weighted mean of a value for each entry."""
        return float(np.average(values, weights=self.weights))

    def effective_units(self, members: NDArray[np.bool_] | slice = slice(None)) -> float:
        """Count the units among these entries. With weights, it is Kish's effective number."""
        numbers = self.units.numbers[members]
        if self.weights is None:
            return count_rows(numbers)
        return effective_count(np.bincount(numbers, self.weights[members]))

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
        if positions.dtype == bool and len(positions) == len(self) and positions.all():
            return self
        arrays = {name: getattr(self, name) for name in PER_ENTRY}
        taken: dict[str, Any] = {name: array[positions] for name, array in arrays.items() if array is not None}
        intact = None if self.intact is None else self.intact.take(positions)
        subgroups = {column: numbers[positions] for column, numbers in self.subgroups.items()}
        return replace(self, intact=intact, subgroups=subgroups, **taken)

    def mixed(self, other: "Sample", chosen: NDArray[np.bool_]) -> "Sample":
        """Return a copy that has the other sample's predictions in the chosen entries."""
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
class SamplingUnits:
    """The independent units of a sample: its test rows, or its groups. `numbers` has each entry's unit.

    Groups may be few and unequal, so they get cluster-robust errors with a leverage correction, and Student's t.
    """

    numbers: NDArray[np.int64]
    grouped: bool = False

    @classmethod
    def of(cls, rows: NDArray[np.int64], groups: NDArray[np.int64] | None) -> "SamplingUnits":
        """Use the groups if there are at least two. With one group, fall back on its rows."""
        if groups is None:
            return cls(rows)
        return cls(groups, grouped=True) if count_rows(groups) > 1 else cls(rows)

    @cached_property
    def shares(self) -> Floats:
        """Each unit's share of the entries."""
        return np.bincount(self.numbers) / len(self.numbers)

    @property
    def count(self) -> int:
        return count_rows(self.numbers)

    @property
    def degrees_of_freedom(self) -> float:
        return effective_degrees_of_freedom(self.shares) if self.grouped else math.inf

    @property
    def quantile(self) -> float:
        """The half-width of a 95% interval, in standard errors."""
        return critical_value(self.degrees_of_freedom)

    def totals(self, influence: NDArray[np.floating]) -> Floats:
        """Sum the influences within each unit. The squares of these sums add up to the variance."""
        totals = np.asarray(np.bincount(self.numbers, weights=influence), dtype=np.float64)
        # The leverage correction (as in CR3): a large group pulls the estimate towards itself.
        return totals / (1 - self.shares) if self.grouped else totals

    def standard_error(self, influence: NDArray[np.floating]) -> float:
        """Return the standard error from each entry's influence. For a paired difference, pass their difference."""
        return float(np.sqrt(np.square(self.totals(influence)).sum()))


def effective_count(weights: NDArray[Any]) -> float:
    """Return Kish's effective sample size."""
    squares = float(np.square(weights).sum())
    return float(weights.sum() ** 2 / squares) if squares else 0.0


def effective_degrees_of_freedom(shares: Floats) -> float:
    """Return Kish's effective number of groups, less one."""
    return max(effective_count(shares) - 1, 1.0)


def critical_value(degrees_of_freedom: float) -> float:
    return Z_95 if math.isinf(degrees_of_freedom) else float(stdtrit(degrees_of_freedom, 0.975))


def satterthwaite_degrees_of_freedom(parts: Iterable[tuple[float, float]]) -> float:
    """Return the Welch-Satterthwaite degrees of freedom of a sum of (variance, degrees of freedom) parts."""
    parts = list(parts)
    total = sum(variance for variance, _ in parts)
    if not 0 < total < math.inf:
        return min((degrees_of_freedom for _, degrees_of_freedom in parts), default=math.inf)
    slack = sum((variance / total) ** 2 / degrees_of_freedom for variance, degrees_of_freedom in parts)
    return 1 / slack if slack else math.inf


def influence_on_mean(values: Floats, weights: Floats | None = None) -> Floats:
    count = len(values)
    influence: Floats = (values - np.average(values, weights=weights)) / np.sqrt(count * max(count - 1, 1))
    return influence if weights is None else influence * weights / weights.mean()


def influence_on_share(sample: Sample, hits: NDArray[Any], members: NDArray[np.bool_]) -> Floats:
    """Return each entry's influence on the mean of `hits` among the members. The others have none."""
    influence = np.zeros(len(sample))
    if members.any():
        weights = None if sample.weights is None else sample.weights[members]
        influence[members] = influence_on_mean(hits[members].astype(np.float64), weights)
    return influence


def jackknife(compute: Callable[[Sample], float], sample: Sample) -> Floats:
    """Estimate each entry's influence on any metric, by leaving out each unit in turn, or each block of units."""
    row_of = np.unique(sample.units.numbers, return_inverse=True)[1]
    group_of = row_of % MAX_JACKKNIFE_BLOCKS
    count = int(group_of.max()) + 1
    if count < 2:
        return np.zeros(len(sample))
    without = np.array([compute(sample.take(group_of != group)) for group in range(count)], dtype=np.float64)
    known = np.isfinite(without)
    of_group = np.where(known, without[known].mean() - without if known.any() else 0, 0) * np.sqrt(1 - 1 / count)
    # Shared out so that the rows' squares add up to the group's.
    entries = np.bincount(row_of)
    members = np.bincount(np.arange(len(entries)) % MAX_JACKKNIFE_BLOCKS)
    influence: Floats = (of_group / np.sqrt(members))[group_of] / entries[row_of]
    return influence


def bootstrap_resamples(sample: Sample) -> Iterator[NDArray[np.int64]]:
    """Yield the positions of seeded bootstrap samples. Whole units are drawn, with all their entries."""
    distinct, row_of = np.unique(sample.units.numbers, return_inverse=True)
    random = np.random.RandomState(0)
    positions = np.arange(len(sample))
    for _ in range(BOOTSTRAP_RESAMPLES):
        times = np.bincount(random.randint(len(distinct), size=len(distinct)), minlength=len(distinct))
        yield np.repeat(positions, times[row_of])
