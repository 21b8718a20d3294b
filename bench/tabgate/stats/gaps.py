"""TabFSBench's Δ = (shifted - intact) / intact, of a metric that the sample has both ways."""

import math
from collections.abc import Callable

import numpy as np

from tabgate.stats.sample import Floats, Sample

# Of the labels' size. The error of an exact fit is rounding, and a ratio to it means nothing.
AS_GOOD_AS_ZERO = 1e-10


def _intact(compute: Callable[[Sample], float], sample: Sample) -> float:
    assert sample.intact is not None
    value = compute(sample.intact)
    return 0.0 if abs(value) <= AS_GOOD_AS_ZERO * np.abs(sample.labels).max() else value


def relative_gap(compute: Callable[[Sample], float], sample: Sample) -> float:
    """Undefined at an intact value of zero."""
    intact = _intact(compute, sample)
    return (compute(sample) - intact) / intact if intact else math.nan


def relative_gap_influence(
    compute: Callable[[Sample], float], influence: Callable[[Sample], Floats], sample: Sample
) -> Floats:
    """Both values come from the same rows, so the errors that they share cancel."""
    assert sample.intact is not None
    intact = _intact(compute, sample)
    if not intact:
        return np.zeros(len(sample))
    return (influence(sample) - compute(sample) / intact * influence(sample.intact)) / intact
