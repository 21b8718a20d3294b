"""Registries of named components, and the "did you mean" error for an unknown name."""

import difflib
import re
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any, ClassVar, Generic, TypeVar

from tabgate.errors import UsageError

BUILTIN_COMPONENTS = "tabgate.builtin_components"

T = TypeVar("T")


def unknown_name_error(noun: str, name: str, choices: Iterable[str], hint: str = "") -> UsageError:
    """Return an error that suggests the choices nearest to `name`, or lists all of them if none is near."""
    choices = sorted(choices)
    folded = name.casefold()
    near = difflib.get_close_matches(folded, choices, n=3)
    near += [choice for choice in choices if folded and folded in choice and choice not in near][:3]
    listed = f"Did you mean {', '.join(near)}?" if near else f"Choose from {', '.join(choices)}."
    return UsageError(f"unknown {noun} {name!r}. {listed} {hint}".strip())


def load_builtins() -> None:
    """Register the built-in components. `import tabgate` defers this, to keep start-up quick."""
    if BUILTIN_COMPONENTS not in sys.modules:
        import_module(BUILTIN_COMPONENTS)


class Registry(Generic[T]):
    """The components of one kind, looked up by name in any letter case."""

    ALL: ClassVar[list["Registry[Any]"]] = []

    def __init__(self, noun: str, hint: str = "") -> None:
        self.noun = noun
        self.hint = hint
        self._entries: dict[str, T] = {}
        self.aliases: dict[str, str] = {}
        self.ALL.append(self)

    @property
    def entries(self) -> dict[str, T]:
        load_builtins()
        return self._entries

    @entries.setter
    def entries(self, entries: dict[str, T]) -> None:
        self._entries = entries

    def add(self, name: str, entry: T, aliases: Iterable[str] = ()) -> None:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise UsageError(f"the {self.noun} name {name!r} may hold only letters, digits, '_', '.' and '-'")
        self._entries[name] = entry
        self.aliases |= {spelling.casefold(): name for spelling in (name, *aliases)}

    def canonical(self, name: str) -> str:
        """Return the registered spelling of a name or an alias."""
        if name in self.entries:
            return name
        if name not in self:
            raise unknown_name_error(self.noun, name, self.entries, self.hint)
        return self.aliases[name.casefold()]

    def __getitem__(self, name: str) -> T:
        return self.entries[self.canonical(name)]

    def __contains__(self, name: str) -> bool:
        load_builtins()
        return name.casefold() in self.aliases

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)
