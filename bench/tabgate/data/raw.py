"""Columns as a source gave them: how large they may be, and how their names are matched and shown."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.errors import DataError

Fold = tuple[NDArray[np.int64], NDArray[np.int64]]
# Notes of this kind go into provenance, so that a golden from another reading of the same file has its cause named.
READING = "note reading"
LIMITS = {
    "bytes": 2_000_000_000,
    "rows": 5_000_000,
    "columns": 5_000,
    "cells": 200_000_000,
    "characters in a cell": 100_000,
}


@dataclass(frozen=True, eq=False)
class RawTable:
    """`separator` is a text file's. `notes` are what a reader should be told, by kind.

    `family` says how its labels came about, and `level` how complex a synthetic table is meant to be.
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


def tidy(name: object) -> str:
    return unicodedata.normalize("NFC", " ".join(str(name).replace("\ufeff", "").replace("\u200b", "").split()))


def folded(name: object) -> str:
    return tidy(name).casefold()


def few(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:8]) + (", ..." if len(names) > 8 else "")


def declare(setting: str) -> str:
    """The advice to settle something that a file leaves open."""
    return f"declare it, as with --bench-declare {setting}"


def check_limit(what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise DataError(f"it is over the limit of {LIMITS[what]:,} {what}")


def check_size(rows: int, columns: int) -> None:
    check_limit("columns", columns)
    check_limit("rows", rows)
    check_limit("cells", rows * columns)
