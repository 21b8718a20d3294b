"""The rows in which a result differs from its golden. They are stored with the result, for reports to show."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.compare.estimation import Loss
from tabgate.compare.soundness import pairing_fault
from tabgate.gate.goldens.golden import JITTER, Golden
from tabgate.results.mistakes import cells_as_text, max_stored_rows, within_size_limit
from tabgate.results.result import Result
from tabgate.shifts.registry import NO_SHIFT
from tabgate.stats.sample import Sample

# The names of the exhibits. The others follow the order of the first, which holds places in the result.
CHANGED, OLD_PREDICTION, OLD_SCORE = "changed", "golden prediction", "golden score"
CHANGED_CELLS = "changed cells"
MIN_SCORE_CHANGE = 10 * JITTER
PREDICTION_TOLERANCE = JITTER / 100


def with_changed_rows(result: Result, golden: Golden, loss: Loss | None) -> Result:
    """Attach the rows that differ from the golden, those that add most to `loss` first."""
    if pairing_fault(golden.paired_with(result.whole)):
        return result
    pair = golden.paired_with(result)
    old, new = pair.old, pair.new
    harm = np.zeros(len(new))
    if loss:
        harm[loss.paired] = loss.influence
    harm[old.valid & ~new.valid] = np.inf
    changed = np.flatnonzero(pair.shared & _differ(old, new))
    if not len(changed):
        return result
    changed = changed[np.argsort(-harm[changed], kind="stable")]

    exhibits: dict[str, Any] = {CHANGED: changed, OLD_PREDICTION: pair.arrays["prediction"][changed]}
    if "score" in pair.arrays:
        exhibits[OLD_SCORE] = pair.arrays["score"][changed]
    # Under a shift, the table's cells are not those that the model was given.
    if result.features is not None and result.case.shift == NO_SHIFT:
        rows = result.rows[changed[: max_stored_rows(result.features)]]
        exhibits[CHANGED_CELLS] = within_size_limit(cells_as_text(result.features.reindex(rows), result.ids))
    return replace(result, exhibits={**result.exhibits, **exhibits})


def _differ(old: Sample, new: Sample) -> NDArray[np.bool_]:
    """Mark the rows whose prediction or score differs by more than rounding."""
    same = np.isclose(old.predictions, new.predictions, rtol=PREDICTION_TOLERANCE, atol=0, equal_nan=True)
    if old.scores is not None and new.scores is not None:
        close = np.isclose(old.scores, new.scores, rtol=0, atol=MIN_SCORE_CHANGE, equal_nan=True)
        same &= close.reshape(len(new), -1).all(axis=1)
    return np.asarray(~same)
