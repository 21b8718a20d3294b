"""The engines of one run, made on first use."""

from pathlib import Path
from typing import Any

from tabgate.core.context import RunContext
from tabgate.core.settings import Settings
from tabgate.engines.api.budget import Budget
from tabgate.engines.api.engine import ApiEngine, Transport
from tabgate.engines.api.services import Endpoint
from tabgate.engines.cache import CallCache
from tabgate.engines.cached import CachedEngine
from tabgate.engines.calls import Engine, Price
from tabgate.engines.local import LocalModel
from tabgate.engines.transformers_engine import TransformersEngine
from tabgate.engines.vllm_engine import VllmEngine, vllm_can_run
from tabgate.errors import UsageError
from tabgate.models.estimators.predicting import Fits
from tabgate.models.language.options import ApiOptions, LocalOptions, Regime
from tabgate.models.specs import ModelSpec, resolve_model


class Engines:
    """Local engines by model spec. Asking for one frees the weights of the one before.

    >>> engines["smollm2-135m"].score([Prompt("", "Is 7 odd? Answer 1 for yes, 0 for no.")], ["0", "1"])
    """

    def __init__(self, calls: CallCache) -> None:
        self._calls = calls
        self._engines: dict[str, CachedEngine] = {}

    def __getitem__(self, model: str | ModelSpec) -> CachedEngine:
        spec = resolve_model(model) if isinstance(model, str) else model
        if not isinstance(options := spec.language, LocalOptions):
            raise UsageError(f"{spec.name} has no local weights; an API model is among the api_clients")
        # The regime is part of each request, so all regimes share one copy of the weights.
        key = repr([spec.location, options.max_model_len, options.model_dump(exclude=set(Regime.model_fields))])
        for other, cached in self._engines.items():
            if other != key:
                cached.engine.close()
        if key not in self._engines:
            self._engines[key] = CachedEngine(
                self._open(spec.location, options), self._calls, False, options.max_model_len
            )
        return self._engines[key]

    def close(self) -> None:
        for cached in self._engines.values():
            cached.engine.close()

    def _open(self, source: str, options: LocalOptions) -> Engine:
        model = LocalModel(source, options.revision, options.max_model_len, self._calls)
        gpu = self._calls.context.gpu
        device = f"cuda:{gpu}" if gpu is not None and options.takes_any_gpu else options.device
        automatic = options.engine == "auto" and options.prefix_tree and vllm_can_run(device)
        if options.engine == "vllm" or options.vllm_arguments or automatic:
            return VllmEngine(model, options.dtype, device, options.vllm_arguments)
        return TransformersEngine(model, options.dtype, device, options.prefix_tree)


class ApiClients:
    """API engines by model spec, with the run's retries, call cache and budget.

    >>> api_clients["gpt-4o-mini"].generate([Prompt("", "Name a colour.")])[0].text
    """

    def __init__(self, calls: CallCache, env_file: Path) -> None:
        self.budget = Budget(calls.locks, calls.context)
        self._calls = calls
        self._env_file = env_file
        self._engines: dict[tuple[str, str], CachedEngine] = {}

    def __getitem__(self, model: str | ModelSpec) -> CachedEngine:
        spec = resolve_model(model) if isinstance(model, str) else model
        if not isinstance(options := spec.language, ApiOptions):
            raise UsageError(f"{spec.name} is behind no API; local weights are among the engines")
        key = (spec.resolved, repr(options))
        if key not in self._engines:
            self._engines[key] = CachedEngine(self._open(spec, options), self._calls, remote=True)
        return self._engines[key]

    def close(self) -> None:
        for cached in self._engines.values():
            cached.engine.close()

    def _open(self, spec: ModelSpec, options: ApiOptions) -> Engine:
        named = options.provider
        routing: dict[str, Any] = {"only": [named], "allow_fallbacks": False} if isinstance(named, str) else named or {}
        endpoint = Endpoint(
            service=spec.provider,
            model=spec.location,
            base_url=options.base_url,
            api_key_env=options.api_key_env,
            mentions_thinking=options.thinking is not None,
            top_logprobs=options.top_logprobs,
            routing=routing,
            extra_body=options.extra_body,
        )
        price = None if options.price_in is None else Price(options.price_in, options.price_out or 0.0)
        concurrency = max(1, options.concurrency // self._calls.context.workers)
        transport = Transport(concurrency, options.retries, options.timeout, price, options.max_model_len)
        return ApiEngine(endpoint, transport, self.budget, self._env_file)


class Backends:
    """All that answers for models: the call cache, and the engines and fitted estimators behind it."""

    def __init__(self, settings: Settings, context: RunContext) -> None:
        self.calls = CallCache(settings.cache_dir, context)
        self.engines = Engines(self.calls)
        self.api_clients = ApiClients(self.calls, settings.root / ".env")
        self.fits: Fits = {}

    def engine_for(self, model: ModelSpec) -> CachedEngine:
        return (self.engines if model.provider == "hf" else self.api_clients)[model]

    def close(self) -> None:
        self.engines.close()
        self.api_clients.close()
        self.calls.close()
