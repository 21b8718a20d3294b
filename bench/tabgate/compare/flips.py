"""The share of decisions that differ between two builds, and the check of the limit on it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tabgate.compare.decision import ErrorRates, check_outcome
from tabgate.compare.pairing import Pair
from tabgate.compare.same_model import is_same_model
from tabgate.core.settings import FLIP_RATE, GateSettings
from tabgate.results.record import CheckRecord
from tabgate.results.statuses import CANNOT_TELL, WORSE
from tabgate.stats.differences import NO_DIFFERENCE, Difference, SamplingError
from tabgate.stats.sample import Sample, influence_on_mean


def flipped(old: Sample, new: Sample) -> NDArray[np.bool_]:
    """Mark the entries whose decision differs. One that only one side answered counts too."""
    return np.asarray((old.valid != new.valid) | (old.valid & (old.predictions != new.predictions)))


def flip_checks(pair: Pair, limits: GateSettings, levels: ErrorRates) -> list[CheckRecord]:
    """Return the check of `gate.max.flip_rate`, if that is set and the pair has decisions.

    It passes if the share is shown to be under the limit, and is `worse` if it is shown to be over.
    """
    limit = limits.max_flip_rate
    if limit is None or pair.result.task == "regression" or not pair.shared.any():
        return []
    old, new = pair.old.take(pair.shared), pair.new.take(pair.shared)
    same_model = is_same_model(pair, on_all_rows=not pair.result.stopped_early)
    flips = flipped(old, new).astype(np.float64)
    error = SamplingError(new.units.standard_error(influence_on_mean(flips, new.weights)), new.units.degrees_of_freedom)
    share = NO_DIFFERENCE if same_model else Difference(new.mean(flips), (error,), unseen=1 / new.effective_units())
    outcome = check_outcome(FLIP_RATE, share, limit, levels, new.n_rows)
    if outcome.verdict == WORSE and share.lower(levels.to_fail) <= limit:
        outcome = replace(outcome, verdict=CANNOT_TELL)
    return [replace(outcome, old=0.0, new=share.size, low=max(outcome.low or 0.0, 0.0))]
