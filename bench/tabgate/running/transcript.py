"""Each test row's prompt and whole reply, packed so that text which the rows share is stored once."""

import bisect
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from tabgate.engines.calls import Prompt


def pack_transcript(prompts: Sequence[Prompt | None], replies: Sequence[str]) -> NDArray[np.uint8]:
    """The start that all prompts share, then each further line once. A prompt is a list of those lines' numbers."""
    start = _shared_start([prompt.user for prompt in prompts if prompt])
    lines: dict[str, int] = {}
    frames: dict[tuple[str, bool], int] = {}
    numbered: list[list[int]] = []
    for prompt in prompts:
        if prompt is None:
            numbered.append([])
            continue
        frame = frames.setdefault((prompt.system, prompt.chat), len(frames))
        rest = prompt.user[len(start) :].split("\n")
        numbered.append([frame, *[lines.setdefault(line, len(lines)) for line in rest]])
    whole = {"start": start, "lines": list(lines), "frames": list(frames), "prompts": numbered, "replies": replies}
    return np.frombuffer(zlib.compress(to_json(whole), 1), dtype=np.uint8)


def unpack_transcript(packed: NDArray[np.uint8]) -> tuple[list[Prompt | None], list[str]]:
    whole = from_json(zlib.decompress(packed.tobytes()))

    def prompt(frame: int, *numbers: int) -> Prompt:
        system, chat = whole["frames"][frame]
        return Prompt(system, whole["start"] + "\n".join(whole["lines"][number] for number in numbers), chat)

    return [prompt(*numbers) if numbers else None for numbers in whole["prompts"]], whole["replies"]


def _shared_start(texts: Sequence[str]) -> str:
    """What the first and the last in the alphabet share, all of them do."""
    first, last = min(texts), max(texts)
    length = bisect.bisect(range(len(first)), False, key=lambda place: not last.startswith(first[: place + 1]))
    return first[:length]
