"""Safe writing to disk: atomic files, packed arrays and versioned SQLite databases.

- If a run is killed, the same command resumes it. Each reply and result is kept as it arrives, and each file is
  replaced whole. The results are the same; a language model's are within its engine's tolerance.
- Two runs can share a folder. They take turns at goldens and reports, and do not ask a model the same thing twice.
- If the disk is full or the cache is read-only, the run stops with one line that names the file, and exits with 1.
- A cached reply that is damaged is asked for again.
- If a database or a golden is damaged, one line names it and says what to do. Nothing is deleted or overwritten.
"""

import io
import json
import math
import os
import re
import sqlite3
import threading
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from tabgate.errors import DatabaseError, StorageError, first_line

SCRATCH = re.compile(r"\.[0-9a-f]{32}\.(tmp|held)")


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    """Return the arrays in NumPy's `.npz` format, for files that other programs open."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **dict(sorted(arrays.items())))
    return buffer.getvalue()


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Return a JSON header line and the arrays' bytes, compressed. This opens ten times faster than an `.npz`."""
    whole = {name: np.asarray(array) for name, array in arrays.items()}
    header = json.dumps([[name, array.dtype.str, array.shape] for name, array in whole.items()])
    deflating = zlib.compressobj(1)
    parts = [deflating.compress(f"{header}\n".encode())]
    parts += [deflating.compress(array.tobytes()) for array in whole.values()]
    return b"".join([*parts, deflating.flush()])


def unpack_arrays(data: bytes) -> dict[str, NDArray[Any]]:
    """Read what `pack_arrays` or `npz_bytes` wrote."""
    if data.startswith(b"PK"):
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            return dict(archive)
    whole = zlib.decompress(data)
    arrays = {}
    start = whole.index(b"\n") + 1
    for name, kind, shape in json.loads(whole[:start]):
        arrays[name] = np.frombuffer(whole, kind, math.prod(shape), start).reshape(shape).copy()
        start += arrays[name].nbytes
    return arrays


def check_format(path: Path, found: int, supported: int, fault: type[StorageError] = StorageError) -> None:
    if found > supported:
        raise fault(f"{path} has format {found}, and this tabgate reads up to {supported}: upgrade tabgate")


@contextmanager
def storage_errors(action: str, path: Path) -> Iterator[None]:
    """Turn a disk or database error into a one-line `StorageError` that names the file."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"cannot {action} {path}: {first_line(error)}") from error


@contextmanager
def atomic_write_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` when the block ends without an error."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with storage_errors("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_stale_scratch(path.parent)
        with _locked_scratch(scratch):
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.replace(path)


@contextmanager
def _locked_scratch(scratch: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock that shows the temporary file's writer to be alive. Remove the file and the lock at the end."""
    lock = scratch.with_suffix(".held")
    with FileLock(lock, blocking=wait):
        try:
            yield
        finally:
            scratch.unlink(missing_ok=True)
            with suppress(OSError):  # On Windows, the lock removes its own file.
                lock.unlink()


@cache
def _remove_stale_scratch(folder: Path) -> None:
    """Remove the temporary files that killed runs left behind. Each process does this once for each folder."""
    for left in folder.glob(".*"):
        if SCRATCH.fullmatch(left.name):
            with suppress(OSError), _locked_scratch(left.with_suffix(".tmp"), wait=False):
                pass


def write_atomically(path: Path, data: bytes) -> None:
    """Write the file so that it is replaced whole or not at all."""
    with atomic_write_path(path) as scratch:
        scratch.write_bytes(data)


# The exceptions that decoding raises on corrupt bytes.
DECODE_ERRORS = (ValueError, TypeError, KeyError, zlib.error, zipfile.BadZipFile)


class Database:
    """A SQLite file with a format version, opened on first use and shared safely between threads and processes.

    `additions` create tables that an older file of the same version lacks, and that its readers can ignore.
    """

    def __init__(
        self, path: Path, schema: str, version: int, moved_by: str = "TABGATE_CACHE_DIR", additions: str = ""
    ) -> None:
        self.path = path
        self._advice = f"it needs a folder that can be written and has room, which {moved_by} can name"
        self._schema = schema
        self._additions = additions
        self._version = version
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                with self._connection:
                    yield self._connection
            except (OSError, sqlite3.Error) as error:
                damaged = getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
                advice = "it is damaged: move it away to start a new one" if damaged else self._advice
                raise DatabaseError(f"cannot use {self.path}: {first_line(error)}; {advice}") from error

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
        try:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            check_format(self.path, found, self._version, DatabaseError)
            if not found:
                # Switching to WAL ignores the busy timeout, so workers that start together take turns.
                with FileLock(self.path.with_name(f".{self.path.name}.lock")):
                    connection.executescript(
                        f"PRAGMA journal_mode = WAL; {self._schema}; PRAGMA user_version = {self._version}"
                    )
            connection.executescript(f"PRAGMA synchronous = NORMAL; {self._additions}")
        except BaseException:
            connection.close()
            raise
        return connection
