"""TabFSBench's Δ = (shifted - intact) / intact, of a metric that the sample has both ways."""

import math
from collections.abc import Callable

import numpy as np

from tabgate.stats.sample import Floats, Sample


def relative_gap(compute: Callable[[Sample], float], sample: Sample) -> float:
    """Undefined at an intact value of zero."""
    assert sample.intact is not None
    intact = compute(sample.intact)
    return (compute(sample) - intact) / intact if intact else math.nan


def relative_gap_parts(compute: Callable[[Sample], float], parts: Callable[[Sample], Floats], sample: Sample) -> Floats:
    """Both values come from the same rows, so the errors that they share cancel."""
    assert sample.intact is not None
    if not (intact := compute(sample.intact)):
        return np.zeros(len(sample))
    return (parts(sample) - compute(sample) / intact * parts(sample.intact)) / intact
