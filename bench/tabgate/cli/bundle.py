"""`tabgate bundle`: packs stored results, with what a reviewer needs to rerun them, into a ZIP file."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from tabgate.bundles.writing import write_bundle
from tabgate.core.formatting import escape_control_characters
from tabgate.core.settings import Settings
from tabgate.errors import UsageError
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.aggregate.selection import filter_records, parse_conditions
from tabgate.results.reader import ResultReader
from tabgate.results.statuses import OUTDATED
from tabgate.results.store import ResultStore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "out", nargs="?", type=Path, help="the ZIP file to write (default: bundle.zip beside the store)"
    )
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the folder of the store (default: {REPORTS_FOLDER})")
    parser.add_argument("--where", action="append", metavar="AXIS=VALUE", help="include only these; repeat it for more")
    parser.add_argument("--with-tables", action="store_true", help="add the tables' files, and each test row's label")


def run(options: argparse.Namespace, settings: Settings) -> None:
    with closing(ResultStore(options.dir or settings.root / REPORTS_FOLDER)) as store:
        stored = ResultReader(store)
        records = [record for record in stored.records if record.soundness != OUTDATED]
        if not records:
            raise store.no_results()
        records = filter_records(records, parse_conditions(options.where or ()))
        if not records:
            raise UsageError("no result meets all of these conditions")
        path = options.out or store.folder / "bundle.zip"
        if path.suffix.lower() != ".zip":
            raise UsageError(f"a bundle is a ZIP file; name it as in {path.stem or 'bundle'}.zip")
        notes = write_bundle(path, ResultReader(store, records), settings, options.with_tables)
    for note in notes:
        print(f"note: {escape_control_characters(note)}", file=sys.stderr)
    print(path)
