"""The cost of each decision, from a table's declaration.

`costs` gives the cost of each kind of mistake, as a number or as the name of a column:

```toml
costs = { false_positive = 5, false_negative = "amount" }
```

`true_positive` and `true_negative` may cost something too. For any number of classes, write the true class and then the
decided one, as in `costs.gold.silver = 2`. What is not listed costs nothing, and no cost is negative: write a gain as
the cost of missing it. A column of costs stays a feature unless `drop` names it.

A table with `costs` has the metric `expected_cost`, which the gate then checks by default.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.data.dataset_declaration import OUTCOMES, Dataset, TargetClass
from tabgate.data.raw_table import name_key, quote_names
from tabgate.errors import DataError

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Costs:
    """By the true class and the decided one: a cost, or a cost for each row of the table."""

    classes: int
    cells: Mapping[tuple[int, int], float | Floats]

    def of_decisions(self, rows: NDArray[np.int64], labels: NDArray[Any]) -> Floats:
        """Return, for each of these rows, the cost of deciding for each class."""
        costs = np.zeros((len(rows), self.classes))
        for (true, decided), cost in self.cells.items():
            members = labels == true
            costs[members, decided] = cost[rows[members]] if isinstance(cost, np.ndarray) else cost
        return costs


def read_costs(dataset: Dataset, classes: Sequence[TargetClass], read_column: Callable[[str], Floats]) -> Costs:
    if not classes:
        raise DataError("costs are those of decisions between classes, and its target is a number")
    label_of = {name_key(value): label for label, entry in enumerate(classes) for value in entry.values}

    def label(name: str) -> int:
        if name_key(name) not in label_of:
            raise DataError(f"costs names the class {name!r}, and its classes are {quote_names(list(label_of))}")
        return label_of[name_key(name)]

    cells: dict[tuple[int, int], float | str] = {}
    for name, entry in dataset.costs.items():
        if isinstance(entry, dict):
            cells |= {(label(name), label(decided)): cost for decided, cost in entry.items()}
        elif len(classes) == 2:
            cells[OUTCOMES[name]] = entry
        else:
            raise DataError(f"{name} needs two classes; with more, write costs.TRUE_CLASS.DECIDED_CLASS = COST")
    return Costs(len(classes), {at: read_column(cost) if isinstance(cost, str) else cost for at, cost in cells.items()})
