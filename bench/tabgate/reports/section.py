"""`Section`, a titled table or figure in a form that every format can render, and the formatting of its cells."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from tabgate.reports.figures import OptionalFigure
from tabgate.reports.style import check_distinct, current_style, display_name
from tabgate.results.record import MissingResult, Record

Line = dict[str, str]
# The titles of columns that say what a line is about, and hold no finding.
LABEL_COLUMNS = frozenset(
    {"model", "table", "setting", "shots", "task", "scenario", "column", "group", "rank", "metric"}
)


class Cell(str):
    """A cell of a `Section` that knows its cases. In `report.html` it is a link to them.

    Args:
        text: What the cell shows.
        records: The results that it was computed from.

    >>> Cell("0.91", records=[]) == "0.91"
    True
    """

    records: Sequence[Record | MissingResult]

    def __new__(cls, text: str, records: Iterable[Record | MissingResult] = ()) -> Self:
        cell = super().__new__(cls, text)
        cell.records = tuple(records)
        return cell


class Bold(Cell):
    """A value that is ahead of all its rivals beyond noise."""


class ColumnTitle(str):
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
        for_a_paper: Another layout of the same table, for LaTeX.
    """

    name: str
    title: str
    about: str = ""
    lines: Sequence[Line] = field(default_factory=list)
    figure: OptionalFigure = None
    complete: Sequence[Line] = field(default_factory=list)
    conclusion: str = ""
    shareable: bool = False
    for_a_paper: "Section | None" = None

    @property
    def titles(self) -> list[str]:
        """Of the columns that hold anything."""
        return [title for title in (self.lines or [{}])[0] if any(line[title] for line in self.lines)]


def link_cells(line: Line, records: Iterable[Record]) -> Line:
    """Turn a line's value cells into links to these cases."""
    own = tuple(records)
    return {title: text if title in LABEL_COLUMNS or not text else Cell(text, own) for title, text in line.items()}


def with_display_names(section: Section) -> Section:
    if not (current_style().names and section.lines):
        return section
    check_distinct(section.lines[0])
    for title in LABEL_COLUMNS & section.lines[0].keys():
        check_distinct(line[title] for line in section.lines)
    lines = [{_renamed(title): _renamed(text) for title, text in line.items()} for line in section.lines]
    return replace(section, lines=lines, for_a_paper=section.for_a_paper and with_display_names(section.for_a_paper))


def _renamed(text: str) -> str:
    if isinstance(text, ColumnTitle):
        return ColumnTitle(display_name(text.group), display_name(text.own))
    return type(text)(display_name(text), text.records) if isinstance(text, Cell) else display_name(text)


def score_format(sign: str = "") -> str:
    """Return the format specification for a score."""
    return f"{sign}.{current_style().decimals}f"


def format_score(value: float | None, form: str = "") -> str:
    """Format a score with the report's decimals, or as `n/a`."""
    return "n/a" if value is None or not math.isfinite(value) else format(value, form or score_format())


def format_interval(low: float, high: float, form: str = "") -> str:
    """Format an interval as `[low, high]`, or as `n/a`."""
    return (
        f"[{format_score(low, form)}, {format_score(high, form)}]"
        if math.isfinite(low) and math.isfinite(high)
        else "n/a"
    )


def format_short_interval(low: float, high: float) -> str:
    """Format an interval with one decimal fewer than a score."""
    return format_interval(low, high, f".{max(current_style().decimals - 1, 1)}f")


def safe_file_name(text: str) -> str:
    """Return a text that is safe in a file name. Different texts give different names."""
    return re.sub(r"[^\w.-]", lambda found: f"u{ord(found[0]):x}", text, flags=re.ASCII)
