"""Which of a source's columns are the target and the features."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tabgate.data.catalog import DEFAULT_TARGETS, Dataset
from tabgate.data.limits import check_size
from tabgate.data.raw import RawTable, few, folded, tidy
from tabgate.errors import DataError

NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.\d+")
INDEX_NAMES = ("index", "level_0", "#", "row")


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
    return frame.set_axis(names, axis=1)[[present[0], *features]].reset_index(drop=True), present[0]


def no_target(header: Sequence[str], targets: Sequence[str]) -> DataError:
    names = [name.strip() for name in header if name.strip()]
    if len(names) == 1:
        return DataError(f"it has one column only, {few(names)}; separate columns by commas, semicolons, tabs or |")
    wanted = " or ".join(map(repr, targets))
    advice = ". Name the target with --bench-target" if tuple(targets) == DEFAULT_TARGETS else ""
    return DataError(f"it has no column {wanted}; its columns are {few(names)}{advice}")


def _without_index(frame: pd.DataFrame, declared: set[str]) -> pd.DataFrame:
    """A saved index comes first, and has no name or only counts the rows. A trailing separator leaves empty cells."""
    kept: list[int] = []
    for place, name in enumerate(frame.columns):
        column = frame.iloc[:, place]
        if NO_NAME.fullmatch(tidy(name)):
            if kept and (column.notna() & (column.astype("str").str.strip() != "")).any():
                raise DataError(f"column {place + 1} has values and no name")
        elif kept or folded(name) not in INDEX_NAMES or folded(name) in declared or not _counts_rows(column):
            kept.append(place)
    return frame.iloc[:, kept]


def _counts_rows(column: pd.Series) -> bool:
    steps = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float) - np.arange(len(column))
    return bool((steps == 0).all() or (steps == 1).all())
