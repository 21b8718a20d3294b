"""Has a model seen a table's text? These are the four tests of Bordt et al. (2024, arXiv 2404.06209).

`pytest cases/verbatim.py --bench-dataset=NAME` runs them, with up to 54 requests for each table.

- *Header*: The file is cut inside its row 2, 4, 6 or 8. The model has to finish that row and write the next.
- *Row completion*: It is given a few rows that follow each other, and has to write the next. There are 25 tries.
- *First token*: The same replies, judged by their first cell alone.
- *Feature completion*: After a few random rows, it is given a row up to one cell, and has to write that cell. The
  column is the one that is hardest to guess, in the later half of the row.

Each has its own chance level, which is what a guesser without memory could get:

- A cell can be guessed if it is its column's commonest value, is what usually follows the cell above, or continues a
  count, an order or a date. The share of such first cells is the chance of the first token.
- A whole row counts only if at least two of its cells can be neither guessed nor copied from the prompt. Its chance is
  the share of the commonest row.
- The chance of a feature is the share of its cells that are the commonest value, are earlier in their own row, are
  those of the most similar row, or are a linear function of the earlier cells.

No chance is under 0.01. A table is `seen` if any test beats its chance in a binomial test at 0.0025, and every score
of that model on that table is then marked. So a model that guesses no better than that is flagged at most 1% of the
time. One that works out a column by another formula can be flagged wrongly.

Otherwise it is `not shown`, since a model can know a table without reciting it. It is `cannot tell` where no test could
have beaten its chance. Weights from a folder run on your own table only if it declares `held_out`.

The text is that of the source's first 2,000 rows, with no needless quotes. For a source that is not text, it is a CSV
of its values, which the model may have met in another spelling. Local weights continue the text. An API model is asked
to in a chat, and is not sent the columns that your own table drops. The wording and the chance levels are tabgate's.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import tabgate
from tabgate import Conversation, Measurements, Predictions, Problem, Protocol, Questions, Regime, Setup, Trial
from tabgate.studies.verbatim import report
from tabgate.studies.verbatim.puzzles import Puzzle, make_puzzles

NAME = report.NAME


def prepare(setup: Setup) -> Setup:
    case, table = setup.case, setup.table
    if case.study != NAME or not case.model.is_language_model or table.excerpt is None:
        return setup
    is_remote = case.model.tags.remote
    header, *rows = table.excerpt.cells(only_used=is_remote and not table.dataset.suite)
    puzzles = make_puzzles(header, rows, table.excerpt.separator, setup.seed)
    control = replace(setup, protocol=_protocol(puzzles, is_remote)).problem(setup.split)
    return replace(setup, controls={**setup.controls, NAME: control})


def _protocol(puzzles: Sequence[Puzzle], in_chat: bool) -> Protocol:
    def questions(problem: Problem, regime: Regime) -> list[Questions]:
        batches = []
        for kind in dict.fromkeys(puzzle.kind for puzzle in puzzles):
            own = [puzzle for puzzle in puzzles if puzzle.kind == kind]
            thinks = bool(in_chat and regime.thinking)
            tokens = max(puzzle.reply_tokens(in_chat) for puzzle in own) + thinks * regime.reply_tokens
            generation = tabgate.Generation(tokens, thinking=thinks)
            batches.append(Questions([puzzle.prompt(in_chat) for puzzle in own], generation=generation))
        return batches

    def predict(problem: Problem, conversation: Conversation) -> Predictions:
        replies = [reply for batch in questions(problem, conversation.regime) for reply in conversation.ask(batch)]
        tests: dict[str, dict[str, float]] = {}
        for puzzle, reply in zip(puzzles, replies, strict=True):
            for target in puzzle.targets:
                counts = tests.setdefault(target.test, {"hits": 0, "tries": 0, "chance": target.chance})
                counts["tries"] += 1
                counts["hits"] += puzzle.is_solved(target, reply.text)
        return Predictions(np.zeros(len(problem.test)), texts={NAME: json.dumps(tests)})

    return Protocol(questions, predict)


def measure(trial: Trial) -> Measurements:
    if NAME not in trial.controls:
        return Measurements()
    return Measurements(findings={NAME: json.loads(trial.controls[NAME].texts[NAME])})


tabgate.register_study(
    NAME,
    tabgate.Study(
        tests=[NAME],
        prepare=prepare,
        measure=measure,
        chapters=report.chapters,
        table_verdicts=report.table_verdicts,
        terminal=report.terminal,
        place=5,
    ),
)
