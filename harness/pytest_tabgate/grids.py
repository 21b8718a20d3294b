"""`grid`, which turns a test function into a study."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pytest

from tabgate.models.specs import ModelSpec
from tabgate.run.case import DEFAULTS, read_axis

MARKER = "tabgate_grid"


@dataclass(frozen=True)
class Grid:
    quick: Mapping[str, Any]
    full: Mapping[str, Any]
    fixed: frozenset[str]
    for_estimators: Mapping[str, Any]

    def axes(self, profile: str, model: ModelSpec) -> Mapping[str, Any]:
        axes = {"search": "full", **self.full} if profile == "full" else {"effort": "quick", **self.quick}
        for axis, more in ({} if model.is_language_model else self.for_estimators).items():
            axes[axis] = [*read_axis(axis, axes.get(axis, DEFAULTS[axis])), *read_axis(axis, more)]
        return axes


def grid(
    *,
    full: Mapping[str, Any] | None = None,
    fixed: Iterable[str] = (),
    for_estimators: Mapping[str, Any] | None = None,
    **axes: Any,
) -> pytest.MarkDecorator:
    """Run a test for every combination of the axes, and for every `--model`.

    The axes are `dataset`, `serializer`, `shots`, `seed` and `shift`, and the settings `rows`, `ratio`, `order`,
    `task_text`, `fold`, `search`, `split`, `protocol`, `prompts`, `orders`, `effort` and `probe`. Each takes one value
    or a list. `full` holds the axes that `--bench-profile full` replaces, and
    `for_estimators` further values that language models do not get.
    An option that would replace an axis named in `fixed` leaves the study out.

    >>> @grid(dataset=["compas", "vote"], shots=[0, 4], rows=256, full={"shots": [0, 4, 16, 64], "rows": "all"})
    ... def test_few_shot(result, golden):
    ...     golden.check(result, "roc_auc")
    """
    names = frozenset([fixed] if isinstance(fixed, str) else fixed)
    study = Grid(axes, axes | dict(full or {}), names, dict(for_estimators or {}))
    return getattr(pytest.mark, MARKER)(study)  # type: ignore[no-any-return]
