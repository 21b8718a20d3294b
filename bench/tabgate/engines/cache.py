"""The call cache: what a model answered, by a digest of everything that it was asked."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tabgate.context import RunContext
from tabgate.engines.neighbours import Neighbours
from tabgate.storage import DAMAGE, Database, digest

FORMAT = 1
# By run too, so that runs which trust only their own replies do not overwrite each other's. The latest one is read.
SCHEMA = "CREATE TABLE IF NOT EXISTS calls (key TEXT, run TEXT, reply BLOB NOT NULL, PRIMARY KEY (key, run))"
KEYS_PER_QUERY = 500

T = TypeVar("T")


class CallCache:
    """Replies by key. A fresh run reads only what its own processes wrote, and still stores everything."""

    def __init__(self, folder: Path, context: RunContext | None = None) -> None:
        self.context = context or RunContext()
        self.neighbours = Neighbours(folder)
        self._database = Database(folder / "calls.sqlite", SCHEMA, FORMAT)

    def get(self, keys: Iterable[str], remote: bool = False) -> dict[str, bytes]:
        any_run = not self.context.fresh and (self.context.reuse_remote or not remote)
        found: dict[str, bytes] = {}
        keys = iter(keys)
        with self._database.transaction() as connection:
            while batch := list(itertools.islice(keys, KEYS_PER_QUERY)):
                marks = ",".join("?" * len(batch))
                query = f"SELECT key, reply FROM calls WHERE (? OR run = ?) AND key IN ({marks}) ORDER BY rowid"
                found.update(connection.execute(query, [any_run, self.context.run_id, *batch]))
        return found

    def put(self, key: str, reply: bytes) -> None:
        with self._database.transaction() as connection:
            connection.execute("INSERT OR REPLACE INTO calls VALUES (?, ?, ?)", (key, self.context.run_id, reply))

    def remember(self, request: object, compute: Callable[[], bytes], decode: Callable[[bytes], T]) -> T:
        """A reply that is damaged is computed again."""
        key = digest(request)
        with suppress(*DAMAGE):
            return decode(self.get([key])[key])
        self.put(key, reply := compute())
        return decode(reply)

    def close(self) -> None:
        self.neighbours.close()
        self._database.close()
