"""The results that `--bench-update` has accepted. They wait on the disk, or a large run would fill the memory."""

import tempfile
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import IO

from tabgate.core.storage import explained, unpack_arrays
from tabgate.gate.goldens import Goldens
from tabgate.gate.snapshot import Golden
from tabgate.run.case import Case
from tabgate.run.record import Record


class Updates:
    def __init__(self, goldens: Goldens) -> None:
        self._goldens = goldens
        self._waiting: dict[Path, list[tuple[Record, int, int]]] = defaultdict(list)

    @cached_property
    def _spool(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def add(self, record: Record, arrays: bytes) -> None:
        with explained("write to", Path(tempfile.gettempdir())):
            start = self._spool.tell()
            size = self._spool.write(arrays)
            self._spool.flush()
        self._waiting[self._goldens.path(record.case)].append((record, start, size))

    def write(self) -> list[Path] | None:
        """One golden file at a time. Returns those that changed, or None if nothing was accepted."""
        if not self._waiting:
            return None
        with self._spool:
            return [
                path
                for group in self._waiting.values()
                for path in self._goldens.update(self._golden(*each) for each in group)
            ]

    def _golden(self, record: Record, start: int, size: int) -> tuple[Case, Golden]:
        self._spool.seek(start)
        return Golden.accepted(record, unpack_arrays(self._spool.read(size)))
