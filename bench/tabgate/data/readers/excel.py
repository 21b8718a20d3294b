"""Reads an Excel workbook, from the sheet that has the target."""

import itertools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import python_calamine as calamine

from tabgate.data.column_selection import missing_target_error
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.raw_table import (
    LIMITS,
    RawTable,
    check_limit,
    declare_hint,
    name_key,
    quote_names,
    source_file,
)
from tabgate.data.readers.excel_formulas import uncomputed_formulas
from tabgate.data.readers.header_detection import MAX_TITLE_ROWS, Header, cell_to_text, find_header, frame_below_header
from tabgate.errors import DataError


def read_xlsx(path: Path, dataset: Dataset) -> RawTable:
    with zipfile.ZipFile(path) as archive:
        check_limit("bytes", sum(member.file_size for member in archive.infolist()))

    def rows(sheet: Any) -> Iterator[list[str]]:
        return ([cell_to_text(cell) for cell in row] for row in sheet.iter_rows()) if sheet.height else iter(())

    with calamine.CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if name_key(dataset.sheet) in ("", name_key(name))]
        if not names:
            raise DataError(f"it has no sheet {dataset.sheet!r}; its sheets are {quote_names(book.sheet_names)}")
        sheets = {name: book.get_sheet_by_name(name) for name in names}
    tried = {name: find_header(rows(sheet), dataset.target) for name, sheet in sheets.items()}
    headers = {name: header for name, header in tried.items() if header}
    if not headers:
        raise DataError("it is empty")
    fitting = [name for name, header in headers.items() if header.names_target]
    if not fitting:
        raise missing_target_error(max(headers.values()).names, dataset.target)
    fitting = [name for name in fitting if not _is_data_dictionary(rows(sheets[name]), name, headers)] or fitting
    if len(fitting) > 1:
        raise DataError(f"the sheets {quote_names(fitting)} all have the target column; {declare_hint('sheet=NAME')}")
    (name,) = fitting
    _, first_column = sheets[name].start or (0, 0)
    _check_formulas(path, name, headers[name], first_column, dataset)
    frame, skipped = frame_below_header(rows(sheets[name]), headers[name])

    def read_with_pandas(decimal: str) -> pd.DataFrame:
        return pd.read_excel(path, name, engine="calamine", skiprows=sorted(skipped), decimal=decimal)

    return RawTable(frame, path.name, files=source_file(path, len(frame), read_with_pandas))


def _check_formulas(path: Path, sheet: str, header: Header, first_column: int, dataset: Dataset) -> None:
    """Refuse a column whose formulas have no stored value, which would be read as missing, unless it is left out."""
    with zipfile.ZipFile(path) as archive:
        uncomputed = uncomputed_formulas(archive, sheet, first_row=header.place + 2)
    used = {*dataset.target, *dataset.features} if dataset.features else header.names
    used_keys = set(map(name_key, used)) - {"", *map(name_key, dataset.drop)}
    for column, name in enumerate(header.names, first_column):
        if column in uncomputed and name_key(name) in used_keys:
            raise DataError(
                f"the column {name!r} has formulas with no stored value, as in cell {uncomputed[column]}; open the "
                f"workbook in a spreadsheet program and save it, or leave the column out with --bench-drop"
            )


def _is_data_dictionary(rows: Iterator[list[str]], name: str, headers: dict[str, Header]) -> bool:
    """Whether this sheet only documents another sheet's columns, one to a row."""
    start = itertools.islice(rows, MAX_TITLE_ROWS + LIMITS["columns"])
    listings = [set(map(name_key, column)) for column in itertools.zip_longest(*start, fillvalue="")]
    others = [header for other, header in headers.items() if other != name and header.names_target]
    names = [set(map(name_key, header.names)) - {""} for header in others]
    return any(2 * len(listing & wanted) > len(wanted) for listing in listings for wanted in names)
