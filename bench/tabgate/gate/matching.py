"""Which stored results answer the same question, so that two models or two runs can be compared."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tabgate.run.case import AXES

Summary = Mapping[str, Any]

# An estimator has no text, so its one case stands beside each of a language model's. Likewise for the search.
TEXT_AXES = ("serializer", "task_text", "protocol", "prompts", "orders")


def match(old: Sequence[Summary], new: Sequence[Summary], by_name: bool) -> list[tuple[Any, Any]]:
    """Pairs of cases with the same study and axes, and with `by_name` the same name of their model."""
    names = ["study", *(axis for axis in AXES if axis not in (*TEXT_AXES, "search", "effort")), *["model"] * by_name]
    alike: dict[tuple[Any, ...], list[Summary]] = defaultdict(list)
    for summary in old:
        alike[tuple(summary["case"][name] for name in names)].append(summary)
    return [
        (before, after)
        for after in new
        for before in alike[tuple(after["case"][name] for name in names)]
        if _agree(before["case"], after["case"], TEXT_AXES) and _agree(before["case"], after["case"], ["search"])
    ]


def _agree(one: Mapping[str, Any], other: Mapping[str, Any], axes: Sequence[str]) -> bool:
    return None in (one[axes[0]], other[axes[0]]) or all(one[axis] == other[axis] for axis in axes)
