"""A digest of the user's source code, so that results from before and after an edit are not averaged."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from tabgate.core.hashing import short_digest

INSTALLED = tuple(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib"))


def source_version(parts: Iterable[object]) -> str:
    """A digest of the modules that define these objects, and of the project's modules that those import.

    It is the same in every run, shard and worker. It cannot see a file or a service that the code reads, so it is
    never part of a cache key.
    """
    waiting = list({module for part in parts for module in _modules_defining(part)})
    versions: dict[str, str] = {}
    while waiting:
        module = waiting.pop()
        file = vars(module).get("__file__") or ""
        if module.__name__ in versions or module.__name__.partition(".")[0] == "tabgate" or not file.endswith(".py"):
            continue
        if is_installed(file):
            in_python = module.__name__.partition(".")[0] in sys.stdlib_module_names
            versions[module.__name__] = "" if in_python else _digest_of_installed(file)
            continue
        versions[module.__name__] = _digest_of_syntax(file)
        imported = {each for value in list(vars(module).values()) for each in _modules_defining(value)}
        waiting += [each for each in imported if not is_installed(vars(each).get("__file__") or "")]
    return short_digest(sorted(set(versions.values()) - {""}))


def _modules_defining(part: object) -> Iterator[ModuleType]:
    if inspect.ismodule(part):
        yield part
        return
    kinds = inspect.getmro(part if inspect.isclass(part) else type(part))
    names = {kind.__module__ for kind in kinds}
    if inspect.isfunction(part):
        names.add(part.__module__)
    yield from (sys.modules[name] for name in names if name in sys.modules)


@lru_cache(maxsize=4096)
def is_installed(file: str) -> bool:
    return not file or any(Path(file).resolve().is_relative_to(folder) for folder in INSTALLED)


@lru_cache(maxsize=4096)
def _digest_of_installed(file: str) -> str:
    return short_digest(_source(file))


def _digest_of_syntax(file: str) -> str:
    """Digest the parsed code, so that comments and formatting do not count."""
    return _digest_of_source(_source(file))


@lru_cache(maxsize=256)
def _digest_of_source(source: bytes) -> str:
    try:
        return short_digest(ast.unparse(ast.parse(source)))
    except SyntaxError:  # It was edited after its import.
        return short_digest(source)


def _source(file: str) -> bytes:
    return Path(file).read_bytes() if Path(file).is_file() else b""
