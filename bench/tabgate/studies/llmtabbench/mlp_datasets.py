"""LLMTabBench's MLP-synthetic family: normal features, labelled by a random ReLU network with no noise.

`mlpL_C` is copy C of level L: 1,000 rows of standard normal features with two decimals, labelled by whether a random
ReLU network's output is above its median.

Levels 1 to 7 have 0, 1, 2, 3, 5, 7 and 9 hidden layers, and 5, 10, 15, 20, 30, 40 and 50 features and units in a layer.

The sizes are LLMTabBench's. It publishes no generator, so the tables are not its tables. Weights are standard normal,
and each unit's input is standardised over the rows, since a deep network would otherwise be nearly linear. Level 1
states its rule. The report draws ROC-AUC against the level in `figures/complexity.png`.
"""

import itertools
import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate import Files, register_dataset, register_source
from tabgate.errors import DataError

# Hidden layers, features and width, for the levels 1 to 7.
LEVELS = ((0, 5, 0), (1, 10, 10), (2, 15, 15), (3, 20, 20), (5, 30, 30), (7, 40, 40), (9, 50, 50))
COPIES, ROWS = 5, 1000


def network_table(level: int, copy: int) -> tuple[pd.DataFrame, NDArray[np.int64], str]:
    """The features, the labels, and the rule where it is short enough to state. Half of the rows have each label."""
    depth, count, width = LEVELS[level - 1]
    random = np.random.RandomState([level, copy])
    signal = features = random.normal(size=(ROWS, count)).round(2)
    for _ in range(depth):
        mixed = signal @ random.normal(size=(signal.shape[1], width))
        # Standardised, or a deep network's units would be nearly always on or always off, and it nearly linear.
        signal = np.maximum((mixed - mixed.mean(axis=0)) / mixed.std(axis=0), 0)
    weights = np.round(random.normal(size=signal.shape[1:]), 2)
    output = signal @ weights
    # A linear output has four decimals, so with a fifth no row lies on the threshold.
    threshold = round(round(float(np.median(output)), 3) + 5e-5, 5)
    names = [f"x{number}" for number in range(1, count + 1)]
    terms = " + ".join(f"{weight:g} * {name}" for weight, name in zip(weights, names, strict=False))
    rule = "" if depth else f"{terms.replace('+ -', '- ')} > {threshold:.5f}"
    return pd.DataFrame(features, columns=names), (output > threshold).astype(np.int64), rule


def register_tables() -> None:
    for level, copy in itertools.product(range(1, len(LEVELS) + 1), range(1, COPIES + 1)):
        register_dataset(
            f"mlp{level}_{copy}",
            source=f"mlp:{level}:{copy}",
            suite="mlp",
            target="label",
            classes=[{"values": label, "meaning": f"a {size} output"} for label, size in enumerate(["low", "high"])],
            shape=(ROWS, LEVELS[level - 1][1]),
            task="Each row holds the inputs of an unknown function. Predict whether its output is above the median.",
        )


@register_source("mlp")
def _read_network_table(location: str, files: Files) -> pd.DataFrame:
    numbers = re.fullmatch(r"([1-7]):([1-9]\d{0,5})", location)
    if not numbers:
        raise DataError(f"write the source mlp:{location} as mlp:LEVEL:COPY, with a level from 1 to 7")
    level, copy = int(numbers[1]), int(numbers[2])
    features, labels, rule = network_table(level, copy)
    table = features.assign(label=labels)
    table.attrs = {"rule": rule, "family": "mlp", "level": level}
    return table
