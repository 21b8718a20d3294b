"""What is known about each dataset before any of its rows is read."""

import codecs
import itertools
import re
import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from tabgate.core.dates import FirstDay
from tabgate.core.registry import Registry
from tabgate.core.settings import Declaration, declare
from tabgate.data.generators import PLANES, POINTS, WIDE, WIDE_SHAPE
from tabgate.data.networks import COPIES, LEVELS, ROWS
from tabgate.data.recipes import Recipe

Task = Literal["binary", "multiclass", "regression"]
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
GENERATED_SOURCE = re.compile(f"generated:({'|'.join([*WIDE, *PLANES])})")
BUNDLED_SOURCE = re.compile(r"sklearn:(breast_cancer|diabetes|digits|iris|wine)")
NETWORK_SOURCE = re.compile(r"mlp:([1-7]):([1-9]\d{0,5})")
DEFAULT_TARGETS = ("label", "target")
RECIPES = "recipes"
# Suites that cut across the declarations: the paper's 11 retained tables, and all of its 19.
RETAINED = [*"ionosphere australian sonar parkinsons vertebral glass ecoli dermatology balance_scale".split(), *WIDE]  # noqa: SIM905
DISCARDED = ["breast_cancer", "iris", "wine", "banknote", "heart_disease", "haberman", "blood", "tic_tac_toe"]
MIXED_SUITES = {"retained": RETAINED, "why_llms_fail": RETAINED + DISCARDED}


class Class(Declaration):
    """One class of the target. Its place in `Dataset.classes` is its label."""

    values: Spellings
    meaning: str
    rows: int | None = None


class Unit(Declaration):
    """How `change_units` rewrites a column: times `times`, divided by `per`, and under another name."""

    name: str
    times: PositiveFloat = 1
    per: PositiveFloat = 1
    about: str = ""


class Dataset(Declaration):
    """A catalog entry. docs/data.md describes each field."""

    name: str
    source: str = ""
    sha256: str = Field(default="", pattern="^([0-9a-f]{64})?$")
    file: Path | None = None
    test_file: Path | None = None
    recipe: Recipe | None = None
    suite: str = ""
    split: Literal["kfold", "holdout"] = "kfold"
    target: Spellings = ()
    classes: tuple[Class, ...] = ()
    positive: str = ""
    regression: bool | None = None
    task: str = ""
    rule: str = ""
    features: dict[str, str] = Field(default_factory=dict)
    categorical: Spellings = ()
    rename: dict[str, str] = Field(default_factory=dict)
    drop: Spellings = ()
    missing: Spellings = ()
    leaks: Spellings = ()
    subgroups: Subgroups = Field(default_factory=dict)
    units: dict[str, Unit] = Field(default_factory=dict)
    shape: tuple[int, int] | None = None
    published: FirstDay | None = None
    credit: str = ""
    encoding: str = ""
    decimal: Literal[".", ","] | None = None
    sheet: str = ""

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        implied: dict[str, Any] = (
            {} if REMOTE_SOURCE.fullmatch(str(given.get("source"))) else {"target": DEFAULT_TARGETS}
        )
        if isinstance(given.get("positive"), bool):
            given = given | {"positive": str(given["positive"])}
        if isinstance(recipe := given.get("recipe"), dict) and isinstance(recipe.get("columns"), dict):
            columns = {name: column for name, column in recipe["columns"].items() if isinstance(column, dict)}
            implied |= {
                "suite": RECIPES,
                "target": "label",
                "features": {name: column.get("about", "") for name, column in columns.items()},
                "categorical": [name for name, column in columns.items() if "choice" in column],
            }
        return implied | given

    @property
    def network(self) -> tuple[int, int] | None:
        """The level and the copy of an MLP-synthetic table."""
        return (int(match[1]), int(match[2])) if (match := NETWORK_SOURCE.fullmatch(self.source)) else None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.source.startswith(("https://", "http://")) != bool(self.sha256):
            raise ValueError("an address as the source and a sha256 go together")
        kinds = (REMOTE_SOURCE, BUNDLED_SOURCE, NETWORK_SOURCE, GENERATED_SOURCE)
        if self.source and not self.sha256 and not any(kind.fullmatch(self.source) for kind in kinds):
            raise ValueError(
                f"source {self.source!r} is no address, openml:ID, openml-task:ID or uci:ID; is it a `file`?"
            )
        if sum(map(bool, (self.source, self.file, self.recipe))) > 1:
            raise ValueError("give only one of source, file and recipe")
        if self.test_file and (self.source or self.recipe):
            raise ValueError("a test_file goes with a file")
        if self.positive and (self.classes or self.regression):
            raise ValueError("positive goes with neither classes, where the second is the positive one, nor regression")
        if self.encoding:
            try:
                codecs.lookup(self.encoding)
            except LookupError as error:
                raise ValueError(str(error)) from None
        if self.regression and self.classes:
            raise ValueError("a regression target has no classes")
        if len(self.classes) == 1:
            raise ValueError("declare every class, not one")
        if leaked := set(self.target) & set(self.features):
            raise ValueError(f"the target {leaked.pop()!r} cannot be a feature")
        if self.features and (
            strangers := {*self.categorical, *self.rename, *self.leaks, *self.units, *self.subgroups}
            - set(self.features)
        ):
            raise ValueError(f"{sorted(strangers)[0]!r} is not among the features")
        return self


DATASETS = Registry[Dataset]("dataset", "`tabgate list` names them all; a file, a folder or openml:ID works too.")


def register_dataset(name: str, /, **fields: Any) -> None:
    """Add a dataset to the catalog. With no `file`, `source` or `recipe`, it is looked for in the data folders.

    >>> register_dataset("churn", file="data/churn.csv", target="churned", task="Will this subscriber cancel?")
    """
    DATASETS.add(name, declare(Dataset, {"name": name, **fields}, f"dataset {name}"))


def find_dataset(name: str) -> Dataset:
    """The catalog entry of that name, or a bare one for `openml:ID`, `openml-task:ID` and `uci:ID`."""
    if REMOTE_SOURCE.fullmatch(name.lower()):
        return Dataset(name=name.lower(), source=name.lower())
    return DATASETS[name]


def suite(name: str) -> list[str]:
    """The names of the datasets in a suite, such as `llmtabbench`."""
    return list(MIXED_SUITES.get(name) or (dataset for dataset in DATASETS if DATASETS[dataset].suite == name))


def _register_shipped() -> None:
    for file in sorted((resources.files(__package__) / "declarations").iterdir(), key=lambda file: file.name):
        for name, fields in tomllib.loads(file.read_text("utf-8")).items():
            register_dataset(name, suite=file.name.removesuffix(".toml"), **fields)
    for level, copy in itertools.product(range(1, len(LEVELS) + 1), range(1, COPIES + 1)):
        register_dataset(
            f"mlp{level}_{copy}",
            source=f"mlp:{level}:{copy}",
            suite="mlp",
            target="label",
            classes=[{"values": label, "meaning": f"a {size} output"} for label, size in enumerate(["low", "high"])],
            shape=(ROWS, LEVELS[level - 1][1]),
            task="Each row holds the inputs of an unknown function. Predict whether its output is above the median.",
        )
    for name, count in (dict.fromkeys(WIDE, 2) | {name: count for name, (_, count) in PLANES.items()}).items():
        register_dataset(
            name,
            source=f"generated:{name}",
            suite="wide" if name in WIDE else "planes",
            target="label",
            classes=[{"values": label, "meaning": f"class {label}"} for label in range(count)],
            shape=WIDE_SHAPE if name in WIDE else (POINTS, 2),
            task="Each row holds the coordinates of a point. Predict its class.",
            credit="after Marta Garnelo and Wojciech M. Czarnecki (2026)",
        )


_register_shipped()
