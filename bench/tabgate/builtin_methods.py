"""The built-in methods: `nearest`, `ensemble` and `calibrate`. Like a user's own, they use public names only.

- `default` shows one drawn set of examples for all rows.
- `nearest` shows each row its `shots` nearest training rows, with the nearest last.
- `ensemble:N` takes the mean log-probability over N seeded orders of the examples and the columns. It sends N prompts
  for each row.
- `calibrate` subtracts the log-probabilities of a row whose cells are all missing, after the same examples. It sends
  one more prompt for each set of examples.

`+` chains them: in `a+b`, whatever `a` asks is answered by `b`. `nearest` always comes first, since the others work on
its examples.

With one set of examples and two classes, `calibrate` moves all scores alike. It then changes accuracy and log loss, and
not ROC-AUC. It needs a model that gives probabilities.

For `nearest`, a number counts in standard deviations of the training rows, and as their mean where it is missing.
Another category adds 1 to the squared distance. Free text and dates count as categories. The seed decides between rows
that are equally far, and nothing else. `ratio` and `order` have no effect, and at 0 shots the case is the default one.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate import Ask, Predictions, Problem, Rows, register_method
from tabgate.errors import CannotRun

MAX_ORDERS = 100
# Each row has a table of examples of its own, so those of all rows are never held together.
ROWS_PER_BATCH = 512
# So that rounding does not decide between rows that are equally far.
DECIMALS = 9


@register_method("nearest", picks_examples=True, seeded=False, adaptive=False, batched=True)
def nearest(problem: Problem, ask: Ask) -> Predictions:
    """For each test row, its nearest training rows, with the nearest last."""
    train = problem.train
    assert train is not None
    # Tables are often sorted by class, so the seed and not the order decides between rows that are equally far.
    shuffled = np.random.RandomState(problem.seed).permutation(len(train))
    distances = Distances(train.features.iloc[shuffled], problem.test)
    answers = []
    for start in range(0, len(problem.test), ROWS_PER_BATCH):
        rows = problem.test.iloc[start : start + ROWS_PER_BATCH]
        places = (_smallest(distances.from_row(start + row), problem.shots) for row in range(len(rows)))
        answers.append(ask(examples=[train.take(shuffled[each[::-1]]) for each in places], rows=rows))
    return Predictions.joined(answers)


class Distances:
    """Squared distances to the training rows, which alone decide the scale.

    A number counts in standard deviations, and at the mean where it is missing. Another category counts 1.
    """

    def __init__(self, train: pd.DataFrame, test: pd.DataFrame) -> None:
        columns = [name for name in train.columns if name in test.columns]
        numeric = [name for name in columns if {train[name].dtype.kind, test[name].dtype.kind} <= set("fiu")]
        centre = train[numeric].mean()
        scale = train[numeric].std(ddof=0)
        varied = scale.index[train[numeric].nunique() > 1]
        scaled = (((rows[varied] - centre[varied]) / scale[varied]).fillna(0) for rows in (train, test))
        self._numbers = [frame.to_numpy(dtype=float).T for frame in scaled]
        self._codes = []
        for name in columns:
            if name not in numeric:
                both = pd.concat([train[name], test[name]]).astype("str")
                self._codes.append(np.split(pd.factorize(both)[0], [len(train)]))
        self._rows = len(train)

    def from_row(self, row: int) -> NDArray[np.float64]:
        total = np.zeros(self._rows)
        for of_train, of_test in zip(*self._numbers, strict=True):
            total += np.square(of_train - of_test[row])
        for of_train, of_test in self._codes:
            total += of_train != of_test[row]
        return total.round(DECIMALS)


def _smallest(values: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Return the positions of the `count` smallest values, in order. Ties go to the earlier one."""
    count = min(count, len(values))
    near = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return near[np.argsort(values[near], kind="stable")[:count]]


def _orders(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_ORDERS:
        raise ValueError(f"it takes a number of orders from 1 to {MAX_ORDERS}")
    return int(text)


@register_method("ensemble", argument=_orders, adaptive=False, batched=True)
def ensemble(problem: Problem, ask: Ask, orders: int) -> Predictions:
    """The mean over that many seeded orders of the examples and the columns."""
    names = list(dict.fromkeys([*problem.examples.features.columns, *problem.test.columns]))
    answers = []
    for order in range(orders):
        seed = [problem.seed, order]
        columns = [names[place] for place in np.random.RandomState(seed).permutation(len(names))]
        reordered = {examples: _reordered(examples, columns, seed) for examples in set(problem.examples_by_row)}
        examples = [reordered[each] for each in problem.examples_by_row]
        answers.append(ask(examples=examples, rows=problem.test.filter(items=columns)))
    return Predictions.mean(answers)


def _reordered(examples: Rows, columns: list[str], seed: list[int]) -> Rows:
    shuffled = examples.take(np.random.RandomState([*seed, 1]).permutation(len(examples)))
    return replace(shuffled, features=shuffled.features.filter(items=columns))


@register_method("calibrate", seeded=False, adaptive=False, batched=True)
def calibrate(problem: Problem, ask: Ask) -> Predictions:
    """Take out the scores that the model gives, after the same examples, to a row whose cells are all missing."""
    if not (problem.description.classes and (ask.regime.logprobs or problem.scoring)):
        raise CannotRun("the method calibrate needs a target with classes, and a model that gives their probabilities")
    empty = pd.DataFrame(np.nan, index=problem.test.index, columns=problem.test.columns)
    bias = ask(rows=empty).logprobs
    return Predictions.from_logprobs(ask().logprobs - bias)
