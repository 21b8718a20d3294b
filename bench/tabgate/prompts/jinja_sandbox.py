"""Renders a user's Jinja template in a sandbox. It sees only the values passed to it, and errors name their line."""

import traceback
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tabgate.core.registry import unknown_name_error
from tabgate.errors import UsageError, first_line

OTHER_FILES = (nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)


class Fields(dict[str, Any]):
    """Read as `fields.name` or `fields["name"]`, even where a dict has a method of that name."""

    def __init__(self, noun: str, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self._noun = noun

    def _lacks(self, name: object) -> str:
        return str(unknown_name_error(self._noun, str(name), self))


class UnknownField(jinja2.UndefinedError):
    pass


class TemplateError(UsageError):
    """An error in a template. It is `certain` if it would occur whatever the cells' values."""

    def __init__(self, where: str, line: int | None, reason: str, certain: bool = True) -> None:
        super().__init__(f"{where}, line {line or 1}: {reason}")
        self.certain = certain


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, Fields) and (attribute in obj or not hasattr(dict, attribute)):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Fields) and argument not in obj:
            return self.undefined(obj._lacks(argument), exc=UnknownField)
        return super().getitem(obj, argument)


def _refuse_callables(value: object) -> object:
    """Refuse to print a method. Its text holds a memory address, so the prompt would differ in each run."""
    if callable(value) and not isinstance(value, jinja2.Undefined):
        raise SecurityError("this prints a function and no text; a column of that name is written cells['NAME']")
    return value


_SANDBOX = _Sandbox(undefined=jinja2.StrictUndefined, keep_trailing_newline=True, finalize=_refuse_callables)
# Both are random, and a prompt has to be the same in each run.
del _SANDBOX.globals["lipsum"], _SANDBOX.filters["random"]


def names_used(text: str, where: str, known: Collection[str]) -> frozenset[str]:
    """Return the variables that a template uses. Refuse one that does not compile, or uses an unknown name."""
    try:
        tree = _SANDBOX.parse(text)
        used = meta.find_undeclared_variables(tree)
    except jinja2.TemplateSyntaxError as error:
        raise TemplateError(where, error.lineno, first_line(error)) from None
    for other_file in tree.find_all(OTHER_FILES):
        raise TemplateError(where, other_file.lineno, "a template cannot read another file")
    for name in tree.find_all(nodes.Name):
        if name.name in used and name.name not in known:
            raise TemplateError(where, name.lineno, str(unknown_name_error("name", name.name, known)))
    return frozenset(used)


def render(text: str, where: str, values: Mapping[str, Any]) -> str:
    try:
        return _compiled(text).render(values)
    except Exception as error:  # An expression can raise whatever Python's operators do.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
        certain = isinstance(error, UnknownField | SecurityError)
        raise TemplateError(where, lines[-1] if lines else None, str(error), certain) from None


@lru_cache(maxsize=256)
def _compiled(text: str) -> jinja2.Template:
    return _SANDBOX.from_string(text)
