"""Parses a service's JSON completion into a `Reply`: its text and its label log-probabilities.

A service lists only its likeliest tokens. Spellings of one label add up, such as `1` with and without a space, or a
tokenizer's own `▁1`. The sampled token counts too where a server lists only the other tokens, if it is likelier than
the last of them.

- A label that is not listed gets an upper bound: the last listed probability, or all that the list leaves over if that
  is less. The row is marked `censored` in `predictions.parquet`. Every interval, in the gate too, covers all
  that the bound allows.
- A row with no label listed is invalid.
- A service that gives no log-probabilities is asked to state its probabilities, as under the method `verbal`. One that
  stops giving them in the middle of a run stops the model. `logprobs=False` judges a model by its answers alone.
- A log-probability that is NaN or over zero stops the model.
- With more than ten classes, one token cannot tell `1` from `10`, so such a table needs `logprobs=False`.

Thinking that comes in a field or a part of its own is left out. If a finished reply has only such a field, up to three
words there are its answer, and anything longer is invalid.

Results record the provider of each row, the served model's fingerprint, tokens and cost. A case that several providers
served gets a warning.

Local weights score any labels whole. A service shows only the likeliest tokens at one place, so there a label has to be
one token, and tokens are read without their spacing. A case is skipped, with the reason, if a label has several words,
starts another label, differs from another only by a space, or turns out to be spelt in several tokens. `logprobs=False`
judges such a model by its written answers.

`chat = false` uses the service's `/completions` endpoint, which `vllm serve` has. OpenRouter may turn a plain text into
a chat, so it takes no such template.
"""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tabgate.engines.interface import LabelToken, Reply, strip_token
from tabgate.engines.reasoning_tags import strip_unclosed_reasoning_tag

Json = Mapping[str, Any]

# OpenAI writes -9999 where it has no figure.
LOWEST_MEASURED = -9000.0
# Listed probabilities are rounded, so a remainder under this is noise.
SMALLEST_REMAINDER = 1e-6
# If a token that only starts a label is this likely, the model spells that label in several tokens.
LIKELY_START = 0.01
# How far over zero a log-probability of a sure token may come out.
ROUNDING = 1e-3
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
MAX_ANSWER_WORDS = 3
# How SentencePiece and byte-level tokenizers spell a space, a line break and a tab.
RAW_SPACING = str.maketrans("\u2581\u0120\u010a\u0109", "  \n\t")
ASCII_BYTE = re.compile("<0x([0-7][0-9A-F])>")


class NoLogprobs(Exception):
    """The reply lacks the log-probabilities that were requested."""


class UnscorableLabels(Exception):
    """The likeliest tokens cannot give these labels' probabilities. The message says why."""


def check_labels(labels: Sequence[str]) -> None:
    """Refuse labels that one token cannot tell apart. This is checked before any request is sent."""
    for label, other in itertools.permutations(labels, 2):
        if label.strip() == other.strip():
            raise UnscorableLabels(f"its tokens are read without their spacing, so {label!r} is {other!r} too")
        if other.strip().startswith(label.strip()):
            raise UnscorableLabels(f"that may not tell {label.strip()} from {other.strip()}")
    for label in labels:
        if len(label.split()) > 1 or strip_token(label) != label.strip():
            raise UnscorableLabels(f"the label {label.strip()!r} is several tokens")


def parse_completion(completion: Json, usage: Reply, labels: Sequence[str], generated: bool) -> Reply:
    choice = completion["choices"][0]
    labels = [label.strip() for label in labels]
    cut = choice.get("finish_reason") == "length"
    text = _text(choice["message"], cut) if "message" in choice else str(choice["text"] or "")
    if _has_reasoning(choice.get("message", {}), text):
        usage = replace(usage, reasoned=True)
    steps = [_decoded(step) for step in _steps(choice.get("logprobs") or {})]
    if labels and text and not (steps and steps[0]["top_logprobs"]):
        raise NoLogprobs
    if generated:
        return replace(usage, text=text, truncated=cut, spots=_label_tokens(text, steps, labels))
    if not steps:
        return replace(usage, truncated=cut)
    likeliest = _top_tokens(steps[0])
    _check_label_prefixes(likeliest, labels)
    logprobs, censored = _label_logprobs(likeliest, labels)
    top = max(likeliest or [steps[0]], key=lambda entry: entry["logprob"])["token"]
    return replace(usage, text=text, logprobs=logprobs, censored=censored, top_token=top)


def _text(message: Json, cut: bool) -> str:
    """Return the model's answer, without any reasoning that came in a separate field."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(_text_of_part(part) for part in content)
    if not isinstance(content, str):
        raise TypeError("its content is not text")
    field = next((name for name in REASONING_FIELDS if message.get(name)), None)
    if cut or field is None:
        return content
    if content.strip():
        return strip_unclosed_reasoning_tag(content)
    # A server that never sees the reasoning end files the whole answer under reasoning. Accept only a short one.
    reasoning = str(message[field])
    return reasoning if len(reasoning.split()) <= MAX_ANSWER_WORDS else f"[all its text came in {field}]"


def _has_reasoning(message: Json, answer: str) -> bool:
    """Whether a field or a part of the message holds reasoning, and not just a misfiled `answer`."""
    fields = [str(message.get(name) or "").strip() for name in REASONING_FIELDS]
    parts = message["content"] if isinstance(message.get("content"), list) else []
    kinds = {part.get("type") for part in parts if isinstance(part, dict)}
    return any(text and text != answer.strip() for text in fields) or not kinds.isdisjoint(REASONING_FIELDS)


def _text_of_part(part: Json | str) -> str:
    if isinstance(part, str):
        return part
    return str(part["text"]) if part.get("type", "text") in ("text", "output_text") else ""


def _steps(logprobs: Json) -> list[Json]:
    """Return the per-token log-probabilities in the chat endpoint's format, converting that of `/completions`."""
    if "tokens" not in logprobs:
        return list(logprobs.get("content") or [])
    tops = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
    steps: list[Json] = []
    for token, logprob, top in zip(logprobs["tokens"], logprobs["token_logprobs"], tops, strict=True):
        listed = [{"token": name, "logprob": value} for name, value in (top or {}).items()]
        steps.append({"token": token, "logprob": logprob, "top_logprobs": listed})
    return steps


def _decoded(step: Json) -> Json:
    listed = [_decoded_entry(entry) for entry in step.get("top_logprobs") or []]
    return {**_decoded_entry(step), "top_logprobs": listed}


def _decoded_entry(entry: Json) -> Json:
    """Decode a token that is in the tokenizer's raw spelling, and validate its log-probability."""
    logprob = entry.get("logprob")
    if logprob is None:
        logprob = -math.inf
    if not logprob <= ROUNDING:
        raise ValueError(f"{logprob} is not a valid log-probability")
    logprob = min(logprob, 0.0)
    written = entry["token"]
    token = written.translate(RAW_SPACING)
    if token.startswith("<0x"):
        token = ASCII_BYTE.sub(lambda byte: chr(int(byte[1], 16)), token)
    return {"token": token, "logprob": logprob, "bytes": entry.get("bytes") if token == written else None}


def _top_tokens(step: Json) -> list[Json]:
    """Return the top tokens of one step. Some servers leave the sampled token out of that list.

    It is added if it is likelier than the last one listed. Otherwise it was sampled by chance, and is ignored.
    """
    listed: list[Json] = step["top_logprobs"]
    if any(entry["token"] == step["token"] for entry in listed):
        return listed
    rivals = [value for _, value in _token_logprobs(listed)]
    return [*listed, step] if step["logprob"] > min(rivals, default=LOWEST_MEASURED) else listed


def _check_label_prefixes(top: Sequence[Json], labels: Sequence[str]) -> None:
    listed = _token_logprobs(top)
    for label in labels:
        whole = [value for token, value in listed if token == label]
        for token, value in _label_prefixes(listed, label):
            if value > max([math.log(LIKELY_START), *whole]):
                raise UnscorableLabels(f"{label!r} is several tokens, of which the first is {token!r}")


def _label_prefixes(listed: Sequence[tuple[str, float]], label: str) -> list[tuple[str, float]]:
    return [(token, value) for token, value in listed if token and token != label and label.startswith(token)]


def _label_logprobs(
    top: Sequence[Json], labels: Sequence[str], sampled: Json | None = None
) -> tuple[tuple[float, ...], tuple[int, ...]]:
    """Return each label's log-probability, and the indices of the labels for which it is only an upper bound.

    An unlisted label is no likelier than the last listed token, or than the probability that the list leaves over. If a
    token that starts the label is listed, the label may be as likely as that token.
    """
    listed = _token_logprobs(top)
    last = min((value for _, value in listed), default=0.0)
    if sampled and all(entry["token"] != sampled["token"] for entry in top):
        listed += _token_logprobs([sampled])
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
            logprobs.append(max([bound, *(value for _, value in _label_prefixes(listed, label))]))
    return tuple(logprobs), tuple(number for number, values in enumerate(found) if not values)


def _token_logprobs(entries: Sequence[Json]) -> list[tuple[str, float]]:
    pairs = ((entry["token"], entry["logprob"]) for entry in entries)
    return [(strip_token(token), float(value)) for token, value in pairs if value > LOWEST_MEASURED]


def _label_tokens(text: str, steps: Sequence[Json], labels: Sequence[str]) -> tuple[LabelToken, ...]:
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
        if strip_token(step["token"]) in labels and -len(piece) < start < len(whole):
            logprobs, censored = _label_logprobs(step.get("top_logprobs") or [], labels, step)
            if logprobs:
                spots.append(LabelToken(characters(start), characters(start + len(piece)), logprobs, censored))
        start += len(piece)
    return tuple(spots)
