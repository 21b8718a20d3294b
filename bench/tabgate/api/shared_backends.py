"""Shares loaded models between the calls in one Python process, under the current run's budget and cache rules."""

import atexit
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tabgate.core.run_context import RunContext
from tabgate.core.settings import Settings
from tabgate.errors import UsageError
from tabgate.models.backends import Backends

_BACKENDS: dict[tuple[Path, Path, str], Backends] = {}
_RUNS: list[RunContext] = []


def shared_backends(settings: Settings) -> Backends:
    """Return the backends of the current run, or else those of the process, so that weights stay loaded."""
    key = (settings.root, settings.cache_dir, _RUNS[-1].run_id if _RUNS else "")
    if key not in _BACKENDS:
        _BACKENDS[key] = Backends(settings, _RUNS[-1] if _RUNS else RunContext())
        atexit.register(_BACKENDS[key].close)
    _BACKENDS[key].budget.default = settings.budget
    return _BACKENDS[key]


@contextmanager
def within_run(context: RunContext) -> Iterator[None]:
    """Make `evaluate` and every `LLMClassifier` use this run's budget and cache rules, inside a `with` block."""
    _RUNS.append(context)
    try:
        yield
    finally:
        _RUNS.pop()


def end_run(context: RunContext) -> None:
    """Close what was opened within this run."""
    for key in [key for key in _BACKENDS if key[2] == context.run_id]:
        backends = _BACKENDS.pop(key)
        atexit.unregister(backends.close)
        backends.close()


@contextmanager
def run_scope(
    settings: Settings, budget: float | None = None, fresh: bool = False, resume: bool = False
) -> Iterator[Backends]:
    """Make one call from Python a run of its own, so earlier calls' replies count as cached.

    Inside another run, such as a test of the gate, the call is part of that one.
    """
    backends = shared_backends(settings)
    if _RUNS:
        if budget is not None or fresh or resume:
            raise UsageError("this call is part of another run, whose own budget and cache rules hold")
        yield backends
        return
    context = backends.calls.context = RunContext(budget=budget, fresh=fresh, resume=resume)
    key = (settings.root, settings.cache_dir, context.run_id)
    _BACKENDS[key] = backends
    try:
        with within_run(context):
            yield backends
    finally:
        del _BACKENDS[key]
        end_run(context)
        backends.calls.context = RunContext()
