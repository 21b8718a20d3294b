"""What one process is told about the run that it is part of."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tabgate.core.reuse import Reuse, Tally


@dataclass(frozen=True)
class RunContext:
    """`budget` is in US dollars, and is shared by the processes on this machine that have the same `run_id`.

    `gpu` counts among the visible ones. `threads` limits an estimator's, and `workers` share an API's concurrency.
    """

    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    fresh: bool = False
    reuse_remote: bool = True
    budget: float | None = None
    gpu: int | None = None
    threads: int | None = None
    workers: int = 1
    _counters: dict[int, Reuse] = field(default_factory=dict, compare=False, repr=False)

    @contextmanager
    def counting(self) -> Iterator[Reuse]:
        """Yield a count of the model calls that are made meanwhile."""
        reuse = Reuse()
        self._counters[id(reuse)] = reuse
        try:
            yield reuse
        finally:
            del self._counters[id(reuse)]

    def count(self, kind: str, tally: Tally) -> None:
        for reuse in list(self._counters.values()):
            reuse.add(kind, tally)
