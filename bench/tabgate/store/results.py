"""The result store: the latest result of every case that was run with this folder, and how reports read it."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tabgate.core.storage import DAMAGE, Database, unpack_arrays
from tabgate.errors import StorageError, UsageError, first_line
from tabgate.models.specs import ModelSpec
from tabgate.prompts.templates import DEFAULT
from tabgate.running.case import Case
from tabgate.running.outcomes import OUTDATED, SOUND
from tabgate.running.record import Gap, Record
from tabgate.running.result import EXHIBIT, Result, sample_of, vote_of
from tabgate.running.study import main_metric_of
from tabgate.stats.metrics import BUILT_IN, METRICS, metric_for
from tabgate.stats.sample import Sample, Units
from tabgate.store.migrations import migrated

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
# How many rows' influence is kept, since several tables ask for the same.
ROWS_KEPT = 25_000_000
# Likewise for the predictions themselves, which take 32 bytes a row or more.
BYTES_KEPT = 150_000_000
# The target of the model that stands for a vote.
VOTE = "vote"

RowInfluence = tuple[Units, NDArray[np.float32]]


class _Predicted(NamedTuple):
    arrays: dict[str, NDArray[Any]]
    sample: Sample
    size: int


class Shard(NamedTuple):
    """The latest run of one shard. `selection` is a digest of all the shards' items, and `keys` are its own cases."""

    number: int
    out_of: int
    selection: str
    finished: bool
    failures: int
    keys: list[str]


class Store:
    """For each case, a `Record` with its packed arrays, or a `Gap`, or both.

    A gap keeps an earlier result of its case, which is `outdated` unless its test was merely skipped.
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
        return not list(self._select("SELECT 1 FROM results LIMIT 1"))

    def has_outcomes(self) -> bool:
        """A store may hold nothing but cases that ended without a result."""
        return not self.is_empty() or bool(list(self._select("SELECT 1 FROM gaps LIMIT 1")))

    def records(self) -> list[Record]:
        return [self._record(text) for (text,) in self._select("SELECT summary FROM results ORDER BY key")]

    def gaps(self) -> list[Gap]:
        texts = self._select("SELECT summary FROM gaps ORDER BY key")
        return [self._read(lambda text: Gap.from_json(json.loads(text)), text) for (text,) in texts]

    def shards(self) -> list[Shard]:
        return [Shard(*json.loads(record)) for (record,) in self._select("SELECT record FROM shards")]

    def latest_faults(self) -> list[str]:
        """What failed the latest run, beyond what its cases show."""
        if not list(self._select("SELECT 1 FROM sqlite_master WHERE name = 'latest_run'")):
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
        ((packed,),) = self._select("SELECT arrays FROM results WHERE key = ?", case_key(record.case))
        return self._read(unpack_arrays, packed)

    def result(self, record: Record) -> Result:
        return Result.restore(record, self.arrays(record))

    def put(self, record: Record, arrays: bytes) -> None:
        key = case_key(record.case)
        with self._writing(key) as connection:
            row = (key, json.dumps(record.to_json()), arrays)
            connection.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", row)
            connection.execute("DELETE FROM gaps WHERE key = ?", [key])

    def put_gap(self, gap: Gap) -> None:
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

    def absorb(self, others: Sequence["Store"]) -> tuple[list[Record], list[Gap]]:
        """Copy in the results and gaps of other stores, and return them. Of a shard, only its latest run counts."""
        records: dict[str, Record] = {}
        gaps: dict[str, Gap] = {}
        for other in others:
            is_this_store = other.folder.resolve() == self.folder.resolve()
            shards = other.shards()
            latest = {key for shard in shards for key in shard.keys}
            for key, text, arrays in other._select("SELECT key, summary, arrays FROM results"):
                if key in latest or not shards:
                    records[key] = other._record(text)
                    gaps.pop(key, None)
                    if not is_this_store:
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
        return self._read(lambda text: Record.from_json(migrated(json.loads(text))), text)

    def _read(self, decode: Callable[[Any], T], stored: str | bytes) -> T:
        try:
            return decode(stored)
        except DAMAGE as error:
            advice = "move it away and run the cases again, which the call cache will answer"
            raise StorageError(f"{self._database.path} is damaged ({first_line(error)}); {advice}") from None

    def _select(self, query: str, *values: str) -> Iterator[Any]:
        if self.exists:
            with self._database.transaction() as connection:
                yield from connection.execute(query, values)


def case_key(case: Case) -> str:
    # An id loses letters outside ASCII, so names come whole too.
    # With the target, so that a run of `prod=hf:./candidate` does not replace the results of another `prod`.
    return json.dumps([case.study, case.id, case.dataset, case.shift, case.model.name, case.model.resolved])


def _as_a_model(record: Record) -> Record:
    """The vote in a record. It is the same whichever model, serializer, template and further methods asked."""
    method = record.case.method.partition("+")[0]
    model = ModelSpec.restore(f"vote of {method}", VOTE)
    case = replace(record.case, model=model)
    case = case.changed(serializer=None, template=DEFAULT, task_text="context", method=method)
    return Record(
        case=case,
        task=record.task,
        n_test=record.n_test,
        n_predictions=record.n_predictions,
        metrics=record.vote,
        main_metric=record.main_metric if record.main_metric in record.vote else main_metric_of(case, record.task),
        provenance={"data": record.data},
        background=record.background,
        all_rows=record.all_rows,
        soundness=OUTDATED if record.soundness == OUTDATED else SOUND,
        when=record.when,
    )


class Stored:
    """Without `records`, all of the store's, with the metrics that the project has registered since."""

    def __init__(self, store: Store, records: list[Record] | None = None) -> None:
        self.store = store
        self._room = ROWS_KEPT if records is None else 0
        self._influence: dict[tuple[Record, str], RowInfluence] = {}
        self._units: dict[tuple[bytes, bool], Units] = {}
        self._latest: dict[Record, _Predicted] = {}
        self._latest_bytes = 0
        self._most_bytes = BYTES_KEPT if records is None else BYTES_KEPT // 100
        self._voters: dict[Record, Record] = {}
        self.records = [self._measured(record) for record in store.records()] if records is None else records

    def results(self, among: Iterable[Record]) -> Iterator[Result]:
        return map(self.store.result, among)

    def with_votes(self, records: Sequence[Record]) -> list[Record]:
        """And for each that has a vote of its examples, a record of that vote as if it were a model."""
        votes = {_as_a_model(record): record for record in records if record.vote}
        self._voters |= votes
        return [*records, *votes]

    def behind(self, record: Record) -> Record:
        """The stored result that a vote was taken from. Any other record stands for itself."""
        return self._voters.get(record, record)

    def sample(self, record: Record) -> Sample:
        return self._predicted(record).sample

    def predictions(self, record: Record) -> dict[str, NDArray[Any]]:
        """Its stored arrays, without the exhibits."""
        return self._predicted(record).arrays

    def _predicted(self, record: Record) -> _Predicted:
        """The latest are kept, since one mean after another reads the same cases."""
        if record not in self._latest:
            stored = self.store.arrays(self.behind(record))
            arrays = {name: array for name, array in stored.items() if not name.startswith(EXHIBIT)}
            vote = vote_of(arrays["row"], arrays["label"], arrays) if record in self._voters else None
            sample = vote or sample_of(arrays["row"], arrays["label"], arrays, record.provenance)
            self._latest[record] = _Predicted(arrays, sample, size=sum(array.nbytes for array in arrays.values()))
            self._latest_bytes += self._latest[record].size
            while self._latest_bytes > self._most_bytes and len(self._latest) > 1:
                self._latest_bytes -= self._latest.pop(next(iter(self._latest))).size
        return self._latest[record]

    def influence(self, record: Record, name: str) -> RowInfluence | None:
        """The test rows, and each one's influence on a metric. None for a figure that is no metric."""
        if (record, name) in self._influence:
            return self._influence[record, name]
        metric = metric_for(name, record.task) if name in METRICS else None
        if metric is None:
            return None
        sample = self.sample(record)
        usable = metric.usable(sample)
        influence = np.zeros(len(sample), dtype=np.float32)
        influence[usable] = metric.influence_of(sample if usable.all() else sample.take(usable))
        units = sample.units
        if self._room >= len(influence):
            self._room -= len(influence)
            units = self._units.setdefault((units.numbers.tobytes(), units.grouped), units)
            self._influence[record, name] = units, influence
        return units, influence

    def doubt(self, record: Record, name: str) -> tuple[float, float]:
        """How much lower and higher a metric could be, where a service gave only bounds for some scores."""
        metric = metric_for(name, record.task)
        if metric is None or not any(caveat.kind == "censored" for caveat in record.caveats):
            return 0.0, 0.0
        sample = self.sample(record)
        return metric.doubt(sample.take(metric.usable(sample)))

    def _measured(self, record: Record) -> Record:
        """With the user's metrics computed anew, since a metric's code may have changed under its name."""
        metrics = {}
        for name in METRICS:
            metric = None if name in BUILT_IN else metric_for(name, record.task)
            if metric and metric.suits(self.sample(record)):
                metrics[name] = metric.estimate(self.sample(record))
        return replace(record, metrics={**record.metrics, **metrics}) if metrics else record


class Snapshot(Store):
    """Results in memory, which stay as they are when a later run replaces them in the store."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._kept: dict[str, tuple[Record, bytes]] = {}

    @classmethod
    def of(cls, store: Store) -> "Snapshot":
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
