import os
import sys
from pathlib import Path

import pytest
from _pytest.pytester import SysModulesSnapshot
from hypothesis import HealthCheck, settings

from support import SHARED, SHIPPED_STUDIES
from support.api import scripted_api
from support.gate import Gate
from support.project import Project
from support.speedups import quick_figures, shared_tables, skip_old_objects_in_gc  # noqa: F401
from support.team import Team
from tabgate.core.registry import Registry
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.data.sources.catalog import register_dataset
from tabgate.engines.cache.call_cache import CallCache
from tabgate.running.evaluation import Evaluator
from tabgate.study import STUDIES

settings.register_profile(
    "seeded", derandomize=True, database=None, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# pytester moves HOME, and real weights should be downloaded only once.
os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface").expanduser()))


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TABGATE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("TABGATE_OFFLINE", "1")
    monkeypatch.delenv("CI", raising=False)
    for name in [
        name for name in os.environ if name.startswith(("TABGATE_DATA", "OPENAI_", "OPENROUTER_", "GITHUB_STEP"))
    ]:
        monkeypatch.delenv(name, raising=False)
    for registry in Registry.ALL:
        monkeypatch.setattr(registry, "entries", dict(registry.entries))
        monkeypatch.setattr(registry, "aliases", dict(registry.aliases))


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs_studies"):
        for name in marker.args or SHIPPED_STUDIES:
            if name not in STUDIES:
                pytest.skip(f"the study {name} is not there")


@pytest.fixture
def loans():
    """A table of the user's, with numbers and categories."""
    columns = {
        "income": {"lognormal": [50, 0.4]},
        "debt": {"uniform": [0, 1], "decimals": 2},
        "home": {"choice": {"mortgage": 3, "owns": 2, "rents": 5}},
    }
    register_dataset(
        "loans", recipe={"columns": columns, "rule": "debt + 0.3 * (home == 'rents') > 0.4 + income / 200"}
    )


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the offline copies of public tables in ../shared, which are not part of this repository")
    return SHARED


@pytest.fixture
def tables(shared):
    return TableLoader(Settings(data_dirs=(shared / "data",)))


@pytest.fixture
def calls(tmp_path):
    cache = CallCache(tmp_path / "calls")
    yield cache
    cache.close()


@pytest.fixture
def evaluator(tmp_path):
    evaluator = Evaluator(Settings(root=tmp_path, data_dirs=(tmp_path, SHARED / "data"), search_steps={"quick": 0}))
    yield evaluator
    evaluator.close()


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr("tabgate.engines.api.retries.FIRST_WAIT", 0.001)
    with scripted_api() as server:
        yield server


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    from support.checkpoints import save_checkpoint

    return save_checkpoint(tmp_path_factory.mktemp("tiny") / "llama", "llama")


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty project to work in, for `tabgate.run` and the command line."""
    (tmp_path / "pyproject.toml").write_text("[tool.tabgate]\nsearch_steps.quick = 0\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    return tmp_path


@pytest.fixture
def project(request, monkeypatch, tmp_path_factory):
    scratch = str(tmp_path_factory.getbasetemp())
    known = set(sys.modules)

    # pytester forgets every module that a run imported, and torch cannot be imported twice.
    def forget_the_project(snapshot):
        for name in sys.modules.keys() - known:
            module = sys.modules[name]
            if str(vars(module).get("__file__") if module else "").startswith(scratch):
                del sys.modules[name]

    monkeypatch.setattr(SysModulesSnapshot, "restore", forget_the_project)
    # For each plugin that is named, pytest would read the entry points of every installed package.
    monkeypatch.setattr(pytest.PytestPluginManager, "load_setuptools_entrypoints", lambda *arguments, **named: 0)
    monkeypatch.setenv("COLUMNS", "200")
    return Project(request.getfixturevalue("pytester"))


@pytest.fixture
def team(project, monkeypatch):
    # A module that is rewritten within a second, at the same length, would be read from its old bytecode.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return Team(project)
