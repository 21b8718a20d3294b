"""The start of a table as its source spells it, before any cell is parsed or any column is dropped."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype

from tabgate.data.raw_table import RawTable, name_key

MAX_ROWS, MAX_CELLS = 2000, 200_000


@dataclass(frozen=True, eq=False)
class Excerpt:
    """`used` holds the keys of the columns that are a feature or the target."""

    frame: pd.DataFrame
    separator: str
    used: frozenset[str]

    @classmethod
    def of(cls, raw: RawTable, used: Collection[str]) -> "Excerpt":
        rows = min(len(raw.frame), MAX_ROWS, MAX_CELLS // raw.frame.shape[1])
        # A slice would keep the whole source in memory.
        frame = raw.frame.take(np.arange(rows))
        return cls(frame, raw.separator, frozenset(map(name_key, used)))

    def cells(self, only_used: bool = False) -> list[list[str]]:
        """Return the header and then the rows, as text."""
        columns = [
            [str(name), *_as_text(column)]
            for name, column in self.frame.items()
            if not only_used or name_key(name) in self.used
        ]
        return [list(row) for row in zip(*columns, strict=True)]


def _as_text(column: "pd.Series[float]") -> list[str]:
    is_whole = is_float_dtype(column) and (column.dropna() % 1 == 0).all()
    return ["" if pd.isna(cell) else f"{cell:.0f}" if is_whole else str(cell) for cell in column]
