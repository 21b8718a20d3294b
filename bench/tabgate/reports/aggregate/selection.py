"""Parses `--rows`, `--columns` and `--where`, and filters results for a custom table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tabgate.core.registry import unknown_name_error
from tabgate.errors import UsageError
from tabgate.results.case_definition import AXES, axis_named, has_effect
from tabgate.results.record import Record


def filter_names() -> list[str]:
    return ["study", "model", *AXES]


def parse_pivot_axes(rows: str | Sequence[str], columns: str | Sequence[str]) -> tuple[list[str], list[str]]:
    """Parse the axes of the rows and of the columns. Each is a list of names, or names separated by commas."""
    down, across = _names(rows), _names(columns)
    down = down or [next(axis for axis in ("dataset", "model", "study") if axis not in across)]
    if len({*down, *across}) < len(down + across):
        raise UsageError("the rows and the columns name an axis twice")
    return down, across


def parse_conditions(texts: Iterable[str]) -> dict[str, set[str]]:
    """Parse AXIS=VALUE texts into the `where` of `filter_records`."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for text in texts:
        name, equals, value = text.partition("=")
        axis = name.strip().lower()
        if not equals or axis not in filter_names():
            raise unknown_name_error("axis", name, filter_names(), "Write --where AXIS=VALUE.")
        wanted[axis].add(value.strip().casefold())
    return wanted


def filter_records(records: Sequence[Record], where: Mapping[str, Any]) -> list[Record]:
    """Keep the records that have one of the wanted values on each of these axes."""
    for name, values in where.items():
        if name not in filter_names():
            raise unknown_name_error("axis", name, filter_names())
        several = isinstance(values, Iterable) and not isinstance(values, str)
        records = _on_one_axis(records, name, {str(value).casefold() for value in (values if several else [values])})
    return list(records)


def _on_one_axis(records: Sequence[Record], name: str, wanted: set[str]) -> list[Record]:
    values = {record: getattr(record.case, name) for record in records}
    texts = {record: str(value).casefold() for record, value in values.items() if value is not None}
    strangers = wanted - set(texts.values())
    if strangers:
        raise unknown_name_error(name, min(strangers), set(texts.values()))

    def stays(record: Record) -> bool:
        """A baseline has no serializer or template, and a zero-shot case no seed."""
        if record not in texts:
            return name in ("serializer", "seed")
        is_idle = name in ("template", "method") and not has_effect(axis_named(name), record.case)
        return is_idle or texts[record] in wanted

    return list(filter(stays, records))


def _names(given: str | Sequence[str]) -> list[str]:
    texts = given.split(",") if isinstance(given, str) else given
    names = [name.strip().lower() for name in texts if name.strip()]
    choices = ["family", *filter_names()]
    for name in names:
        if name not in choices:
            raise unknown_name_error("axis", name, choices)
    return names
