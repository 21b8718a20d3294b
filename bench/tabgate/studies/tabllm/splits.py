"""TabLLM's splits and shots. One seed drives both."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.errors import CannotRun

HELD_OUT = 0.2


def parts(labels: NDArray[Any], seed: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A fifth of the rows is tested, whatever their classes."""
    order = np.random.default_rng(seed).permutation(len(labels))
    tested = math.ceil(HELD_OUT * len(labels))
    return order[tested:], order[:tested]


def examples(labels: NDArray[Any], shots: int, seed: int) -> NDArray[np.int64]:
    """Equally many of each class, drawn with replacement. The last class takes what is left over."""
    if labels.dtype.kind == "f":
        raise CannotRun("TabLLM draws its shots by class, and a regression has none")
    classes = np.unique(labels)
    counts = [shots // len(classes)] * len(classes)
    counts[-1] += shots - sum(counts)
    random = np.random.RandomState(seed)
    drawn = [
        random.choice(np.flatnonzero(labels == label), count) for label, count in zip(classes, counts, strict=True)
    ]
    return np.random.RandomState(seed).permutation(np.concatenate(drawn))
