"""What every format is written from: titled tables and figures, with plain text in their cells."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from tabgate.reports.figures import Drawing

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
    """A table, a figure or both, in every format of a report. One that has neither is left out.

    Attributes:
        name: Its files are `figures/NAME.*` and `tables/NAME.*`.
        title: Its heading.
        about: A paragraph under the heading.
        lines: The table's rows, each with its cells by column title.
        figure: A `matplotlib.figure.Figure`.
        complete: A longer table, written as CSV only.
    """

    name: str
    title: str
    about: str = ""
    lines: Sequence[Line] = field(default_factory=list)
    figure: Drawing = None
    complete: Sequence[Line] = field(default_factory=list)

    @property
    def titles(self) -> list[str]:
        """Of the columns that hold anything."""
        return [title for title in (self.lines or [{}])[0] if any(line[title] for line in self.lines)]


def number(value: float | None, form: str = ".3f") -> str:
    return "n/a" if value is None or not math.isfinite(value) else format(value, form)


def interval(low: float, high: float, form: str = ".3f") -> str:
    return f"[{low:{form}}, {high:{form}}]" if math.isfinite(low) and math.isfinite(high) else "n/a"


def file_name(text: str) -> str:
    """For a section's name. Different texts give different names."""
    return re.sub(r"[^\w.-]", lambda found: f"u{ord(found[0]):x}", text, flags=re.ASCII)
