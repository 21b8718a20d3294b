"""`Provider`, which runs a kind of model, and `Backends`, the caches and engines that a run's models share."""

import re
from dataclasses import replace
from typing import Any

from tabgate.core.run_context import RunContext
from tabgate.core.settings import Settings
from tabgate.engines.api.budget import Budget
from tabgate.engines.cache.cached_engine import CachedEngine
from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.interface import Engine
from tabgate.engines.progress import Progress, no_progress
from tabgate.errors import CannotRun, UsageError
from tabgate.models.language_options import Regime
from tabgate.models.predictions import Predictions, Problem, validate_predictions
from tabgate.models.specs import PROVIDERS, ModelSpec, SpecHandler, resolve_model


class Provider(SpecHandler):
    """Runs the models whose specs start with its name, as `hf` runs `hf:Qwen/Qwen3-8B`.

    Only `predict` is required. For a language model, subclass `LanguageProvider`, and for a scikit-learn estimator
    `EstimatorProvider`. Both use the call cache.
    """

    def predict(self, model: ModelSpec, problem: Problem, backends: "Backends", progress: Progress) -> Predictions:
        """Return one prediction for each row of `problem.test`."""
        raise NotImplementedError(f"{type(self).__name__} has no method predict")


class Backends:
    """The call cache, the engines and the API clients of one run.

    `fits` keeps the latest fitted estimators, so that one fit serves every shift of the test rows.
    """

    def __init__(self, settings: Settings, context: RunContext) -> None:
        self.calls = CallCache(settings.cache_dir, context)
        self.budget = Budget(self.calls, settings.budget)
        self.root = settings.root
        self.env_file = settings.root / ".env"
        self.engines = Engines(self)
        self.api_clients = ApiClients(self)
        self.fits: dict[tuple[Any, ...], Any] = {}

    def predict(self, model: ModelSpec, problem: Problem, progress: Progress = no_progress) -> Predictions:
        """Get predictions from the model's provider, and check them against the model's tags."""
        assert isinstance(model.source, Provider)
        task = problem.description.task
        if task not in model.tags.tasks:
            raise CannotRun(f"{model.name} does not support this table's task, which is {task}")
        predictions = validate_predictions(model.source.predict(model, problem, self, progress), problem, model.name)
        if predictions.scores is not None and not model.tags.probabilities:
            return replace(predictions, provenance={"scores": "margins", **predictions.provenance})
        return predictions

    def forget_own_fits(self) -> None:
        """Discard cached estimators that contain user code, since it may have changed."""
        for key in [key for key in self.fits if not isinstance(key[0], str)]:
            del self.fits[key]

    def engine_for(self, model: ModelSpec) -> CachedEngine:
        return self.api_clients[model] if model.tags.remote else self.engines[model]

    def close(self) -> None:
        self.engines.close()
        self.api_clients.close()
        self.calls.close()


class _Pool:
    """Engines that are made on first use."""

    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self._engines: dict[str, CachedEngine] = {}

    def close(self) -> None:
        for cached in self._engines.values():
            cached.engine.close()

    def _open(self, key: str, model: ModelSpec, max_model_len: int | None = None) -> CachedEngine:
        if key not in self._engines:
            engine: Engine = model.source.engine(model, self._backends)  # type: ignore[union-attr]
            self._engines[key] = CachedEngine(engine, self._backends.calls, model.tags.remote, max_model_len)
        return self._engines[key]


class Engines(_Pool):
    """Local engines by model spec, as `engines["smollm2-135m"]`. Asking for one frees the weights of the one before."""

    _passing = ""

    def __getitem__(self, model: str | ModelSpec) -> CachedEngine:
        model = resolve_model(model) if isinstance(model, str) else model
        key = self._key(model)
        for other, cached in self._engines.items():
            if other != key and model.tags.needs_device:
                cached.engine.close()
        return self.unloaded(model)

    def unloaded(self, model: ModelSpec) -> CachedEngine:
        """Return the engine for its files and tokenizer only, without freeing other engines' weights."""
        assert model.language
        return self._open(self._key(model), model, model.language.max_model_len)

    def temporary(self, model: ModelSpec) -> CachedEngine:
        """Return an engine for weights that one case has trained. Only the latest such engine is kept."""
        cached = self[model]
        if self._passing != self._key(model):
            self._engines.pop(self._passing, None)
            self._passing = self._key(model)
        return cached

    def _key(self, model: ModelSpec) -> str:
        options = model.language
        if options is None or model.tags.remote:
            raise UsageError(f"{model.name} has no local weights; use the api_clients fixture for an API model")
        # The regime is part of each request, so all regimes share one copy of the weights.
        own_options = options.model_dump(exclude=set(Regime.model_fields))
        return repr([model.provider, model.location, options.max_model_len, own_options])


class ApiClients(_Pool):
    """API engines by model spec, as `api_clients["gpt-4o-mini"]`, with the run's retries, call cache and budget."""

    def __getitem__(self, model: str | ModelSpec) -> CachedEngine:
        model = resolve_model(model) if isinstance(model, str) else model
        if model.language is None or not model.tags.remote:
            raise UsageError(f"{model.name} is not an API model; use the engines fixture for local weights")
        return self._open(repr([model.resolved, model.language]), model)


def register_provider(name: str, provider: Provider) -> None:
    """Add a kind of model, which is then written `NAME:LOCATION[,key=value...]`.

    Args:
        name: Two or more letters, digits or underscores.
        provider: An instance of a subclass of `Provider`, `LanguageProvider` or `EstimatorProvider`.

    >>> import numpy, tabgate
    >>> class Always(tabgate.Provider):
    ...     def predict(self, model, problem, backends, progress):
    ...         return tabgate.Predictions(numpy.full(len(problem.test), float(model.location)))
    >>> register_provider("always", Always())
    >>> round(tabgate.evaluate("diabetes_progression", "always:150").rmse)
    75
    """
    if not re.fullmatch(r"\w{2,}", name):
        raise UsageError(f"the provider name {name!r} must be two or more letters, digits or underscores")
    if not isinstance(provider, Provider):
        raise UsageError(f"the provider {name} must be an instance of a subclass of tabgate.Provider")
    PROVIDERS.add(name.lower(), provider)
