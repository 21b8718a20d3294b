"""Goldens that no study would ask for again. The grids decide that, never what happened to run."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tabgate.errors import UsageError
from tabgate.gate.goldens import Listing
from tabgate.models.specs import ModelSpec
from tabgate.running.axes import PROFILES, expand
from tabgate.running.case import AXES, Case, read_axis

Axes = Mapping[str, Any]


class Grids:
    """Those of the studies that were collected. Each gives its axes for a profile and a model."""

    def __init__(self) -> None:
        self.grids: dict[str, Callable[[str, ModelSpec], Axes]] = {}
        self._keys: dict[tuple[object, ...], set[str]] = {}

    def options_beyond(self, case: Case, given: Iterable[str], profile: str) -> dict[str, Any]:
        """Of the axes given on the command line, those that put this case outside its study's grids."""
        values = {axis: getattr(case, axis) for axis in given}
        # None stands for an axis that the model ignores, unless it is the default.
        values = {axis: value for axis, value in values.items() if value is not None or AXES[axis].default is None}
        if not values or self._holds(case.study, case.model, case.key, {}):
            return {}
        grid = self.grids[case.study](profile, case.model)
        return {
            axis: value
            for axis, value in values.items()
            if value not in read_axis(axis, grid.get(axis, AXES[axis].default))
        }

    def unused(self, listing: Iterable[Listing], gone: Callable[[str], bool]) -> list[Listing]:
        """A study that was not collected counts only if it is `gone` from the file that it was in.

        A golden is looked for in the grid of the target and of the options that it was written with.
        """

        def used(listed: Listing) -> bool:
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
                cases = expand(study, {**self.grids[study](profile, model), **options}, [model])
                self._keys[known] = {case.key for case in cases}
            if key in self._keys[known]:
                return True
        return False
