"""Matches a column's cells to the categories that a trained model recorded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from tabgate.data.raw_table import quote_names
from tabgate.errors import ModelError

BOOLEANS = {"true": True, "false": False}


def category_codes(cells: "pd.Series[Any]", categories: Sequence[Any]) -> NDArray[np.intp]:
    """Return each cell's index among the categories, or -1.

    Codes that the model knows as text, such as `01`, match the numbers that pandas makes of them.
    """
    known = pd.Series(list(categories), dtype=object)
    values = cells.astype(object)
    if is_text(known) and not is_text(values):
        known = _as_pandas_reads(known)
        alike = known.duplicated(keep=False) & known.notna() & known.isin(values)
        if alike.any():
            names = quote_names([str(categories[place]) for place in np.flatnonzero(alike).tolist()])
            raise ModelError(
                f"it knows {names} as different categories of {cells.name}, which pandas reads as one number; "
                "give the table as Parquet, with that column as text"
            )
    elif is_text(values) and not is_text(known):
        values = _as_pandas_reads(values)
    code_of = {value: code for code, value in enumerate(known) if pd.notna(value)}
    return values.map(code_of).fillna(-1).to_numpy(dtype=np.intp)


def is_text(values: Any) -> bool:
    return infer_dtype(np.asarray(values, dtype=object), skipna=True) == "string"


def _as_pandas_reads(texts: "pd.Series[Any]") -> "pd.Series[Any]":
    """Convert texts to numbers or booleans. Any other becomes NaN."""
    numbers = pd.to_numeric(texts, errors="coerce").astype(object)
    return numbers.fillna(texts.str.lower().map(BOOLEANS))
