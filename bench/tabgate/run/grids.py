"""From a grid to its cases."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tabgate.errors import UsageError
from tabgate.models.specs import ModelSpec
from tabgate.run.case import AXES, Case, has_effect, read_axis
from tabgate.shifts.columns import check_columns, depends_on_the_table, shifts_for
from tabgate.shifts.registry import parse_shift

# The study that runs when a command names only a table, and that a case made outside pytest belongs to.
MAIN_STUDY = "few_shot"
MAX_CASES = 1_000_000


def expand(study: str, axes: Mapping[str, Any], models: Sequence[ModelSpec]) -> list[Case]:
    """The cases of a grid, model by model. Axes that a model ignores are collapsed."""
    values = {name: read_axis(name, given) for name, given in axes.items()}
    if "dataset" not in values:
        raise UsageError("a grid needs a dataset")
    if math.prod(map(len, values.values())) * len(models) > MAX_CASES:
        raise UsageError(f"the grid has over {MAX_CASES:,} cases")
    names = [name for name in AXES if name in values]
    points = [dict(zip(names, point, strict=True)) for point in itertools.product(*(values[name] for name in names))]
    if any(map(depends_on_the_table, values.get("shift", ()))):
        check_columns(values["dataset"], values["shift"])
        points = [point | {"shift": each} for point in points for each in shifts_for(point["dataset"], point["shift"])]
    has_shots = values.get("shots", [0]) != [0]
    cases = (Case(study, model, **point) for model in models for point in points)
    return list(dict.fromkeys(_collapsed(case) for case in cases if _suits_its_model(case, has_shots)))


def _suits_its_model(case: Case, grid_has_shots: bool) -> bool:
    tags = case.model.tags
    if case.shots == 0 and tags.needs_examples:
        return False
    if tags.reads_text:
        return True
    # A trained estimator ignores its shots. It has a case with none only if it would otherwise have no case.
    if case.shots == 0 and grid_has_shots:
        return False
    return not any(step.shift.text_only for step in parse_shift(case.shift))


def _collapsed(case: Case) -> Case:
    idle = [axis for axis in AXES.entries.values() if not has_effect(axis, case)]
    return case.changed(**{axis.name: axis.otherwise(case) if axis.otherwise else axis.default for axis in idle})
