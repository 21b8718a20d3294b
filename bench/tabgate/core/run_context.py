"""The state that one process keeps about the current run: its options, its API costs and its cache statistics."""

import threading
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tabgate.core.cache_statistics import CacheHits, CacheStatistics


@dataclass(eq=False)
class RunContext:
    """The options and counters of one run, as one process sees them.

    Attributes:
        run_id: Shared by all processes of the run.
        fresh: Ignore what earlier runs cached.
        resume: Use API replies from earlier runs even when gating, or for a server of the user's own.
        is_gating: A verdict or a golden may depend on the replies that are being fetched.
        budget: In US dollars, for all of the run's processes on this machine. None means the project's default.
        budget_share: The fraction of that default which this machine or shard may spend.
        gpu: An index into the visible GPUs.
        threads: The most threads that an estimator may use.
        workers: How many processes share an API's concurrency limit.
        costs: The cost of each request since the last receipt, or None where it is unknown.
        unanswered: For each request that got no answer, the most that it may have cost.
        abandoned: Set in an xdist worker whose controller has exited.
    """

    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    fresh: bool = False
    resume: bool = False
    is_gating: bool = False
    budget: float | None = None
    budget_share: float = 1.0
    gpu: int | None = None
    threads: int | None = None
    workers: int = 1
    costs: deque[float | None] = field(default_factory=deque, compare=False, repr=False)
    unanswered: deque[float] = field(default_factory=deque, compare=False, repr=False)
    abandoned: threading.Event = field(default_factory=threading.Event, compare=False, repr=False)
    _counters: dict[int, CacheStatistics] = field(default_factory=dict, compare=False, repr=False)

    def share_of(self, concurrency: int) -> int:
        """How many of an API's concurrent requests this process may make."""
        return max(1, concurrency // self.workers)

    @contextmanager
    def gating(self, is_gating: bool) -> Iterator[None]:
        """Set `is_gating` for the length of a `with` block."""
        before, self.is_gating = self.is_gating, is_gating
        try:
            yield
        finally:
            self.is_gating = before

    @contextmanager
    def counting(self) -> Iterator[CacheStatistics]:
        """Yield the cache statistics of the model calls that are made inside the `with` block."""
        reuse = CacheStatistics()
        self._counters[id(reuse)] = reuse
        try:
            yield reuse
        finally:
            del self._counters[id(reuse)]

    def count(self, kind: str, tally: CacheHits) -> None:
        for reuse in list(self._counters.values()):
            reuse.add(kind, tally)
