"""`tabgate compare` with `--labels` or `--dataset`: runs a champion and a challenger, and says whether to ship."""

import argparse
import os
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tabgate.api.arguments import cases_for_model
from tabgate.compare.checks import validate_gate_settings
from tabgate.core.run_context import RunContext
from tabgate.core.settings import GateSettings, Settings, validate_declaration
from tabgate.data.sources.catalog import DATASETS, find_dataset, register_dataset
from tabgate.data.sources.user_tables import SUFFIXES, parse_declaration_options, table_name
from tabgate.errors import UsageError
from tabgate.gate.challenge import SHIP, judge_challenger
from tabgate.models.spec_syntax import parse_spec
from tabgate.models.specs import ModelSpec, resolve_model
from tabgate.reports.chapters.challenge import ChallengeReport
from tabgate.reports.render.challenge_files import as_markdown, as_text, write_files
from tabgate.results.case_definition import Case
from tabgate.running.axes import MAIN_STUDY
from tabgate.running.evaluation import Evaluator

FIELDS = {
    "id": ("COLUMN", "the column that joins a file of predictions to the labels"),
    "target": ("COLUMN", "the column of labels (default: label or target)"),
    "positive": ("CLASS", "the positive class"),
    "weight": ("COLUMN", "each row's weight"),
    "group": ("COLUMN", "each row's group, such as a customer"),
    "subgroups": ("A,B", "columns in whose groups each check is made too, and between which gaps are measured"),
    "threshold": (
        "VALUE",
        "for the decisions: a probability, or a goal such as precision@0.9, which needs --validation",
    ),
}
OWN_OPTIONS = (*FIELDS, "validation", "cost", "declare", "shots", "min", "max", "no_values")


def add_challenge_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("run both now", "A and B are then files of predictions, or any model's spec.")
    rows = group.add_mutually_exclusive_group()
    rows.add_argument("--labels", type=Path, metavar="FILE", help="the test rows: their labels, and any features")
    rows.add_argument("--dataset", metavar="NAME", help="a table of the project, on all its test rows")
    for name, (value, about) in FIELDS.items():
        group.add_argument(f"--{name}", f"--bench-{name}", metavar=value, help=about)
    group.add_argument("--validation", type=Path, metavar="FILE", help="labelled rows to choose a threshold on")
    group.add_argument(
        "--cost",
        action="append",
        metavar="OUTCOME=COST",
        help="as in false_positive=5 or false_negative=COLUMN; repeat it",
    )
    group.add_argument(
        "--declare", "--bench-declare", action="append", metavar="FIELD=VALUE", help="any other field of a declaration"
    )
    group.add_argument("--shots", help="examples for a model that is not trained (default: 0, or all for an estimator)")
    group.add_argument("--min", action="append", metavar="METRIC=VALUE", help="a limit for B; repeat it")
    group.add_argument("--max", action="append", metavar="METRIC=VALUE", help="likewise, as in flip_rate=0.05")
    group.add_argument("--no-values", "--bench-no-values", action="store_true", help="show no row and no segment")


def run_challenge(options: argparse.Namespace, settings: Settings, metrics: Sequence[str], folder: Path) -> int:
    limits = gate_settings(options, settings.gate)
    models = [_model("champion", options.a, options.labels), _model("challenger", options.b, options.labels)]
    dataset = _register_table(options, has_model_input=any(model.tags.reads_features for model in models))
    cases = [_case(model, dataset, options.shots) for model in models]
    with closing(Evaluator(settings, RunContext(is_gating=True))) as evaluator:
        champion, challenger = (evaluator.evaluate(case, all_metrics=False) for case in cases)
        table = evaluator.tables.load(dataset)

    challenge = judge_challenger(champion, challenger, limits, metrics)
    report = ChallengeReport(challenge, table, with_values=not options.no_values)
    page = write_files(report, folder)
    print(as_markdown(report) if options.markdown else f"{as_text(report)}\nPage: {os.path.relpath(page)}")
    return int(challenge.answer != SHIP)


def gate_settings(options: argparse.Namespace, project: GateSettings) -> GateSettings:
    """Return the project's settings, with the margins and limits of the command line."""
    fields = project.model_dump()
    for key in ("min", "max"):
        fields[key] |= _pairs(f"--{key}", getattr(options, key))
    margins = options.margin or []
    if len(margins) == 1 and "=" not in margins[0]:
        fields["margin"] = margins[0]
    elif margins:
        fields["margin"] = (project.margin if isinstance(project.margin, dict) else {}) | _pairs("--margin", margins)
    limits = validate_declaration(GateSettings, fields, "the options")
    validate_gate_settings(limits)
    return limits


def _pairs(option: str, texts: Sequence[str] | None) -> dict[str, str]:
    pairs = [item.rpartition("=") for text in texts or () for item in text.split(",")]
    for name, _, value in pairs:
        if not (name.strip() and value.strip()):
            raise UsageError(f"{option} takes NAME=VALUE, and not {name + value!r}")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _model(name: str, text: str, labels: Path | None) -> ModelSpec:
    """A path stands for a file of predictions, or else for a saved estimator."""
    if os.path.exists(text) and not re.match(r"\w{2,}:", text):  # noqa: PTH110
        location, model_options = text, {}  # It may hold commas and equals signs.
    else:
        written = parse_spec(text)
        location, model_options = written.target, written.options
    path = Path(location)
    is_table = any(suffix.lower() in SUFFIXES for suffix in path.suffixes[-2:]) or (
        path.is_dir() and any(path.rglob("*.parquet"))
    )
    if re.match(r"\w{2,}:", location) or not (is_table or path.is_file()):
        model = resolve_model(text)
        model = ModelSpec(name, model.provider, model.location, model.options, renamed=True)
    else:
        model = ModelSpec(name, "predictions" if is_table else "file", location, model_options, renamed=True)
        assert model.source
        model.source.check(model)
    if model.provider == "predictions":
        path = Path(model.location).expanduser()
        if not path.exists():
            raise UsageError(f"there is no file {model.location}")
        if labels and labels.exists() and path.samefile(labels) and "column" not in model.options:
            raise UsageError(f"{path} is the file of labels; to read predictions from it, write {path},column=NAME")
    return model


def _register_table(options: argparse.Namespace, has_model_input: bool) -> str:
    given = {name: getattr(options, name) for name in FIELDS}
    fields: dict[str, Any] = parse_declaration_options(options.declare or (), given)
    for name, cost in _pairs("--cost", options.cost).items():
        true, dot, decided = name.partition(".")
        costs = fields.setdefault("costs", {})
        costs[true] = costs.get(true, {}) | {decided: cost} if dot else cost
    if options.validation:
        fields["file"] = options.validation.absolute()
    if options.dataset:
        name = find_dataset(options.dataset).name
        if fields:
            register_dataset(name, like=name, **fields)
        return name

    if not (has_model_input or fields.get("id")):
        raise UsageError("name the column that joins the files, as in --id customer")
    for path in filter(None, [options.labels, options.validation]):
        if not path.exists():
            raise UsageError(f"there is no file {path}")
    name = table_name(options.labels.name)
    register_dataset(name, **fields, test_file=options.labels.absolute(), has_model_input=has_model_input)
    return DATASETS.canonical(name)


def _case(model: ModelSpec, dataset: str, shots: str | None) -> Case:
    axes = {"dataset": dataset} | ({} if shots is None else {"shots": shots})
    cases = cases_for_model(MAIN_STUDY, axes, model)
    if len(cases) != 1:
        raise UsageError(f"--shots takes one number, which is 1 or more for an estimator such as {model.resolved}")
    return cases[0]
