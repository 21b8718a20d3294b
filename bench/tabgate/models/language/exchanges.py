"""What is kept of a conversation. It grows by a few numbers and a compressed ending for each row."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tabgate.engines.calls import Prompt, Reply
from tabgate.engines.pages import (
    Pages,
    PromptPages,
    ReplyPages,
    digests_of,
    field_of,
    held_prompts,
    held_replies,
)

NOBODY = -1
# For a row that was never put to the model.
NOT_ASKED = Reply()
SAID_OF_THE_SERVICE = ("provider", "fingerprint", "adapted")
SPENT = np.dtype([("prompt", "S16"), ("read", "i4"), ("written", "i4"), ("cost", "f8"), ("seconds", "f8")])
UNREAD = np.dtype([("prompt", "S16"), ("unread", "?")])

T = TypeVar("T")


class Latest:
    """The latest prompt about each test row, and its reply."""

    def __init__(self) -> None:
        self._batches: dict[int, tuple[Sequence[Prompt], Sequence[Reply]]] = {}
        # For each row, the number of its batch and its place in that.
        self._found_at = np.empty((0, 2), dtype=np.int64)

    def add(self, about: Iterable[tuple[int, int]], prompts: Sequence[Prompt], replies: Sequence[Reply]) -> None:
        """`about` is as `Questions.about` gives it."""
        pairs = np.fromiter(about, dtype=(np.int64, 2))
        places, numbers = pairs[pairs[:, 0] >= 0].T
        if not len(places):
            return
        self._make_room(places.max() + 1)
        batch = max(self._batches, default=0) + 1
        replaced = set(np.unique(self._found_at[places, 0]).tolist()) - {NOBODY}
        self._found_at[places, 0] = batch
        self._found_at[places, 1] = numbers
        for earlier in replaced:
            if earlier not in self._found_at[:, 0]:
                del self._batches[earlier]
        if self._batches and not isinstance(prompts, Pages):
            # A method may ask about its rows in very many batches.
            self._batches[batch] = PromptPages(prompts), ReplyPages(replies)
        else:
            self._batches[batch] = _frozen(prompts), _frozen(replies)

    def _by_row(self, rows: int) -> Iterator[tuple[Prompt | None, Reply]]:
        self._make_room(rows)
        batches, numbers = self._found_at[:rows].T
        for batch, number in zip(batches.data, numbers.data, strict=True):
            if batch == NOBODY:
                yield None, NOT_ASKED
            else:
                prompts, replies = self._batches[batch]
                yield prompts[number], replies[number]

    def prompts(self, rows: int) -> Sequence[Prompt | None]:
        """Those of `_by_row`."""
        whole = self._whole_batch(rows)
        return whole[0] if whole else held_prompts(prompt for prompt, _ in self._by_row(rows))

    def replies(self, rows: int) -> Sequence[Reply]:
        """Those of `_by_row`."""
        whole = self._whole_batch(rows)
        return whole[1] if whole else held_replies(reply for _, reply in self._by_row(rows))

    def _whole_batch(self, rows: int) -> tuple[Sequence[Prompt], Sequence[Reply]] | None:
        """Usually the rows are one batch of pages as it stands, which then need not be packed a second time."""
        for batch, (prompts, replies) in self._batches.items():
            whole = isinstance(prompts, Pages) and len(prompts) == rows == len(self._found_at)
            if whole and (self._found_at[:, 0] == batch).all() and (self._found_at[:, 1] == np.arange(rows)).all():
                return prompts, replies
        return None

    def _make_room(self, rows: int) -> None:
        lacking = rows - len(self._found_at)
        if lacking > 0:
            self._found_at = np.concatenate([self._found_at, np.full((lacking, 2), NOBODY)])


def _frozen(items: Sequence[T]) -> Sequence[T]:
    """A protocol may go on to change its list."""
    return items if isinstance(items, Pages) else tuple(items)


class Spending:
    """Tokens, dollars and seconds. A prompt that several rows share was asked once, and is counted once."""

    def __init__(self) -> None:
        self.said: dict[str, set[str]] = {name: set() for name in SAID_OF_THE_SERVICE}
        self._spent: dict[Hashable, list[NDArray[np.void]]] = defaultdict(list)

    def add(self, way_of_asking: Hashable, prompts: Sequence[Prompt], replies: Sequence[Reply]) -> None:
        amounts = [field_of(replies, name) for name in ("prompt_tokens", "completion_tokens", "cost", "seconds")]
        entries = zip(digests_of(prompts), *amounts, strict=True)
        self._spent[way_of_asking].append(np.fromiter(entries, dtype=SPENT, count=len(prompts)))
        for name in SAID_OF_THE_SERVICE:
            self.said[name] |= set(field_of(replies, name)) - {""}

    def totals(self) -> tuple[dict[str, float], float]:
        """The usage, and the seconds."""
        spent = _distinct(self._spent.values(), SPENT)
        usage: dict[str, float] = {
            "prompt_tokens": int(spent["read"].sum()),
            "completion_tokens": int(spent["written"].sum()),
        }
        costs = spent["cost"][~np.isnan(spent["cost"])]
        if len(costs):
            usage["cost"] = math.fsum(costs)
        return usage, math.fsum(spent["seconds"])


class Unread:
    """Which replies gave no answer. As in `Spending`, a prompt that several rows share counts once."""

    def __init__(self) -> None:
        self._flags: dict[Hashable, list[NDArray[np.void]]] = defaultdict(list)

    def add(self, way_of_asking: Hashable, prompts: Sequence[Prompt], unread: NDArray[np.bool_]) -> None:
        entries = zip(digests_of(prompts), unread, strict=True)
        self._flags[way_of_asking].append(np.fromiter(entries, dtype=UNREAD, count=len(prompts)))

    def counts(self) -> tuple[int, int]:
        """Of the replies with no answer, and of all."""
        flags = _distinct(self._flags.values(), UNREAD)["unread"]
        return int(flags.sum()), len(flags)


def _distinct(ways_of_asking: Iterable[list[NDArray[np.void]]], dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """The first entry of each prompt, for each way of asking."""
    distinct = [np.empty(0, dtype=dtype)]
    for parts in ways_of_asking:
        entries = np.concatenate(parts)
        _, firsts = np.unique(entries["prompt"], return_index=True)
        distinct.append(entries[firsts])
    return np.concatenate(distinct)
