"""`--bench-shard I/N`: one of N equal parts of what a command selects."""

from collections.abc import Generator
from typing import Any

import pytest

from pytest_tabgate.collection import case_of
from pytest_tabgate.controller import RUN, STORE
from pytest_tabgate.options import is_worker, options_of
from tabgate.core.hashing import digest, short_digest
from tabgate.errors import StorageError
from tabgate.reports.chapters.conclusion import NOTHING_EVALUATED
from tabgate.results.store import Shard

SELECTION = pytest.StashKey[str]()
OUTPUT = "tabgate_selection"


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
    yield
    shard = options_of(config).shard
    if not shard or not items:
        return
    number, count = shard

    def place(item: pytest.Item) -> tuple[str, str]:
        # Each model's cases are dealt out evenly, in an order that has nothing to do with their cost.
        case = case_of(item)
        return case.model.name if case else "", digest(item.nodeid)

    dealt = sorted(items, key=place)
    config.stash[SELECTION] = short_digest([item.nodeid for item in dealt])
    getattr(config, "workeroutput", {})[OUTPUT] = config.stash[SELECTION]
    mine = set(dealt[number - 1 :: count])
    config.hook.pytest_deselected(items=[item for item in items if item not in mine])
    items[:] = [item for item in items if item in mine]


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    selection = getattr(node, "workeroutput", {}).get(OUTPUT)
    if selection:
        node.config.stash[SELECTION] = selection


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if options_of(config).shard and not (is_worker(config) or config.option.collectonly or config.option.bench_plan):
        config.pluginmanager.register(ShardRecord(config), "tabgate-shard")


class ShardRecord:
    """Tells `tabgate merge` which shard a folder holds, and whether every one of its items came to a verdict."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._ran: set[str] = set()
        self._put(finished=False, failures=0)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._ran.add(nodeid)

    # After the recorder, which may fail the run.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # With more shards than items, some have nothing to do.
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and SELECTION in self._config.stash:
            session.exitstatus = pytest.ExitCode.OK
        regular = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        # Whether anything could be evaluated is for `tabgate merge` to say, of all shards together.
        errors = {*self._config.stash[RUN].errors} - {NOTHING_EVALUATED}
        finished = regular and len(self._ran) == session.testscollected
        self._put(finished, failures=session.testsfailed + len(errors))

    def _put(self, finished: bool, failures: int) -> None:
        part = options_of(self._config).shard
        stash = self._config.stash
        assert part
        try:
            stash[STORE].put_shard(
                Shard(*part, stash.get(SELECTION, ""), finished, failures, sorted(stash[STORE].written))
            )
        except StorageError as error:
            pytest.exit(str(error), pytest.ExitCode.TESTS_FAILED)
