"""Fingerprints the code behind an estimator, and finds out whether any of it is the user's own."""

import inspect
import io
import pickle
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from tabgate.core.hashing import digest
from tabgate.models.source_version import source_version

# These libraries' results depend only on their version and arguments. Any other package counts as user code, which may
# read any module, file or service.
LIBRARIES = ("sklearn", "numpy", "scipy", "pandas", "pyarrow", "joblib", "skopt", "xgboost", "lightgbm", "catboost")
PLAIN_VALUES = (bool, int, float, str, bytes, type(None))

_version = cache(metadata.version)


class _ObjectWalker(pickle.Pickler):
    """Uses pickle to visit every object that an object holds. The pickled bytes are discarded."""

    def __init__(self, closed: Callable[[Any], bool]) -> None:
        super().__init__(io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        self.met: dict[int, Any] = {}
        self._closed = closed

    def persistent_id(self, part: Any) -> int | None:
        if type(part) in PLAIN_VALUES:
            return None
        self.met[id(part)] = part
        is_code = inspect.isfunction(part) or inspect.isclass(part) or inspect.ismodule(part)
        is_numbers = isinstance(part, np.ndarray) and not part.dtype.hasobject
        return 0 if is_code or is_numbers or self._closed(part) else None


def nested_objects(estimator: Any, closed: Callable[[Any], bool] = lambda part: False) -> list[Any]:
    """Return the estimator and every object in it. Do not look inside `closed` or unpicklable ones."""
    met: dict[int, Any] = {}
    refused: set[int] = set()
    while True:
        walk = _ObjectWalker(lambda part: id(part) in refused or closed(part))
        try:
            walk.dump(estimator)
            return list(walk.met.values())
        except Exception:  # Such as a lock or a connection. It is the last part that was met.
            met |= walk.met
            last = next(reversed(walk.met), None)
            if last is None or last in refused or len(refused) > 100:
                return list(met.values())
            refused.add(last)


@dataclass(frozen=True)
class CodeFingerprint:
    """Library versions, digests of the source files, and whether any of the code is the user's `own`."""

    libraries: dict[str, str]
    sources: list[str]
    own: bool


def code_fingerprint(estimator: Any, helpers: tuple[str, ...]) -> CodeFingerprint:
    """Fingerprint an estimator's code, and that of the `helpers` modules which its predictions pass through."""
    parts = nested_objects(estimator)
    modules = set(helpers)
    for kind in {part if inspect.isclass(part) else type(part) for part in parts}:
        modules |= {base.__module__ for base in kind.__mro__}
    modules |= {part.__module__ for part in parts if callable(part) and getattr(part, "__module__", None)}
    foreign = sorted(name for name in modules if not _is_standard(name))

    # Provenance names the libraries of the estimator's steps, and not those of each array that they hold.
    steps = [part for part in parts if not inspect.isclass(part) and hasattr(type(part), "fit")]
    named = ["scikit-learn", *(name for step in steps for name in getattr(step, "LIBRARIES", ()))]
    libraries = {name: _version(name) for name in named}
    packages = {base.__module__.partition(".")[0] for step in steps for base in type(step).__mro__}
    for name in sorted(packages - {"tabgate", "sklearn"}):
        version = getattr(sys.modules.get(name), "__version__", None)
        if version:
            libraries[name] = str(version)

    # A library's class may have been given a method of the user's.
    members = [member for step in steps for base in type(step).__mro__ for member in vars(base).values()]
    patches = {member.__module__ for member in members if inspect.isfunction(member)}
    if not all(_is_known(name) or _is_standard(name) for name in {*foreign, *filter(None, patches)}):
        return CodeFingerprint(libraries, [source_version([*parts, *members])], own=True)
    return CodeFingerprint(libraries, [_source_digest(name) for name in foreign], own=False)


def _is_standard(module: str) -> bool:
    """Whether a module is in the standard library. Its path is checked too, as a project may shadow its name."""
    if module.partition(".")[0] not in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return not file or _in_standard_library(file)


@cache
def _in_standard_library(file: str) -> bool:
    return Path(file).resolve().is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())


def _is_known(module: str) -> bool:
    return module.startswith("tabgate.models.") or module.partition(".")[0] in LIBRARIES


@cache
def _source_digest(module: str) -> str:
    """Return a digest of a module's file and its library's version, which stands in for the files that it calls."""
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
    file = getattr(sys.modules.get(module), "__file__", None)
    return digest([version, digest(Path(file).read_bytes()) if file else module])
