"""Loads each table once per run, from a file, scikit-learn, a generator, OpenML or UCI.

A table is looked for in this order:

1. scikit-learn's tables come from scikit-learn, and synthetic ones from their generator, always.
2. The declared `file`, or `<name>.csv`, `.tsv`, `.arff`, `.parquet` or `.xlsx` in a folder named by `TABGATE_DATA_DIR`
   or the `data_dirs` setting. A file holds no OpenML task's folds, so for a task the download goes first.
3. OpenML or UCI, through their clients `openml` and `ucimlrepo`, or a pinned address, through pooch. These are kept in
   the cache folder for later runs.

A failed download is tried only once in a run. A file and a download give the same fingerprint, prompts and scores
when they hold the same values. Rows with missing values are kept for every model.
"""

import uuid
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from tabgate.core.settings import Settings, load_settings
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.raw_table import RawTable
from tabgate.data.readers.formats import find_file, read_file, with_test_file
from tabgate.data.sources.catalog import find_dataset
from tabgate.data.sources.custom import Files, read_source
from tabgate.data.sources.openml_uci import DownloadCache
from tabgate.data.sources.url_download import download_verified
from tabgate.data.table import Table
from tabgate.data.table_builder import build_table
from tabgate.errors import DataError, DataUnavailable, TabgateError


class TableLoader:
    """Loads and caches the tables of one run. It also remembers a failure, and does not try again."""

    def __init__(self, settings: Settings, run_id: str = "", offline: bool = False) -> None:
        self._root = settings.root
        self._folders = settings.data_folders
        self._downloads = DownloadCache(settings.cache_dir, offline or settings.offline, run_id or uuid.uuid4().hex)
        self._loaded: dict[str, Table | TabgateError] = {}

    def load(self, name: str) -> Table:
        if name not in self._loaded:
            dataset = find_dataset(name)
            try:
                self._loaded[name] = build_table(dataset, self._read(dataset))
            except TabgateError as error:
                self._loaded[name] = error
            # Arrow's memory pool would keep the raw text, which is several times the size of the parsed table.
            pa.default_memory_pool().release_unused()
        found = self._loaded[name]
        if isinstance(found, TabgateError):
            raise found.with_traceback(None)
        return found

    def _read(self, dataset: Dataset) -> RawTable:
        # A generated or bundled table comes first, so an unrelated iris.csv in a data folder never replaces it.
        if dataset.generator:
            return dataset.generator().as_its_own_source()
        if dataset.has_custom_source:
            files = Files(self._folders, self._downloads.cache_dir, self._downloads.offline)
            return read_source(dataset, files).as_its_own_source()
        if dataset.recipe:
            features, labels = dataset.recipe.sample()
            frame = features.assign(**{dataset.target[0]: labels})
            return RawTable(frame, "its recipe", rule=dataset.recipe.rule, family="llm")
        path = (dataset.file or find_file(dataset, self._folders)) if dataset.target else None
        if path and dataset.needs_openml_folds:
            with suppress(DataUnavailable):
                return self._downloads.get(dataset.source)
        if path:
            raw = read_file(self._root / path.expanduser(), dataset)
            if dataset.test_file:
                return with_test_file(raw, self._root / dataset.test_file.expanduser(), dataset)
            return raw
        if dataset.test_file:
            return read_file(self._root / dataset.test_file.expanduser(), dataset).as_test_rows()
        try:
            if not dataset.source:
                raise DataUnavailable("it has no source to download from")
            if dataset.sha256:
                kept = download_verified(
                    dataset.source, dataset.sha256, self._downloads.cache_dir, self._downloads.offline
                )
                return read_file(kept, dataset)
            return self._downloads.get(dataset.source).as_its_own_source()
        except DataUnavailable as error:
            raise DataUnavailable(f"no data for {dataset.name}: {error}{self._where_to_put(dataset)}") from None

    def _where_to_put(self, dataset: Dataset) -> str:
        if not dataset.target:
            return ""
        first = f"{max(self._folders, key=Path.is_dir)} or " if self._folders else ""
        where = f"{first}a folder named by TABGATE_DATA_DIR"
        return f"; put {dataset.like or dataset.name}.csv, or another table file of that name, in {where}"


def feature_names(name: str) -> list[str] | None:
    """Return a table's feature names, from its declaration or from a local copy. Nothing is downloaded."""
    dataset = find_dataset(name)
    if dataset.features:
        return [dataset.rename.get(column, column) for column in dataset.features]
    names = _read_names(name, dataset.model_dump_json())
    return None if isinstance(names, TabgateError) else names


def is_unreadable(name: str) -> bool:
    """Whether the table is a file that is refused. Its cases give the cause when they run."""
    dataset = find_dataset(name)
    return dataset.file is not None and isinstance(_read_names(name, dataset.model_dump_json()), DataError)


@lru_cache(maxsize=256)
def _read_names(name: str, declaration: str) -> list[str] | TabgateError:
    try:
        return list(TableLoader(load_settings(), offline=True).load(name).features.columns)
    except TabgateError as error:
        return error.with_traceback(None)
