"""Predictions from a scikit-learn estimator, cached like any other model call."""

import inspect
import os
import pickle
import sys
import sysconfig
import time
from contextlib import nullcontext
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from tabgate.data.table import array_digest, frame_digest
from tabgate.engines.cache import CallCache
from tabgate.errors import CannotRun, ModelError, ModelUnavailable, first_line
from tabgate.models.fits import Fit
from tabgate.models.predictions import Predictions, Problem, log_odds
from tabgate.models.specs import ModelSpec
from tabgate.storage import digest, file_digest, pack_arrays, short_digest, unpack_arrays

# Enough for the intact and the transformed examples of a case, and for a case or two in between.
FITS_KEPT = 4

Fits = dict[tuple[Any, ...], Fit]


def predict_with_estimator(spec: ModelSpec, problem: Problem, calls: CallCache, fits: Fits) -> Predictions:
    """`fits` keeps the latest fitted estimators, so that one serves every shift of the test rows."""
    if not len(problem.examples):
        raise CannotRun("an estimator needs at least one example")
    try:
        estimator = spec.estimator(problem.description.task)
    except (TypeError, ValueError) as error:  # Its options were checked for classes.
        raise CannotRun(f"{spec.name} does not suit a {problem.description.task}: {first_line(error)}") from None
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    _fill(estimator, parameters, "search_steps", problem.search_steps)
    libraries, sources = _code_of([estimator, *parameters.values()])
    # Weights that an option names may be overwritten in place.
    paths = [Path(value) for value in spec.options.values() if isinstance(value, str) and os.path.isfile(value)]  # noqa: PTH113
    files = [file_digest(path).hex() for path in paths]
    try:
        identity = short_digest([joblib.hash(estimator), libraries, sources, files]) if all(sources) else ""
    except (pickle.PicklingError, TypeError, AttributeError):
        identity = ""
    plain = {
        key: repr(value) for key, value in parameters.items() if isinstance(value, bool | int | float | str | None)
    }
    _fill(estimator, parameters, "random_state", problem.seed)

    # Before the fit, which a cached call skips.
    provenance = {"engine": "estimator", **libraries} | _kind_of_scores(estimator, problem)
    provenance["parameters"] = short_digest([plain, problem.search_steps, files])

    examples, classes = problem.examples, len(problem.description.classes)
    taught = digest([frame_digest(examples.features), array_digest(examples.target), classes])

    def compute() -> bytes:
        key, threads = (identity or (spec.resolved, spec.recipe), problem.seed, taught), calls.context.threads
        try:
            with threadpool_limits(threads) if threads else nullcontext():
                fits[key] = fit = fits.pop(key, None) or Fit.of(estimator, examples, classes)
                started = time.perf_counter()
                arrays = fit.predict(problem.test)
        except ModelUnavailable:
            raise
        except Exception as error:  # An estimator is a stranger's code.
            raise ModelError(f"{spec.name} failed: {first_line(error)}") from error
        if len(fits) > FITS_KEPT:
            del fits[next(iter(fits))]
        return pack_arrays(arrays | {"seconds": fit.seconds + time.perf_counter() - started})

    # A user's own code may read any module or file, so nothing says that it is what it was in an earlier run.
    request = [identity, problem.seed, taught, frame_digest(problem.test)]
    arrays = calls.remember(request, compute, unpack_arrays) if identity else unpack_arrays(compute())
    seconds = float(arrays.pop("seconds"))
    return Predictions.from_arrays(
        arrays,
        seconds=seconds,
        variant=identity or calls.context.run_id,
        provenance=provenance,
    )


def _fill(estimator: Any, parameters: dict[str, Any], name: str, value: int) -> None:
    if unset := [key for key, given in parameters.items() if key.split("__")[-1] == name and given is None]:
        estimator.set_params(**dict.fromkeys(unset, value))


def _kind_of_scores(estimator: Any, problem: Problem) -> dict[str, str]:
    if not problem.description.classes:
        return {}
    return {"scores": "probabilities" if hasattr(estimator, "predict_proba") else "margins"}


def _code_of(parts: list[Any]) -> tuple[dict[str, str], list[str]]:
    """The versions of the libraries behind an estimator's parts, and digests of the files that define those parts."""
    modules = {__name__, Fit.__module__, log_odds.__module__, "sklearn"}
    for part in parts:
        definitions = [part] if inspect.isfunction(part) else type(part).__mro__
        modules |= {definition.__module__ for definition in definitions}
    foreign = sorted(name for name in modules if name.partition(".")[0] not in sys.stdlib_module_names)
    packages = {name.partition(".")[0] for name in foreign} - {"tabgate", "sklearn"}
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(packages)}
    named = ["scikit-learn", *(name for part in parts for name in getattr(part, "LIBRARIES", ()))]
    libraries = {name: _version(name) for name in named} | {k: str(v) for k, v in versions.items() if v}
    return libraries, [_source_digest(name) for name in foreign]


_version = cache(metadata.version)


@cache
def _source_digest(module: str) -> str:
    """Empty for a module that is neither tabgate's nor installed."""
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    folders = [Path(__file__).parent, *(Path(sysconfig.get_path(name)) for name in ("purelib", "platlib"))]
    installed = "site-packages" in path.parts or any(map(path.is_relative_to, folders))
    return digest(path.read_bytes()) if installed and path.is_file() else ""
