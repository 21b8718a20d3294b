"""Goldens that no study would ask for again. The grids decide that, never what happened to run."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from tabgate.case import DEFAULTS, Case, expand, read_axis
from tabgate.errors import UsageError
from tabgate.gate.goldens import Goldens, Listing
from tabgate.models.specs import ModelSpec

Axes = Mapping[str, Any]


def options_beyond(case: Case, given: Iterable[str], grid: Axes) -> dict[str, Any]:
    """Of the axes given on the command line, those that put this case outside its study's grid."""
    values = {axis: getattr(case, axis) for axis in given if getattr(case, axis) is not None or axis == "rows"}
    return {
        axis: value for axis, value in values.items() if value not in read_axis(axis, grid.get(axis, DEFAULTS[axis]))
    }


def find_unused(
    goldens: Goldens, models: Iterable[ModelSpec], studies: Mapping[str, Sequence[Axes]], complete: bool
) -> list[Listing]:
    """`studies` holds the grid of each profile. Unless it is `complete`, another study may yet exist.

    A golden that was written under axis options is looked for in the grid that those options make.
    """

    @cache
    def keys(study: str, profile: int, model: ModelSpec, options: tuple[tuple[str, Any], ...]) -> set[str]:
        return {case.key for case in expand(study, {**studies[study][profile], **dict(options)}, [model])}

    def used(listed: Listing, model: ModelSpec) -> bool:
        if listed.study not in studies:
            return not complete
        options = tuple(listed.options.items())
        try:
            profiles = range(len(studies[listed.study]))
            return any(listed.key in keys(listed.study, profile, model, options) for profile in profiles)
        except UsageError:  # Such as a table that only some commands declare.
            return True

    return [listed for model in models for listed in goldens.listing(model.name) if not used(listed, model)]
