"""`RawTable`, a table as its source gave it, with the size limits and the helpers for column names."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.errors import DataError

Fold = tuple[NDArray[np.int64], NDArray[np.int64]]
# Notes with this prefix go into provenance, so the gate can explain a golden made from another reading of a file.
READING_NOTE = "note reading"
LIMITS = {
    "bytes": 2_000_000_000,
    "rows": 5_000_000,
    "columns": 5_000,
    "cells": 200_000_000,
    "characters in a cell": 100_000,
}


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table before its declaration is applied.

    Attributes:
        origin: Where it came from, for messages.
        separator: That of a text file.
        notes: Messages for the user, by kind.
        family: How its labels were made, such as `real`.
        level: How complex a synthetic table is meant to be.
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


def clean_name(name: object) -> str:
    """Normalise a name's Unicode and white space."""
    return unicodedata.normalize("NFC", " ".join(str(name).replace("\ufeff", "").replace("\u200b", "").split()))


def name_key(name: object) -> str:
    """Return the form in which names are compared: cleaned, and in lower case."""
    return clean_name(name).casefold()


def quote_names(names: Sequence[str]) -> str:
    """Quote the first eight names, for a message."""
    return ", ".join(repr(name[:40]) for name in names[:8]) + (", ..." if len(names) > 8 else "")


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
