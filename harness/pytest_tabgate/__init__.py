"""The tabgate plugin. A project opts in from its root conftest.py: `pytest_plugins = ["pytest_tabgate"]`."""

from pytest_tabgate.imports import quick_imports

with quick_imports():
    from pytest_tabgate.grids import grid
    from tabgate.core.registry import load_shipped_parts

    load_shipped_parts()

__all__ = ["grid"]

pytest_plugins = [
    "pytest_tabgate.options",
    "pytest_tabgate.collection",
    "pytest_tabgate.fixtures",
    "pytest_tabgate.outcomes",
    "pytest_tabgate.recording",
    "pytest_tabgate.pruning",
    "pytest_tabgate.shards",
    "pytest_tabgate.plan",
    "pytest_tabgate.workers",
]
