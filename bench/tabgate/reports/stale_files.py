"""Keeps an earlier run's verdict from being posted for a later run that was killed or refused."""

import shutil
from contextlib import suppress
from pathlib import Path

from tabgate.core.storage import write_atomically
from tabgate.errors import StorageError

SUMMARY, NO_VALUES = "summary.md", "no-values"
# What states a verdict, in the folder of the result store.
WITH_A_VERDICT = (SUMMARY, "report.md", "report.html", "results.csv", NO_VALUES)
UNFINISHED = "the latest run has not finished"
UNFINISHED_SUMMARY = f"## tabgate: failed\n\nFailed: {UNFINISHED}.\n".encode()


class EarlierReports:
    """Hides a folder's reports as a run starts. They come back only if it ends without touching the gate."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._hidden: list[str] = []

    def hide(self) -> None:
        for name in WITH_A_VERDICT:
            _remove(self._hiding_place(name))
            with suppress(OSError):  # It is not there, or the run will fail on this folder anyway.
                (self._folder / name).replace(self._hiding_place(name))
                self._hidden.append(name)
        if SUMMARY in self._hidden:
            with suppress(StorageError):
                write_atomically(self._folder / SUMMARY, UNFINISHED_SUMMARY)

    def restore(self) -> None:
        """Bring back each one that nothing newer has replaced."""
        for name in self._hidden:
            path = self._folder / name
            with suppress(OSError):
                if not path.exists() or (name == SUMMARY and path.read_bytes() == UNFINISHED_SUMMARY):
                    self._hiding_place(name).replace(path)

    def discard(self) -> None:
        for name in self._hidden:
            _remove(self._hiding_place(name))

    def _hiding_place(self, name: str) -> Path:
        return self._folder / f".{name}.earlier"


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
