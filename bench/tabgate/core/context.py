"""What one process is told about the run that it is part of, and how much of that run the call cache answered."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


@dataclass
class Tally:
    """Of one kind of call. `cached` ones were answered in an earlier run, between the times `first` and `last`.

    An `undated` one is from a cache that did not keep the time.
    """

    used: int = 0
    cached: int = 0
    undated: int = 0
    first: float | None = None
    last: float | None = None

    @classmethod
    def of(cls, used: int, times: list[float | None]) -> "Tally":
        """`times` has an entry for each cached answer."""
        dated = [each for each in times if each is not None]
        return cls(used, len(times), len(times) - len(dated), min(dated, default=None), max(dated, default=None))

    def add(self, other: "Tally") -> None:
        self.used += other.used
        self.cached += other.cached
        self.undated += other.undated
        times = [each for each in (self.first, self.last, other.first, other.last) if each is not None]
        self.first = min(times, default=None)
        self.last = max(times, default=None)

    def age(self, now: float) -> str:
        if self.first is None or self.last is None:
            return "of unknown age"
        youngest = _duration(now - self.last)
        oldest = _duration(now - self.first)
        known = f"{oldest} old" if youngest == oldest else f"{youngest} to {oldest} old"
        return f"{known}, and {self.undated:,} of unknown age" if self.undated else known


@dataclass
class Reuse:
    """A tally for each kind of call."""

    API = "API replies"
    LOCAL = "replies of local models"
    FITS = "estimator fits"
    TRAININGS = "fine-tunings"

    tallies: dict[str, Tally] = field(default_factory=dict)

    @classmethod
    def joined(cls, records: Iterable[Mapping[str, Any]]) -> "Reuse":
        reuse = cls()
        for record in records:
            reuse.add_record(record)
        return reuse

    def add(self, kind: str, tally: Tally) -> None:
        self.tallies.setdefault(kind, Tally()).add(tally)

    def add_record(self, record: Mapping[str, Any]) -> None:
        for kind, fields in record.items():
            self.add(kind, Tally(**fields))

    def record(self) -> dict[str, Any]:
        """In values that JSON can hold."""
        return {kind: dict(vars(tally)) for kind, tally in self.tallies.items()}

    @property
    def from_a_service(self) -> bool:
        """Whether an old reply stands for a model that may have changed behind its name."""
        return self.tallies.get(self.API, Tally()).cached > 0

    def line(self, now: float | None = None) -> str:
        """Empty if no call could have been cached."""
        parts = []
        for kind, tally in sorted(self.tallies.items()):
            age = f" ({tally.age(now or time.time())})" if tally.cached else ""
            parts.append(f"{tally.cached:,} of {tally.used:,} {kind}{age}")
        return f"Cached from earlier runs: {'; '.join(parts)}." if parts else ""


def _duration(seconds: float) -> str:
    unit = next((unit for unit, length in UNITS.items() if seconds >= length), "second")
    count = max(int(seconds // UNITS[unit]), 0)
    return f"1 {unit}" if count == 1 else f"{count:,} {unit}s"


@dataclass(eq=False)
class RunContext:
    """`budget` is in US dollars, and is shared by the processes on this machine that have the same `run_id`.
    With none, the project's default holds, of which this process's machine or shard has a `budget_share`.

    An API's replies from earlier runs are used under `resume`. Otherwise they are not in a `gating` block, nor for a
    server of the user's own.

    `gpu` counts among the visible ones. `threads` limits an estimator's, and `workers` share an API's concurrency.
    `costs` are those of this process's requests that are on no receipt yet, with None for an unknown one.
    `unanswered` has the most that each may have cost of those that got no answer.
    A worker's run is `abandoned` once its controller has gone.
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
    _counters: dict[int, Reuse] = field(default_factory=dict, compare=False, repr=False)

    @contextmanager
    def gating(self, is_gating: bool) -> Iterator[None]:
        """Meanwhile, a verdict or a golden may rest on what models answer."""
        before, self.is_gating = self.is_gating, is_gating
        try:
            yield
        finally:
            self.is_gating = before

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
