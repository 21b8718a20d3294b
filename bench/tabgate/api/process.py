"""What the calls from one Python process share: loaded models, and the rules of the run that they are in."""

import atexit
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tabgate.core.context import RunContext
from tabgate.core.settings import Settings
from tabgate.errors import UsageError
from tabgate.models.backends import Backends

_BACKENDS: dict[tuple[Path, Path, str], Backends] = {}
_RUNS: list[RunContext] = []


def shared_backends(settings: Settings) -> Backends:
    """One for the process, so that weights stay loaded from one call to the next, or one for the run that it is in."""
    key = (settings.root, settings.cache_dir, _RUNS[-1].run_id if _RUNS else "")
    if key not in _BACKENDS:
        _BACKENDS[key] = Backends(settings, _RUNS[-1] if _RUNS else RunContext())
        atexit.register(_BACKENDS[key].close)
    _BACKENDS[key].budget.default = settings.budget
    return _BACKENDS[key]


@contextmanager
def within_run(context: RunContext) -> Iterator[None]:
    """Meanwhile, `evaluate` and every `LLMClassifier` keep to this run's rules for the cache, and to its budget."""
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
def own_run(
    settings: Settings, budget: float | None = None, fresh: bool = False, resume: bool = False
) -> Iterator[Backends]:
    """For one call from Python. An earlier call's replies count as cached, and a model's file is read again.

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
