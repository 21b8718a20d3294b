"""Step 1, pair: which cases answer the same question, and their predictions side by side, row by row."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from tabgate.running.case import Axis, Case, axis_named, has_effect
from tabgate.running.record import Record
from tabgate.running.result import GROUP, Result, sample_of
from tabgate.stats.sample import Sample

Question = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Pair:
    """A result, and the `arrays` and `provenance` of the reference that it is compared with.

    Messages call the reference by its `name`. Its rows and labels are the result's, once `validate` has found no fault.
    """

    result: Result
    arrays: Mapping[str, NDArray[Any]]
    provenance: Mapping[str, str]
    name: str = "the golden"

    @cached_property
    def new(self) -> Sample:
        return self.result.sample

    @cached_property
    def old(self) -> Sample:
        arrays = {name: array.astype(float) for name, array in self.arrays.items() if array.dtype.kind in "fb"}
        if self.new.groups is not None:
            arrays[GROUP] = self.new.groups
        return sample_of(self.result.rows, self.result.labels, arrays, self.provenance)


def provenance_of(result: Result) -> dict[str, str]:
    """With what its model's name stood for."""
    return dict(sorted({"target": result.case.model.resolved, **result.provenance}.items()))


def questions(places: Sequence[Question], loose: Sequence[Collection[int]]) -> list[set[Question]]:
    """The questions that each case answers. Two cases can be compared if they have one in common.

    A case's place holds its value on each axis, and `loose` has the positions of the axes that its model ignores. It
    answers for every value that the others have there: an estimator for each serializer, and a model with nothing
    random in it for each seed.
    """
    ever_loose = sorted({position for own in loose for position in own})

    def fixed_part(place: Question) -> Question:
        return tuple(value for position, value in enumerate(place) if position not in ever_loose)

    values: dict[tuple[Question, int], set[Any]] = defaultdict(set)
    for place, own in zip(places, loose, strict=True):
        for position in set(ever_loose) - set(own):
            values[fixed_part(place), position].add(place[position])

    found = []
    for place, own in zip(places, loose, strict=True):
        choices: list[Collection[Any]] = [[value] for value in place]
        for position in own:
            choices[position] = values[fixed_part(place), position] or [None]
        found.append(set(itertools.product(*choices)))
    return found


def pair_cases(old: Sequence[Record], new: Sequence[Record], by_name: bool) -> list[tuple[Record, Record]]:
    """Those with the same study and axes, and with `by_name` the same name of their model."""
    cases = [record.case for record in (*old, *new)]
    axes = [axis_named(name) for name in sorted({name for case in cases for name in case.axes})]
    places = [
        (*(getattr(case, axis.name, None) for axis in axes), case.study, case.model.name if by_name else "")
        for case in cases
    ]
    loose = [[position for position, axis in enumerate(axes) if _ignores(axis, case)] for case in cases]
    answered = questions(places, loose)

    answering: dict[Question, set[int]] = defaultdict(set)
    for number, own in enumerate(answered[: len(old)]):
        for question in own:
            answering[question].add(number)
    pairs = []
    for after, own in zip(new, answered[len(old) :], strict=True):
        numbers = {number for question in own for number in answering[question]}
        pairs += [(old[number], after) for number in sorted(numbers)]
    return pairs


def _ignores(axis: Axis, case: Case) -> bool:
    if getattr(case, axis.name, None) is None:
        return axis.default is not None
    return axis.role == "compared" and not has_effect(axis, case)
