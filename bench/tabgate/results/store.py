"""The result store: a SQLite file with the latest result of every case that was run with this folder."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from tabgate.core.storage import DECODE_ERRORS, Database, unpack_arrays
from tabgate.errors import StorageError, UsageError, first_line
from tabgate.results.case_definition import Case
from tabgate.results.migrations import migrate_record
from tabgate.results.record import MissingResult, Record
from tabgate.results.result import Result
from tabgate.results.statuses import OUTDATED

# A field that a `Record` gains has a default, and needs no new format.
FORMAT = 2
SCHEMA = """
    CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, summary TEXT NOT NULL, arrays BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS gaps (key TEXT PRIMARY KEY, summary TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS shards (number INT PRIMARY KEY, count INT, record TEXT NOT NULL)
"""
# A store gets this table with its first such record, so that reading an older one writes nothing.
LATEST_RUN = "CREATE TABLE IF NOT EXISTS latest_run (only INT PRIMARY KEY, record TEXT NOT NULL)"
OUTDATE = f"UPDATE results SET summary = json_set(summary, '$.soundness', '{OUTDATED}') WHERE key = ?"

T = TypeVar("T")


class Shard(NamedTuple):
    """The latest run of one shard. `selection` is a digest of all the shards' items, and `keys` are its own cases."""

    number: int
    out_of: int
    selection: str
    finished: bool
    failures: int
    keys: list[str]


class ResultStore:
    """For each case, a `Record` with its packed arrays, or a `MissingResult` (a gap), or both.

    If a later run gives no result, the earlier one is kept. It is marked `outdated` unless the test was only skipped.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written: set[str] = set()
        self._database = Database(folder / "results.sqlite", SCHEMA, FORMAT, "--bench-dir")

    @property
    def exists(self) -> bool:
        return self._database.path.exists()

    def open(self) -> None:
        """Create it if it is not there."""
        with self._database.transaction():
            pass

    def no_results(self) -> UsageError:
        return UsageError(f"{self.folder} holds no results; run some cases first, as in: pytest cases/")

    def is_empty(self) -> bool:
        return not self._select("SELECT 1 FROM results LIMIT 1")

    def has_outcomes(self) -> bool:
        """A store may hold nothing but cases that ended without a result."""
        return not self.is_empty() or bool(self._select("SELECT 1 FROM gaps LIMIT 1"))

    def records(self) -> list[Record]:
        return [self._record(text) for (text,) in self._select("SELECT summary FROM results ORDER BY key")]

    def gaps(self) -> list[MissingResult]:
        texts = self._select("SELECT summary FROM gaps ORDER BY key")
        return [self._read(lambda text: MissingResult.from_json(json.loads(text)), text) for (text,) in texts]

    def shards(self) -> list[Shard]:
        return [Shard(*json.loads(record)) for (record,) in self._select("SELECT record FROM shards")]

    def latest_faults(self) -> list[str]:
        """Return the reasons, other than its cases' verdicts, for which the latest run failed."""
        if not self._select("SELECT 1 FROM sqlite_master WHERE name = 'latest_run'"):
            return []
        texts = [text for (text,) in self._select("SELECT record FROM latest_run")]
        # Format 1 kept a second list, of what left a run unchecked.
        lists = self._read(json.loads, texts[0]).values() if texts else []
        return [fault for faults in lists for fault in faults]

    def put_latest_faults(self, faults: Sequence[str]) -> None:
        with self._database.transaction() as connection:
            connection.execute(LATEST_RUN)
            connection.execute("INSERT OR REPLACE INTO latest_run VALUES (1, ?)", [json.dumps({"faults": faults})])

    def arrays(self, record: Record) -> dict[str, NDArray[Any]]:
        return self._read(unpack_arrays, self._packed_arrays(case_key(record.case)))

    def result(self, record: Record) -> Result:
        return Result.restore(record, self.arrays(record))

    def put(self, record: Record, arrays: bytes) -> None:
        key = case_key(record.case)
        with self._writing(key) as connection:
            row = (key, json.dumps(record.to_json()), arrays)
            connection.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", row)
            connection.execute("DELETE FROM gaps WHERE key = ?", [key])

    def put_gap(self, gap: MissingResult) -> None:
        key = case_key(gap.case)
        with self._writing(key) as connection:
            connection.execute("INSERT OR REPLACE INTO gaps VALUES (?, ?)", (key, json.dumps(gap.to_json())))
            if not gap.skipped:
                connection.execute(OUTDATE, [key])

    @contextmanager
    def _writing(self, key: str) -> Iterator[sqlite3.Connection]:
        with self._database.transaction() as connection:
            if not self.written:
                # A store of format 1 becomes one of format 2 with its first new result.
                connection.execute(f"PRAGMA user_version = {FORMAT}")
            self.written.add(key)
            yield connection

    def put_shard(self, shard: Shard) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM shards WHERE count != ?", [shard.out_of])
            row = (shard.number, shard.out_of, json.dumps(shard))
            connection.execute("INSERT OR REPLACE INTO shards VALUES (?, ?, ?)", row)

    def merge_from(self, others: Sequence["ResultStore"]) -> tuple[list[Record], list[MissingResult]]:
        """Copy in the results and gaps of other stores, and return them. Of a shard, only its latest run counts."""
        records: dict[str, Record] = {}
        gaps: dict[str, MissingResult] = {}
        for other in others:
            is_this_store = other.folder.resolve() == self.folder.resolve()
            shards = other.shards()
            latest = {key for shard in shards for key in shard.keys}
            for key, text in other._select("SELECT key, summary FROM results"):
                if key in latest or not shards:
                    records[key] = other._record(text)
                    gaps.pop(key, None)
                    if not is_this_store:
                        arrays = other._packed_arrays(key)
                        other._read(unpack_arrays, arrays)  # So that damage is not copied.
                        self.put(records[key], arrays)
            for gap in other.gaps():
                key = case_key(gap.case)
                if key in latest or not shards:
                    gaps[key] = gap
                    if gap.skipped:
                        records.pop(key, None)
                    self.put_gap(gap)
        return list(records.values()), list(gaps.values())

    def close(self) -> None:
        self._database.close()

    def _record(self, text: str) -> Record:
        return self._read(lambda text: Record.from_json(migrate_record(json.loads(text))), text)

    def _read(self, decode: Callable[[Any], T], stored: str | bytes) -> T:
        try:
            return decode(stored)
        except DECODE_ERRORS as error:
            advice = "move it away and run the cases again, which the call cache will answer"
            raise StorageError(f"{self._database.path} is damaged ({first_line(error)}); {advice}") from None

    def _select(self, query: str, *values: str) -> list[Any]:
        """Return all rows at once. A cursor left open by an error would outlive its connection."""
        if not self.exists:
            return []
        with self._database.transaction() as connection:
            return connection.execute(query, values).fetchall()

    def _packed_arrays(self, key: str) -> bytes:
        """In a damaged store the row may be gone. It then gives no bytes, which cannot be unpacked."""
        rows = self._select("SELECT arrays FROM results WHERE key = ?", key)
        return rows[0][0] if rows else b""


def case_key(case: Case) -> str:
    # An id loses letters outside ASCII, so names come whole too.
    # With the target, so that a run of `prod=hf:./candidate` does not replace the results of another `prod`.
    return json.dumps([case.study, case.id, case.dataset, case.shift, case.model.name, case.model.resolved])


class MemoryStore(ResultStore):
    """Results in memory, which stay as they are when a later run replaces them in the store."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._kept: dict[str, tuple[Record, bytes]] = {}

    @classmethod
    def of(cls, store: ResultStore) -> "MemoryStore":
        snapshot = cls(store.folder)
        for text, arrays in store._select("SELECT summary, arrays FROM results ORDER BY key"):
            snapshot.put(store._record(text), arrays)
        return snapshot

    def records(self) -> list[Record]:
        return [record for record, _ in self._kept.values()]

    def arrays(self, record: Record) -> dict[str, NDArray[Any]]:
        return self._read(unpack_arrays, self._kept[case_key(record.case)][1])

    def put(self, record: Record, arrays: bytes) -> None:
        self._kept[case_key(record.case)] = record, arrays
