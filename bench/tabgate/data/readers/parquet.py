"""Reads Parquet: one file, or the folder of parts that Spark, Dask and pandas write."""

from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from tabgate.core.version_control import LFS_REASON, is_lfs_pointer
from tabgate.data.raw_table import READING_NOTE, RawTable, check_limit, check_size, quote_names, source_file
from tabgate.errors import DataError

# Formats that keep replaced and deleted rows in their Parquet files, by the metadata that says which rows count.
VERSIONED_FORMATS = {
    "_delta_log": "a Delta Lake table",
    "metadata/*.metadata.json": "an Apache Iceberg table",
    ".hoodie": "an Apache Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}


def is_partitioned_table(folder: Path) -> bool:
    """Whether a folder holds the parts of one table, and not a separate table in each file."""
    if _versioned_format(folder):
        return True
    inside = [each for each in folder.iterdir() if each.name[0] not in "._"]
    are_parts = all(_is_part(each) for each in inside)
    return bool(inside) and (are_parts or folder.suffix.lower() == ".parquet")


def _versioned_format(folder: Path) -> str:
    """Return the format of the versioned table that the folder is, or is a part of. Else an empty string."""
    for each in (folder, *folder.absolute().parents):
        for pattern, name in VERSIONED_FORMATS.items():
            if any(each.glob(pattern)):
                return name
    return ""


def _is_part(path: Path) -> bool:
    if path.is_dir():
        return "=" in path.name and any(path.rglob("*.parquet"))
    return path.name.startswith(("part-", "part.")) and path.suffix == ".parquet"


def read_parquet(path: Path) -> RawTable:
    versioned = _versioned_format(path) if path.is_dir() else ""
    if versioned:
        raise DataError(
            f"it is in {versioned}, whose Parquet files also hold replaced and deleted rows; "
            "read its current rows with that format's own library, and save them as one Parquet file"
        )
    files = [each for each in path.rglob("*.parquet") if each.is_file()] if path.is_dir() else []
    if any(map(is_lfs_pointer, files)):
        raise DataError(LFS_REASON)
    parts = list(map(Path, ds.dataset(path).files)) if path.is_dir() else [path]
    if not parts:
        raise DataError("it is empty")
    check_limit("bytes", sum(part.stat().st_size for part in parts))
    names = pq.read_schema(parts[0]).names
    check_size(sum(pq.read_metadata(part).num_rows for part in parts), len(names))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise DataError(f"the column {repeated[0]!r} appears twice")
    for part in parts[1:]:
        strangers = sorted(set(names) ^ set(pq.read_schema(part).names))
        if strangers:
            raise DataError(
                f"its parts {parts[0].name} and {part.name} do not both have the columns {quote_names(strangers)}"
            )

    frame = pd.read_parquet(path)
    notes = {}
    # pandas restores a saved index. Other readers see it as columns, so we do too.
    levels = [str(name) for name in frame.index.names if name in names and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
        notes[f"{READING_NOTE} index"] = f"the saved index {quote_names(levels)} is a feature, unless you drop it"
    categorical = tuple(frame.select_dtypes("category").columns)
    source = source_file(path, len(frame), lambda decimal: pd.read_parquet(path))
    return RawTable(frame, path.name, categorical=categorical, notes=notes, files=source)
