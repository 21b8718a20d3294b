"""What `single` and plain `project` stand for depends on the columns of the table."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tabgate.core.registry import unknown
from tabgate.data.catalog import find_dataset
from tabgate.data.raw import few, folded
from tabgate.data.tables import feature_names
from tabgate.errors import UnknownColumn, UsageError
from tabgate.shifts.registry import EACH, PROJECT, SINGLE, Step, parse_shift, shift_name


def shifts_for(dataset: str, shift: str) -> list[str]:
    """The shift with its columns as the table spells them: none if it lacks one, and one for each under `single`."""
    steps = parse_shift(shift)
    return [shift_name(chain) for chain in itertools.product(*(_spelt_out(dataset, step) for step in steps))]


def _spelt_out(dataset: str, step: Step) -> list[Step]:
    if step.name == SINGLE:
        names, wanted = feature_names(dataset), str(step.arguments[0])
        if names is None and wanted == EACH:
            raise UsageError(f"the columns of {dataset} are not at hand; name one, as in single:COLUMN")
        return [replace(step, arguments=(name,)) for name in ([wanted] if names is None else _matching(wanted, names))]
    if step.name == PROJECT and step.arguments == (EACH,):
        shape = find_dataset(dataset).shape
        if not (count := shape[1] if shape else len(feature_names(dataset) or ())):
            raise UsageError(f"the columns of {dataset} are not at hand; name a width, as in project:4")
        widths = sorted({count, *(2**power for power in range(count.bit_length()))})
        return [replace(step, arguments=(width,)) for width in widths]
    return [step]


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
