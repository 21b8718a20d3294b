"""The shift `numbers`, which encodes categories as numbers, and a helper for shifts that change all rows alike."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from tabgate.data.splits.rows import Split
from tabgate.shifts.registry import register_shift

# Rounded, since a mean such as 1/3 would put sixteen digits into a prompt.
SHIFT_DECIMALS = 6


def transform_all_rows(split: Split, change: Callable[[pd.DataFrame], pd.DataFrame], **description: Any) -> Split:
    """Apply `change` to the training rows, the examples and the test rows, and update these description fields."""
    return replace(
        split,
        description=replace(split.description, **description),
        train=replace(split.train, features=change(split.train.features)),
        examples=replace(split.examples, features=change(split.examples.features)),
        test=replace(split.test, features=change(split.test.features)),
    )


@register_shift("numbers")
def as_numbers(split: Split) -> Split:
    """Write each category as a number, and fill each gap with the mean.

    A category becomes its rank among the training rows' names. Categories that are all numerals keep their values.
    If there is nothing to change, the split itself is returned.
    """
    texts = split.train.features.select_dtypes(exclude="number")
    has_gaps = any(rows.features.isna().any(axis=None) for rows in (split.train, split.test))
    if not len(texts.columns) and not has_gaps:
        return split
    codes = {str(name): _codes(column) for name, column in texts.items()}

    def coded(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{name: frame[name].map(codes[name]).astype(float) for name in codes if name in frame})

    means = coded(split.train.features).mean().fillna(0).round(SHIFT_DECIMALS)
    return transform_all_rows(split, lambda frame: coded(frame).fillna(means))


def _codes(column: "pd.Series[str]") -> dict[str, float]:
    names = pd.Series(sorted(column.dropna().unique()), dtype=str)
    numerals = names.str.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?").all() and names.astype(float).is_unique
    return dict(zip(names, map(float, names if numerals else names.index), strict=True))
