"""The axes that every project has. A new one is one more entry of `BUILT_IN_AXES`, and the code that acts on it."""

import re
from collections.abc import Callable, Collection
from typing import Any

from tabgate.core.registry import unknown
from tabgate.data.catalog import find_dataset
from tabgate.data.shots import BALANCED, canonical_order, canonical_ratio
from tabgate.data.splits import OWN, SPLITS
from tabgate.errors import UsageError
from tabgate.models.language.by_row import ROW
from tabgate.models.language.protocols import PROTOCOLS, Protocol
from tabgate.prompts.layout import TASK_TEXTS
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.run.case import AXES, Axis, Case
from tabgate.shifts.registry import NONE, parse_shift, shift_name

PROFILES = ("quick", "full")


def whole_number(noun: str, least: int, or_all: bool = False) -> Callable[[Any], Any]:
    """A reader for an axis."""

    def read(value: Any) -> Any:
        text = str(value).strip().lower()
        if or_all and text == "all":
            return text
        if not re.fullmatch("[0-9]{1,10}", text) or not least <= int(text) < 2**32:
            choices = f"from {least} on, or all" if or_all else f"from {least} on"
            raise UsageError(f"{noun} must be a whole number {choices}, not {value!r}")
        return int(text)

    return read


def one_of(noun: str, choices: Collection[str]) -> Callable[[Any], str]:
    """A reader for an axis."""

    def read(value: Any) -> str:
        if str(value).lower() not in choices:
            raise unknown(noun, str(value), choices)
        return str(value).lower()

    return read


def protocol_of(case: Case) -> Protocol | None:
    """None for a model that reads no text, and for a stored case whose protocol is not registered here."""
    return PROTOCOLS.entries.get(case.protocol) if reads_text(case) else None


def reads_text(case: Case) -> bool:
    return case.model.tags.reads_text


def _rows(value: Any) -> int | None:
    count = whole_number("rows", 2, or_all=True)(value)
    return None if count == "all" else int(count)


def _draws_examples(case: Case) -> bool:
    return case.shots not in (0, "all")


def _fixed_serializer(case: Case) -> str | None:
    protocol = protocol_of(case)
    return protocol.serializer if protocol else None


def _protocol_samples(case: Case) -> bool:
    protocol = protocol_of(case)
    return protocol is not None and protocol.samples


def _depends_on_the_seed(case: Case) -> bool:
    if not reads_text(case) or case.model.tags.samples:
        return True
    return any(axis.seeded(case) for axis in AXES.entries.values() if axis.seeded)


BUILT_IN_AXES = (
    Axis(
        "dataset",
        default="",
        read=lambda name: find_dataset(str(name)).name,
        role="main",
        about="catalog names, files, folders, openml:ID, openml-task:ID or uci:ID",
        place=1,
    ),
    Axis(
        "serializer",
        default="feat_val",
        read=lambda name: SERIALIZERS.canonical(str(name)),
        role="main",
        applies=lambda case: reads_text(case) and not _fixed_serializer(case),
        otherwise=_fixed_serializer,
        about="serializers",
        place=2,
    ),
    Axis(
        "shots",
        default=0,
        read=whole_number("shots", 0, or_all=True),
        role="main",
        seeded=lambda case: case.shots != 0,
        caption="{} shots",
        about="numbers of examples",
        place=3,
    ),
    Axis(
        "seed",
        default=864,
        read=whole_number("a seed", 0),
        role="averaged",
        applies=_depends_on_the_seed,
        otherwise=lambda case: None,
        about="seeds",
        option="--bench-seeds",
        place=4,
    ),
    Axis(
        "shift",
        default=NONE,
        read=lambda text: shift_name(parse_shift(str(text))),
        seeded=lambda case: any(step.shift.seeded for step in parse_shift(case.shift)),
        ranked=False,
        about="shifts",
        place=5,
    ),
    Axis(
        "rows",
        default=None,
        read=_rows,
        applies=lambda case: SPLITS[case.split].capped,
        caption="up to {} test rows",
        about="caps on the test rows, each a fixed stratified subset, or all",
        place=6,
    ),
    Axis(
        "ratio",
        default=BALANCED,
        read=canonical_ratio,
        applies=_draws_examples,
        spell="ratio{}".format,
        about="class ratios of the examples, such as 25/75",
        place=7,
    ),
    Axis(
        "order",
        default="default",
        read=lambda text: canonical_order(str(text)),
        applies=_draws_examples,
        about="orders of the examples",
        place=8,
    ),
    Axis(
        "task_text",
        default="context",
        read=one_of("task text", TASK_TEXTS),
        role="compared",
        applies=reads_text,
        about="kinds of task text: context, plain or rule",
        place=9,
    ),
    Axis(
        "fold",
        default=0,
        read=whole_number("a fold", 0),
        role="averaged",
        about="folds, from 0",
        option="--bench-folds",
        place=10,
    ),
    Axis(
        "search",
        default="quick",
        read=one_of("search", PROFILES),
        role="compared",
        applies=lambda case: case.model.tags.tuned,
        otherwise=lambda case: None,
        caption="{} search",
        always_named=True,
        full="full",
        about="depths of a baseline's tuning: quick or full",
        place=11,
    ),
    Axis(
        "split",
        default=OWN,
        read=lambda name: SPLITS.canonical(str(name)),
        about="ways to split a table, such as own or cv",
        place=12,
    ),
    Axis(
        "protocol",
        default=ROW,
        read=lambda name: PROTOCOLS.canonical(str(name)),
        role="compared",
        applies=reads_text,
        seeded=_protocol_samples,
        caption="by {}",
        always_named=True,
        about="ways to ask a language model, such as row for one row in a prompt",
        place=13,
    ),
)
