"""Print the exact prompt of a case."""

import argparse
from contextlib import closing

from tabgate.cli.cases import declare_case, read_case, tell
from tabgate.core.settings import Settings
from tabgate.errors import UsageError
from tabgate.running.evaluation import Evaluator


def declare(parser: argparse.ArgumentParser) -> None:
    declare_case(parser)
    parser.add_argument("--model", help="show the prompt inside this model's chat template")
    parser.add_argument("--row", type=int, default=0, help="which test row, or which of a protocol's prompts, from 0")


def run(options: argparse.Namespace, settings: Settings) -> None:
    case = read_case(options, options.model)
    regime = case.model.language
    assert regime
    with closing(Evaluator(settings)) as evaluator:
        setup = evaluator.set_up(case)
        assert setup.protocol
        batches = [questions for problem in setup.problems for questions in setup.protocol.questions(problem, regime)]
        prompts = [prompt for questions in batches for prompt in questions.prompts]
        if not 0 <= options.row < len(prompts):
            raise UsageError(f"--row must be from 0 to {len(prompts) - 1}")
        tell(setup.caveats)
        prompt = prompts[options.row]
        if options.model:
            print(evaluator.backends.engine_for(case.model).engine.text(prompt, bool(regime.thinking)))
        else:
            print(prompt)
