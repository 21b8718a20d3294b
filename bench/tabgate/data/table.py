"""`Table`, the one form that every table has once it is read, and the digests that identify it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.hashing import short_digest
from tabgate.data.dataset_declaration import Dataset, Task, UnitConversion
from tabgate.data.original_cells import OriginalCells
from tabgate.data.raw_table import Fold, name_key


@dataclass(frozen=True)
class Description:
    """What a model may be told about a table.

    Attributes:
        text: The task, in words.
        classes: The meaning of each class, in the order of the labels.
        features: A description of each feature that has one.
        rule: The condition for the label 1, if a rule made the labels.
        names: A short name for each meaning in `classes`.
        kinds: The features that hold free text, dates or durations.
    """

    task: Task
    text: str
    classes: tuple[str, ...]
    features: dict[str, str]
    rule: str = ""
    units: Mapping[str, UnitConversion] = field(default_factory=dict)
    numbers_in_words: bool = False
    names: Mapping[str, str] = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Table:
    """A table that has been read and checked.

    Attributes:
        features: Columns of float64 or str, with NaN for a missing value.
        target: Class indices, or the values of a regression.
        notes: Messages for the user, by kind. They are warnings unless the kind starts with `note`.
        spellings: For each class, the values that stand for it in the source.
        keys: Under `split_by`, each row's group or its rank in time.
        original: Reads rows as the table's owner has them.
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
    keys: NDArray[np.int64] | None = None
    original: OriginalCells | None = None

    @property
    def groups(self) -> NDArray[np.int64] | None:
        split_by = self.dataset.split_by
        return self.keys if split_by and split_by.group else None

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the content. It covers the split keys, so results from different splits are never averaged."""
        keys = [] if self.keys is None else [self.groups is None, array_digest(self.keys)]
        return short_digest([frame_digest(self.features.rename(columns=name_key)), array_digest(self.target), *keys])


def array_digest(values: Any) -> str:
    """Return a digest of numbers that does not depend on their dtype or on the machine."""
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
