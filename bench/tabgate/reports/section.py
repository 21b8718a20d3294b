"""What every format is written from: titled tables and figures, with plain text in their cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Line = dict[str, str]


class Bold(str):
    """A best value, or one that cannot be told from it."""


class Title(str):
    """A column's title in two levels, which LaTeX sets one above the other."""

    group: str
    own: str

    def __new__(cls, group: str, own: str) -> Self:
        title = super().__new__(cls, f"{group}, {own}")
        title.group, title.own = group, own
        return title


@dataclass(frozen=True)
class Section:
    """Its files are `figures/<name>.*` and `tables/<name>.*`. `complete` is a longer table, written as CSV only."""

    name: str
    title: str
    about: str
    lines: Sequence[Line] = field(default_factory=list)
    figure: "Figure | None" = None
    complete: Sequence[Line] = field(default_factory=list)

    @property
    def titles(self) -> list[str]:
        """Of the columns that hold anything."""
        return [title for title in (self.lines or [{}])[0] if any(line[title] for line in self.lines)]


def number(value: float | None, form: str = ".3f") -> str:
    return "n/a" if value is None or not math.isfinite(value) else format(value, form)


def interval(low: float, high: float, form: str = ".3f") -> str:
    return f"[{low:{form}}, {high:{form}}]" if math.isfinite(low) and math.isfinite(high) else "n/a"
