"""Step 3, estimate: the loss in a metric from old to new predictions for the same rows, and its confidence bounds.

**The standard error** comes from each row's influence on the two values: DeLong's for ROC-AUC, the delta method for
other built-in metrics, and the jackknife for your own. Its degrees of freedom are Welch's, over the classes. Under a
split by groups, groups take the place of rows. For RMSE and your own regression metrics, the loss is a share of the old
value.

**The upper bound** is a score bound, like Wilson's for a proportion. With loss d, standard error s and the normal
quantile z, it is d + W, where W solves W² = z² (s² + W h). Here h is how much the metric differs by whether one more
row is answered rightly or badly. So the bound stays honest when the rows hold few disagreements or none: 30 decisions
that agree leave room for a loss of 0.12 in accuracy. A bad answer is the wrong class at odds of 999 to 1 or more, or an
error of five times the RMSE, and no less than the most by which the two models differ in a row. Worse answers than
that, on rows so rare that the sample has none, are beyond any bound.

**The lower bound** is d - t √(s² + h²). Both are one-sided at half of `alpha`, so together they make a 95% interval.
They are wider by the bias of `ece`, and by what is in doubt where a service gave only a bound for a score.

**A missing answer** counts as the worst one for the metric: the wrong class, ranked last, or an error as large as the
largest. So that the golden's missing answers cannot hide a loss, the two are also compared on the rows that both
answered, and the higher bound stands.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tabgate.compare.checks import Check
from tabgate.compare.pairing import Pair
from tabgate.stats.averages import Average
from tabgate.stats.differences import Difference, SamplingError
from tabgate.stats.extremes import effect_of_one_more_row
from tabgate.stats.metrics import Metric
from tabgate.stats.sample import Floats, Sample, count_rows, joint_freedom

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Loss:
    """Of one check on one pair. `paired` marks the result's entries that `old`, `new` and `influence` are about.

    `missing` counts the rows that only the reference answered. The fields from `size` on are as in `Difference`.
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
    doubt: tuple[float, float] = (0.0, 0.0)
    freedom: float = math.inf

    def add_to(self, average: Average, table: str = "", question: Hashable = None, seed: int | None = None) -> None:
        average.add(table, self.size)
        average.add_influence(table, self.new.units, self.influence)
        average.allow_for(table, self.doubt, self.unseen, self.freedom)
        average.add_seed(table, question, seed, self.size)


def estimate(pair: Pair, check: Check, same_model: bool = False) -> Loss:
    """Its size is NaN where the metric is not defined."""
    in_old = check.members & check.metric.usable(pair.old)
    in_new = check.members & check.metric.usable(pair.new)
    choices = [in_old] if np.array_equal(in_old, in_new) else [in_old | in_new, in_old & in_new]
    with np.errstate(all="ignore"):  # A wild prediction may overflow, which leaves a bound that passes nothing.
        losses = [_on_rows(pair, check, paired, same_model) for paired in choices]
    defined = [loss for loss in losses if math.isfinite(loss.size)]
    return losses[0] if len(losses) == 1 else max(defined or losses, key=_gravity)


def _gravity(loss: Loss) -> tuple[bool, float]:
    """The higher bound stands. Of two that are both over the margin, the larger loss says more."""
    bound = mean_loss([loss]).upper(loss.check.alpha / 2)
    is_over = not bound <= loss.check.margin_from(loss.before)
    return is_over, loss.size if is_over else bound


def mean_loss(seeds: Sequence[Loss]) -> Difference:
    """Of one check, over cases that differ only in the seed."""
    if not all(math.isfinite(loss.size) for loss in seeds):
        return Difference(math.nan)
    average = Average()
    for seed, loss in enumerate(seeds):
        loss.add_to(average, seed=seed)
    with np.errstate(all="ignore"):
        return average.against()


def expected_of_retraining(metric: Metric, sample: Sample) -> Difference:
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
    unseen = effect_of_one_more_row(metric.compute, sample, other=None)
    unit = _unit(metric, value)
    return Difference(0.0, (SamplingError(error / unit, sample.units.freedom),), unseen / unit)


def _on_rows(pair: Pair, check: Check, paired: Mask, same_model: bool) -> Loss:
    metric = check.metric
    old, new = pair.old.take(paired), pair.new.take(paired)
    missing = count_rows(new.rows[~metric.usable(new)])
    old, new = metric.at_its_worst(old, new), metric.at_its_worst(new, old)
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
    unseen = max(effect_of_one_more_row(metric.compute, *both) for both in ((old, new), (new, old)))
    (old_worse, old_better), (new_worse, new_better) = _doubt(metric, old), _doubt(metric, new)
    return Loss(
        *facts,
        influence=influence,
        size=size,
        unseen=unseen / unit,
        doubt=((old_worse + new_better) / unit, (old_better + new_worse) / unit),
        freedom=_freedom(new, influence, unseen / unit),
    )


def _unit(metric: Metric, old_value: float) -> float:
    return 1.0 if metric.bounded else max(abs(old_value), np.finfo(float).tiny)


def _doubt(metric: Metric, sample: Sample) -> tuple[float, float]:
    """How much worse and how much better than it seems the model could be on these rows."""
    lower, higher = metric.doubt(sample)
    lower += metric.bias(sample) if metric.bias else 0.0
    return (lower, higher) if metric.higher_is_better else (higher, lower)


def _freedom(sample: Sample, influence: Floats, unseen: float) -> float:
    """A variance that comes from a rare class is known only as well as its few rows allow."""
    strata = np.zeros(len(sample), dtype=int) if sample.scores is None else sample.labels
    parts = []
    for stratum in np.unique(strata):
        members = strata == stratum
        parts.append((float(np.square(influence[members]).sum()), max(count_rows(sample.rows[members]) - 1, 1)))
    return joint_freedom([*parts, (np.square(unseen), min(freedom for _, freedom in parts))])
