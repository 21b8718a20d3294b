"""Checks a user's table for id columns, target leakage and duplicate rows, which would make a score misleading.

A table of your own is refused if it has one of these, until its declaration says what to do:

- An id: 95% of a column's values differ, and they are short texts, or whole numbers under an id's name. From 100 rows
  on, so are whole numbers that count up or lie close. Leave it out with `drop`, or name it in `keep`.
- A leak: One column alone predicts the target, with at most 2% as many errors as always guessing the commonest class,
  or with a rank correlation over 0.999 for a regression. Leave it out with `drop`, or name it in `keep` or `leaks`.
- Copied rows: Over 1% of a class's rows equal earlier ones, target included, and chance does not explain that. So a
  model could be tested on what it was shown. `repeats = "drop"` keeps the first of each, and `"keep"` all. With a
  `test_file`, only test rows that copy a training row count. Under `split_by`, copies stay on one side.
- A lone class: One row has a class of its own, as a row of totals would. Fix the file, or name the target in `keep`.
- Near-identical classes: Two classes differ only in punctuation, as `high` and `high.` do. The remedy is the same.

Ids, leaks and copies are looked for in tables of 20 rows or more, the first two on at most 50,000 rows. The published
tables are used as their studies have them.
"""

import re
import shlex
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.dataset_declaration import Dataset
from tabgate.data.natural_language_column import NARRATIVE_COLUMN
from tabgate.data.number_parsing import Column
from tabgate.data.raw_table import Fold, declare_hint, name_key, quote_names
from tabgate.errors import DataError

MIN_ROWS, MIN_ROWS_FOR_COUNTER, MAX_SAMPLED_ROWS = 20, 100, 50_000
# A column leaks if it alone makes at most this fraction of the errors of always guessing the commonest class.
MAX_ERROR_RATIO = 0.02
ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|nr|number|index|code|uuid)(?:$|[\W_]))|[a-z]I[dD]$")
MAX_DUPLICATE_SHARE = 0.01
# Correlated columns repeat more often than shuffled ones, so duplicates must exceed chance by this factor.
MIN_RATIO_TO_CHANCE = 10


def check_ids_and_leaks(dataset: Dataset, features: pd.DataFrame, target: NDArray[Any]) -> None:
    """Refuse a table with an id column or a leaking column that its declaration does not mention."""
    if len(target) < MIN_ROWS:
        return
    settled = set(map(name_key, (*dataset.keep, *dataset.leaks)))
    looked_at = np.sort(np.random.RandomState(0).permutation(len(target))[:MAX_SAMPLED_ROWS])
    features = features.iloc[looked_at].reset_index(drop=True)
    open_names = [name for name in features.columns if name_key(name) not in settled]
    ids = [name for name in open_names if _is_id_column(name, features[name])]
    leaks = [name for name in open_names if name not in ids and _leaks_target(features[name], target[looked_at])]
    if ids or leaks:
        faults = [f"{quote_names(ids)} looks like a row's id"] if ids else []
        faults += [f"{quote_names(leaks)} alone predicts the target, so it may be a leak"] if leaks else []
        names = shlex.quote(",".join([*ids, *leaks]))
        raise DataError(
            f"{', and '.join(faults)}; leave it out with --bench-drop {names} or, "
            f"if it is a real feature, {declare_hint(f'keep={names}')}"
        )


def check_duplicate_rows(
    dataset: Dataset, features: pd.DataFrame, target: NDArray[Any], folds: tuple[Fold, ...]
) -> None:
    """Refuse a table whose duplicate rows could land in both the training and the test rows."""
    # An OpenML task's folds are as it published them.
    if dataset.repeats or ((dataset.split_by or folds) and not dataset.test_file):
        return
    fold = folds[0] if dataset.test_file else None
    is_copy = duplicate_rows(features, target, fold)
    classes = np.zeros(len(target), dtype=int) if target.dtype.kind == "f" else target
    tested = classes if fold is None else classes[fold[1]]
    of_each_class = np.bincount(classes, weights=is_copy)
    if not (
        of_each_class > np.maximum(MAX_DUPLICATE_SHARE * np.bincount(tested, minlength=len(of_each_class)), 1)
    ).any():
        return
    distinct = ~duplicate_rows(features, target, None)
    # With so few distinct rows, the features are all categories, and repeats are natural.
    if distinct.sum() < MIN_ROWS:
        return
    by_chance = duplicate_rows(_shuffled(features[distinct], classes[distinct]), classes[distinct], None).mean()
    if is_copy.sum() / len(tested) > MIN_RATIO_TO_CHANCE * by_chance:
        what = "rows repeat an earlier row" if fold is None else "test rows repeat a training row"
        raise DataError(
            f"{is_copy.sum():,} of its {len(tested):,} {what}, as data row {is_copy.argmax() + 1:,} does, so a model "
            f"could be tested on what it was shown; {declare_hint('repeats=drop')}, or with repeats=keep if they are "
            "different cases"
        )


def _shuffled(features: pd.DataFrame, classes: NDArray[Any]) -> pd.DataFrame:
    """Shuffle each column independently within each class. Any duplicates after that are due to chance."""
    random = np.random.RandomState(0)
    by_class = np.argsort(classes, kind="stable")
    columns = {}
    for name, column in features.items():
        places = np.empty(len(classes), dtype=int)
        places[by_class] = np.lexsort((random.random_sample(len(classes)), classes))
        columns[name] = column.array[places]
    return pd.DataFrame(columns)


def duplicate_rows(features: pd.DataFrame, target: NDArray[Any], fold: Fold | None) -> NDArray[np.bool_]:
    """Mark the rows that equal an earlier row or, given a fold, the test rows that equal a training row."""
    hashes = pd.util.hash_pandas_object(features, index=False).to_numpy() + pd.util.hash_array(target)
    if fold is None:
        return pd.Series(hashes).duplicated().to_numpy()
    train, test = fold
    is_copy = np.zeros(len(target), dtype=bool)
    is_copy[test] = np.isin(hashes[test], hashes[train])
    return is_copy


def _is_id_column(name: str, column: Column) -> bool:
    values = column.dropna()
    if name == NARRATIVE_COLUMN or values.nunique() < 0.95 * len(column):
        return False
    if column.dtype.kind != "f":
        return bool(ID_NAME.search(name)) or not values.str.contains(r" .* |^[0-9]{4}-[0-9]{2}-").any()
    # In a few dozen rows, ages or years may well all differ.
    counts_rows = len(values) >= MIN_ROWS_FOR_COUNTER and (
        values.is_monotonic_increasing or np.ptp(values) < 2 * len(values)
    )
    return bool((values % 1 == 0).all() and (ID_NAME.search(name) or counts_rows))


def _leaks_target(column: Column, target: NDArray[Any]) -> bool:
    if target.dtype.kind == "f":
        varied = column.dtype.kind == "f" and column.nunique() > 1 and np.ptp(target) > 0
        return bool(varied and abs(column.corr(pd.Series(target), method="spearman")) > 0.999)
    allowed = MAX_ERROR_RATIO * (len(target) - np.bincount(target).max())
    if column.name == NARRATIVE_COLUMN:
        sentences = column.str.strip(". ").str.split(r"[.;]\s+", regex=True)
        ends = (sentences.str[0], sentences.str[-1], column.str.split().str[-1])
        return any(_leaks_target(end.rename(None), target) for end in ends)
    if column.nunique() <= len(column) / 10:
        counts = pd.crosstab(pd.factorize(column)[0], target)
        return bool(len(target) - counts.max(axis=1).sum() <= allowed)
    if column.dtype.kind != "f":
        return False
    # In the order of a leaking column, the classes come in blocks. Equal values are shuffled, or sorted rows would too.
    order = np.lexsort((np.random.RandomState(0).permutation(len(target)), column.to_numpy()))
    return bool((np.diff(target[order]) != 0).sum() <= target.max() + 2 * allowed)
