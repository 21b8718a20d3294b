"""`RawTable`, a table as its source gave it, with the size limits and the helpers for column names."""

import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.errors import CannotRun, DataError, first_line

Fold = tuple[NDArray[np.int64], NDArray[np.int64]]
# Notes with this prefix go into provenance, so the gate can explain a golden made from another reading of a file.
READING_NOTE = "note reading"
LIMITS = {
    "bytes": 2_000_000_000,
    "rows": 20_000_000,
    "columns": 5_000,
    "cells": 200_000_000,
    "characters in a cell": 100_000,
}


class SourceFile(NamedTuple):
    """A file of a table. `read(decimal)` returns its `rows` as pandas reads them, given the table's decimal mark."""

    rows: int
    read: Callable[[str], pd.DataFrame]


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table before its declaration is applied.

    Attributes:
        origin: Where it came from, for messages.
        separator: That of a text file.
        notes: Messages for the user, by kind.
        family: How its labels were made, such as `real`.
        level: How complex a synthetic table is meant to be.
        files: What `frame` was read from, if pandas can read that too.
        positions: If rows were dropped, where the others are in those files.
    """

    frame: pd.DataFrame
    origin: str
    target: str | None = None
    categorical: tuple[str, ...] = ()
    folds: tuple[Fold, ...] = ()
    separator: str = ","
    rule: str = ""
    notes: Mapping[str, str] = field(default_factory=dict)
    family: str = "real"
    level: int | None = None
    files: tuple[SourceFile, ...] = ()
    positions: NDArray[np.int64] | None = None

    def as_test_rows(self) -> "RawTable":
        """Make all its rows the test rows."""
        return replace(self, folds=((np.arange(0), np.arange(len(self.frame))),))

    def as_its_own_source(self) -> "RawTable":
        """Mark a frame that came as one, and so is as its owner has it."""
        frame = self.frame
        return replace(self, files=(SourceFile(len(frame), lambda decimal: frame),))


def source_file(path: Path, rows: int, read: Callable[[str], pd.DataFrame]) -> tuple[SourceFile]:
    """Return the `files` of a table that pandas can read from `path` later, provided that it is still the same."""
    modified = path.stat().st_mtime_ns

    def checked(decimal: str) -> pd.DataFrame:
        try:
            if path.stat().st_mtime_ns != modified:
                raise ValueError("it changed during the run")
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                frame = read(decimal)
            if len(frame) != rows:
                raise ValueError(f"it finds {len(frame):,} rows in place of {rows:,}")
        except (OSError, ValueError, pd.errors.ParserWarning) as error:
            reason = f"a trained model gets {path.name} as pandas reads it, and pandas cannot ({first_line(error)})"
            raise CannotRun(f"{reason}; save the table with pandas, or as Parquet") from None
        return frame

    return (SourceFile(rows, checked),)


def clean_name(name: object) -> str:
    """Normalise a name's Unicode and white space."""
    return unicodedata.normalize("NFC", " ".join(str(name).replace("\ufeff", "").replace("\u200b", "").split()))


def name_key(name: object) -> str:
    """Return the form in which names are compared: cleaned, and in lower case."""
    return clean_name(name).casefold()


def quote_names(names: Sequence[str]) -> str:
    """Quote the first eight names, for a message."""
    return ", ".join(repr(name[:40]) for name in names[:8]) + (", ..." if len(names) > 8 else "")


def first_cell(cells: "pd.Series[Any]") -> str:
    """Quote the first of these cells with its row, for a message."""
    return f"data row {cells.index[0] + 1} has {cells.iloc[0][:40]!r}"


def declare_hint(setting: str) -> str:
    """Return the advice to set a field of the table's declaration."""
    return f"pass --bench-declare {setting}"


def check_limit(what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise DataError(f"it is over the limit of {LIMITS[what]:,} {what}")


def check_size(rows: int, columns: int) -> None:
    check_limit("columns", columns)
    check_limit("rows", rows)
    check_limit("cells", rows * columns)
