"""`tabgate rows`: prints a stored case's wrong or changed rows, with their prompts and replies."""

import argparse
import re
import sys
from contextlib import closing
from pathlib import Path

from tabgate.core.formatting import escape_control_characters, join_sentences, pluralize
from tabgate.core.registry import unknown_name_error
from tabgate.core.settings import Settings
from tabgate.errors import ModelError, UsageError
from tabgate.gate.changed_rows import CHANGED
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.chapters.gate_status import latest_outcomes
from tabgate.reports.chapters.row_details import (
    RowDetails,
    case_addresses,
    changed_positions,
    describe_answers,
    describe_changes,
    rows_at,
    wrong_positions,
)
from tabgate.results.record import MissingResult, Record
from tabgate.results.result import Result
from tabgate.results.store import ResultStore

# Prompts are built for this many rows at a time.
ROWS_AT_ONCE = 5000
CHOICES_NAMED = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", help="a case's id, as pytest or report.html gives it")
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the folder of the store (default: {REPORTS_FOLDER})")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--changed", action="store_true", help="the rows that differ from the golden, old beside new")
    which.add_argument("--all", action="store_true", help="every test row, and not only the wrong ones")
    which.add_argument("--row", type=int, help="one test row, by its position in the table")


def run(options: argparse.Namespace, settings: Settings) -> None:
    with closing(ResultStore(options.dir or settings.root / REPORTS_FOLDER)) as store:
        if not store.has_outcomes():
            raise store.no_results()
        found = _find(options.case, latest_outcomes(store.records(), store.gaps()))
        if isinstance(found, MissingResult):
            raise ModelError(f"{found.case.id} has no result: {found.reason}")
        result = store.result(found)
    drops = [check.drop for check in found.checks if check.drop is not None]
    if options.changed and CHANGED not in result.exhibits and (any(drops) or not drops):
        raise UsageError(f"no comparison of its rows with a golden's is stored for {found.case.id} ({found.status})")
    places, sentence = _chosen(result, options)
    print(f"{result.case.id}: {join_sentences(sentence, describe_answers(result))}")
    for start in range(0, len(places), ROWS_AT_ONCE):
        for row in rows_at(result, places[start : start + ROWS_AT_ONCE]):
            print(f"\n{escape_control_characters(_text(row))}")


def _find(text: str, cases: list[Record | MissingResult]) -> Record | MissingResult:
    of_pytest = re.fullmatch(r"(?:.*::)?test_(\w+)\[(.*)\]", text.strip())
    wanted = f"{of_pytest[1]}/{of_pytest[2]}" if of_pytest else text.strip()
    named = dict(zip(case_addresses(cases), cases, strict=True))
    fitting = [name for name, case in named.items() if wanted in (name, name.rpartition("~")[0], case.case.id)]
    if not fitting:
        raise unknown_name_error("case", wanted.rpartition("/")[2], {case.case.id for case in cases})
    if len(fitting) > 1 and len({named[name].case.study for name in fitting}) == 1:
        # One name has stood for several targets, as `prod` does in a gate.
        latest, *earlier = sorted(fitting, key=lambda name: -named[name].when)
        told = f"this is {named[latest].case.model.resolved}, which ran last; an earlier one is {earlier[0]}"
        print(f"note: {escape_control_characters(told)}", file=sys.stderr)
        return named[latest]
    if len(fitting) > 1:
        choices = [f"{name} ({named[name].case.model.resolved})" for name in fitting[:CHOICES_NAMED]]
        raise UsageError(f"{pluralize(len(fitting), 'case')} have that id; write one such as {', '.join(choices)}")
    return named[fitting[0]]


def _chosen(result: Result, options: argparse.Namespace) -> tuple[list[int], str]:
    """The places to print, and a sentence that says which they are."""
    if options.changed:
        return changed_positions(result), describe_changes(result)
    if options.all:
        places, what = list(range(len(result.rows))), "follow"
    elif options.row is None:
        places, what = wrong_positions(result), "missed the truth"
    else:
        places = [place for place, row in enumerate(result.rows.tolist()) if row == options.row]
        what = f"belong to row {options.row}"
        if not places:
            raise UsageError(f"row {options.row} is no test row of this case; --all lists them")
    return places, f"{len(places):,} of {pluralize(len(result.rows), 'answer')} {what}."


def _text(row: RowDetails) -> str:
    answers = [f"golden: {row.before}", f"now: {row.answer}"] if row.before else [f"answer: {row.answer}"]
    lines = [f"=== row {row.number} ===", f"truth: {row.truth}", *answers]
    if row.cells:
        lines.append("cells: " + ", ".join(f"{name} = {cell}" for name, cell in row.cells.items()))
    if row.prompt:
        lines += [row.prompt, "[reply]", row.reply]
    return "\n".join(lines)
