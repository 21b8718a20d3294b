"""Reads a table file with the reader for its format.

All of these give the same table as a clean file:

- Encoding: UTF-8 with or without a BOM, UTF-16 with one, or else Windows-1252, with a note. Other code pages look the
  same to a program, so declare them as `encoding`.
- Layout: Commas, semicolons, tabs or `|`. Any line ends, stray spaces, empty rows, a repeated header, and up to 100
  lines above the header, which is the line that names the target.
- A saved index: A first column with no name, or one called `index` that counts the rows, is left out. A named index in
  a Parquet file is a feature.
- A column with no name: Further right, it is a feature called `column 3`, with a warning. A last one with gaps is
  refused, since a stray separator makes one.
- Sheets: The one that has the target. A sheet that only describes another's columns is passed over.
- ARFF: As Weka reads it: with ranges and date formats after a type, comments, and a comma at a row's end.
- Numbers: A decimal point or comma, grouped thousands, one currency or percent sign, a negative in brackets. `12%` is
  12.
- Missing values: An empty cell or `?`. In a column of numbers also `NA`, `N/A`, `#N/A`, `NaN`, `null`, a lone dash or
  point, and among many values `None`.
- Categories: `None` and `NA` are categories like any other. A column with a code such as `007`, or with 16 digits or
  more, stays text. Words of three letters or more that differ only in case are one category, with a note.
- Dates: A column of dates becomes `2024-01-31`. A spreadsheet's serial number among them, such as `44945`, is a date
  too, and `N/A` is missing. Any other stray cell is refused, with its row.

Names are matched in any letter case. A language model sees the features' names as the header spells them.

`1,234` and `1.234` take the decimal mark that the file's other columns show. Where none does, a file separated by
commas has a decimal point, with a warning for the first. In others they are refused, unless it is a tab or `|` file and
every cell of the column has its point. Dates whose day and month could be either way round are left as written, with a
warning. A column of mostly numbers with a few stray words is refused, with the row; one with few values, such as `0, 1,
2, 3+`, or with many words, is read as categories, with a warning.

One class only, a missing header, target column or value, bytes that are not text, a repeated column name, a row of the
wrong length and an empty file each give one line.

A file runs under the name of its stem, or of the whole file where the stem is taken. A folder of Parquet parts is one
table. These are refused by name: a Delta Lake, Iceberg or Hudi folder, a Git LFS pointer, a merge conflict, and a
workbook's formulas that have no stored value.

A file holds at most 2 GB, 20,000,000 rows, 5,000 columns, 200,000,000 cells, and 100,000 characters in a cell.
"""

import csv
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import python_calamine as calamine

from tabgate.core.version_control import LFS_REASON, is_lfs_pointer
from tabgate.data.column_selection import is_saved_index, select_columns
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.raw_table import (
    RawTable,
    check_limit,
    name_key,
    quote_names,
)
from tabgate.data.readers.arff import read_arff
from tabgate.data.readers.csv import read_csv
from tabgate.data.readers.excel import read_xlsx
from tabgate.data.readers.parquet import read_parquet
from tabgate.data.row_ids import id_texts
from tabgate.data.special_columns import declared_column
from tabgate.errors import DataError, first_line


def _read_parquet(path: Path, dataset: Dataset) -> RawTable:
    return read_parquet(path)


READERS_BY_SUFFIX: dict[str, Callable[[Path, Dataset], RawTable]] = {
    ".csv": read_csv,
    ".tsv": read_csv,
    ".arff": read_arff,
    ".parquet": _read_parquet,
    ".xlsx": read_xlsx,
}
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
READ_ERRORS = (OSError, ValueError, csv.Error, zipfile.BadZipFile, calamine.CalamineError)


def find_file(dataset: Dataset, folders: Iterable[Path]) -> Path | None:
    candidates = (
        folder / f"{dataset.like or dataset.name}{suffix}" for folder in folders for suffix in READERS_BY_SUFFIX
    )
    return next((path for path in candidates if path.exists()), None)


def read_file(path: Path, dataset: Dataset) -> RawTable:
    try:
        if path.is_dir():
            return read_parquet(path)
        size = path.stat().st_size
        check_limit("bytes", size)
        if not size:
            raise DataError("it is empty")
        if path.suffix.lower() in COMPRESSED:
            raise DataError("it is compressed; unpack it first")
        if is_lfs_pointer(path):
            raise DataError(LFS_REASON)
        return READERS_BY_SUFFIX.get(path.suffix.lower(), read_csv)(path, dataset)
    except (DataError, *READ_ERRORS) as error:
        raise DataError(f"cannot read {path}: {error if isinstance(error, DataError) else first_line(error)}") from None


def with_test_file(train: RawTable, path: Path, dataset: Dataset) -> RawTable:
    """Append the rows of the test file to `train`, and make them its only test fold."""
    parts = []
    test = read_file(path, dataset)
    for raw in (train, test):
        try:
            frame = select_columns(dataset, raw)[0]
            for field, name in dataset.special_columns:
                column = declared_column(dataset, raw, field, name)
                if name_key(column.name) not in map(name_key, frame):
                    frame = frame.join(id_texts(column) if field in ("id", "group") else column)
            parts.append(frame.astype("str"))
        except DataError as error:
            raise DataError(f"{dataset.name} from {raw.origin}: {error}") from None
    # A saved index counts from the start only in one of the files.
    shared = set(map(name_key, parts[0])) & set(map(name_key, parts[1]))
    parts = [part[[name for name in part if name_key(name) in shared or not is_saved_index(name)]] for part in parts]
    spelling = {name_key(name): name for name in parts[0]}
    strangers = sorted(set(spelling) ^ set(map(name_key, parts[1])))
    if strangers:
        raise DataError(f"{train.origin} and {test.origin} do not both have the columns {quote_names(strangers)}")
    frame = pd.concat([parts[0], parts[1].rename(columns=lambda name: spelling[name_key(name)])], ignore_index=True)
    fold = np.arange(len(parts[0])), np.arange(len(parts[0]), len(frame))
    origin = f"{train.origin} and, from data row {len(parts[0]) + 1:,} on, {test.origin}"
    files = train.files + test.files if train.files and test.files else ()
    return replace(train, frame=frame, origin=origin, folds=(fold,), notes={**train.notes, **test.notes}, files=files)
