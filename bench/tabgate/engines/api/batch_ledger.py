"""Remembers which requests are with a service's Batch API, in `batches.sqlite` in the cache folder."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from tabgate.core.storage import Database

FORMAT = 1
SCHEMA = """
    CREATE TABLE IF NOT EXISTS requests (key TEXT PRIMARY KEY, file_id TEXT NOT NULL, uploaded REAL, adapted TEXT)
"""


@dataclass(frozen=True)
class Submission:
    """An uploaded file of requests.

    It is recorded before its batch is created, so a crash in between cannot leave a batch that nobody knows of.
    `uploaded` is by the service's clock, and `adapted` says how the requests were changed to suit the service.
    """

    file_id: str
    uploaded: float
    adapted: str


class BatchLedger:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "batches.sqlite", SCHEMA, FORMAT)

    def find(self, keys: Sequence[str]) -> dict[Submission, set[str]]:
        """Return the submissions that hold any of these requests, each with the keys that it holds."""
        found: dict[Submission, set[str]] = {}
        with self._database.transaction() as connection:
            for key in keys:
                row = connection.execute(
                    "SELECT file_id, uploaded, adapted FROM requests WHERE key = ?", [key]
                ).fetchone()
                if row:
                    found.setdefault(Submission(*row), set()).add(key)
        return found

    def add(self, submission: Submission, keys: Iterable[str]) -> None:
        with self._database.transaction() as connection:
            rows = [(key, *astuple(submission)) for key in keys]
            connection.executemany("INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?)", rows)

    def remove(self, keys: Iterable[str]) -> None:
        with self._database.transaction() as connection:
            connection.executemany("DELETE FROM requests WHERE key = ?", [[key] for key in keys])

    def close(self) -> None:
        self._database.close()
