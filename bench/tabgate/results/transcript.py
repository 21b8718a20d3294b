"""Each test row's prompt and whole reply, packed so that text which the rows share is stored once.

It is a compressed JSON text for each batch of rows, one after the other. The first has the `start` that all prompts
share. Each has its further lines once, and a prompt is a list of those lines' numbers.
"""

import functools
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from tabgate.engines.batching import batches, collect_prompts, common_prefix
from tabgate.engines.interface import Prompt


def pack_transcript(prompts: Sequence[Prompt | None], replies: Sequence[str]) -> NDArray[np.uint8]:
    start = functools.reduce(common_prefix, (prompt.user for prompt in prompts if prompt))
    packed = bytearray()
    done = 0
    for batch in batches(prompts):
        part = _numbered(batch, len(start))
        part["replies"] = replies[done : done + len(batch)]
        if not done:
            part["start"] = start
        packed += zlib.compress(to_json(part), 1)
        done += len(batch)
    return np.frombuffer(packed, dtype=np.uint8)


def _numbered(prompts: Sequence[Prompt | None], shared: int) -> dict[str, Any]:
    lines: dict[str, int] = {}
    frames: dict[tuple[str, bool, str], int] = {}
    numbered: list[list[int]] = []
    for prompt in prompts:
        if prompt is None:
            numbered.append([])
            continue
        frame = frames.setdefault((prompt.system, prompt.chat, prompt.answer_start), len(frames))
        rest = prompt.user[shared:].split("\n")
        numbered.append([frame, *[lines.setdefault(line, len(lines)) for line in rest]])
    return {"lines": list(lines), "frames": list(frames), "prompts": numbered}


def unpack_transcript(packed: NDArray[np.uint8]) -> tuple[Sequence[Prompt | None], list[str]]:
    replies: list[str] = []

    def prompts() -> Iterator[Prompt | None]:
        start = ""
        for part in _parts(packed.tobytes()):
            start = part.get("start", start)
            replies.extend(part["replies"])
            for numbers in part["prompts"]:
                yield _prompt(part, start, *numbers) if numbers else None

    return collect_prompts(prompts()), replies


def exchanges_at(packed: NDArray[np.uint8], places: Sequence[int]) -> dict[int, tuple[Prompt, str]]:
    """Return the prompt and the reply at each of these positions, without unpacking any other prompt."""
    found = {}
    start, first = "", 0
    for part in _parts(packed.tobytes()):
        start = part.get("start", start)
        for place in places:
            within = place - first
            if 0 <= within < len(part["prompts"]) and part["prompts"][within]:
                found[place] = _prompt(part, start, *part["prompts"][within]), part["replies"][within]
        first += len(part["prompts"])
    return found


def _parts(packed: bytes) -> Iterator[dict[str, Any]]:
    while packed:
        stream = zlib.decompressobj()
        yield from_json(stream.decompress(packed))
        packed = stream.unused_data


def _prompt(part: dict[str, Any], start: str, frame: int, *numbers: int) -> Prompt:
    system, *form = part["frames"][frame]
    return Prompt(system, start + "\n".join(part["lines"][number] for number in numbers), *form)
