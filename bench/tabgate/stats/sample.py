"""Predictions beside their labels, and how their rows add up to an error."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RESAMPLES = 1000
MOST_LEFT_OUT = 2000


@dataclass(frozen=True, eq=False)
class Sample:
    """One entry for each prediction. A test row appears in `rows` more than once if a shift made several of it.

    `probabilistic` scores are log-odds, and others only rank the rows. Under a shift, `intact` holds for each entry
    what the same model predicts for that row without the shift.
    """

    rows: NDArray[np.int64]
    labels: NDArray[Any]
    predictions: Floats
    scores: Floats | None = None
    probabilistic: bool = True
    intact: "Sample | None" = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_rows(self) -> int:
        return count_rows(self.rows)

    @property
    def independent(self) -> bool:
        return self.n_rows == len(self)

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
        return Sample(rows, labels, self.predictions[positions], scores, self.probabilistic, intact)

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


def standard_error(rows: NDArray[np.int64], influence: NDArray[np.floating]) -> float:
    """From each entry's influence on a metric. Those of two models on the same rows can be subtracted first.

    The entries of one test row add up before anything is squared, since they are not independent.
    """
    return float(np.sqrt(np.square(np.bincount(rows, weights=influence)).sum()))


def influence_on_mean(values: Floats) -> Floats:
    influence: Floats = (values - values.mean()) / np.sqrt(len(values) * max(len(values) - 1, 1))
    return influence


def jackknife(compute: Callable[[Sample], float], sample: Sample) -> Floats:
    """Each entry's influence on any metric, from leaving out each test row in turn, or each group of many."""
    row_of = np.unique(sample.rows, return_inverse=True)[1]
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
    """Positions of seeded bootstrap samples. A test row is drawn with all its entries, which are not independent."""
    distinct, row_of = np.unique(sample.rows, return_inverse=True)
    random = np.random.RandomState(0)
    positions = np.arange(len(sample))
    for _ in range(RESAMPLES):
        times = np.bincount(random.randint(len(distinct), size=len(distinct)), minlength=len(distinct))
        yield np.repeat(positions, times[row_of])
