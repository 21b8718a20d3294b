"""Stores the server's raw completion with each cached reply, so a fixed parser can parse it again for free."""

import base64
import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic_core import from_json, to_json

from tabgate.core.hashing import short_digest
from tabgate.core.storage import DECODE_ERRORS
from tabgate.engines import interface, reasoning_tags
from tabgate.engines.api import completion_parsing
from tabgate.engines.api.completion_parsing import Json, NoLogprobs, UnscorableLabels, parse_completion
from tabgate.engines.interface import Reply

REFUSED = "[refused: "
# The fields of a reply that are parsed from the completion, with their defaults.
PARSED_FIELD_DEFAULTS = {
    name: getattr(Reply, name) for name in ("logprobs", "top_token", "censored", "text", "spots", "truncated")
}
# A tokenizer's own spelling of a space, a line break or a byte.
RAW_TOKEN = re.compile("[\u2581\u0120\u010a\u0109]|<0x")


@cache
def parser_version() -> str:
    """A digest of the code that parses a completion."""
    sources = [Path(str(module.__file__)).read_bytes() for module in (completion_parsing, reasoning_tags, interface)]
    return short_digest(b"".join(sources))[:8]


def with_completion(reply: Reply, completion: Json) -> Reply:
    packed = base64.b64encode(zlib.compress(to_json({"choices": completion["choices"][:1]}), 1)).decode()
    return replace(reply, source=f"{parser_version()}:{packed}")


def reparse(reply: Reply, labels: Sequence[str], generated: bool) -> Reply | None:
    """Parse a cached reply with the current code. Return None if the server has to be asked again."""
    if not reply.source:
        return None if _may_be_misparsed(reply, labels, generated) else reply
    version, _, packed = reply.source.partition(":")
    if version == parser_version():
        return reply
    try:
        completion = from_json(zlib.decompress(base64.b64decode(packed)))
        return parse_completion(completion, replace(reply, **PARSED_FIELD_DEFAULTS), labels, generated)
    except (*DECODE_ERRORS, LookupError, AttributeError, NoLogprobs, UnscorableLabels):
        return None


def _may_be_misparsed(reply: Reply, labels: Sequence[str], generated: bool) -> bool:
    """Whether a reply that release 0.1 cached without its completion shows a sign of that release's parsing bugs.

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
