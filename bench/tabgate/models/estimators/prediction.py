"""Gets predictions from an estimator: by fitting it on the case's examples, or as it is if it is already trained."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from tabgate.core.formatting import pluralize
from tabgate.core.hashing import digest, file_digest, short_digest
from tabgate.core.storage import pack_arrays, unpack_arrays
from tabgate.data.column_kinds import describe_kinds
from tabgate.data.splits.training_overlap import unknown_training_rows_error
from tabgate.data.table import array_digest, frame_digest
from tabgate.engines.cache.call_cache import CallCache
from tabgate.errors import BudgetSpent, CannotRun, ModelError, ModelUnavailable, first_line
from tabgate.models.backends import Backends
from tabgate.models.estimators.boosters import is_native
from tabgate.models.estimators.code_fingerprint import CodeFingerprint, code_fingerprint
from tabgate.models.estimators.fitting import FittedEstimator
from tabgate.models.estimators.prefitted import predict_prefitted
from tabgate.models.estimators.user_estimator import (
    UserEstimator,
    fitted_subestimators,
    is_from_sklearn,
    last_step,
    state_digest,
)
from tabgate.models.predictions import Predictions, Problem, log_odds
from tabgate.models.specs import ModelSpec

# Enough for the intact and the transformed examples of a case, and for a case or two in between.
MAX_CACHED_FITS = 4
PLAIN_PARAMETERS = (bool, int, float, str, type(None))
HELPER_MODULES = (__name__, FittedEstimator.__module__, log_odds.__module__, "sklearn")
REFIT_HINT = "register it with refit=False to judge it as it is, or with refit=True to fit it on each case's examples"


def predict_with_estimator(
    model: ModelSpec, given: UserEstimator | None, problem: Problem, backends: Backends, kinds: Mapping[str, str]
) -> Predictions:
    """Predict the test rows. `given` is the user's own estimator, if any. The columns in `kinds` are encoded first."""
    if not (given and given.trained):
        return _fit_and_predict(model, given, problem, backends, kinds)
    if not problem.source.is_held_out:
        raise unknown_training_rows_error(model.name, problem.source.dataset)
    try:
        return _predict_without_fitting(model, given, problem, backends.calls)
    except ModelError as error:
        if not _was_not_fitted_after_all(given, error.__cause__):
            raise
        reason = first_line(error.__cause__ or error)
        raise ModelUnavailable(
            f"{model.name} looks trained, but cannot predict as it is ({reason}); {REFIT_HINT}"
        ) from None


def _was_not_fitted_after_all(given: UserEstimator, error: BaseException | None) -> bool:
    from sklearn.exceptions import NotFittedError

    if given.refit is not None or not hasattr(given.estimator, "fit"):
        return False
    # An unfitted custom class usually raises one of these, and not NotFittedError.
    plainer = () if is_from_sklearn(last_step(given.estimator)) else (AttributeError, TypeError)
    return isinstance(error, (NotFittedError, *plainer))


def _predict_without_fitting(model: ModelSpec, given: UserEstimator, problem: Problem, calls: CallCache) -> Predictions:
    """Predict with a trained estimator. This is never cached: no key could cover all that its code reads."""
    state = given.state
    code = code_fingerprint(given.estimator, HELPER_MODULES)
    with _running(model, calls, given, CannotRun):
        started = time.perf_counter()
        predictions = predict_prefitted(model.name, given.estimator, problem)
        seconds = time.perf_counter() - started
    provenance = _provenance(given.estimator, given, code, problem) | {"training": "as given"}
    if state and not given.sha256:
        provenance["parameters"] = state[:16]
    variant = short_digest([state, code.sources]) if code.own else state[:16]
    return replace(predictions, seconds=seconds, variant=variant, provenance=provenance)


def _fit_and_predict(
    model: ModelSpec, given: UserEstimator | None, problem: Problem, backends: Backends, kinds: Mapping[str, str]
) -> Predictions:
    if not len(problem.examples):
        raise CannotRun("an estimator needs at least one example")
    inside = fitted_subestimators(given.estimator) if given and given.refit is None else []
    if inside:
        raise ModelUnavailable(
            f"{model.name} holds a trained {type(inside[0]).__name__}, which a fit would replace; {REFIT_HINT}"
        )
    task = problem.description.task
    try:
        estimator = given.untrained(model.options) if given else model.estimator(task)
    except (TypeError, ValueError) as error:  # Its options were checked for classes.
        raise CannotRun(f"{model.name} does not suit a {task}: {first_line(error)}") from None
    kinds = {name: kind for name, kind in kinds.items() if name in problem.examples.features}
    if kinds:
        from tabgate.models.estimators.text_encoding import with_text_encoder

        estimator = with_text_encoder(estimator, kinds)
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    _set_if_unset(estimator, parameters, "search_steps", problem.search_steps)
    files = _digests_of_named_files([*model.options.values(), *parameters.values()])
    code = code_fingerprint(estimator, HELPER_MODULES)
    # User code may read any module or file, so its results are not cached across runs.
    state = "" if code.own else state_digest(estimator)
    identity = short_digest([state, code.libraries, code.sources, files]) if state else ""
    _set_if_unset(estimator, parameters, "random_state", problem.seed)

    # Before the fit, which a cached call skips.
    plain = {key: repr(value) for key, value in parameters.items() if isinstance(value, PLAIN_PARAMETERS)}
    provenance = _provenance(estimator, given, code, problem)
    provenance["parameters"] = short_digest([plain, problem.search_steps, files])
    if kinds:
        provenance["encoding"] = describe_kinds(kinds)

    examples = problem.examples
    classes = len(problem.description.classes)
    taught = digest([frame_digest(examples.features), array_digest(examples.target), classes])

    def fit_and_predict() -> bytes:
        fits = backends.fits
        key = (identity or (model.resolved, given), problem.seed, taught)
        with (
            _skip_if_too_few_neighbours(model, parameters, len(examples)),
            _running(model, backends.calls, given, CannotRun),
        ):
            fit = fits.pop(key, None) or FittedEstimator.of(estimator, examples, classes)
            fits[key] = fit
            started = time.perf_counter()
            arrays = fit.predict(problem.test)
        if len(fits) > MAX_CACHED_FITS:
            del fits[next(iter(fits))]
        return pack_arrays(arrays | {"seconds": fit.seconds + time.perf_counter() - started})

    if identity:
        request = [identity, problem.seed, taught, frame_digest(problem.test)]
        arrays = backends.calls.get_or_compute(request, fit_and_predict, unpack_arrays)
    else:
        arrays = unpack_arrays(fit_and_predict())
    seconds = float(arrays.pop("seconds"))
    return Predictions.from_arrays(
        arrays,
        seconds=seconds,
        variant=identity or short_digest([provenance, code.sources]),
        provenance=provenance,
        warnings=_refit_note(given, code),
    )


@contextmanager
def _skip_if_too_few_neighbours(model: ModelSpec, parameters: dict[str, Any], examples: int) -> Iterator[None]:
    """Skip the case if the estimator fails because `n_neighbors` exceeds the number of examples."""
    try:
        yield
    except ModelError as error:
        counts = [value for key, value in parameters.items() if key.split("__")[-1] == "n_neighbors"]
        needed = max((count for count in counts if isinstance(count, int)), default=0)
        if needed > examples and "n_neighbors" in str(error):
            has = pluralize(examples, "example")
            raise CannotRun(f"{model.name} needs {needed} neighbours, and this case has {has}") from None
        raise


def _digests_of_named_files(values: Iterable[Any]) -> list[str]:
    """Return the digests of files that parameters name, since such weights may be overwritten in place."""
    texts = dict.fromkeys(value for value in values if isinstance(value, str))
    return [file_digest(Path(text)).hex() for text in texts if os.path.isfile(text)]  # noqa: PTH113


@contextmanager
def _running(
    model: ModelSpec, calls: CallCache, given: UserEstimator | None, *explained: type[Exception]
) -> Iterator[None]:
    threads = calls.context.threads
    # In another process, a language model inside the estimator would escape the budget.
    in_this_process = given is not None and (calls.context.budget is not None or given.holds_llm_classifier)
    try:
        with (
            threadpool_limits(threads) if threads else nullcontext(),
            joblib.parallel_config(backend="sequential") if in_this_process else nullcontext(),
        ):
            yield
    except Exception as error:  # An estimator may raise anything.
        if isinstance(error, (ModelUnavailable, BudgetSpent, *explained)):
            raise
        raise ModelError(f"{model.name} failed: {first_line(error)}") from error


def _refit_note(given: UserEstimator | None, code: CodeFingerprint) -> dict[str, str]:
    """Return a note if a custom estimator is fitted here, though it might have been trained before."""
    if given is None or given.refit is not None:
        return {}
    if code.own and not is_from_sklearn(last_step(given.estimator)):
        return {"note refit": f"it shows no sign of training, so it is fitted on each case's examples; {REFIT_HINT}"}
    return {}


def _set_if_unset(estimator: Any, parameters: dict[str, Any], name: str, value: int) -> None:
    unset = [key for key, given in parameters.items() if key.split("__")[-1] == name and given is None]
    if unset:
        estimator.set_params(**dict.fromkeys(unset, value))


def _provenance(estimator: Any, given: UserEstimator | None, code: CodeFingerprint, problem: Problem) -> dict[str, str]:
    provenance = {"engine": "estimator", **code.libraries}
    if problem.description.classes:
        provenance["scores"] = (
            "probabilities" if hasattr(estimator, "predict_proba") or is_native(estimator) else "margins"
        )
    if code.own:
        provenance["code"] = short_digest(code.sources)
    if given and given.sha256:
        provenance |= {"weights": f"sha256:{given.sha256[:16]}", "sha256": given.sha256}
    return provenance
