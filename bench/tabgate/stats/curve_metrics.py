"""Metrics that are read off a curve: average precision, recall at a goal, and precision in the top k.

Where such a metric implies a threshold, that threshold varies with the sample too, and its influences allow for that.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from tabgate.stats import intervals
from tabgate.stats.curves import Curve
from tabgate.stats.metric import BINARY, Metric
from tabgate.stats.roc_auc import binary_problems
from tabgate.stats.sample import Z_95, Floats, Sample, effective_count, influence_on_share
from tabgate.stats.worst_case import size_biased_mean

SHARE = (0.0, 1.0)
# A goal that is missed by no more than this is met, so that the order of a sum does not decide.
ROUNDING = 1e-12
FEW_ROWS = 2.5


def _curves(sample: Sample) -> list[Curve]:
    return [Curve.of(positive, scores, sample.entry_weights) for positive, scores in binary_problems(sample)]


def _area(curve: Curve) -> float:
    return float(np.diff(curve.recall, prepend=0) @ curve.precision)


def average_precision(sample: Sample) -> float:
    areas = list(map(_area, _curves(sample)))
    return sum(areas) / len(areas) if areas else math.nan


def average_precision_influence(sample: Sample) -> Floats:
    """An entry counts by its own precision, and changes the precision of every positive that is ranked below it."""
    total = np.zeros(len(sample))
    curves = _curves(sample)
    for curve in curves:
        steps = np.diff(curve.recall, prepend=0) / curve.selected
        of_a_hit, of_any = (np.cumsum(each[::-1])[::-1][curve.points] for each in (steps, steps * curve.precision))
        own = (curve.precision[curve.points] - _area(curve)) / curve.true_positives[-1]
        total += curve.weights * (curve.positive * (own + of_a_hit) - of_any)
    return total / max(len(curves), 1)


def average_precision_interval(sample: Sample, value: float) -> intervals.Interval:
    """Wilson's interval, on no more units than the rarest class has. The lower end allows for an upward bias."""
    rarest = min(intervals.units_by_class(sample))
    low, high = intervals.proportion_interval(sample, value, average_precision_influence(sample), most=rarest)
    return max(low - _average_precision_bias(sample), 0.0), high


def _average_precision_bias(sample: Sample) -> float:
    """Each positive counts itself in its own precision. Return how much that adds."""
    biases = []
    for curve in _curves(sample):
        points, weights = curve.points[curve.positive], curve.weights[curve.positive]
        own_part = weights / curve.selected[points] * (1 - curve.precision[points])
        biases.append(float(np.average(own_part, weights=weights)))
    return sum(biases) / len(biases)


def average_precision_of_one_more_row(sample: Sample) -> float:
    """Return the mean effect of a negative that is ranked first, or of a positive that is ranked last.

    The first such row costs the most, and each further one less. The gate's score bound allows for about z² units of
    them, so the mean is taken over that many.
    """
    units = Z_95**2
    effects = []
    for curve in _curves(sample):
        negatives, positives = (
            units * size_biased_mean(np.bincount(sample.units.numbers[own], curve.weights[own]))
            for own in (~curve.positive, curve.positive)
        )
        steps = np.diff(curve.recall, prepend=0)
        with_negatives = steps @ (curve.true_positives / (curve.selected + negatives))
        with_positives = _area(curve) * curve.true_positives[-1] / (curve.true_positives[-1] + positives)
        effects.append(float(_area(curve) - min(with_negatives, with_positives)) / units)
    # A wrong row is ranked too high in one class, and too low in another.
    return max(effects, default=math.inf) * min(2 / max(len(effects), 1), 1)


@dataclass(frozen=True, eq=False)
class _RecallAtGoal:
    """The highest recall at which the precision, or else the false-positive rate, meets its `goal`.

    Each entry has a *surplus*, and a point of the curve meets the goal where their sum is 0 or more. Moving that bar by
    the sum's standard error shows how far the recall may move.
    """

    sample: Sample
    goal: float
    of_precision: bool

    @cached_property
    def curve(self) -> Curve:
        return Curve.of_binary(self.sample)

    @cached_property
    def _sums(self) -> Floats:
        curve = self.curve
        if self.of_precision:
            return curve.true_positives - (self.goal - ROUNDING) * curve.selected
        sums: Floats = (self.goal + ROUNDING) * curve.false_positives[-1] - curve.false_positives
        return sums

    @cached_property
    def point(self) -> int:
        """The last point that meets the goal, or -1."""
        return self._last_point_over(0.0)

    @property
    def value(self) -> float:
        return self._recall_at(self.point)

    @cached_property
    def _surplus(self) -> Floats:
        curve = self.curve
        selected = curve.points <= self.point
        own = selected * (curve.positive - self.goal) if self.of_precision else ~curve.positive * (self.goal - selected)
        surplus: Floats = curve.weights * own
        return surplus

    @cached_property
    def _errors(self) -> Floats:
        """At each point, the standard error of the sum if the goal were just met."""
        curve = self.curve
        squares = np.square(curve.weights)
        counted = curve.cumulative(squares) if self.of_precision else squares[~curve.positive].sum()
        # Under groups, by as much as they widen it at the chosen point.
        alone = float(np.linalg.norm(self._surplus))
        design = self.sample.units.standard_error(self._surplus) / alone if alone else 1.0
        errors: Floats = np.sqrt(self.goal * (1 - self.goal) * counted) * max(design, 1.0)
        return np.broadcast_to(errors, self._sums.shape)

    def recall_range(self, z: float) -> intervals.Interval:
        """The recall if the goal has to be met by z standard errors, and if it may be missed by as many."""
        low, high = (self._recall_at(self._last_point_over(sign * z * self._errors)) for sign in (1, -1))
        return low, high

    @cached_property
    def _at_fixed_threshold(self) -> Floats:
        return influence_on_share(self.sample, self.curve.points <= self.point, self.curve.positive)

    @cached_property
    def influence(self) -> Floats:
        if self.point < 0:
            return self._at_fixed_threshold
        low, high = self.recall_range(Z_95)
        slope = (high - low) / (2 * Z_95 * self._errors[self.point])
        influence: Floats = self._at_fixed_threshold + slope * self._surplus
        return influence

    def half_widths(self, z: float) -> tuple[float, float]:
        """How much lower and higher the true recall may be: by the error of the threshold, and by that of the count."""
        positives = self.sample.effective_units(self.curve.positive)
        error = self.sample.units.standard_error(self._at_fixed_threshold)
        if error and not self.sample.independent:
            positives = min(self.value * (1 - self.value) / error**2, int(self.curve.positive.sum()))
        z *= self.sample.units.quantile / Z_95
        by_count = np.array(intervals.wilson_interval(self.value, positives, z)) - self.value
        by_threshold = np.array(self.recall_range(z)) - self.value
        together = _correlation(self.sample, self._at_fixed_threshold, self._surplus)
        down, up = np.sqrt(by_count**2 + by_threshold**2 + 2 * max(together, 0) * by_count * by_threshold)
        return float(down), float(up)

    def _last_point_over(self, bar: Floats | float) -> int:
        return int(np.flatnonzero(self._sums >= bar).max(initial=-1))

    def _recall_at(self, point: int) -> float:
        return float(self.curve.recall[point]) if point >= 0 else 0.0


def _correlation(sample: Sample, one: Floats, other: Floats) -> float:
    one, other = sample.units.totals(one), sample.units.totals(other)
    scale = math.sqrt((one @ one) * (other @ other))
    return float(one @ other / scale) if scale else 0.0


def _recall_at_goal(goal: float, of_precision: bool) -> Metric:
    def compute(sample: Sample) -> float:
        return _RecallAtGoal(sample, goal, of_precision).value if binary_problems(sample) else math.nan

    def interval(sample: Sample, value: float) -> intervals.Interval:
        down, up = _RecallAtGoal(sample, goal, of_precision).half_widths(Z_95)
        return max(value - down, 0.0), min(value + up, 1.0)

    def paired_bounds(old: Sample, new: Sample, level: float) -> intervals.Interval:
        """Combine the two intervals by the method of variance estimates recovery (MOVER)."""
        before, after = (_RecallAtGoal(each, goal, of_precision) for each in (old, new))
        together = max(_correlation(new, before.influence, after.influence), 0)
        (old_down, old_up), (new_down, new_up) = (each.half_widths(-float(ndtri(level))) for each in (before, after))

        def combined(one: float, other: float) -> float:
            return math.sqrt(max(one**2 + other**2 - 2 * together * one * other, 0))

        change = after.value - before.value
        return change - combined(new_down, old_up), change + combined(new_up, old_down)

    return Metric(
        compute,
        BINARY,
        interval=interval,
        influence=lambda sample: _RecallAtGoal(sample, goal, of_precision).influence,
        needs="scores",
        limits=SHARE,
        paired_bounds=paired_bounds,
    )


def recall_at_precision(precision: float) -> Metric:
    return _recall_at_goal(precision, of_precision=True)


def recall_at_fpr(rate: float) -> Metric:
    return _recall_at_goal(rate, of_precision=False)


def _top_shares(sample: Sample, count: int) -> Floats:
    """Return 1 for each of the `count` highest scores. Entries that tie for the last place share what is left of it."""
    assert sample.scores is not None
    count = min(count, len(sample))
    if count < 1:
        return np.zeros(len(sample))
    last = np.partition(sample.scores, -count)[-count]
    above, tied = sample.scores > last, sample.scores == last
    shares: Floats = above + tied * (count - above.sum()) / tied.sum()
    return shares


def precision_at_top(count: int) -> Metric:
    def top_weights(sample: Sample) -> Floats:
        return _top_shares(sample, count) * sample.entry_weights

    def compute(sample: Sample) -> float:
        return float(np.average(sample.labels, weights=top_weights(sample))) if len(sample) >= count else math.nan

    def influence(sample: Sample) -> Floats:
        """An entry at the top also pushes out one from the border, whose excess is estimated from those near it."""
        shares = _top_shares(sample, count)
        excess = sample.entry_weights * (sample.labels - compute(sample))
        reach = math.ceil(max(count**0.8, 5) / 2)
        near = _top_shares(sample, count + reach) - _top_shares(sample, count - reach)
        slopes = shares * (excess - np.average(excess, weights=near))
        influence: Floats = (slopes - slopes.mean()) / top_weights(sample).sum()
        return influence

    def interval(sample: Sample, value: float) -> intervals.Interval:
        rows = effective_count(top_weights(sample))
        low, high = intervals.proportion_interval(sample, value, influence(sample), rows)
        # Wilson's interval is too narrow where only one or two rows are of the other class, as is usual at the top.
        return 0.0 if value * rows < FEW_ROWS else low, 1.0 if (1 - value) * rows < FEW_ROWS else high

    def one_more_row(sample: Sample) -> float:
        by_unit = np.bincount(sample.units.numbers, top_weights(sample))
        return float(size_biased_mean(by_unit) / by_unit.sum())

    return Metric(
        compute,
        BINARY,
        interval=interval,
        influence=influence,
        needs="scores",
        limits=SHARE,
        needs_all_rows=True,
        gains_from_rows=False,
        one_more_row=one_more_row,
    )


AVERAGE_PRECISION = Metric(
    average_precision,
    interval=average_precision_interval,
    influence=average_precision_influence,
    needs="scores",
    correlation=0.75,
    one_more_row=average_precision_of_one_more_row,
    limits=SHARE,
)
