"""Which cells of a table could be guessed by someone who has never seen it."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# A column is in order if this share of its steps go one way.
ORDERED = 0.9
DIGITS = re.compile(r"\d+")

Flags = NDArray[np.bool_]


def guessable_from_above(column: Sequence[str]) -> Flags:
    """Flag the cells that follow from the column's commonest value, or from the cells above them."""
    is_commonest = _is_commonest(column)
    follows = [False, *(_usually_follows(column))]
    is_next_date = [False, *itertools.starmap(_differs_in_one_part, itertools.pairwise(column))]
    return _any_of(is_commonest, follows, is_next_date, _continues_a_count(column)) | _is_in_order(column)


def guessable_from_the_row(rows: Sequence[Sequence[str]], place: int) -> Flags:
    """Flag the cells of a column that follow from its commonest value, or from the earlier cells of their row."""
    column = [row[place] for row in rows]
    is_repeated = [row[place] in row[:place] or _is_part_of_a_cell(row[place], row[:place]) for row in rows]
    return _any_of(_is_commonest(column), is_repeated, _like_the_nearest_row(rows, place), _is_linear(rows, place))


def _any_of(*flags: Flags | Sequence[bool]) -> Flags:
    return np.asarray(np.array(flags).any(axis=0))


def _is_commonest(column: Sequence[str]) -> list[bool]:
    ((commonest, _),) = Counter(column).most_common(1)
    return [cell == commonest for cell in column]


def _usually_follows(column: Sequence[str]) -> list[bool]:
    """For each cell but the first: it repeats the one above, or elsewhere no value follows that one more often."""
    pairs = list(itertools.pairwise(column))
    counts = Counter(pairs)
    most: Counter[str] = Counter()
    for (above, _), count in counts.items():
        most[above] = max(most[above], count)
    return [above == cell or counts[above, cell] == most[above] > 1 for above, cell in pairs]


def _differs_in_one_part(above: str, cell: str) -> bool:
    """Whether two cells such as dates or codes are the same but for one group of digits."""
    if DIGITS.sub("0", above) != DIGITS.sub("0", cell) or not np.isnan(_numbers([cell])[0]):
        return False
    return sum(old != new for old, new in zip(DIGITS.findall(above), DIGITS.findall(cell), strict=True)) == 1


def _continues_a_count(column: Sequence[str]) -> Flags:
    steps = np.diff(_numbers(column), prepend=np.nan)
    return np.asarray(np.isclose(np.abs(steps), 1) | np.isclose(steps, np.roll(steps, 1)))


def _is_in_order(column: Sequence[str]) -> bool:
    numbers = _numbers(column)
    values = np.array(column) if np.isnan(numbers).any() else numbers
    return bool(max(np.mean(values[1:] >= values[:-1]), np.mean(values[1:] <= values[:-1])) >= ORDERED)


def _is_part_of_a_cell(cell: str, others: Sequence[str]) -> bool:
    return len(cell) > 2 and any(cell in other for other in others)


def _like_the_nearest_row(rows: Sequence[Sequence[str]], place: int) -> Flags:
    """The nearest row is the other one that shares most of the earlier cells."""
    codes = np.column_stack([pd.factorize(np.array(column))[0] for column in zip(*rows, strict=True)])
    shared = np.zeros((len(rows), len(rows)), dtype=np.int32)
    for column in codes[:, :place].T:
        shared += column[:, None] == column
    np.fill_diagonal(shared, -1)
    return np.asarray(codes[shared.argmax(axis=1), place] == codes[:, place])


def _is_linear(rows: Sequence[Sequence[str]], place: int) -> Flags:
    """Whether a least-squares fit on the earlier numbers gives the cell to its last digit."""
    *earlier, own = (_numbers([row[each] for row in rows]) for each in range(place + 1))
    is_number = np.isfinite(own)
    if not is_number.any():
        return is_number
    inputs = np.nan_to_num(np.column_stack([np.ones(len(rows)), *earlier]), posinf=0, neginf=0)
    weights = np.linalg.lstsq(inputs[is_number], own[is_number])[0]
    decimals = max(len(row[place].partition(".")[2]) for row in rows)
    return np.asarray(np.abs(inputs @ weights - own) <= 0.51 * 10.0**-decimals)


def _numbers(cells: Sequence[str]) -> NDArray[np.float64]:
    return np.asarray(
        pd.to_numeric(np.array([cell.replace(",", ".") for cell in cells], dtype=object), errors="coerce"), float
    )
