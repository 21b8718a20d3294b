"""Reads a column of ids, hashes them, and looks them up in another file.

A table's `id` joins it to a file of predictions, and lets a golden follow its rows as the table changes.

Ids are text, less any spaces around them. So `1.1` and `1.10` are two ids, `NA` is one, and a number keeps all its
digits. Each row needs an id of its own, also across `file` and `test_file`.

A spreadsheet drops leading zeros, and pandas may write `1.0` for `1`. Such ids match, unless that would make two ids of
a file the same. Other changes, such as `1.2E+17`, are refused with that cause.

With an id, the order of a file's rows changes nothing. Training rows are taken in the order of their ids. A random
split and a cap on the test rows go by a hash of the id, or of the group, so a row stays on its side as the table grows.
Such a split is not stratified.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tabgate.core.formatting import join_words, pluralize
from tabgate.data.number_parsing import Column
from tabgate.errors import DataError

Hashes = NDArray[np.uint64]
Positions = NDArray[np.int64]

IDS_IN_A_MESSAGE = 3
IDS_PER_BATCH = 500_000
WHOLE_NUMBER = r"^0*([0-9]+)(?:[.,]0+)?$"
SCIENTIFIC = r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+"
LARGEST_EXACT_FLOAT = {4: 2**24, 8: 2**53}


@dataclass(frozen=True, eq=False)
class RowIds:
    """The ids of a table's source, and for each row of the table its position there. Some may have been left out."""

    column: str
    in_source: Column
    source_hashes: Hashes
    source_rows: Positions

    @classmethod
    def read(cls, column: Column) -> "RowIds":
        """Refuse a missing id, and one that two rows have."""
        ids = read_ids(column)
        hashes = hash_texts(comparable_ids(ids))
        if not np.diff(np.sort(hashes)).all():
            check_distinct(ids)
        return cls(str(column.name), ids, hashes, np.arange(len(ids)))

    @cached_property
    def texts(self) -> Column:
        """The id of each row of the table."""
        is_whole = len(self.source_rows) == len(self.in_source)
        return self.in_source if is_whole else self.in_source.iloc[self.source_rows].reset_index(drop=True)

    @cached_property
    def hashes(self) -> Hashes:
        return self.source_hashes[self.source_rows]

    def in_order(self, rows: Positions) -> Positions:
        """Sort these rows by their ids. Whole numbers come in their own order."""
        texts = pa.array(comparable_ids(self.texts.iloc[rows]))
        keys = pa.table({"length": pc.utf8_length(texts), "text": texts})
        order = pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")])
        return np.asarray(rows[order.to_numpy()])


def read_ids(column: Column) -> Column:
    """Return the ids as text. Refuse a missing one."""
    ids = id_texts(column)
    missing = np.flatnonzero(ids.isna() | (ids == ""))
    if len(missing):
        raise DataError(f"the id {column.name} is empty in {describe_rows(missing)}")
    return ids


def check_distinct(ids: Column) -> None:
    doubled = ids[ids.duplicated(keep=False)]
    if len(doubled):
        first = doubled.iloc[0]
        rows = describe_rows(doubled.index[doubled == first].to_numpy())
        others = doubled.nunique() - 1
        more = f", and {pluralize(others, 'other id')} {'is' if others == 1 else 'are'} doubled too" if others else ""
        raise DataError(f"the id {first[:40]!r} is doubled, in {rows}{more}{_cause_of_doubling(doubled)}")


def id_texts(column: Column) -> Column:
    column = column.reset_index(drop=True)
    if column.dtype.kind != "f":
        return column.astype("str").str.strip()
    too_large = np.flatnonzero(column.abs() >= LARGEST_EXACT_FLOAT.get(column.to_numpy().itemsize, 2**53))
    if len(too_large):
        raise DataError(
            f"{column.name} is stored as floats, which cannot hold every digit of the id in "
            f"{describe_rows(too_large)}; save it as text or as integers"
        )
    return column.astype("str").str.removesuffix(".0")


def _cause_of_doubling(doubled: Column) -> str:
    if doubled.str.fullmatch(SCIENTIFIC).any() or doubled.str.fullmatch(r"[0-9]{15,}(?:0|\.0)").any():
        return "; long ids lose their last digits as numbers, as in a spreadsheet, so save them as text"
    if doubled.str.fullmatch(r"[0-9]+[.,][0-9]+").any():
        return "; ids such as 1.1 and 1.10 become one as numbers, so save them as text"
    return "; each row needs an id of its own"


def without_number_format(ids: Column) -> Column:
    """Turn `007` and `7.0` into `7`."""
    is_formatted = ids.str.startswith("0") | ids.str.contains(".0", regex=False) | ids.str.contains(",0", regex=False)
    if not is_formatted.any():
        return ids
    return ids.mask(is_formatted, ids[is_formatted].str.replace(WHOLE_NUMBER, r"\1", regex=True))


def comparable_ids(ids: Column) -> Column:
    """Return the ids without any number format. Those that would then be equal keep theirs, behind a mark."""
    plain = without_number_format(ids)
    return ids if plain.equals(ids) else plain.mask(plain.duplicated(keep=False), "\0" + ids)


def hash_texts(texts: Column) -> Hashes:
    """Return the SipHash of each text. Goldens hold these, so they must never change."""
    batches = (texts.iloc[start : start + IDS_PER_BATCH] for start in range(0, len(texts) + 1, IDS_PER_BATCH))
    return np.concatenate([pd.util.hash_array(each.to_numpy(dtype=object), categorize=False) for each in batches])


def rehash(hashes: NDArray[np.integer], salt: int | Hashes) -> Hashes:
    """Return new hashes, which are independent for each salt."""
    return pd.util.hash_array(hashes.astype(np.uint64) ^ pd.util.hash_array(np.atleast_1d(salt).astype(np.uint64)))


def positions_in(wanted: Column, among: Column) -> Positions:
    """Return the position of each wanted id among the others, or -1."""
    if wanted.equals(among):
        return np.arange(len(wanted))
    positions = _exact_positions(wanted, among)
    if (positions < 0).any():
        positions = np.where(positions < 0, _exact_positions(comparable_ids(wanted), comparable_ids(among)), positions)
    return positions


def _exact_positions(wanted: Column, among: Column) -> Positions:
    found = pc.index_in(pa.array(wanted), value_set=pa.array(among)).fill_null(-1)
    return np.asarray(found, dtype=np.int64)


def cause_of_mismatch(unmatched: Column, others: Column) -> str:
    """Say how these ids may have been changed from ids among the `others`. It is empty if nothing points to that."""
    unmatched = unmatched.iloc[:1000]
    changes: dict[str, Callable[[Column], Column]] = {
        "differ only in letter case": lambda ids: ids.str.casefold(),
        "are the same as numbers, so a spreadsheet or pandas may have changed one; save the ids as text": (
            lambda ids: pd.to_numeric(ids.str.replace(",", "."), errors="coerce").astype("float64")
        ),
    }
    for words, change in changes.items():
        own, theirs = change(unmatched).dropna(), change(others)
        alike = own[own.isin(theirs)]
        if len(alike):
            return f"; {unmatched[alike.index[0]]!r} and {others[theirs == alike.iloc[0]].iloc[0]!r} {words}"
    for ids in (unmatched, others):
        rounded = ids[ids.str.fullmatch(SCIENTIFIC) | ids.str.fullmatch(r"[0-9]{15}0+")]
        if len(rounded):
            return f"; {rounded.iloc[0]!r} looks rounded by a spreadsheet, so save the ids as text"
    return ""


def describe_rows(rows: NDArray[np.integer], ids: Column | None = None) -> str:
    """
    >>> describe_rows(np.array([0, 4]), pd.Series(list("abcde")))
    "data rows 1 (id 'a') and 5 (id 'e')"
    """
    shown = [
        f"{row + 1:,}" + ("" if ids is None else f" (id {ids.iloc[row][:40]!r})") for row in rows[:IDS_IN_A_MESSAGE]
    ]
    more = [f"{len(rows) - len(shown):,} more"] if len(rows) > len(shown) else []
    return f"data row{'s' * (len(rows) > 1)} {join_words([*shown, *more])}"
