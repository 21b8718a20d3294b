"""Expands a shift whose argument is a column, or `*`, into the concrete shifts for one table."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tabgate.core.formatting import id_safe
from tabgate.core.registry import unknown_name_error
from tabgate.data.loading import feature_names, is_unreadable
from tabgate.data.raw_table import name_key, quote_names
from tabgate.errors import UnknownColumn, UsageError
from tabgate.shifts.registry import EACH, ShiftStep, parse_shift, shift_name


def depends_on_the_table(shift: str) -> bool:
    return any(step.shift.per_column or step.shift.each for step in parse_shift(shift))


def expand_shift(dataset: str, shift: str) -> list[str]:
    """Return the concrete shifts on this table: none if it lacks the column, and one for each column for `*`."""
    # Its case stops at the table, and gives the real cause.
    if is_unreadable(dataset):
        return [shift]
    choices = [_expand_step(dataset, step) for step in parse_shift(shift)]
    return [shift_name(chain) for chain in itertools.product(*choices)]


def check_shift_columns(datasets: Sequence[str], shifts: Iterable[str]) -> None:
    """Refuse a shift whose column is in none of the tables."""
    for shift in shifts:
        wanted = [str(step.arguments[0]) for step in parse_shift(shift) if step.shift.per_column]
        if set(wanted) - {EACH} and not any(expand_shift(dataset, shift) for dataset in datasets):
            names = {name for dataset in datasets for name in feature_names(dataset) or ()}
            absent = next((column for column in wanted if not _matching(column, list(names))), wanted[-1])
            raise UnknownColumn(str(unknown_name_error("column", absent, names))[:400])


def _expand_step(dataset: str, step: ShiftStep) -> list[ShiftStep]:
    if step.shift.each and step.arguments == (EACH,):
        return [replace(step, arguments=(value,)) for value in step.shift.each(dataset)]
    if not step.shift.per_column:
        return [step]
    wanted = str(step.arguments[0])
    names = feature_names(dataset)
    if names is not None:
        return [replace(step, arguments=(name,)) for name in _matching(wanted, names)]
    if wanted == EACH:
        raise UsageError(
            f"the columns of {dataset} are not known without downloading it; name one, as in {step.name}:COLUMN"
        )
    return [step]


def _matching(wanted: str, names: Sequence[str]) -> list[str]:
    if wanted == EACH:
        return list(names)
    if wanted in names:
        return [wanted]
    found = [name for name in names if name_key(wanted) in (name_key(name), name_key(id_safe(name)))]
    if len(found) > 1:
        raise UsageError(f"the column {wanted} may be any of {quote_names(found)}; write its whole name")
    return found
