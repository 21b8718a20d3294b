"""Finds the goldens that no study's grid contains any more, whichever cases a run selected."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tabgate.errors import UsageError
from tabgate.gate.goldens.files import GoldenSummary
from tabgate.models.specs import ModelSpec
from tabgate.results.case_definition import AXES, Case, parse_axis_values
from tabgate.running.axes import PROFILES, expand_grid

Axes = Mapping[str, Any]


class CollectedGrids:
    """The grids of the collected studies. Each is a function from a profile and a model to axis values."""

    def __init__(self) -> None:
        self.grids: dict[str, Callable[[str, ModelSpec], Axes]] = {}
        self._keys: dict[tuple[object, ...], set[str]] = {}

    def options_beyond(self, case: Case, given: Iterable[str], profile: str) -> dict[str, Any]:
        """Return the axis values from the command line that put this case outside its study's grids."""
        values = {axis: getattr(case, axis) for axis in given}
        # None stands for an axis that the model ignores, unless it is the default.
        values = {axis: value for axis, value in values.items() if value is not None or AXES[axis].default is None}
        if not values or self._holds(case.study, case.model, case.key, {}):
            return {}
        grid = self.grids[case.study](profile, case.model)
        return {
            axis: value
            for axis, value in values.items()
            if value not in parse_axis_values(axis, grid.get(axis, AXES[axis].default))
        }

    def unused(self, listing: Iterable[GoldenSummary], gone: Callable[[str], bool]) -> list[GoldenSummary]:
        """Return the unused goldens. One of an uncollected study is unused only if `gone` says that its test is.

        A golden is looked for in the grid of the target and of the options that it was written with.
        """

        def used(listed: GoldenSummary) -> bool:
            if listed.study not in self.grids:
                return not gone(listed.test_file)
            try:
                return self._holds(listed.study, ModelSpec.restore("", listed.target), listed.key, listed.options)
            except UsageError:  # Such as a table that only some commands declare.
                return True

        return [listed for listed in listing if not used(listed)]

    def _holds(self, study: str, model: ModelSpec, key: str, options: Axes) -> bool:
        for profile in PROFILES:
            known = (study, profile, model.resolved, *options.items())
            if known not in self._keys:
                cases = expand_grid(study, {**self.grids[study](profile, model), **options}, [model])
                self._keys[known] = {case.key for case in cases}
            if key in self._keys[known]:
                return True
        return False
