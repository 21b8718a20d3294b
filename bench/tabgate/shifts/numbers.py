"""Every feature as a number, with none missing: what the geometric shifts and the `cv` split work on."""

import numpy as np
import pandas as pd

from tabgate.data.splits import Split
from tabgate.shifts.transforms import DECIMALS, rewritten


def as_numbers(split: Split) -> Split:
    """A category becomes its rank among the training rows' names, and a gap the training rows' mean.

    Categories that are all numerals keep their values.
    """
    parts = [part.features for part in (split.train, split.test)]
    texts = split.train.features.select_dtypes(exclude="number")
    if not len(texts.columns) and not any(part.isna().any(axis=None) for part in parts):
        return split
    codes = {name: _codes(column) for name, column in texts.items()}

    def coded(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(
            **{str(name): frame[name].map(codes[name]).astype(float) for name in codes if name in frame}
        )

    means = coded(split.train.features).mean().fillna(0).round(DECIMALS)
    return rewritten(split, lambda frame: coded(frame).fillna(means))


def _codes(column: "pd.Series[str]") -> dict[str, float]:
    names = pd.Series(sorted(column.dropna().unique()), dtype=str)
    numerals = names.str.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?").all() and names.astype(float).is_unique
    return dict(zip(names, map(float, names if numerals else names.index), strict=True))


def disguised(split: Split, seed: int) -> Split:
    """The same geometry under other numbers and names, so that no row can be recognised."""
    split, random = as_numbers(split), np.random.RandomState(seed)
    train = split.train.features
    order = train.columns[random.permutation(train.shape[1])]
    names = {name: f"x{place}" for place, name in enumerate(order)}
    # One factor for all columns keeps the ranks of the distances between rows.
    factor = random.choice([-1, 1]) * random.uniform(1.1, 1.9)
    offsets = random.uniform(1, 3, len(order)) * train.std(ddof=0).replace(0, 1)
    decimals = (3 - np.floor(np.log10(offsets))).clip(1, 10).astype(int).to_dict()

    def change(frame: pd.DataFrame) -> pd.DataFrame:
        moved: pd.DataFrame = (frame * factor + offsets).round(decimals)
        return moved[[name for name in order if name in frame]].rename(columns=names)

    return rewritten(split, change, features={}, rule="", units={})
