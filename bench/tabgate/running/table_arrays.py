"""The arrays that a result takes from its table: groups, weights, costs, subgroups, and what identifies each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.raw_table import name_key
from tabgate.data.row_ids import Hashes, hash_texts, rehash
from tabgate.data.splits.rows import Split
from tabgate.data.table import Table
from tabgate.results.result import CELLS_CHECK, COSTS, GROUP, LABEL_CHECK, ROW_ID, SUBGROUP, WEIGHT

Arrays = dict[str, NDArray[Any]]


def arrays_from_table(table: Table, rows: NDArray[np.int64], labels: NDArray[Any]) -> Arrays:
    """Return what metrics need to know of these rows, beside their labels."""
    arrays: Arrays = {f"{SUBGROUP}{name}": numbers[rows] for name, numbers in table.subgroup_numbers.items()}
    if table.groups is not None:
        arrays[GROUP] = table.groups[rows]
    if table.weights is not None:
        arrays[WEIGHT] = table.weights[rows]
    if table.costs is not None:
        arrays[COSTS] = table.costs.of_decisions(rows, labels)
    return arrays


def identity_arrays(table: Table, splits: Sequence[Split], rows: NDArray[np.int64], labels: NDArray[Any]) -> Arrays:
    """Return each entry's hashed id, and checksums that show whether its cells or its label have changed.

    The label's checksum is keyed by the id and the cells, so it tells nothing to someone who does not know those.
    """
    if table.ids is None:
        return {}
    ids = table.ids.hashes[rows]
    arrays: Arrays = {ROW_ID: ids}
    secret = ids
    if len(table.features.columns):
        secret = rehash(ids, np.concatenate([_hash_cells(split.test.features) for split in splits]))
        arrays[CELLS_CHECK] = secret.astype(np.uint16)
    classes = len(splits[0].description.classes)
    if classes:
        pad = rehash(secret, 0) % np.uint64(classes)
        arrays[LABEL_CHECK] = ((labels + pad.astype(np.int64)) % classes).astype(np.uint8)
    else:
        arrays[LABEL_CHECK] = rehash(secret, _hash_numbers(labels)).astype(np.uint16)
    return arrays


def _hash_cells(features: pd.DataFrame) -> Hashes:
    """Hash each row, whatever the order of the columns and the letter case of a text."""
    hashes = np.zeros(len(features), dtype=np.uint64)
    for name, column in features.items():
        if pd.api.types.is_numeric_dtype(column):
            cells = _hash_numbers(column.to_numpy(dtype=np.float64))
        else:
            codes, texts = pd.factorize(column.astype("str").str.lower().fillna(""))
            cells = hash_texts(texts.to_series())[codes]
        hashes += rehash(cells, hash_texts(pd.Series([name_key(name)])))
    return hashes


def _hash_numbers(numbers: NDArray[Any]) -> Hashes:
    """In float32, since a file that is read and written again may change in the last digit."""
    with np.errstate(over="ignore"):
        rounded = np.where(np.isnan(numbers), np.inf, numbers).astype(np.float32)
    return rounded.view(np.uint32).astype(np.uint64)
