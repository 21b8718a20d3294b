"""Recognises what Git leaves in place of a file's content: an LFS pointer, or a merge conflict."""

import re
from pathlib import Path

LFS_POINTER = b"version https://git-lfs.github.com/spec/"
LFS_REASON = (
    "it is a Git LFS pointer, and not the file itself; run `git lfs pull`, or in CI set `lfs: true` on the checkout"
)
CONFLICT_START = re.compile(rb"^<{7} ", re.MULTILINE)
CONFLICT_END = re.compile(rb"^>{7} ", re.MULTILINE)


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(LFS_POINTER)) == LFS_POINTER


def conflict_line(data: bytes) -> int | None:
    """Return the number of the line at which an unresolved merge conflict starts, if there is one."""
    start = CONFLICT_START.search(data) if b"<<<<<<< " in data else None
    if start and CONFLICT_END.search(data, start.end()):
        return data.count(b"\n", 0, start.start()) + 1
    return None
