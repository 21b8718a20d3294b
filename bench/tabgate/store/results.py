"""The result store: the latest result of every case that was run with this folder."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from tabgate.core.storage import DAMAGE, Database, unpack_arrays
from tabgate.errors import StorageError, first_line
from tabgate.run.result import Result

FORMAT = 1
SCHEMA = """
    CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, summary TEXT NOT NULL, arrays BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS gaps (key TEXT PRIMARY KEY, summary TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS shards (number INT PRIMARY KEY, count INT, record TEXT NOT NULL)
"""

Summary = dict[str, Any]
T = TypeVar("T")


class Shard(NamedTuple):
    """The latest run of one shard. `selection` is a digest of all the shards' items, and `keys` are its own cases."""

    number: int
    out_of: int
    selection: str
    finished: bool
    failures: int
    keys: list[str]


class Store:
    """A result is its `Result.summary()` with a `verdict`, and its packed arrays. A gap is a `case` with a `reason`.

    Both say `when` their test ran and whether it `failed`.
    A gap keeps an earlier result of its case, with the verdict `outdated` unless its test was merely `skipped`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written: set[str] = set()
        self._database = Database(folder / "results.sqlite", SCHEMA, FORMAT, "--bench-dir")

    def put(self, summary: Summary, arrays: bytes) -> None:
        self.written.add(key := case_key(summary["case"]))
        with self._database.transaction() as connection:
            connection.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", (key, json.dumps(summary), arrays))
            connection.execute("DELETE FROM gaps WHERE key = ?", (key,))

    def put_gap(self, gap: Summary) -> None:
        self.written.add(key := case_key(gap["case"]))
        with self._database.transaction() as connection:
            connection.execute("INSERT OR REPLACE INTO gaps VALUES (?, ?)", (key, json.dumps(gap)))
            if not gap.get("skipped"):
                outdate = "UPDATE results SET summary = json_set(summary, '$.verdict', 'outdated') WHERE key = ?"
                connection.execute(outdate, [key])

    def put_shard(self, shard: Shard) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM shards WHERE count != ?", [shard.out_of])
            connection.execute("INSERT OR REPLACE INTO shards VALUES (?, ?, ?)", (*shard[:2], json.dumps(shard)))

    def shards(self) -> list[Shard]:
        return [Shard(*json.loads(record)) for (record,) in self._select("SELECT record FROM shards")]

    def absorb(self, others: Sequence["Store"]) -> tuple[list[Summary], list[Summary]]:
        """Copy in the results and gaps of other stores, and return them. Of a shard, only its latest run counts."""
        summaries: dict[str, Summary] = {}
        gaps: dict[str, Summary] = {}
        for other in others:
            same, shards = other.folder.resolve() == self.folder.resolve(), other.shards()
            latest = {key for shard in shards for key in shard.keys}
            for key, summary, arrays in other._select("SELECT key, summary, arrays FROM results"):
                if key in latest or not shards:
                    summaries[key] = json.loads(summary)
                    gaps.pop(key, None)
                    if not same:
                        self.put(summaries[key], arrays)
            for gap in other.gaps():
                if (key := case_key(gap["case"])) in latest or not shards:
                    gaps[key] = gap
                    if gap.get("skipped"):
                        summaries.pop(key, None)
                    self.put_gap(gap)
        return list(summaries.values()), list(gaps.values())

    @property
    def exists(self) -> bool:
        return self._database.path.exists()

    def is_empty(self) -> bool:
        return not list(self._select("SELECT 1 FROM results LIMIT 1"))

    def summaries(self) -> list[Summary]:
        return [self._read(json.loads, text) for (text,) in self._select("SELECT summary FROM results ORDER BY key")]

    def gaps(self) -> list[Summary]:
        return [self._read(json.loads, text) for (text,) in self._select("SELECT summary FROM gaps ORDER BY key")]

    def entries(self, among: Iterable[Summary]) -> Iterator[tuple[Summary, dict[str, NDArray[Any]]]]:
        """These summaries, each with its arrays."""
        for summary in among:
            ((arrays,),) = self._select("SELECT arrays FROM results WHERE key = ?", case_key(summary["case"]))
            yield summary, self._read(unpack_arrays, arrays)

    def result(self, summary: Summary) -> Result:
        return Result.restore(*next(self.entries([summary])))

    def results(self) -> Iterator[Result]:
        for summary, arrays in self._select("SELECT summary, arrays FROM results ORDER BY key"):
            yield Result.restore(self._read(json.loads, summary), self._read(unpack_arrays, arrays))

    def close(self) -> None:
        self._database.close()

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


def case_key(case: Mapping[str, Any]) -> str:
    # An id loses letters outside ASCII, so names come whole too.
    # With the target, so that a run of `prod=hf:./candidate` does not replace the results of another `prod`.
    return json.dumps([case[name] for name in ("study", "case_id", "dataset", "shift", "model", "target")])
