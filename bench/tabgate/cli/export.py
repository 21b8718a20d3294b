"""Write a case's shifted tables or its prompts, or the stored results in LLMTabBench's layout."""

import argparse
import re
from contextlib import closing
from pathlib import Path

from tabgate.cli.cases import declare_case, read_case, tell
from tabgate.core.settings import Settings
from tabgate.errors import UsageError
from tabgate.migration.tree import Layout, exportable, write_tree
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.notes import counted
from tabgate.run.evaluation import Evaluator
from tabgate.run.exporting import export_prompts, export_tables
from tabgate.store.results import Store

OF_A_CASE = {"tables": export_tables, "prompts": export_prompts}


def declare(parser: argparse.ArgumentParser) -> None:
    declare_case(parser)
    parser.add_argument(
        "--layout",
        choices=[*OF_A_CASE, "llmtabbench"],
        default="tables",
        help="a case as CSV files (default) or as JSON Lines, or the whole store",
    )
    parser.add_argument("--out", type=Path, help="where to write (default: a folder under results)")
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the folder of the store (default: {REPORTS_FOLDER})")
    parser.add_argument("--config-code", default=Layout.code, help="the tag that ends each of LLMTabBench's names")


def run(options: argparse.Namespace, settings: Settings) -> None:
    if options.layout not in OF_A_CASE:
        return _export_store(options, settings)
    case = read_case(options)
    if options.layout == "prompts" and case.shots == "all":
        raise UsageError("with all rows as examples, none is left to train on; give --shots, such as 0")
    with closing(Evaluator(settings)) as evaluator:
        setup = evaluator.set_up(case)
    tell(setup.caveats)
    folder = options.out or Path("results", re.sub(r"[^\w.+-]", "_", case.key))
    print(*OF_A_CASE[options.layout](case, setup, folder), sep="\n")
    return None


def _export_store(options: argparse.Namespace, settings: Settings) -> None:
    if options.case or options.dataset:
        raise UsageError("--layout llmtabbench writes the whole store, and takes no case")
    out = options.out or Path("results")
    layout = Layout(out / "experiments_result", out / "llm_probs", options.config_code)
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
