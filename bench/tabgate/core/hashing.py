"""SHA-256 digests of values and files, for cache keys and provenance."""

import hashlib
import json
from pathlib import Path


def digest(value: object) -> str:
    """Return the SHA-256 of bytes, or of any value that JSON can hold."""
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()


def short_digest(value: object) -> str:
    """Return the first 16 characters of `digest`, which is short enough for a report or a diff."""
    return digest(value)[:16]


def file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
