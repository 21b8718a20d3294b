"""A case's wrong rows. The cells of the surest are stored with its result, so that a report needs no table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.splits import Split
from tabgate.stats.sample import Sample

MISTAKES = "mistakes"
# A row is stored whole or not at all. A wide table, or one with long texts, gets fewer rows.
MOST_ROWS, FEWEST_ROWS = 50, 5
MOST_CELLS = 1000
MOST_CHARACTERS = 200_000

Cells = dict[str, str]


def surest_mistakes(sample: Sample) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The places of the wrong answers, from the most confident on, or in a regression the largest. And their sizes."""
    wrong = np.flatnonzero(sample.valid & (sample.predictions != sample.labels))
    sizes = _sizes(sample.take(wrong))
    order = np.argsort(-sizes, kind="stable")
    return wrong[order], sizes[order]


def worst_mistakes(splits: Sequence[Split], sample: Sample) -> list[dict[str, Any]]:
    """The first of `surest_mistakes`, with the cells that the model was given. `entry` is the place in the result."""
    entries, sizes = surest_mistakes(sample)
    entries = entries[: rows_with_room(splits[0].test.features)]
    cells: dict[int, Cells] = {}
    start = 0
    for split in splits:
        own = entries[(start <= entries) & (entries < start + len(split.test))]
        if len(own):
            cells.update(zip(own.tolist(), cells_of(split.test.features.iloc[own - start]), strict=True))
        start += len(split.test)
    kept = within_the_limit(cells[entry] for entry in entries.tolist())
    return [
        {
            "entry": entry,
            "row": sample.rows[entry].item(),
            "label": sample.labels[entry].item(),
            "given": sample.predictions[entry].item(),
            "size": size.item(),
            "cells": row,
        }
        for entry, size, row in zip(entries.tolist(), sizes, kept, strict=False)
    ]


def rows_with_room(features: pd.DataFrame) -> int:
    return min(max(MOST_CELLS // max(features.shape[1], 1), FEWEST_ROWS), MOST_ROWS)


def cells_of(features: pd.DataFrame) -> list[Cells]:
    values = features.to_numpy(dtype=object)
    values = np.where(pd.isna(values), "", values)
    names = list(map(str, features.columns))
    return [dict(zip(names, map(_text, row), strict=True)) for row in values.tolist()]


def within_the_limit(rows: Iterable[Cells]) -> list[Cells]:
    kept: list[Cells] = []
    characters = 0
    for row in rows:
        if characters > MOST_CHARACTERS:
            break
        kept.append(row)
        characters += sum(map(len, row.values()))
    return kept


def _text(cell: object) -> str:
    return cell if isinstance(cell, str) else str(cell).removesuffix(".0")


def _sizes(wrong: Sample) -> NDArray[Any]:
    """The error, or the score of the class that was given."""
    if wrong.scores is None:
        return np.asarray(np.abs(wrong.predictions - wrong.labels))
    if wrong.binary:
        return np.asarray((2 * wrong.predictions - 1) * wrong.scores)
    return np.asarray(wrong.scores[np.arange(len(wrong)), wrong.predictions.astype(int)])
