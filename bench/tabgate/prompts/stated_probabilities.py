"""The prompt that asks a model to state each label's probability, and the reading of its reply."""

import json
import math
import re
from collections.abc import Sequence

from tabgate.engines.interface import Prompt
from tabgate.engines.reasoning_tags import split_off_reasoning

SYSTEM = "You estimate how likely each label is for a row of a table."
# Nobody who says 0 means "never". Without a floor, one such row would decide the log loss.
SMALLEST = 0.001
# Stated probabilities are rounded, so their sum may miss 1 by this much.
LARGEST_MISS = 0.05
OBJECT = re.compile(r"\{[^{}]*\}")
ENTRY = re.compile(r"""["']?([^"':,{}]+?)["']?\s*:\s*["']?(\d+\.?\d*(?:[eE]-?\d{1,2})?|\.\d+)\s*(%?)["']?\s*[,}]""")


def with_question(prompt: Prompt, labels: Sequence[str], system: str) -> Prompt:
    """End a row's prompt with the request for its probabilities."""
    form = ", ".join(f"{json.dumps(label, ensure_ascii=False)}: PROBABILITY" for label in labels)
    question = "How likely is each label for this last row? Reply with nothing but JSON of this form"
    return Prompt(system, f"{prompt.user}\n\n{question}, whose numbers add up to 1: {{{form}}}")


def reply_schema(labels: Sequence[str]) -> str:
    """Return the JSON Schema of a reply, for a server that has structured output."""
    properties = {label: {"type": "number"} for label in labels}
    return json.dumps({"type": "object", "properties": properties, "required": labels, "additionalProperties": False})


def parse_probabilities(text: str, labels: Sequence[str]) -> list[float] | None:
    """Return each label's log-probability. None if the reply states none, or two different sets, or a wrong sum.

    >>> [round(math.exp(each), 2) for each in parse_probabilities('Sure! {"Yes": "70%"}', ["No", "Yes"])]
    [0.3, 0.7]
    """
    _, answer = split_off_reasoning(text)
    readings = {_read_object(found, labels) for found in OBJECT.findall(answer)} - {()}
    if len(readings) != 1:
        return None
    (stated,) = readings
    scale = 100 if sum(stated) > 50 else 1
    if abs(sum(stated) / scale - 1) > LARGEST_MISS + 1e-9:
        return None
    floored = [max(each / scale, SMALLEST) for each in stated]
    return [math.log(each / sum(floored)) for each in floored]


def _read_object(text: str, labels: Sequence[str]) -> tuple[float, ...]:
    """Return the number of each label, or nothing unless the object gives each one. Of two, one implies the other."""
    entries = [(name.strip(), float(number) / (100 if percent else 1)) for name, number, percent in ENTRY.findall(text)]
    stated = [[number for name, number in entries if name == label] for label in labels]
    if len(labels) == 2 and len(entries) == text.count(":") == 1 and any(stated) and entries[0][1] <= 1:
        stated = [own or [1 - entries[0][1]] for own in stated]
    return tuple(own[0] for own in stated) if all(len(own) == 1 for own in stated) else ()
