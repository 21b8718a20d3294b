"""Writes docs/reference/ from the code: its options, signatures and docstrings. `make docs` runs it."""

import argparse
import ast
import inspect
import re
import sys
from collections.abc import Iterator
from importlib import import_module, util
from pathlib import Path
from typing import Any

import pytest_tabgate
import tabgate
from pytest_tabgate import fixtures, options
from tabgate import cli, study_api
from tabgate.api.results import Table
from tabgate.gate.verdicts import Verdict
from tabgate.results.case_definition import AXES

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- Written by `make docs` from the code. Change the docstring, and not this file. -->"
STUDY_API = ("cases", "tables", "models", "estimators", "reports", "common")
# By page (its file name and its title) and by heading: the module, or `module:Class`, whose docstring is the text.
TOPICS = {
    ("settings", "Settings"): {
        "The project": "tabgate.core.settings:Settings",
        "Declaring a table": "tabgate.data.dataset_declaration:Dataset",
        "Recipes": "tabgate.data.recipes:Recipe",
        "Templates": "tabgate.prompts.templates:TemplateDeclaration",
        "Specs": "tabgate.models.spec_syntax",
        "Options of any language model": "tabgate.models.language_options:Regime",
        "Options of local weights": "tabgate.models.language_options:LocalOptions",
        "Options of an API model": "tabgate.models.language_options:ApiOptions",
        "Options of predictions, functions and endpoints": "tabgate.models.external.options:OutputOptions",
        "Options of a file of predictions": "tabgate.models.external.options:FileOptions",
        "Options of an endpoint": "tabgate.models.external.options:EndpointOptions",
        "Settings of the gate": "tabgate.core.settings:GateSettings",
        "Settings of reports": "tabgate.core.settings:ReportStyle",
    },
    ("running", "Running cases"): {
        "Selecting cases": "pytest_tabgate.collection",
        "What counts as checked": "pytest_tabgate.completeness",
        "Workers": "pytest_tabgate.workers",
        "Crashes and damaged files": "tabgate.core.storage",
    },
    ("tables", "Tables"): {
        "Where a table comes from": "tabgate.data.loading",
        "How a file is read": "tabgate.data.readers.formats",
        "The target": "tabgate.data.targets",
        "Row ids": "tabgate.data.row_ids",
        "Weights and groups": "tabgate.data.special_columns",
        "Costs": "tabgate.data.costs",
        "Thresholds": "tabgate.running.thresholds",
        "Ids, leaks and copies": "tabgate.data.leakage",
        "Rows that a trained model has seen": "tabgate.data.splits.training_overlap",
        "What a trained model is given": "tabgate.data.original_cells",
        "Split and shots": "tabgate.data.splits.train_test",
        "Splits by time and by group": "tabgate.data.split_by",
    },
    ("prompts", "Prompts"): {
        "The default prompt": "tabgate.prompts.default_prompt",
        "Serializers": "tabgate.prompts.serializers",
        "Methods": "tabgate.builtin_methods",
        "Searching for a prompt": "tabgate.models.language.prompt_search",
        "Stated and sampled probabilities": "tabgate.models.language.without_logprobs",
        "Writing a method": "tabgate.models.language.methods",
        "Chat templates": "tabgate.engines.local.chat_template",
        "Label scores": "tabgate.engines.local.label_scoring",
        "Generated replies": "tabgate.prompts.answer_parsing",
    },
    ("models", "Models"): {
        "The transformers engine": "tabgate.engines.local.transformers_engine",
        "The vLLM engine": "tabgate.engines.local.vllm_engine",
        "Fine-tuning": "tabgate.engines.finetune.training",
        "Trained weights": "tabgate.engines.finetune.weights_cache",
        "Adapters": "tabgate.engines.local.adapters",
        "Encoder-decoders": "tabgate.engines.local.encoder_models",
        "Classification heads": "tabgate.models.language.classification_heads",
        "Refused checkpoints": "tabgate.engines.local.weight_loading",
        "Baselines": "tabgate.models.estimators.baselines",
        "Text, dates and durations": "tabgate.models.estimators.text_encoding",
        "Deep networks": "tabgate.models.estimators.deep_networks",
        "Your own estimator": "tabgate.models.estimators.user_estimator",
        "A file of predictions": "tabgate.models.external.files",
        "A Python function": "tabgate.models.external.functions",
        "An endpoint": "tabgate.models.external.endpoints",
        "How an output is read": "tabgate.models.external.outputs",
        "The call cache": "tabgate.engines.cache.call_cache",
    },
    ("apis", "APIs"): {
        "Scores from a service": "tabgate.engines.api.completion_parsing",
        "Tokens and cost": "tabgate.engines.api.usage",
        "Errors of a service": "tabgate.engines.api.service_errors",
        "Stopping and resuming": "tabgate.engines.api.engine",
        "Plans": "tabgate.running.planning",
        "The Batch API": "tabgate.engines.api.batch_engine",
        "The budget": "tabgate.engines.api.budget",
    },
    ("gate", "The gate"): {
        "The same model": "tabgate.compare.same_model",
        "Soundness": "tabgate.compare.soundness",
        "The pooled check": "tabgate.compare.pooled_over_cases",
        "Drift": "tabgate.gate.drift",
        "Stopping when sure": "tabgate.gate.early_stopping",
        "Goldens": "tabgate.gate.goldens.files",
        "Test sets that change": "tabgate.compare.row_overlap",
        "Champion and challenger": "tabgate.gate.challenge",
        "Segments": "tabgate.compare.segments",
        "Outputs for CI": "pytest_tabgate.junit",
        "Pairing in a comparison": "tabgate.compare.run_against_run",
    },
    ("results", "Results"): {
        "Metrics": "tabgate.stats.metrics",
        "Result files": "tabgate.reports.render.result_files",
        "Exported cases": "tabgate.running.export",
    },
    ("studies", "The studies"): {
        "LLMTabBench's configuration": "tabgate.studies.llmtabbench.config",
        "LLMTabBench's files": "tabgate.studies.llmtabbench.result_files",
        "Transforms": "tabgate.studies.llmtabbench.transforms",
        "Families": "tabgate.studies.llmtabbench.chapters",
        "Synthetic networks": "tabgate.studies.llmtabbench.mlp_datasets",
        "TabFSBench's tables": "tabgate.studies.feature_shift",
        "Removals": "tabgate.studies.feature_shift.removal",
        "TabLLM's protocol": "tabgate.studies.tabllm",
        "Axes of the diagnostics": "tabgate.studies.diagnostics.hooks",
        "The whole-table protocol": "tabgate.studies.diagnostics.whole_table",
        "The normalised score": "tabgate.studies.diagnostics.reference_baselines",
        "The memorisation probe": "tabgate.studies.diagnostics.memorisation",
        "Verbatim memory": "tabgate.studies.verbatim",
        "The five hypotheses": "tabgate.studies.diagnostics.reports.hypotheses",
        "Behaviour": "tabgate.studies.diagnostics.classifier_library",
    },
}


class Flags:
    """Stands in for pytest's parser, and hands each option to one of argparse."""

    def __init__(self) -> None:
        self.parser = argparse.ArgumentParser(add_help=False)
        self.addoption = self.parser.add_argument

    def getgroup(self, *_: str) -> "Flags":
        return self


def as_markdown(docstring: str) -> str:
    """A list of arguments becomes bullets, and an example a block of code."""
    parts = []
    for paragraph in inspect.cleandoc(docstring).split("\n\n"):
        title, _, rest = paragraph.partition("\n")
        if paragraph.startswith(">>>"):
            parts.append(f"```pycon\n{paragraph}\n```")
        elif title in ("Args:", "Attributes:"):
            parts.append(re.sub(r"^    (\w[\w, ]*):", r"- `\1`:", rest, flags=re.M).replace("\n        ", "\n  "))
        else:
            parts.append(paragraph)
    return "\n\n".join(parts)


def flag_lines(parser: argparse.ArgumentParser) -> str:
    lines = []
    for action in parser._actions:
        if action.dest == "help":
            continue
        value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
        words = [*action.option_strings[:1], *([] if action.nargs == 0 else [value])]
        about = (action.help or "").replace("%%", "%")
        lines.append(f"- `{' '.join(words)}`" + (f": {about}" if about else ""))
    return "\n".join(lines)


def axis_line(axis: tabgate.Axis) -> str:
    default = "" if axis.default == "" else f" (default: `{axis.default!r}`)"
    return f"- `{axis.name}`{default}: {axis.about}."


def commands() -> Iterator[str]:
    yield "## Options of pytest"
    flags: Any = Flags()
    options.pytest_addoption(flags)
    yield "Write a path as `--option=PATH`, since pytest takes a separate one for a place to look for tests."
    yield flag_lines(flags.parser)
    yield "## Axes"
    yield "Each is an argument of `grid` and of `tabgate.run`. `tabgate list` names the values that they take."
    yield "\n".join(map(axis_line, AXES.entries.values()))
    yield "## The tabgate command"
    for name, summary in cli.COMMANDS.items():
        parser = argparse.ArgumentParser()
        cli.command_module(name).add_arguments(parser)
        # Where a command names one case, each axis is an option too.
        of_axes = [action for action in parser._actions if action.dest in AXES.entries and name in ("show", "export")]
        parser._actions[:] = [action for action in parser._actions if action not in of_axes]
        yield f"### tabgate {name}"
        yield summary + (" Each axis is an option too, as in `--shots 4`." if of_axes else "")
        yield flag_lines(parser)


def topic(source: str) -> str:
    module, _, name = source.partition(":")
    if name:
        return as_markdown(getattr(import_module(module), name).__doc__)
    # Read from the file, since some modules need an extra. The first paragraph is for readers of the code.
    spec = util.find_spec(module)
    assert spec
    assert spec.origin
    docstring = ast.get_docstring(ast.parse(Path(spec.origin).read_text("utf-8"))) or ""
    return as_markdown("\n" + docstring.partition("\n\n")[2])


def call_of(name: str, function: Any) -> str:
    """With no annotations, whose spelling depends on the version of Python."""
    parameters = [
        each.replace(
            annotation=each.empty,
            default=... if callable(each.default) and each.default is not each.empty else each.default,
        )
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return f"`{name}{inspect.Signature(parameters)}`".replace("Ellipsis", "...")


def members_of(part: Any) -> dict[str, Any]:
    """Return what a class defines, and what it inherits from a base class of tabgate's that is not public itself."""
    members: dict[str, Any] = {}
    for base in part.__mro__ if inspect.isclass(part) else ():
        if base is not part and (base.__name__ in tabgate.__all__ or not base.__module__.startswith("tabgate")):
            break
        members = dict(vars(base)) | members
    return members


def entry(name: str, part: Any) -> Iterator[str]:
    yield f"### {name}"
    if not inspect.isclass(part):
        yield call_of(name, part)
    yield as_markdown(part.__doc__)
    for own, member in members_of(part).items():
        function = getattr(member, "__func__", member)
        if not own.startswith(("_", "set_")) and (member.__doc__ or "").strip():
            if inspect.isfunction(function):
                yield f"**{call_of(f'.{own}', function)}** {as_markdown(function.__doc__ or '')}"
            elif hasattr(member, "fget") or hasattr(member, "attrname"):
                yield f"**`.{own}`** {as_markdown(member.__doc__)}"


def python_api() -> Iterator[str]:
    yield "## Writing a study"
    yield from entry("grid", pytest_tabgate.grid)
    yield "### Fixtures"
    names = ("case", "result", "golden", "engines", "api_clients")
    yield "\n".join(f"- `{name}`: {getattr(fixtures, name).__doc__}" for name in names)
    yield from entry("golden.check", fixtures.GoldenCheck.check)
    yield from entry("Verdict", Verdict)
    yield "## The tabgate package"
    yield "These names of `tabgate`, and those of `tabgate.errors`, keep working in later releases. Modules may move."
    for name in tabgate.__all__:
        yield from entry(f"tabgate.{name}", getattr(tabgate, name))
        if name == "Results":
            yield from entry("Table", Table)


def study_api_page() -> Iterator[str]:
    yield as_markdown(study_api.__doc__ or "")
    for name in STUDY_API:
        module = import_module(f"tabgate.study_api.{name}")
        yield f"## {module.__name__}"
        yield module.__doc__ or ""
        yield "\n".join(study_api_line(each, getattr(module, each)) for each in module.__all__)


def study_api_line(name: str, part: Any) -> str:
    """A function or class with the first paragraph of its docstring, or else the name of a constant."""
    is_code = inspect.isclass(part) or inspect.isfunction(inspect.unwrap(part))
    if not (is_code and part.__module__.startswith("tabgate")):
        return f"- `{name}`"
    summary = " ".join((part.__doc__ or "").partition("\n\n")[0].split())
    shown = f"`{name}`" if inspect.isclass(part) else call_of(name, part)
    return f"- {shown}: {summary}" if summary else f"- {shown}"


def topics(sources: dict[str, str]) -> Iterator[str]:
    for title, source in sources.items():
        yield from (f"## {title}", f"<!-- {source} -->", topic(source))


def pages() -> dict[str, str]:
    """Return the text of each page, by file name."""
    parts = {
        ("command-line", "The command line"): commands(),
        ("python-api", "The Python API"): python_api(),
        ("study-api", "The API for studies"): study_api_page(),
        **{page: topics(sources) for page, sources in TOPICS.items()},
    }
    return {
        f"{name}.md": "\n\n".join([f"# {title}", NOTICE, *filter(None, own)]) + "\n"
        for (name, title), own in parts.items()
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else FOLDER
    folder.mkdir(exist_ok=True)
    for file_name, text in pages().items():
        (folder / file_name).write_text(text, "utf-8")
