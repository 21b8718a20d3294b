"""The callback through which an engine reports how many prompts or steps it has done."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, done: int, total: int, /, unit: str = "prompts") -> None: ...


def no_progress(done: int, total: int, unit: str = "prompts") -> None:
    pass
