"""Report the goldens that are in no study's grid, and remove them under `--bench-prune`."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

import pytest

from pytest_tabgate.collection import GRIDS
from pytest_tabgate.controller import RUN
from pytest_tabgate.options import is_worker, options_of
from pytest_tabgate.workers import goldens_of
from tabgate.core.formatting import pluralize
from tabgate.errors import StorageError
from tabgate.gate.goldens.files import GoldenFiles, GoldenSummary

OUTPUT = "tabgate_unused"


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Pruner(config), "tabgate-pruner")


class Pruner:
    """Whoever collects finds them, and the controller removes them."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._unused: list[GoldenSummary] = []
        self._collected: set[str] = set()
        self._all_imported = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collected.add(str(report.nodeid))
        self._all_imported &= report.passed

    def pytest_collection_finish(self) -> None:
        config = self._config
        options = options_of(self._config)
        if GRIDS not in config.stash:
            return
        # After less than the whole suite, a study may only have moved to another file.
        whole = self._all_imported and _whole_suite(config)
        goldens = goldens_of(config)
        self._unused = config.stash[GRIDS].unused(
            (listed for model in options.models for listed in goldens.listing(model.name)),
            gone=lambda file: whole and (file in self._collected or not (config.rootpath / file).exists()),
        )
        getattr(config, "workeroutput", {})[OUTPUT] = json.dumps(list(map(asdict, self._unused)))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        sent = getattr(node, "workeroutput", {}).get(OUTPUT)
        if sent:
            self._unused = [GoldenSummary(**fields) for fields in json.loads(sent)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config = self._config
        if is_worker(config) or RUN not in config.stash:
            return
        run = config.stash[RUN]
        prune = config.option.bench_prune and not config.option.collectonly
        if prune:
            try:
                GoldenFiles(options_of(config).golden_dir).remove(self._unused)
            except StorageError as error:
                run.errors.append(str(error))
                return
            run.unused = [] if self._unused else ["none to remove"]
        examples = {(listed.model, listed.study): listed.key for listed in reversed(self._unused)}
        for (model, study), count in Counter((listed.model, listed.study) for listed in self._unused).items():
            found = f"{pluralize(count, 'golden')} of {model} in {study}, such as {examples[model, study]}"
            run.unused.append(f"removed {found}" if prune else f"no grid holds {found}; --bench-prune removes them")


def _whole_suite(config: pytest.Config) -> bool:
    if any(config.getoption(name, None) for name in ("ignore", "ignore_glob", "lf")):
        return False
    named = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    needed = [(config.rootpath / path).resolve() for path in config.getini("testpaths") or ["."]]
    return all(any(map(path.is_relative_to, named)) for path in needed)
