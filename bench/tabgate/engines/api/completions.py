"""From a chat completion to a reply."""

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


class NoLogprobs(Exception):
    """A text came without the log-probabilities that were asked for."""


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
    text = str(choice["message"].get("content") or "")
    cut = choice.get("finish_reason") == "length"
    steps = (choice.get("logprobs") or {}).get("content") or []
    if labels and text and not (steps and steps[0].get("top_logprobs")):
        raise NoLogprobs
    if generated:
        return replace(usage, text=text, truncated=cut, spots=_spots(text, steps, labels))
    if not steps:
        return replace(usage, truncated=cut)
    # The token that happened to be sampled is no part of the score.
    logprobs, censored = _label_logprobs(steps[0].get("top_logprobs") or [], labels)
    top = max(steps[0].get("top_logprobs") or [steps[0]], key=lambda entry: entry["logprob"])["token"]
    return replace(usage, text=text, logprobs=logprobs, censored=censored, top_token=top)


def _label_logprobs(
    top: Sequence[Json], labels: Sequence[str], sampled: Json | None = None
) -> tuple[tuple[float, ...], tuple[int, ...]]:
    """A label that is not listed is no likelier than the last one listed, nor than all that the list leaves over."""
    listed = _measured(top)
    last = min((value for _, value in listed), default=0.0)
    if sampled and all(entry["token"] != sampled["token"] for entry in top):
        listed += _measured([sampled])
    found = [[value for token, value in listed if token == label] for label in labels]
    if not any(found):
        return (), ()
    remainder = max(1 - sum(math.exp(value) for _, value in listed), SMALLEST_REMAINDER)
    bound = min(math.log(remainder), math.nextafter(last, -math.inf))
    logprobs = tuple(
        float(np.logaddexp.reduce(values)) if len(values) > 1 else values[0] if values else bound for values in found
    )
    return logprobs, tuple(number for number, values in enumerate(found) if not values)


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
