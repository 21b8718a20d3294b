"""Collects the results that `--bench-update` accepts, and writes them as goldens when the run ends."""

import tempfile
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import IO

from tabgate.core.storage import storage_errors, unpack_arrays
from tabgate.gate.goldens.files import GoldenFiles
from tabgate.gate.goldens.golden import Golden
from tabgate.results.case_definition import Case
from tabgate.results.record import Record


class PendingUpdates:
    """Accepted results, spooled to a temporary file so that a large run does not hold them in memory."""

    def __init__(self, goldens: GoldenFiles) -> None:
        self._goldens = goldens
        self._waiting: dict[Path, list[tuple[Record, int, int]]] = defaultdict(list)

    @cached_property
    def _spool(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def add(self, record: Record, arrays: bytes) -> None:
        with storage_errors("write to", Path(tempfile.gettempdir())):
            start = self._spool.tell()
            size = self._spool.write(arrays)
            self._spool.flush()
        self._waiting[self._goldens.path(record.case)].append((record, start, size))

    def write(self, but_for: Collection[str] = ()) -> list[Path] | None:
        """Write the goldens, except for the models in `but_for`. Return the changed files, or None if nothing was
        added.
        """
        if not self._waiting:
            return None
        with self._spool:
            return [
                path
                for group in self._waiting.values()
                if group[0][0].case.model.name not in but_for
                for path in self._goldens.update(self._golden(*each) for each in group)
            ]

    def _golden(self, record: Record, start: int, size: int) -> tuple[Case, Golden]:
        self._spool.seek(start)
        return Golden.accepted(record, unpack_arrays(self._spool.read(size)))
