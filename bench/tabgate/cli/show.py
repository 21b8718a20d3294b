"""`tabgate show`: prints the exact prompt of a case."""

import argparse
import sys
from contextlib import closing

from tabgate.cli.case_arguments import add_case_arguments, parse_case, print_caveats
from tabgate.core.settings import Settings
from tabgate.engines.interface import Prompt
from tabgate.errors import UsageError
from tabgate.gate.goldens.files import GoldenFiles
from tabgate.models.language.protocols import Questions
from tabgate.models.language.providers import LanguageProvider
from tabgate.models.predictions import Problem
from tabgate.project import GOLDEN_FOLDER
from tabgate.prompts.templates import DEFAULT
from tabgate.running.evaluation import Evaluator

ROWS_NAMED = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_arguments(parser)
    parser.add_argument("--model", help="show the prompt inside this model's chat template")
    parser.add_argument(
        "--row", type=int, help="a test row's position in the table, as in predictions.parquet (default: the first)"
    )


def run(options: argparse.Namespace, settings: Settings) -> None:
    case = parse_case(options, options.model)
    regime = case.model.language
    assert regime
    goldens = GoldenFiles(settings.root / GOLDEN_FOLDER)
    keeps_first_prompt = goldens.keeps_first_prompt if options.model else lambda case: ""
    with closing(Evaluator(settings, keeps_first_prompt=keeps_first_prompt)) as evaluator:
        setup = evaluator.set_up(case)
        assert setup.protocol
        row = _test_row(options.row, setup.problems)
        problems = setup.problems
        if options.model and isinstance(case.model.source, LanguageProvider):
            problems = [case.model.source.prepare(case.model, each, evaluator.backends).problem for each in problems]
        asked = [(problem, each) for problem in problems for each in setup.protocol.questions(problem, regime)]
        prompts = [prompt for problem, questions in asked for prompt in _about(row, problem, questions)]
        print_caveats(setup.caveats)
        if options.model:
            engine = evaluator.backends.engine_for(case.model).engine
            _print([engine.text(prompt, bool(regime.thinking)) for prompt in prompts], row)
        else:
            _print(list(map(str, prompts)), row)
    labels = next((questions.labels for _, questions in asked if questions.labels), ())
    if labels and case.template != DEFAULT:
        print(f"note: the labels that are scored: {', '.join(map(repr, labels))}", file=sys.stderr)
    if any(questions.more_may_follow for _, questions in asked):
        print("note: any further prompts depend on the replies; a run's results.rows has the last", file=sys.stderr)


def _test_row(wanted: int | None, problems: list[Problem]) -> int:
    rows: list[int] = [row for problem in problems for row in problem.test.index.tolist()]
    if wanted is None:
        return rows[0]
    if wanted not in rows:
        near = sorted(sorted(set(rows), key=lambda row: abs(row - wanted))[:ROWS_NAMED])
        listed = ", ".join(map(str, near))
        raise UsageError(f"--row takes a position in the table, and {wanted} is no test row; the nearest are {listed}")
    return wanted


def _about(row: int, problem: Problem, questions: Questions) -> list[Prompt]:
    """Of a protocol that does not name its prompts' rows, one prompt for each row is taken to be in their order."""
    index = problem.test.index
    if questions.rows:
        return [questions.prompts[number] for place, number in questions.about() if index[place] == row]
    if len(questions.prompts) == len(index):
        return [prompt for prompt, own in zip(questions.prompts, index, strict=True) if own == row]
    return list(questions.prompts)


def _print(texts: list[str], row: int) -> None:
    if len(texts) > 1:
        texts = [
            f"=== prompt {number} of {len(texts)} for row {row} ===\n{text}" for number, text in enumerate(texts, 1)
        ]
    print("\n\n".join(texts))
