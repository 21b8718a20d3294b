"""The default prompt for one test row: the task, the examples, the row, and a question.

Where a class is scored as the reply's first token, the prompt ends with `Is the answer 0 or 1?`, and the model's reply
is started for it: `The choices are (0) or (1). The answer is (`. A small model would otherwise open with a word. That
start ends in a bracket, since some chat templates strip a final space.

- Causal models with local weights get that start, and so does a server that you name with `base_url`. A server that
  refuses it is asked without, and the summary says so. OpenAI, OpenRouter and encoder-decoders get the question alone.
- A model that generates its answer, a regression and a classification head get the row up to its label, and no
  question.

The template `default_v1` asks every model in that second way, as release 0.1 did. It takes the place of `default` for
a model whose goldens were made with it, for weights that were exported with it, and under LLMTabBench's configuration.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.natural_language_column import NARRATIVE_COLUMN
from tabgate.data.splits.rows import Rows
from tabgate.data.table import Description
from tabgate.engines.batching import collect_prompts
from tabgate.engines.interface import Prompt
from tabgate.errors import CannotRun
from tabgate.prompts.serializers import SERIALIZERS, Cell, cell_text
from tabgate.stats.sample import Floats

TASK_TEXTS = ("context", "plain", "rule")

SYSTEM = "You label the rows of a table. Reply with the label and nothing else."
SYSTEM_WITH_SCHEMA = "You label the rows of a table. Reply with nothing but JSON of this form: "
PLAIN_TASK = "Each row is one record of a table. Predict its label."
CELLS_PER_BATCH = 50_000
LARGEST = 1e33
# From here on, a whole number is written with an exponent.
LARGEST_WHOLE = 1e16


@dataclass(frozen=True)
class Ending:
    """What follows the row. With no `question`, the row's text runs up to its label.

    If it `is_open`, the task does not say what to answer with, since the caller adds a question of its own.
    """

    question: str = ""
    answer_start: str = ""
    is_open: bool = False


UP_TO_THE_LABEL = Ending()


def question_ending(description: Description, starts_answer: bool) -> Ending:
    labels = class_labels(description)
    start = f"The choices are {_either([f'({label})' for label in labels])}. The answer is ("
    return Ending(f"\n\nIs the answer {_either(labels)}?", start if starts_answer else "")


def _either(choices: Sequence[str]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}"


def class_labels(description: Description) -> tuple[str, ...]:
    """Return the default label of each class: `0`, `1` and so on."""
    return tuple(str(label) for label in range(len(description.classes)))


def label_text(label: float) -> str:
    """Write a class index or a regression's value as it appears in a prompt."""
    return str(_cell(label, spelt=False))


def row_prompts(
    description: Description,
    examples: Rows,
    test: pd.DataFrame,
    serializer: str,
    task_text: str = "context",
    json_schema: str = "",
    ending: Ending = UP_TO_THE_LABEL,
) -> Sequence[Prompt]:
    """Return one prompt for each test row. They differ only at the end, so an engine can share their prefix."""
    style = SERIALIZERS[serializer]
    shown = list(examples.features.columns)
    label = label_column(shown)
    check_columns_match(serializer, shown, test)
    task = _task(description, task_text)
    parts = [task.rpartition("\n")[0] if ending.is_open else task]
    glossary = _glossary(description, shown) if style.glossary and task_text != "plain" else ""
    if glossary:
        parts.append(glossary)
    if len(examples):
        labelled = zip(table_cells(examples.features, description), examples.target.tolist(), strict=True)
        rows = [[*cells, label_text(value)] for cells, value in labelled]
        parts.append("Examples:\n" + style.render([*shown, label], rows))
    columns = [*test.columns, label]
    start = "\n\n".join([*parts, "Row to label:\n"])

    system = SYSTEM_WITH_SCHEMA + json_schema if json_schema else SYSTEM
    render = style.render_without_label if ending.question else style.render_up_to_label
    endings = (render(columns, cells) + ending.question for cells in cells_by_row(test, description))
    return collect_prompts(Prompt(system, start, answer_start=ending.answer_start).continued(endings))


def check_columns_match(serializer: str, shown: Sequence[str], test: pd.DataFrame) -> None:
    if SERIALIZERS[serializer].positional and list(test.columns) != list(shown):
        raise CannotRun(
            f"the serializer {serializer} identifies features only by position, so a shift cannot remove one"
        )


def prompt_signature(description: Description, serializer: str, task_text: str) -> list[object]:
    """Return the parts of a table's prompts that do not depend on the seed, with placeholders for the rows."""
    rendered = SERIALIZERS[serializer].render([NARRATIVE_COLUMN, "b", "c", "label"], [["a, b", 1.5, None, "0"]])
    return [SYSTEM, _task(description, task_text), rendered]


def label_meanings(description: Description, task_text: str) -> str:
    """The task and what each label stands for, and with `task_text=rule` the rule."""
    rule = stated_rule(description, task_text, class_labels(description))
    if description.task == "regression":
        return description.text
    meanings = "; ".join(f"{label} means {meaning}" for label, meaning in enumerate(description.classes))
    return f"{description.text}\nThe label {meanings}.{rule}"


def stated_rule(description: Description, task_text: str, labels: Sequence[str]) -> str:
    """Return a line that states the labelling rule, if `task_text` is `rule`."""
    if task_text != "rule":
        return ""
    if not (description.rule and description.task == "binary"):
        raise CannotRun("task_text=rule needs a table whose labels follow a stated rule, in the units that are shown")
    return f"\nThe label is {labels[1]} exactly when: {description.rule}"


def _task(description: Description, task_text: str) -> str:
    task = PLAIN_TASK if task_text == "plain" else label_meanings(description, task_text)
    if description.task == "regression":
        return f"{task}\nThe label is that value. Answer with one number."
    labels = class_labels(description)
    return f"{task}\nAnswer with one {'digit' if len(labels[-1]) == 1 else 'number'}: {_either(labels)}."


def _glossary(description: Description, names: Sequence[str]) -> str:
    lines = [f"{cell_text(name)}: {description.features[name]}" for name in names if name in description.features]
    return "\n".join(["The features:", *lines]) if lines else ""


def label_column(features: Sequence[str]) -> str:
    name = "label"
    while name in features:
        name += "_"
    return name


def cells_by_row(frame: pd.DataFrame, description: Description) -> Iterator[list[Cell]]:
    """Yield each row's cells as `table_cells` does, without holding all rows in memory."""
    rows = max(1, CELLS_PER_BATCH // max(1, frame.shape[1]))
    for start in range(0, len(frame), rows):
        yield from table_cells(frame if len(frame) <= rows else frame.iloc[start : start + rows], description)


def table_cells(frame: pd.DataFrame, description: Description) -> list[list[Cell]]:
    """Return each row's cells as a prompt shows them, with None for a missing value."""
    spelt = description.numbers_in_words
    cells = frame.to_numpy(dtype=object, copy=True)
    plain = np.array([dtype == np.float64 and not spelt for dtype in frame.dtypes], dtype=bool)
    cells[:, plain] = _plain_numbers(cells[:, plain].astype(np.float64))
    for column in np.flatnonzero(~plain):
        for row, value in enumerate(cells[:, column].tolist()):
            if isinstance(value, float):
                cells[row, column] = _cell(value, spelt)
    rows: list[list[Cell]] = cells.tolist()
    return rows


def _plain_numbers(numbers: Floats) -> NDArray[np.object_]:
    """A vectorised `_cell`, for whole columns of floats."""
    cells = numbers.astype(object)
    whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < LARGEST_WHOLE)
    cells[whole] = numbers[whole].astype(np.int64).astype(object)
    cells[np.isnan(numbers)] = None
    return cells


def _cell(value: Cell, spelt: bool) -> Cell:
    if not isinstance(value, float):
        return value
    if math.isnan(value):
        return None
    if spelt:
        return number_in_words(value)
    return int(value) if value.is_integer() and abs(value) < LARGEST_WHOLE else value


@cache
def _speller() -> Any:
    import inflect  # Over a second to import.

    return inflect.engine()


@lru_cache(maxsize=100_000)
def number_in_words(number: float) -> str:
    """Spell out every digit, as in `minus twelve point zero five`. A number too large to name stays in digits."""
    if abs(number) >= LARGEST:
        return repr(number)
    words: str = _speller().number_to_words(np.format_float_positional(float(number) + 0.0, trim="-"), andword="")
    return words.replace(",", "")
