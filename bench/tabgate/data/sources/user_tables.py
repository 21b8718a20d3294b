"""Registers tables that are given on the spot: a path, as in `--bench-dataset=churn.csv`, or a DataFrame."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabgate.core.hashing import digest, short_digest
from tabgate.core.settings import load_settings, validate_declaration
from tabgate.data.dataset_declaration import GENERATORS, REMOTE_SOURCE, Dataset
from tabgate.data.raw_table import RawTable, quote_names
from tabgate.data.readers.formats import READERS_BY_SUFFIX
from tabgate.data.readers.parquet import is_partitioned_table
from tabgate.data.sources.catalog import AMENDMENTS, DATASETS, find_dataset, register_dataset
from tabgate.errors import UsageError

SUFFIXES = tuple(READERS_BY_SUFFIX)
LIST_FIELDS = {"classes", "drop", "categorical", "missing", "leaks", "keep", "subgroups"}
# Datasets that were registered from a path or a DataFrame. A later one of the same name may replace them.
_BY_PATH: dict[str, Dataset] = {}
_FRAMES: dict[str, pd.DataFrame] = {}


def parse_declaration_options(pairs: Iterable[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the FIELD=VALUE pairs of `--bench-declare` with the fields `given` by other options."""
    fields = {name: text for name, text in given.items() if text}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise UsageError(f"--bench-declare takes FIELD=VALUE, such as sheet=2026, not {name!r}")
        name, dot, key = name.strip().partition(".")
        earlier = fields.get(name)
        fields[name] = (earlier if isinstance(earlier, dict) else {}) | {key: text} if dot else text
    for name in LIST_FIELDS & fields.keys():
        fields[name] = [value.strip() for value in fields[name].split(",") if value.strip()]
    return fields


def register_paths(texts: Iterable[str], here: Path, fields: Mapping[str, Any]) -> list[str]:
    """Register each file among `texts` with `fields`, and return all datasets' names. A folder means its files.

    The fields among `AMENDMENTS` hold for a table of the catalog too.
    """
    entries = _unique_files(entry for text in texts for entry in _expand_argument(text, here))
    paths = [entry for entry in entries if isinstance(entry, Path)]
    for_files = [name for name in fields if name not in AMENDMENTS or not entries]
    if for_files and not paths:
        raise UsageError(f"{for_files[0]} can be given only for a dataset that is a file or a folder")
    stems = Counter(table_name(path.stem).casefold() for path in paths)
    names: dict[Path, str] = {}
    for path in paths:
        stem = table_name(path.stem)
        declared = _declared(stem)
        # A file that is named like a built-in table is a different table, and must not use its goldens.
        elsewhere = declared and declared.file and (load_settings(here).root / declared.file).resolve() != path
        other = declared and (declared.source or declared.recipe or elsewhere)
        name = table_name(path.name) if other or stems[stem.casefold()] > 1 else declared.name if declared else stem
        if name.casefold() in map(str.casefold, names.values()):
            raise UsageError(f"two files are both called {path.name}; rename one, or declare each in pyproject.toml")
        base = declared.model_dump(exclude_unset=True, exclude={"name"}) if declared and not other else {}
        register_dataset(name, **(base | {"file": path} | dict(fields)))
        if not base:
            _BY_PATH[name] = DATASETS[name]
        names[path] = name
    amendments = {name: value for name, value in fields.items() if name in AMENDMENTS}
    named = (names[entry] if isinstance(entry, Path) else _amended(entry, amendments) for entry in entries)
    return list(dict.fromkeys(named))


def _unique_files(entries: Iterable[str | Path]) -> list[str | Path]:
    """Drop repeats of a file that is named in several ways, as through a link or in another letter case."""
    kept: dict[object, str | Path] = {}
    for entry in entries:
        found = entry.stat() if isinstance(entry, Path) else None
        kept.setdefault((found.st_dev, found.st_ino) if found and found.st_ino else entry, entry)
    return list(kept.values())


def register_frame(frame: pd.DataFrame, name: str | None, fields: Mapping[str, Any]) -> str:
    """Register a DataFrame and return its name. The default name is a hash, so two tables never share results."""
    frame = frame.copy(deep=False)
    with np.printoptions(threshold=sys.maxsize):
        rows = pd.util.hash_pandas_object(frame, index=False, categorize=False).to_numpy()
    content = short_digest([digest(rows.tobytes()), list(map(str, frame.columns)), list(map(str, frame.dtypes))])
    name = name or f"table_{short_digest([content, repr(sorted(fields.items()))])[:6]}"
    if _declared(name):
        raise UsageError(f"the catalog has a table {name}; give the DataFrame another name")
    register_dataset(name, **{**fields, "source": f"frame:{content}"})
    _BY_PATH[name] = DATASETS[name]
    _FRAMES[content] = frame
    for unused in _FRAMES.keys() - {dataset.source.removeprefix("frame:") for dataset in _BY_PATH.values()}:
        del _FRAMES[unused]
    return name


def _load_frame(source: re.Match[str]) -> RawTable:
    frame = _FRAMES[source[1]]
    levels = [str(name) for name in frame.index.names if name is not None and name not in frame.columns]
    notes = (
        {"note index": f"the index {quote_names(levels)} is not used as a feature; call reset_index() to use it"}
        if levels
        else {}
    )
    return RawTable(frame, "the DataFrame", categorical=tuple(frame.select_dtypes("category").columns), notes=notes)


def _amended(name: str, fields: Mapping[str, Any]) -> str:
    """Apply `fields` to a catalog table, and return its name.

    A table with `split_by` gets a new name, so it is never compared with goldens or results of the usual split.
    """
    if not fields:
        return name
    original = find_dataset(name)
    column = validate_declaration(Dataset, {"name": name, **fields}, f"dataset {name}").split_by
    amended = table_name(f"{original.name}_by_{column.column}" if column else original.name)
    register_dataset(amended, like=original.name, **fields)
    return amended


def _declared(name: str) -> Dataset | None:
    if name not in DATASETS or _BY_PATH.get(DATASETS[name].name) is DATASETS[name]:
        return None
    return DATASETS[name]


def table_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).lstrip(".-") or "table"


def _is_table(path: Path) -> bool:
    return is_partitioned_table(path) if path.is_dir() else path.is_file() and path.suffix.lower() in SUFFIXES


def _expand_argument(text: str, here: Path) -> list[str | Path]:
    if REMOTE_SOURCE.fullmatch(text.lower()) or (_declared(text) and not text.lower().endswith(SUFFIXES)):
        return [text]
    path = (here / Path(text).expanduser()).resolve()
    # `os.path` returns False for a text that is too long to be a path, where `Path` would raise.
    if os.path.isdir(path):  # noqa: PTH112
        if is_partitioned_table(path):
            return [path]
        files = sorted(each for each in path.iterdir() if each.name[0] not in ".~" and _is_table(each))
        if not files:
            raise UsageError(f"the folder {text} holds no {', '.join(SUFFIXES)} file")
        return [*files]
    if os.path.isfile(path):  # noqa: PTH113
        if path.suffix.lower() not in (*SUFFIXES, ".txt"):
            raise UsageError(f"{text} has an unsupported file type; save it as one of {', '.join(SUFFIXES)}")
        return [path]
    if "," in text:
        return [entry for part in text.split(",") if part.strip() for entry in _expand_argument(part.strip(), here)]
    if text not in DATASETS and (text.lower().endswith(SUFFIXES) or "/" in text):
        raise UsageError(f"there is no file or folder {text}")
    return [text]


GENERATORS["frame:([0-9a-f]{16})"] = _load_frame
