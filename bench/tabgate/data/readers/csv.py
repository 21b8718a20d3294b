"""Reads delimited text files: CSV, TSV and the like."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tabgate.data.column_selection import missing_target_error
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.raw_table import (
    LIMITS,
    RawTable,
    check_size,
    source_file,
)
from tabgate.data.readers.header_detection import Header, find_header, frame_below_header
from tabgate.data.readers.text import count_lines, open_text
from tabgate.errors import DataError

SEPARATORS = ",;\t|"
# A file that is regular for this many lines is given to Arrow, which is ten times as quick.
FIRST_LINES = 1000


def _check_size_from_lines(path: Path, header: Header) -> None:
    """Refuse an oversized file before parsing it. With quotes a row may span lines, so cells are counted later."""
    if path.stat().st_size > LIMITS["rows"]:
        data = path.read_bytes()
        rows = count_lines(data) - header.place - 1
        check_size(rows, 1 if b'"' in data else header.width)


def _parse_rows(text: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Yield the rows. Spaces around a quoted cell are allowed, and a stray quote that swallows lines is an error."""
    lines: list[str] = []

    def remember_lines() -> Iterator[str]:
        for line in text:
            lines.append(line)
            yield line

    reader = csv.reader(remember_lines(), delimiter=separator, skipinitialspace=True)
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


def read_csv(path: Path, dataset: Dataset) -> RawTable:
    """Read a delimited text file. Its separator is the one that yields a header with the target's name."""
    text, notes = open_text(path, dataset)

    def start(separator: str) -> Iterator[list[str]]:
        # Under the wrong separator, a whole line is one cell, and may be over the limit.
        with suppress(csv.Error):
            yield from _parse_rows(text(), separator)

    earlier = csv.field_size_limit(LIMITS["characters in a cell"])
    try:
        tried = {each: find_header(start(each), dataset.target) for each in SEPARATORS}
        headers = {each: header for each, header in tried.items() if header}
        if not headers:
            next(_parse_rows(text(), ","), None)
            raise DataError("it is empty")
        separator = max(headers, key=lambda each: (*headers[each][:2], -headers[each].place))
        header = headers[separator]
        if not header.names_target:
            raise missing_target_error(header.names, dataset.target)
        _check_size_from_lines(path, header)
        frame, skipped = frame_below_header(itertools.islice(_parse_rows(text(), separator), FIRST_LINES), header)
        regular = _read_regular(text, separator, header) if len(frame) == FIRST_LINES - header.place - 1 else None
        if regular is None or regular.shape[1] != frame.shape[1]:
            frame, skipped = frame_below_header(_parse_rows(text(), separator), header)
        else:
            frame = regular
        # R's write.table gives its row names no cell in the header.
        layout = {
            "sep": separator,
            "skiprows": skipped,
            "index_col": 0 if frame.shape[1] > len(header.names) else False,
        }
        files = source_file(path, len(frame), partial(_read_with_pandas, path, dataset, layout))
        return RawTable(frame, path.name, separator=separator, notes=notes, files=files)
    except csv.Error as error:
        if "field limit" in str(error):
            limit = LIMITS["characters in a cell"]
            raise DataError(f"it is over the limit of {limit:,} characters in a cell; is a quote left open?") from None
        raise
    finally:
        csv.field_size_limit(earlier)


def _read_regular(text: Callable[[], io.TextIOWrapper], separator: str, header: Header) -> pd.DataFrame | None:
    """Read a file in which each line below the header is one full row. Return None for any other file."""
    opened = text()
    for _ in itertools.islice(_parse_rows(opened, separator), header.place + 1):
        pass
    data = opened.read().rstrip("\r\n").encode()
    lines = data.count(b"\n") + 1
    check_size(lines, 1 if b'"' in data else len(header.names))
    if b' "' in data or b'" ' in data:
        return None
    names = [str(place) for place in range(len(header.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [pc.utf8_ltrim(column, " ") for column in table.columns]
    # An empty row or a repeated header shows in the target's column.
    targets = pc.utf8_trim_whitespace(columns[header.target])
    is_odd = pc.any(pc.is_in(targets, pa.array(["", header.names[header.target].strip()], pa.large_string()))).as_py()
    longest = max(pc.max(pc.binary_length(column)).as_py() for column in columns)
    if is_odd or len(table) != lines or longest > LIMITS["characters in a cell"]:
        return None
    check_size(*table.shape)
    frame = pd.DataFrame({place: pd.Series(column, dtype="str") for place, column in enumerate(columns)}, copy=False)
    return frame.set_axis(list(header.names), axis=1)


def _read_with_pandas(path: Path, dataset: Dataset, layout: dict[str, Any], decimal: str) -> pd.DataFrame:
    text, _ = open_text(path, dataset)
    frame: pd.DataFrame = pd.read_csv(text(), decimal=decimal, skip_blank_lines=False, low_memory=False, **layout)
    return frame
