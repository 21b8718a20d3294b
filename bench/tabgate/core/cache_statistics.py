"""How many of a run's model calls came from the cache, and how old those answers are."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

SECONDS_IN = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


@dataclass
class CacheHits:
    """Counts for one kind of call.

    Attributes:
        used: All calls.
        cached: Those that an earlier run answered, between the Unix times `first` and `last`.
        undated: Cached calls whose time the cache did not record.
    """

    used: int = 0
    cached: int = 0
    undated: int = 0
    first: float | None = None
    last: float | None = None

    @classmethod
    def of(cls, used: int, times: list[float | None]) -> "CacheHits":
        """Count `used` calls. `times` has the time of each cached one, or None where it is unknown."""
        dated = [each for each in times if each is not None]
        return cls(used, len(times), len(times) - len(dated), min(dated, default=None), max(dated, default=None))

    def add(self, other: "CacheHits") -> None:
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
class CacheStatistics:
    """Cache hits, by kind of call."""

    API = "API replies"
    LOCAL = "replies of local models"
    FITS = "estimator fits"
    TRAININGS = "fine-tunings"

    tallies: dict[str, CacheHits] = field(default_factory=dict)

    @classmethod
    def joined(cls, records: Iterable[Mapping[str, Any]]) -> "CacheStatistics":
        reuse = cls()
        for record in records:
            reuse.add_record(record)
        return reuse

    def add(self, kind: str, tally: CacheHits) -> None:
        self.tallies.setdefault(kind, CacheHits()).add(tally)

    def add_record(self, record: Mapping[str, Any]) -> None:
        for kind, fields in record.items():
            self.add(kind, CacheHits(**fields))

    def record(self) -> dict[str, Any]:
        """Return the counts as a dict that JSON can hold."""
        return {kind: dict(vars(tally)) for kind, tally in self.tallies.items()}

    @property
    def has_cached_api_replies(self) -> bool:
        """Whether any API reply came from an earlier run. The model behind that API may have changed since."""
        return self.tallies.get(self.API, CacheHits()).cached > 0

    def line(self, now: float | None = None) -> str:
        """Return the summary's line on the cache. It is empty if no call could have been cached."""
        parts = []
        for kind, tally in sorted(self.tallies.items()):
            age = f" ({tally.age(now or time.time())})" if tally.cached else ""
            parts.append(f"{tally.cached:,} of {tally.used:,} {kind}{age}")
        return f"Cached from earlier runs: {'; '.join(parts)}." if parts else ""


def _duration(seconds: float) -> str:
    unit = next((unit for unit, length in SECONDS_IN.items() if seconds >= length), "second")
    count = max(int(seconds // SECONDS_IN[unit]), 0)
    return f"1 {unit}" if count == 1 else f"{count:,} {unit}s"
