"""Old and new predictions side by side, on the rows that both could be read for."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tabgate.gate.checks import Check
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Floats, Sample, standard_error


@dataclass(frozen=True, eq=False)
class Comparison:
    """`paired` marks the result's entries that `old`, `new` and `parts` are about.

    Floors, ceilings and tolerances are multiples of `unit`. `p_value` is one-sided, in the direction of the change.
    """

    paired: NDArray[np.bool_]
    old: Sample
    new: Sample
    before: float
    after: float
    drop: Drop
    parts: Floats
    p_value: float
    unit: float


def compare(old: Sample, new: Sample, check: Check) -> Comparison | None:
    """None where the metric is not defined."""
    metric = check.metric
    paired = check.members & metric.usable(old) & metric.usable(new)
    old, new = old.take(paired), new.take(paired)
    before, after = metric.value(old), metric.value(new)
    if not (math.isfinite(before) and math.isfinite(after)):
        return None
    parts = np.zeros(len(new)) if _same(old, new) else metric.drop_parts(old, new)
    # The order of a sum must not turn "no change" into a loss, nor a loss of just the floor into more.
    size = 0.0 if math.isclose(before, after, rel_tol=1e-12) else float(f"{metric.sign * (before - after):.12g}")
    drop = Drop(size, standard_error(new.rows, parts))
    unit = 1.0 if metric.bounded else abs(before)
    return Comparison(paired, old, new, before, after, drop, parts, metric.p_value(old, new, drop), unit)


def _same(old: Sample | None, new: Sample | None) -> bool:
    if old is None or new is None:
        return old is new
    scores = old.scores is None or new.scores is None or np.array_equal(old.scores, new.scores)
    return scores and np.array_equal(old.predictions, new.predictions) and _same(old.intact, new.intact)
