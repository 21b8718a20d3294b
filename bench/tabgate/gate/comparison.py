"""Old and new predictions side by side, row by row."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tabgate.gate.checks import Check
from tabgate.gate.unanswered import at_its_worst
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Floats, Sample

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Comparison:
    """`paired` marks the result's entries that `old`, `new` and `influence` are about.

    Of those, `lost` marks the ones that only the golden answered, and `gained` the ones that only the new run did.
    Floors, ceilings and tolerances are multiples of `unit`. `p_value` is one-sided, in the direction of the change.
    """

    paired: Mask
    old: Sample
    new: Sample
    lost: Mask
    gained: Mask
    before: float
    after: float
    drop: Drop
    influence: Floats
    p_value: float
    unit: float


def compare(old: Sample, new: Sample, check: Check) -> list[Comparison]:
    """First on the rows that either run answered, where a missing answer counts against its run.

    That alone would let the golden's missing answers hide a loss. So where the two did not answer the same rows, a
    second comparison keeps to those that both did. One whose metric is not defined is left out.
    """
    in_old, in_new = check.members & check.metric.usable(old), check.members & check.metric.usable(new)
    choices = [in_old] if np.array_equal(in_old, in_new) else [in_old | in_new, in_old & in_new]
    return list(filter(None, (_compared(old, new, check, paired) for paired in choices)))


def values(old: Sample, new: Sample, check: Check) -> tuple[float, float]:
    """The golden's own value, and the new one on the same rows, with no test."""
    metric = check.metric
    answered = check.members & metric.usable(old)
    old, new = old.take(answered), new.take(answered)
    return metric.value(old), metric.value(at_its_worst(metric, new, old))


def same_answers(old: Sample | None, new: Sample | None) -> bool:
    if old is None or new is None:
        return old is new
    scores = old.scores is None or new.scores is None or np.array_equal(old.scores, new.scores, equal_nan=True)
    predictions = np.array_equal(old.predictions, new.predictions, equal_nan=True)
    return scores and predictions and same_answers(old.intact, new.intact)


def _compared(old: Sample, new: Sample, check: Check, paired: Mask) -> Comparison | None:
    metric = check.metric
    old, new = old.take(paired), new.take(paired)
    lost, gained = ~metric.usable(new), ~metric.usable(old)
    old, new = at_its_worst(metric, old, new), at_its_worst(metric, new, old)
    before, after = metric.value(old), metric.value(new)
    if not (math.isfinite(before) and math.isfinite(after)):
        return None
    influence = np.zeros(len(new)) if same_answers(old, new) else metric.influence_on_drop(old, new)
    # The order of a sum must not turn "no change" into a loss, nor a loss of just the floor into more.
    size = 0.0 if math.isclose(before, after, rel_tol=1e-12) else float(f"{metric.sign * (before - after):.12g}")
    drop = Drop(size, new.units.standard_error(influence), new.units.freedom)
    return Comparison(
        paired=paired,
        old=old,
        new=new,
        lost=lost,
        gained=gained,
        before=before,
        after=after,
        drop=drop,
        influence=influence,
        p_value=metric.p_value(old, new, drop),
        unit=check.unit(before),
    )
