"""Fixtures that keep the suite from paying for the same work in every test."""

import gc
import sys

import pytest

from tabgate.data.loading import TableLoader
from tabgate.data.sources.catalog import find_dataset, is_user_declared

_modules_at_last_freeze = 0
_tables = {}


@pytest.fixture(autouse=True)
def skip_old_objects_in_gc():
    """Closing an engine collects garbage, which takes half a second if it has to scan all of torch and transformers."""
    global _modules_at_last_freeze
    if len(sys.modules) > _modules_at_last_freeze + 30:
        gc.collect()
        gc.freeze()
        _modules_at_last_freeze = len(sys.modules)


@pytest.fixture(autouse=True)
def shared_tables(monkeypatch):
    """Read each built-in table once for all tests that have the same data folders, unless it is in a scratch folder."""
    load = TableLoader.load

    def load_once(loader, name):
        dataset = find_dataset(name)
        if is_user_declared(dataset) or not dataset.suite:
            return load(loader, name)
        needs_no_file = dataset.generator or dataset.recipe or dataset.source.startswith(("mlp:", "generated:"))
        folders = () if needs_no_file else tuple(loader._folders)
        if not needs_no_file and [folder.parts[-2:] for folder in folders] != [("shared", "data")]:
            return load(loader, name)
        if (name, folders) not in _tables:
            _tables[name, folders] = load(loader, name)
        return _tables[name, folders]

    monkeypatch.setattr(TableLoader, "load", load_once)


@pytest.fixture(autouse=True)
def quick_figures(request, monkeypatch):
    """Figures are built and not saved, unless the test is marked `figures` or `slow`. Saving one takes 0.3 s."""
    if not (request.node.get_closest_marker("figures") or request.node.get_closest_marker("slow")):
        monkeypatch.setattr("tabgate.reports.writing.render_figure", lambda figure: {"png": b"", "pdf": b""})
