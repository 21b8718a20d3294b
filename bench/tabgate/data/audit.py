"""What in a user's table would make a score misleading. Such a table is refused until its declaration settles it.

- An id: 95% of a column's values differ, and they are short texts, or whole numbers under an id's name. From 100 rows
  on, so are whole numbers that count up or lie close. Leave it out with `drop`, or name it in `keep`.
- A leak: One column alone leaves at most 2% of the errors of guessing the commonest class, or ranks a numeric target.
  Leave it out with `drop`, or name it in `keep` or `leaks`.
- Copied rows: Over 1% of a class's rows equal earlier ones, target included, and chance does not explain that. So a
  model could be tested on what it was shown. `repeats = "drop"` keeps the first of each, and `"keep"` all. With a
  `test_file`, only test rows that copy a training row count. Under `split_by`, copies stay on one side.
- A lone class: One row has a class of its own, as a row of totals would. Mend the file, or name the target in `keep`.
- Alike classes: Two classes differ only in punctuation, as `high` and `high.` do. Likewise.

Ids, leaks and copies are looked for in tables of 20 rows or more, the first two on at most 50,000 rows. The published
tables are used as their studies have them.
"""

import re
import shlex
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.catalog import Dataset
from tabgate.data.narratives import NARRATIVE_COLUMN
from tabgate.data.numerals import Column
from tabgate.data.raw import Fold, declare, few, folded
from tabgate.errors import DataError

FEWEST_ROWS, FEWEST_COUNTED, MOST_ROWS = 20, 100, 50_000
# The share of the errors of always guessing the commonest class that one column may leave.
ERRORS_LEFT = 0.02
ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|nr|number|index|code|uuid)(?:$|[\W_]))|[a-z]I[dD]$")
MOST_COPIES = 0.01
# Columns that go together repeat more often than shuffled ones do, so copies have to be this many times as many.
TIMES_CHANCE = 10


def check_columns(dataset: Dataset, features: pd.DataFrame, target: NDArray[Any]) -> None:
    """Refuse an id or a leak that the declaration does not know of."""
    if len(target) < FEWEST_ROWS:
        return
    settled = set(map(folded, (*dataset.keep, *dataset.leaks)))
    looked_at = np.sort(np.random.RandomState(0).permutation(len(target))[:MOST_ROWS])
    features = features.iloc[looked_at].reset_index(drop=True)
    open_names = [name for name in features.columns if folded(name) not in settled]
    ids = [name for name in open_names if _identifies(name, features[name])]
    leaks = [name for name in open_names if name not in ids and _gives_away(features[name], target[looked_at])]
    if ids or leaks:
        faults = [f"{few(ids)} looks like a row's id"] if ids else []
        faults += [f"{few(leaks)} alone gives the target away"] if leaks else []
        names = shlex.quote(",".join([*ids, *leaks]))
        raise DataError(
            f"{', and '.join(faults)}; leave it out with --bench-drop {names} or, "
            f"if it is a real feature, {declare(f'keep={names}')}"
        )


def check_copies(dataset: Dataset, features: pd.DataFrame, target: NDArray[Any], folds: tuple[Fold, ...]) -> None:
    """Refuse copies of rows that could fall on both sides of the split."""
    # An OpenML task's folds are as it published them.
    if dataset.repeats or ((dataset.split_by or folds) and not dataset.test_file):
        return
    fold = folds[0] if dataset.test_file else None
    is_copy = copies(features, target, fold)
    classes = np.zeros(len(target), dtype=int) if target.dtype.kind == "f" else target
    tested = classes if fold is None else classes[fold[1]]
    of_each_class = np.bincount(classes, weights=is_copy)
    if not (of_each_class > np.maximum(MOST_COPIES * np.bincount(tested, minlength=len(of_each_class)), 1)).any():
        return
    distinct = ~copies(features, target, None)
    # So few kinds of row are categories, which repeat by their nature.
    if distinct.sum() < FEWEST_ROWS:
        return
    by_chance = copies(_shuffled(features[distinct], classes[distinct]), classes[distinct], None).mean()
    if is_copy.sum() / len(tested) > TIMES_CHANCE * by_chance:
        what = "rows repeat an earlier row" if fold is None else "test rows repeat a training row"
        raise DataError(
            f"{is_copy.sum():,} of its {len(tested):,} {what}, as data row {is_copy.argmax() + 1:,} does, so a model "
            f"could be tested on what it was shown; {declare('repeats=drop')}, or with repeats=keep if they are "
            "different cases"
        )


def _shuffled(features: pd.DataFrame, classes: NDArray[Any]) -> pd.DataFrame:
    """Each column by itself, within each class. Rows that are alike after that are so by chance."""
    random = np.random.RandomState(0)
    by_class = np.argsort(classes, kind="stable")
    columns = {}
    for name, column in features.items():
        places = np.empty(len(classes), dtype=int)
        places[by_class] = np.lexsort((random.random_sample(len(classes)), classes))
        columns[name] = column.array[places]
    return pd.DataFrame(columns)


def copies(features: pd.DataFrame, target: NDArray[Any], fold: Fold | None) -> NDArray[np.bool_]:
    """Which rows equal an earlier one. With a fold, which of its test rows equal one of its training rows."""
    hashes = pd.util.hash_pandas_object(features, index=False).to_numpy() + pd.util.hash_array(target)
    if fold is None:
        return pd.Series(hashes).duplicated().to_numpy()
    train, test = fold
    is_copy = np.zeros(len(target), dtype=bool)
    is_copy[test] = np.isin(hashes[test], hashes[train])
    return is_copy


def _identifies(name: str, column: Column) -> bool:
    values = column.dropna()
    if name == NARRATIVE_COLUMN or values.nunique() < 0.95 * len(column):
        return False
    if column.dtype.kind != "f":
        return bool(ID_NAME.search(name)) or not values.str.contains(r" .* |^[0-9]{4}-[0-9]{2}-").any()
    # In a few dozen rows, ages or years may well all differ.
    counts_rows = len(values) >= FEWEST_COUNTED and (values.is_monotonic_increasing or np.ptp(values) < 2 * len(values))
    return bool((values % 1 == 0).all() and (ID_NAME.search(name) or counts_rows))


def _gives_away(column: Column, target: NDArray[Any]) -> bool:
    if target.dtype.kind == "f":
        varied = column.dtype.kind == "f" and column.nunique() > 1 and np.ptp(target) > 0
        return bool(varied and abs(column.corr(pd.Series(target), method="spearman")) > 0.999)
    allowed = ERRORS_LEFT * (len(target) - np.bincount(target).max())
    if column.name == NARRATIVE_COLUMN:
        sentences = column.str.strip(". ").str.split(r"[.;]\s+", regex=True)
        ends = (sentences.str[0], sentences.str[-1], column.str.split().str[-1])
        return any(_gives_away(end.rename(None), target) for end in ends)
    if column.nunique() <= len(column) / 10:
        counts = pd.crosstab(pd.factorize(column)[0], target)
        return bool(len(target) - counts.max(axis=1).sum() <= allowed)
    if column.dtype.kind != "f":
        return False
    # In the order of a leaking column, the classes come in blocks. Equal values are shuffled, or sorted rows would too.
    order = np.lexsort((np.random.RandomState(0).permutation(len(target)), column.to_numpy()))
    return bool((np.diff(target[order]) != 0).sum() <= target.max() + 2 * allowed)
