"""`tabgate export`: writes a case's tables, prompts or adapter, or the whole store in a study's own layout."""

import argparse
import re
import sys
from contextlib import closing
from pathlib import Path

from tabgate.cli.case_arguments import add_case_arguments, parse_case, print_caveats
from tabgate.cli.export_adapter import export_adapter
from tabgate.core.settings import Settings
from tabgate.errors import UsageError
from tabgate.project import REPORTS_FOLDER
from tabgate.prompts.templates import DEFAULT, FIRST_DEFAULT
from tabgate.results.store import ResultStore
from tabgate.running.evaluation import Evaluator
from tabgate.running.export import export_prompts, export_tables
from tabgate.study import STUDIES

OF_A_CASE = {"tables": export_tables, "prompts": export_prompts}
ADAPTER = "adapter"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_arguments(parser)
    parser.add_argument(
        "--layout",
        choices=[*OF_A_CASE, ADAPTER, *(name for name in STUDIES if STUDIES[name].export)],
        default="tables",
        help="a case as CSV files (default), JSON Lines or trained weights, or the whole store in a study's layout",
    )
    parser.add_argument("--model", help="the model to train for an adapter, such as smollm2-135m,finetune=lora")
    parser.add_argument("--out", type=Path, help="where to write (default: a folder under results)")
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the folder of the store (default: {REPORTS_FOLDER})")
    parser.add_argument("--config-code", help="the tag that ends each file's name in a study's layout")


def run(options: argparse.Namespace, settings: Settings) -> None:
    if options.model and options.layout != ADAPTER:
        raise UsageError(f"--model needs --layout {ADAPTER}")
    if options.layout not in (*OF_A_CASE, ADAPTER):
        _export_store(options, settings)
        return
    case = parse_case(options, options.model)
    if options.layout == "prompts" and case.shots == "all":
        raise UsageError("with all rows as examples, none is left to train on; give --shots, such as 0")
    name = case.id if options.layout == ADAPTER else case.key
    folder = options.out or Path("results", re.sub(r"[^\w.+-]", "_", name))
    with closing(Evaluator(settings)) as evaluator:
        setup = evaluator.set_up(case)
        print_caveats(setup.caveats)
        if options.layout == ADAPTER:
            print(*export_adapter(setup, evaluator.backends, folder), sep="\n")
        else:
            print(*OF_A_CASE[options.layout](setup, folder), sep="\n")
    if options.layout == "prompts" and case.template == DEFAULT:
        print(f"note: judge a model that is trained on these with --bench-template={FIRST_DEFAULT}", file=sys.stderr)


def _export_store(options: argparse.Namespace, settings: Settings) -> None:
    if options.case or options.dataset:
        raise UsageError(f"--layout {options.layout} writes the whole store, and takes no case")
    export = STUDIES[options.layout].export
    assert export
    with closing(ResultStore(options.dir or settings.root / REPORTS_FOLDER)) as store:
        print(*export(store, options.out or Path("results"), options.config_code), sep="\n")
