"""The controls of the memorisation probe."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tabgate.models.predictions import Predictions
from tabgate.run.preparation import Setup

LEAST_MEMORY = 0.2
SIGNS = {"real own": 1, "real other": -1, "disguised own": -1, "disguised other": 1}


class Memory(NamedTuple):
    """`fallback` is how often rows of the other classes get the unseen label. `error` is that of `size`."""

    fallback: float
    size: float
    error: float


def control_counts(setup: Setup, answers: Mapping[str, Predictions]) -> dict[str, Any]:
    """How many of how many readable rows got the unseen label: of its own class, and of the other classes."""
    label = int(setup.splits[0].test.target[0])
    counts: dict[str, Any] = {"class": label}
    for name, (_, rows) in setup.controls.items():
        given, valid = answers[name].values == label, answers[name].valid
        for kind, members in {"own": rows.target == label, "other": rows.target != label}.items():
            counts[f"{name} {kind}"] = [int(given[members & valid].sum()), int((members & valid).sum())]
    return counts


def memory_of(classes: Sequence[Sequence[Mapping[str, Any]]]) -> Memory:
    """The mean over the classes that were held out, each with the control counts of its folds."""
    rates, variances = [], []
    for folds in classes:
        counts = np.array([[fold[name] for name in SIGNS] for fold in folds])
        hits, rows = counts.sum(axis=0).T
        if rows.all():
            # Folds repeat the same rows, so they add no precision. One hit and one miss keep a rate of 0 uncertain.
            distinct = counts[..., 1].max(axis=0)
            eased = (hits / rows * distinct + 1) / (distinct + 2)
            rates.append(hits / rows)
            variances.append((eased * (1 - eased) / (distinct + 2)).sum())
    if not rates:
        return Memory(math.nan, math.nan, math.nan)
    means = np.mean(rates, axis=0)
    return Memory(float(means[1]), float(means @ list(SIGNS.values())), math.sqrt(sum(variances)) / len(rates))
