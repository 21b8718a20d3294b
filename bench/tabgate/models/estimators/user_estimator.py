"""An estimator that the user supplies, as an object or in a file, and how to tell whether it is already trained.

An estimator of your own needs `predict`, and is given a DataFrame. Provenance holds its file's SHA-256.

- If it is in a file, is fitted, wraps a fitted one or has no `fit`, it is judged as it is. It takes no options.
- If it is not fitted, a copy is fitted on each case's examples. An unset `random_state` takes the case's seed.
- With `refit=True`, as an argument or as an option of `file:`, a copy is refitted, whatever its state.
- With `refit=False`, it is judged as it is. Say this of a class that does not show its training as scikit-learn's do.

One that holds a trained part and is not fitted itself, or that looks trained and cannot predict, needs `refit` to be
set. A trained model needs test rows that are known to be new to it, such as a `test_file`.

A file is what `joblib.dump` or `pickle` wrote, or what a booster's `save_model` wrote: `.json` or `.ubj` for XGBoost,
`.txt` for LightGBM, and `.cbm` for CatBoost. XGBoost's own files do not keep a `missing` other than NaN, so pickle
such a model. A pickle from another version of scikit-learn is refused, since its
predictions may silently differ.

A trained model is one case, whatever shots and seeds the grid has. It gets the columns that it was trained on, by name
and in its order. If it records no names, it gets the features in the table's order, and a note says so. The categories
that LightGBM and XGBoost record are restored, also inside scikit-learn's pipelines and meta-estimators, and one
that they do not know becomes missing. Codes that a model knows as text, such as `01`, are given to it as text.

Its `classes_` are matched to the table's by name. Numbered classes for a named target are read in the table's order
where `classes` declares it, or where it is the sorted one and fits the training rows. Otherwise they are refused. For a
`FrozenEstimator`, class 1 is the positive one. A probability, or a regression's prediction, that is not a number counts
as no answer.

The version of your own estimator is that of its parameters, of the modules that define it, and of the project's modules
that those import. A file that its code reads is no part of it: after changing one, run all seeds again.
"""

import hashlib
import inspect
import io
import pickle
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib

from tabgate.core.installation import install_extra_hint
from tabgate.core.version_control import LFS_POINTER, LFS_REASON
from tabgate.errors import ModelUnavailable, first_line
from tabgate.models.estimators.boosters import NATIVE_FORMATS, is_trained, library_of, load_native
from tabgate.models.estimators.code_fingerprint import nested_objects


@dataclass(frozen=True, eq=False)
class UserEstimator:
    """A user's estimator. If `refit` is None, its own state decides whether it is fitted. `sha256` is its file's."""

    estimator: Any
    refit: bool | None = None
    sha256: str = ""

    @cached_property
    def state(self) -> str:
        """A digest of what it has learnt, taken before it first predicts."""
        return self.sha256 or state_digest(self.estimator)

    @cached_property
    def holds_llm_classifier(self) -> bool:
        """Whether it has an `LLMClassifier` among its parts."""
        return any(getattr(type(part), "ASKS_A_MODEL", False) for part in nested_objects(self.estimator))

    @property
    def trained(self) -> bool:
        """Whether it is to be evaluated as it is, without fitting."""
        if self.refit is not None:
            return not self.refit
        if not hasattr(self.estimator, "fit") or is_fitted(self.estimator):
            return True
        # scikit-learn's meta-estimators report reliably that they are not fitted. A custom wrapper may not.
        return not is_from_sklearn(last_step(self.estimator)) and bool(fitted_subestimators(self.estimator))

    def untrained(self, options: Mapping[str, Any]) -> Any:
        """Return an unfitted copy, with the spec's options set as parameters."""
        from sklearn.base import clone

        estimator = clone(self.estimator, safe=False)
        parameters = {name: value for name, value in options.items() if not (self.sha256 and name == "refit")}
        if parameters:
            predictor = estimator[-1] if hasattr(estimator, "steps") else estimator
            predictor.set_params(**parameters)
        return estimator


def state_digest(estimator: Any) -> str:
    """Return a digest of the pickled estimator, or an empty string if it cannot be pickled."""
    try:
        return str(joblib.hash(estimator))
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError):
        return ""


def load_estimator_file(location: str, refit: bool, run_id: str) -> UserEstimator:
    """Load a saved estimator once per run, and again if the file changes."""
    try:
        status = Path(location).expanduser().stat()
        return _load(location, refit, (run_id, status.st_mtime_ns, status.st_size))
    except OSError as error:
        raise ModelUnavailable(f"cannot load {location}: {error.strerror or first_line(error)}") from None


@lru_cache(maxsize=2)
def _load(location: str, refit: bool, occasion: object) -> UserEstimator:
    """Read the file once, so that the digest is of the very bytes that are loaded."""
    path = Path(location).expanduser()
    data = path.read_bytes()
    if data.startswith(LFS_POINTER):
        raise ModelUnavailable(f"cannot load {location}: {LFS_REASON}")
    estimator = _load_native(location, path) if path.suffix.lower() in NATIVE_FORMATS else _unpickle(location, data)
    for method in ("predict", "fit") if refit else ("predict",):
        if not hasattr(estimator, method):
            raise ModelUnavailable(f"{location} holds a {type(estimator).__name__}, which has no method {method}")
    return UserEstimator(estimator, refit, hashlib.sha256(data).hexdigest())


def _load_native(location: str, path: Path) -> Any:
    library = NATIVE_FORMATS[path.suffix.lower()]
    if not find_spec(library):
        raise ModelUnavailable(f"{location} needs {library}; {install_extra_hint('trees')}")
    try:
        return load_native(path)
    except Exception as error:  # Each library has an error of its own.
        advice = f"a {path.suffix} file has to be written by {library}'s save_model"
        raise ModelUnavailable(f"cannot load {location} ({first_line(error)}); {advice}") from None


def _unpickle(location: str, data: bytes) -> Any:
    from sklearn.exceptions import InconsistentVersionWarning

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", InconsistentVersionWarning)
            return joblib.load(io.BytesIO(data))
    except InconsistentVersionWarning as warning:
        saved, installed = warning.original_sklearn_version, warning.current_sklearn_version
        raise ModelUnavailable(
            f"{location} was saved by scikit-learn {saved}, and {installed} is installed, which may predict "
            f"differently; install scikit-learn=={saved}, or save the model again with this version"
        ) from None
    except Exception as error:  # Unpickling runs the file's own code.
        reason = f"{type(error).__name__}: {first_line(error)}"
        advice = "it has to be written by joblib.dump or pickle, and the code that it uses has to be importable"
        raise ModelUnavailable(f"cannot load {location} ({reason}); {advice}") from None


def is_fitted(estimator: Any) -> bool:
    """Check `__sklearn_is_fitted__`, then state that a clone lacks, then attributes with a trailing underscore."""
    from sklearn.base import clone

    estimator = last_step(estimator)
    if library_of(estimator):
        return is_trained(estimator)
    if hasattr(estimator, "__sklearn_is_fitted__"):
        return bool(estimator.__sklearn_is_fitted__())
    state = [name for name, value in getattr(estimator, "__dict__", {}).items() if value is not None]
    if hasattr(estimator, "get_params"):
        with suppress(Exception):  # Not every class that has parameters can be cloned.
            blank = vars(clone(estimator))
            return any(blank.get(name) is None for name in state)
    return any(name.endswith("_") and not name.startswith("__") for name in state)


def fitted_subestimators(estimator: Any) -> list[Any]:
    """Return the fitted predictors inside it that a new fit would replace. Frozen ones are left out."""
    parts = [
        part for part in nested_objects(estimator, closed=is_frozen) if part is not estimator and not is_frozen(part)
    ]
    predictors = [part for part in parts if hasattr(type(part), "predict") and not inspect.isclass(part)]
    return [part for part in predictors if is_fitted(part) and not is_frozen(last_step(part))]


def is_frozen(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.frozen")


def is_from_sklearn(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.")


def last_step(estimator: Any) -> Any:
    from sklearn.pipeline import Pipeline

    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator
