"""Downloads tables from OpenML and UCI through their own clients, and caches them for later runs."""

import json
import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from tabgate.core.storage import atomic_write_path, npz_bytes, storage_errors, unpack_arrays, write_atomically
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.raw_table import Fold, RawTable
from tabgate.data.readers.formats import read_file
from tabgate.errors import DataUnavailable, StorageError, first_line

FOLDER = "openml-v1"
ATTEMPTS = 2


@dataclass
class DownloadCache:
    """Downloaded tables by source. The processes that share `run_id` try a failing download only once."""

    cache_dir: Path
    offline: bool
    run_id: str
    _unreachable: set[str] = field(default_factory=set, init=False)

    def get(self, source: str) -> RawTable:
        stem = self.cache_dir / FOLDER / source.replace(":", "-")
        if not stem.with_suffix(".parquet").exists():
            if self.offline:
                raise DataUnavailable("TABGATE_OFFLINE forbids downloading it")
            with storage_errors("write", stem.parent):
                stem.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(stem.with_suffix(".lock")):
                    if not stem.with_suffix(".parquet").exists():
                        _save(stem, self._download_once(source, stem.with_suffix(".failed")))
        return _load_saved(stem, source)

    def _download_once(self, source: str, failure: Path) -> RawTable:
        last = json.loads(failure.read_bytes()) if failure.exists() else {}
        if last.get("run") == self.run_id:
            raise DataUnavailable(last["reason"])
        service, download = ("UCI", _from_uci) if source.startswith("uci:") else ("OpenML", _from_openml)
        reason = f"{service} cannot be reached"
        if service in self._unreachable:
            raise DataUnavailable(reason)
        import requests

        try:
            return download(source)
        except (requests.ConnectionError, ConnectionError):
            self._unreachable.add(service)
        except Exception as error:  # The clients let their parsers' and transports' own errors through.
            reason = f"{service} did not deliver {source} ({first_line(error)})"
        write_atomically(failure, json.dumps({"run": self.run_id, "reason": reason}).encode())
        raise DataUnavailable(reason)


def _from_uci(source: str) -> RawTable:
    from ucimlrepo import fetch_ucirepo

    data = fetch_ucirepo(id=int(source.removeprefix("uci:"))).data
    # Not `features`, which repeats one column in place of another where two share a name.
    return RawTable(data.original, source, None if data.targets is None else data.targets.columns[0])


def _from_openml(source: str) -> RawTable:
    import openml

    logging.getLogger("openml").setLevel(logging.ERROR)
    retries = openml.config.connection_n_retries
    openml.config.connection_n_retries = min(retries, ATTEMPTS)
    try:
        kind, number = source.split(":")
        folds: list[Fold] = []
        if kind == "openml-task":
            task = openml.tasks.get_task(int(number))
            # A learning-curve task has samples of growing size. The last one has all of a fold's training rows.
            repeats, per_repeat, samples = task.get_split_dimensions()
            folds = [
                task.get_train_test_split_indices(repeat=repeat, fold=fold, sample=samples - 1)
                for repeat in range(repeats)
                for fold in range(per_repeat)
            ]
            dataset = task.get_dataset()
            target = task.target_name
        else:
            dataset = openml.datasets.get_dataset(int(number))
            target = dataset.default_target_attribute
        if dataset.format.lower() == "sparse_arff":
            dataset = openml.datasets.get_dataset(dataset.dataset_id, download_data=True)
            if dataset.data_file:
                return replace(_from_sparse_arff(dataset), origin=source, target=target, folds=tuple(folds))
        frame, _, nominal, names = dataset.get_data()
    finally:
        openml.config.connection_n_retries = retries
    categorical = tuple(name for name, flag in zip(names, nominal, strict=True) if flag)
    return RawTable(frame, source, target, categorical, tuple(folds))


def _from_sparse_arff(dataset: Any) -> RawTable:
    """Read the ARFF file ourselves, since the client's reader fails on a nominal column under pandas 3."""
    raw = read_file(Path(dataset.data_file), Dataset(name="sparse"))
    left_out = [dataset.row_id_attribute, *(dataset.ignore_attribute or ())]
    return replace(raw, frame=raw.frame.drop(columns=left_out, errors="ignore"))


def _save(stem: Path, raw: RawTable) -> None:
    if raw.folds:
        parts = {
            f"{part}{number}": fold[side] for number, fold in enumerate(raw.folds) for side, part in enumerate("ab")
        }
        write_atomically(stem.with_suffix(".npz"), npz_bytes(parts))
    frame = raw.frame.astype(dict.fromkeys(raw.categorical, "str"))
    frame.attrs = {"target": raw.target, "categorical": list(raw.categorical), "folds": len(raw.folds)}
    with atomic_write_path(stem.with_suffix(".parquet")) as scratch:
        frame.to_parquet(scratch)


def _load_saved(stem: Path, source: str) -> RawTable:
    path = stem.with_suffix(".parquet")
    try:
        frame = pd.read_parquet(path)
        facts = frame.attrs
        parts = unpack_arrays(stem.with_suffix(".npz").read_bytes()) if facts["folds"] else {}
        folds = tuple((parts[f"a{n}"].astype(np.int64), parts[f"b{n}"].astype(np.int64)) for n in range(facts["folds"]))
    except Exception as error:
        raise StorageError(f"cannot read {path} ({first_line(error)}); delete it to download the table again") from None
    frame.attrs = {}
    return RawTable(frame, source, facts["target"], tuple(facts["categorical"]), folds)
