"""`python:package.module:function`: a function from a DataFrame of features to predictions.

The module is imported with the project's folder on the path. The function gets all the test rows at once, as a trained
model does, indexed from 0. It returns an array, a list, a Series, a DataFrame or a dict of columns. Rows go by their
index if they have that one, and else by position. A NaN counts as no answer.

Its answers are never cached, since no key could cover the weights and services that it reads. Each run imports the
project's modules behind it anew, also in a notebook, unless you have imported them yourself.
"""

import importlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabgate.engines.progress import Progress
from tabgate.errors import BudgetSpent, ModelError, ModelUnavailable, first_line
from tabgate.models.backends import Backends
from tabgate.models.external.options import OutputOptions
from tabgate.models.external.outputs import OutputReader, Outputs, as_outputs
from tabgate.models.external.provider import ExternalProvider, describe_table_rows, input_rows
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.source_version import is_installed, source_version
from tabgate.models.specs import ModelSpec

LOCATION = re.compile(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")
# The project's modules that functions have caused to be imported, each with the run that did so.
_IMPORTED: dict[str, str] = {}


class PythonFunction(ExternalProvider[OutputOptions]):
    engine = "python"
    options_type = OutputOptions

    def check(self, model: ModelSpec) -> None:
        if not LOCATION.fullmatch(model.location) or ".py:" in model.location:
            raise ValueError("write it as python:package.module:function")
        super().check(model)

    def answer(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        rows = input_rows(model, problem)
        with _importing_anew(backends.root, backends.calls.context.run_id):
            module, function = _load(model)
            try:
                returned = function(rows.copy())
            except BudgetSpent:
                raise
            except (Exception, SystemExit) as error:  # It may raise anything.
                raise ModelError(f"it raised {type(error).__name__}: {first_line(error)}") from error
        reader = OutputReader(problem, self.options_of(model), partial(describe_table_rows, problem))
        predictions = reader.read(outputs_of(returned, len(rows)))
        code = source_version([module, function])
        return replace(predictions, variant=code, provenance={**predictions.provenance, "code": code})


def _load(model: ModelSpec) -> tuple[Any, Callable[[pd.DataFrame], Any]]:
    module_name, _, attributes = model.location.partition(":")
    try:
        module = importlib.import_module(module_name)
        function = reduce(getattr, attributes.split("."), module)
    except (Exception, SystemExit) as error:  # An import runs the module's own code.
        raise ModelUnavailable(f"cannot import {model.location}: {type(error).__name__}: {first_line(error)}") from None
    if not callable(function):
        raise ModelUnavailable(f"{model.location} is a {type(function).__name__}, and not a function")
    return module, function


@contextmanager
def _importing_anew(root: Path, run_id: str) -> Iterator[None]:
    """Forget the project's modules that an earlier run imported, since their code or their weights may have changed."""
    for name in [name for name, run in _IMPORTED.items() if run != run_id]:
        del _IMPORTED[name]
        sys.modules.pop(name, None)
        # `from package import module` would still find it there.
        package, _, own = name.rpartition(".")
        if package in sys.modules:
            vars(sys.modules[package]).pop(own, None)
    importlib.invalidate_caches()
    known = set(sys.modules)
    sys.path.insert(0, str(root))
    # Python takes bytecode for current if the source has the same size and second.
    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_none
        sys.path.remove(str(root))
        for name in sys.modules.keys() - known:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if file.endswith(".py") and not is_installed(file) and name.partition(".")[0] != "tabgate":
                _IMPORTED[name] = run_id


def outputs_of(returned: Any, rows: int) -> Outputs:
    """Convert what a function or a server returned."""
    if isinstance(returned, list) and returned and all(isinstance(each, Mapping) for each in returned):
        returned = pd.DataFrame(returned)
    if isinstance(returned, pd.Series | pd.DataFrame):
        if len(returned) != rows:
            raise ModelError(f"it gives {len(returned):,} predictions for {rows:,} rows")
        if returned.index.dtype.kind == "i" and np.array_equal(np.sort(returned.index), np.arange(rows)):
            returned = returned.sort_index()
    if isinstance(returned, pd.Series):
        # Its name may only be that of a feature which it was computed from.
        return as_outputs("", returned, rows)
    if isinstance(returned, pd.DataFrame) and returned.columns.equals(pd.RangeIndex(returned.shape[1])):
        returned = returned.to_numpy()
    if not isinstance(returned, pd.DataFrame | Mapping):
        return as_outputs("", _checked_array(returned), rows)
    columns = list(returned.items())
    outputs = {name: own for key, values in columns for name, own in as_outputs(str(key), values, rows).items()}
    if not outputs or len(outputs) < len(columns):
        raise ModelError("it has to give one or more columns, each with a name of its own")
    return outputs


def _checked_array(returned: Any) -> Any:
    if returned is None or isinstance(returned, tuple | str | int | float):
        raise ModelError(f"it gives {type(returned).__name__}, and has to give a prediction for each row")
    return returned
