"""Predictions from a scikit-learn estimator, cached like any other model call."""

import hashlib
import inspect
import os
import pickle
import sys
import sysconfig
import time
import warnings
from contextlib import nullcontext
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy.special import log_softmax, logit
from threadpoolctl import threadpool_limits

from tabgate.data.table import array_digest, frame_digest
from tabgate.engines.cache import CallCache
from tabgate.errors import CannotRun, ModelError, ModelUnavailable, first_line
from tabgate.models.predictions import Floats, Predictions, Problem, log_odds
from tabgate.models.specs import ModelSpec
from tabgate.storage import digest, pack_arrays, short_digest, unpack_arrays

# The log-odds that stand for a probability of zero: lower than those of any float64, yet finite.
IMPOSSIBLE = -750.0


def predict_with_estimator(spec: ModelSpec, problem: Problem, calls: CallCache) -> Predictions:
    if not len(problem.examples):
        raise CannotRun("an estimator needs at least one example")
    estimator = spec.estimator(problem.description.task)
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    _fill(estimator, parameters, "search_steps", problem.search_steps)
    libraries, sources = _code_of([estimator, *parameters.values()])
    files = [_file_digest(value) for value in spec.options.values() if isinstance(value, str) and os.path.isfile(value)]  # noqa: PTH113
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

    def compute() -> bytes:
        started, threads = time.perf_counter(), calls.context.threads
        try:
            with threadpool_limits(threads) if threads else nullcontext():
                arrays = _fit_and_predict(estimator, problem).arrays()
        except ModelUnavailable:
            raise
        except Exception as error:  # An estimator is a stranger's code.
            raise ModelError(f"{spec.name} failed: {first_line(error)}") from error
        return pack_arrays(arrays | {"seconds": time.perf_counter() - started})

    # A user's own code may read any module or file, so nothing says that it is what it was in an earlier run.
    request = [identity, problem.seed, _data_digest(problem)]
    arrays = unpack_arrays(calls.remember(request, compute) if identity else compute())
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


def _file_digest(path: str) -> str:
    """Of weights that an option names, which may be overwritten in place."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _kind_of_scores(estimator: Any, problem: Problem) -> dict[str, str]:
    if not problem.description.classes:
        return {}
    return {"scores": "probabilities" if hasattr(estimator, "predict_proba") else "margins"}


def _data_digest(problem: Problem) -> str:
    examples, classes = problem.examples, len(problem.description.classes)
    return digest([frame_digest(examples.features), array_digest(examples.target), frame_digest(problem.test), classes])


def _code_of(parts: list[Any]) -> tuple[dict[str, str], list[str]]:
    """The versions of the libraries behind an estimator's parts, and digests of the files that define those parts."""
    modules = {__name__, log_odds.__module__, "sklearn"}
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


def _fit_and_predict(estimator: Any, problem: Problem) -> Predictions:
    from sklearn.exceptions import ConvergenceWarning

    examples, classes = problem.examples, len(problem.description.classes)
    seen = np.unique(examples.target)
    if classes and len(seen) == 1:
        certain = np.full((len(problem.test), 1), -IMPOSSIBLE)
        return Predictions(np.full(len(problem.test), float(seen[0])), _for_all_classes(certain, seen, classes))

    with warnings.catch_warnings():
        # Both come with fitting a handful of rows, and would be repeated for every case.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes is greater")
        # Some libraries insist on labels without gaps.
        estimator.fit(examples.features, np.searchsorted(seen, examples.target) if classes else examples.target)
    values = np.asarray(estimator.predict(problem.test), dtype=np.float64).reshape(len(problem.test))
    if not classes:
        return Predictions(values)
    if not np.isin(values, np.arange(len(seen))).all():
        raise ModelError("it predicts numbers, and this target has classes")
    scores = _for_all_classes(_class_scores(estimator, problem, values, len(seen)), seen, classes)
    return Predictions(seen[values.astype(int)].astype(np.float64), scores)


def _for_all_classes(scores: Floats, seen: Any, classes: int) -> Floats:
    """A class with no example is impossible in every row alike."""
    widened = np.full((len(scores), classes), IMPOSSIBLE)
    widened[:, seen] = scores
    return widened[:, 1] if classes == 2 else widened


def _class_scores(estimator: Any, problem: Problem, values: Floats, classes: int) -> Floats:
    """Each class's log-odds against the rest. Where an estimator has no probabilities, its margins stand for logits."""
    probabilities = margins = None
    if hasattr(estimator, "predict_proba"):
        probabilities = np.asarray(estimator.predict_proba(problem.test), dtype=np.float64)
    if hasattr(estimator, "decision_function"):
        margins = np.asarray(estimator.decision_function(problem.test), dtype=np.float64)
        margins = np.column_stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins
    # Where the margins are the logits, they still rank the rows whose probabilities have rounded to 0 or 1.
    if margins is not None and margins.shape[1] == classes:  # noqa: SIM102
        if probabilities is None or np.allclose(np.exp(log_softmax(margins, axis=1)), probabilities, atol=1e-6):
            odds = log_odds(margins)
            return np.column_stack([-odds, odds]) if classes == 2 else odds
    if probabilities is None:
        probabilities = np.eye(classes)[values.astype(int)]
    scores: Floats = np.clip(logit(np.clip(probabilities, 0, 1)), IMPOSSIBLE, -IMPOSSIBLE)
    return scores
