"""Prompts that hold all the examples and many test rows in one user turn, and the readers of their replies."""

import csv
import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from tabgate.core.expressions import FUNCTIONS
from tabgate.data.splits import Rows
from tabgate.data.table import Description
from tabgate.engines.calls import Prompt
from tabgate.prompts.layout import class_labels, label_meanings, table_cells

Form = Literal["array", "lines", "explained", "rule"]

RULE_FIELDS = (
    '"explanation": "your rule, in words", "rule_expression": "your rule, as one NumPy expression that gives the label"'
)
RULE_LIMITS = "The expression may use {names}, numbers, arithmetic, comparisons, &, |, ^, ~, np.pi and: {functions}."
REQUESTS: dict[Form, str] = {
    "array": "Find how the label depends on the features, and label the {count} test rows. Your last line must be "
    "PREDICTIONS: followed by the {count} labels in the rows' order, between square brackets and separated by commas.",
    "lines": "Label the {count} test points. Reply with one line for each: its index, a space, and its label.",
    "explained": "Label the {count} test rows, and state the rule that you used. Reply with one JSON object: "
    '{{"predictions": [the {count} labels in the rows\' order], ' + RULE_FIELDS + "}}. " + RULE_LIMITS,
    "rule": "State the rule by which you would label further rows. Reply with one JSON object: "
    "{{" + RULE_FIELDS + "}}. " + RULE_LIMITS,
}
ARRAY = re.compile(r"(?:PREDICTIONS[\s*_`:=]{0,20}+|\A[\s`]*+(?:json\s*+)?)\[([^\[\]]*+)\]", re.IGNORECASE)
LINE = re.compile(r"^[ \t]*+([0-9]{1,6})[ \t:,|]++([0-9]{1,6})[ \t\r]*+$", re.MULTILINE)
MOST_BRACES = 200


@dataclass(frozen=True)
class Reading:
    labels: Sequence[int] = ()
    explanation: str = ""
    rule: str = ""


def table_prompt(description: Description, examples: Rows, test: pd.DataFrame, task_text: str, form: Form) -> Prompt:
    """With `task_text=plain`, the columns have numbers for names. Those of a rule are always x0, x1, ..."""
    names = list(examples.features.columns)
    variables = [f"x{place}" for place in range(len(names))]
    shown = variables if form in ("explained", "rule") else range(len(names)) if task_text == "plain" else names
    titles = dict(zip(names, shown, strict=True))

    def features(frame: pd.DataFrame) -> list[list[Any]]:
        return [[titles[name] for name in frame.columns], *table_cells(frame, description)]

    train = features(examples.features)
    labels = ["label", *examples.target.tolist()]
    if form == "lines":
        documents = {
            "Labelled points": [[*row, label] for row, label in zip(train, labels, strict=True)],
            "Test points": [[at, *row] for at, row in zip(["index", *range(len(test))], features(test), strict=True)],
        }
    else:
        documents = {"Training features": train, "Training labels": [[label] for label in labels]}
        documents |= {} if form == "rule" else {"Test features": features(test)}
    *others, last = class_labels(description)
    functions = ", ".join(f"np.{name}" for name in FUNCTIONS if name not in ("min", "max"))
    request = REQUESTS[form].format(count=len(test), names=", ".join(variables), functions=functions)
    parts = [
        "" if task_text == "plain" else label_meanings(description, task_text),
        *(f"{title} (CSV):\n{_csv(rows)}" for title, rows in documents.items()),
        f"A label is one of {', '.join(others)} or {last}. {request}",
    ]
    return Prompt("", "\n\n".join(filter(None, parts)))


def _csv(rows: Sequence[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().removesuffix("\n")


def read_reply(text: str, form: Form, count: int, classes: int) -> Reading | None:
    """None unless it gives one of the labels for each test row. Of several answers, the last counts."""
    text = text.rpartition("</think>")[2]
    if "<think>" in text:
        return None
    stated: dict[str, Any] = {}
    if form == "array":
        arrays = ARRAY.findall(text)
        given = re.findall(r"[^\s,\"']+", arrays[-1]) if arrays else []
    elif form == "lines":
        by_index = {int(index): label for index, label in LINE.findall(text)}
        given = [by_index.get(index) for index in range(len(by_index))]
    else:
        stated = _last_object(text, "predictions" if form == "explained" else "rule_expression")
        given = stated["predictions"] if isinstance(stated.get("predictions"), list) else []
    explanation, rule = _text(stated.get("explanation")), _text(stated.get("rule_expression"))
    if form == "rule":
        return Reading((), explanation, rule) if rule else None
    known = {spelling: label for label in range(classes) for spelling in (str(label), f"{label}.0")}
    if len(given) != count or not all(str(label) in known for label in given):
        return None
    return Reading([known[str(label)] for label in given], explanation, rule)


def _text(value: object) -> str:
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _last_object(text: str, key: str) -> dict[str, Any]:
    for brace in reversed(list(re.finditer(r'\{\s*+"', text))[-MOST_BRACES:]):
        with suppress(ValueError, RecursionError):
            found, _ = json.JSONDecoder(strict=False).raw_decode(text, brace.start())
            if key in found:
                return dict(found)
    return {}
