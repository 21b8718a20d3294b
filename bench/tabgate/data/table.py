"""One canonical form for a table, whichever file, client or pandas dtype it came through."""

import hashlib
import json
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.storage import short_digest
from tabgate.core.wording import counted
from tabgate.data.audit import check_columns, check_copies, copies
from tabgate.data.catalog import DEFAULT_TARGETS, Class, Dataset, Task, Unit
from tabgate.data.columns import ColumnReader, texts
from tabgate.data.kinds import column_kinds, kinds_in_words
from tabgate.data.narratives import NARRATIVE_COLUMN, without_answers
from tabgate.data.raw import Fold, RawTable, check_size, few, folded, tidy
from tabgate.data.sheets import NUMBER
from tabgate.data.split_keys import read_keys
from tabgate.data.targets import (
    NO,
    YES,
    check_classes,
    check_complete,
    describe_classes,
    is_regression,
    note_of_na,
    note_of_the_order,
    read_classes,
    unlabelled,
)
from tabgate.errors import DataError

MOST_GROUPS = 20
NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.\d+")
PLACE_NAME = re.compile(r"column \d+")
INDEX_NAMES = ("index", "level_0", "#", "row")


@dataclass(frozen=True)
class Description:
    """What a model may be told about a table. `rule` gives the label 1, where the labels were made by one.

    `classes` says what each label means. `names` has a word or two for each of those meanings.
    `kinds` names the features that hold free text, dates or durations.
    """

    task: Task
    text: str
    classes: tuple[str, ...]
    features: dict[str, str]
    rule: str = ""
    units: Mapping[str, Unit] = field(default_factory=dict)
    numbers_in_words: bool = False
    names: Mapping[str, str] = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Table:
    """Features as float64 or str columns with NaN for missing, and class indices or values as the target.

    `notes` are what its user should be told, by kind. A kind that starts with `note` is no warning.
    `spellings` are the values that stand for each class in the source. Under `split_by`, `keys` has each row's
    group, or its rank in time.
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

    @property
    def groups(self) -> NDArray[np.int64] | None:
        split_by = self.dataset.split_by
        return self.keys if split_by and split_by.group else None

    @cached_property
    def fingerprint(self) -> str:
        """It holds the keys, so that results from two ways of splitting are never averaged."""
        keys = [] if self.keys is None else [self.groups is None, array_digest(self.keys)]
        return short_digest([frame_digest(self.features.rename(columns=folded)), array_digest(self.target), *keys])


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
        if dataset.drop_unlabelled:
            raw = _labelled(dataset, raw)
        features, labels, classes, target, notes = _read(dataset, raw)
        if dataset.repeats == "drop":
            is_copy = copies(features, labels, raw.folds[0] if dataset.test_file else None)
            raw = _without(raw, is_copy, "note repeats", "that repeat another")
            features, labels, classes, target, notes = _read(dataset, raw)
        _check_shape(dataset, features, labels)
        groups = {dataset.rename.get(name, name): _groups(features, name, of) for name, of in dataset.subgroups.items()}
        keys = read_keys(dataset, raw) if dataset.split_by else None
        if dataset.test_file and classes:
            _check_test_classes(labels[raw.folds[0][0]], labels[raw.folds[0][1]], classes)
        if not dataset.suite:
            check_classes(dataset, target, labels, classes)
            check_columns(dataset, features, labels)
            check_copies(dataset, features, labels, raw.folds)
    except DataError as error:
        raise DataError(f"{dataset.name} from {raw.origin}: {error}") from None
    if not dataset.suite:
        notes |= note_of_na(classes) | note_of_the_order(dataset, classes)
        notes["note classes"] = describe_classes(dataset, target, labels, classes)
    kinds = {} if dataset.as_categories else column_kinds(features, dataset.categorical)
    if kinds:
        notes["note kinds"] = f"the baselines encode {kinds_in_words(kinds)}; categorical=COLUMN turns that off"
    description = Description(
        task="regression" if not classes else "binary" if len(classes) == 2 else "multiclass",
        text=dataset.task or f"Each row is one record of a table. Predict its {folded(target)}.",
        classes=tuple(entry.meaning for entry in classes),
        features={dataset.rename.get(name, name): about for name, about in dataset.features.items() if about},
        rule=raw.rule or dataset.rule,
        units={dataset.rename.get(name, name): unit for name, unit in dataset.units.items()},
        names={entry.meaning: _class_name(entry, target, declared=bool(dataset.classes)) for entry in classes},
        kinds={dataset.rename.get(name, name): kind for name, kind in kinds.items()},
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
        keys=keys,
    )


def _labelled(dataset: Dataset, raw: RawTable) -> RawTable:
    frame, target = named_columns(dataset, raw)
    column = frame[target].mask(texts(frame[target]).isin(dataset.missing))
    has_none = unlabelled(dataset, column, folded(target) in map(folded, raw.categorical)).to_numpy()
    return _without(raw, has_none, "note unlabelled", "with no target")


def _without(raw: RawTable, left_out: NDArray[np.bool_], kind: str, which: str) -> RawTable:
    if not left_out.any():
        return raw
    kept = ~left_out
    places = np.cumsum(kept) - 1
    folds = tuple((places[train[kept[train]]], places[test[kept[test]]]) for train, test in raw.folds)
    note = f"{counted(int(left_out.sum()), 'row')} {which} left out; the others are numbered anew"
    return replace(raw, frame=raw.frame[kept], folds=folds, notes={**raw.notes, kind: note})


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
    for name in filter(PLACE_NAME.fullmatch, frame.columns):
        if folded(name) not in map(folded, raw.frame.columns):
            reader.notes[f"no name {name}"] = f"{name} has no name, and is a feature; to leave it out, drop '{name}'"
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


def _class_name(entry: Class, target: str, declared: bool) -> str:
    """Its value in the table, unless that is a code whose meaning is declared."""
    if not declared:
        return entry.meaning.removeprefix(f"{folded(target)} is ")
    is_word = re.fullmatch(r"[^\W\d_][\w -]+", entry.values[0])
    return entry.values[0] if is_word else entry.meaning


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
        raise DataError("expected {:,} rows of {} features, found {:,} of {}".format(*dataset.shape, *features.shape))
    for label, entry in enumerate(dataset.classes):
        found = int((labels == label).sum())
        if entry.rows is not None and found != entry.rows:
            raise DataError(f"expected {entry.rows:,} rows of class {entry.values[0]}, found {found:,}")


def _check_test_classes(train: NDArray[Any], test: NDArray[Any], classes: tuple[Class, ...]) -> None:
    if np.isin(test, train).mean() < 0.5 or len(set(test)) < 2:
        first, second = (few([classes[label].values[0] for label in np.unique(part)]) for part in (train, test))
        raise DataError(f"the training rows have the classes {first}, and the test rows {second}")


def named_columns(dataset: Dataset, raw: RawTable) -> tuple[pd.DataFrame, str]:
    """The target and the features, under their declared spelling and in their declared order."""
    check_size(*raw.frame.shape)
    targets = dataset.target or ((raw.target,) if raw.target else ())
    if not targets:
        raise DataError("it names no target column; declare one under [tool.tabgate.datasets]")
    mentioned = (*dataset.features, *dataset.drop, *dataset.categorical, *dataset.rename, *dataset.subgroups)
    declared = {folded(name): name for name in (*targets, *mentioned)}
    frame = _without_index(raw.frame, set(declared))
    names = [declared.get(folded(name), tidy(name)) for name in frame.columns]
    counts = Counter(map(folded, names))
    repeated = [name for name in names if counts[folded(name)] > 1]
    if repeated:
        raise DataError(f"the column {repeated[0]!r} appears twice")

    present = [name for name in targets if name in names]
    if len(present) > 1:
        raise DataError(f"both {present[0]!r} and {present[1]!r} could be the target; name one with --bench-target")
    if not present:
        raise no_target(names, targets)
    features = list(dataset.features) or [name for name in names if name not in (*targets, *dataset.drop)]
    # With `features` declared, a column to drop does no harm by its absence. Otherwise, it is likely misspelt.
    needed = (*features, *dataset.categorical, *(() if dataset.features or raw.folds else dataset.drop))
    absent = [name for name in needed if name not in names]
    if absent:
        raise DataError(f"it has no column {absent[0]!r}; its columns are {few(names)}")
    if not features or frame.empty:
        raise DataError("it has no rows" if features else "it has no column beside the target")
    frame = frame.set_axis(names, axis=1)[[present[0], *features]].reset_index(drop=True)
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = _as_text(frame[name])
    return frame, present[0]


def _as_text(column: pd.Series) -> pd.Series:
    """A column of any objects, such as lists or bytes. NumPy would leave the middle of a long list out."""
    try:
        with np.printoptions(threshold=sys.maxsize):
            return column.astype("str")
    except UnicodeDecodeError:
        advice = f"leave it out with --bench-drop '{column.name}'"
        raise DataError(f"the column {column.name} holds bytes that are no text; {advice}") from None


def no_target(header: Sequence[str], targets: Sequence[str]) -> DataError:
    names = [name.strip() for name in header if name.strip()]
    if len(names) == 1:
        return DataError(f"it has one column only, {few(names)}; separate columns by commas, semicolons, tabs or |")
    wanted = " or ".join(map(repr, targets))
    advice = ". Name the target with --bench-target" if tuple(targets) == DEFAULT_TARGETS else ""
    if 2 * sum(bool(NUMBER.fullmatch(name)) for name in names) >= len(names):
        advice = ". If that is a row, add a header that names the columns"
    return DataError(f"it has no column {wanted}; its columns are {few(names)}{advice}")


def _without_index(frame: pd.DataFrame, declared: set[str]) -> pd.DataFrame:
    """A saved index comes first, and has no name or only counts the rows. A trailing separator leaves empty cells."""
    kept: list[int] = []
    names = list(frame.columns)
    for place, name in enumerate(frame.columns):
        column = frame.iloc[:, place]
        if NO_NAME.fullmatch(tidy(name)):
            filled = column.notna() & (column.astype("str").str.strip() != "")
            if kept and filled.any():
                names[place] = f"column {place + 1}"
                # A cell too many pushes the rest of its row into the empty column after a trailing separator.
                is_last = all(NO_NAME.fullmatch(tidy(later)) for later in frame.columns[place:])
                if is_last and not filled.all() and names[place] not in declared:
                    raise DataError(
                        f"{names[place]} has values and no name, as in data row {filled.argmax() + 1}; is a separator "
                        f"left unquoted? If not, name it, or leave it out with --bench-drop '{names[place]}'"
                    )
                kept.append(place)
        elif kept or folded(name) not in INDEX_NAMES or folded(name) in declared or not _counts_rows(column):
            kept.append(place)
    return frame.set_axis(names, axis=1).iloc[:, kept]


def _counts_rows(column: pd.Series) -> bool:
    steps = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float) - np.arange(len(column))
    return bool((steps == 0).all() or (steps == 1).all())
