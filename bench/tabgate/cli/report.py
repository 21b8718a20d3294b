"""Write the reports over the result store, with no model, key or network."""

import argparse
from contextlib import closing
from pathlib import Path

from tabgate.errors import UsageError
from tabgate.project import REPORTS_FOLDER
from tabgate.reports import write_reports
from tabgate.settings import Settings
from tabgate.store import Store


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the folder of the store (default: {REPORTS_FOLDER})")


def run(options: argparse.Namespace, settings: Settings) -> None:
    with closing(Store(options.dir or settings.root / REPORTS_FOLDER)) as store:
        if store.is_empty():
            raise UsageError(f"{store.folder} holds no results; run some cases first, as in: pytest cases/")
        print(*write_reports(store, settings.gate), sep="\n")
