"""What in a user's table would make a score misleading.

- An id: 95% of a column's values differ, and they are short texts, or whole numbers that count up, lie close or have an
  id's name.
- A leak: One column alone leaves at most 2% of the errors of guessing the commonest class, or ranks a numeric target.
- A lone class: One row has a class of its own, as a row of totals would.
- Alike classes: Two classes differ only in punctuation, as `high` and `high.` do.
- Repeated rows: A row equals an earlier one, target included.

The columns and rows stay in. Ids and leaks are looked for in tables of 20 rows or more, on at most 50,000 rows.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.narratives import NARRATIVE_COLUMN
from tabgate.data.numerals import Column
from tabgate.data.raw import few

FEWEST_ROWS, MOST_ROWS = 20, 50_000
# The share of the errors of always guessing the commonest class that one column may leave.
ERRORS_LEFT = 0.02
ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|nr|number|index|code|uuid)(?:$|[\W_]))|[a-z]I[dD]$")


def audit(features: pd.DataFrame, target: NDArray[Any], known_leaks: Collection[str] = ()) -> dict[str, str]:
    """Warnings by kind."""
    warnings = {}
    hashes = pd.util.hash_array(target)
    for _, column in features.items():
        hashes = hashes * np.uint64(1_000_003) + pd.util.hash_pandas_object(column, index=False).to_numpy()
    repeats = int(pd.Series(hashes).duplicated().sum())
    if repeats:
        warnings["repeats"] = (
            f"{repeats:,} of {len(target):,} rows repeat an earlier row, so a test row may be among the examples"
        )
    if len(target) < FEWEST_ROWS:
        return warnings
    looked_at = np.sort(np.random.RandomState(0).permutation(len(target))[:MOST_ROWS])
    features = features.iloc[looked_at].reset_index(drop=True)
    target = target[looked_at]
    names = [name for name in features.columns if _identifies(name, features[name])]
    if names:
        warnings["id"] = f"{few(names)} looks like a row's id, not a feature; leave it out with `drop` or --bench-drop"
    names = [name for name in features.columns if name not in known_leaks and _gives_away(features[name], target)]
    if names:
        warnings["leak"] = f"{few(names)} alone gives the target away; if it leaks, use `drop` or --bench-drop"
    return warnings


def _identifies(name: str, column: Column) -> bool:
    values = column.dropna()
    if name == NARRATIVE_COLUMN or values.nunique() < 0.95 * len(column):
        return False
    if column.dtype.kind != "f":
        return bool(ID_NAME.search(name)) or not values.str.contains(r" .* |^[0-9]{4}-[0-9]{2}-").any()
    return bool(
        (values % 1 == 0).all()
        and (ID_NAME.search(name) or values.is_monotonic_increasing or np.ptp(values) < 2 * len(values))
    )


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
