"""The cache keeps what a server said beside what was read from it, so that a mended reader needs no new request."""

import base64
import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic_core import from_json, to_json

from tabgate.core.storage import DAMAGE, short_digest
from tabgate.engines import calls, thoughts
from tabgate.engines.api import completions
from tabgate.engines.api.completions import Json, NoLogprobs, UnscorableLabels, read_completion
from tabgate.engines.calls import Reply

REFUSED = "[refused: "
# What was read from the completion, as against its usage and its time.
UNREAD = {name: getattr(Reply, name) for name in ("logprobs", "top_token", "censored", "text", "spots", "truncated")}
# A tokenizer's own spelling of a space, a line break or a byte.
RAW_TOKEN = re.compile("[\u2581\u0120\u010a\u0109]|<0x")


@cache
def reader_version() -> str:
    """Any edit of the code that reads a completion changes it."""
    sources = [Path(str(module.__file__)).read_bytes() for module in (completions, thoughts, calls)]
    return short_digest(b"".join(sources))[:8]


def with_completion(reply: Reply, completion: Json) -> Reply:
    packed = base64.b64encode(zlib.compress(to_json({"choices": completion["choices"][:1]}), 1)).decode()
    return replace(reply, source=f"{reader_version()}:{packed}")


def reread(reply: Reply, labels: Sequence[str], generated: bool) -> Reply | None:
    """A cached reply as today's reader has it, or None if the server has to be asked again."""
    if not reply.source:
        return None if _may_be_misread(reply, labels, generated) else reply
    version, _, packed = reply.source.partition(":")
    if version == reader_version():
        return reply
    try:
        completion = from_json(zlib.decompress(base64.b64decode(packed)))
        return read_completion(completion, replace(reply, **UNREAD), labels, generated)
    except (*DAMAGE, LookupError, AttributeError, NoLogprobs, UnscorableLabels):
        return None


def _may_be_misread(reply: Reply, labels: Sequence[str], generated: bool) -> bool:
    """Of a reply that was stored without its completion.

    The first reader missed labels in a tokenizer's own spelling and a sampled token that was not listed, took any
    number for a log-probability, and knew of no text in parts or beside a field of reasoning. Each leaves a trace.
    """
    if reply.text.startswith(REFUSED):
        return False
    if generated:
        text = reply.text.strip()
        is_odd = not text or text.startswith(("[{", "['")) or ("<think>" in text and "</think>" not in text)
        readings = [(spot.logprobs, spot.censored) for spot in reply.spots]
        if is_odd or (labels and not readings):
            return True
    else:
        readings = [(reply.logprobs, reply.censored)]
    is_whole = all(own and not censored and all(-math.inf < each <= 0 for each in own) for own, censored in readings)
    return not is_whole or bool(RAW_TOKEN.search(reply.top_token))
