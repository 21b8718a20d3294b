"""Opens a user's project: loads its settings, and registers its tables, models and other components.

Components come from installed packages that have a `tabgate` entry point, then from the root `conftest.py`, then from
the settings. Where two give one name, the later one wins.
"""

import importlib
import importlib.util
import os
import re
import sys
import tomllib
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from tabgate.core.registry import Registry
from tabgate.core.settings import Settings, load_settings
from tabgate.data.sources.catalog import register_dataset
from tabgate.errors import UsageError, first_line
from tabgate.models.catalog import register_model
from tabgate.prompts.templates import add_template

GOLDEN_FOLDER = "golden"
REPORTS_FOLDER = "reports"
ENTRY_POINTS = "tabgate"
PLUGIN = "pytest_tabgate"

# The roots whose conftest.py has run in this process, and the parts that were found and not registered by the caller.
_OPENED: set[Path] = set()
_DISCOVERED: dict[int, object] = {}


def open_project(start: Path | None = None) -> Settings:
    """Open the project for a script. A conftest.py that fails to import only warns, as it may be unrelated."""
    settings = load_settings(start)
    load_entry_points()
    if settings.root not in _OPENED:
        try:
            with _keeping_explicit_registrations():
                import_conftest(settings.root)
        except UsageError as error:
            warnings.warn(f"{error}; the parts that it registers are missing", stacklevel=3)
    return register_from_settings(settings)


def register_from_settings(settings: Settings) -> Settings:
    """Register the models, tables and templates that the settings declare. This is the last step of opening."""
    _OPENED.add(settings.root)
    for name, spec in settings.models.items():
        register_model(name, _relative_to_project(spec, settings.root))
    for name, fields in settings.datasets.items():
        register_dataset(name, **fields)
    for name, fields in settings.templates.items():
        add_template(name, fields, settings.root)
    return settings


def mark_as_discovered() -> None:
    """Mark everything that is registered so far as discovered, and not explicitly registered by the caller."""
    _DISCOVERED.update((id(entry), entry) for registry in Registry.ALL for entry in registry.entries.values())


@cache
def load_entry_points() -> None:
    """Load each `tabgate` entry point: a module that registers components, or a function that does."""
    for entry_point in sorted(metadata.entry_points(group=ENTRY_POINTS), key=lambda each: each.name):
        with (
            _import_errors(f"the tabgate entry point {entry_point.name} ({entry_point.value})"),
            _keeping_explicit_registrations(),
        ):
            loaded = entry_point.load()
            if callable(loaded):
                loaded()


def import_conftest(root: Path) -> None:
    """Import the root conftest.py as pytest would, and then its `pytest_plugins`."""
    path = root / "conftest.py"
    if not path.is_file():
        return
    base, name = root, "conftest"
    while (base / "__init__.py").is_file() and base.name.isidentifier():
        base, name = base.parent, f"{base.name}.{name}"
    # It may be the one that is calling, or pytest may have imported it without tabgate's plugin.
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return
    for folder in map(str, [*reversed(_pythonpath(root)), base]):
        if folder not in sys.path:
            sys.path.insert(0, folder)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    with _import_errors(str(path)):
        sys.modules[name] = module
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        plugins = getattr(module, "pytest_plugins", ())
        for plugin in plugins.split(",") if isinstance(plugins, str) else plugins:
            # pytest's own plugins are no modules.
            if plugin != PLUGIN and importlib.util.find_spec(plugin):
                importlib.import_module(plugin)


def _pythonpath(root: Path) -> list[Path]:
    path = root / "pyproject.toml"
    tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}) if path.is_file() else {}
    options = tools.get("pytest", {})
    folders = options.get("ini_options", options).get("pythonpath", [])
    return [root / folder for folder in (folders.split() if isinstance(folders, str) else folders)]


@contextmanager
def _keeping_explicit_registrations() -> Iterator[None]:
    """Keep what the caller has registered, even if discovery, which runs later, finds the same names."""
    own: list[tuple[Registry[Any], str, object]] = [
        (registry, name, entry)
        for registry in Registry.ALL
        for name, entry in registry.entries.items()
        if id(entry) not in _DISCOVERED
    ]
    before = {id(entry) for _, _, entry in own}
    try:
        yield
    finally:
        for registry in Registry.ALL:
            _DISCOVERED.update((id(entry), entry) for entry in registry.entries.values() if id(entry) not in before)
        for registry, name, entry in own:
            registry.entries[name] = entry


@contextmanager
def _import_errors(what: str) -> Iterator[None]:
    """Turn a failure of the user's code into one line, with the place where it was raised."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest.importorskip raises no Exception.
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(("<", str(Path(__file__).parent)))]
        place = f" at {Path(theirs[-1].filename).name}:{theirs[-1].lineno}" if theirs else ""
        raise UsageError(f"cannot import {what}: {type(error).__name__}{place}: {first_line(error)}") from None


def _relative_to_project(spec: str, root: Path) -> str:
    """Make a relative path in a spec relative to the project, wherever the command is typed."""
    if root.resolve() == Path.cwd().resolve():
        return spec
    spec = re.sub(r"^(file|predictions):\s*(?![/~])", lambda kind: f"{kind[1]}:{os.path.relpath(root)}/", spec)
    return re.sub(r"^(hf:)?(?=\.\.?/)", lambda _: f"hf:./{os.path.relpath(root)}/", spec)
