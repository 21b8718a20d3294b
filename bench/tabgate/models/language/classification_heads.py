"""Matches the outputs of a classification head to a table's classes, by name.

The model gets the prompt as plain text. Its labels, in `id2label`, are matched by name to the template's `labels`, the
values in the table, or the classes' meanings. Letter case plays no part, and `positive`, `yes`, `true` and `1` are one
name.

- If its labels match no class, the case is skipped with the reason. List them, in the order of the classes, as a
  template's `labels`.
- `LABEL_0`, `LABEL_1` and so on match classes that are written as those numbers. For named classes they could stand
  either way round, so list them as a template's `labels`.
- With only one label, it is a regression.

An adapter for `SEQ_CLS` brings its own head. A `config.json` beside it may name the labels.
"""

from collections.abc import Sequence

from tabgate.data.raw_table import name_key, quote_names
from tabgate.data.targets import NO, YES
from tabgate.errors import CannotRun
from tabgate.models.predictions import Problem
from tabgate.prompts.templates import BUILT_IN, TEMPLATES

DEFAULT_PROMPT = "it gets tabgate's default prompt; give it a template with the wording that its head was trained on"


def match_head(name: str, outputs: Sequence[str], problem: Problem) -> tuple[tuple[str, ...], dict[str, str]]:
    """Return the head's output for each class, and any note for the user. A regression needs a single output."""
    said = {"note head prompt": DEFAULT_PROMPT} if problem.template in BUILT_IN else {}
    classes = problem.description.classes
    gives = f"the classification head of {name} gives {quote_names(outputs)}"
    if len(outputs) != (len(classes) or 1):
        needed = f"{len(classes)} classes" if classes else "a number as its target"
        raise CannotRun(f"{gives}, and this table has {needed}")
    if not classes:
        return (), said
    for names in _ways_to_name(problem):
        found = [[output for output in outputs if _plain(output) in map(_plain, own)] for own in names]
        if all(len(each) == 1 for each in found) and len({each[0] for each in found}) == len(classes):
            return tuple(each[0] for each in found), said

    shown = [problem.description.names.get(meaning, meaning) for meaning in classes]
    remedy = "list them in the order of the classes as a template's labels"
    raise CannotRun(f"{gives}, and this table has {quote_names(shown)}; {remedy}")


def _ways_to_name(problem: Problem) -> list[list[Sequence[str]]]:
    """Return the candidate namings of the classes: the template's labels first, then the table's own values."""
    description = problem.description
    labels = TEMPLATES[problem.template].labels
    ways: list[list[Sequence[str]]] = [[[word] for word in labels]] if isinstance(labels, tuple) else []
    ways.append([[*own, *(f"LABEL_{name}" for name in own if name.isdecimal())] for own in problem.source.spellings])
    ways.append(list(problem.source.spellings))
    ways.append([[meaning, description.names.get(meaning, meaning)] for meaning in description.classes])
    ways = [way for way in ways if len(way) == len(description.classes)]
    # Yes, true and 1 are one answer.
    alike = [[_with_synonyms(names) for names in way] for way in ways if len(way) == 2]
    return [*ways, *alike]


def _with_synonyms(names: Sequence[str]) -> Sequence[str]:
    for words in (YES, NO):
        if all(name_key(name) in words for name in names):
            return list(words)
    return names


def _plain(name: str) -> str:
    return name_key(name.replace("_", " "))
