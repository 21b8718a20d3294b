"""`tabgate report`: writes the reports, or prints one custom table, from the result store."""

import argparse
import difflib
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tabgate.core.formatting import escape_control_characters
from tabgate.core.settings import ReportStyle, Settings
from tabgate.core.storage import write_atomically
from tabgate.errors import UsageError
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.aggregate.custom_tables import custom_pivots, custom_section, with_reference
from tabgate.reports.aggregate.entries import to_entries
from tabgate.reports.aggregate.selection import filter_names, parse_conditions, parse_pivot_axes
from tabgate.reports.contents import reference_warnings
from tabgate.reports.render.markdown import markdown_table
from tabgate.reports.section import Section, with_display_names
from tabgate.reports.stale_files import NO_VALUES
from tabgate.reports.style import report_style
from tabgate.reports.writing import table_files, write_reports
from tabgate.results.reader import ResultReader
from tabgate.results.store import ResultStore

PIVOT = "pivot"
OWN_TABLE_OPTIONS = ("rows", "columns", "metric", "intervals", "where", "caption", "label")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the folder of the store (default: {REPORTS_FOLDER})")
    parser.add_argument("--flipped", action="store_true", help="add max(AUC, 1 - AUC), as some papers publish it")
    parser.add_argument(
        "--no-values",
        "--bench-no-values",
        action="store_true",
        help=f"write reports with no value of any table, in the folder {NO_VALUES} beside the store",
    )
    style = parser.add_argument_group("names and marks", "These go before [tool.tabgate.report].")
    style.add_argument("--against", metavar="VALUE", help="a model to compare with; in a table of your own, any value")
    style.add_argument("--decimals", type=int, help="of scores (default: 3)")
    style.add_argument("--name", action="append", metavar="OLD=NEW", help="a display name; repeat it for more")
    style.add_argument("--order", metavar="A,B", help="models or other values, in the order to show them")
    own = parser.add_argument_group("a table of your own", "It is printed, and written as tables/pivot.md and .tex.")
    own.add_argument("--rows", metavar="A,B", help=f"axes, from family, {', '.join(filter_names())} (default: dataset)")
    own.add_argument("--columns", metavar="A,B", help="likewise (default: model)")
    own.add_argument(
        "--metric",
        help="one, or several as A,B (default: roc_auc); also invalid_rate, label_mass, "
        "and seconds_, tokens_ or cost_per_1000_rows",
    )
    own.add_argument("--intervals", action="store_true", help="add each mean's 95%% interval over test rows")
    own.add_argument("--where", action="append", metavar="AXIS=VALUE", help="keep to these; repeat it for more")
    own.add_argument("--caption", help="in place of the title; the legend follows it")
    own.add_argument("--label", help="for LaTeX (default: tab:pivot)")


def run(options: argparse.Namespace, settings: Settings) -> None:
    is_own_table = any(getattr(options, name) for name in OWN_TABLE_OPTIONS)
    style = _style(options, settings.report)
    with closing(ResultStore(options.dir or settings.root / REPORTS_FOLDER)) as store:
        if store.is_empty() if is_own_table else not store.has_outcomes():
            raise store.no_results()
        for warning in _warnings(options, store, is_own_table):
            print(f"warning: {escape_control_characters(warning)}", file=sys.stderr)
        if not is_own_table:
            style = style.changed(against=options.against)
            print(*write_reports(store, settings.gate, options.flipped, style, not options.no_values), sep="\n")
            return
        with report_style(style, {}):
            section = with_display_names(_own_table(options, ResultReader(store)))
            folder = store.folder / NO_VALUES if options.no_values else store.folder
            for name, data in table_files(section).items():
                write_atomically(folder / name, data)
            print(escape_control_characters(markdown_table(section)), end="")


def _warnings(options: argparse.Namespace, store: ResultStore, is_own_table: bool) -> Iterator[str]:
    """Warn of options that would have no effect, such as a display name for a misspelt model."""
    if not (options.against or options.name or options.order):
        return
    records = store.records()
    if not is_own_table:
        yield from reference_warnings(records, options.against, "--against")
    known = {str(value) for record in records for value in record.case.columns().values()}
    known |= {entry.model for entry in to_entries(records)} | set(filter_names())
    given = _style(options, ReportStyle())
    for name in [*given.names, *given.order]:
        near = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
        if near and name not in known and name not in given.names.values():
            yield f"nothing in these results is called {name}; did you mean {near[0]}?"


def _style(options: argparse.Namespace, style: ReportStyle) -> ReportStyle:
    names = {}
    for text in options.name or ():
        # A model's own name may hold an equals sign, as in `m,finetune=lora`.
        old, equals, new = text.rpartition("=")
        if not (equals and old.strip() and new.strip()):
            raise UsageError(f"--name takes OLD=NEW, as in --name 'rf=Random forest', and not {text!r}")
        names[old.strip()] = new.strip()
    return style.changed(
        decimals=options.decimals,
        order=options.order,
        names=names,
        captions=options.caption and {PIVOT: options.caption},
        labels=options.label and {PIVOT: options.label},
    )


def _own_table(options: argparse.Namespace, stored: ResultReader) -> Section:
    rows, columns = parse_pivot_axes(options.rows or "", options.columns or "")
    where = parse_conditions(options.where or ())
    tables = custom_pivots(stored, rows, columns, options.metric or "roc_auc", where, options.intervals)
    return custom_section(PIVOT, with_reference(tables, options.against), options.flipped)
