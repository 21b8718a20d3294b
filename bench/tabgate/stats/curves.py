"""`Curve`: the true and false positives at every threshold, from which precision-recall and cost curves are read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tabgate.stats.sample import Floats, Sample


@dataclass(frozen=True, eq=False)
class Curve:
    """Point k of a curve decides for the positive class in every entry whose score is `thresholds[k]` or more.

    Attributes:
        thresholds: The distinct scores, from the highest down.
        points: For each entry, the first point that decides for it.
    """

    thresholds: Floats
    points: NDArray[np.intp]
    positive: NDArray[np.bool_]
    weights: Floats

    @classmethod
    def of(cls, positive: NDArray[np.bool_], scores: Floats, weights: Floats) -> "Curve":
        negated, points = np.unique(-scores, return_inverse=True)
        return cls(-negated, points, positive, weights)

    @classmethod
    def of_binary(cls, sample: Sample) -> "Curve":
        assert sample.scores is not None
        return cls.of(sample.labels == 1, sample.scores, sample.entry_weights)

    def cumulative(self, values: Floats) -> Floats:
        """At each point, the sum of `values` over the entries that it decides for."""
        return np.bincount(self.points, values, len(self.thresholds)).astype(np.float64, copy=False).cumsum()

    @cached_property
    def true_positives(self) -> Floats:
        return self.cumulative(self.weights * self.positive)

    @cached_property
    def false_positives(self) -> Floats:
        return self.cumulative(self.weights * ~self.positive)

    @property
    def selected(self) -> Floats:
        return self.true_positives + self.false_positives

    @cached_property
    def precision(self) -> Floats:
        return self.true_positives / self.selected

    @cached_property
    def recall(self) -> Floats:
        recall: Floats = self.true_positives / self.true_positives[-1]
        return recall

    @property
    def false_positive_rate(self) -> Floats:
        rate: Floats = self.false_positives / self.false_positives[-1]
        return rate

    def mean_cost(self, costs: Floats) -> Floats:
        """At each point, the mean cost of a row. `costs` has a column for each of the two decisions."""
        if_all_negative = self.weights @ costs[:, 0]
        totals: Floats = if_all_negative + self.cumulative(self.weights * (costs[:, 1] - costs[:, 0]))
        return totals / float(self.weights.sum())
