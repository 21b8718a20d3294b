"""The catalog of datasets by name: the built-in ones, and those that users register."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tabgate.core.registry import Registry
from tabgate.core.settings import validate_declaration
from tabgate.data.dataset_declaration import (
    DECLARABLE_SPLITS,
    GENERATORS,
    REMOTE_SOURCE,
    Dataset,
)
from tabgate.data.raw_table import RawTable

# A registration that sets only these fields amends the table's existing declaration.
AMENDMENTS = frozenset({"split_by", "split", "held_out", "keep", "repeats", "leaks"})
DECLARABLE_SPLITS.add("kfold", None)
DECLARABLE_SPLITS.add("holdout", None)
# Suites that are listed by hand, beside those that come from the `suite` field of declarations.
SUITES = Registry[tuple[str, ...]]("suite")


DATASETS = Registry[Dataset]("dataset", "`tabgate list` names them all; a file, a folder or openml:ID works too.")
_BUILTIN: dict[str, Dataset] = {}


def register_dataset(name: str, /, **fields: Any) -> None:
    """Add a dataset to the catalog.

    Args:
        name: What a grid or `--bench-dataset` takes.
        fields: Those of a declaration. With no `file`, `source` or `recipe`, it is looked for in the data folders.

    >>> register_dataset("churn", file="data/churn.csv", target="churned", task="Will this subscriber cancel?")
    """
    like = str(fields.get("like") or "")
    if not like and fields and set(fields) <= AMENDMENTS and name in DATASETS:
        like = name
    if like:
        original = find_dataset(like)
        fields = original.model_dump(exclude_unset=True) | fields | {"like": original.like or original.name}
        fields.pop("name")
    DATASETS.add(name, validate_declaration(Dataset, {"name": name, **fields}, f"dataset {name}"))


def mark_tables_as_builtin() -> None:
    """Mark every table that is registered so far as built in."""
    _BUILTIN.update(DATASETS.entries)


def is_user_declared(dataset: Dataset) -> bool:
    """Whether the table is the user's own, so that another installation would not know it by name."""
    return _BUILTIN.get(dataset.name) is not dataset and not REMOTE_SOURCE.fullmatch(dataset.name)


def find_dataset(name: str) -> Dataset:
    """Return the catalog entry of that name, or a minimal one for `openml:ID`, `openml-task:ID` and `uci:ID`."""
    if REMOTE_SOURCE.fullmatch(name.lower()):
        return Dataset(name=name.lower(), source=name.lower())
    return DATASETS[name]


def suite(name: str) -> list[str]:
    """The names of the datasets in a suite, which is the field `suite` of their declarations.

    >>> suite("sklearn")[:3]
    ['breast_cancer', 'iris', 'wine']
    """
    originals = (dataset for dataset in DATASETS.entries.values() if dataset.like in ("", dataset.name))
    return list(SUITES.entries.get(name) or (dataset.name for dataset in originals if dataset.suite == name))


def register_suite(name: str, datasets: Iterable[str]) -> None:
    """Name a list of datasets, so that `tabgate.suite(name)` returns it. A dataset may be in any number of these.

    >>> register_suite("small", ["iris", "wine"])
    >>> suite("small")
    ['iris', 'wine']
    """
    SUITES.add(name, tuple(datasets))


def register_published_datasets(path: str | Path) -> None:
    """Add the tables of a published study from a TOML file, as a suite that has the file's name.

    They are used exactly as published: text columns stay categories, and ids, leaks and duplicate rows are not refused.
    For a table of your own, use `register_dataset`, which makes those checks.

    Args:
        path: A file with a TOML table for each dataset, which holds its declaration.

    >>> _ = Path("my_paper.toml").write_text('adult = { source = "openml:1590" }')
    >>> register_published_datasets("my_paper.toml")
    >>> suite("my_paper")
    ['adult']
    """
    path = Path(path)
    for name, fields in tomllib.loads(path.read_text("utf-8-sig")).items():
        register_dataset(name, suite=path.stem, as_categories=True, **fields)


def _load_from_sklearn(source: re.Match[str]) -> RawTable:
    from sklearn import datasets

    # The diabetes features are standardised by default, which would hide their units from a language model.
    options = {"scaled": False} if source[1] == "diabetes" else {}
    bundle = getattr(datasets, f"load_{source[1]}")(as_frame=True, **options)
    return RawTable(bundle.frame, "scikit-learn", "target")


GENERATORS["sklearn:(breast_cancer|diabetes|digits|iris|wine)"] = _load_from_sklearn


def register_builtin_tables() -> None:
    register_published_datasets(Path(__file__).with_name("sklearn.toml"))
