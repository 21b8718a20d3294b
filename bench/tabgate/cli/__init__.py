"""The `tabgate` command, for what needs no test run."""

import argparse
import runpy
import sys
from collections.abc import Sequence

from tabgate.cli import compare, export, init, listing, merge, report, show
from tabgate.core.installation import VERSION
from tabgate.errors import TabgateError, UsageError
from tabgate.project import open_project

FAILED, USAGE_ERROR = 1, 4
COMMANDS = {
    "init": init,
    "list": listing,
    "show": show,
    "report": report,
    "compare": compare,
    "merge": merge,
    "export": export,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tabgate", description="Cases are run by pytest. This does the rest.")
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(required=True, dest="command")
    for name, command in COMMANDS.items():
        command.declare(commands.add_parser(name, help=command.__doc__, description=command.__doc__))
    try:
        options = parser.parse_args(arguments)
    except SystemExit as stop:
        return USAGE_ERROR if stop.code else 0
    try:
        settings = open_project()
        # Where a project registers its own serializers, shifts and models.
        if (conftest := settings.root / "conftest.py").is_file() and b"register_" in conftest.read_bytes():
            runpy.run_path(str(conftest))
        status: int = COMMANDS[options.command].run(options, settings) or 0
    except TabgateError as error:
        print(f"tabgate: {error}", file=sys.stderr)
        return USAGE_ERROR if isinstance(error, UsageError) else FAILED
    return status
