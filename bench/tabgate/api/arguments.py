"""Turns the arguments of `run` and `evaluate`, such as DataFrames and estimators, into the names that a grid takes."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from tabgate.core.registry import unknown_name_error
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.sources.user_tables import register_frame, register_paths
from tabgate.errors import UsageError
from tabgate.models.catalog import register_model
from tabgate.models.estimators.user_estimator import last_step
from tabgate.models.specs import MODELS, ModelSpec, expand_model_groups, resolve_models
from tabgate.results.case_definition import AXES, Case
from tabgate.running.axes import expand_grid

# What was registered here for an object, and may give way to a later object of that name.
_OF_OBJECTS: dict[str, object] = {}


def parse_axes(tables: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Split keyword arguments into axis values and table declarations, and return the axes with `dataset`."""
    choices = [name for name in (*AXES, *Dataset.model_fields) if name != "dataset"]
    for name in settings:
        if name not in choices:
            raise unknown_name_error("argument", name, choices)
    declaration = {name: value for name, value in settings.items() if name not in AXES}
    axes = {name: value for name, value in settings.items() if name in AXES}
    return {"dataset": _declared(tables, declaration), **axes}


def cases_for_model(study: str, axes: Mapping[str, Any], model: ModelSpec) -> list[Case]:
    """Without `shots`, a language model gets no example, and an estimator all the training rows."""
    return expand_grid(study, axes if model.tags.reads_text else {"shots": "all", **axes}, [model])


def parse_models(models: Any) -> list[ModelSpec]:
    """Resolve specs and register estimators. An estimator is named by its key in a dict, or else by its class."""
    texts: list[str] = []
    for name, model in _named(models):
        if isinstance(model, str):
            texts += [f"{name}={model}"] if name else expand_model_groups([model])
            continue
        if name and _is_taken(name):
            raise UsageError(f"a model {name} is registered already; give this one another name")
        name = name or _free_name(type(last_step(model)).__name__, texts)
        register_model(name, model)
        _OF_OBJECTS[name] = MODELS[name]
        texts.append(name)
    if not texts:
        raise UsageError("the list of models is empty")
    return resolve_models(texts)


def _declared(tables: Any, declaration: dict[str, Any]) -> list[str]:
    common_name = declaration.pop("name", None)
    named = [(name or common_name, table) for name, table in _named(tables)]
    if not named or not all(isinstance(table, pd.DataFrame | str | Path) for _, table in named):
        raise UsageError("a table is a DataFrame, a path, or a name in the catalog")
    frames = [(name, table) for name, table in named if isinstance(table, pd.DataFrame)]
    others = [str(table) for _, table in named if not isinstance(table, pd.DataFrame)]
    if len(others) > sum(name is None and not isinstance(table, pd.DataFrame) for name, table in named):
        raise UsageError("a name can be given only to a DataFrame; a file or a catalog table has its own")
    if common_name and len(frames) > 1:
        raise UsageError("name= fits one DataFrame; for several, pass a dict such as {'a': first, 'b': second}")
    names = [register_frame(frame, name, declaration) for name, frame in frames]
    if frames and not any(Path(text).expanduser().exists() for text in others):
        declaration = {name: value for name, value in declaration.items() if name == "split_by"}
    return [*names, *(register_paths(others, Path.cwd(), declaration) if others else [])]


def _named(given: Any) -> Iterable[tuple[str | None, Any]]:
    """Return (name, value) pairs from one value, a list or a dict."""
    if isinstance(given, Mapping):
        return [(str(name), each) for name, each in given.items()]
    return [(None, each) for each in (given if isinstance(given, list | tuple) else [given])]


def _is_taken(name: str) -> bool:
    return name in MODELS and MODELS[name] is not _OF_OBJECTS.get(MODELS.canonical(name))


def _free_name(stem: str, others: list[str]) -> str:
    name, number = stem, 1
    while _is_taken(name) or name in others:
        number += 1
        name = f"{stem}_{number}"
    return name
