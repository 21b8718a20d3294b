"""A case is one point of a grid. It holds no data."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from tabgate.core.registry import unknown
from tabgate.data.catalog import find_dataset
from tabgate.data.shots import BALANCED, Shots, canonical_order, canonical_ratio
from tabgate.data.splits import GRID, OWN, SPLITS
from tabgate.errors import UsageError
from tabgate.models.specs import ModelSpec
from tabgate.prompts.layout import TASK_TEXTS
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.shifts import NONE, parse_shift, shift_name
from tabgate.shifts.columns import check_columns, shifts_for
from tabgate.shifts.registry import EACH, SINGLE, UNSEEN_CLASS

MAIN_STUDY = "few_shot"
SETTINGS = (
    "rows",
    "ratio",
    "order",
    "task_text",
    "fold",
    "search",
    "split",
    "protocol",
    "prompts",
    "orders",
    "effort",
    "probe",
)
EFFORTS = ("quick", "full")
PROTOCOLS = ("row", "table")
PROBES = ("none", "library", "rule")
MAX_CASES = 1_000_000


@dataclass(frozen=True)
class Case:
    """An estimator's case has no serializer, and one with nothing random in it has no seed.

    Only a tuned baseline's case has a `search`.
    """

    study: str
    model: ModelSpec
    dataset: str
    serializer: str | None = "feat_val"
    shots: Shots = 0
    seed: int | None = 864
    shift: str = NONE
    rows: int | None = None
    ratio: str = BALANCED
    order: str = "default"
    task_text: str = "context"
    fold: int = 0
    search: str | None = "quick"
    split: str = OWN
    protocol: str = "row"
    prompts: int = 1
    orders: int = 1
    effort: str = "full"
    probe: str = "none"

    @property
    def holds_class_out(self) -> bool:
        return self.shift.partition("+")[0] == UNSEEN_CLASS

    @cached_property
    def id(self) -> str:
        """As in `compas-feat_val-shots4-seed864-qwen3-1.7b-none`. Settings off their default follow."""
        spelt = self._spelt(self.model.name).replace(",", "+").replace("=", ":")
        return re.sub(r"[^\w.:+-]", "_", spelt, flags=re.ASCII)

    @cached_property
    def key(self) -> str:
        """What tells the cases of one study and model apart."""
        return self._spelt(None)

    def columns(self) -> dict[str, Any]:
        """The case as the leading columns of a result table."""
        axes = {name: getattr(self, name) for name in ("study", "dataset", "serializer", "shots", "seed")}
        model = {"model": self.model.name, "target": self.model.resolved, "renamed": self.model.renamed}
        return {"case_id": self.id, **axes, **model, **{name: getattr(self, name) for name in ("shift", *SETTINGS)}}

    @classmethod
    def from_columns(cls, columns: Mapping[str, Any]) -> "Case":
        model = ModelSpec.restore(columns["model"], columns["target"], columns["renamed"])
        return cls(columns["study"], model, **{axis: columns[axis] for axis in AXES if axis in columns})

    def _spelt(self, model: str | None) -> str:
        seed = None if self.seed is None else f"seed{self.seed}"
        parts = [self.dataset, self.serializer, f"shots{self.shots}", seed, model, self.shift]
        for name in SETTINGS:
            if (value := getattr(self, name)) not in (DEFAULTS[name], None):
                parts.append(f"{name}{':' * (isinstance(value, str) and name != 'ratio')}{value}")
        return "-".join(filter(None, parts))


DEFAULTS = {field.name: field.default for field in fields(Case)}


def _whole_number(noun: str, least: int, or_all: bool = False) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        text = str(value).strip().lower()
        if or_all and text == "all":
            return text
        if not re.fullmatch("[0-9]{1,10}", text) or not least <= int(text) < 2**32:
            raise UsageError(f"{noun} must be a whole number from {least} on{', or all' * or_all}, not {value!r}")
        return int(text)

    return read


def _rows(value: Any) -> int | None:
    count = _whole_number("rows", 2, or_all=True)("all" if value is None else value)
    return None if count == "all" else int(count)


def _one_of(noun: str, choices: Sequence[str]) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if str(value).lower() not in choices:
            raise unknown(noun, str(value), choices)
        return str(value).lower()

    return read


AXES: dict[str, Callable[[Any], Any]] = {
    "dataset": lambda name: find_dataset(str(name)).name,
    "serializer": lambda name: SERIALIZERS.canonical(str(name)),
    "shots": _whole_number("shots", 0, or_all=True),
    "seed": _whole_number("a seed", 0),
    "shift": lambda text: shift_name(parse_shift(str(text))),
    "rows": _rows,
    "ratio": canonical_ratio,
    "order": lambda text: canonical_order(str(text)),
    "task_text": _one_of("task text", TASK_TEXTS),
    "fold": _whole_number("a fold", 0),
    "search": _one_of("search", EFFORTS),
    "split": _one_of("split", SPLITS),
    "protocol": _one_of("protocol", PROTOCOLS),
    "prompts": _whole_number("prompts", 1),
    "orders": _whole_number("orders", 1),
    "effort": _one_of("effort", EFFORTS),
    "probe": _one_of("probe", PROBES),
}


def read_axis(axis: str, values: Any) -> list[Any]:
    """One value or several, checked and in their one spelling."""
    if axis not in AXES:
        raise unknown("axis", axis, AXES)
    if isinstance(values, set | frozenset):
        values = sorted(values, key=str)
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(dict.fromkeys(map(AXES[axis], values if several else [values])))


def expand(study: str, axes: Mapping[str, Any], models: Sequence[ModelSpec]) -> list[Case]:
    """The cases of a grid, model by model. Axes that a model ignores are collapsed."""
    values = {axis: read_axis(axis, given) for axis, given in axes.items()}
    if "dataset" not in values:
        raise UsageError("a grid needs a dataset")
    names = [axis for axis in AXES if axis in values]
    points = list(itertools.islice(itertools.product(*(values[axis] for axis in names)), MAX_CASES + 1))
    if len(points) * len(models) > MAX_CASES:
        raise UsageError(f"the grid has over {MAX_CASES:,} cases")
    cases = (Case(study, model, **dict(zip(names, point, strict=True))) for model in models for point in points)
    if any(SINGLE in shift or EACH in shift for shift in values.get("shift", ())):
        check_columns(values["dataset"], values["shift"])
        cases = (replace(case, shift=shift) for case in cases for shift in shifts_for(case.dataset, case.shift))
    # A trained estimator needs no examples, so a grid that has none still holds a case of it.
    no_shots = values.get("shots", [0]) == [0]
    exempt = {model for model in models if no_shots and model.trained}
    collapsed = (_collapsed(case, needs_shots=case.model not in exempt) for case in cases)
    return list(dict.fromkeys(filter(None, collapsed)))


def _collapsed(case: Case, needs_shots: bool) -> Case | None:
    shifts = [step.shift for step in parse_shift(case.shift)]
    if not case.model.tuned:
        case = replace(case, search=None)
    if case.shots in (0, "all"):
        case = replace(case, ratio=BALANCED, order="default")
    if case.split == GRID:
        case = replace(case, rows=None)
    if case.protocol == "row" or not case.model.is_language_model:
        case = replace(case, protocol="row", prompts=1, orders=1)
    else:
        case = replace(case, serializer="csv")
    writes = case.model.is_language_model and (case.protocol == "table" or case.probe == "rule")
    if not (writes and case.model.provider == "hf"):
        case = replace(case, effort="full")
    if not (regime := case.model.language):
        if (case.shots == 0 and needs_shots) or any(shift.text_only for shift in shifts):
            return None
        return replace(case, serializer=None, task_text="context")
    random = case.shots != 0 or writes or regime.temperature or any(shift.seeded for shift in shifts)
    return case if random else replace(case, seed=None)
