"""report.html: one file that opens offline. The details of the cases are packed, and unpacked when one is opened."""

import base64
import datetime
import gzip
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from tabgate.core.formatting import escape_control_characters, pluralize
from tabgate.reports.chapters.gate_status import MEANINGS, OUTCOMES
from tabgate.reports.chapters.row_details import case_addresses
from tabgate.reports.chapters.score_table import LEGEND
from tabgate.reports.contents import ReportContents
from tabgate.reports.render.html_cases import FIGURES, all_details, case_list
from tabgate.reports.section import LABEL_COLUMNS, Bold, Cell, Section, with_display_names
from tabgate.reports.style import display_name
from tabgate.results.case_definition import AXES
from tabgate.results.record import Record

if TYPE_CHECKING:
    from jinja2 import Environment

CASES_PER_PACK = 100
# A figure is drawn for print, and shown larger.
PIXELS_PER_INCH = 140
# The words that the page's script looks for in tables, where they stand under their display names.
KNOWN_TO_THE_SCRIPT = ("verdict", "finding", "model", "dataset", "table", "rank", *OUTCOMES)


def template_environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda data: base64.b64encode(data).decode(),
        "printable": escape_control_characters,
    }
    return environment


def html_report(contents: ReportContents, images: Mapping[str, bytes]) -> str:
    environment = template_environment()
    grids = _TableData(contents)
    environment.filters |= {
        "grid": grids.of,
        "shown": display_name,
        "anchor": lambda title: "chapter:" + re.sub(r"\s+", "-", title),
    }
    names = case_addresses(contents.cases)
    details = all_details(contents, names)
    cases = with_display_names(case_list(contents))
    more = {"addresses": names, "figures": list(map(display_name, FIGURES)), "withValues": contents.with_values}
    return environment.get_template("report.html").render(
        contents=contents,
        status=contents.status,
        meanings=MEANINGS,
        images=images,
        pixels_per_inch=PIXELS_PER_INCH,
        scope=_scope(contents),
        cases=grids.of(cases) | more,
        sets=grids.sets,
        scores=list(map(with_display_names, contents.scores)),
        score_legend=LEGEND,
        label_titles=sorted(map(display_name, {*LABEL_COLUMNS, *AXES, "study", "family"})),
        display_names={word: display_name(word) for word in KNOWN_TO_THE_SCRIPT},
        packs=[_packed(details[start : start + CASES_PER_PACK]) for start in range(0, len(details), CASES_PER_PACK)],
        pack_size=CASES_PER_PACK,
    )


class _TableData:
    """Tables for the page's script. A cell that is bold, or has cases, is `[text, is bold, the number of its set]`."""

    def __init__(self, contents: ReportContents) -> None:
        self.sets: list[tuple[int, ...]] = []
        self._numbers: dict[tuple[int, ...], int] = {}
        self._places = {case: place for place, case in enumerate(contents.cases)}
        self._stored = contents.stored

    def of(self, section: Section) -> dict[str, Any]:
        titles = section.titles
        return {"titles": titles, "rows": [[self._cell(line[title]) for title in titles] for line in section.lines]}

    def _cell(self, cell: str) -> Any:
        if not isinstance(cell, Cell):
            return cell
        cases = (self._stored.behind(case) if isinstance(case, Record) else case for case in cell.records)
        places = tuple(sorted({self._places[case] for case in cases if case in self._places}))
        if places and places not in self._numbers:
            self._numbers[places] = len(self.sets)
            self.sets.append(places)
        return [cell, isinstance(cell, Bold), self._numbers.get(places)]


def _scope(contents: ReportContents) -> str:
    cases = [each.case for each in contents.cases]
    models = pluralize(len({(case.model.name, case.model.resolved) for case in cases}), "model")
    scope = f"{pluralize(len(cases), 'case')}: {models} on {pluralize(len({case.dataset for case in cases}), 'table')}."
    times = [each.when for each in contents.cases if each.when > 0]
    if not times:
        return scope
    first, last = (f"{datetime.datetime.fromtimestamp(end(times), datetime.UTC):%Y-%m-%d %H:%M}" for end in (min, max))
    return f"{scope} Run at {last} UTC." if first == last else f"{scope} Run between {first} and {last} UTC."


def _packed(details: Sequence[dict[str, Any]]) -> bytes:
    return gzip.compress(to_json(details), 4, mtime=0)
