"""The protocol `channel`: show the examples of one class, and ask how likely each test row is to come next."""

import numpy as np
import pandas as pd

import tabgate


def questions(problem: tabgate.Problem, regime: tabgate.Regime) -> list[tabgate.Questions]:
    """A prompt for each class. Its labels are the test rows themselves."""
    if not problem.description.classes:
        raise tabgate.errors.CannotRun("the protocol channel needs classes")
    examples = problem.examples
    prompts = [
        tabgate.Prompt("", f"Rows of {meaning}:\n" + "".join(_lines(examples.features[examples.target == label])))
        for label, meaning in enumerate(problem.description.classes)
    ]
    return [tabgate.Questions(prompts, labels=tuple(dict.fromkeys(_lines(problem.test))))]


def predict(problem: tabgate.Problem, conversation: tabgate.Conversation) -> tabgate.Predictions:
    (asked,) = questions(problem, conversation.regime)
    by_class = [reply.logprobs for reply in conversation.ask(asked)]
    by_line = dict(zip(asked.labels, np.transpose(by_class), strict=True))
    return tabgate.Predictions.from_logprobs([by_line[line] for line in _lines(problem.test)])


def _lines(rows: pd.DataFrame) -> list[str]:
    """Each cell follows its column's number, so that a few characters say where in the row they stand."""
    return [
        " ".join(f"{place}={tabgate.cell_text(cell)}" for place, cell in enumerate(row)) + "\n"
        for row in rows.itertuples(index=False)
    ]
