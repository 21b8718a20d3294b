"""Opens a text file in its encoding, which is declared or else detected."""

import io
from collections.abc import Callable
from pathlib import Path

from bs4 import UnicodeDammit

from tabgate.core.version_control import conflict_line
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.raw_table import (
    check_limit,
    declare_hint,
)
from tabgate.data.readers.header_detection import MAX_TITLE_ROWS
from tabgate.errors import DataError

# In this order. Statistical detectors take a few euro signs, even in valid UTF-8, for another alphabet.
ENCODINGS = ["utf-8", "windows-1252"]


def open_text(path: Path, dataset: Dataset) -> tuple[Callable[[], io.TextIOWrapper], dict[str, str]]:
    """Return a function that opens the file as text, as often as needed, and any note on its encoding."""
    data = path.read_bytes()
    check_limit("rows", count_lines(data) - MAX_TITLE_ROWS)
    line = conflict_line(data)
    if line:
        raise DataError(f"it has an unresolved merge conflict at line {line:,}")
    if dataset.encoding:
        return lambda: io.TextIOWrapper(io.BytesIO(data), dataset.encoding, newline=""), {}

    detected = UnicodeDammit(data, user_encodings=ENCODINGS)
    without_bom, encoding = detected.markup, detected.original_encoding
    notes = {}
    if encoding and not encoding.startswith("utf"):
        advice = declare_hint("encoding=NAME")
        notes["note encoding"] = f"{path.name} is read as {encoding}; if letters look wrong, {advice}"
    return lambda: io.TextIOWrapper(io.BytesIO(without_bom), encoding, newline=""), notes


def count_lines(data: bytes) -> int:
    """Count the lines, leaving out most empty ones."""
    data = data.rstrip()
    ends = data.count(b"\n") or data.count(b"\r")
    return ends + 1 - data.count(b"\n\n") - data.count(b"\n\r\n")
