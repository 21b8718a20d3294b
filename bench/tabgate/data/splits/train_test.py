"""Splits a table into training and test rows.

The split and the shots follow LLMTabBench.

- Split. Fold 0 of `RepeatedStratifiedKFold(n_splits=3, n_repeats=10, random_state=42)` over the rows in file order,
  unstratified for a regression. Under `holdout`, fold N is seeded with 42 + N. An OpenML task uses its own folds. Where
  only a local file of its table is available, a case cannot run until `split = "kfold"` is declared.
- Row cap. `rows` takes a stratified subset of the test rows. A smaller subset lies inside every larger one.
- Shots. With `ratio="25/75"`, class 0 gives 25% of the shots and class 1 gives 75%, each rounded down and drawn as by
  `DataFrame.sample(n, random_state=seed)`. More classes take turns. `ratio="natural"` keeps to the training rows' own
  proportions, as nearly as whole numbers allow. One set of examples serves all test rows, unless a method picks others.
- Order. `default` shuffles the examples. `halves:zeros_first` and `halves:ones_first` give two blocks;
  `cycle:zeros_first` and `cycle:ones_first` alternate.

When a class has too few rows, the case runs with what there is, and shows as `64 (52)` beside a warning.
"""

import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.core.registry import Registry
from tabgate.data.raw_table import Fold, declare_hint
from tabgate.data.row_ids import Hashes, rehash
from tabgate.data.splits.rows import Rows
from tabgate.data.table import Table
from tabgate.errors import CannotRun, UsageError

FOLDS, REPEATS, SPLIT_SEED = 3, 10, 42
HOLDOUT_SHARE = 0.2
CV_FOLDS, CV_REPEATS = 5, 5
OWN_SPLIT, CV_SPLIT = "own", "cv"
PERIODS = 5


@dataclass(frozen=True)
class Splitter:
    """A value of the axis `split`.

    Attributes:
        fold: `fold(table, number)` returns the positions of the training rows and of the test rows.
        method: `method(table)` describes the split, for provenance.
        table: If given, it changes the table before the split.
        capped: Whether the axis `rows` limits the number of test rows.
    """

    fold: Callable[[Table, int], Fold]
    method: Callable[[Table], str]
    table: Callable[[Table], Table] | None = None
    capped: bool = True


SPLITS = Registry[Splitter]("split")


def _describe_default_split(table: Table) -> str:
    dataset = table.dataset
    if dataset.test_file:
        return "the declared test file"
    if dataset.split_by and dataset.split_by.time:
        return f"by time in {dataset.split_by.time}, {PERIODS} periods"
    if table.folds and not dataset.split_by:
        return "the task's own folds" if len(table.folds[0][0]) else "all rows are test rows"
    group = dataset.split_by.group if dataset.split_by else dataset.group
    if table.ids:
        return f"by a hash of {group or dataset.id}, one part in {_parts_by_hash(table)}"
    if group:
        return f"by the groups in {group}, {FOLDS}-fold, seed {SPLIT_SEED}"
    if table.dataset.split == "holdout":
        return f"{HOLDOUT_SHARE:.0%} held out, seed {SPLIT_SEED}"
    method = f"{'' if table.description.task == 'regression' else 'stratified '}{FOLDS}-fold, seed {SPLIT_SEED}"
    return f"{method}, in place of the task's own folds" if table.dataset.source.startswith("openml-task") else method


@lru_cache(maxsize=32)
def split_table(table: Table, fold: int = 0, rows: int | None = None, split: str = OWN_SPLIT) -> tuple[Rows, Rows]:
    """Return the training rows and at most `rows` test rows. They do not depend on the case's seed."""
    train, test = SPLITS[split].fold(table, fold)
    if split not in (OWN_SPLIT, CV_SPLIT):
        if table.dataset.test_file and not SPLITS[split].table:
            raise CannotRun(f"{table.dataset.name} declares a test_file, which the split {split} would ignore")
        train, test = checked_fold(split, train, test, len(table.target))
    if table.ids and len(train):
        train = table.ids.in_order(train)
    if table.times is not None:
        train = train[np.argsort(table.times[train], kind="stable")]
    return take_rows(table, train, test, rows)


def checked_fold(split: str, train: Any, test: Any, rows: int) -> Fold:
    """Check the positions that a registered split gave, and return them as arrays."""
    train = checked_positions(split, train, rows)
    test = checked_positions(split, test, rows)
    if len(np.union1d(train, test)) < len(train) + len(test):
        raise UsageError(f"the split {split} gives a row twice, or for both training and testing")
    return train, test


def checked_positions(split: str, given: Any, rows: int) -> NDArray[np.int64]:
    positions = np.asarray(given)
    are_integers = positions.ndim == 1 and len(positions) and positions.dtype.kind in "iu"
    if not (are_integers and 0 <= positions.min() <= positions.max() < rows):
        raise UsageError(f"the split {split} has to return positions of rows, from 0 to {rows - 1:,}")
    return positions.astype(np.int64)


def take_rows(table: Table, train: NDArray[np.int64], test: NDArray[np.int64], rows: int | None) -> tuple[Rows, Rows]:
    """Select the rows at these positions. Keep a stratified subset of the test rows if there are more than `rows`."""
    if rows is not None and rows < len(test):
        strata = np.zeros(len(test)) if table.description.task == "regression" else table.target[test]
        test = test[_stratified_subset(strata, rows, table.ids.hashes[test] if table.ids else None)]
    whole = Rows(table.features, table.target)
    return whole.take(train), whole.take(test)


def _cv_fold(table: Table, fold: int) -> Fold:
    _check_fold(table, fold, CV_FOLDS * CV_REPEATS)
    return _repeated_kfold(table, CV_FOLDS, seed=fold // CV_FOLDS, fold=fold % CV_FOLDS)


def default_fold(table: Table, fold: int) -> Fold:
    """Return the training and test positions of that fold, as the table's declaration defines them."""
    if not table.dataset.test_file and (table.dataset.split_by or not table.folds):
        if table.times is not None:
            return _time_fold(table, table.times, fold)
        if table.ids:
            return _hash_fold(table, table.ids.hashes if table.group_hashes is None else table.group_hashes, fold)
        if table.split_groups is not None:
            return _group_fold(table, table.split_groups, fold)
    _check_fold(table, fold, len(table.folds) or FOLDS * REPEATS)
    if table.folds:
        return table.folds[fold]
    if table.dataset.needs_openml_folds:
        raise CannotRun(
            f"{table.dataset.name} is an OpenML task that cannot be downloaded, and {table.origin} lacks its folds; "
            f"to test on other rows than the published ones, {declare_hint('split=kfold')}"
        )
    if table.dataset.split == "holdout" and len(table.target) > 1:
        return _holdout(len(table.target), seed=SPLIT_SEED + fold)
    return _repeated_kfold(table, FOLDS, SPLIT_SEED, fold)


def _time_fold(table: Table, times: NDArray[np.int64], fold: int) -> Fold:
    """Fold 0 tests the last period, fold 1 the one before it, and so on. Each trains on all that came earlier.

    The periods have about equally many rows, and rows of one moment stay together.
    """
    if not times.any():
        raise CannotRun(f"{table.dataset.name} cannot be split by time, since all its rows are from one moment")
    starts = np.sort(times)[len(times) * np.arange(1, PERIODS) // PERIODS]
    borders = [times.max() + 1, *np.unique(np.maximum(starts, 1))[::-1]]
    _check_fold(table, fold, len(borders) - 1)
    end, start = borders[fold], borders[fold + 1]
    return np.flatnonzero(times < start), np.flatnonzero((start <= times) & (times < end))


def _parts_by_hash(table: Table) -> int:
    return round(1 / HOLDOUT_SHARE) if table.dataset.split == "holdout" else FOLDS


def _hash_fold(table: Table, hashes: Hashes, fold: int) -> Fold:
    """Each row's part depends on its own hash alone, so it stays there whatever rows come and go."""
    parts = _parts_by_hash(table)
    _check_fold(table, fold, parts * REPEATS)
    tested = rehash(hashes, SPLIT_SEED + fold // parts) % np.uint64(parts) == fold % parts
    if tested.all() or not tested.any():
        raise CannotRun(f"{table.dataset.name} has too few rows or groups to split in {parts}")
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def _group_fold(table: Table, groups: NDArray[np.int64], fold: int) -> Fold:
    """Shuffle the groups, sort them by their commonest class, and assign them to the parts in turn."""
    count = int(groups.max()) + 1
    if count < 2:
        raise CannotRun(f"{table.dataset.name} cannot be split by groups, since all its rows are in one")
    parts = min(count, FOLDS)
    _check_fold(table, fold, parts * REPEATS)
    order = np.random.RandomState(SPLIT_SEED + fold // parts).permutation(count)
    if table.description.classes:
        of_each_class = np.zeros((count, len(table.description.classes)), dtype=np.int32)
        np.add.at(of_each_class, (groups, table.target), 1)
        order = order[np.argsort(of_each_class.argmax(axis=1)[order], kind="stable")]
    tested = np.isin(groups, order[fold % parts :: parts])
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def _check_fold(table: Table, fold: int, count: int) -> None:
    if fold >= count:
        raise CannotRun(f"{table.dataset.name} has folds 0 to {count - 1}, and no fold {fold}")


def _holdout(rows: int, seed: int) -> Fold:
    from sklearn.model_selection import train_test_split

    train, test = train_test_split(np.arange(rows), test_size=HOLDOUT_SHARE, random_state=seed)
    return train, test


def _repeated_kfold(table: Table, parts: int, seed: int, fold: int) -> Fold:
    """Return that fold of scikit-learn's repeated k-fold, which is stratified unless the task is a regression."""
    from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

    kind = RepeatedKFold if table.description.task == "regression" else RepeatedStratifiedKFold
    splitter = kind(n_splits=parts, n_repeats=fold // parts + 1, random_state=seed)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
            train, test = next(itertools.islice(splitter.split(table.target, table.target), fold, None))
    except ValueError:
        raise CannotRun(f"{table.dataset.name} has too few rows to split in {parts}") from None
    return train, test


def _stratified_subset(strata: NDArray[Any], size: int, hashes: Hashes | None) -> NDArray[np.int64]:
    """Positions of `size` rows in the strata's proportions. A smaller subset lies inside every larger one."""
    shuffled = np.random.RandomState(SPLIT_SEED).permutation(len(strata)) if hashes is None else np.argsort(hashes)
    turn = np.empty(len(strata))
    for stratum in np.unique(strata):
        members = shuffled[strata[shuffled] == stratum]
        turn[members] = np.arange(len(members)) / len(members)
    order = np.argsort(turn, kind="stable") if hashes is None else np.lexsort((hashes, turn))
    return np.sort(order[:size])


SPLITS.add(OWN_SPLIT, Splitter(default_fold, _describe_default_split))
SPLITS.add(CV_SPLIT, Splitter(_cv_fold, lambda table: f"{CV_FOLDS} folds by {CV_REPEATS} repeats"))
