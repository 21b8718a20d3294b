"""Hooks: the functions that studies give a layer to call. The layer owns its hooks, and knows no study by name."""

from typing import Generic, NamedTuple, TypeVar

from tabgate.core.registry import Registry

T = TypeVar("T")


class Hook(NamedTuple, Generic[T]):
    """What one study gives for a hook, or None if it gives nothing. `place` is the study's place in the order."""

    place: int
    value: T | None


class Hooks(Registry[Hook[T]]):
    """One hook, with an entry for each study."""

    def __init__(self) -> None:
        super().__init__("study")

    def in_order(self) -> dict[str, T]:
        """Return what the studies have given, by study name, in the studies' order."""
        ordered = sorted((hook.place, name) for name, hook in self.entries.items())
        values = {name: self.entries[name].value for _, name in ordered}
        return {name: value for name, value in values.items() if value is not None}
