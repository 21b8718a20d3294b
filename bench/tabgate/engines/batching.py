"""Cuts many prompts into batches, and keeps long lists of prompts and replies compressed in memory.

A list that takes a few megabytes stays a plain list, so a usual case pays nothing for this.
"""

import itertools
import os
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from tabgate.engines.interface import Prompt, Reply

# The limits of a batch. Its prompts share a prefix tree, so much smaller ones would cost time.
MAX_BATCH_PROMPTS, MAX_BATCH_CHARACTERS = 4096, 2**24
# Compressing is a large part of a cached case's time, so it starts only above this many prompts or replies.
MOST_UNCOMPRESSED = 16_384
PAGE_SIZE = 256
REPLY_FIELDS = tuple(vars(Reply()))

T = TypeVar("T")
P = TypeVar("P", Prompt, Prompt | None)


def batches(prompts: Iterable[P], most_characters: int | None = None) -> Iterator[list[P]]:
    batch: list[P] = []
    characters = 0
    for prompt in prompts:
        if len(batch) == MAX_BATCH_PROMPTS or characters >= (most_characters or MAX_BATCH_CHARACTERS):
            yield batch
            batch = []
            characters = 0
        batch.append(prompt)
        characters += len(prompt.system) + len(prompt.user) if prompt else 0
    if batch:
        yield batch


def compress_if_long(items: Iterable[T], paged: Callable[[Iterable[T]], Sequence[T]]) -> Sequence[T]:
    """Return the items as a list or, if they are many, as `paged(items)`."""
    items = iter(items)
    first = list(itertools.islice(items, MOST_UNCOMPRESSED + 1))
    return first if len(first) <= MOST_UNCOMPRESSED else paged(itertools.chain(first, items))


def collect_replies(replies: Iterable[Reply]) -> Sequence[Reply]:
    return compress_if_long(replies, CompressedReplies)


def collect_prompts(prompts: Iterable[P]) -> Sequence[P]:
    """Return the prompts as a list or, if they are many or have more text than a batch, as `CompressedPrompts`."""
    prompts = iter(prompts)
    first: list[P] = []
    characters = 0
    for prompt in prompts:
        if len(first) == MOST_UNCOMPRESSED or characters >= MAX_BATCH_CHARACTERS:
            return CompressedPrompts(itertools.chain(first, [prompt], prompts))
        first.append(prompt)
        characters += len(prompt.system) + len(prompt.user) if prompt else 0
    return first


def reply_field(replies: Sequence[Reply], name: str) -> Iterator[Any]:
    """Yield one field of each reply. For compressed replies, this is far quicker than reading them whole."""
    return replies.field(name) if isinstance(replies, CompressedReplies) else map(attrgetter(name), replies)


def prompt_digests(prompts: Sequence[Prompt | None]) -> Iterator[bytes]:
    """Yield each prompt's digest, or empty bytes where there is no prompt."""
    if isinstance(prompts, CompressedPrompts):
        return prompts.digests()
    return (prompt.digest if prompt else b"" for prompt in prompts)


class CompressedList(Sequence[T]):
    """A read-only list that is pickled and compressed in pages. It is quick to read in order, and stays in memory."""

    def __init__(self, items: Iterable[T]) -> None:
        self._pages: list[Any] = []
        self._length = 0
        self._open: tuple[int, list[Any]] = (-1, [])
        entries = map(self._entry, items)
        while page := list(itertools.islice(entries, PAGE_SIZE)):
            self._pages.append(self._to_store(page))
            self._length += len(page)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        for number in range(len(self._pages)):
            yield from map(self._item, self._page(number))

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(self._length)[place]]
        number, within = divmod(range(self._length)[place], PAGE_SIZE)
        return self._item(self._page(number)[within])

    def _page(self, number: int) -> list[Any]:
        opened, page = self._open
        if opened != number:
            page = self._from_stored(self._pages[number])
            self._open = number, page
        return page

    def _entry(self, item: Any) -> Any:
        return item

    def _item(self, entry: Any) -> Any:
        return entry

    def _to_store(self, page: list[Any]) -> Any:
        return _packed(page)

    def _from_stored(self, stored: Any) -> list[Any]:
        return list(_unpacked(stored))


class CompressedReplies(CompressedList[Reply]):
    """Compressed replies. Each field is compressed apart, so one can be read without the others."""

    def field(self, name: str) -> Iterator[Any]:
        for page in self._pages:
            yield from _unpacked(page[name])

    def _to_store(self, page: list[Reply]) -> dict[str, bytes]:
        return {name: _packed(list(reply_field(page, name))) for name in REPLY_FIELDS}

    def _from_stored(self, stored: dict[str, bytes]) -> list[Reply]:
        fields = [_unpacked(stored[name]) for name in REPLY_FIELDS]
        return list(map(Reply, *fields))


class CompressedPrompts(CompressedList[P]):
    """Compressed prompts. The prefix that they share with the first prompt is stored once."""

    _first = ""
    # The prefix that all prompts so far share.
    _start = ""

    def digests(self) -> Iterator[bytes]:
        for number in range(len(self._pages)):
            yield from (entry[-1] if entry else b"" for entry in self._page(number))

    def _entry(self, prompt: Prompt | None) -> Any:
        if prompt is None:
            return None
        if not self._first:
            self._first = self._start = prompt.user
        self._start = common_prefix(self._start, prompt.user)
        shared = len(self._start)
        return prompt.system, shared, prompt.user[shared:], prompt.chat, prompt.answer_start, prompt.digest

    def _item(self, entry: Any) -> Prompt | None:
        if entry is None:
            return None
        system, shared, rest, chat, answer_start, digest = entry
        prompt = Prompt(system, self._first[:shared] + rest, chat, answer_start)
        vars(prompt)["digest"] = digest
        return prompt


def _packed(items: list[Any]) -> bytes:
    return zlib.compress(pickle.dumps(items), 1)


def _unpacked(page: bytes) -> Any:
    return pickle.loads(zlib.decompress(page))


def common_prefix(first: str, second: str) -> str:
    if second.startswith(first):  # The usual case, and far quicker.
        return first
    return os.path.commonprefix([first, second])  # noqa: RUF071
