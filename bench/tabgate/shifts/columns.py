"""`single:COLUMN` names a column, so what it stands for depends on the table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tabgate.data.raw import few, folded
from tabgate.data.tables import feature_names
from tabgate.errors import UnknownColumn, UsageError
from tabgate.registry import unknown
from tabgate.shifts.registry import EACH, SINGLE, parse_shift, shift_name


def shifts_for(dataset: str, shift: str) -> list[str]:
    """The shift with its columns as the table spells them: none if it lacks one, and one for each under `single`."""
    steps = parse_shift(shift)
    if not (places := [place for place, step in enumerate(steps) if step.name == SINGLE]):
        return [shift]
    names, chains = feature_names(dataset), [steps]
    for place in places:
        (wanted,) = map(str, steps[place].arguments)
        if names is None and wanted == EACH:
            raise UsageError(f"the columns of {dataset} are not at hand; name one, as in single:COLUMN")
        columns = [wanted] if names is None else _matching(wanted, names)
        chains = [
            [*chain[:place], replace(chain[place], arguments=(column,)), *chain[place + 1 :]]
            for chain in chains
            for column in columns
        ]
    return list(map(shift_name, chains))


def check_columns(datasets: Sequence[str], shifts: Iterable[str]) -> None:
    """A column must be in at least one of the tables."""
    for shift in shifts:
        wanted = [str(step.arguments[0]) for step in parse_shift(shift) if step.name == SINGLE]
        if set(wanted) - {EACH} and not any(shifts_for(dataset, shift) for dataset in datasets):
            names = {name for dataset in datasets for name in feature_names(dataset) or ()}
            absent = next((column for column in wanted if not _matching(column, list(names))), wanted[-1])
            raise UnknownColumn(str(unknown("column", absent, names))[:400])


def _matching(wanted: str, names: Sequence[str]) -> list[str]:
    if wanted == EACH or wanted in names:
        return list(names) if wanted == EACH else [wanted]
    # A case's id has `_` for a space, a sign or an accented letter.
    found = [
        name
        for name in names
        if folded(wanted) in (folded(name), folded(re.sub(r"[^\w.:+-]", "_", name, flags=re.ASCII)))
    ]
    if len(found) > 1:
        raise UsageError(f"the column {wanted} may be any of {few(found)}; write its whole name")
    return found
