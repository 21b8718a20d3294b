"""The call cache: a SQLite table of model replies, keyed by a digest of the request and the model.

Every reply is stored as it arrives, in `calls.sqlite` in the cache folder. Its key is the whole request and the
identity of the model:

- On the Hub: The commit, the engine and its arguments, the dtype, the kind of device, and the libraries' versions.
- In a folder: The same, with the content of the files in place of a commit. An adapter adds its own. A checkpoint
  overwritten in place is a miss.
- Behind an API: The address, the model's id and every field of the request. That cannot show a change behind the name,
  so earlier runs' replies serve neither a gate nor a server of your own, unless you add `--bench-resume`.
- An estimator: Its data, its parameters, its libraries' versions, the files that define its parts, and any file that an
  option names.

Two kinds of estimator are never cached: a trained one, and one that holds code of your own at any depth, since that
code may read anything. Your own is any code but that of Python, NumPy, SciPy, pandas, PyArrow, joblib, scikit-learn,
scikit-optimize, XGBoost, LightGBM and CatBoost.

Every run says what the cache answered, and how long ago those runs were. Delete the file to reclaim its space.
"""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tabgate.core.cache_statistics import CacheHits, CacheStatistics
from tabgate.core.hashing import digest
from tabgate.core.run_context import RunContext
from tabgate.core.storage import DECODE_ERRORS, Database
from tabgate.engines.cache.process_coordination import Coordinator

FORMAT = 1
# The key includes the run, so runs that use only their own replies do not overwrite each other. The latest is read.
SCHEMA = "CREATE TABLE IF NOT EXISTS calls (key TEXT, run TEXT, reply BLOB NOT NULL, PRIMARY KEY (key, run))"
# When each run stored its first reply. A cache that lacks this table gains it, and stays readable by every release.
RUNS = "CREATE TABLE IF NOT EXISTS runs (run TEXT PRIMARY KEY, started REAL NOT NULL)"
KEYS_PER_QUERY = 500

T = TypeVar("T")


class CallCache:
    """Replies by key. With `--bench-fresh`, a run reads only what it wrote itself, and still stores everything."""

    def __init__(self, folder: Path, context: RunContext | None = None) -> None:
        self.context = context or RunContext()
        self.folder = folder
        self.coordinator = Coordinator(folder)
        self._database = Database(folder / "calls.sqlite", SCHEMA, FORMAT, additions=RUNS)
        self._dated_run = ""

    def get(self, keys: Iterable[str], any_run: bool = True) -> dict[str, bytes]:
        return {key: reply for key, (reply, _) in self.find(keys, any_run).items()}

    def find(self, keys: Iterable[str], any_run: bool = True) -> dict[str, tuple[bytes, str]]:
        """Return the latest reply for each key, and the run that stored it. Unless `any_run`, look only at this run."""
        any_run = any_run and not self.context.fresh
        found: dict[str, tuple[bytes, str]] = {}
        keys = iter(keys)
        with self._database.transaction() as connection:
            while batch := list(itertools.islice(keys, KEYS_PER_QUERY)):
                marks = ",".join("?" * len(batch))
                query = f"SELECT key, reply, run FROM calls WHERE (? OR run = ?) AND key IN ({marks}) ORDER BY rowid"
                for key, reply, run in connection.execute(query, [any_run, self.context.run_id, *batch]):
                    found[key] = reply, run
        return found

    def put(self, key: str, reply: bytes) -> None:
        run_id = self.context.run_id
        with self._database.transaction() as connection:
            if self._dated_run != run_id:
                connection.execute("INSERT OR IGNORE INTO runs VALUES (?, ?)", (run_id, time.time()))
            connection.execute("INSERT OR REPLACE INTO calls VALUES (?, ?, ?)", (key, run_id, reply))
        self._dated_run = run_id

    def count(self, kind: str, used: int, stored_by: Iterable[str]) -> None:
        """Add `used` calls to the run's cache statistics. `stored_by` has the run that stored each cached one."""
        runs = Counter(stored_by)
        del runs[self.context.run_id]
        times: list[float | None] = []
        with self._database.transaction() as connection:
            for run, count in runs.items():
                (started,) = connection.execute("SELECT started FROM runs WHERE run = ?", [run]).fetchone() or [None]
                times += [started] * count
        self.context.count(kind, CacheHits.of(used, times))

    def get_or_compute(
        self, request: object, compute: Callable[[], bytes], decode: Callable[[bytes], T], counted: bool = True
    ) -> T:
        """Return the cached value for `request`, or compute and store it. A corrupt entry is computed again.

        If `counted`, the call shows in the cache statistics as an estimator fit.
        """
        key = digest(request)
        with suppress(*DECODE_ERRORS):
            reply, run = self.find([key])[key]
            stored = decode(reply)
            if counted:
                self.count(CacheStatistics.FITS, 1, [run])
            return stored
        reply = compute()
        self.put(key, reply)
        if counted:
            self.count(CacheStatistics.FITS, 1, [])
        return decode(reply)

    def close(self) -> None:
        self.coordinator.close()
        self._database.close()
