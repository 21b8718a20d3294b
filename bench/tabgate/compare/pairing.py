"""Step 1, pair: matches the cases that can be compared, and lines up their predictions row by row."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.compare.row_overlap import RowOverlap, match_rows
from tabgate.models.predictions import CENSORED
from tabgate.results.case_definition import Axis, axis_named, has_effect
from tabgate.results.record import Record
from tabgate.results.result import Result, sample_from_arrays, table_arrays
from tabgate.stats.sample import Sample

ComparisonKey = tuple[Any, ...]

ANSWERS = ("prediction", "score", "intact_prediction", "intact_score", CENSORED)


@dataclass(frozen=True, eq=False)
class Pair:
    """A result, and the `arrays` and `provenance` of the reference that it is compared with.

    Messages call the reference by `name`. Once `pairing_fault` has found nothing, both have the same labels and, where
    they are `shared`, the same rows.
    """

    result: Result
    arrays: Mapping[str, NDArray[Any]]
    provenance: Mapping[str, str]
    name: str = "the golden"
    overlap: RowOverlap | None = None

    @classmethod
    def of(
        cls, result: Result, arrays: Mapping[str, NDArray[Any]], provenance: Mapping[str, str], name: str = "the golden"
    ) -> "Pair":
        """Line the reference's answers up with the result's rows: by id if both have ids, and else by position."""
        overlap = match_rows(result.whole, arrays)
        answers = {kind: array for kind, array in arrays.items() if kind in ANSWERS}
        if overlap:
            answers = {kind: _at_places(array, overlap.places) for kind, array in answers.items()}
        if result.asked is not None and len(answers["prediction"]) == len(result.asked):
            answers = {kind: array[result.asked] for kind, array in answers.items()}
        return cls(result, answers, provenance, name, overlap)

    @cached_property
    def shared(self) -> NDArray[np.bool_]:
        """Marks the result's entries that the reference has too."""
        if self.overlap is None:
            return np.ones(len(self.result.rows), dtype=bool)
        shared = self.overlap.places >= 0
        return shared if self.result.asked is None else shared[self.result.asked]

    @property
    def has_other_rows(self) -> bool:
        return self.overlap is not None and not self.overlap.is_unchanged

    @cached_property
    def new(self) -> Sample:
        return self.result.sample

    @cached_property
    def old(self) -> Sample:
        arrays = {name: array.astype(float) for name, array in self.arrays.items() if array.dtype.kind in "fb"}
        arrays |= table_arrays(self.result.predictions.extras)
        return sample_from_arrays(self.result.rows, self.result.labels, arrays, self.provenance)


def _at_places(array: NDArray[Any], places: NDArray[np.int64]) -> NDArray[Any]:
    """Take these entries, with no answer where the place is -1."""
    taken = array[places]
    taken[places < 0] = np.nan if array.dtype.kind == "f" else 0
    return taken


def provenance_of(result: Result) -> dict[str, str]:
    """Return the result's provenance, with its model's resolved spec as `target`."""
    return dict(sorted({"target": result.case.model.resolved, **result.provenance}.items()))


def comparison_keys(places: Sequence[ComparisonKey], loose: Sequence[Collection[int]]) -> list[set[ComparisonKey]]:
    """Return a set of keys for each case. Two cases can be compared if they share a key.

    `places` has each case's value on each axis, and `loose` has the indices of the axes that its model ignores. There
    it matches every value that the other cases have: an estimator matches each serializer, for example.
    """
    ever_loose = sorted({position for own in loose for position in own})

    def fixed_part(place: ComparisonKey) -> ComparisonKey:
        return tuple(value for position, value in enumerate(place) if position not in ever_loose)

    values: dict[tuple[ComparisonKey, int], set[Any]] = defaultdict(set)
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
    """Pair the records that have the same study and axis values, and with `by_name` the same model name."""
    cases = [record.case for record in (*old, *new)]
    axes = [axis_named(name) for name in sorted({name for case in cases for name in case.axes})]
    places = [
        (*(getattr(case, axis.name, None) for axis in axes), case.study, case.model.name if by_name else "")
        for case in cases
    ]
    loose = [[position for position, axis in enumerate(axes) if _ignores(axis, each)] for each in (*old, *new)]
    answered = comparison_keys(places, loose)

    answering: dict[ComparisonKey, set[int]] = defaultdict(set)
    for number, own in enumerate(answered[: len(old)]):
        for question in own:
            answering[question].add(number)
    pairs = []
    for after, own in zip(new, answered[len(old) :], strict=True):
        numbers = {number for question in own for number in answering[question]}
        pairs += [(old[number], after) for number in sorted(numbers)]
    return pairs


def _ignores(axis: Axis, record: Record) -> bool:
    case = record.case
    if axis.name in record.idle_axes:
        return True
    if getattr(case, axis.name, None) is None:
        return axis.default is not None
    return axis.role == "compared" and not has_effect(axis, case)
