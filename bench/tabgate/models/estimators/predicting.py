"""Predictions from a scikit-learn estimator: one that is fitted on the case's examples, or one that came trained."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from tabgate.core.storage import digest, file_digest, pack_arrays, short_digest, unpack_arrays
from tabgate.core.wording import counted
from tabgate.data.held_out import unknown_training_rows
from tabgate.data.kinds import kinds_in_words
from tabgate.data.table import array_digest, frame_digest
from tabgate.engines.cache import CallCache
from tabgate.errors import BudgetSpent, CannotRun, ModelError, ModelUnavailable, first_line
from tabgate.models.backends import Backends
from tabgate.models.estimators.fits import Fit
from tabgate.models.estimators.given import Given, fitted_inside, last_step, of_scikit_learn, state_of
from tabgate.models.estimators.reach import Code, code_of
from tabgate.models.estimators.trained import predict_as_trained
from tabgate.models.predictions import Predictions, Problem, log_odds
from tabgate.models.specs import ModelSpec

# Enough for the intact and the transformed examples of a case, and for a case or two in between.
FITS_KEPT = 4
PLAIN_PARAMETERS = (bool, int, float, str, type(None))
HELPERS = (__name__, Fit.__module__, log_odds.__module__, "sklearn")
CHOOSE = "register it with refit=False to judge it as it is, or with refit=True to fit it on each case's examples"


def predict_with_estimator(
    model: ModelSpec, given: Given | None, problem: Problem, backends: Backends, kinds: Mapping[str, str]
) -> Predictions:
    """`given` is the user's own object, if the model is one. The columns in `kinds` are first turned into numbers."""
    if not (given and given.trained):
        return _after_fitting(model, given, problem, backends, kinds)
    if not problem.source.is_held_out:
        raise unknown_training_rows(model.name, problem.source.dataset)
    try:
        return _as_it_is(model, given, problem, backends.calls)
    except ModelError as error:
        if not _only_seemed_trained(given, error.__cause__):
            raise
        reason = first_line(error.__cause__ or error)
        raise ModelUnavailable(
            f"{model.name} looks trained, but cannot predict as it is ({reason}); {CHOOSE}"
        ) from None


def _only_seemed_trained(given: Given, error: BaseException | None) -> bool:
    from sklearn.exceptions import NotFittedError

    if given.refit is not None or not hasattr(given.estimator, "fit"):
        return False
    # A class of the user's shows in plainer ways that it lacks what `fit` would set.
    plainer = () if of_scikit_learn(last_step(given.estimator)) else (AttributeError, TypeError)
    return isinstance(error, (NotFittedError, *plainer))


def _as_it_is(model: ModelSpec, given: Given, problem: Problem, calls: CallCache) -> Predictions:
    """Never from the cache: there is no fit to save, and no key could hold all that its code reads."""
    state = given.state
    code = code_of(given.estimator, HELPERS)
    with _running(model, calls, given, CannotRun):
        started = time.perf_counter()
        predictions = predict_as_trained(model.name, given.estimator, problem)
        seconds = time.perf_counter() - started
    provenance = _provenance(given.estimator, given, code, problem) | {"training": "as given"}
    if state and not given.sha256:
        provenance["parameters"] = state[:16]
    variant = short_digest([state, code.sources]) if code.own else state[:16]
    return replace(predictions, seconds=seconds, variant=variant, provenance=provenance)


def _after_fitting(
    model: ModelSpec, given: Given | None, problem: Problem, backends: Backends, kinds: Mapping[str, str]
) -> Predictions:
    if not len(problem.examples):
        raise CannotRun("an estimator needs at least one example")
    inside = fitted_inside(given.estimator) if given and given.refit is None else []
    if inside:
        raise ModelUnavailable(
            f"{model.name} holds a trained {type(inside[0]).__name__}, which a fit would replace; {CHOOSE}"
        )
    task = problem.description.task
    try:
        estimator = given.untrained(model.options) if given else model.estimator(task)
    except (TypeError, ValueError) as error:  # Its options were checked for classes.
        raise CannotRun(f"{model.name} does not suit a {task}: {first_line(error)}") from None
    kinds = {name: kind for name, kind in kinds.items() if name in problem.examples.features}
    if kinds:
        from tabgate.models.estimators.text import with_text_encoder

        estimator = with_text_encoder(estimator, kinds)
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    _fill(estimator, parameters, "search_steps", problem.search_steps)
    files = _files_named([*model.options.values(), *parameters.values()])
    code = code_of(estimator, HELPERS)
    # A user's own code may read any module or file, so nothing says that it is what it was in an earlier run.
    state = "" if code.own else state_of(estimator)
    identity = short_digest([state, code.libraries, code.sources, files]) if state else ""
    _fill(estimator, parameters, "random_state", problem.seed)

    # Before the fit, which a cached call skips.
    plain = {key: repr(value) for key, value in parameters.items() if isinstance(value, PLAIN_PARAMETERS)}
    provenance = _provenance(estimator, given, code, problem)
    provenance["parameters"] = short_digest([plain, problem.search_steps, files])
    if kinds:
        provenance["encoding"] = kinds_in_words(kinds)

    examples = problem.examples
    classes = len(problem.description.classes)
    taught = digest([frame_digest(examples.features), array_digest(examples.target), classes])

    def fit_and_predict() -> bytes:
        fits = backends.fits
        key = (identity or (model.resolved, given), problem.seed, taught)
        with (
            _with_too_few_examples(model, parameters, len(examples)),
            _running(model, backends.calls, given, CannotRun),
        ):
            fit = fits.pop(key, None) or Fit.of(estimator, examples, classes)
            fits[key] = fit
            started = time.perf_counter()
            arrays = fit.predict(problem.test)
        if len(fits) > FITS_KEPT:
            del fits[next(iter(fits))]
        return pack_arrays(arrays | {"seconds": fit.seconds + time.perf_counter() - started})

    if identity:
        request = [identity, problem.seed, taught, frame_digest(problem.test)]
        arrays = backends.calls.remember(request, fit_and_predict, unpack_arrays)
    else:
        arrays = unpack_arrays(fit_and_predict())
    seconds = float(arrays.pop("seconds"))
    return Predictions.from_arrays(
        arrays,
        seconds=seconds,
        variant=identity or short_digest([provenance, code.sources]),
        provenance=provenance,
        warnings=_doubts_of_fitting(given, code),
    )


@contextmanager
def _with_too_few_examples(model: ModelSpec, parameters: dict[str, Any], examples: int) -> Iterator[None]:
    """Only a failure shows it, since an estimator may well lower its number of neighbours by itself."""
    try:
        yield
    except ModelError as error:
        counts = [value for key, value in parameters.items() if key.split("__")[-1] == "n_neighbors"]
        needed = max((count for count in counts if isinstance(count, int)), default=0)
        if needed > examples and "n_neighbors" in str(error):
            has = counted(examples, "example")
            raise CannotRun(f"{model.name} needs {needed} neighbours, and this case has {has}") from None
        raise


def _files_named(values: Iterable[Any]) -> list[str]:
    """Their digests, since weights that an option or a parameter names may be overwritten in place."""
    texts = dict.fromkeys(value for value in values if isinstance(value, str))
    return [file_digest(Path(text)).hex() for text in texts if os.path.isfile(text)]  # noqa: PTH113


@contextmanager
def _running(model: ModelSpec, calls: CallCache, given: Given | None, *explained: type[Exception]) -> Iterator[None]:
    threads = calls.context.threads
    # A language model inside it would know nothing of the budget in another process.
    in_this_process = given is not None and (calls.context.budget is not None or given.asks_a_model)
    try:
        with (
            threadpool_limits(threads) if threads else nullcontext(),
            joblib.parallel_config(backend="sequential") if in_this_process else nullcontext(),
        ):
            yield
    except Exception as error:  # An estimator is a stranger's code.
        if isinstance(error, (ModelUnavailable, BudgetSpent, *explained)):
            raise
        raise ModelError(f"{model.name} failed: {first_line(error)}") from error


def _doubts_of_fitting(given: Given | None, code: Code) -> dict[str, str]:
    """Where the user has not said whether an object is to be fitted, and it may have been trained before."""
    if given is None or given.refit is not None:
        return {}
    if code.own and not of_scikit_learn(last_step(given.estimator)):
        return {"note refit": f"it shows no sign of training, so it is fitted on each case's examples; {CHOOSE}"}
    return {}


def _fill(estimator: Any, parameters: dict[str, Any], name: str, value: int) -> None:
    unset = [key for key, given in parameters.items() if key.split("__")[-1] == name and given is None]
    if unset:
        estimator.set_params(**dict.fromkeys(unset, value))


def _provenance(estimator: Any, given: Given | None, code: Code, problem: Problem) -> dict[str, str]:
    provenance = {"engine": "estimator", **code.libraries}
    if problem.description.classes:
        provenance["scores"] = "probabilities" if hasattr(estimator, "predict_proba") else "margins"
    if code.own:
        provenance["code"] = short_digest(code.sources)
    if given and given.sha256:
        provenance |= {"weights": f"sha256:{given.sha256[:16]}", "sha256": given.sha256}
    return provenance
