"""The folds that scikit-learn's splitters give, row for row. Importing those would double the time of a cached run."""

import math

import numpy as np
from numpy.typing import NDArray

from tabgate.data.raw import Fold


def held_out(rows: int, share: float, seed: int) -> Fold:
    """As `train_test_split`."""
    shuffled = np.random.RandomState(seed).permutation(rows)
    tested = math.ceil(share * rows)
    return shuffled[tested:], shuffled[:tested]


def repeated_fold(target: NDArray[np.generic], stratified: bool, parts: int, seed: int, fold: int) -> Fold | None:
    """As `RepeatedStratifiedKFold` or `RepeatedKFold`. None if there are too few rows."""
    most = np.unique(target, return_counts=True)[1].max(initial=0) if stratified else len(target)
    if most < parts:
        return None
    random = np.random.RandomState(seed)
    for _ in range(fold // parts + 1):
        part_of_row = _stratified_parts(target, parts, random) if stratified else _parts(len(target), parts, random)
    tested = part_of_row == fold % parts
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def _parts(rows: int, parts: int, random: np.random.RandomState) -> NDArray[np.int64]:
    part_of_row = np.empty(rows, dtype=np.int64)
    for part, members in enumerate(np.array_split(random.permutation(rows), parts)):
        part_of_row[members] = part
    return part_of_row


def _stratified_parts(target: NDArray[np.generic], parts: int, random: np.random.RandomState) -> NDArray[np.int64]:
    """The classes, in the order of their first rows, are dealt out to the parts in turn. Each is then shuffled."""
    part_of_row = np.empty(len(target), dtype=np.int64)
    _, first_rows = np.unique(target, return_index=True)
    dealt = 0
    for first in np.sort(first_rows):
        members = np.flatnonzero(target == target[first])
        turns = np.arange(dealt, dealt + len(members)) % parts
        part_of_row[members] = random.permutation(np.sort(turns))
        dealt += len(members)
    return part_of_row
