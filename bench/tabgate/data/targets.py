"""Parses the target column into class indices, and works out what each class means.

The target is the column `label` or `target`, unless you name another. The summary's `note:` line says how it was read.

- 1/0, 1/-1, yes/no, y/n, true/false, t/f, positive/negative, ja/nein and oui/non are binary, with the first as the
  positive class.
- Any other two values are binary too. The negative one is the one that reads so: `-`, `2. no`, `not sold`, or the
  other's name behind a prefix such as `not`, `in` or `un`. Failing that, it is the first in alphabetical or numerical
  order.
- Up to 100 names, or up to 20 whole numbers, are classes.
- Any other numbers make a regression.

A target is missing if it is empty, `?`, or spelt as exports spell a missing value: `NA`, `N/A`, `NaN`, `None`, `NULL`,
`\\N`, `#N/A`, a lone dash or point, and the like. A file with such rows is refused. `drop_unlabelled = true` leaves
them out and renumbers the others. If such a word is a class, name the target in `keep`, or list its `classes`. Without
that, `None`, `NA` or a dash is a class only beside one other class, `NA` also beside a region such as `EU`, and `-`
beside `+`.

Classes keep the file's spelling, and its commonest one where letter case varies. Words for yes and no become `yes` and
`no`.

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

from tabgate.data.column_parsing import CODE_PATTERN, as_text
from tabgate.data.dataset_declaration import Dataset, TargetClass
from tabgate.data.number_parsing import MISSING, Column, is_number, strip_number_formatting
from tabgate.data.raw_table import READING_NOTE, clean_name, declare_hint, name_key, quote_names
from tabgate.errors import DataError

MAX_CLASSES, MAX_NUMBERED_CLASSES = 100, 20
YES = ("1", "yes", "y", "true", "t", "positive", "pos", "ja", "oui", "si", "s\u00ed", "\u0434\u0430")
NO = ("0", "-1", "no", "n", "false", "f", "negative", "neg", "nein", "non", "\u043d\u0435\u0442")
NEGATION = re.compile(r"(?:no|not|non)[ _-]")
NEGATING_PREFIXES = ("no", "not", "non", "in", "im", "un", "dis")
# As in `1. Yes` or `b) no`.
NUMBERING = re.compile(r"^\(?(?:[0-9]+|[a-z](?=[.)]))[ .):=_-]+(?=[a-z])")
# The spellings of a missing value that also make sense as the name of a class.
POSSIBLE_CLASSES = {"na", "nat", "none", "-", "--"}
# Beside one of these, NA is North America.
REGIONS = {"eu", "emea", "apac", "latam"}


def is_regression(dataset: Dataset, column: Column, nominal: bool) -> bool:
    """Whether the target is a number to predict. Unless declared, it is if it has fractions or many distinct values."""
    if dataset.regression is not None or dataset.classes or dataset.positive or nominal:
        return bool(dataset.regression)
    if not dataset.target:
        return column.dtype.kind in "fiu"
    values = strip_number_formatting(_normalised_text(column).dropna().drop_duplicates()).dropna()
    if len(values) <= 2 or is_number(values).mean() <= 0.5 or values.str.fullmatch(CODE_PATTERN).any():
        return False
    return len(values) > MAX_NUMBERED_CLASSES or bool(values.str.contains("[.,]").any())


def check_no_missing_target(values: Column, written: Column | None = None) -> None:
    """`written` are the cells before words such as `NA` were masked."""
    missing = values.isna()
    if not missing.any():
        return
    more = f" and {missing.sum() - 1:,} more" if missing.sum() > 1 else ""
    word = None if written is None else written[missing].iloc[0]
    spelt = f" (as {word!r})" if isinstance(word, str) else ""
    message = (
        f"the target {values.name} is missing in data row {missing.argmax() + 1}{more}{spelt}; "
        f"to leave such rows out, {declare_hint('drop_unlabelled=true')}"
    )
    keep = f", or with keep={shlex.quote(str(values.name))} if that is a class" if spelt else ""
    raise DataError(message + keep)


def unlabelled_rows(dataset: Dataset, column: Column, nominal: bool) -> Column:
    """Mark the rows whose target is missing."""
    values = _normalised_text(column)
    if is_regression(dataset, column, nominal):
        return strip_number_formatting(values).isna()
    return values.isna() | values.str.lower().isin(_missing_value_words(dataset, values))


def _missing_value_words(dataset: Dataset, values: Column) -> set[str]:
    """Return the spellings of a missing value that are not classes of this target."""
    if name_key(values.name) in map(name_key, dataset.keep):
        return set()
    declared = [dataset.positive, *(value for entry in dataset.classes for value in entry.values)]
    words = set(MISSING) - set(map(name_key, declared))
    if dataset.classes:
        return words
    names = set(map(name_key, values.dropna().unique()[: 10 * MAX_CLASSES]))
    if dataset.suite or (len(names) == 2 and len(names - words) == 1):
        return words - POSSIBLE_CLASSES
    if names & REGIONS:
        words.discard("na")
    if "+" in names:
        words -= {"-", "--"}
    return words


def read_classes(dataset: Dataset, column: Column) -> tuple[NDArray[Any], tuple[TargetClass, ...]]:
    values = _normalised_text(column)
    check_no_missing_target(values.mask(values.str.lower().isin(_missing_value_words(dataset, values))), values)
    classes = dataset.classes or _infer_classes(dataset, values)
    label_of = {name_key(value): label for label, entry in enumerate(classes) for value in entry.values}
    codes, distinct = pd.factorize(values)
    labels = (
        pd.Series([label_of.get(name_key(value)) for value in distinct], dtype=float).take(codes).set_axis(values.index)
    )
    if labels.isna().any():
        strangers = values[labels.isna()]
        raise DataError(
            f"the target column {column.name!r} should be one of {quote_names(list(label_of))}, "
            f"but data row {strangers.index[0] + 1} has {strangers.iloc[0]!r}"
        )
    if labels.nunique() < 2:
        raise DataError(f"the target column {column.name!r} has one class only, {values.iloc[0]!r}")
    return labels.to_numpy(dtype=np.int64), classes


def describe_classes(dataset: Dataset, name: str, labels: NDArray[Any], classes: Sequence[TargetClass]) -> str:
    if not classes:
        return f"{name} is predicted as a number; if it holds classes, {declare_hint('regression=false')}"
    counts = np.bincount(labels, minlength=len(classes))
    declared = bool(dataset.classes or dataset.positive)
    if len(classes) == 2:
        found = f"{name} = {' or '.join(classes[1].values)}, in {counts[1]:,} of {len(labels):,} rows"
        advice = "" if declared or _is_plain(classes) else "; --bench-positive chooses the other"
        return f"the positive class is {found}{advice}"
    shown = ", ".join(f"{entry.values[0]} ({count:,})" for entry, count in zip(classes[:12], counts, strict=False))
    more = ", ..." if len(classes) > 12 else ""
    if _are_numbers(classes) and not declared and dataset.regression is None:
        more += f"; if it is a quantity, {declare_hint('regression=true')}"
    return f"{name} has {len(classes)} classes: {shown}{more}"


def check_classes(dataset: Dataset, target: str, labels: NDArray[Any], classes: Sequence[TargetClass]) -> None:
    """Refuse a class that looks like a typing error, unless the declaration lists or keeps the classes."""
    if dataset.classes or not classes or name_key(target) in map(name_key, dataset.keep):
        return
    remedy = f"fix the file or, if it is right, {declare_hint(f'keep={shlex.quote(target)}')}"
    names = [entry.values[0] for entry in classes]
    bare = [re.sub(r"""[\s_'"!]|[.,;](?![0-9])|(?<=[^\W\d])-(?=[^\W\d])""", "", name_key(name)) for name in names]
    alike = [name for name, letters in zip(names, bare, strict=True) if bare.count(letters) > 1]
    if alike:
        raise DataError(f"the classes {quote_names(alike)} may be different spellings of one class; {remedy}")
    lone = np.flatnonzero(np.bincount(labels) == 1).tolist()
    if _are_numbers(classes):  # The end of a scale of grades is rare by nature.
        numbers = list(map(int, names))
        lone = [label for label in lone if not {numbers[label] - 1, numbers[label] + 1} & set(numbers)]
    if lone and len(labels) > 5 * len(classes):
        where = f"data row {np.flatnonzero(labels == lone[0])[0] + 1}"
        raise DataError(
            f"only {where} has the class {names[lone[0]]!r}, so it may be a row of totals or a typing error; {remedy}"
        )


def na_class_note(classes: Sequence[TargetClass]) -> dict[str, str]:
    if all(name_key(entry.values[0]) != "na" for entry in classes):
        return {}
    return {"class na": f"NA is read as a class; if it marks a missing target, {declare_hint('missing=NA')}"}


def _normalised_text(column: Column) -> Column:
    """Turn `+1` and `1.0` into `1`. Each distinct cell is looked at once, since a target has few."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    texts = as_text(pd.Series(cells)).str.replace(r"^\+?(-?[0-9]+)(?:[.,]0{1,2})?$", r"\1", regex=True)
    return pd.Series(texts.array.take(codes), column.index, name=column.name)


def _infer_classes(dataset: Dataset, values: Column) -> tuple[TargetClass, ...]:
    distinct = values.unique()
    names = sorted(set(map(name_key, distinct[: 10 * MAX_CLASSES])))
    if len(names) > MAX_CLASSES:
        raise DataError(
            f"the target column {values.name!r} has {len(distinct):,} classes, over the limit of {MAX_CLASSES}"
        )
    if all(name.removeprefix("-").isdecimal() for name in names):
        names.sort(key=int)
    elif len(names) == 2:
        names.sort(key=lambda name: not NEGATION.match(name))
        if not dataset.suite:
            names = _negative_first(*names)

    target = name_key(values.name)
    is_ambiguous = any(pair <= set(names) for pair in ({"0", "-1"}, {"n", "f"}, {"y", "t"}))
    is_yes_or_no = set(names) <= {*YES, *NO} and not is_ambiguous
    if is_yes_or_no:
        groups = {"no": [name for name in names if name in NO], "yes": [name for name in names if name in YES]}
    else:
        groups = {name: [name] for name in names}
    groups = {meaning: group for meaning, group in groups.items() if group}
    if dataset.positive:
        groups = _positive_last(groups, name_key(_normalised_text(pd.Series([dataset.positive]))[0]), target)
    spelling = {} if dataset.suite or is_yes_or_no else _spellings(values)
    spelling |= {f"not {name}": f"not {word}" for name, word in spelling.items() if f"not {name}" not in spelling}
    return tuple(
        TargetClass(
            values=tuple(spelling.get(name, name) for name in group),
            meaning=f"{target} is {spelling.get(meaning, meaning)}",
        )
        for meaning, group in groups.items()
    )


def _spellings(values: Column) -> dict[str, str]:
    """Return each class's commonest spelling, by its name in lower case."""
    rarest_first = values.value_counts().sort_index(ascending=False).sort_values(kind="stable")
    return {name_key(value): clean_name(value) for value in rarest_first.index}


def _negative_first(first: str, second: str) -> list[str]:
    """Order two classes so that the negative one is first. Keep their order if the words give no hint."""
    return [second, first] if _polarity(first, second) > _polarity(second, first) else [first, second]


def _polarity(name: str, other: str) -> int:
    """1 for a class that reads as positive beside the other, -1 for one that reads as negative, and else 0."""
    word, other_word = (NUMBERING.sub("", each) for each in (name, other))
    if len(word) == 1 and word not in "+-":
        return 0
    negated = re.sub("[ _-]", "", word) in [prefix + re.sub("[ _-]", "", other_word) for prefix in NEGATING_PREFIXES]
    if word in NO or negated or NEGATION.match(word) or (word.endswith("-") and other_word.endswith("+")):
        return -1
    return int(word in YES)


def class_order_note(dataset: Dataset, classes: Sequence[TargetClass]) -> dict[str, str]:
    """Return a note if the meaning of the two class names, and not their sort order, chose the positive class."""
    if len(classes) != 2 or dataset.classes or dataset.positive:
        return {}
    # In lower case, since the note goes into provenance.
    negative, positive = (name_key(entry.values[0]) for entry in classes)
    if negative < positive or NEGATION.match(negative) or _is_plain(classes):
        return {}
    return {f"{READING_NOTE} classes": f"{positive} is taken for positive, since {negative} reads as its opposite"}


def positive_is_known(dataset: Dataset, classes: Sequence[TargetClass]) -> bool:
    """Whether something other than their sort order says which of two classes is positive."""
    if len(classes) != 2 or dataset.classes or dataset.positive:
        return True
    negative, positive = (name_key(entry.values[0]) for entry in classes)
    return (negative in NO and positive in YES) or _polarity(negative, positive) < 0


def _is_plain(classes: Sequence[TargetClass]) -> bool:
    """Whether the classes are yes and no, or numbers."""
    return all(name_key(entry.values[0]) in (*YES, *NO) for entry in classes) or _are_numbers(classes)


def _are_numbers(classes: Sequence[TargetClass]) -> bool:
    return all(entry.values[0].removeprefix("-").isdecimal() for entry in classes)


def _positive_last(groups: dict[str, list[str]], positive: str, target: str) -> dict[str, list[str]]:
    """Put the positive class last. If there are more than two classes, merge all the others into one."""
    for meaning, group in groups.items():
        if positive in {"yes": YES, "no": NO}.get(meaning, group):
            others = {other: members for other, members in groups.items() if other != meaning}
            if len(others) > 1:
                others = {f"not {meaning}": [name for members in others.values() for name in members]}
            return others | {meaning: group}
    known = [name for group in groups.values() for name in group]
    raise DataError(f"the target column {target!r} has no class {positive!r}; it has {quote_names(known)}")
