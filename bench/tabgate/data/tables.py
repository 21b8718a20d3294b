"""Find each table once per run: in a file, in scikit-learn, from a generator, on OpenML or at UCI.

1. scikit-learn's tables come from scikit-learn, and synthetic ones from their generator, always.
2. The declared `file`, or `<name>.csv`, `.tsv`, `.arff`, `.parquet` or `.xlsx` in a folder named by `TABGATE_DATA_DIR`
   or the `data_dirs` setting. A file holds no OpenML task's folds, so for a task the download goes first.
3. OpenML or UCI, through their clients `openml` and `ucimlrepo`, or a pinned address, through pooch. These are kept in
   the cache folder for later runs.

A table that cannot be had is tried once in a run. A file and a download give the same fingerprint, prompts and scores
when they hold the same values. Rows with missing values are kept for every model.
"""

import uuid
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from tabgate.core.settings import Settings, load_settings
from tabgate.data.catalog import Dataset, find_dataset
from tabgate.data.downloads import Downloads
from tabgate.data.files import find_file, read_file, with_test_file
from tabgate.data.pinned import fetch_pinned
from tabgate.data.raw import RawTable
from tabgate.data.sources import Files, read_source
from tabgate.data.table import Table, build_table
from tabgate.errors import DataUnavailable, TabgateError


class Tables:
    """The tables of one run. What could not be loaded is remembered too, and not tried again."""

    def __init__(self, settings: Settings, run_id: str = "", offline: bool = False) -> None:
        self._root = settings.root
        self._folders = settings.data_folders
        self._downloads = Downloads(settings.cache_dir, offline or settings.offline, run_id or uuid.uuid4().hex)
        self._loaded: dict[str, Table | TabgateError] = {}

    def load(self, name: str) -> Table:
        if name not in self._loaded:
            dataset = find_dataset(name)
            try:
                self._loaded[name] = build_table(dataset, self._read(dataset))
            except TabgateError as error:
                self._loaded[name] = error
            # Arrow keeps what the table took as text, which is several times its size, and nothing else can use that.
            pa.default_memory_pool().release_unused()
        found = self._loaded[name]
        if isinstance(found, TabgateError):
            raise found.with_traceback(None)
        return found

    def _read(self, dataset: Dataset) -> RawTable:
        # A bundled table is always at hand, so a stranger's iris.csv in a data folder never stands in for it.
        if dataset.maker:
            return dataset.maker()
        if dataset.has_reader:
            return read_source(dataset, Files(self._folders, self._downloads.cache_dir, self._downloads.offline))
        if dataset.recipe:
            features, labels = dataset.recipe.sample()
            frame = features.assign(**{dataset.target[0]: labels})
            return RawTable(frame, "its recipe", rule=dataset.recipe.rule, family="llm")
        path = (dataset.file or find_file(dataset, self._folders)) if dataset.target else None
        if path and dataset.needs_its_folds:
            with suppress(DataUnavailable):
                return self._downloads.get(dataset.source)
        if path:
            raw = read_file(self._root / path.expanduser(), dataset)
            if dataset.test_file:
                return with_test_file(raw, self._root / dataset.test_file.expanduser(), dataset)
            return raw
        try:
            if not dataset.source:
                raise DataUnavailable("it has no source to download from")
            if dataset.sha256:
                kept = fetch_pinned(dataset.source, dataset.sha256, self._downloads.cache_dir, self._downloads.offline)
                return read_file(kept, dataset)
            return self._downloads.get(dataset.source)
        except DataUnavailable as error:
            raise DataUnavailable(f"no data for {dataset.name}: {error}{self._where_to_put(dataset)}") from None

    def _where_to_put(self, dataset: Dataset) -> str:
        if not dataset.target:
            return ""
        first = f"{max(self._folders, key=Path.is_dir)} or " if self._folders else ""
        where = f"{first}a folder named by TABGATE_DATA_DIR"
        return f"; put {dataset.like or dataset.name}.csv, or another table file of that name, in {where}"


def feature_names(name: str) -> list[str] | None:
    """As declared, or else from a copy of the table on this machine. Nothing is downloaded."""
    dataset = find_dataset(name)
    if dataset.features:
        return [dataset.rename.get(column, column) for column in dataset.features]
    return _read_names(name, dataset.model_dump_json())


@lru_cache(maxsize=256)
def _read_names(name: str, declaration: str) -> list[str] | None:
    try:
        return list(Tables(load_settings(), offline=True).load(name).features.columns)
    except TabgateError:
        return None
