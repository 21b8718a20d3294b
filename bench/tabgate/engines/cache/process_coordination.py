"""Coordinates the processes on one machine: who is fetching which reply, what was spent, and what has failed.

The processes on one machine meet in the cache folder. Before it asks a model, a process claims the missing keys in
`running/running.sqlite`, and waits for those that another holds. The budget's ledger and the run's failures are there
too. Each process keeps a file locked while it lives, so a killed one's claims lapse at once.
"""

import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tabgate.core.storage import Database

FORMAT = 1
SCHEMA = """
    CREATE TABLE IF NOT EXISTS claims (key TEXT PRIMARY KEY, owner TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS spending (run TEXT, owner TEXT, spent REAL, held REAL, PRIMARY KEY (run, owner));
    CREATE TABLE IF NOT EXISTS failures (run TEXT, subject TEXT, reason TEXT, PRIMARY KEY (run, subject))
"""


class Coordinator:
    def __init__(self, folder: Path) -> None:
        self.name = uuid.uuid4().hex
        self._folder = folder / "running"
        self._database = Database(self._folder / "running.sqlite", SCHEMA, FORMAT)
        self._presence = self._lock(self.name)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._database.transaction() as connection:
            if not self._presence.is_locked:
                self._presence.acquire()
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def is_alive(self, owner: str) -> bool:
        if owner == self.name:
            return True
        lock = self._lock(owner)
        try:
            with lock.acquire(timeout=0):
                pass
        except Timeout:
            return True
        Path(lock.lock_file).unlink(missing_ok=True)
        return False

    @contextmanager
    def claiming(self, keys: Iterable[str]) -> Iterator[list[str]]:
        """Claim and yield the keys that no other process is working on. Release them at the end of the block."""
        with self.transaction() as connection:
            owners = [owner for (owner,) in connection.execute("SELECT DISTINCT owner FROM claims")]
            connection.executemany("DELETE FROM claims WHERE owner = ?", [[o] for o in owners if not self.is_alive(o)])
            claim = "INSERT OR IGNORE INTO claims VALUES (?, ?)"
            mine = [key for key in keys if connection.execute(claim, (key, self.name)).rowcount]
        try:
            yield mine
        finally:
            with self.transaction() as connection:
                connection.executemany("DELETE FROM claims WHERE key = ?", [[key] for key in mine])

    def record_failure(self, run_id: str, subject: str, reason: str) -> bool:
        """Record a failure, and return whether it is the run's first for this subject."""
        with self.transaction() as connection:
            insert = "INSERT OR IGNORE INTO failures VALUES (?, ?, ?)"
            return bool(connection.execute(insert, (run_id, subject, reason)).rowcount)

    def failures(self, run_id: str) -> dict[str, str]:
        with self._database.transaction() as connection:
            return dict(connection.execute("SELECT subject, reason FROM failures WHERE run = ?", [run_id]))

    def close(self) -> None:
        self._database.close()
        if self._presence.is_locked:
            self._presence.release()
            Path(self._presence.lock_file).unlink(missing_ok=True)

    def _lock(self, owner: str) -> FileLock:
        return FileLock(self._folder / f"{owner}.lock", thread_local=False)
