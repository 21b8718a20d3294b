"""`Rows`, a set of labelled rows, and `Split`, the training, example and test rows of one case."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.table import Description


@dataclass(frozen=True, eq=False)
class Rows:
    """Labelled rows. The index of `features` holds their positions in the table."""

    features: pd.DataFrame
    target: NDArray[Any]

    def __len__(self) -> int:
        return len(self.target)

    def take(self, positions: NDArray[np.int64]) -> "Rows":
        """Return the rows at these positions, counted from 0 within this set."""
        return Rows(self.features.iloc[positions], self.target[positions])

    def head(self, count: int) -> "Rows":
        return self.take(np.arange(min(count, len(self))))

    def tail(self, count: int) -> "Rows":
        return self.take(np.arange(max(len(self) - count, 0), len(self)))


@dataclass(frozen=True, eq=False)
class Split:
    """The rows of one case. `examples` are the training rows that the model is shown.

    `removed` names the features that a shift took from the test rows, each with its importance.
    """

    description: Description
    train: Rows
    examples: Rows
    test: Rows
    removed: Mapping[str, float] = field(default_factory=dict)
