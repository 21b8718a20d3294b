"""`Dataset`, the declaration of a table: all that is known about it before any of its rows is read."""

import codecs
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from tabgate.core.registry import Registry, unknown_name_error
from tabgate.core.settings import Declaration, FirstDay
from tabgate.data.raw_table import RawTable, name_key
from tabgate.data.recipes import Recipe

Task = Literal["binary", "multiclass", "regression"]
TASKS = ("binary", "multiclass", "regression")
Spellings = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]
Subgroups = Annotated[
    dict[str, dict[str, str]],
    BeforeValidator(
        lambda value: value if isinstance(value, dict) else {name: {} for name in np.atleast_1d(value).tolist()}
    ),
]
REMOTE_SOURCE = re.compile(r"(openml|openml-task|uci):([1-9]\d*)")
DEFAULT_TARGETS = ("label", "target")
RECIPES = "recipes"
# Functions that generate a table on this machine, by a regular expression for its `source`.
GENERATORS: dict[str, Callable[[re.Match[str]], RawTable]] = {}
# Functions that read a table, by the word before the colon in its `source`.
CUSTOM_SOURCES = Registry[Callable[..., Any]]("source")
# What a declaration's `split` may be. `register_split` adds to them.
DECLARABLE_SPLITS = Registry[None]("split")
# By name: the true class and the decided one.
OUTCOMES = {"false_positive": (0, 1), "false_negative": (1, 0), "true_positive": (1, 1), "true_negative": (0, 0)}
THRESHOLD_GOAL = re.compile(r"f1|cost|(precision|recall|fpr)@0?\.\d*[1-9]\d*")


def _number_if_possible(value: Any) -> Any:
    """A number may come as text from the command line."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return value


def _checked_cost(cost: float | str) -> float | str:
    if isinstance(cost, float) and not 0 <= cost < np.inf:
        raise ValueError("a cost is 0 or more; write a gain as the cost of missing it")
    return cost


def _checked_threshold(given: Any) -> Any:
    threshold = _number_if_possible(given)
    if isinstance(threshold, str):
        threshold = threshold.lower().replace(" ", "")
    if threshold is None or (
        0 < threshold < 1 if isinstance(threshold, float) else THRESHOLD_GOAL.fullmatch(str(threshold))
    ):
        return threshold
    raise ValueError("write a probability between 0 and 1, or a goal: precision@0.9, recall@0.8, fpr@0.01, f1 or cost")


Cost = Annotated[float | str, BeforeValidator(_number_if_possible), AfterValidator(_checked_cost)]


class TargetClass(Declaration):
    """One class of the target. Its index in `Dataset.classes` is its label."""

    values: Spellings
    meaning: str
    rows: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: Any) -> Any:
        return {"values": str(given), "meaning": str(given)} if isinstance(given, str | int) else given


class UnitConversion(Declaration):
    """How the shift `change_units` converts a column: multiply by `times`, divide by `per`, and rename to `name`."""

    name: str
    times: PositiveFloat = 1
    per: PositiveFloat = 1
    about: str = ""


class SplitBy(Declaration):
    """The column that keeps training and test rows apart. `time:opened` is short for `{ time = "opened" }`."""

    time: str = ""
    group: str = ""

    @model_validator(mode="before")
    @classmethod
    def _one_column(cls, given: Any) -> Any:
        if isinstance(given, str):
            short = re.fullmatch(r"\s*(time|group)\s*[:=]\s*(.+)", given, re.IGNORECASE)
            given = {short[1].lower(): short[2]} if short else {}
        if isinstance(given, dict) and [name for name, column in given.items() if column] not in (["time"], ["group"]):
            raise ValueError('name one column, as in { time = "opened" } or { group = "patient" }')
        return given

    @property
    def column(self) -> str:
        return self.time or self.group


class Dataset(Declaration):
    """A table's declaration, under `[tool.tabgate.datasets.NAME]`. Paths are relative to `pyproject.toml`.

    - `file`, `source` or `recipe`: A path; `openml:ID`, `openml-task:ID`, `uci:ID`, or an address with its `sha256`, or
      a function of your own; or a recipe. With none, the table is looked for in the data folders.
    - `split`: `kfold` (default) for LLMTabBench's split, `holdout` for TabFSBench's 80/20, or one that the seed
      decides: `tabllm`, or your own.
    - `split_by`: `{ time = "COLUMN" }` or `{ group = "COLUMN" }`, in place of a random split.
    - `held_out`: With `true`, no model that comes trained has seen the test rows, though there is no `test_file`.
    - `like`: Another table of the catalog, whose declaration this one starts from.
    - `test_file`: The test rows, in place of a split. It has the same columns, in any order. For a model that
      comes trained, it needs no `file` beside it.
    - `id`, `weight`, `group`: The columns with each row's id, its weight in the metrics, and its group, such as a
      customer.
    - `costs`: The cost of each kind of mistake, as in `{ false_positive = 5, false_negative = "amount" }`.
    - `threshold`: The probability from which on a row counts as positive, or a goal such as `"precision@0.9"`.
    - `target`: The column to predict, or a list of the names that it has in different copies. Default: `label` or
      `target`.
    - `task`: What a row is and what to predict, for the prompt.
    - `positive`: The positive class. Of more than two, the others become one.
    - `classes`: Each class, as its value or as `{ values, meaning, rows }`, in the order of the labels 0, 1, ...
      `values` may list several spellings, and `rows` is checked.
    - `regression`: `true` or `false`, where the target's values would suggest otherwise.
    - `features`: Each feature with its description, in prompt order. Those not in `categorical` must then hold numbers.
      Default: every other column.
    - `categorical`: Features that are categories, kept as they are written even where they look like numbers or dates.
    - `as_categories`: With `true`, the baselines take text, dates and durations for categories.
    - `rename`, `drop`: Names to show in place of the source's, and columns to leave out.
    - `missing`: Further spellings of a missing value, such as `-999`.
    - `drop_unlabelled`: Leave out the rows with no target, which are otherwise refused.
    - `leaks`: Features that give the target away. They stay in, and every summary and report warns of them.
    - `keep`: Features that only look like an id or a leak, or a target whose odd classes are right.
    - `repeats`: `drop` or `keep`, for rows that are copies of earlier ones.
    - `subgroups`: Columns of at most 20 values by which reports break scores down: a list, or with names for the
      values, as in `subgroups.sex = { 0 = "female", 1 = "male" }`.
    - `units`: For `change_units`, as in `units.months = { name = "years", per = 12 }`. Also `times` and `about`.
    - `rule`: The condition that gives the label 1, for `task_text="rule"`.
    - `published`: When the table became public, as `2026`, `2026-03` or `2026-03-14`, for the New family.
    - `encoding`, `decimal`, `sheet`: A text encoding, the decimal mark, and a workbook's sheet, where the file leaves
      them open.
    - `shape`: Expected rows and features. Another shape is an error.
    - `credit`: Who made the table, for the report.

    `steel` and `irish` have declared leaks. They are kept so that figures compare with LLMTabBench's.
    """

    name: str
    source: str = ""
    sha256: str = Field(default="", pattern="^([0-9a-f]{64})?$")
    file: Path | None = None
    test_file: Path | None = None
    recipe: Recipe | None = None
    suite: str = ""
    split: str = "kfold"
    split_by: SplitBy | None = None
    id: str = ""
    weight: str = ""
    group: str = ""
    costs: dict[str, Cost | dict[str, Cost]] = Field(default_factory=dict)
    threshold: Annotated[float | str | None, BeforeValidator(_checked_threshold)] = None
    # If no model reads the features, they only describe the rows, and nothing in them is refused.
    has_model_input: bool = True
    like: str = ""
    target: Spellings = ()
    classes: tuple[TargetClass, ...] = ()
    positive: str = ""
    regression: bool | None = None
    task: str = ""
    rule: str = ""
    features: dict[str, str] = Field(default_factory=dict)
    categorical: Spellings = ()
    as_categories: bool = False
    rename: dict[str, str] = Field(default_factory=dict)
    drop: Spellings = ()
    missing: Spellings = ()
    drop_unlabelled: bool = False
    leaks: Spellings = ()
    keep: Spellings = ()
    repeats: Literal["drop", "keep"] | None = None
    held_out: bool = False
    subgroups: Subgroups = Field(default_factory=dict)
    units: dict[str, UnitConversion] = Field(default_factory=dict)
    shape: tuple[int, int] | None = None
    published: FirstDay | None = None
    credit: str = ""
    encoding: str = ""
    decimal: Literal[".", ","] | None = None
    sheet: str = ""

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        implied: dict[str, Any] = {}
        if not REMOTE_SOURCE.fullmatch(str(given.get("source"))):
            implied["target"] = DEFAULT_TARGETS
        if isinstance(given.get("positive"), bool):
            given = given | {"positive": str(given["positive"])}
        recipe = given.get("recipe")
        if isinstance(recipe, dict) and isinstance(recipe.get("columns"), dict):
            columns = {name: column for name, column in recipe["columns"].items() if isinstance(column, dict)}
            implied |= {
                "suite": RECIPES,
                "target": "label",
                "features": {name: column.get("about", "") for name, column in columns.items()},
                "categorical": [name for name, column in columns.items() if "choice" in column],
            }
        return implied | given

    @property
    def generator(self) -> Callable[[], RawTable] | None:
        """The function that generates the table, if it needs no file and no download."""
        for pattern, make in GENERATORS.items():
            match = re.fullmatch(pattern, self.source)
            if match:
                return partial(make, match)
        return None

    @property
    def never_features(self) -> dict[str, str]:
        """The columns of `id`, `weight` and `group`, by that field."""
        return {field: getattr(self, field) for field in ("id", "weight", "group") if getattr(self, field)}

    @property
    def special_columns(self) -> list[tuple[str, str]]:
        """Each field that names a column which is read whether or not it is a feature, with that column."""
        costs = [
            cost for entry in self.costs.values() for cost in (entry.values() if isinstance(entry, dict) else [entry])
        ]
        split_by = [("split_by", self.split_by.column)] if self.split_by else []
        return [*self.never_features.items(), *(("costs", cost) for cost in costs if isinstance(cost, str)), *split_by]

    @property
    def needs_openml_folds(self) -> bool:
        """Whether it is an OpenML task whose declaration names no other way to split it."""
        return self.source.startswith("openml-task") and not (self.split_by or "split" in self.model_fields_set)

    @property
    def has_custom_source(self) -> bool:
        name, colon, _ = self.source.partition(":")
        return bool(colon) and name in CUSTOM_SOURCES

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.split not in DECLARABLE_SPLITS.entries:
            raise ValueError(str(unknown_name_error("split", self.split, DECLARABLE_SPLITS)))
        if self.split_by and self.split not in ("kfold", "holdout"):
            raise ValueError(f"the split {self.split} cannot be combined with split_by")
        if self.source.startswith(("https://", "http://")) != bool(self.sha256):
            raise ValueError("a URL as the source needs a sha256, and a sha256 needs a URL")
        if self.source and not (
            self.sha256 or REMOTE_SOURCE.fullmatch(self.source) or self.generator or self.has_custom_source
        ):
            raise ValueError(
                f"source {self.source!r} is not a URL, openml:ID, openml-task:ID or uci:ID; is it a `file`?"
            )
        if sum(map(bool, (self.source, self.file, self.recipe))) > 1:
            raise ValueError("a dataset takes only one of the keys `source`, `file` and `recipe`")
        if self.test_file and (self.source or self.recipe):
            raise ValueError(
                "test_file needs the training rows as a file too, and not as a DataFrame, source or recipe"
            )
        if self.positive and (self.classes or self.regression):
            raise ValueError("positive cannot be combined with regression, or with classes (whose second is positive)")
        if self.encoding:
            try:
                codecs.lookup(self.encoding)
            except LookupError as error:
                raise ValueError(str(error)) from None
        if self.regression and self.classes:
            raise ValueError("a regression target has no classes")
        if len(self.classes) == 1:
            raise ValueError("`classes` has to list every class, and it lists only one")
        leaked = set(self.target) & set(self.features)
        if leaked:
            raise ValueError(f"the target {leaked.pop()!r} cannot be a feature")
        for field, column in self.never_features.items():
            if name_key(column) in map(name_key, (*self.features, *self.subgroups)):
                raise ValueError(f"the {field} {column!r} cannot be a feature or a subgroup")
        for name, entry in self.costs.items():
            if not isinstance(entry, dict) and name not in OUTCOMES:
                raise ValueError(f"costs: {unknown_name_error('outcome', name, OUTCOMES)}")
        if self.threshold == "cost" and not self.costs:
            raise ValueError('threshold = "cost" needs costs')
        strangers = {*self.categorical, *self.rename, *self.leaks, *self.units, *self.subgroups} - set(self.features)
        if self.features and strangers:
            raise ValueError(f"{sorted(strangers)[0]!r} is not among the features")
        return self
