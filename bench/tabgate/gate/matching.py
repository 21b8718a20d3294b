"""Which stored results answer the same question, so that two models or two runs can be compared."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tabgate.running.case import Axis, Case, axis_named, has_effect
from tabgate.running.record import Record


def match(old: Sequence[Record], new: Sequence[Record], by_name: bool) -> list[tuple[Record, Record]]:
    """Pairs of cases with the same study and axes, and with `by_name` the same name of their model.

    A case stands beside every value of an axis that its model ignores: an estimator's beside each serializer, and one
    with nothing random in it beside each seed.
    """
    names = {name for record in (*old, *new) for name in record.case.axes}
    loose = [axis for axis in map(axis_named, names) if _can_be_ignored(axis, [*old, *new])]
    fixed = sorted(names - {axis.name for axis in loose})

    def question(case: Case) -> tuple[Any, ...]:
        return case.study, case.model.name if by_name else "", *(getattr(case, name, None) for name in fixed)

    alike: dict[tuple[Any, ...], list[Record]] = defaultdict(list)
    for record in old:
        alike[question(record.case)].append(record)
    return [
        (before, after)
        for after in new
        for before in alike[question(after.case)]
        if all(_agree(axis, before.case, after.case) for axis in loose)
    ]


def _can_be_ignored(axis: Axis, records: Sequence[Record]) -> bool:
    return any(_ignores(axis, record.case) for record in records)


def _ignores(axis: Axis, case: Case) -> bool:
    if getattr(case, axis.name, None) is None:
        return axis.default is not None
    return axis.role == "compared" and not has_effect(axis, case)


def _agree(axis: Axis, one: Case, other: Case) -> bool:
    return getattr(one, axis.name) == getattr(other, axis.name) or _ignores(axis, one) or _ignores(axis, other)
