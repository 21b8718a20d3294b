"""Write stored results in another benchmark's layout."""

import argparse
from contextlib import closing
from pathlib import Path

from tabgate.errors import UsageError
from tabgate.migration.tree import Layout, exportable, write_tree
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.notes import counted
from tabgate.settings import Settings
from tabgate.store import Store


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layout", required=True, choices=["llmtabbench"], help="its CSV tree and prediction files")
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the folder of the store (default: {REPORTS_FOLDER})")
    parser.add_argument("--out", type=Path, default=Path("results"), help="where to write (default: results)")
    parser.add_argument("--config-code", default=Layout.code, help="the tag that ends each file's name")


def run(options: argparse.Namespace, settings: Settings) -> None:
    layout = Layout(options.out / "experiments_result", options.out / "llm_probs", options.config_code)
    with closing(Store(options.dir or settings.root / REPORTS_FOLDER)) as store:
        stored = store.summaries()
        if not (summaries := exportable(stored)):
            raise UsageError(f"{store.folder} holds no result of a binary task; run some first, as in: pytest cases/")
        count = write_tree(store, summaries, layout)
    print(
        f"{counted(count, 'file')} for {counted(len(summaries), 'case')} in {layout.results} and {layout.probabilities}"
    )
    if left_out := len(stored) - len(summaries):
        print(f"Left out: {counted(left_out, 'case')}, outdated or not binary.")
