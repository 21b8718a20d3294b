"""Reads the `split_by` column into one key for each row: its group, or its rank in time.

With `time`, no training row is as late as a test row. The column holds numbers, or dates in any spelling that leaves
their order sure. The rows make five periods of about equal size. Fold 0 tests the last, fold 1 the one before, and so
on to fold 3. Each trains on all earlier rows.

With `group`, no group is on both sides. Letter case and spacing do not count. The groups are divided into three parts,
stratified by their commonest class. Folds 0 to 2 test each part in turn, and this is repeated ten times.

With a `test_file`, the rule is checked, and its groups count in the intervals.

Each row needs a value in the column. It stays a feature unless `drop` names it. A table is split by one column, and
then takes no other value of the axis `split`.

A table of the catalog takes it too. Given on the command line or to `tabgate.run`, it runs under a name such as
`compas_by_age`. In the settings, `datasets.compas.split_by` changes `compas` itself, and `like = "compas"` declares a
second table beside it.

Rows of one group are alike, so 500 rows of 14 patients tell less than 500 patients would. All intervals and tests
therefore use cluster-robust standard errors, with the groups as clusters.

With fewer than ten test groups, the summary warns that intervals are wide. With one, they are over its rows, and say
nothing of other groups. A split by time treats its test rows as independent.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.formatting import pluralize
from tabgate.data.column_parsing import ColumnParser, as_text
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.number_parsing import MISSING, Column
from tabgate.data.raw_table import RawTable, name_key
from tabgate.data.special_columns import declared_column
from tabgate.errors import DataError

Keys = NDArray[np.int64]

DATE_FORMAT_HINT = "write them with the year first, as in 2024-01-31 or 2024-01-31 08:15"


def read_split_keys(dataset: Dataset, raw: RawTable) -> Keys:
    assert dataset.split_by
    column = declared_column(dataset, raw, "split_by", dataset.split_by.column)
    if dataset.missing:
        column = column.mask(as_text(column).isin(dataset.missing))
    keys = _ranks_in_time(column, dataset, raw) if dataset.split_by.time else _groups(column)
    if dataset.test_file:
        _check_test_file(keys, dataset, raw, column)
    return keys


def _groups(column: Column) -> Keys:
    """Number the groups. Names that differ only in letter case or spacing are one group, so that none is split."""
    names = as_text(column)
    _check_complete(names)
    numbers, spellings = pd.factorize(names)
    plain = pd.Series([name_key(name).removesuffix(".0") for name in spellings])
    return pd.factorize(plain)[0][numbers].astype(np.int64)


def _ranks_in_time(column: Column, dataset: Dataset, raw: RawTable) -> Keys:
    if column.dtype.kind not in "Mmfiu":
        column = _read_times(column, ColumnParser(raw.separator, dataset.decimal))
    _check_complete(column)
    return pd.factorize(column, sort=True)[0].astype(np.int64)


def _read_times(column: Column, reader: ColumnParser) -> Column:
    """Parse the column as numbers, or as dates in any format that a feature may have."""
    name = str(column.name)
    text = as_text(column)
    _check_complete(text.mask(text.str.lower().isin(MISSING)))
    read = reader.read(text.to_frame(name), numeric=(), categorical=())[name]
    if read.dtype.kind == "f":
        return read
    if f"dates {name}" in reader.notes:
        raise DataError(f"the dates in {name} are ambiguous, since day and month could be swapped; {DATE_FORMAT_HINT}")
    times = pd.to_datetime(read, format="ISO8601", utc=True, errors="coerce")
    if times.isna().any():
        row = int(times.isna().argmax())
        raise DataError(
            f"{name} should hold numbers or dates, but data row {row + 1} has {text[row][:40]!r}; {DATE_FORMAT_HINT}"
        )
    return times


def _check_complete(column: Column) -> None:
    missing = column.isna()
    if missing.any():
        rows = f"{pluralize(int(missing.sum()), 'row')}, from data row {missing.argmax() + 1} on"
        raise DataError(f"split_by needs {column.name} in each row, and it is missing in {rows}")


def _check_test_file(keys: Keys, dataset: Dataset, raw: RawTable, column: Column) -> None:
    assert dataset.split_by
    train, test = raw.folds[0]
    if dataset.split_by.time:
        wrong, fault = keys[test] <= keys[train].max(), "is no later than the last training row"
    else:
        wrong, fault = np.isin(keys[test], keys[train]), "is among the training rows too"
    if wrong.any():
        raise DataError(f"the test file has {column.name} = {column[test[wrong.argmax()]]}, which {fault}")
