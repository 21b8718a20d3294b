"""A case's wrong predictions. The cells of the most confident ones are stored, so that a report needs no table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.row_ids import RowIds
from tabgate.data.splits.rows import Split
from tabgate.stats.sample import Sample

MISTAKES = "mistakes"
# A row is stored whole or not at all. A wide table, or one with long texts, gets fewer rows.
MAX_ROWS, MIN_ROWS = 50, 5
MAX_CELLS = 1000
MAX_CHARACTERS = 200_000

Cells = dict[str, str]


def mistakes_by_confidence(sample: Sample) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Return the positions of the wrong answers and their confidence, or error for a regression, largest first."""
    wrong = np.flatnonzero(sample.valid & (sample.predictions != sample.labels))
    sizes = _confidences(sample.take(wrong))
    order = np.argsort(-sizes, kind="stable")
    return wrong[order], sizes[order]


def worst_mistakes(splits: Sequence[Split], sample: Sample, ids: RowIds | None = None) -> list[dict[str, Any]]:
    """Return the most confident mistakes, with the cells that the model saw. `entry` is the position in the result."""
    entries, sizes = mistakes_by_confidence(sample)
    entries = entries[: max_stored_rows(splits[0].test.features)]
    cells: dict[int, Cells] = {}
    start = 0
    for split in splits:
        own = entries[(start <= entries) & (entries < start + len(split.test))]
        if len(own):
            cells.update(zip(own.tolist(), cells_as_text(split.test.features.iloc[own - start], ids), strict=True))
        start += len(split.test)
    kept = within_size_limit(cells[entry] for entry in entries.tolist())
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


def max_stored_rows(features: pd.DataFrame) -> int:
    return min(max(MAX_CELLS // max(features.shape[1], 1), MIN_ROWS), MAX_ROWS)


def cells_as_text(features: pd.DataFrame, ids: RowIds | None = None) -> list[Cells]:
    """With `ids`, each row starts with its id. The index of `features` holds the rows' positions in the table."""
    if ids:
        features = features.copy(deep=False)
        features.insert(0, ids.column, ids.texts.reindex(features.index).to_numpy(), allow_duplicates=True)
    values = features.to_numpy(dtype=object)
    values = np.where(pd.isna(values), "", values)
    names = list(map(str, features.columns))
    return [dict(zip(names, map(_text, row), strict=True)) for row in values.tolist()]


def within_size_limit(rows: Iterable[Cells]) -> list[Cells]:
    kept: list[Cells] = []
    characters = 0
    for row in rows:
        if characters > MAX_CHARACTERS:
            break
        kept.append(row)
        characters += sum(map(len, row.values()))
    return kept


def _text(cell: object) -> str:
    return cell if isinstance(cell, str) else str(cell).removesuffix(".0")


def _confidences(wrong: Sample) -> NDArray[Any]:
    """Return the score of the predicted class, or a regression's absolute error."""
    if wrong.scores is None:
        return np.asarray(np.abs(wrong.predictions - wrong.labels))
    if wrong.binary:
        return np.asarray((2 * wrong.predictions - 1) * wrong.scores)
    return np.asarray(wrong.scores[np.arange(len(wrong)), wrong.predictions.astype(int)])
