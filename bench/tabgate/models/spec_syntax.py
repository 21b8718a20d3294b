"""The syntax of `[NAME=]TARGET[,key=value...]`.

`--model` takes `[NAME=]TARGET[,key=value...]`. Values are Python literals, or else text. Commas inside brackets or
quotes do not split.

A model's default name is its target with the options that change results. Goldens go by that name, and two models
cannot share one in a run.
"""

import ast
import re
from dataclasses import dataclass
from typing import Any

from tabgate.errors import UsageError

PLAIN_WORDS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class ParsedSpec:
    name: str | None
    target: str
    options: dict[str, Any]


def parse_spec(text: str) -> ParsedSpec:
    """Split a spec into its name, its target and its options."""
    head, *items = _split(text)
    named = re.fullmatch(r"([^:=]*)=(.*)", head)
    name, target = (named[1].strip(), named[2].strip()) if named else (None, head)
    if not target or name == "":
        raise UsageError(f"the model {text!r} is not written as [NAME=]TARGET[,key=value...]")
    options: dict[str, Any] = {}
    for item in filter(None, items):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals or not key.isidentifier():
            raise UsageError(f"{item!r} in the model {head} is not key=value. For several models, repeat --model.")
        if key in options:
            raise UsageError(f"the model {head} sets {key} twice")
        options[key] = _value(value)
    return ParsedSpec(name, target, options)


def format_spec(target: str, options: dict[str, Any]) -> str:
    """Return the canonical text for a target and its options, which `parse_spec` reads back."""

    def written(value: object) -> str:
        bare = isinstance(value, str) and re.fullmatch(r"[\w./:@+-]+", value) and _value(value) == value
        return str(value) if bare else repr(value)

    return ",".join([target, *(f"{key}={written(value)}" for key, value in sorted(options.items()))])


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    parts = [""]
    depth = 0
    for token in re.findall(r"""(?<![\w/])(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|.""", text, flags=re.DOTALL):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    if depth:
        raise UsageError(f"the brackets in the model {text!r} do not match")
    return [part.strip() for part in parts]


def _value(text: str) -> Any:
    # As a string, `false` would be true.
    if text.lower() in PLAIN_WORDS and text != "none":
        return PLAIN_WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
