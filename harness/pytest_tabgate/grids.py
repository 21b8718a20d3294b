"""`grid`, which turns a test function into a study."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pytest

MARKER = "tabgate_grid"


@dataclass(frozen=True)
class Grid:
    quick: Mapping[str, Any]
    full: Mapping[str, Any]
    fixed: frozenset[str]

    def axes(self, profile: str) -> Mapping[str, Any]:
        return self.full if profile == "full" else self.quick


def grid(*, full: Mapping[str, Any] | None = None, fixed: Iterable[str] = (), **axes: Any) -> pytest.MarkDecorator:
    """Run a test for every combination of the axes, and for every `--model`.

    The axes are `dataset`, `serializer`, `shots`, `seed` and `shift`, and the settings `rows`, `ratio`, `order`,
    `task_text` and `fold`. Each takes one value or a list. `full` holds the axes that `--bench-profile full` replaces.
    An option that would replace an axis named in `fixed` leaves the study out.

    >>> @grid(dataset=["compas", "vote"], shots=[0, 4], rows=256, full={"shots": [0, 4, 16, 64], "rows": "all"})
    ... def test_few_shot(result, golden):
    ...     golden.check(result, "roc_auc")
    """
    names = frozenset([fixed] if isinstance(fixed, str) else fixed)
    return getattr(pytest.mark, MARKER)(Grid(axes, axes | dict(full or {}), names))  # type: ignore[no-any-return]
