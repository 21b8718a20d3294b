"""Print the exact prompt of a case."""

import argparse
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from tabgate.case import AXES, DEFAULTS, MAIN_STUDY, SETTINGS, expand
from tabgate.data.catalog import DATASETS, OPENML_SOURCE
from tabgate.data.own import declare_paths
from tabgate.errors import UsageError
from tabgate.evaluation import Evaluator
from tabgate.models.language import questions_for
from tabgate.models.specs import resolve_model
from tabgate.settings import Settings
from tabgate.shifts import SHIFTS

# Every language model is sent the same messages.
ANY_MODEL = "smollm2-135m"
FILE_FIELDS = ("target", "task", "positive")


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", nargs="?", help="a dataset, a file, or a case's id as pytest prints it")
    for axis in (axis for axis in AXES if axis != "search"):
        default = "" if axis == "dataset" else f"default: {'all' if DEFAULTS[axis] is None else DEFAULTS[axis]}"
        parser.add_argument(f"--{axis.replace('_', '-')}", help=default)
    for name in FILE_FIELDS:
        parser.add_argument(f"--{name}", help="of a file")
    parser.add_argument("--model", help="show the prompt inside this model's chat template")
    parser.add_argument("--row", type=int, default=0, help="which test row, from 0")


def run(options: argparse.Namespace, settings: Settings) -> None:
    axes = _from_id(options.case) if options.case else {}
    axes |= {axis: value for axis in AXES if (value := getattr(options, axis, None)) is not None}
    if "dataset" not in axes:
        raise UsageError("name a dataset or a case, as in: tabgate show compas --shots 4")
    fields = {name: value for name in FILE_FIELDS if (value := getattr(options, name))}
    axes["dataset"] = declare_paths([axes["dataset"]], Path.cwd(), fields)[0]
    model = resolve_model(options.model or ANY_MODEL)
    if not (regime := model.language):
        raise UsageError(f"{model.name} is an estimator, and gets no prompt")
    (case,) = expand(MAIN_STUDY, axes, [model])
    with closing(Evaluator(settings)) as evaluator:
        setup = evaluator.set_up(case)
        prompts = [prompt for problem in setup.problems for prompt in questions_for(problem, regime).prompts]
        if not 0 <= options.row < len(prompts):
            raise UsageError(f"--row must be from 0 to {len(prompts) - 1}")
        for caveat in setup.caveats:
            print(
                f"{'note' if caveat.kind.startswith('note') else 'warning'}: {caveat.subject}: {caveat.text}",
                file=sys.stderr,
            )
        prompt = prompts[options.row]
        print(
            evaluator.backends.engine_for(model).engine.text(prompt, bool(regime.thinking)) if options.model else prompt
        )


def _from_id(text: str) -> dict[str, Any]:
    """The axes in a case's id, bare or inside a pytest node id. Anything else is taken for a dataset."""
    text = re.sub(r".*\[(.*)\]$", r"\1", text.strip())
    if text in DATASETS or OPENML_SOURCE.fullmatch(text) or "-shots" not in text:
        return {"dataset": text}
    shift = rf"(?:{'|'.join(map(re.escape, SHIFTS))})(?::[^+]+?)?"
    settings = "".join(rf"(?:-{name}:?(?P<{name}>[\w.:]+))?" for name in SETTINGS)
    match = re.fullmatch(
        rf"(?P<dataset>.+)-(?P<serializer>[\w.]+)-shots(?P<shots>\w+)(?:-seed(?P<seed>\d+))?"
        rf"-.+?-(?P<shift>{shift}(?:\+{shift})*){settings}",
        text,
    )
    if not match:
        raise UsageError(f"{text!r} is not the id of a language model's case")
    axes = {axis: value for axis, value in match.groupdict().items() if value}
    return axes | ({"ratio": axes["ratio"].replace("_", "/")} if "ratio" in axes else {})
