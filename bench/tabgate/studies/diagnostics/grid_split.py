"""The two-dimensional probe: a few labelled points of a table, and a regular grid to label."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from tabgate import Splitter
from tabgate.errors import CannotRun
from tabgate.study_api.tables import Table, default_fold

GRID = "grid"
EXAMPLES, SIDE, DECIMALS, SEED = 60, 20, 3, 0


@lru_cache(maxsize=32)
def with_grid(table: Table) -> Table:
    """The table with the grid's points as further rows, and one fold that tests on those.

    A grid point has no true label. So that it can be gated, it takes that of the table's nearest row.
    """
    points = table.features.select_dtypes("number").dropna(axis=1).round(DECIMALS)
    if points.shape[1] != 2 or table.features.shape[1] != 2 or not table.description.classes:
        raise CannotRun(
            f"split=grid needs classes and exactly two complete numeric columns; {table.dataset.name} differs"
        )
    chosen = np.random.RandomState(SEED).permutation(len(points))[:EXAMPLES]
    across, up = np.linspace(points.iloc[chosen].min(), points.iloc[chosen].max(), SIDE).T.round(DECIMALS)
    grid = pd.DataFrame([(x, y) for y in up for x in across], columns=points.columns)
    nearest = [np.hypot(*(points.to_numpy() - point).T).round(9).argmin() for point in grid.to_numpy()]
    return replace(
        table,
        features=pd.concat([points, grid], ignore_index=True),
        target=np.concatenate([table.target, table.target[nearest]]),
        subgroups={},
        folds=((chosen, len(points) + np.arange(len(grid))),),
    )


GRID_SPLIT = Splitter(
    fold=default_fold,
    method=lambda table: f"{EXAMPLES} examples, and a grid of {SIDE} by {SIDE}",
    table=with_grid,
    capped=False,
)
