"""The tabgate plugin. A project opts in from its root conftest.py: `pytest_plugins = ["pytest_tabgate"]`."""

from pytest_tabgate.gc_freeze import gc_frozen_imports

with gc_frozen_imports():
    from pytest_tabgate.grids import grid
    from tabgate.core.registry import load_builtins

    load_builtins()

__all__ = ["grid"]

pytest_plugins = [
    "pytest_tabgate.options",
    "pytest_tabgate.stale_reports",
    "pytest_tabgate.collection",
    "pytest_tabgate.fixtures",
    "pytest_tabgate.item_outcomes",
    "pytest_tabgate.controller",
    "pytest_tabgate.unused_goldens",
    "pytest_tabgate.shards",
    "pytest_tabgate.plan",
    "pytest_tabgate.workers",
]
