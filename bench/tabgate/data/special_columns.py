"""Reads the columns that a declaration gives a role of their own: the id, the weight, the group and the costs.

`id`, `weight` and `group` are never features.

A `weight` counts in every metric and interval, and not in fitting. It is a number of 0 or more in each row. Rows of
weight 0 are left out of the table. A weight says how much a row matters, and not how often it was seen, so scaling all
of them changes nothing.

Rows of one `group`, such as a customer's orders, are not independent, so intervals count groups. Letter case does not
count. A random split keeps each group on one side. With a `test_file` or a split by time, a group may be on both.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.column_parsing import ColumnParser
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.number_parsing import Column
from tabgate.data.raw_table import RawTable, clean_name, name_key, quote_names
from tabgate.data.row_ids import describe_rows, id_texts, without_number_format
from tabgate.errors import DataError


def declared_column(dataset: Dataset, raw: RawTable, field: str, wanted: str) -> Column:
    """Return the column that a field names, by its name in the source or its declared name."""
    source_names = {name_key(shown): name_key(name) for name, shown in dataset.rename.items()}
    names = [name_key(name) for name in raw.frame.columns]
    name = name_key(wanted) if name_key(wanted) in names else source_names.get(name_key(wanted))
    if name not in names:
        raise DataError(
            f"{field} names {wanted!r}, and its columns are {quote_names(list(map(clean_name, raw.frame.columns)))}"
        )
    if name in map(name_key, dataset.target or [raw.target]):
        raise DataError(f"{field} names the target, {wanted!r}")
    place = names.index(name)
    return raw.frame.iloc[:, place].reset_index(drop=True).rename(clean_name(raw.frame.columns[place]))


def read_amounts(dataset: Dataset, raw: RawTable, field: str, name: str, decimal: str | None) -> NDArray[np.float64]:
    """Read a column of weights or costs."""
    column = declared_column(dataset, raw, field, name)
    parser = ColumnParser(raw.separator, decimal)
    amounts = parser.read(column.to_frame(name), numeric=[name], categorical=())[name].to_numpy(dtype=np.float64)
    for fault, rows in (("missing", np.isnan(amounts)), ("negative", amounts < 0)):
        if rows.any():
            raise DataError(f"{field} names {name}, which is {fault} in {describe_rows(np.flatnonzero(rows))}")
    return amounts


def read_group_names(dataset: Dataset, raw: RawTable, field: str, name: str) -> Column:
    """Return each row's group, in a spelling that is the same for all rows of the group."""
    names = id_texts(declared_column(dataset, raw, field, name))
    missing = np.flatnonzero(names.isna() | (names == ""))
    if len(missing):
        raise DataError(f"{field} names {name}, which is missing in {describe_rows(missing)}")
    return without_number_format(names.str.lower().str.replace(r"\s+", " ", regex=True))


def number_groups(names: Column) -> NDArray[np.int64]:
    return pd.factorize(names)[0].astype(np.int64)
