"""A compact log of a conversation: each row's last prompt and reply, the usage, and the unreadable replies."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tabgate.engines.batching import (
    CompressedList,
    CompressedPrompts,
    CompressedReplies,
    collect_prompts,
    collect_replies,
    prompt_digests,
    reply_field,
)
from tabgate.engines.interface import Prompt, Reply

NO_BATCH = -1
# For a row that was never put to the model.
NOT_ASKED = Reply()
SERVICE_FIELDS = ("provider", "fingerprint", "adapted")
USAGE_DTYPE = np.dtype([("prompt", "S16"), ("read", "i4"), ("written", "i4"), ("cost", "f8"), ("seconds", "f8")])
INVALID_DTYPE = np.dtype([("prompt", "S16"), ("unread", "?")])

T = TypeVar("T")


class LastExchanges:
    """The latest prompt about each test row, and its reply."""

    def __init__(self) -> None:
        self._batches: dict[int, tuple[Sequence[Prompt], Sequence[Reply]]] = {}
        # For each row, the number of its batch and its place in that.
        self._found_at = np.empty((0, 2), dtype=np.int64)

    def add(self, about: Iterable[tuple[int, int]], prompts: Sequence[Prompt], replies: Sequence[Reply]) -> None:
        """Record a batch. `about` has (test row, prompt index) pairs, from `Questions.about`."""
        pairs = np.fromiter(about, dtype=(np.int64, 2))
        places, numbers = pairs[pairs[:, 0] >= 0].T
        if not len(places):
            return
        self._make_room(places.max() + 1)
        batch = max(self._batches, default=0) + 1
        replaced = set(np.unique(self._found_at[places, 0]).tolist()) - {NO_BATCH}
        self._found_at[places, 0] = batch
        self._found_at[places, 1] = numbers
        for earlier in replaced:
            if earlier not in self._found_at[:, 0]:
                del self._batches[earlier]
        if self._batches and not isinstance(prompts, CompressedList):
            # A method may ask about its rows in very many batches.
            self._batches[batch] = CompressedPrompts(prompts), CompressedReplies(replies)
        else:
            self._batches[batch] = _frozen(prompts), _frozen(replies)

    def _by_row(self, rows: int) -> Iterator[tuple[Prompt | None, Reply]]:
        self._make_room(rows)
        batches, numbers = self._found_at[:rows].T
        for batch, number in zip(batches.data, numbers.data, strict=True):
            if batch == NO_BATCH:
                yield None, NOT_ASKED
            else:
                prompts, replies = self._batches[batch]
                yield prompts[number], replies[number]

    def prompts(self, rows: int) -> Sequence[Prompt | None]:
        """Return each row's last prompt, or None if it had none."""
        whole = self._whole_batch(rows)
        return whole[0] if whole else collect_prompts(prompt for prompt, _ in self._by_row(rows))

    def replies(self, rows: int) -> Sequence[Reply]:
        """Return each row's last reply."""
        whole = self._whole_batch(rows)
        return whole[1] if whole else collect_replies(reply for _, reply in self._by_row(rows))

    def _whole_batch(self, rows: int) -> tuple[Sequence[Prompt], Sequence[Reply]] | None:
        """Return the one compressed batch that covers all rows in order, if any. It then needs no recompressing."""
        for batch, (prompts, replies) in self._batches.items():
            whole = isinstance(prompts, CompressedList) and len(prompts) == rows == len(self._found_at)
            if whole and (self._found_at[:, 0] == batch).all() and (self._found_at[:, 1] == np.arange(rows)).all():
                return prompts, replies
        return None

    def _make_room(self, rows: int) -> None:
        lacking = rows - len(self._found_at)
        if lacking > 0:
            self._found_at = np.concatenate([self._found_at, np.full((lacking, 2), NO_BATCH)])


def _frozen(items: Sequence[T]) -> Sequence[T]:
    """Return an immutable copy, since a protocol may change its list later."""
    return items if isinstance(items, CompressedList) else tuple(items)


class UsageLog:
    """Tokens, dollars and seconds. A prompt that several rows share was asked once, and is counted once."""

    def __init__(self) -> None:
        self.said: dict[str, set[str]] = {name: set() for name in SERVICE_FIELDS}
        self._spent: dict[Hashable, list[NDArray[np.void]]] = defaultdict(list)

    def add(self, way_of_asking: Hashable, prompts: Sequence[Prompt], replies: Sequence[Reply]) -> None:
        amounts = [reply_field(replies, name) for name in ("prompt_tokens", "completion_tokens", "cost", "seconds")]
        entries = zip(prompt_digests(prompts), *amounts, strict=True)
        self._spent[way_of_asking].append(np.fromiter(entries, dtype=USAGE_DTYPE, count=len(prompts)))
        for name in SERVICE_FIELDS:
            self.said[name] |= set(reply_field(replies, name)) - {""}

    def totals(self) -> tuple[dict[str, float], float]:
        """The usage, and the seconds."""
        spent = _distinct(self._spent.values(), USAGE_DTYPE)
        usage: dict[str, float] = {
            "prompt_tokens": int(spent["read"].sum()),
            "completion_tokens": int(spent["written"].sum()),
        }
        costs = spent["cost"][~np.isnan(spent["cost"])]
        if len(costs):
            usage["cost"] = math.fsum(costs)
        return usage, math.fsum(spent["seconds"])


class InvalidReplyLog:
    """Records which replies gave no answer. A prompt that several rows share counts once."""

    def __init__(self) -> None:
        self._flags: dict[Hashable, list[NDArray[np.void]]] = defaultdict(list)

    def add(self, way_of_asking: Hashable, prompts: Sequence[Prompt], unread: NDArray[np.bool_]) -> None:
        entries = zip(prompt_digests(prompts), unread, strict=True)
        self._flags[way_of_asking].append(np.fromiter(entries, dtype=INVALID_DTYPE, count=len(prompts)))

    def counts(self) -> tuple[int, int]:
        """Return the number of replies with no answer, and the number of all replies."""
        flags = _distinct(self._flags.values(), INVALID_DTYPE)["unread"]
        return int(flags.sum()), len(flags)


def _distinct(ways_of_asking: Iterable[list[NDArray[np.void]]], dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """The first entry of each prompt, for each way of asking."""
    distinct = [np.empty(0, dtype=dtype)]
    for parts in ways_of_asking:
        entries = np.concatenate(parts)
        _, firsts = np.unique(entries["prompt"], return_index=True)
        distinct.append(entries[firsts])
    return np.concatenate(distinct)
