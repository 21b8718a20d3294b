"""`register_split`: splits that a user or a study defines, in which the seed chooses the test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tabgate.core.registry import Registry
from tabgate.data.dataset_declaration import DECLARABLE_SPLITS, Dataset
from tabgate.data.splits.rows import Rows
from tabgate.data.splits.train_test import (
    CV_SPLIT,
    OWN_SPLIT,
    SPLITS,
    Splitter,
    checked_fold,
    checked_positions,
    default_fold,
    take_rows,
)
from tabgate.data.table import Table
from tabgate.errors import CannotRun, UsageError


@dataclass(frozen=True)
class SeededSplit:
    """See `register_split`."""

    name: str
    parts: Callable[[NDArray[Any], int], Any]
    examples: Callable[[NDArray[Any], int, int], Any] | None = None

    def split(self, table: Table, seed: int, fold: int, rows: int | None) -> tuple[Rows, Rows]:
        if fold:
            raise CannotRun(f"the split {self.name} has no folds; another seed gives other test rows")
        if table.dataset.test_file:
            raise CannotRun(f"{table.dataset.name} declares a test_file, which the split {self.name} would ignore")
        train, test = self.parts(table.target.copy(), seed)
        train, test = checked_fold(self.name, train, test, len(table.target))
        return take_rows(table, train, test, rows)

    def draw(self, train: Rows, shots: int, seed: int) -> Rows:
        assert self.examples
        positions = self.examples(train.target.copy(), shots, seed)
        return train.take(checked_positions(self.name, positions, len(train)))


SEEDED_SPLITS = Registry[SeededSplit]("split")


def register_split(
    name: str,
    parts: Callable[[NDArray[Any], int], Any],
    examples: Callable[[NDArray[Any], int, int], Any] | None = None,
) -> None:
    """Add a way to split a table by the case's seed. The axis `split` takes its name, and so does a declaration.

    Args:
        name: As in `--bench-split NAME`.
        parts: `parts(labels, seed)` gives the positions of the training rows, and those of the test rows.
        examples: `examples(labels, shots, seed)` gives positions among the training rows, whose labels it is handed.
            Without it, or under another `ratio` or `order`, tabgate draws them as usual.

    >>> import numpy, tabgate
    >>> def halves(labels, seed):
    ...     return numpy.array_split(numpy.random.default_rng(seed).permutation(len(labels)), 2)
    >>> register_split("halves", halves)
    >>> tabgate.evaluate("iris", "logreg-plain", split="halves").n_test
    75
    """
    if name not in SEEDED_SPLITS and (name in SPLITS or name in DECLARABLE_SPLITS):
        raise UsageError(f"the name {name} is taken; give the split another")
    SEEDED_SPLITS.add(name, SeededSplit(name, parts, examples))
    SPLITS.add(name, Splitter(default_fold, lambda table: f"{name}, by the seed"))
    DECLARABLE_SPLITS.add(name, None)


def register_splitter(name: str, splitter: Splitter) -> None:
    """Add a value of the axis `split` whose folds do not depend on the seed. For one that does, see `register_split`.

    >>> import numpy, tabgate
    >>> def every_tenth_row(table, fold):
    ...     is_test = numpy.arange(len(table.target)) % 10 == fold
    ...     return numpy.flatnonzero(~is_test), numpy.flatnonzero(is_test)
    >>> register_splitter("tenth", Splitter(every_tenth_row, method=lambda table: "every tenth row"))
    >>> tabgate.evaluate("iris", "logreg-plain", split="tenth", fold=3).n_test
    15
    """
    if name in (OWN_SPLIT, CV_SPLIT) or name in DECLARABLE_SPLITS:
        raise UsageError(f"the name {name} is taken; give the split another")
    SPLITS.add(name, splitter)


def resolve_split_name(split: str, dataset: Dataset) -> str:
    """Return the split that a case really uses. A table's own split may be a registered one."""
    return dataset.split if split == OWN_SPLIT and dataset.split in SEEDED_SPLITS else split
