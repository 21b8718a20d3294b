"""The prompts and replies of very many rows. They are worked on in batches, and held compressed in between.

Up to one batch stays a plain list, so a usual case pays nothing for this.
"""

import bisect
import itertools
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from tabgate.engines.calls import Prompt, Reply

# The limits of a batch. Its prompts share a prefix tree, so much smaller ones would cost time.
MOST_PROMPTS, MOST_CHARACTERS = 4096, 2**24
ITEMS_IN_A_PAGE = 256
FIELDS_OF_A_REPLY = tuple(vars(Reply()))

T = TypeVar("T")
P = TypeVar("P", Prompt, Prompt | None)


def batches(prompts: Iterable[P], most_characters: int | None = None) -> Iterator[list[P]]:
    batch: list[P] = []
    characters = 0
    for prompt in prompts:
        if len(batch) == MOST_PROMPTS or characters >= (most_characters or MOST_CHARACTERS):
            yield batch
            batch = []
            characters = 0
        batch.append(prompt)
        characters += len(prompt.system) + len(prompt.user) if prompt else 0
    if batch:
        yield batch


def held(items: Iterable[T], paged: Callable[[Iterable[T]], Sequence[T]]) -> Sequence[T]:
    """A list, or that kind of pages if there are many."""
    items = iter(items)
    first = list(itertools.islice(items, MOST_PROMPTS + 1))
    return first if len(first) <= MOST_PROMPTS else paged(itertools.chain(first, items))


def held_replies(replies: Iterable[Reply]) -> Sequence[Reply]:
    return held(replies, ReplyPages)


def held_prompts(prompts: Iterable[P]) -> Sequence[P]:
    """A list, or `PromptPages` if they are more than a batch."""
    later = batches(prompts)
    first = next(later, [])
    second = next(later, [])
    if not second:
        return first
    return PromptPages(itertools.chain(first, second, itertools.chain.from_iterable(later)))


def field_of(replies: Sequence[Reply], name: str) -> Iterator[Any]:
    """One field of each reply. From pages, that is far quicker than reading the replies whole."""
    return replies.field(name) if isinstance(replies, ReplyPages) else map(attrgetter(name), replies)


def digests_of(prompts: Sequence[Prompt | None]) -> Iterator[bytes]:
    """Empty where there is no prompt."""
    if isinstance(prompts, PromptPages):
        return prompts.digests()
    return (prompt.digest if prompt else b"" for prompt in prompts)


class Pages(Sequence[T]):
    """Quick to read in order. The pages never leave this process's memory."""

    def __init__(self, items: Iterable[T]) -> None:
        self._pages: list[bytes] = []
        self._length = 0
        self._open: tuple[int, list[Any]] = (-1, [])
        entries = map(self._entry, items)
        while page := list(itertools.islice(entries, ITEMS_IN_A_PAGE)):
            self._pages.append(zlib.compress(pickle.dumps(self._to_store(page)), 1))
            self._length += len(page)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        for number in range(len(self._pages)):
            yield from map(self._item, self._page(number))

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(self._length)[place]]
        number, within = divmod(range(self._length)[place], ITEMS_IN_A_PAGE)
        return self._item(self._page(number)[within])

    def _page(self, number: int) -> list[Any]:
        opened, page = self._open
        if opened != number:
            page = self._from_stored(_unpacked(self._pages[number]))
            self._open = number, page
        return page

    def _entry(self, item: Any) -> Any:
        return item

    def _item(self, entry: Any) -> Any:
        return entry

    def _to_store(self, page: list[Any]) -> Any:
        return page

    def _from_stored(self, stored: Any) -> list[Any]:
        return list(stored)


class ReplyPages(Pages[Reply]):
    """A page keeps each field apart, so that one can be read without the others."""

    def field(self, name: str) -> Iterator[Any]:
        for page in self._pages:
            yield from pickle.loads(_unpacked(page)[name])

    def _to_store(self, page: list[Reply]) -> dict[str, bytes]:
        return {name: pickle.dumps(list(field_of(page, name))) for name in FIELDS_OF_A_REPLY}

    def _from_stored(self, stored: dict[str, bytes]) -> list[Reply]:
        fields = [pickle.loads(stored[name]) for name in FIELDS_OF_A_REPLY]
        return list(map(Reply, *fields))


class PromptPages(Pages[P]):
    """The text that a prompt shares with the start of the first one is held once."""

    _first = ""
    # As much of it as all prompts so far have started with.
    _start = ""

    def digests(self) -> Iterator[bytes]:
        for number in range(len(self._pages)):
            yield from (entry[-1] if entry else b"" for entry in self._page(number))

    def _entry(self, prompt: Prompt | None) -> Any:
        if prompt is None:
            return None
        if not self._first:
            self._first = self._start = prompt.user
        self._start = shared_start(self._start, prompt.user)
        shared = len(self._start)
        return prompt.system, shared, prompt.user[shared:], prompt.chat, prompt.digest

    def _item(self, entry: Any) -> Prompt | None:
        if entry is None:
            return None
        system, shared, rest, chat, digest = entry
        prompt = Prompt(system, self._first[:shared] + rest, chat)
        vars(prompt)["digest"] = digest
        return prompt


def _unpacked(page: bytes) -> Any:
    return pickle.loads(zlib.decompress(page))


def shared_start(first: str, second: str) -> str:
    if second.startswith(first):
        return first
    length = bisect.bisect(range(len(first)), False, key=lambda place: not second.startswith(first[: place + 1]))
    return first[:length]
