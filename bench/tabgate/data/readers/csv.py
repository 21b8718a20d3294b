"""Reads delimited text files: CSV, TSV and the like."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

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
        frame, skipped = frame_below_header(_parse_rows(text(), separator), header)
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


def _read_with_pandas(path: Path, dataset: Dataset, layout: dict[str, Any], decimal: str) -> pd.DataFrame:
    text, _ = open_text(path, dataset)
    frame: pd.DataFrame = pd.read_csv(text(), decimal=decimal, skip_blank_lines=False, low_memory=False, **layout)
    return frame
