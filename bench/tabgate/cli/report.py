"""`tabgate report`."""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from tabgate.core.registry import unknown
from tabgate.core.settings import Settings
from tabgate.core.storage import write_atomically
from tabgate.core.wording import printable
from tabgate.errors import UsageError
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.entries import entries_of, with_families
from tabgate.reports.files import table_files, write_reports
from tabgate.reports.markdown import markdown_table
from tabgate.reports.pivots import pivot, pivot_section
from tabgate.reports.section import Section
from tabgate.reports.selection import filter_names, kept_to, read_pivot_axes
from tabgate.store.results import Store, Stored


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the folder of the store (default: {REPORTS_FOLDER})")
    parser.add_argument("--flipped", action="store_true", help="add max(AUC, 1 - AUC), as some papers publish it")
    own = parser.add_argument_group("a table of your own", "It is printed, and written as tables/pivot.md and .tex.")
    own.add_argument("--rows", metavar="A,B", help=f"axes, from family, {', '.join(filter_names())} (default: dataset)")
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
    rows, columns = read_pivot_axes(options.rows or "", options.columns or "")
    records = stored.with_votes(kept_to(stored.records, _conditions(options.where or ())))
    entries = with_families(entries_of(records, rows + columns))
    known = {name.lower(): name for entry in entries for name in entry.values}
    metric = (options.metric or "roc_auc").lower()
    if metric not in known:
        raise unknown("metric", metric, known.values())
    return pivot_section("pivot", "Results", pivot(entries, rows, columns, known[metric], stored), options.flipped)


def _conditions(texts: Iterable[str]) -> dict[str, set[str]]:
    wanted: dict[str, set[str]] = defaultdict(set)
    for text in texts:
        name, equals, value = text.partition("=")
        axis = name.strip().lower()
        if not equals or axis not in filter_names():
            raise unknown("axis", name, filter_names(), "Write --where AXIS=VALUE.")
        wanted[axis].add(value.strip().casefold())
    return wanted
