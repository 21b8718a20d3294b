"""The `tabgate` command, for what needs no test run."""

import argparse
import os
import sys
from collections.abc import Sequence

from tabgate.cli import check, compare, export, init, listing, merge, report, show
from tabgate.core.installation import VERSION
from tabgate.core.settings import Settings, load_settings
from tabgate.errors import TabgateError, UsageError
from tabgate.project import import_conftest, load_entry_points, with_declared_parts

FAILED, USAGE_ERROR = 1, 4
# What a shell reports of any program whose reader has gone, as `head` does.
READER_GONE = 141
COMMANDS = {
    "init": init,
    "list": listing,
    "check": check,
    "show": show,
    "report": report,
    "compare": compare,
    "merge": merge,
    "export": export,
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        # Before the options are declared, since a project's own axes have some too.
        settings = _open_project(needs_parts=bool(arguments) and arguments[0] in set(COMMANDS) - {"init"})
        try:
            options = _parser().parse_args(arguments)
        except SystemExit as stop:
            return USAGE_ERROR if stop.code else 0
        status: int = COMMANDS[options.command].run(options, settings) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_GONE
    except TabgateError as error:
        print(f"tabgate: {error}", file=sys.stderr)
        return USAGE_ERROR if isinstance(error, UsageError) else FAILED
    return status


def _open_project(needs_parts: bool) -> Settings:
    if not needs_parts:
        return Settings()
    settings = load_settings()
    load_entry_points()
    import_conftest(settings.root)
    return with_declared_parts(settings)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tabgate", description="Cases are run by pytest. This does the rest.")
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(required=True, dest="command")
    for name, command in COMMANDS.items():
        command.declare(commands.add_parser(name, help=command.__doc__, description=command.__doc__))
    return parser
