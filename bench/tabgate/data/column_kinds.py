"""Detects the text columns that hold free text, dates or durations, and not categories. It never sees a label."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

TEXT, DATE, DURATION = "free text", "dates", "durations"
# Free text has this many words in a typical cell, and either this many distinct cells or few repeats.
MIN_WORDS, MAX_CATEGORIES = 3, 64
# With fewer values, `2 days` or `3D` may as well be the name of a category.
MIN_DURATIONS = 10
SAMPLE_SIZE = 2000


def column_kinds(features: pd.DataFrame, categorical: Collection[str]) -> dict[str, str]:
    kinds = {}
    for name, column in features.select_dtypes(exclude="number").items():
        kind = "" if name in categorical else _kind_of(column.dropna())
        if kind:
            kinds[str(name)] = kind
    return kinds


def as_dates(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Parse a column of dates. Every table holds its dates in ISO 8601 once it is read."""
    return pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)


def as_seconds(column: "pd.Series[Any]") -> "pd.Series[Any]":
    return pd.to_timedelta(column.astype(object), errors="coerce").dt.total_seconds()


def describe_kinds(kinds: Mapping[str, str]) -> str:
    return "; ".join(f"{name} as {kind}" for name, kind in kinds.items())


def _kind_of(cells: "pd.Series[Any]") -> str:
    distinct = pd.Series(cells.unique())
    if distinct.empty:
        return ""
    some = distinct[:: len(distinct) // SAMPLE_SIZE + 1]
    if some.str.match("[0-9]{4}-[0-9]{2}-[0-9]{2}").all() and as_dates(some).notna().all():
        return DATE
    has_units = not some.str.fullmatch("[-+0-9.]+").any()
    if len(distinct) >= MIN_DURATIONS and has_units and as_seconds(some).notna().all():
        return DURATION
    varied = len(distinct) > MAX_CATEGORIES or 2 * len(distinct) > len(cells)
    return TEXT if varied and some.str.count(r"\S+").median() >= MIN_WORDS else ""
