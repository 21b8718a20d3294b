"""Reads ARFF files as Weka and KEEL do. `liac-arff` is stricter than they are, so each line is cleaned up first."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import arff

from tabgate.data.dataset_declaration import Dataset
from tabgate.data.raw_table import (
    READING_NOTE,
    RawTable,
    quote_names,
)
from tabgate.data.readers.header_detection import cell_to_text, rows_to_frame
from tabgate.data.readers.text import open_text
from tabgate.errors import DataError

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*" """
BEFORE_A_COMMENT = re.compile(rf"((?: {QUOTED} | \S | \s(?!%) )*+)", re.VERBOSE)
ATTRIBUTE = re.compile(rf"@attribute \s+ (?P<name> {QUOTED} | [^\s{{]+ ) \s* (?P<kind> .*)", re.VERBOSE | re.IGNORECASE)
CELL = re.compile(rf"(?: {QUOTED} | [^,] )*+ ,", re.VERBOSE)
# Weka keeps the fractions of an `integer`. A range after the type, or a date's format, says nothing that we need.
ATTRIBUTE_TYPES = {"integer": "numeric", "real": "numeric", "numeric": "numeric", "date": "string"}


class ArffParser:
    """Parses lines of ARFF. `attributes` are (name, type) pairs, and a nominal column's type lists its values."""

    def __init__(self, text: Iterable[str]) -> None:
        self.integers: list[str] = []
        self._line = 0
        self._content = self._explained(lambda: arff.load(self._cleaned_lines(text), return_type=arff.DENSE_GEN))
        self.attributes: list[tuple[str, Any]] = self._content["attributes"]

    def rows(self) -> Iterator[list[Any]]:
        while row := self._explained(lambda: next(self._content["data"], None)):
            yield row

    def _explained(self, read: Any) -> Any:
        try:
            return read()
        except arff.ArffException as error:
            error.line = self._line
            raise DataError(str(error).strip().rstrip(".")[:240]) from None

    def _cleaned_lines(self, text: Iterable[str]) -> Iterator[str]:
        columns = 0
        for self._line, written in enumerate(text, 1):
            line = written.strip()
            if "%" in line:
                line = BEFORE_A_COMMENT.findall(line)[0].strip()
            attribute = ATTRIBUTE.match(line)
            if attribute:
                columns += 1
                yield self._attribute(attribute["name"], attribute["kind"])
            elif line.endswith(",") and len(CELL.findall(line)) == columns:
                yield line[:-1]
            else:
                yield line

    def _attribute(self, name: str, kind: str) -> str:
        word = re.split(r"[\s\[(]", kind)[0].lower()
        if word == "integer":
            self.integers.append(name.strip("'\""))
        return f"@attribute {name} {ATTRIBUTE_TYPES.get(word, kind)}"


def read_arff(path: Path, dataset: Dataset) -> RawTable:
    text, notes = open_text(path, dataset)
    content = ArffParser(text())
    rows = ([None if cell is None else cell_to_text(cell) for cell in row] for row in content.rows())
    nominal = tuple(name for name, kind in content.attributes if isinstance(kind, list))
    frame = rows_to_frame(rows, [name for name, _ in content.attributes])
    fractional = [name for name in content.integers if name in frame and frame[name].str.contains("[.]").any()]
    if fractional:
        notes[f"{READING_NOTE} integer"] = f"the integer column {quote_names(fractional)} has fractions, which are kept"
    return RawTable(frame, path.name, categorical=nominal, notes=notes)
