"""Step 3, estimate: the loss in a metric from old to new predictions on the same rows, with confidence bounds.

The standard error comes from each row's influence. The upper bound is a score bound that allows for one unseen row, and
a missing answer counts as the worst one. `docs/statistics.md` gives the formulas.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tabgate.compare.checks import Check
from tabgate.compare.pairing import Pair
from tabgate.stats.averages import Average
from tabgate.stats.differences import Difference, SamplingError
from tabgate.stats.metric import Metric
from tabgate.stats.sample import Floats, Sample, count_rows, effective_count, satterthwaite_degrees_of_freedom

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Loss:
    """The loss in one check, for one pair of results.

    `paired` marks the result's entries that `old`, `new` and `influence` cover. `missing` counts the rows that only the
    reference answered. `size`, `unseen` and `slack` are as in `Difference`. `widening` is
    further slack, for a metric that is not smooth, which shrinks with more rows.
    """

    check: Check
    paired: Mask
    old: Sample
    new: Sample
    missing: int
    before: float
    after: float
    influence: Floats
    size: float = 0.0
    unseen: float = 0.0
    slack: tuple[float, float] = (0.0, 0.0)
    degrees_of_freedom: float = math.inf
    widening: tuple[float, float] = (0.0, 0.0)

    @property
    def allowance(self) -> tuple[float, float]:
        """How much lower and higher the bounds reach than the standard error alone would put them."""
        return self.slack[0] + self.widening[0], self.slack[1] + self.widening[1]

    def add_to(self, average: Average, table: str = "", question: Hashable = None, seed: int | None = None) -> None:
        average.add(table, self.size)
        average.add_influence(table, self.new.units, self.influence)
        average.add_allowances(table, self.allowance, self.unseen, self.degrees_of_freedom)
        average.add_seed(table, question, seed, self.size)


def estimate_loss(pair: Pair, check: Check, same_model: bool = False) -> Loss:
    """Estimate the loss. Its size is NaN if the metric is not defined.

    If the two sides lack different answers, it is estimated on both the union and the intersection of the answered
    rows, and the worse estimate is returned.
    """
    members = check.members & pair.shared
    in_old = members & check.metric.usable(pair.old)
    in_new = members & check.metric.usable(pair.new)
    choices = [in_old] if np.array_equal(in_old, in_new) else [in_old | in_new, in_old & in_new]
    with np.errstate(all="ignore"):  # A wild prediction may overflow, which leaves a bound that passes nothing.
        losses = [_on_rows(pair, check, paired, same_model) for paired in choices]
    defined = [loss for loss in losses if math.isfinite(loss.size)]
    return losses[0] if len(losses) == 1 else max(defined or losses, key=_severity)


def _severity(loss: Loss) -> tuple[bool, float]:
    """Rank estimates by their upper bound or, if both bounds exceed the margin, by their size."""
    bound = mean_loss([loss]).upper(loss.check.alpha / 2)
    is_over = not bound <= loss.check.margin_from(loss.before)
    return is_over, loss.size if is_over else bound


def mean_loss(seeds: Sequence[Loss]) -> Difference:
    """Average one check's loss over cases that differ only in the seed."""
    if not all(math.isfinite(loss.size) for loss in seeds):
        return Difference(math.nan)
    average = Average()
    for seed, loss in enumerate(seeds):
        loss.add_to(average, seed=seed)
    with np.errstate(all="ignore"):
        return average.against()


def expected_retraining_loss(metric: Metric, sample: Sample) -> Difference:
    """What the loss of an equally good model would look like, if its scores were correlated by 0.9 with these."""
    sample = sample.take(metric.usable(sample))
    value = metric.value(sample)
    if not math.isfinite(value):
        return Difference(math.nan)
    influence = metric.influence_of(sample)
    if sample.scores is not None:
        # Both models meet the same labels, so only what varies within a class can differ between them.
        counts = np.maximum(np.bincount(sample.labels), 1)
        influence = influence - (np.bincount(sample.labels, influence) / counts)[sample.labels]
    error = math.sqrt(2 * (1 - metric.correlation)) * sample.units.standard_error(influence)
    unseen = metric.effect_of_one_more_row(sample, other=None)
    unit = _unit(metric, value)
    return Difference(0.0, (SamplingError(error / unit, sample.units.degrees_of_freedom),), unseen / unit)


def _on_rows(pair: Pair, check: Check, paired: Mask, same_model: bool) -> Loss:
    metric = check.metric
    old, new = pair.old.take(paired), pair.new.take(paired)
    missing = count_rows(new.rows[~metric.usable(new)])
    old, new = metric.impute_worst_case(old, new), metric.impute_worst_case(new, old)
    before, after = metric.value(old), metric.value(new)
    facts = (check, paired, old, new, missing, before, after)
    if same_model:
        return Loss(*facts, influence=np.zeros(len(new)))
    if not math.isfinite(before + after):
        return Loss(*facts, influence=np.zeros(len(new)), size=math.nan)

    unit = _unit(metric, before)
    size = metric.sign * (before - after) / unit
    of_old = metric.influence_of(old)
    influence = metric.sign * (of_old - metric.influence_of(new)) / unit
    if not metric.bounded:
        # The old value, which the loss is a share of, is uncertain too.
        influence -= size * math.copysign(1, before) * of_old / unit
    unseen = max(metric.effect_of_one_more_row(*both) for both in ((old, new), (new, old)))
    (old_worse, old_better), (new_worse, new_better) = _slack(metric, old), _slack(metric, new)
    loss = Loss(
        *facts,
        influence=influence,
        size=size,
        unseen=unseen / unit,
        slack=((old_worse + new_better) / unit, (old_better + new_worse) / unit),
        degrees_of_freedom=_degrees_of_freedom(new, influence, unseen / unit),
    )
    return _widened(loss, metric.paired_bounds(old, new, check.alpha / 2)) if metric.paired_bounds else loss


def _widened(loss: Loss, change: tuple[float, float]) -> Loss:
    """Widen the loss's bounds until they hold the metric's own bounds on the change. The extra is sampling error."""
    low, high = sorted(-loss.check.metric.sign * end for end in change)
    usual = mean_loss([replace(loss, slack=(0.0, 0.0))])
    level = loss.check.alpha / 2
    return replace(loss, widening=(max(usual.lower(level) - low, 0.0), max(high - usual.upper(level), 0.0)))


def _unit(metric: Metric, old_value: float) -> float:
    return 1.0 if metric.bounded else max(abs(old_value), np.finfo(float).tiny)


def _slack(metric: Metric, sample: Sample) -> tuple[float, float]:
    """How much worse and how much better than it seems the model could be on these rows."""
    lower, higher = metric.slack(sample)
    lower += metric.bias(sample) if metric.bias else 0.0
    return (lower, higher) if metric.higher_is_better else (higher, lower)


def _degrees_of_freedom(sample: Sample, influence: Floats, unseen: float) -> float:
    """Return Welch-Satterthwaite degrees of freedom over the classes, so a rare class widens the interval."""
    strata = np.zeros(len(sample), dtype=int) if sample.scores is None else sample.labels
    parts = []
    for stratum in np.flatnonzero(np.bincount(strata)):
        members = strata == stratum
        count = count_rows(sample.rows[members]) if sample.weights is None else effective_count(sample.weights[members])
        parts.append((float(np.square(influence[members]).sum()), max(count - 1, 1)))
    return satterthwaite_degrees_of_freedom(
        [*parts, (np.square(unseen), min(degrees_of_freedom for _, degrees_of_freedom in parts))]
    )
