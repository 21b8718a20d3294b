"""The plugin's command-line options, validated before collection, and the commands that messages suggest."""

import math
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_tabgate.grids import MARKER
from tabgate.compare.checks import validate_gate_settings
from tabgate.core.settings import Settings, load_settings
from tabgate.data.sources.user_tables import parse_declaration_options, register_paths
from tabgate.errors import TabgateError, UsageError
from tabgate.models.catalog import DEFAULT_MODELS
from tabgate.models.specs import ModelSpec, expand_model_groups, resolve_model, resolve_models
from tabgate.project import GOLDEN_FOLDER, REPORTS_FOLDER, load_entry_points, register_from_settings
from tabgate.results.case_definition import AXES, Case
from tabgate.study import Configuration, studies

INPUT = "tabgate"
FILE_OPTIONS = {
    "target": ("COLUMN", "The column to predict in your file. Default: label or target."),
    "task": ("TEXT", "What a row of your file is and what to predict, for the prompt."),
    "positive": ("CLASS", "The positive class of your file's target."),
    "drop": ("A,B", "Columns of your file to leave out."),
    "id": ("COLUMN", "The column of your file that identifies a row."),
    "weight": ("COLUMN", "The column with each row's weight in the metrics."),
    "group": ("COLUMN", "The column with each row's group, such as a customer, which intervals then count."),
}


@dataclass(frozen=True)
class Options:
    """`written` holds each model's spec as it was typed, by its name. Under `strict`, every model is gated."""

    settings: Settings
    models: list[ModelSpec]
    written: dict[str, str]
    axes: dict[str, list[Any]]
    profile: str
    golden_dir: Path
    reports_dir: Path
    update: bool
    accept_loss: bool
    reset_best: bool
    strict: bool
    measure_only: bool
    until_sure: bool
    report: bool
    fresh: bool
    resume: bool
    budget: float | None
    migrated: Configuration | None
    shard: tuple[int, int] | None


OPTIONS = pytest.StashKey[Options]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tabgate", "tabular benchmarks (`tabgate list` names the choices)").addoption
    add(
        "--model",
        action="append",
        dest="bench_models",
        metavar="SPEC",
        help=f"[NAME=]TARGET[,key=value...]; repeat it for several. Default: {', '.join(DEFAULT_MODELS)}.",
    )
    add(
        "--bench-profile", choices=["quick", "full"], help="quick (default) suits a laptop; full is the published grid."
    )
    # The root conftest.py has run by now, since it is what names this plugin.
    with suppress(UsageError):  # It is raised again with the options, where pytest shows it in one line.
        load_entry_points()
    for name, axis in AXES.entries.items():
        about = f"Replace that axis with these {axis.about or 'values'}.".replace("%", "%%")
        # A later cap on the rows replaces an earlier one, such as one in addopts.
        action = "store" if name == "rows" else "append"
        add(axis.flag, action=action, dest=f"bench_{name}", metavar="A,B", help=about)
    for name, (metavar, about) in FILE_OPTIONS.items():
        add(f"--bench-{name}", metavar=metavar, help=about)
    add("--bench-declare", action="append", metavar="FIELD=VALUE", help="Any other field of your file's declaration.")
    add(
        "--bench-config",
        metavar="FILE",
        help="Run a study's own configuration, such as a config.yaml. Other options replace its parts.",
    )
    add("--bench-golden", metavar="DIR", help=f"The folder of goldens. Default: {GOLDEN_FOLDER}.")
    add("--bench-dir", metavar="DIR", help=f"The folder of results and reports. Default: {REPORTS_FOLDER}.")
    add("--bench-update", action="store_true", help="Write goldens for the cases that pass, or have none yet.")
    add("--bench-accept-loss", action="store_true", help="With --bench-update, also for those that do not pass.")
    add("--bench-reset-best", action="store_true", help="With --bench-update, forget the best accepted values.")
    add("--bench-prune", action="store_true", help="Remove these models' goldens that are in no study's grid.")
    add("--bench-strict", action="store_true", help="Fail a model that has no goldens, as when CI is set.")
    add("--bench-measure", action="store_true", help="Only measure: compare with no golden, even when CI is set.")
    add("--bench-until-sure", action="store_true", help="Stop asking about a case's rows once its verdict is settled.")
    add("--bench-report", action="store_true", help="Write reports over everything in the result store.")
    add(
        "--bench-no-values",
        action="store_true",
        help="As --bench-report, with no value of any table, in the folder no-values beside the store.",
    )
    add("--bench-flipped", action="store_true", help="In reports, add max(AUC, 1 - AUC), as some papers publish it.")
    add("--bench-fresh", action="store_true", help="Do not read the call cache.")
    add("--bench-resume", action="store_true", help="Reuse a server's earlier replies. No gate passes on those.")
    add("--bench-plan", action="store_true", help="Show what would run and what it would cost, without running it.")
    add("--bench-budget", metavar="USD", help="Stop before the spend on API models passes this. Default: 5.")
    add("--bench-shard", metavar="I/N", help="Run the I-th of N equal parts, from 1. `tabgate merge` joins them.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}: a study, as made by pytest_tabgate.grid")


def options_of(config: pytest.Config) -> Options:
    """Read on first use, which is after every conftest.py has registered its own names."""
    if OPTIONS not in config.stash:
        try:
            config.stash[OPTIONS] = _read(config)
        except TabgateError as error:
            raise pytest.UsageError(str(error)) from None
    return config.stash[OPTIONS]


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def _read(config: pytest.Config) -> Options:
    given, here = config.option, config.invocation_params.dir
    load_entry_points()
    settings = register_from_settings(load_settings(config.rootpath))
    validate_gate_settings(settings.gate)
    _check_combinations(config)
    migrated = _configuration(config)
    axes = _axes(config, migrated.axes if migrated else {})
    written = expand_model_groups(given.bench_models or ())
    models = written or (migrated.models if migrated else DEFAULT_MODELS)

    def folder(written: str | None, default: str) -> Path:
        path = here / Path(written).expanduser() if written else settings.root / default
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is not a folder")
        return path

    return Options(
        settings=settings,
        models=resolve_models(models),
        written={resolve_model(text).name: text for text in written},
        axes=axes,
        profile=given.bench_profile or "quick",
        golden_dir=folder(given.bench_golden, GOLDEN_FOLDER),
        reports_dir=folder(given.bench_dir, REPORTS_FOLDER),
        update=given.bench_update,
        accept_loss=given.bench_accept_loss,
        reset_best=given.bench_reset_best,
        strict=_is_strict(config),
        measure_only=given.bench_measure,
        until_sure=given.bench_until_sure,
        report=given.bench_report or given.bench_no_values,
        fresh=given.bench_fresh,
        resume=given.bench_resume,
        budget=None if given.bench_budget is None else _dollars(given.bench_budget),
        migrated=migrated,
        shard=None if given.bench_shard is None else _shard(given.bench_shard),
    )


def _check_combinations(config: pytest.Config) -> None:
    def is_given(flag: str) -> bool:
        return bool(config.getoption(flag))

    for flag in filter(is_given, ["--bench-accept-loss", "--bench-reset-best"]):
        if not is_given("--bench-update"):
            raise UsageError(f"{flag} needs --bench-update")
    for flag in filter(is_given, ["--bench-update", "--bench-strict", "--bench-until-sure"]):
        if is_given("--bench-measure"):
            raise UsageError(f"--bench-measure uses no golden, so it cannot be combined with {flag}")


def _is_strict(config: pytest.Config) -> bool:
    """Whether every model is gated. A worker on another machine takes this from the controller."""
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false", "no")
    is_strict = config.option.bench_strict or (in_ci and not config.option.bench_measure)
    return bool(getattr(config, "workerinput", {}).get(INPUT, {}).get("strict", is_strict))


def _configuration(config: pytest.Config) -> Configuration | None:
    given = config.option
    if not given.bench_config:
        return None
    readers = [study.read_config for study in studies() if study.read_config]
    if not readers:
        raise UsageError("no installed study reads configuration files, so leave out --bench-config")
    path = config.invocation_params.dir / Path(given.bench_config).expanduser()
    configuration = readers[-1](path, not given.bench_dataset)
    if configuration.gpus:
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", configuration.gpus)
    return configuration


def _axes(config: pytest.Config, configured: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """Return the axis values that options set, overriding those from `--bench-config`."""
    given = config.option
    paths = filter(str.strip, given.bench_dataset or configured.get("dataset", ()))
    datasets = register_paths(paths, config.invocation_params.dir, _declaration(config))
    axes = dict(configured)
    if "dataset" in axes:
        axes["dataset"] = list(datasets)
    if given.bench_config and given.bench_profile:
        axes["search"] = [given.bench_profile]
    for name, axis in AXES.entries.items():
        texts = getattr(given, f"bench_{name}", None)
        if texts is not None:
            axes[name] = axis.values(
                datasets if name == "dataset" else _listed([texts] if isinstance(texts, str) else texts)
            )
            if not axes[name]:
                raise UsageError(f"{axis.flag} needs at least one value")
    return axes


def _declaration(config: pytest.Config) -> dict[str, Any]:
    """The fields that the options give to a file."""
    given = {name: getattr(config.option, f"bench_{name}") for name in FILE_OPTIONS}
    return parse_declaration_options(config.option.bench_declare or (), given)


def _listed(lists: list[str]) -> list[str]:
    return [value.strip() for value in ",".join(lists).split(",") if value.strip()]


def _dollars(text: str) -> float:
    if not re.fullmatch(r"\$?(\d+\.?\d*|\.\d+)(e-?\d+)?", text.strip()) or math.isinf(float(text.strip(" $"))):
        raise UsageError(f"--bench-budget takes US dollars, such as 2.50, not {text!r}")
    return float(text.strip(" $"))


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.replace(" ", ""))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--bench-shard takes I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(match[1]), int(match[2])


def selects_nothing(config: pytest.Config) -> bool:
    """Whether the command names no path, model, axis or other choice of what to run."""
    ours = ["bench_models", "bench_profile", "bench_update", "bench_fresh", "bench_strict", "bench_measure"]
    ours += ["bench_until_sure", "bench_plan", "bench_shard", "bench_budget", "bench_resume"]
    ours += ["bench_prune", "bench_config"]
    theirs = ["keyword", "markexpr", "deselect", "lf", "collectonly"]
    names = [*ours, *(f"bench_{axis}" for axis in AXES), *theirs]
    named = config.args_source == pytest.Config.ArgsSource.ARGS
    return not named and not any(config.getoption(name, None) for name in names)


def update_command(item: pytest.Item, case: Case, target: str) -> str:
    """Return the command that records this case's golden, with `target` in place of its model if given."""
    config = item.config
    words = []
    written = options_of(config).written.get(case.model.name)
    if target and target != case.model.resolved:
        written = f"{case.model.name}={target}"
    if written:
        words.append(f"--model={written}")
    words += [f"{axis.flag}={text}" for name, axis in AXES.entries.items() for text in _given(config, name)]
    words += [
        f"--bench-{name}={text}"
        for name in (*FILE_OPTIONS, "declare", "config", "profile", "golden", "dir", "budget")
        for text in _given(config, name)
    ]
    test = f"{os.path.relpath(item.path, config.invocation_params.dir)}::{item.nodeid.partition('::')[2]}"
    return shlex.join(["pytest", test, *words, "--bench-update"])


def update_all_command(config: pytest.Config) -> str:
    words = [word for word in config.invocation_params.args if word not in ("--bench-update", "--bench-until-sure")]
    return shlex.join(["pytest", *words, "--bench-update"])


def _given(config: pytest.Config, name: str) -> list[str]:
    value = getattr(config.option, f"bench_{name}", None)
    return [] if value is None else [value] if isinstance(value, str) else value
