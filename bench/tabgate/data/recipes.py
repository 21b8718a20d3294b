"""Synthetic tables: the columns are sampled as a recipe declares, and the label follows the recipe's rule."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from tabgate.core.expressions import evaluate_expression
from tabgate.core.settings import Declaration
from tabgate.errors import UsageError

DISTRIBUTIONS = ("normal", "lognormal", "uniform", "integers", "poisson", "choice")


class RecipeColumn(Declaration):
    """A column drawn from one distribution, computed by a `formula`, or the sum of both. See `Recipe`."""

    about: str = ""
    normal: tuple[float, NonNegativeFloat] | None = None
    lognormal: tuple[PositiveFloat, NonNegativeFloat] | None = None
    uniform: tuple[float, float] | None = None
    integers: tuple[int, int] | None = None
    poisson: PositiveFloat | None = None
    choice: dict[str, PositiveFloat] | None = Field(default=None, min_length=1)
    formula: str = ""
    clip: tuple[float, float] | None = None
    decimals: int = Field(default=0, ge=-12, le=12)

    @model_validator(mode="after")
    def _one_draw(self) -> Self:
        draws = sum(getattr(self, name) is not None for name in DISTRIBUTIONS)
        if draws > 1 or not (draws or self.formula):
            raise ValueError(f"give one of {', '.join(DISTRIBUTIONS)}, or a formula")
        if self.choice and (self.formula or self.clip):
            raise ValueError("a choice takes no formula and no clip")
        if any(span and span[0] > span[1] for span in (self.uniform, self.integers, self.clip)):
            raise ValueError("write a range as [lowest, highest]")
        return self

    def sample(self, random: np.random.RandomState, rows: int, earlier: dict[str, NDArray[Any]]) -> NDArray[Any]:
        if self.choice:
            weights = np.array(list(self.choice.values()))
            return random.choice(list(self.choice), rows, p=weights / weights.sum())
        values = np.zeros(rows)
        if self.normal:
            values += random.normal(*self.normal, rows)
        if self.lognormal:
            values += random.lognormal(np.log(self.lognormal[0]), self.lognormal[1], rows)
        if self.uniform:
            values += random.uniform(*self.uniform, rows)
        if self.integers:
            values += random.randint(self.integers[0], self.integers[1] + 1, rows, dtype=np.int64)
        if self.poisson:
            values += random.poisson(self.poisson, rows)
        if self.formula:
            values += _numbers(self.formula, earlier)
        return np.round(np.clip(values, *self.clip) if self.clip else values, self.decimals)


class Recipe(Declaration):
    """A recipe samples a table, and labels its rows by a rule. One of your own joins the `full` grids.

    - `recipe.rule`: The condition for the label 1, on the values as they are shown. `task_text="rule"` puts it in the
      prompt.
    - `recipe.rows`, `recipe.seed`: Default: 1,000 and 0.

    Each column of `recipe.columns` may have:

    - One draw: `normal = [mean, sd]`, `lognormal = [median, sigma]`, `uniform = [low, high]`, `integers = [low, high]`,
      `poisson = mean`, or `choice` with weights by category.
    - `formula`: An expression of earlier columns, added to the draw.
    - `clip`, `decimals`, `about`: Bounds, rounding (default 0), and a description.

    An expression has Python's arithmetic, comparisons, `and`, `or`, `not`, `&`, `|`, `^`, `~`, `in [...]`, `if ...
    else`, `np.pi` and `.astype(int)`. Its functions, with or without `np.`, are `abs`, `sqrt`, `square`, `power`,
    `exp`, `log`, `sin`, `cos`, `tan`, `tanh`, `arctan`, `arctan2`, `hypot`, `sign`, `floor`, `ceil`, `round`, `mod`,
    `clip`, `min`, `max`, `where` and the `logical_` ones. It has at most 2,000 characters and 400 parts, and is never
    run as Python.
    """

    rule: str
    columns: dict[str, RecipeColumn] = Field(min_length=1)
    rows: int = Field(default=1000, ge=10, le=1_000_000)
    seed: int = Field(default=0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _can_be_sampled(self) -> Self:
        self.sample(rows=2)
        return self

    def sample(self, rows: int | None = None) -> tuple[pd.DataFrame, NDArray[np.int64]]:
        columns: dict[str, NDArray[Any]] = {}
        for place, (name, column) in enumerate(self.columns.items()):
            columns[name] = column.sample(np.random.RandomState([self.seed, place]), rows or self.rows, columns)
        holds = np.asarray(evaluate_expression(self.rule, columns))
        if holds.dtype != bool or not holds.ndim:
            raise UsageError("the rule must be a condition on the columns, such as 'age > 40'")
        return pd.DataFrame(columns), holds.astype(np.int64)


def _numbers(formula: str, columns: dict[str, NDArray[Any]]) -> NDArray[Any]:
    values = np.asarray(evaluate_expression(formula, columns))
    if values.dtype.kind not in "fb":
        raise UsageError(f"the formula {formula!r} does not give numbers")
    return values
