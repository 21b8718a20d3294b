"""What is known about each dataset before any of its rows is read."""

import codecs
import itertools
import re
import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from tabgate.data.networks import COPIES, LEVELS, ROWS
from tabgate.data.recipes import Recipe
from tabgate.dates import FirstDay
from tabgate.registry import Registry
from tabgate.settings import Declaration, declare

Task = Literal["binary", "multiclass", "regression"]
Spellings = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]

OPENML_SOURCE = re.compile(r"(openml|openml-task):([1-9]\d*)")
BUNDLED_SOURCE = re.compile(r"sklearn:(breast_cancer|diabetes|digits|iris|wine)")
NETWORK_SOURCE = re.compile(r"mlp:([1-7]):([1-9]\d{0,5})")
DEFAULT_TARGETS = ("label", "target")
RECIPES = "recipes"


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
            {} if OPENML_SOURCE.fullmatch(str(given.get("source"))) else {"target": DEFAULT_TARGETS}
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
        kinds = (OPENML_SOURCE, BUNDLED_SOURCE, NETWORK_SOURCE)
        if self.source and not self.sha256 and not any(kind.fullmatch(self.source) for kind in kinds):
            raise ValueError(f"source {self.source!r} is no address, openml:ID or openml-task:ID; is it a `file`?")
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
            strangers := {*self.categorical, *self.rename, *self.leaks, *self.units} - set(self.features)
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
    """The catalog entry of that name, or a bare one for `openml:ID` and `openml-task:ID`."""
    if OPENML_SOURCE.fullmatch(name.lower()):
        return Dataset(name=name.lower(), source=name.lower())
    return DATASETS[name]


def suite(name: str) -> list[str]:
    """The names of the datasets in a suite, such as `llmtabbench`."""
    return [dataset for dataset in DATASETS if DATASETS[dataset].suite == name]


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


_register_shipped()
