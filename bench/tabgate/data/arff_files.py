"""ARFF as Weka and KEEL read it. The library is stricter than they are, so each line is tidied for it."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import arff

from tabgate.errors import DataError

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*" """
BEFORE_A_COMMENT = re.compile(rf"((?: {QUOTED} | \S | \s(?!%) )*+)", re.VERBOSE)
ATTRIBUTE = re.compile(rf"@attribute \s+ (?P<name> {QUOTED} | [^\s{{]+ ) \s* (?P<kind> .*)", re.VERBOSE | re.IGNORECASE)
CELL = re.compile(rf"(?: {QUOTED} | [^,] )*+ ,", re.VERBOSE)
# Weka keeps the fractions of an `integer`. A range after the type, or a date's format, says nothing that we need.
KINDS = {"integer": "numeric", "real": "numeric", "numeric": "numeric", "date": "string"}


class ArffText:
    """`attributes` are pairs of a name and a type, which for a nominal column is the list of its values."""

    def __init__(self, text: Iterable[str]) -> None:
        self.integers: list[str] = []
        self._line = 0
        self._content = self._explained(lambda: arff.load(self._tidied(text), return_type=arff.DENSE_GEN))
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

    def _tidied(self, text: Iterable[str]) -> Iterator[str]:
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
        return f"@attribute {name} {KINDS.get(word, kind)}"
