"""What every format is written from: titled tables and figures, with plain text in their cells."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from tabgate.reports.figures import Drawing
from tabgate.reports.style import check_distinct, current_style, shown
from tabgate.running.record import Gap, Record

Line = dict[str, str]
# The titles of columns that say what a line is about, and hold no finding.
NAMING = frozenset({"model", "table", "setting", "shots", "task", "scenario", "column", "group", "rank", "metric"})


class Cell(str):
    """A cell of a `Section` that knows its cases. In `report.html` it is a link to them.

    Args:
        text: What the cell shows.
        records: The results that it was computed from.

    >>> Cell("0.91", records=[]) == "0.91"
    True
    """

    records: Sequence[Record | Gap]

    def __new__(cls, text: str, records: Iterable[Record | Gap] = ()) -> Self:
        cell = super().__new__(cls, text)
        cell.records = tuple(records)
        return cell


class Bold(Cell):
    """A value that is ahead of all its rivals beyond noise."""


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
        about: A paragraph on how to read it.
        lines: The table's rows, each with its cells by column title. A `Cell` leads to its cases.
        figure: A `matplotlib.figure.Figure`.
        complete: A longer table, written as CSV only.
        conclusion: What it shows, in a sentence. A chapter opens with that of its first section that has one.
        shareable: Whether it is free of any table's values. If not, `--no-values` leaves it out.
    """

    name: str
    title: str
    about: str = ""
    lines: Sequence[Line] = field(default_factory=list)
    figure: Drawing = None
    complete: Sequence[Line] = field(default_factory=list)
    conclusion: str = ""
    shareable: bool = False

    @property
    def titles(self) -> list[str]:
        """Of the columns that hold anything."""
        return [title for title in (self.lines or [{}])[0] if any(line[title] for line in self.lines)]


def linked(line: Line, records: Iterable[Record]) -> Line:
    """Each of its findings leads to these cases."""
    own = tuple(records)
    return {title: text if title in NAMING or not text else Cell(text, own) for title, text in line.items()}


def with_display_names(section: Section) -> Section:
    if not (current_style().names and section.lines):
        return section
    check_distinct(section.lines[0])
    for title in NAMING & section.lines[0].keys():
        check_distinct(line[title] for line in section.lines)
    lines = [{_renamed(title): _renamed(text) for title, text in line.items()} for line in section.lines]
    return replace(section, lines=lines)


def _renamed(text: str) -> str:
    if isinstance(text, Title):
        return Title(shown(text.group), shown(text.own))
    return type(text)(shown(text), text.records) if isinstance(text, Cell) else shown(text)


def decimals(sign: str = "") -> str:
    """The format of a score."""
    return f"{sign}.{current_style().decimals}f"


def number(value: float | None, form: str = "") -> str:
    return "n/a" if value is None or not math.isfinite(value) else format(value, form or decimals())


def interval(low: float, high: float, form: str = "") -> str:
    return f"[{number(low, form)}, {number(high, form)}]" if math.isfinite(low) and math.isfinite(high) else "n/a"


def short_interval(low: float, high: float) -> str:
    """For beside a score, with one decimal less than that has."""
    return interval(low, high, f".{max(current_style().decimals - 1, 1)}f")


def file_name(text: str) -> str:
    """For a section's name. Different texts give different names."""
    return re.sub(r"[^\w.-]", lambda found: f"u{ord(found[0]):x}", text, flags=re.ASCII)
