"""Write the reports over the result store, or one table of your own, with no model, key or network."""

import argparse
from contextlib import closing
from pathlib import Path

from tabgate.core.registry import unknown
from tabgate.core.settings import Settings
from tabgate.core.storage import write_atomically
from tabgate.errors import UsageError
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.entries import entries_of
from tabgate.reports.families import with_families
from tabgate.reports.few_shot import pivot_section
from tabgate.reports.files import table_files, write_reports
from tabgate.reports.markdown import markdown_table
from tabgate.reports.notes import printable
from tabgate.reports.pivots import pivot
from tabgate.reports.section import Section
from tabgate.run.case import AXES
from tabgate.store.reader import Stored
from tabgate.store.results import Store

CHOICES = ("study", "model", *AXES)


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the folder of the store (default: {REPORTS_FOLDER})")
    parser.add_argument("--flipped", action="store_true", help="add max(AUC, 1 - AUC), as LLMTabBench publishes it")
    own = parser.add_argument_group("a table of your own", "It is printed, and written as tables/pivot.md and .tex.")
    own.add_argument("--rows", metavar="A,B", help=f"axes, from family, {', '.join(CHOICES)} (default: dataset)")
    own.add_argument("--columns", metavar="A,B", help="likewise (default: model)")
    own.add_argument("--metric", help="default: roc_auc")
    own.add_argument("--where", action="append", metavar="AXIS=VALUE", help="keep to these; repeat it for more")


def run(options: argparse.Namespace, settings: Settings) -> None:
    with closing(Store(options.dir or settings.root / REPORTS_FOLDER)) as store:
        if store.is_empty():
            raise UsageError(f"{store.folder} holds no results; run some cases first, as in: pytest cases/")
        if not (options.rows or options.columns or options.metric or options.where):
            print(*write_reports(store, settings.gate, options.flipped), sep="\n")
            return
        section = _own_table(options, Stored(store))
        for name, data in table_files(section).items():
            write_atomically(store.folder / name, data)
        print(printable(markdown_table(section)), end="")


def _own_table(options: argparse.Namespace, stored: Stored) -> Section:
    rows, columns = (_axes(text or "") for text in (options.rows, options.columns))
    rows = rows or [next(axis for axis in ("dataset", "model", "study") if axis not in columns)]
    if len({*rows, *columns}) < len(rows + columns):
        raise UsageError("--rows and --columns name an axis twice")
    summaries, wanted = stored.summaries, dict[str, set[str]]()
    for name, equals, value in (text.partition("=") for text in options.where or ()):
        if not equals or (axis := name.strip().lower()) not in CHOICES:
            raise unknown("axis", name, CHOICES, "Write --where AXIS=VALUE.")
        wanted.setdefault(axis, set()).add(value.strip().casefold())
    for axis, values in wanted.items():
        present = {str(each["case"][axis]).casefold() for each in summaries if each["case"][axis] is not None}
        if strangers := values - present:
            raise unknown(axis, min(strangers), present)
        # A baseline has no serializer and a zero-shot case no seed, so those stay.
        stays = axis in ("serializer", "seed")
        summaries = [
            each
            for each in summaries
            if str(value := each["case"][axis]).casefold() in values or (stays and value is None)
        ]
    entries = with_families(entries_of(summaries, rows + columns))
    if (metric := (options.metric or "roc_auc").lower()) not in (
        known := {name.lower(): name for each in entries for name in each["values"]}
    ):
        raise unknown("metric", metric, known.values())
    return pivot_section("pivot", "Results", pivot(entries, rows, columns, known[metric], stored), options.flipped)


def _axes(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",") if name.strip()]
    if strangers := [name for name in names if name not in ("family", *CHOICES)]:
        raise unknown("axis", strangers[0], ("family", *CHOICES))
    return names
