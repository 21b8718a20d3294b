"""From a target column to class indices, and what each index stands for.

The target is the column `label` or `target`, unless you name another. The summary's `note:` line says how it was read.

- 1/0, 1/-1, yes/no, y/n, true/false, t/f, positive/negative, ja/nein and oui/non are binary, with the first as the
  positive class.
- Any other two values are binary too. The negative one is the one that reads so: `-`, `2. no`, `not sold`, or the
  other's name behind a prefix such as `not`, `in` or `un`. Failing that, it is the first in alphabetical or numerical
  order.
- Up to 100 names, or up to 20 whole numbers, are classes.
- Any other numbers make a regression.

A target that is empty, `?`, `N/A`, `NaN` or `null` is missing. So is `NA`, unless the other classes are codes such as
`EU`, or there is only one other. A file with such rows is refused. `drop_unlabelled = true` leaves them out and numbers
the others anew.

Where the words chose the positive class, a Parquet index became a feature, or an ARFF `integer` kept its fractions,
provenance says so. A golden from another reading of the file is then stale, with that cause.
"""

import re
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.catalog import Class, Dataset
from tabgate.data.columns import CODE, texts
from tabgate.data.numerals import Column, is_numeral, numerals
from tabgate.data.raw import READING, declare, few, folded
from tabgate.errors import DataError

MAX_CLASSES, MOST_NUMBERED_CLASSES = 100, 20
YES = ("1", "yes", "y", "true", "t", "positive", "pos", "ja", "oui", "si", "s\u00ed", "\u0434\u0430")
NO = ("0", "-1", "no", "n", "false", "f", "negative", "neg", "nein", "non", "\u043d\u0435\u0442")
NEGATION = re.compile(r"(?:no|not|non)[ _-]")
NEGATING_PREFIXES = ("no", "not", "non", "in", "im", "un", "dis")
# As in `1. Yes` or `b) no`.
NUMBERING = re.compile(r"^\(?(?:[0-9]+|[a-z](?=[.)]))[ .):=_-]+(?=[a-z])")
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
        more = f" and {missing.sum() - 1:,} more" if missing.sum() > 1 else ""
        raise DataError(
            f"the target {values.name} is missing in data row {missing.argmax() + 1}{more}; "
            f"to leave such rows out, {declare('drop_unlabelled=true')}"
        )


def unlabelled(dataset: Dataset, column: Column, nominal: bool) -> Column:
    """Which rows have no target."""
    values = _spelt(column)
    if is_regression(dataset, column, nominal):
        return numerals(values).isna()
    if dataset.classes:
        known = {folded(value) for entry in dataset.classes for value in entry.values}
        return values.isna() | values.str.lower().isin({*NO_VALUE, "na"} - known)
    return values.isna() | values.str.lower().isin(_words_for_no_value(values))


def _words_for_no_value(values: Column) -> list[str]:
    distinct = values.dropna().unique()[: 10 * MAX_CLASSES]
    names = set(map(folded, distinct))
    # "None" and "NA" may be classes, but hardly beside a plain yes and no.
    if len(names & {*YES, *NO}) > 1:
        return [*NO_VALUE, "na", "none", "?"]
    # Among codes such as EU and APAC, NA is one too.
    among_codes = all(value[0].isupper() and (value.isupper() or len(value) <= 2) for value in distinct)
    return list(NO_VALUE) if among_codes or len(names) <= 2 else [*NO_VALUE, "na"]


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


def describe_classes(dataset: Dataset, name: str, labels: NDArray[Any], classes: Sequence[Class]) -> str:
    if not classes:
        return f"{name} is predicted as a number; if it holds classes, {declare('regression=false')}"
    counts = np.bincount(labels, minlength=len(classes))
    declared = bool(dataset.classes or dataset.positive)
    if len(classes) == 2:
        found = f"{name} = {' or '.join(classes[1].values)}, in {counts[1]:,} of {len(labels):,} rows"
        advice = "" if declared or _is_plain(classes) else "; --bench-positive chooses the other"
        return f"the positive class is {found}{advice}"
    shown = ", ".join(f"{entry.values[0]} ({count:,})" for entry, count in zip(classes[:12], counts, strict=False))
    more = ", ..." if len(classes) > 12 else ""
    if _are_numbers(classes) and not declared and dataset.regression is None:
        more += f"; if it is a quantity, {declare('regression=true')}"
    return f"{name} has {len(classes)} classes: {shown}{more}"


def check_classes(dataset: Dataset, target: str, labels: NDArray[Any], classes: Sequence[Class]) -> None:
    """Refuse a class that looks like a slip, unless the declaration vouches for the classes."""
    if dataset.classes or not classes or folded(target) in map(folded, dataset.keep):
        return
    remedy = f"mend the file or, if it is right, {declare(f'keep={shlex.quote(target)}')}"
    names = [entry.values[0] for entry in classes]
    bare = [re.sub(r"""[\s_'"!]|[.,;](?![0-9])|(?<=[^\W\d])-(?=[^\W\d])""", "", name) for name in names]
    alike = [name for name, letters in zip(names, bare, strict=True) if bare.count(letters) > 1]
    if alike:
        raise DataError(f"the classes {few(alike)} may be the same ones in other spellings; {remedy}")
    lone = np.flatnonzero(np.bincount(labels) == 1).tolist()
    if _are_numbers(classes):  # The end of a scale of grades is rare by nature.
        numbers = list(map(int, names))
        lone = [label for label in lone if not {numbers[label] - 1, numbers[label] + 1} & set(numbers)]
    if lone and len(labels) > 5 * len(classes):
        where = f"data row {np.flatnonzero(labels == lone[0])[0] + 1}"
        raise DataError(f"only {where} has the class {names[lone[0]]!r}, as a total or a slip would; {remedy}")


def note_of_na(classes: Sequence[Class]) -> dict[str, str]:
    if all(entry.values[0] != "na" for entry in classes):
        return {}
    return {"class na": f"NA is read as a class; if it marks a missing target, {declare('missing=NA')}"}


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
        if not dataset.suite:
            names = _negative_first(*names)
    check_complete(values.mask(values.str.lower().isin(_words_for_no_value(values))))

    target = folded(values.name)
    if set(names) <= {*YES, *NO} and not any(pair <= set(names) for pair in ({"0", "-1"}, {"n", "f"}, {"y", "t"})):
        groups = {"no": [name for name in names if name in NO], "yes": [name for name in names if name in YES]}
    else:
        groups = {name: [name] for name in names}
    groups = {meaning: group for meaning, group in groups.items() if group}
    if dataset.positive:
        groups = _positive_last(groups, folded(_spelt(pd.Series([dataset.positive]))[0]), target)
    return tuple(Class(values=tuple(group), meaning=f"{target} is {meaning}") for meaning, group in groups.items())


def _negative_first(first: str, second: str) -> list[str]:
    """They stay in their order unless their words say otherwise."""
    return [second, first] if _leaning(first, second) > _leaning(second, first) else [first, second]


def _leaning(name: str, other: str) -> int:
    """1 for a class that reads as positive beside the other, -1 for one that reads as negative, and else 0."""
    word, other_word = (NUMBERING.sub("", each) for each in (name, other))
    if len(word) == 1 and word not in "+-":
        return 0
    negated = re.sub("[ _-]", "", word) in [prefix + re.sub("[ _-]", "", other_word) for prefix in NEGATING_PREFIXES]
    if word in NO or negated or NEGATION.match(word) or (word.endswith("-") and other_word.endswith("+")):
        return -1
    return int(word in YES)


def note_of_the_order(dataset: Dataset, classes: Sequence[Class]) -> dict[str, str]:
    """Where the words of two classes, and not their order or a leading `not`, chose the positive one."""
    if len(classes) != 2 or dataset.classes or dataset.positive:
        return {}
    negative, positive = (entry.values[0] for entry in classes)
    if negative < positive or NEGATION.match(negative) or _is_plain(classes):
        return {}
    return {f"{READING} classes": f"{positive} is taken for positive, since {negative} reads as its opposite"}


def _is_plain(classes: Sequence[Class]) -> bool:
    """Yes and no, or numbers."""
    return all(entry.values[0] in (*YES, *NO) for entry in classes) or _are_numbers(classes)


def _are_numbers(classes: Sequence[Class]) -> bool:
    return all(entry.values[0].removeprefix("-").isdecimal() for entry in classes)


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
