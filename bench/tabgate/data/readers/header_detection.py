"""Finds the header among the text rows of a CSV file or a worksheet, and builds a DataFrame from the rows below it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from tabgate.core.formatting import pluralize
from tabgate.data.number_parsing import NUMBER
from tabgate.data.raw_table import (
    check_limit,
    check_size,
    name_key,
    quote_names,
)
from tabgate.errors import DataError

Row = Sequence[str]

MAX_TITLE_ROWS, CELLS_PER_BATCH = 100, 200_000
# This many full-width rows above a line are data, since no title is that long.
MIN_DATA_ROWS_ABOVE = 3


class Header(NamedTuple):
    """A candidate header line. Candidates sort by whether they name the target, and then by width.

    `place` is the line's index, and `target` is the index of the cell that names the target.
    """

    names_target: bool
    width: int
    place: int
    names: Row
    target: int = 0


def find_header(rows: Iterable[Row], targets: Sequence[str]) -> Header | None:
    wanted = set(map(name_key, targets))
    found = []
    for place, row in enumerate(itertools.islice(rows, MAX_TITLE_ROWS)):
        names = [cell for cell in row if cell.strip()]
        names_target = len(names) > 1 and not wanted.isdisjoint(map(name_key, names))
        if names:
            target = next((at for at, cell in enumerate(row) if name_key(cell) in wanted), 0)
            found.append(Header(names_target, len(names), place, row, target))
    if not found:
        return None
    # The header may lack the name of an index, and a line of data may hold the target's name as a value.
    named, width = max(header[:2] for header in found)
    return next(header for header in found if header.names_target == named and header.width >= width - (width > 2))


def frame_below_header(rows: Iterable[Row], header: Header) -> tuple[pd.DataFrame, set[int]]:
    """Return the rows below the header, with every cell as text, and the indices of the rows that were skipped.

    Those are the rows above the header, empty rows, and repeats of the header.
    """
    names = list(header.names)
    rows = iter(rows)
    start = list(itertools.islice(rows, header.place + MAX_TITLE_ROWS))
    if _is_data(header, start[: header.place], start[header.place + 1 :]):
        raise DataError(
            f"it has no header, since {quote_names(names)} looks like a row; add a line that names the columns"
        )
    rows = itertools.chain(start, rows)
    check_limit("columns", len(names))
    skipped = set(range(header.place))

    def data_rows() -> Iterator[Row]:
        for place, row in itertools.islice(enumerate(rows), header.place + 1, None):
            if any(map(str.strip, row)) and row != header.names:
                yield row
            else:
                skipped.add(place)

    body = data_rows()
    first = list(itertools.islice(body, MAX_TITLE_ROWS))
    # R's write.table gives the column of row names no cell in the header.
    if first and all(len(row) == len(names) + 1 and row[0] == str(number) for number, row in enumerate(first, 1)):
        names = ["", *names] if any(row[-1].strip() for row in first) else names
    return rows_to_frame(_padded_rows(itertools.chain(first, body), names), names), skipped


def _is_data(header: Header, above: Sequence[Row], below: Sequence[Row]) -> bool:
    """Whether the supposed header is a data row that happens to hold the target's name as a value."""
    alike_above = [row for row in above if sum(bool(cell.strip()) for cell in row) == header.width]
    others = [row for row in (*alike_above, *below) if list(row) != list(header.names)]
    values = {name_key(row[header.target]) for row in others if len(row) > header.target}
    recurs = name_key(header.names[header.target]) in values
    if _has_measurement(header.names):
        return recurs or len(alike_above) >= MIN_DATA_ROWS_ABOVE
    return recurs and len(alike_above) >= MIN_DATA_ROWS_ABOVE


def _has_measurement(row: Row) -> bool:
    """Whether the row holds numbers other than 0, 1, 2, ..., which pandas writes as default column names."""
    numbers = [cell.strip() for cell in row if NUMBER.fullmatch(cell.strip())]
    is_numbering = any(numbers == list(map(str, range(first, first + len(numbers)))) for first in (0, 1))
    return not is_numbering


def _padded_rows(rows: Iterable[Row], names: Row) -> Iterator[Row]:
    width = len(names)
    named = max(place for place, name in enumerate(names, 1) if name.strip())
    for number, row in enumerate(rows, 1):
        if len(row) == width:
            yield row
        elif len(row) >= named and not any(map(str.strip, row[width:])):
            yield [*row, *[""] * width][:width]
        else:
            cause = (
                "is a separator or a decimal comma left unquoted?" if len(row) > width else "is it a note, or cut off?"
            )
            cells = pluralize(len(row), "cell")
            raise DataError(f"data row {number} has {cells} and the header has {named}; {cause} {quote_names(row)}")


def rows_to_frame(rows: Iterator[Sequence[str | None]], names: Row) -> pd.DataFrame:
    """Build the frame in batches through Arrow, where a short cell takes a fifth of the memory of a Python string."""
    chunks: list[list[pa.Array]] = [[] for _ in names]
    count = 0
    while batch := list(itertools.islice(rows, CELLS_PER_BATCH // len(names) or 1)):
        count += len(batch)
        check_size(count, len(names))
        for parts, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            parts.append(pa.array(cells, pa.large_string()))
    columns = (pd.Series(pa.chunked_array(parts, pa.large_string()), dtype="str") for parts in chunks)
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(list(names), axis=1)


def cell_to_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
