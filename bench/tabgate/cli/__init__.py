"""The `tabgate` command, for what needs no test run."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from tabgate.core.installation import VERSION
from tabgate.errors import TabgateError, UsageError

if TYPE_CHECKING:
    from tabgate.core.settings import Settings

FAILED, USAGE_ERROR = 1, 4
# What a shell reports of any program whose reader has gone, as `head` does.
BROKEN_PIPE = 141
# Each is a module of this package. Only the one that is called is imported, so that `--help` is quick.
COMMANDS = {
    "init": "Write a new project: its settings, the studies and a workflow for CI.",
    "list": "Name the datasets, models, serializers, templates, methods, shifts and axes.",
    "check": "Try a language model on a few rows before a long run, and say whether its setup works.",
    "show": "Print the exact prompt of a case.",
    "report": "Write the reports over the result store, or one table of your own, with no model, key or network.",
    "rows": "Print a stored case's wrong rows, or those that changed, each with its whole prompt and reply.",
    "compare": "Say whether B is no worse than A: two files of predictions, two models, or two result folders.",
    "bundle": "Pack what a reviewer needs to run the stored results again, with no key.",
    "merge": "Join the result folders of several shards into one, and report on it.",
    "export": "Write a case's shifted tables, prompts or trained adapter, or the results in a study's layout.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        called = arguments[0] if arguments and arguments[0] in COMMANDS else None
        # Before the options are declared, since a project's own axes have some too.
        settings = _open_project(called) if called else None
        try:
            options = _parser(called).parse_args(arguments)
        except SystemExit as stop:
            return USAGE_ERROR if stop.code else 0
        status: int = command_module(options.command).run(options, settings) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except SystemExit as stop:  # A model's own code may call sys.exit(0), which must not read as a pass.
        print(f"tabgate: stopped before its end, since other code called sys.exit({stop.code!r})", file=sys.stderr)
        return FAILED
    except TabgateError as error:
        print(f"tabgate: {error}", file=sys.stderr)
        return USAGE_ERROR if isinstance(error, UsageError) else FAILED
    return status


def _open_project(command: str) -> "Settings":
    from tabgate.core.registry import load_builtins
    from tabgate.core.settings import Settings, load_settings
    from tabgate.project import import_conftest, load_entry_points, register_from_settings

    load_builtins()
    if command == "init":
        return Settings()
    settings = load_settings()
    load_entry_points()
    import_conftest(settings.root)
    return register_from_settings(settings)


def command_module(command: str) -> ModuleType:
    return import_module(f"{__name__}.{'listing' if command == 'list' else command}")


def _parser(called: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tabgate", description="Cases are run by pytest. This does the rest.")
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(required=True, dest="command")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == called:
            command_module(name).add_arguments(command)
    return parser
