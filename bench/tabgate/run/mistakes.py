"""A case's worst mistakes, kept so that reports need neither the table nor the model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.splits import Split
from tabgate.stats.sample import Sample

MISTAKES = 5
MOST_CELLS = 30
LONGEST_CELL = 80


def worst_mistakes(splits: Sequence[Split], sample: Sample) -> list[dict[str, Any]]:
    """The most confident, or in a regression the largest, with the cells that the model was given."""
    wrong = np.flatnonzero(sample.valid & (sample.predictions != sample.labels))
    sizes = _sizes(sample.take(wrong))
    starts = np.cumsum([0, *(len(split.test) for split in splits)])
    cells: dict[int, NDArray[Any]] = {}
    found = []
    for place in np.argsort(-sizes, kind="stable")[:MISTAKES]:
        entry = wrong[place]
        number = int(starts.searchsorted(entry, "right")) - 1
        features = splits[number].test.features
        if number not in cells:
            cells[number] = features.iloc[:, :MOST_CELLS].to_numpy(dtype=object)
        row = cells[number][entry - starts[number]]
        found.append(
            {
                "row": sample.rows[entry].item(),
                "label": sample.labels[entry].item(),
                "given": sample.predictions[entry].item(),
                "size": sizes[place].item(),
                "cells": {name: _text(cell) for name, cell in zip(features.columns, row, strict=False)},
            }
        )
    return found


def _sizes(wrong: Sample) -> NDArray[Any]:
    """The error, or the score of the class that was given."""
    if wrong.scores is None:
        return np.asarray(np.abs(wrong.predictions - wrong.labels))
    if wrong.binary:
        return np.asarray((2 * wrong.predictions - 1) * wrong.scores)
    return np.asarray(wrong.scores[np.arange(len(wrong)), wrong.predictions.astype(int)])


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) else str(cell).removesuffix(".0")[:LONGEST_CELL]
