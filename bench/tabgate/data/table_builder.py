"""Builds a `Table` by applying a dataset's declaration to its raw columns."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.formatting import pluralize
from tabgate.data.column_kinds import column_kinds, describe_kinds
from tabgate.data.column_parsing import ColumnParser, as_text
from tabgate.data.column_selection import (
    select_columns,
)
from tabgate.data.costs import read_costs
from tabgate.data.dataset_declaration import Dataset, TargetClass
from tabgate.data.excerpt import Excerpt
from tabgate.data.leakage import check_duplicate_rows, check_ids_and_leaks, duplicate_rows
from tabgate.data.natural_language_column import NARRATIVE_COLUMN, remove_stated_answers
from tabgate.data.original_cells import OriginalCells
from tabgate.data.raw_table import RawTable, name_key, quote_names
from tabgate.data.row_ids import RowIds, hash_texts
from tabgate.data.special_columns import declared_column, number_groups, read_amounts, read_group_names
from tabgate.data.split_by import read_split_keys
from tabgate.data.table import Description, Table
from tabgate.data.targets import (
    NO,
    YES,
    check_classes,
    check_no_missing_target,
    class_order_note,
    describe_classes,
    is_regression,
    na_class_note,
    positive_is_known,
    read_classes,
    unlabelled_rows,
)
from tabgate.errors import DataError

MAX_SUBGROUPS = 20
POSITIONAL_NAME = re.compile(r"column \d+")


def build_table(dataset: Dataset, raw: RawTable) -> Table:
    """Apply a declaration to a raw table. Raise `DataError` if the table does not match it."""
    try:
        source_ids = RowIds.read(declared_column(dataset, raw, "id", dataset.id)) if dataset.id else None
        if dataset.weight:
            raw = _drop_rows(raw, _read_weights(dataset, raw) == 0, "note weights", "of weight 0")
        if dataset.drop_unlabelled:
            raw = _drop_unlabelled(dataset, raw)
        features, labels, classes, target, parser = _parse_columns(dataset, raw)
        if dataset.repeats == "drop":
            is_copy = duplicate_rows(features, labels, raw.folds[0] if dataset.test_file else None)
            raw = _drop_rows(raw, is_copy, "note repeats", "that repeat another")
            features, labels, classes, target, parser = _parse_columns(dataset, raw)
        _check_shape(dataset, features, labels)
        groups = {
            dataset.rename.get(name, name): _subgroup_labels(features, name, of)
            for name, of in dataset.subgroups.items()
        }
        keys = read_split_keys(dataset, raw) if dataset.split_by else None
        if features.columns.empty and not raw.folds:  # Nothing can be trained on labels alone.
            raw = raw.as_test_rows()
        special = _special_fields(dataset, raw, source_ids, classes, parser.decimal_mark)
        if dataset.test_file and classes and len(raw.folds[0][0]):
            _check_test_classes(labels[raw.folds[0][0]], labels[raw.folds[0][1]], classes)
        if not dataset.suite:
            check_classes(dataset, target, labels, classes)
        if not dataset.suite and dataset.has_model_input and not features.columns.empty:
            check_ids_and_leaks(dataset, features, labels)
            check_duplicate_rows(dataset, features, labels, raw.folds)
    except DataError as error:
        raise DataError(f"{dataset.name} from {raw.origin}: {error}") from None
    notes = parser.notes
    if not dataset.suite:
        notes |= na_class_note(classes) | class_order_note(dataset, classes)
        notes["note classes"] = describe_classes(dataset, target, labels, classes)
    kinds = {} if dataset.as_categories or not dataset.has_model_input else column_kinds(features, dataset.categorical)
    if kinds:
        notes["note kinds"] = f"the baselines encode {describe_kinds(kinds)}; categorical=COLUMN turns that off"
    description = Description(
        task="regression" if not classes else "binary" if len(classes) == 2 else "multiclass",
        text=dataset.task or f"Each row is one record of a table. Predict its {name_key(target)}.",
        classes=tuple(entry.meaning for entry in classes),
        features={dataset.rename.get(name, name): about for name, about in dataset.features.items() if about},
        rule=raw.rule or dataset.rule,
        units={dataset.rename.get(name, name): unit for name, unit in dataset.units.items()},
        names={entry.meaning: _class_name(entry, target, declared=bool(dataset.classes)) for entry in classes},
        kinds={dataset.rename.get(name, name): kind for name, kind in kinds.items()},
    )
    excerpt = Excerpt.of(raw, [*features, target])
    features = features.rename(columns=dataset.rename)
    return Table(
        dataset=dataset,
        description=description,
        features=features,
        target=labels,
        origin=raw.origin,
        folds=raw.folds,
        notes=notes,
        subgroups=groups,
        spellings=tuple(entry.values for entry in classes),
        family=raw.family,
        level=raw.level,
        keys=keys,
        original=_original_cells(dataset, raw, features, parser.decimal_mark),
        excerpt=excerpt,
        positive_is_known=positive_is_known(dataset, classes),
        **special,
    )


def _special_fields(
    dataset: Dataset, raw: RawTable, source_ids: RowIds | None, classes: tuple[TargetClass, ...], decimal: str
) -> dict[str, Any]:
    """Return the table's ids, weights, groups and costs, by their field of `Table`."""
    fields: dict[str, Any] = {}
    if source_ids:
        fields["ids"] = source_ids if raw.positions is None else replace(source_ids, source_rows=raw.positions)
    if dataset.weight:
        weights = _read_weights(dataset, raw)
        fields["weights"] = weights / weights.max() if np.ptp(weights) else None
    if dataset.group:
        fields["declared_groups"] = number_groups(read_group_names(dataset, raw, "group", dataset.group))
    kept_together = dataset.split_by.group if dataset.split_by else dataset.group
    if dataset.id and kept_together and not raw.folds:
        fields["group_hashes"] = hash_texts(read_group_names(dataset, raw, "group", kept_together))
    if dataset.costs:
        mark = dataset.decimal or ("," if decimal == "," else None)
        fields["costs"] = read_costs(dataset, classes, lambda name: read_amounts(dataset, raw, "costs", name, mark))
    if dataset.threshold and len(classes) != 2:
        raise DataError("a threshold needs a target of two classes; to make one, name the positive class")
    return fields


def _read_weights(dataset: Dataset, raw: RawTable) -> NDArray[np.float64]:
    weights = read_amounts(dataset, raw, "weight", dataset.weight, dataset.decimal)
    if not weights.any():
        raise DataError(f"the weight {dataset.weight} is 0 in every row")
    return weights


def _original_cells(dataset: Dataset, raw: RawTable, features: pd.DataFrame, decimal: str) -> OriginalCells:
    source_names = {new: old for old, new in dataset.rename.items()}
    # A built-in table has to be the same whichever copy of it is read.
    if dataset.suite or not raw.files:
        return OriginalCells.as_exported(features, source_names)
    positions = np.arange(len(features)) if raw.positions is None else raw.positions
    return OriginalCells(raw.files, positions, decimal, features, source_names)


def _drop_unlabelled(dataset: Dataset, raw: RawTable) -> RawTable:
    frame, target = select_columns(dataset, raw)
    column = frame[target].mask(as_text(frame[target]).isin(dataset.missing))
    has_none = unlabelled_rows(dataset, column, name_key(target) in map(name_key, raw.categorical)).to_numpy()
    return _drop_rows(raw, has_none, "note unlabelled", "with no target")


def _drop_rows(raw: RawTable, left_out: NDArray[np.bool_], kind: str, which: str) -> RawTable:
    if not left_out.any():
        return raw
    kept = ~left_out
    places = np.cumsum(kept) - 1
    folds = tuple((places[train[kept[train]]], places[test[kept[test]]]) for train, test in raw.folds)
    note = f"{pluralize(int(left_out.sum()), 'row')} {which} left out; the others are renumbered"
    positions = np.flatnonzero(kept) if raw.positions is None else raw.positions[kept]
    return replace(raw, frame=raw.frame[kept], folds=folds, positions=positions, notes={**raw.notes, kind: note})


def _parse_columns(
    dataset: Dataset, raw: RawTable
) -> tuple[pd.DataFrame, NDArray[Any], tuple[TargetClass, ...], str, ColumnParser]:
    frame, target = select_columns(dataset, raw)
    if dataset.missing:
        frame = frame.apply(lambda column: column.mask(as_text(column).isin(dataset.missing)))
    nominal = {name for name in frame.columns if name_key(name) in set(map(name_key, raw.categorical))}
    classes: tuple[TargetClass, ...] = ()
    regression = is_regression(dataset, frame[target], target in nominal)
    if not regression:
        labels, classes = read_classes(dataset, frame.pop(target))
    reader = ColumnParser(raw.separator, dataset.decimal, dict(raw.notes))
    for name in filter(POSITIONAL_NAME.fullmatch, frame.columns):
        if name_key(name) not in map(name_key, raw.frame.columns):
            reader.notes[f"no name {name}"] = f"{name} has no name, and is a feature; to leave it out, drop '{name}'"
    categorical = {*dataset.categorical, *(() if dataset.features else nominal - {target})}
    lenient = () if dataset.has_model_input else set(frame.columns) - {target}
    features = reader.read(frame, {target, *dataset.features}, categorical, lenient)
    if regression:
        check_no_missing_target(features[target])
        labels = features.pop(target).to_numpy()
    for name in features.select_dtypes(exclude="number").columns:
        if name_key(name) == NARRATIVE_COLUMN:
            story = remove_stated_answers(
                features[name], target, [*YES, *NO, *(value for entry in classes for value in entry.values)]
            )
            if not story.equals(features[name]):
                reader.notes["note answers"] = f"{name} states its rows' answers, and those clauses are left out"
            features = features.assign(**{name: story}).rename(columns={name: NARRATIVE_COLUMN})
    return features, labels, classes, target, reader


def _class_name(entry: TargetClass, target: str, declared: bool) -> str:
    """Return the class's value in the table or, if that is only a code, its declared meaning."""
    if not declared:
        return entry.meaning.removeprefix(f"{name_key(target)} is ")
    is_word = re.fullmatch(r"[^\W\d_][\w -]+", entry.values[0])
    return entry.values[0] if is_word else entry.meaning


def _subgroup_labels(features: pd.DataFrame, name: str, meanings: Mapping[str, str]) -> NDArray[np.str_]:
    if name not in features:
        raise DataError(f"subgroups names {name!r}, and the features are {quote_names(list(features.columns))}")
    values = as_text(features[name]).fillna("missing")
    count = values.nunique()
    if count > MAX_SUBGROUPS:
        raise DataError(f"{name} has {count:,} values, and subgroups take a column with at most {MAX_SUBGROUPS}")
    return values.replace(dict(meanings)).str.slice(0, 60).to_numpy(dtype=str)


def _check_shape(dataset: Dataset, features: pd.DataFrame, labels: NDArray[Any]) -> None:
    if dataset.shape and features.shape != dataset.shape:
        raise DataError("expected {:,} rows of {} features, found {:,} of {}".format(*dataset.shape, *features.shape))
    for label, entry in enumerate(dataset.classes):
        found = int((labels == label).sum())
        if entry.rows is not None and found != entry.rows:
            raise DataError(f"expected {entry.rows:,} rows of class {entry.values[0]}, found {found:,}")


def _check_test_classes(train: NDArray[Any], test: NDArray[Any], classes: tuple[TargetClass, ...]) -> None:
    if np.isin(test, train).mean() < 0.5 or len(set(test)) < 2:
        first, second = (quote_names([classes[label].values[0] for label in np.unique(part)]) for part in (train, test))
        raise DataError(f"the training rows have the classes {first}, and the test rows {second}")
