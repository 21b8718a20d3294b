"""What a shift stands for on one table, where its argument is a column or is left open."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tabgate.core.registry import unknown
from tabgate.core.wording import as_in_an_id
from tabgate.data.raw import few, folded
from tabgate.data.tables import feature_names
from tabgate.errors import UnknownColumn, UsageError
from tabgate.shifts.registry import EACH, Step, parse_shift, shift_name


def depends_on_the_table(shift: str) -> bool:
    return any(step.shift.per_column or step.shift.each for step in parse_shift(shift))


def shifts_for(dataset: str, shift: str) -> list[str]:
    """The shift with its columns as the table spells them: none if it lacks one, and several if it names none."""
    choices = [_spelt_out(dataset, step) for step in parse_shift(shift)]
    return [shift_name(chain) for chain in itertools.product(*choices)]


def check_columns(datasets: Sequence[str], shifts: Iterable[str]) -> None:
    """A column must be in at least one of the tables."""
    for shift in shifts:
        wanted = [str(step.arguments[0]) for step in parse_shift(shift) if step.shift.per_column]
        if set(wanted) - {EACH} and not any(shifts_for(dataset, shift) for dataset in datasets):
            names = {name for dataset in datasets for name in feature_names(dataset) or ()}
            absent = next((column for column in wanted if not _matching(column, list(names))), wanted[-1])
            raise UnknownColumn(str(unknown("column", absent, names))[:400])


def _spelt_out(dataset: str, step: Step) -> list[Step]:
    if step.shift.each and step.arguments == (EACH,):
        return [replace(step, arguments=(value,)) for value in step.shift.each(dataset)]
    if not step.shift.per_column:
        return [step]
    wanted = str(step.arguments[0])
    names = feature_names(dataset)
    if names is not None:
        return [replace(step, arguments=(name,)) for name in _matching(wanted, names)]
    if wanted == EACH:
        raise UsageError(f"the columns of {dataset} are not at hand; name one, as in {step.name}:COLUMN")
    return [step]


def _matching(wanted: str, names: Sequence[str]) -> list[str]:
    if wanted == EACH:
        return list(names)
    if wanted in names:
        return [wanted]
    found = [name for name in names if folded(wanted) in (folded(name), folded(as_in_an_id(name)))]
    if len(found) > 1:
        raise UsageError(f"the column {wanted} may be any of {few(found)}; write its whole name")
    return found
