"""From a target column to class indices, and what each index stands for."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.catalog import Class, Dataset
from tabgate.data.columns import CODE, texts
from tabgate.data.numerals import Column, is_numeral, numerals
from tabgate.data.raw import declare, few, folded
from tabgate.errors import DataError

MAX_CLASSES, MOST_NUMBERED_CLASSES = 100, 20
YES = ("1", "yes", "y", "true", "t", "positive", "pos", "ja", "oui", "si", "s\u00ed", "\u0434\u0430")
NO = ("0", "-1", "no", "n", "false", "f", "negative", "neg", "nein", "non", "\u043d\u0435\u0442")
NEGATION = re.compile(r"(?:no|not|non)[ _-]")
NO_VALUE = ("nan", "n/a", "#n/a", "null")


def is_regression(dataset: Dataset, column: Column, nominal: bool) -> bool:
    """Unless it is declared: numbers with fractions, or with more values than classes usually have."""
    if dataset.regression is not None or dataset.classes or dataset.positive or nominal:
        return bool(dataset.regression)
    if not dataset.target:
        return column.dtype.kind in "fiu"
    values = numerals(_spelt(column).dropna().drop_duplicates()).dropna()
    if len(values) <= 2 or is_numeral(values).mean() <= 0.5 or values.str.fullmatch(CODE).any():
        return False
    return len(values) > MOST_NUMBERED_CLASSES or bool(values.str.contains("[.,]").any())


def check_complete(values: Column) -> None:
    missing = values.isna()
    if missing.any():
        more = f" and {missing.sum() - 1:,} more" * int(missing.sum() > 1)
        raise DataError(f"the target {values.name} is missing in data row {missing.argmax() + 1}{more}")


def read_classes(dataset: Dataset, column: Column) -> tuple[NDArray[Any], tuple[Class, ...]]:
    values = _spelt(column)
    check_complete(values)
    classes = dataset.classes or _observed(dataset, values)
    label_of = {folded(value): label for label, entry in enumerate(classes) for value in entry.values}
    labels = values.map({value: label_of.get(folded(value)) for value in values.unique()})
    if labels.isna().any():
        strangers = values[labels.isna()]
        raise DataError(
            f"the target {column.name} should be one of {few(list(label_of))}, "
            f"but data row {strangers.index[0] + 1} has {strangers.iloc[0]!r}"
        )
    if labels.nunique() < 2:
        raise DataError(f"the target {column.name} has one class only, {values.iloc[0]!r}")
    return labels.to_numpy(dtype=np.int64), classes


def describe_classes(name: str, labels: NDArray[Any], classes: Sequence[Class]) -> str:
    if not classes:
        return f"{name} is predicted as a number; if it holds classes, {declare('regression=false')}"
    counts = np.bincount(labels, minlength=len(classes))
    if len(classes) == 2:
        return (
            f"the positive class is {name} = {' or '.join(classes[1].values)}, in {counts[1]:,} of {len(labels):,} rows"
        )
    shown = ", ".join(f"{entry.values[0]} ({count:,})" for entry, count in zip(classes[:12], counts, strict=False))
    more = ", ..." if len(classes) > 12 else ""
    return f"{name} has {len(classes)} classes: {shown}{more}"


def doubts_of_classes(labels: NDArray[Any], classes: Sequence[Class]) -> dict[str, str]:
    counts = np.bincount(labels) if classes else np.empty(0)
    lone = np.flatnonzero(counts == 1)
    if len(lone) and len(labels) > 5 * len(classes):
        where = f"data row {np.flatnonzero(labels == lone[0])[0] + 1}"
        return {"lone class": f"only {where} has the class {classes[lone[0]].values[0]!r}; is it a total, or a slip?"}
    return {}


def _spelt(column: Column) -> Column:
    return texts(column).str.replace(r"^\+?(-?[0-9]+)(?:[.,]0{1,2})?$", r"\1", regex=True)


def _observed(dataset: Dataset, values: Column) -> tuple[Class, ...]:
    distinct = values.unique()
    names = sorted(set(map(folded, distinct[: 10 * MAX_CLASSES])))
    if len(names) > MAX_CLASSES:
        raise DataError(f"the target {values.name} has {len(distinct):,} classes, over the limit of {MAX_CLASSES}")
    if all(name.removeprefix("-").isdecimal() for name in names):
        names.sort(key=int)
    elif len(names) == 2:
        names.sort(key=lambda name: not NEGATION.match(name))
    # "None" and "NA" may be classes, but hardly beside a plain yes and no.
    doubtful = ("na", "none", "?") if len(set(names) & {*YES, *NO}) > 1 else ()
    check_complete(values.mask(values.str.lower().isin([*NO_VALUE, *doubtful])))

    target = folded(values.name)
    if set(names) <= {*YES, *NO} and not any(pair <= set(names) for pair in ({"0", "-1"}, {"n", "f"}, {"y", "t"})):
        groups = {"no": [name for name in names if name in NO], "yes": [name for name in names if name in YES]}
    else:
        groups = {name: [name] for name in names}
    groups = {meaning: group for meaning, group in groups.items() if group}
    if dataset.positive:
        groups = _positive_last(groups, folded(_spelt(pd.Series([dataset.positive]))[0]), target)
    return tuple(Class(values=tuple(group), meaning=f"{target} is {meaning}") for meaning, group in groups.items())


def _positive_last(groups: dict[str, list[str]], positive: str, target: str) -> dict[str, list[str]]:
    """Of more than two classes, all the others become one."""
    for meaning, group in groups.items():
        if positive in {"yes": YES, "no": NO}.get(meaning, group):
            others = {other: members for other, members in groups.items() if other != meaning}
            if len(others) > 1:
                others = {f"not {meaning}": [name for members in others.values() for name in members]}
            return others | {meaning: group}
    known = [name for group in groups.values() for name in group]
    raise DataError(f"the target {target} has no class {positive!r}; it has {few(known)}")
