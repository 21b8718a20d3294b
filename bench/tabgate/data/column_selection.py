"""Picks the target and the features from a raw table's columns, and drops a saved index."""

import re
import sys
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tabgate.data.dataset_declaration import DEFAULT_TARGETS, Dataset
from tabgate.data.number_parsing import NUMBER
from tabgate.data.raw_table import RawTable, check_size, clean_name, name_key, quote_names
from tabgate.errors import DataError

UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.\d+")
INDEX_NAMES = ("index", "level_0", "#", "row")


def select_columns(dataset: Dataset, raw: RawTable) -> tuple[pd.DataFrame, str]:
    """Return the target and the features in their declared spelling and order, and the target's name."""
    check_size(*raw.frame.shape)
    targets = dataset.target or ((raw.target,) if raw.target else ())
    if not targets:
        raise DataError("it names no target column; declare one under [tool.tabgate.datasets]")
    mentioned = (
        *dataset.features,
        *dataset.drop,
        *dataset.categorical,
        *dataset.rename,
        *dataset.subgroups,
        *dataset.never_features.values(),
    )
    declared = {name_key(name): name for name in (*targets, *mentioned)}
    frame = _without_index(raw.frame, set(declared))
    names = [declared.get(name_key(name), clean_name(name)) for name in frame.columns]
    counts = Counter(map(name_key, names))
    repeated = [name for name in names if counts[name_key(name)] > 1]
    if repeated:
        raise DataError(f"the column {repeated[0]!r} appears twice")

    present = [name for name in targets if name in names]
    if len(present) > 1:
        raise DataError(f"both {present[0]!r} and {present[1]!r} could be the target; name one with --bench-target")
    if not present:
        raise missing_target_error(names, targets)
    left_out = set(map(name_key, (*targets, *dataset.drop, *dataset.never_features.values())))
    features = list(dataset.features) or [name for name in names if name_key(name) not in left_out]
    # With `features` declared, a column to drop does no harm by its absence. Otherwise, it is likely misspelt.
    needed = (*features, *dataset.categorical, *(() if dataset.features or raw.folds else dataset.drop))
    absent = [name for name in needed if name not in names]
    if absent:
        raise DataError(f"it has no column {absent[0]!r}; its columns are {quote_names(names)}")
    if not (features or dataset.id):
        raise DataError("it has no column beside the target")
    if frame.empty:
        raise DataError("it has no rows")
    frame = frame.set_axis(names, axis=1)[[present[0], *features]].reset_index(drop=True)
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = _as_text(frame[name])
    return frame, present[0]


def _as_text(column: pd.Series) -> pd.Series:
    """Convert a column of arbitrary objects to text. The print options keep NumPy from abbreviating long arrays."""
    try:
        with np.printoptions(threshold=sys.maxsize):
            return column.astype("str")
    except UnicodeDecodeError:
        advice = f"leave it out with --bench-drop '{column.name}'"
        raise DataError(f"the column {column.name} holds bytes that are not text; {advice}") from None


def missing_target_error(header: Sequence[str], targets: Sequence[str]) -> DataError:
    names = [name.strip() for name in header if name.strip()]
    if len(names) == 1:
        return DataError(
            f"it has one column only, {quote_names(names)}; separate columns by commas, semicolons, tabs or |"
        )
    wanted = " or ".join(map(repr, targets))
    advice = ". Name the target with --bench-target" if tuple(targets) == DEFAULT_TARGETS else ""
    if 2 * sum(bool(NUMBER.fullmatch(name)) for name in names) >= len(names):
        advice = ". If that is a row, add a header that names the columns"
    return DataError(f"it has no column {wanted}; its columns are {quote_names(names)}{advice}")


def unnamed_column(place: int) -> str:
    """Return our name for a column that has none."""
    return f"column {place + 1}"


def is_saved_index(name: object) -> bool:
    return bool(UNNAMED.fullmatch(clean_name(name))) or name_key(name) in INDEX_NAMES


def _without_index(frame: pd.DataFrame, declared: set[str]) -> pd.DataFrame:
    """Drop a saved index, and the empty column that a trailing separator leaves. Name other unnamed columns."""
    kept: list[int] = []
    names = list(frame.columns)
    for place, name in enumerate(frame.columns):
        column = frame.iloc[:, place]
        if UNNAMED.fullmatch(clean_name(name)):
            filled = column.notna() & (column.astype("str").str.strip() != "")
            if kept and filled.any():
                names[place] = unnamed_column(place)
                # A cell too many pushes the rest of its row into the empty column after a trailing separator.
                is_last = all(UNNAMED.fullmatch(clean_name(later)) for later in frame.columns[place:])
                if is_last and not filled.all() and names[place] not in declared:
                    raise DataError(
                        f"{names[place]} has values and no name, as in data row {filled.argmax() + 1}; is a separator "
                        f"left unquoted? If not, name it, or leave it out with --bench-drop '{names[place]}'"
                    )
                kept.append(place)
        elif kept or name_key(name) not in INDEX_NAMES or name_key(name) in declared or not _is_row_counter(column):
            kept.append(place)
    return frame.set_axis(names, axis=1).iloc[:, kept]


def _is_row_counter(column: pd.Series) -> bool:
    steps = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float) - np.arange(len(column))
    return bool((steps == 0).all() or (steps == 1).all())
