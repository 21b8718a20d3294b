"""`register_source`: tables that a user's or a study's own function reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pandas as pd

from tabgate.data.dataset_declaration import CUSTOM_SOURCES, Dataset
from tabgate.data.raw_table import RawTable
from tabgate.data.sources.url_download import download_verified
from tabgate.errors import DataError, DataUnavailable, TabgateError, UsageError, first_line

F = TypeVar("F", bound=Callable[..., pd.DataFrame])
RESERVED_NAMES = ("http", "https", "openml", "openml-task", "uci", "sklearn")


@dataclass(frozen=True)
class Files:
    """Where a source finds its files."""

    _folders: Sequence[Path]
    _cache_dir: Path
    _offline: bool

    def get(self, *names: str, url: str = "", sha256: str = "") -> Path:
        """Return the first of these files that is in a data folder. Otherwise download `url` and verify its SHA-256."""
        for path in (folder / name for folder in self._folders for name in names):
            if path.is_file():
                return path
        try:
            if not (url and sha256):
                raise DataUnavailable("it has no URL and SHA-256 to download from")
            return download_verified(url, sha256, self._cache_dir, self._offline)
        except DataUnavailable as error:
            raise DataUnavailable(f"{error}; put {names[0]} in a folder named by TABGATE_DATA_DIR") from None


def register_source(name: str) -> Callable[[F], F]:
    """Add a way to read tables, for those that need more than a declaration. It is called as `read(location, files)`.

    A dataset names it as `source="NAME:LOCATION"`. It gives a DataFrame, which is then read as a file's columns are.
    `files.get(NAME, url=..., sha256=...)` gives the path of a file in a data folder, or else downloads it.
    A synthetic table may describe itself in the frame's `attrs`: its `rule`, its `family` and its complexity `level`.

    >>> import numpy, tabgate
    >>> @register_source("counting")
    ... def counting(location, files):
    ...     numbers = numpy.arange(int(location))
    ...     return pd.DataFrame({"square": numbers**2, "label": numbers > 40})
    >>> tabgate.register_dataset("squares", source="counting:90", keep="square")
    >>> tabgate.evaluate("squares", "logreg-plain").roc_auc
    1.0
    """
    if name.lower() in RESERVED_NAMES:
        raise UsageError(f"the name {name} is taken; give the source another")

    def register(read: F) -> F:
        CUSTOM_SOURCES.add(name, read)
        return read

    return register


def read_source(dataset: Dataset, files: Files) -> RawTable:
    name, _, location = dataset.source.partition(":")
    try:
        frame = CUSTOM_SOURCES[name](location, files)
    except DataUnavailable as error:
        raise DataUnavailable(f"no data for {dataset.name}: {error}") from None
    except TabgateError:
        raise
    except Exception as error:  # It is a user's code.
        raise DataError(f"cannot read {dataset.source}: {type(error).__name__}: {first_line(error)}") from error
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"the source {name} has to return a DataFrame, not {type(frame).__name__}")
    described = {key: frame.attrs[key] for key in ("rule", "family", "level") if key in frame.attrs}
    return RawTable(frame, dataset.source, **described)
