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
from tabgate.data.costs import Costs
from tabgate.data.dataset_declaration import Dataset, Task, UnitConversion
from tabgate.data.excerpt import Excerpt
from tabgate.data.original_cells import OriginalCells
from tabgate.data.raw_table import Fold, name_key
from tabgate.data.row_ids import Hashes, RowIds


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
        excerpt: Its first rows, as its source spells them.
        declared_groups: The number of each row's `group`.
        group_hashes: In a table with ids and groups, a hash of the name of each row's group.
        positive_is_known: Whether the declaration or the words of two classes say which is positive.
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
    excerpt: Excerpt | None = None
    ids: RowIds | None = None
    weights: NDArray[np.float64] | None = None
    costs: Costs | None = None
    declared_groups: NDArray[np.int64] | None = None
    group_hashes: Hashes | None = None
    positive_is_known: bool = True

    @property
    def groups(self) -> NDArray[np.int64] | None:
        """The groups that intervals count: those of `group`, or else those of `split_by`."""
        return self.split_groups if self.declared_groups is None else self.declared_groups

    @property
    def split_groups(self) -> NDArray[np.int64] | None:
        """The groups that a random split keeps together."""
        split_by = self.dataset.split_by
        if split_by:
            return self.keys if split_by.group else None
        return self.declared_groups

    @property
    def times(self) -> NDArray[np.int64] | None:
        """Under a split by time, each row's rank in time."""
        return self.keys if self.split_groups is None else None

    @cached_property
    def subgroup_numbers(self) -> dict[str, NDArray[np.int8]]:
        return {name: pd.factorize(groups, sort=True)[0].astype(np.int8) for name, groups in self.subgroups.items()}

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the content. Results that differ in a split's keys, weights or costs are never averaged."""
        parts: list[object] = [frame_digest(self.features.rename(columns=name_key)), array_digest(self.target)]
        if self.keys is not None:
            parts += [self.split_groups is None, array_digest(self.keys)]
        if self.ids:
            parts.append(hashlib.sha256(self.ids.hashes.astype("<u8").data).hexdigest())
        parts += [array_digest(each) for each in (self.weights, self.declared_groups) if each is not None]
        if self.costs:
            parts.append([[*at, array_digest([cost])] for at, cost in sorted(self.costs.cells.items())])
        if self.dataset.threshold:
            parts.append(self.dataset.threshold)
        return short_digest(parts)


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
