"""`tabgate list`: names the registered datasets, models and other components."""

import argparse
import inspect

from tabulate import tabulate

from tabgate.core.settings import Settings
from tabgate.data.sources.catalog import DATASETS
from tabgate.models.language.methods import METHODS
from tabgate.models.specs import MODEL_GROUPS, MODELS
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.prompts.templates import DEFAULT, TEMPLATES
from tabgate.results.case_definition import AXES
from tabgate.shifts.registry import SHIFTS


def _datasets() -> list[list[str]]:
    lines = [["dataset", "task", "rows", "features", "source", "leaks"]]
    for name, dataset in DATASETS.entries.items():
        task = "regression" if dataset.regression else f"{len(dataset.classes)} classes" if dataset.classes else ""
        shape = [str(size) for size in dataset.shape or ("", "")]
        lines.append(
            [
                name,
                task,
                *shape,
                str(dataset.source or dataset.file or ("a recipe" if dataset.recipe else "a data folder")),
                "yes" if dataset.leaks else "",
            ]
        )
    return lines


def _models() -> list[list[str]]:
    lines = [[name, entry if isinstance(entry, str) else "an estimator"] for name, entry in MODELS.entries.items()]
    return [
        ["model", "stands for"],
        *lines,
        *([name, ", ".join(members)] for name, members in MODEL_GROUPS.entries.items()),
    ]


def _serializers() -> list[list[str]]:
    lines = [["serializer", "also"]]
    for name in SERIALIZERS:
        aliases = [
            alias for alias, target in SERIALIZERS.aliases.items() if target == name and alias != name.casefold()
        ]
        lines.append([name, ", ".join(aliases)])
    return lines


def _shifts() -> list[list[str]]:
    lines = [["shift", "what it does"]]
    for name, shift in SHIFTS.entries.items():
        about = (inspect.getdoc(shift.transform) or "").partition("\n")[0]
        lines.append([f"{name}:VALUE" if shift.argument else name, about])
    return lines


def _templates() -> list[list[str]]:
    lines = [["template", "labels", "chat"]]
    for name, template in TEMPLATES.entries.items():
        labels = template.labels if isinstance(template.labels, str) else ", ".join(template.labels)
        lines.append([name, labels, "yes" if template.chat else "no"])
    return lines


def _methods() -> list[list[str]]:
    lines = [["method", "what it does"], [DEFAULT, "One set of examples for all rows."]]
    for name, method in METHODS.entries.items():
        about = (inspect.getdoc(method.function) or "").partition("\n")[0]
        lines.append([f"{name}:VALUE" if method.argument else name, about])
    return lines


def _axes() -> list[list[str]]:
    lines = [
        [name, axis.flag, "" if axis.default is None else str(axis.default), axis.about]
        for name, axis in AXES.entries.items()
    ]
    return [["axis", "option", "default", "values"], *lines]


KINDS = {
    "datasets": _datasets,
    "models": _models,
    "serializers": _serializers,
    "templates": _templates,
    "methods": _methods,
    "shifts": _shifts,
    "axes": _axes,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=KINDS, help="only this kind")


def run(options: argparse.Namespace, settings: Settings) -> None:
    kinds = [options.kind] if options.kind else KINDS
    print("\n\n".join(tabulate(KINDS[kind](), headers="firstrow") for kind in kinds))
