"""The largest table that is read. docs/data.md states these."""

from tabgate.errors import DataError

LIMITS = {
    "bytes": 2_000_000_000,
    "rows": 5_000_000,
    "columns": 5_000,
    "cells": 200_000_000,
    "characters in a cell": 100_000,
}


def check_limit(what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise DataError(f"it is over the limit of {LIMITS[what]:,} {what}")


def check_size(rows: int, columns: int) -> None:
    check_limit("columns", columns)
    check_limit("rows", rows)
    check_limit("cells", rows * columns)
