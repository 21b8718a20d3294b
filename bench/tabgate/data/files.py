"""Tables in local files.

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
- Dates: A column of dates becomes `2024-01-31`.

Names are matched in any letter case. A language model sees the features' names as the header spells them.

`1,234` and `1.234` take the decimal mark that the file's other columns show. Where none does, a file separated by
commas has a decimal point, with a warning for the first. In others they are refused, unless it is a tab or `|` file and
every cell of the column has its point. Dates whose day and month could be either way round are left as written, with a
warning. A column of mostly numbers with a few stray words is refused, with the row; one with few values, such as `0, 1,
2, 3+`, or with many words, is read as categories, with a warning.

One class only, a missing header, target column or value, bytes that are no text, a repeated column name, a row of the
wrong length and an empty file each give one line.

A file runs under the name of its stem, or of the whole file where the stem is taken. A folder of Parquet parts is one
table.

A file holds at most 2 GB, 5,000,000 rows, 5,000 columns, 200,000,000 cells, and 100,000 characters in a cell.
"""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import python_calamine as calamine
from bs4 import UnicodeDammit

from tabgate.data.arff_files import ArffText
from tabgate.data.catalog import Dataset
from tabgate.data.parquet_files import read_parquet
from tabgate.data.raw import LIMITS, READING, RawTable, check_limit, check_size, declare, few, folded
from tabgate.data.sheets import TITLE_ROWS, Header, below_header, find_header, frame_of
from tabgate.data.split_keys import split_column
from tabgate.data.table import named_columns, no_target
from tabgate.errors import DataError, first_line

# In this order. Statistical detectors take a few euro signs, even in valid UTF-8, for another alphabet.
ENCODINGS = ["utf-8", "windows-1252"]
SEPARATORS = ",;\t|"


def _text(path: Path, dataset: Dataset) -> tuple[Callable[[], io.TextIOWrapper], dict[str, str]]:
    """A way to read the file as text, as often as needed, and what to say of its encoding."""
    data = path.read_bytes()
    check_limit("rows", _count_lines(data) - TITLE_ROWS)
    encoding = dataset.encoding
    notes = {}
    if not encoding:
        found = UnicodeDammit(data, user_encodings=ENCODINGS)
        data, encoding = found.markup, found.original_encoding or ENCODINGS[0]
        if not encoding.startswith("utf"):
            notes["note encoding"] = (
                f"{path.name} is read as {encoding}; if letters look wrong, {declare('encoding=NAME')}"
            )
    return lambda: io.TextIOWrapper(io.BytesIO(data), encoding, newline=""), notes


def _count_lines(data: bytes) -> int:
    """Leaving out most of the empty ones."""
    data = data.rstrip()
    ends = data.count(b"\n") or data.count(b"\r")
    return ends + 1 - data.count(b"\n\n") - data.count(b"\n\r\n")


def _check_lines(path: Path, header: Header) -> None:
    """Before any row is parsed. Lines may outnumber rows where there are quotes, so cells are then counted later."""
    if path.stat().st_size > LIMITS["rows"]:
        data = path.read_bytes()
        rows = _count_lines(data) - header.place - 1
        check_size(rows, 1 if b'"' in data else header.width)


def _records(text: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Spaces around a quoted cell do no harm. A stray quote that swallows the lines after it does."""
    lines: list[str] = []
    reader = csv.reader((lines.append(line) or line for line in text), delimiter=separator, skipinitialspace=True)  # type: ignore[func-returns-value]
    for row in reader:
        if len(lines) > 1:
            try:
                tidied = (re.sub(f'" +(?=[{separator}\r\n])', '"', line) for line in lines)
                list(csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                raise csv.Error(
                    f"a quote in line {reader.line_num - len(lines) + 1} is not closed with its cell"
                ) from None
        lines.clear()
        yield row


def _read_csv(path: Path, dataset: Dataset) -> RawTable:
    """The separator is the one under which a line names the target."""
    text, notes = _text(path, dataset)

    def start(separator: str) -> Iterator[list[str]]:
        # Under the wrong separator, a whole line is one cell, and may be over the limit.
        with suppress(csv.Error):
            yield from _records(text(), separator)

    earlier = csv.field_size_limit(LIMITS["characters in a cell"])
    try:
        tried = {each: find_header(start(each), dataset.target) for each in SEPARATORS}
        headers = {each: header for each, header in tried.items() if header}
        if not headers:
            next(_records(text(), ","), None)
            raise DataError("it is empty")
        separator = max(headers, key=lambda each: (*headers[each][:2], -headers[each].place))
        header = headers[separator]
        if not header.names_target:
            raise no_target(header.names, dataset.target)
        _check_lines(path, header)
        return RawTable(below_header(_records(text(), separator), header), path.name, separator=separator, notes=notes)
    except csv.Error as error:
        if "field limit" in str(error):
            limit = LIMITS["characters in a cell"]
            raise DataError(f"it is over the limit of {limit:,} characters in a cell; is a quote left open?") from None
        raise
    finally:
        csv.field_size_limit(earlier)


def _read_xlsx(path: Path, dataset: Dataset) -> RawTable:
    with zipfile.ZipFile(path) as archive:
        check_limit("bytes", sum(member.file_size for member in archive.infolist()))

    def rows(sheet: Any) -> Iterator[list[str]]:
        return ([_cell_text(cell) for cell in row] for row in sheet.iter_rows()) if sheet.height else iter(())

    with calamine.CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if folded(dataset.sheet) in ("", folded(name))]
        if not names:
            raise DataError(f"it has no sheet {dataset.sheet!r}; its sheets are {few(book.sheet_names)}")
        sheets = {name: book.get_sheet_by_name(name) for name in names}
    tried = {name: find_header(rows(sheet), dataset.target) for name, sheet in sheets.items()}
    headers = {name: header for name, header in tried.items() if header}
    if not headers:
        raise DataError("it is empty")
    fitting = [name for name, header in headers.items() if header.names_target]
    if not fitting:
        raise no_target(max(headers.values()).names, dataset.target)
    fitting = [name for name in fitting if not _describes_another(rows(sheets[name]), name, headers)] or fitting
    if len(fitting) > 1:
        raise DataError(f"the sheets {few(fitting)} all have the target column; {declare('sheet=NAME')}")
    return RawTable(below_header(rows(sheets[fitting[0]]), headers[fitting[0]]), path.name)


def _describes_another(rows: Iterator[list[str]], name: str, headers: dict[str, Header]) -> bool:
    """Whether a sheet lists another sheet's columns, one to a row."""
    start = itertools.islice(rows, TITLE_ROWS + LIMITS["columns"])
    listings = [set(map(folded, column)) for column in itertools.zip_longest(*start, fillvalue="")]
    others = [header for other, header in headers.items() if other != name and header.names_target]
    names = [set(map(folded, header.names)) - {""} for header in others]
    return any(2 * len(listing & wanted) > len(wanted) for listing in listings for wanted in names)


def _cell_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _read_arff(path: Path, dataset: Dataset) -> RawTable:
    text, notes = _text(path, dataset)
    content = ArffText(text())
    rows = ([None if cell is None else _cell_text(cell) for cell in row] for row in content.rows())
    nominal = tuple(name for name, kind in content.attributes if isinstance(kind, list))
    frame = frame_of(rows, [name for name, _ in content.attributes])
    fractional = [name for name in content.integers if name in frame and frame[name].str.contains("[.]").any()]
    if fractional:
        notes[f"{READING} integer"] = f"the integer column {few(fractional)} has fractions, which are kept"
    return RawTable(frame, path.name, categorical=nominal, notes=notes)


def _read_parquet(path: Path, dataset: Dataset) -> RawTable:
    return read_parquet(path)


READERS: dict[str, Callable[[Path, Dataset], RawTable]] = {
    ".csv": _read_csv,
    ".tsv": _read_csv,
    ".arff": _read_arff,
    ".parquet": _read_parquet,
    ".xlsx": _read_xlsx,
}
FAULTS = (OSError, ValueError, csv.Error, zipfile.BadZipFile, calamine.CalamineError)


def find_file(dataset: Dataset, folders: Iterable[Path]) -> Path | None:
    candidates = (folder / f"{dataset.like or dataset.name}{suffix}" for folder in folders for suffix in READERS)
    return next((path for path in candidates if path.exists()), None)


def read_file(path: Path, dataset: Dataset) -> RawTable:
    try:
        if path.is_dir():
            return read_parquet(path)
        size = path.stat().st_size
        check_limit("bytes", size)
        if not size:
            raise DataError("it is empty")
        return READERS.get(path.suffix.lower(), _read_csv)(path, dataset)
    except (DataError, *FAULTS) as error:
        raise DataError(f"cannot read {path}: {error if isinstance(error, DataError) else first_line(error)}") from None


def with_test_file(train: RawTable, path: Path, dataset: Dataset) -> RawTable:
    """The rows of both files, with those of the second as the one test fold."""
    parts = []
    test = read_file(path, dataset)
    for raw in (train, test):
        try:
            frame = named_columns(dataset, raw)[0]
            if dataset.split_by:
                column = split_column(dataset, raw)
                frame = frame if folded(column.name) in map(folded, frame) else frame.join(column)
            parts.append(frame.astype("str"))
        except DataError as error:
            raise DataError(f"{dataset.name} from {raw.origin}: {error}") from None
    spelling = {folded(name): name for name in parts[0]}
    strangers = sorted(set(spelling) ^ set(map(folded, parts[1])))
    if strangers:
        raise DataError(f"{train.origin} and {test.origin} do not both have the columns {few(strangers)}")
    frame = pd.concat([parts[0], parts[1].rename(columns=lambda name: spelling[folded(name)])], ignore_index=True)
    fold = np.arange(len(parts[0])), np.arange(len(parts[0]), len(frame))
    origin = f"{train.origin} and, from data row {len(parts[0]) + 1:,} on, {test.origin}"
    return replace(train, frame=frame, origin=origin, folds=(fold,), notes={**train.notes, **test.notes})
