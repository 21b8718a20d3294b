"""The built-in axes, and the expansion of a grid into its cases.

A new axis is one more entry of `BUILT_IN_AXES`, and the code that acts on it.
"""

import itertools
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from tabgate.core.registry import unknown_name_error
from tabgate.data.loading import feature_names
from tabgate.data.sources.catalog import DATASETS, find_dataset
from tabgate.data.splits.custom import SEEDED_SPLITS, SeededSplit, resolve_split_name
from tabgate.data.splits.shots import BALANCED, NATURAL, canonical_order, canonical_ratio
from tabgate.data.splits.train_test import OWN_SPLIT, SPLITS
from tabgate.errors import UsageError
from tabgate.models.language.methods import ChainStep, chain_name, parse_chain, parse_chain_if_known
from tabgate.models.language.protocols import PROTOCOLS
from tabgate.models.language.row_protocol import ROW
from tabgate.models.specs import ModelSpec
from tabgate.prompts.default_prompt import TASK_TEXTS
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.prompts.templates import DEFAULT, TEMPLATES
from tabgate.results.case_definition import (
    AXES,
    Axis,
    Case,
    example_axes,
    has_effect,
    parse_axis_values,
    protocol_of,
    reads_text,
)
from tabgate.shifts.expansion import check_shift_columns, depends_on_the_table, expand_shift
from tabgate.shifts.registry import NO_SHIFT, parse_shift, shift_name

PROFILES = ("quick", "full")
# The study that runs when a command names only a table, and that a case made outside pytest belongs to.
MAIN_STUDY = "few_shot"
MAX_CASES = 1_000_000
DEFAULT_SERIALIZER = "feat_val"


def whole_number_parser(noun: str, least: int, or_all: bool = False) -> Callable[[Any], Any]:
    """Return a parser for an axis that takes whole numbers from `least` on."""

    def read(value: Any) -> Any:
        text = str(value).strip().lower()
        if or_all and text == "all":
            return text
        if not re.fullmatch("[0-9]{1,10}", text) or not least <= int(text) < 2**32:
            choices = f"of {least} or more, or 'all'" if or_all else f"of {least} or more"
            raise UsageError(f"{noun} must be a whole number {choices}, not {value!r}")
        return int(text)

    return read


def choice_parser(noun: str, choices: Collection[str]) -> Callable[[Any], str]:
    """Return a parser for an axis that takes one of `choices`, in any letter case."""

    def read(value: Any) -> str:
        if str(value).lower() not in choices:
            raise unknown_name_error(noun, str(value), choices)
        return str(value).lower()

    return read


def _rows(value: Any) -> int | None:
    count = whole_number_parser("rows", 2, or_all=True)(value)
    return None if count == "all" else int(count)


def _draws_examples(case: Case) -> bool:
    return case.shots not in (0, "all") and not picks_examples(case)


def asks_by_row(case: Case) -> bool:
    return reads_text(case) and case.protocol == ROW


def gets_default_prompt(case: Case) -> bool:
    return asks_by_row(case) and case.template == DEFAULT and not picks_wording(case)


def picks_examples(case: Case) -> bool:
    """Whether the case's method picks its own examples, in place of the drawn ones."""
    return any(link.method.picks_examples for link in _effective_methods(case))


def picks_wording(case: Case) -> bool:
    """Whether the case's method chooses the template and the serializer itself."""
    return any(link.method.picks_wording for link in _effective_methods(case))


def _effective_methods(case: Case) -> list[ChainStep]:
    links = parse_chain_if_known(case.method) if asks_by_row(case) else []
    has_examples = case.shots != 0 and not case.model.tags.learns
    return [link for link in links if has_examples or not link.method.needs_examples]


def _all_methods_apply(case: Case) -> bool:
    return asks_by_row(case) and _effective_methods(case) == parse_chain_if_known(case.method)


def _ratio_in_an_id(ratio: str) -> str:
    return f"ratio:{ratio}" if ratio == NATURAL else f"ratio{ratio}"


def _fixed_serializer(case: Case) -> str | None:
    protocol = protocol_of(case)
    if picks_wording(case):
        return DEFAULT_SERIALIZER
    return protocol.serializer if protocol else None


def custom_split_of(case: Case) -> SeededSplit | None:
    dataset = DATASETS.entries.get(case.dataset)
    return SEEDED_SPLITS.entries.get(resolve_split_name(case.split, dataset) if dataset else case.split)


def _protocol_samples(case: Case) -> bool:
    protocol = protocol_of(case)
    return protocol is not None and protocol.samples


def _depends_on_the_seed(case: Case) -> bool:
    if not reads_text(case) or case.model.tags.samples:
        return True
    return any(axis.seeded(case) for axis in AXES.entries.values() if axis.seeded)


# fmt: off
BUILT_IN_AXES = (
    Axis("dataset", "", lambda name: find_dataset(str(name)).name, role="main", place=1,
         about="catalog names, files, folders, openml:ID, openml-task:ID or uci:ID"),
    Axis("serializer", DEFAULT_SERIALIZER, lambda name: SERIALIZERS.canonical(str(name)), role="main", place=2,
         applies=lambda case: reads_text(case) and not _fixed_serializer(case), otherwise=_fixed_serializer,
         about="ways to write a row as text, such as csv"),
    Axis("shots", 0, whole_number_parser("shots", 0, or_all=True), role="main", place=3,
         seeded=lambda case: case.shots != 0, caption="{} shots", about="numbers of examples"),
    Axis("seed", 864, whole_number_parser("a seed", 0), role="averaged", place=4,
         applies=_depends_on_the_seed, otherwise=lambda case: None, option="--bench-seeds",
         about="seeds, which choose the examples"),
    Axis("shift", NO_SHIFT, lambda text: shift_name(parse_shift(str(text))), role="apart", place=5,
         seeded=lambda case: any(step.shift.seeded for step in parse_shift(case.shift)), ranked=False,
         about="changes to the table before the test, such as most:20"),
    Axis("rows", None, _rows, role="apart", place=6,
         applies=lambda case: SPLITS[case.split].capped, caption="up to {} test rows",
         about="caps on the test rows, each a fixed stratified subset, or all"),
    Axis("ratio", BALANCED, canonical_ratio, role="apart", place=7,
         applies=_draws_examples, spell=_ratio_in_an_id,
         about="class ratios of the examples, such as 25/75 or natural"),
    Axis("order", "default", lambda text: canonical_order(str(text)), role="apart", place=8,
         applies=_draws_examples, about="orders of the examples"),
    Axis("task_text", "context", choice_parser("task text", TASK_TEXTS), role="compared", place=9,
         applies=reads_text, about="kinds of task text: context, plain or rule"),
    Axis("fold", 0, whole_number_parser("a fold", 0), role="averaged", place=10,
         option="--bench-folds", about="folds, from 0"),
    Axis("search", "quick", choice_parser("search", PROFILES), role="compared", place=11,
         applies=lambda case: case.model.tags.tuned, otherwise=lambda case: None, full="full",
         caption="{} search", always_named=True, about="depths of a baseline's tuning: quick or full"),
    Axis("split", OWN_SPLIT, lambda name: SPLITS.canonical(str(name)), role="apart", place=12,
         seeded=lambda case: custom_split_of(case) is not None, about="ways to split a table, such as own or cv"),
    Axis("protocol", ROW, lambda name: PROTOCOLS.canonical(str(name)), role="compared", place=13,
         applies=reads_text, seeded=_protocol_samples, caption="by {}", always_named=True,
         about="ways to ask a language model, such as row for one row in a prompt"),
    Axis("template", DEFAULT, lambda name: TEMPLATES.canonical(str(name)), role="compared", place=18,
         applies=lambda case: asks_by_row(case) and not picks_wording(case), about="templates of the prompt"),
    Axis("method", DEFAULT, lambda text: chain_name(parse_chain(str(text))), role="compared", place=19,
         applies=_all_methods_apply, otherwise=lambda case: chain_name(_effective_methods(case)),
         seeded=lambda case: any(link.method.seeded for link in _effective_methods(case)),
         about="methods, such as nearest, search, ensemble:4 or calibrate, which + chains"),
)
# fmt: on


def expand_grid(study: str, axes: Mapping[str, Any], models: Sequence[ModelSpec]) -> list[Case]:
    """Return the cases of a grid, model by model. An axis that a model ignores gives it only one case."""
    values = {name: parse_axis_values(name, given) for name, given in axes.items()}
    if "dataset" not in values:
        raise UsageError("a grid needs a dataset")
    if math.prod(map(len, values.values())) * len(models) > MAX_CASES:
        raise UsageError(f"the grid has over {MAX_CASES:,} cases")
    names = [name for name in AXES if name in values]
    points = [dict(zip(names, point, strict=True)) for point in itertools.product(*(values[name] for name in names))]
    if any(map(depends_on_the_table, values.get("shift", ()))):
        check_shift_columns(values["dataset"], values["shift"])
        points = [
            point | {"shift": each} for point in points for each in expand_shift(point["dataset"], point["shift"])
        ]
    has_shots = values.get("shots", [0]) != [0]
    cases = (Case(study, model, **point) for model in models for point in points)
    distinct = list(dict.fromkeys(_collapsed(case) for case in cases if _suits_its_model(case, has_shots)))
    _check_templates(distinct)
    return _once_for_a_trained_model(distinct)


def _once_for_a_trained_model(cases: Sequence[Case]) -> list[Case]:
    """Of a trained model's cases that differ only in their examples, keep the first one with the most shots."""
    kept: dict[Case, Case] = {}
    for case in cases:
        key = case.changed(**dict.fromkeys(example_axes(case))) if case.model.tags.trained else case
        if key not in kept or _shot_count(case) > _shot_count(kept[key]):
            kept[key] = case
    return list(kept.values())


def _shot_count(case: Case) -> float:
    return math.inf if case.shots == "all" else float(case.shots)


def profile_defaults(profile: str) -> dict[str, Any]:
    """The values that axes take under that `--bench-profile`, in a grid that does not set them."""
    values = {name: getattr(axis, profile) for name, axis in AXES.entries.items()}
    return {name: value for name, value in values.items() if value is not None}


def _check_templates(cases: Sequence[Case]) -> None:
    """Refuse a template that names a column which the table lacks, unless a shift or method might add it."""
    as_they_are = (
        case for case in cases if case.template != DEFAULT and (case.shift, case.method) == (NO_SHIFT, DEFAULT)
    )
    for template, dataset in dict.fromkeys((case.template, case.dataset) for case in as_they_are):
        if TEMPLATES[template].uses & {"cells", "examples"}:
            try:
                TEMPLATES[template].render_with_placeholders(feature_names(dataset))
            except UsageError as error:
                raise UsageError(f"with {dataset}, {error}") from None


def _suits_its_model(case: Case, grid_has_shots: bool) -> bool:
    tags = case.model.tags
    if case.shots == 0 and tags.needs_examples:
        return False
    if tags.reads_text:
        return True
    if not tags.reads_features and case.shift != NO_SHIFT:
        return False
    # A trained estimator ignores its shots. It has a case with none only if it would otherwise have no case.
    if case.shots == 0 and grid_has_shots:
        return False
    return not any(step.shift.text_only for step in parse_shift(case.shift))


def _collapsed(case: Case) -> Case:
    idle = [axis for axis in AXES.entries.values() if not has_effect(axis, case)]
    return case.changed(**{axis.name: axis.otherwise(case) if axis.otherwise else axis.default for axis in idle})
