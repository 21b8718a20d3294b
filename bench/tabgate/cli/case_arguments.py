"""One case from the command line: a dataset, a file or a case's id, and options for its axes."""

import argparse
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tabgate.data.dataset_declaration import REMOTE_SOURCE
from tabgate.data.sources.catalog import DATASETS
from tabgate.data.sources.user_tables import parse_declaration_options, register_paths
from tabgate.errors import UsageError
from tabgate.models.specs import resolve_model
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.results.case_definition import AXES, ID_AXES, Case
from tabgate.results.record import Caveat
from tabgate.running.axes import MAIN_STUDY, expand_grid
from tabgate.shifts.registry import SHIFTS

# Every language model is sent the same messages.
ANY_MODEL = "smollm2-135m"
FILE_FIELDS = ("target", "task", "positive", "drop", "split_by", "id", "weight", "group")


def add_case_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", nargs="?", help="a dataset, a file, or a case's id as pytest prints it")
    for name, axis in AXES.entries.items():
        default = "" if axis.default in (None, "") else f"default: {axis.default}"
        parser.add_argument(f"--{name.replace('_', '-')}", help=default.replace("%", "%%"))
    # Messages advise these as pytest spells them, so that spelling works here too.
    for name in FILE_FIELDS:
        flag = name.replace("_", "-")
        parser.add_argument(f"--{flag}", f"--bench-{flag}", help="as in a file's declaration")
    parser.add_argument(
        "--declare", "--bench-declare", action="append", metavar="FIELD=VALUE", help="any other field of a declaration"
    )


def parse_case(options: argparse.Namespace, model: str | None = None) -> Case:
    axes = _from_id(options.case) if options.case else {}
    axes |= {name: getattr(options, name) for name in AXES if getattr(options, name) is not None}
    if "dataset" not in axes:
        raise UsageError(
            f"give a dataset, as in `tabgate {options.command} iris --shots 4`, or a case's id from pytest"
        )
    fields = parse_declaration_options(options.declare or (), {name: getattr(options, name) for name in FILE_FIELDS})
    axes["dataset"] = register_paths([axes["dataset"]], Path.cwd(), fields)
    spec = resolve_model(model or ANY_MODEL)
    if not spec.tags.reads_text:
        raise UsageError(f"{spec.name} is an estimator, and gets no prompt")
    first, *others = expand_grid(MAIN_STUDY, axes, [spec])
    if others:
        raise UsageError(f"this names {1 + len(others)} cases; choose one, such as {first.id}")
    return first


def print_caveats(caveats: Iterable[Caveat]) -> None:
    for caveat in caveats:
        print(f"{'note' if caveat.is_note else 'warning'}: {caveat.subject}: {caveat.text}", file=sys.stderr)


def _from_id(text: str) -> dict[str, Any]:
    """The axes in a case's id, bare or inside a pytest node id. Anything else is taken for a dataset."""
    text = re.sub(r".*\[(.*)\]$", r"\1", text.strip())
    if text in DATASETS or REMOTE_SOURCE.fullmatch(text) or "-shots" not in text:
        return {"dataset": text}
    shift = rf"(?:{'|'.join(map(re.escape, SHIFTS))})(?::[^+]+?)?"
    settings = "".join(
        rf"(?:-{name}(?::|(?=-?[0-9]|True|False))(?P<{name}>[\w.:+-]+?))?" for name in AXES if name not in ID_AXES
    )
    match = re.fullmatch(
        rf"(?P<dataset>.+?)(?:-(?P<serializer>{'|'.join(map(re.escape, SERIALIZERS))}))?"
        rf"-shots(?P<shots>\w+)(?:-seed(?P<seed>\d+))?-.+?-(?P<shift>{shift}(?:\+{shift})*){settings}",
        text,
    )
    if not match:
        raise UsageError(f"{text!r} is not the id of a case")
    axes = {axis: value for axis, value in match.groupdict().items() if value}
    return axes | ({"ratio": axes["ratio"].replace("_", "/")} if "ratio" in axes else {})
