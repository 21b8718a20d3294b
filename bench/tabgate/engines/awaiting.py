"""Lets every part of a case submit its batch before the case stops to wait."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tabgate.errors import AwaitingBatch

T = TypeVar("T")
R = TypeVar("R")


def map_before_waiting(ask: Callable[[T], R], parts: Iterable[T]) -> Iterator[R]:
    """As `map`, but a part that waits for a batch raises only once every later part has been asked too."""
    waiting = None
    for part in parts:
        try:
            answer = ask(part)
        except AwaitingBatch as error:
            waiting = waiting or error
            continue
        if not waiting:
            yield answer
    if waiting:
        raise waiting
