"""Under pytest-xdist: what each worker is given of the machine and of the budget.

- Each device belongs to one worker. Only those workers get the cases of local models, and tests that use the `engines`
  fixture. A worker closes one engine before it opens the next.
- With several NVIDIA GPUs, each gets a replica. If a model of the run names its `device` or spans several GPUs, one
  worker runs all local models. `CUDA_VISIBLE_DEVICES` chooses the GPUs.
- API and estimator cases go to all workers. An estimator gets its worker's share of the cores.
- A worker that crashes loses its case in flight. Its replacement takes over its device.

With a local model, `--dist` must be `load`, which is the default, or `loadgroup`, which uses one device.
"""

import os
import threading
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytest

from pytest_tabgate.collection import case_of
from pytest_tabgate.options import INPUT, is_worker, options_of
from tabgate.api.shared_backends import end_run
from tabgate.core.run_context import RunContext
from tabgate.engines.local.devices import describe_machine
from tabgate.gate.goldens.files import GoldenFiles

LOCAL_WEIGHTS = "tabgate-local-weights"
CONTEXT = pytest.StashKey[RunContext]()
GOLDENS = pytest.StashKey[GoldenFiles]()
PROBE = "from tabgate.engines.local.devices import describe_machine; channel.send(describe_machine())"


def context_of(config: pytest.Config) -> RunContext:
    if CONTEXT not in config.stash:
        options = options_of(config)
        given = dict(getattr(config, "workerinput", {}).get(INPUT, {}).get("context", {}))
        share = given.pop("share", 1) / (options.shard[1] if options.shard else 1)
        config.stash[CONTEXT] = RunContext(
            fresh=options.fresh,
            resume=options.resume,
            budget=None if options.budget is None else options.budget * share,
            budget_share=share,
            **given,
        )
        config.add_cleanup(partial(end_run, config.stash[CONTEXT]))
    return config.stash[CONTEXT]


def goldens_of(config: pytest.Config) -> GoldenFiles:
    """To read. A worker on another machine reads the copies that the controller sent."""
    if GOLDENS not in config.stash:
        copies = getattr(config, "workerinput", {}).get(INPUT, {}).get("goldens")
        config.stash[GOLDENS] = GoldenFiles(options_of(config).golden_dir, copies)
    return config.stash[GOLDENS]


def pytest_configure(config: pytest.Config) -> None:
    if is_worker(config):
        # A worker then tells the controller each item's group, whatever the scheduler.
        config.option.loadgroup = True
        threads = config.workerinput.get(INPUT, {}).get("context", {}).get("threads")  # type: ignore[attr-defined]
        if threads:
            os.environ.setdefault("LOKY_MAX_CPU_COUNT", str(threads))
    # Its plugin is named `xdist` or `xdist.plugin`, depending on how it was loaded.
    elif hasattr(config.hook, "pytest_configure_node") and hasattr(config.option, "dist"):
        config.pluginmanager.register(WorkerAllocation(config), "tabgate-allotment")


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if is_worker(config):
        # xdist keeps the channel on its plugin. Left to itself, a worker would go on for 5 s or more.
        for plugin in config.pluginmanager.get_plugins():
            if type(plugin).__name__ == "WorkerInteractor":
                channel = vars(plugin)["channel"]
                threading.Thread(target=_wait_for_the_end, args=(channel, context_of(config)), daemon=True).start()


def _wait_for_the_end(channel: Any, context: RunContext) -> None:
    with suppress(EOFError, channel.RemoteError):
        channel.waitclose()
    context.abandoned.set()


def pytest_itemcollected(item: pytest.Item) -> None:
    case = case_of(item)
    local = (case and case.model.tags.needs_device) or "engines" in getattr(item, "fixturenames", ())
    if local and is_worker(item.config):
        item.add_marker(pytest.mark.xdist_group(LOCAL_WEIGHTS))


@dataclass(frozen=True)
class Device:
    host: str
    number: int


class WorkerAllocation:
    """On the controller. Each device belongs to one worker, and only those workers are given local models."""

    def __init__(self, config: pytest.Config) -> None:
        self.owners: dict[Any, Device] = {}
        self._config = config
        self._run_id = uuid.uuid4().hex
        self._places: Counter[str] = Counter()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self._places = Counter(map(_host_of, specs))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        options = options_of(self._config)
        place = _host_of(node.gateway.spec)
        host, cores, gpus = node.gateway.remote_exec(PROBE).receive() if place else describe_machine()
        # A model that names its GPU or spans several leaves no other worker a GPU that is certainly free.
        regimes = [model.language for model in options.models if model.tags.needs_device]
        replicas = gpus if gpus > 1 and all(regime and regime.takes_any_gpu for regime in regimes) else 1
        free = (Device(host, number) for number in range(replicas) if Device(host, number) not in self.owners.values())
        device = next(free, None)
        if device:
            self.owners[node] = device

        workers = self._places.total()
        context = {
            # Workers in one place share a disk, and so one account. Each place gets a fixed share of the budget.
            "run_id": f"{self._run_id}{place}",
            "share": self._places[place] / workers,
            "gpu": device.number if device and replicas > 1 else None,
            "threads": max(1, cores // self._places[place]),
            "workers": workers,
        }
        goldens = GoldenFiles(options.golden_dir).export(model.name for model in options.models) if place else None
        node.workerinput[INPUT] = {"context": context, "goldens": goldens, "strict": options.strict}

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.owners.pop(node, None)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        from pytest_tabgate.scheduling import DeviceScheduling

        mode = config.getvalue("dist")
        if mode not in ("load", "loadgroup") and any(model.tags.needs_device for model in options_of(config).models):
            raise pytest.UsageError(f"--dist {mode} would load a local model in every worker; use plain -n")
        return DeviceScheduling(config, log, LOCAL_WEIGHTS, self.owners) if mode == "load" else None


def _host_of(spec: Any) -> str:
    """Empty for a worker that the controller starts on its own machine."""
    return "" if spec.popen and not spec.via else str(spec.ssh or spec.socket or spec.via or spec.vagrant_ssh)
