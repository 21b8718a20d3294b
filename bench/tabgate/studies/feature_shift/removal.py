"""TabFSBench's feature shifts: columns go missing from the test rows, after the model was fitted on whole ones.

A removed feature is filled, in the test rows only, with the training rows' mean, or for a category their mode.

- `most:D`, `least:D`: The D% most or least important features, rounded up. D is a whole number from 0 to 100.
- `random:D`: Every subset of that size if there are at most 20, or else 20 drawn by the seed. Their predictions are
  pooled, and a test row still counts once in every interval and test.
- `single:COLUMN`: That feature, in the tables that have it. Plain `single` makes a case for each feature.
- `...+omit`: For a language model: leaves the removed features out of the query, in place of filling them. The examples
  stay whole. `table` and the masked serializers cannot.

A feature's *importance* is its absolute Pearson correlation with the target on the training rows. A category stands for
its rank among the sorted names, and a class for its label. A process keeps its four latest fitted estimators, so one
fit serves all the shifts of a study.

`results.csv` has `delta` and `degradation` with their intervals, the same for ROC-AUC, the `intact_` values that they
are taken against, and the summed `importance` of what was removed. A shifted case works out its own intact value, so it
needs no other case in the run.
"""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from tabgate import Rows, Split, register_shift
from tabgate.study_api.common import unknown_name_error

MAX_SUBSETS = 20


@lru_cache(maxsize=4)
def importances(train: Rows) -> dict[str, float]:
    """Each feature's absolute Pearson correlation with the target. A category stands for its rank among the names."""
    found = {}
    for name, column in train.features.items():
        known = column.notna().to_numpy()
        values = column[known].to_numpy() if column.dtype.kind == "f" else pd.factorize(column[known], sort=True)[0]
        varied = known.any() and np.ptp(values) > 0 and np.ptp(train.target[known]) > 0
        # Rounded, so that features which tie keep their order on every machine.
        found[str(name)] = round(abs(float(np.corrcoef(values, train.target[known])[0, 1])), 10) if varied else 0.0
    return found


@lru_cache(maxsize=4)
def _fills(train: Rows) -> dict[str, float | str]:
    """The mean, or the mode of a category. The sum is exact, since its last digit reaches the prompt."""
    fills: dict[str, float | str] = {}
    for name, column in train.features.items():
        known = column.dropna()
        if known.empty:
            fills[str(name)] = math.nan
        else:
            fills[str(name)] = math.fsum(known) / len(known) if column.dtype.kind == "f" else known.mode().iloc[0]
    return fills


def _without(split: Split, names: Iterable[str]) -> Split:
    features = split.test.features.copy(deep=False)
    fills = _fills(split.train)
    scores = importances(split.train)
    names = [name for name in names if name in features]
    for name in names:
        features[name] = pd.Series(fills[name], features.index, dtype=features[name].dtype)
    removed = {**split.removed, **{name: scores[name] for name in names}}
    return replace(split, test=replace(split.test, features=features), removed=removed)


def _degree(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,3})(?:\.0*)?%?", text.strip())
    if not match or int(match[1]) > 100:
        raise ValueError("a degree is a whole percentage of the features, from 0 to 100")
    return int(match[1])


def _count(split: Split, degree: int) -> int:
    return -(-degree * split.train.features.shape[1] // 100)


def _ranked(split: Split) -> list[str]:
    scores = importances(split.train)
    return sorted(scores, key=lambda name: -scores[name])


@register_shift("single", per_column=True)
def _single(split: Split, column: str) -> Split:
    """Remove that feature. In a grid, plain `single` stands for each feature in turn."""
    if column not in split.train.features:
        raise unknown_name_error("column", column, split.train.features.columns)
    return _without(split, [column])


@register_shift("most", argument=_degree)
def _most(split: Split, degree: int) -> Split:
    """Remove that percentage of the features, the most important first."""
    return _without(split, _ranked(split)[: _count(split, degree)])


@register_shift("least", argument=_degree)
def _least(split: Split, degree: int) -> Split:
    """Remove that percentage of the features, the least important first."""
    return _without(split, _ranked(split)[::-1][: _count(split, degree)])


@register_shift("random", argument=_degree, seeded=True)
def _random(split: Split, degree: int, seed: int) -> list[Split]:
    """Remove that percentage of the features, in every way or in a sample of 20."""
    names = list(split.train.features.columns)
    count = _count(split, degree)
    if math.comb(len(names), count) <= MAX_SUBSETS:
        subsets = set(itertools.combinations(range(len(names)), count))
    else:
        subsets = set()
        random = np.random.RandomState(seed)
        while len(subsets) < MAX_SUBSETS:
            subsets.add(tuple(sorted(random.permutation(len(names))[:count].tolist())))
    return [_without(split, (names[place] for place in subset)) for subset in sorted(subsets)]


@register_shift("omit", text_only=True, follows="most:40")
def _omit(split: Split) -> Split:
    """After a removal, as in most:40+omit: leave those features out of the query, in place of filling them."""
    return replace(
        split, test=replace(split.test, features=split.test.features.drop(columns=list(split.removed), errors="ignore"))
    )
