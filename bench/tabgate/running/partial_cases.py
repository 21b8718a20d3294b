"""Restricts a case to some of its test rows, for `--bench-until-sure`."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tabgate.data.splits.rows import Split
from tabgate.running.axes import asks_by_row
from tabgate.running.preparation import Setup


def first_rows(setup: Setup, count: int) -> NDArray[np.int64] | None:
    """The first `count` test rows in the order of the case's seed, by their positions in the table.

    Groups stay whole. It is None if that is over half of the rows, or if a row's answer depends on the other rows.
    """
    case = setup.case
    rows = np.unique(np.concatenate([split.test.features.index for split in setup.shifted]))
    if count > len(rows) / 2 or setup.controls or (case.model.language and not asks_by_row(case)):
        return None
    units = rows if setup.table.groups is None else setup.table.groups[rows]
    distinct, unit_of_row = np.unique(units, return_inverse=True)
    turns = np.random.RandomState(setup.seed).permutation(len(distinct))[unit_of_row]
    chosen: NDArray[np.int64] = rows[turns <= np.sort(turns)[count - 1]]
    return chosen if len(chosen) < len(rows) else None


def restrict_to_rows(setup: Setup, rows: NDArray[np.int64]) -> Setup:
    """Keep only these test rows. The shift is applied to all rows first, so each is asked as in the whole case."""

    def part_of(split: Split) -> Split:
        return replace(split, test=split.test.take(np.flatnonzero(split.test.features.index.isin(rows))))

    part = replace(setup, split=part_of(setup.split))
    vars(part)["shifted"] = [split for split in map(part_of, setup.shifted) if len(split.test)]
    return part
