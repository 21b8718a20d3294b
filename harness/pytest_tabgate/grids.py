"""`grid`, which turns a test function into a study."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pytest

from tabgate.models.specs import ModelSpec
from tabgate.results.case_definition import AXES, parse_axis_values
from tabgate.running.axes import profile_defaults

MARKER = "tabgate_grid"


@dataclass(frozen=True)
class Grid:
    quick: Mapping[str, Any]
    full: Mapping[str, Any]
    fixed: frozenset[str]
    for_estimators: Mapping[str, Any]

    def axes(self, profile: str, model: ModelSpec) -> Mapping[str, Any]:
        axes = profile_defaults(profile)
        axes |= self.full if profile == "full" else self.quick
        if not model.tags.reads_text:
            for name, more in self.for_estimators.items():
                axes[name] = [
                    *parse_axis_values(name, axes.get(name, AXES[name].default)),
                    *parse_axis_values(name, more),
                ]
        return axes


def grid(
    *,
    full: Mapping[str, Any] | None = None,
    fixed: Iterable[str] = (),
    for_estimators: Mapping[str, Any] | None = None,
    **axes: Any,
) -> pytest.MarkDecorator:
    """Run a test for every combination of the axes, and for every `--model`.

    Args:
        axes: `dataset`, and any others that `tabgate list axes` names. Each takes one value or a list.
        full: The axes that `--bench-profile full` replaces.
        fixed: The axes that the study is about. An option that would replace one of them leaves the study out.
        for_estimators: Further values of axes, which language models do not get.

    >>> @grid(dataset=["compas", "vote"], shots=[0, 4], rows=256, full={"shots": [0, 4, 16, 64], "rows": "all"})
    ... def test_few_shot(result, golden):
    ...     golden.check(result, "roc_auc")
    """
    names = frozenset([fixed] if isinstance(fixed, str) else fixed)
    study = Grid(axes, axes | dict(full or {}), names, dict(for_estimators or {}))
    return getattr(pytest.mark, MARKER)(study)  # type: ignore[no-any-return]
