"""From a completion to a reply. A service shows only its likeliest tokens, so a label has to be one token."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tabgate.engines.calls import Price, Reply, Spot, bare

Json = Mapping[str, Any]

# OpenAI writes -9999 where it has no figure.
LOWEST_MEASURED = -9000.0
# Listed probabilities are rounded, so a remainder under this is noise.
SMALLEST_REMAINDER = 1e-6
# A token that only starts a label shows how the model spells that label, once it has this probability.
LIKELY_START = 0.01


class NoLogprobs(Exception):
    """A text came without the log-probabilities that were asked for."""


class UnscorableLabels(Exception):
    """The likeliest tokens cannot give these labels' probabilities. The message says why."""


def check_labels(labels: Sequence[str]) -> None:
    """Before anything is asked."""
    for label, other in itertools.permutations(labels, 2):
        if label.strip() == other.strip():
            raise UnscorableLabels(f"its tokens are read without their spacing, so {label!r} is {other!r} too")
        if other.strip().startswith(label.strip()):
            raise UnscorableLabels(f"that may not tell {label.strip()} from {other.strip()}")
    for label in labels:
        if len(label.split()) > 1 or bare(label) != label.strip():
            raise UnscorableLabels(f"{label.strip()!r} takes several")


def read_usage(completion: Json, price: Price | None) -> Reply:
    usage = completion.get("usage")
    figures = (
        {name: value for name, value in usage.items() if isinstance(value, int | float)}
        if isinstance(usage, dict)
        else {}
    )
    prompt, written = int(figures.get("prompt_tokens", 0)), int(figures.get("completion_tokens", 0))
    cost = figures.get("cost")
    if cost is None and price and prompt:
        cost = price.of(prompt, written)
    return Reply(
        prompt_tokens=prompt,
        completion_tokens=written,
        cost=None if cost is None else float(cost),
        provider=str(completion.get("provider") or ""),
        fingerprint=" ".join(str(completion[name]) for name in ("model", "system_fingerprint") if completion.get(name)),
    )


def read_completion(completion: Json, usage: Reply, labels: Sequence[str], generated: bool) -> Reply:
    choice = completion["choices"][0]
    text = str((choice["text"] if "message" not in choice else choice["message"].get("content")) or "")
    labels = [label.strip() for label in labels]
    cut = choice.get("finish_reason") == "length"
    steps = _steps(choice.get("logprobs") or {})
    if labels and text and not (steps and steps[0].get("top_logprobs")):
        raise NoLogprobs
    if generated:
        return replace(usage, text=text, truncated=cut, spots=_spots(text, steps, labels))
    if not steps:
        return replace(usage, truncated=cut)
    # The token that happened to be sampled is no part of the score.
    _check_starts(steps[0].get("top_logprobs") or [], labels)
    logprobs, censored = _label_logprobs(steps[0].get("top_logprobs") or [], labels)
    top = max(steps[0].get("top_logprobs") or [steps[0]], key=lambda entry: entry["logprob"])["token"]
    return replace(usage, text=text, logprobs=logprobs, censored=censored, top_token=top)


def _steps(logprobs: Json) -> list[Json]:
    """In a chat's form. The older endpoint has a list for each field."""
    if "tokens" not in logprobs:
        return list(logprobs.get("content") or [])
    tops = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
    steps: list[Json] = []
    for token, logprob, top in zip(logprobs["tokens"], logprobs["token_logprobs"], tops, strict=True):
        listed = [{"token": name, "logprob": value} for name, value in (top or {}).items()]
        steps.append({"token": token, "logprob": logprob, "top_logprobs": listed})
    return steps


def _check_starts(top: Sequence[Json], labels: Sequence[str]) -> None:
    listed = _measured(top)
    for label in labels:
        whole = [value for token, value in listed if token == label]
        for token, value in _starts(listed, label):
            if value > max([math.log(LIKELY_START), *whole]):
                raise UnscorableLabels(f"{label!r} takes several, of which the first is {token!r}")


def _starts(listed: Sequence[tuple[str, float]], label: str) -> list[tuple[str, float]]:
    return [(token, value) for token, value in listed if token and token != label and label.startswith(token)]


def _label_logprobs(
    top: Sequence[Json], labels: Sequence[str], sampled: Json | None = None
) -> tuple[tuple[float, ...], tuple[int, ...]]:
    """A label that is not listed is no likelier than the last one listed, nor than all that the list leaves over.

    If a token that starts it is listed, it may be as likely as that.
    """
    listed = _measured(top)
    last = min((value for _, value in listed), default=0.0)
    if sampled and all(entry["token"] != sampled["token"] for entry in top):
        listed += _measured([sampled])
    found = [[value for token, value in listed if token == label] for label in labels]
    if not any(found):
        return (), ()
    remainder = max(1 - sum(math.exp(value) for _, value in listed), SMALLEST_REMAINDER)
    bound = min(math.log(remainder), math.nextafter(last, -math.inf))
    logprobs = []
    for label, values in zip(labels, found, strict=True):
        if values:
            logprobs.append(float(np.logaddexp.reduce(values)) if len(values) > 1 else values[0])
        else:
            logprobs.append(max([bound, *(value for _, value in _starts(listed, label))]))
    return tuple(logprobs), tuple(number for number, values in enumerate(found) if not values)


def _measured(entries: Sequence[Json]) -> list[tuple[str, float]]:
    pairs = ((entry["token"], entry["logprob"]) for entry in entries)
    return [(bare(token), float(value)) for token, value in pairs if value is not None and value > LOWEST_MEASURED]


def _spots(text: str, steps: Sequence[Json], labels: Sequence[str]) -> tuple[Spot, ...]:
    # The tokens may also hold the reasoning before the text, and an end mark after it. A token may be half a letter.
    pieces = [bytes(step["bytes"]) if step.get("bytes") else step["token"].encode(errors="replace") for step in steps]
    whole = text.encode(errors="replace")
    core = text.strip().encode(errors="replace")
    found = b"".join(pieces).rfind(core)
    if found < 0 or not core:
        return ()

    def characters(count: int) -> int:
        return len(whole[: max(count, 0)].decode(errors="ignore"))

    spots = []
    start = whole.find(core) - found
    for step, piece in zip(steps, pieces, strict=True):
        if bare(step["token"]) in labels and -len(piece) < start < len(whole):
            logprobs, censored = _label_logprobs(step.get("top_logprobs") or [], labels, step)
            if logprobs:
                spots.append(Spot(characters(start), characters(start + len(piece)), logprobs, censored))
        start += len(piece)
    return tuple(spots)
