"""Which columns of text are more than categories: free text, dates and durations. No label is looked at."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

TEXT, DATE, DURATION = "free text", "dates", "durations"
# Free text has this many words in a typical cell, and either this many distinct cells or few repeats.
FEWEST_WORDS, MOST_CATEGORIES = 3, 64
# With fewer values, `2 days` or `3D` may as well be the name of a category.
FEWEST_DURATIONS = 10
GLANCE = 2000


def column_kinds(features: pd.DataFrame, categorical: Collection[str]) -> dict[str, str]:
    kinds = {}
    for name, column in features.select_dtypes(exclude="number").items():
        kind = "" if name in categorical else _kind_of(column.dropna())
        if kind:
            kinds[str(name)] = kind
    return kinds


def as_dates(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Tables are read with their dates in ISO 8601."""
    return pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)


def as_seconds(column: "pd.Series[Any]") -> "pd.Series[Any]":
    return pd.to_timedelta(column.astype(object), errors="coerce").dt.total_seconds()


def kinds_in_words(kinds: Mapping[str, str]) -> str:
    return "; ".join(f"{name} as {kind}" for name, kind in kinds.items())


def _kind_of(cells: "pd.Series[Any]") -> str:
    distinct = pd.Series(cells.unique())
    if distinct.empty:
        return ""
    some = distinct[:: len(distinct) // GLANCE + 1]
    if some.str.match("[0-9]{4}-[0-9]{2}-[0-9]{2}").all() and as_dates(some).notna().all():
        return DATE
    has_units = not some.str.fullmatch("[-+0-9.]+").any()
    if len(distinct) >= FEWEST_DURATIONS and has_units and as_seconds(some).notna().all():
        return DURATION
    varied = len(distinct) > MOST_CATEGORIES or 2 * len(distinct) > len(cells)
    return TEXT if varied and some.str.count(r"\S+").median() >= FEWEST_WORDS else ""
