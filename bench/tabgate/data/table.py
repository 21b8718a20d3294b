"""One canonical form for a table, whichever file, client or pandas dtype it came through."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.storage import short_digest
from tabgate.data.audit import audit
from tabgate.data.catalog import Class, Dataset, Task, Unit
from tabgate.data.columns import ColumnReader, texts
from tabgate.data.names import named_columns
from tabgate.data.narratives import NARRATIVE_COLUMN, without_answers
from tabgate.data.raw import Fold, RawTable, few, folded
from tabgate.data.targets import (
    NO,
    YES,
    check_complete,
    describe_classes,
    doubts_of_classes,
    is_regression,
    read_classes,
)
from tabgate.errors import DataError

MOST_GROUPS = 20


@dataclass(frozen=True)
class Description:
    """What a model may be told about a table. `rule` gives the label 1, where the labels were made by one."""

    task: Task
    text: str
    classes: tuple[str, ...]
    features: dict[str, str]
    rule: str = ""
    units: Mapping[str, Unit] = field(default_factory=dict)
    numbers_in_words: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """Features as float64 or str columns with NaN for missing, and class indices or values as the target.

    `notes` are what its user should be told, by kind. A kind that starts with `note` is no warning.
    `spellings` are the values that stand for each class in the source.
    """

    dataset: Dataset
    description: Description
    features: pd.DataFrame
    target: NDArray[Any]
    origin: str
    folds: tuple[Fold, ...] = ()
    notes: Mapping[str, str] = field(default_factory=dict)
    subgroups: Mapping[str, NDArray[np.str_]] = field(default_factory=dict)
    spellings: tuple[tuple[str, ...], ...] = ()
    family: str = "real"
    level: int | None = None

    @cached_property
    def fingerprint(self) -> str:
        return short_digest([frame_digest(self.features.rename(columns=folded)), array_digest(self.target)])


def array_digest(values: Any) -> str:
    numbers = np.asarray(values, dtype="<f8")
    return hashlib.sha256(np.where(np.isnan(numbers), np.inf, numbers).astype("<f8", copy=False).data).hexdigest()


def frame_digest(frame: pd.DataFrame) -> str:
    """A digest of names and values that depends neither on the machine nor on the pandas version."""
    whole = hashlib.sha256()
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            content = [array_digest(column)]
        else:
            codes, levels = pd.factorize(column)
            content = [array_digest(codes), *levels.tolist()]
        whole.update(json.dumps([name, content], default=str).encode())
    return whole.hexdigest()


def build_table(dataset: Dataset, raw: RawTable) -> Table:
    """Apply a declaration to raw columns, and refuse columns that are not the declared table."""
    try:
        features, labels, classes, target, notes = _read(dataset, raw)
        _check_shape(dataset, features, labels)
        groups = {dataset.rename.get(name, name): _groups(features, name, of) for name, of in dataset.subgroups.items()}
        if dataset.test_file and classes:
            _check_test_classes(labels[raw.folds[0][0]], labels[raw.folds[0][1]], classes)
    except DataError as error:
        raise DataError(f"{dataset.name} from {raw.origin}: {error}") from None
    if not dataset.suite:
        notes |= doubts_of_classes(labels, classes)
        notes |= {"note classes": describe_classes(target, labels, classes)} | audit(features, labels, dataset.leaks)
    description = Description(
        task="regression" if not classes else "binary" if len(classes) == 2 else "multiclass",
        text=dataset.task or f"Each row is one record of a table. Predict its {folded(target)}.",
        classes=tuple(entry.meaning for entry in classes),
        features={dataset.rename.get(name, name): about for name, about in dataset.features.items() if about},
        rule=raw.rule or dataset.rule,
        units={dataset.rename.get(name, name): unit for name, unit in dataset.units.items()},
    )
    return Table(
        dataset=dataset,
        description=description,
        features=features.rename(columns=dataset.rename),
        target=labels,
        origin=raw.origin,
        folds=raw.folds,
        notes=notes,
        subgroups=groups,
        spellings=tuple(entry.values for entry in classes),
        family=raw.family,
        level=raw.level,
    )


def _read(dataset: Dataset, raw: RawTable) -> tuple[pd.DataFrame, NDArray[Any], tuple[Class, ...], str, dict[str, str]]:
    frame, target = named_columns(dataset, raw)
    if dataset.missing:
        frame = frame.apply(lambda column: column.mask(texts(column).isin(dataset.missing)))
    nominal = {name for name in frame.columns if folded(name) in set(map(folded, raw.categorical))}
    classes: tuple[Class, ...] = ()
    regression = is_regression(dataset, frame[target], target in nominal)
    if not regression:
        labels, classes = read_classes(dataset, frame.pop(target))
    reader = ColumnReader(raw.separator, dataset.decimal, dict(raw.notes))
    categorical = {*dataset.categorical, *(() if dataset.features else nominal - {target})}
    features = reader.read(frame, {target, *dataset.features}, categorical)
    if regression:
        check_complete(features[target])
        labels = features.pop(target).to_numpy()
    for name in features.select_dtypes(exclude="number").columns:
        if folded(name) == NARRATIVE_COLUMN:
            story = without_answers(
                features[name], target, [*YES, *NO, *(value for entry in classes for value in entry.values)]
            )
            if not story.equals(features[name]):
                reader.notes["note answers"] = f"{name} states its rows' answers, and those clauses are left out"
            features = features.assign(**{name: story}).rename(columns={name: NARRATIVE_COLUMN})
    return features, labels, classes, target, reader.notes


def _groups(features: pd.DataFrame, name: str, meanings: Mapping[str, str]) -> NDArray[np.str_]:
    if name not in features:
        raise DataError(f"subgroups names {name!r}, and the features are {few(list(features.columns))}")
    values = texts(features[name]).fillna("missing")
    count = values.nunique()
    if count > MOST_GROUPS:
        raise DataError(f"{name} has {count:,} values, and subgroups take a column with at most {MOST_GROUPS}")
    return values.replace(dict(meanings)).str.slice(0, 60).to_numpy(dtype=str)


def _check_shape(dataset: Dataset, features: pd.DataFrame, labels: NDArray[Any]) -> None:
    if dataset.shape and features.shape != dataset.shape:
        raise DataError(
            "expected {:,} rows of {} features, found {:,} of {}".format(*dataset.shape, *features.shape),
        )
    for label, entry in enumerate(dataset.classes):
        found = int((labels == label).sum())
        if entry.rows is not None and found != entry.rows:
            raise DataError(f"expected {entry.rows:,} rows of class {entry.values[0]}, found {found:,}")


def _check_test_classes(train: NDArray[Any], test: NDArray[Any], classes: tuple[Class, ...]) -> None:
    if np.isin(test, train).mean() < 0.5 or len(set(test)) < 2:
        first, second = (few([classes[label].values[0] for label in np.unique(part)]) for part in (train, test))
        raise DataError(f"the training rows have the classes {first}, and the test rows {second}")
