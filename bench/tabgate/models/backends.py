"""All that answers for the models of one run: the call cache, and the engines and fitted estimators behind it."""

from dataclasses import replace
from typing import Any

from tabgate.core.context import RunContext
from tabgate.core.settings import Settings
from tabgate.engines.api.budget import Budget
from tabgate.engines.cache import CallCache
from tabgate.engines.cached import CachedEngine, Progress, no_progress
from tabgate.engines.calls import Engine
from tabgate.errors import CannotRun, UsageError
from tabgate.models.estimators.fits import Fit
from tabgate.models.language.options import Regime
from tabgate.models.predictions import Predictions, Problem, checked
from tabgate.models.specs import ModelSpec, resolve_model


class Backends:
    """`fits` keeps the latest fitted estimators, so that one serves every shift of the test rows."""

    def __init__(self, settings: Settings, context: RunContext) -> None:
        self.calls = CallCache(settings.cache_dir, context)
        self.budget = Budget(self.calls, settings.budget)
        self.env_file = settings.root / ".env"
        self.engines = Engines(self)
        self.api_clients = ApiClients(self)
        self.fits: dict[tuple[Any, ...], Fit] = {}

    def predict(self, model: ModelSpec, problem: Problem, progress: Progress = no_progress) -> Predictions:
        """Ask the model's provider, and hold it to the model's tags."""
        assert model.source
        task = problem.description.task
        if task not in model.tags.tasks:
            raise CannotRun(f"{model.name} does not suit this task, which is {task}")
        predictions = checked(model.source.predict(model, problem, self, progress), problem, model.name)
        if predictions.scores is not None and not model.tags.probabilities:
            return replace(predictions, provenance={"scores": "margins", **predictions.provenance})
        return predictions

    def forget_own_fits(self) -> None:
        """A fit that has no digest for its key holds a user's own code, which may have changed since."""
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
        """For its files and its tokenizer. The other engines keep their weights."""
        assert model.language
        return self._open(self._key(model), model, model.language.max_model_len)

    def for_now(self, model: ModelSpec) -> CachedEngine:
        """For weights that one case has trained. Only the latest such engine is kept."""
        cached = self[model]
        if self._passing != self._key(model):
            self._engines.pop(self._passing, None)
            self._passing = self._key(model)
        return cached

    def _key(self, model: ModelSpec) -> str:
        options = model.language
        if options is None or model.tags.remote:
            raise UsageError(f"{model.name} has no local weights; an API model is among the api_clients")
        # The regime is part of each request, so all regimes share one copy of the weights.
        own_options = options.model_dump(exclude=set(Regime.model_fields))
        return repr([model.provider, model.location, options.max_model_len, own_options])


class ApiClients(_Pool):
    """API engines by model spec, as `api_clients["gpt-4o-mini"]`, with the run's retries, call cache and budget."""

    def __getitem__(self, model: str | ModelSpec) -> CachedEngine:
        model = resolve_model(model) if isinstance(model, str) else model
        if model.language is None or not model.tags.remote:
            raise UsageError(f"{model.name} is behind no API; local weights are among the engines")
        return self._open(repr([model.resolved, model.language]), model)
