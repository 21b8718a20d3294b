"""Where a language model runs: on local weights, or behind a service."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tabgate.core.settings import declare
from tabgate.engines.api.engine import ApiEngine, Transport
from tabgate.engines.api.services import Endpoint
from tabgate.engines.cached import Progress
from tabgate.engines.calls import Engine, Price
from tabgate.engines.local import LocalModel
from tabgate.engines.transformers_engine import TransformersEngine
from tabgate.engines.vllm_engine import VllmEngine, vllm_can_run
from tabgate.errors import UsageError
from tabgate.models.backends import Backends
from tabgate.models.language.by_row import BY_ROW
from tabgate.models.language.options import VLLM_ARGUMENTS, ApiOptions, LocalOptions, Regime
from tabgate.models.language.protocols import Conversation
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.specs import ModelSpec, Provider, Tags

SECRETS = ("api_key", "key", "token", "hf_token")


class LanguageProvider(Provider):
    """Gives an `Engine`, which answers prompts. Its models get every protocol, the call cache and plans.

    Attributes:
        options: The options that a spec may set. Derive from `Regime` to add your own.
        needs_device: See `Tags`.
        remote: See `Tags`.
    """

    options: type[Regime] = Regime
    needs_device = False
    remote = False

    def engine(self, model: ModelSpec, backends: Backends) -> Engine:
        """A new engine. It is also made for a plan, so it should load its weights only when it is first asked."""
        raise NotImplementedError(f"{type(self).__name__} has no method engine")

    def read_options(self, options: Mapping[str, Any], where: str) -> Regime:
        return declare(self.options, options, where)

    def regime(self, options: Mapping[str, Any], where: str) -> Regime:
        for name in options:
            if name.lower() in SECRETS:
                raise UsageError(
                    f"{where}: a spec is written to results, so it takes no {name}; set it in the environment"
                )
        return self.read_options(options, where)

    def tags(self, model: ModelSpec) -> Tags:
        assert model.language
        return Tags(
            probabilities=model.language.logprobs,
            reads_text=True,
            needs_examples=False,
            needs_device=self.needs_device,
            remote=self.remote,
            samples=bool(model.language.temperature),
        )

    def predict(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        assert model.language
        conversation = Conversation(backends.engine_for(model), model.language, progress)
        return conversation.follow(problem.protocol or BY_ROW, problem)


class LocalWeights(LanguageProvider):
    """`hf:`, on vLLM where that can run, and else on transformers."""

    needs_device = True

    def read_options(self, options: Mapping[str, Any], where: str) -> Regime:
        # With engine=vllm, whatever is not ours is vLLM's. Without, it is more likely a slip of the pen.
        for_vllm = set(VLLM_ARGUMENTS)
        if options.get("engine") == "vllm":
            for_vllm = set(options) - set(LocalOptions.model_fields)
        ours = {name: value for name, value in options.items() if name not in for_vllm}
        arguments = {name: value for name, value in options.items() if name in for_vllm}
        return declare(LocalOptions, {"vllm_arguments": arguments} | ours, where)

    def engine(self, model: ModelSpec, backends: Backends) -> Engine:
        options = model.language
        assert isinstance(options, LocalOptions)
        weights = LocalModel(model.location, options.revision, options.max_model_len, backends.calls)
        gpu = backends.calls.context.gpu
        device = f"cuda:{gpu}" if gpu is not None and options.takes_any_gpu else options.device
        automatic = options.engine == "auto" and options.prefix_tree and vllm_can_run(device)
        if options.engine == "vllm" or options.vllm_arguments or automatic:
            return VllmEngine(weights, options.dtype, device, options.vllm_arguments)
        return TransformersEngine(weights, options.dtype, device, options.prefix_tree)


@dataclass(frozen=True)
class Service(LanguageProvider):
    """An API in OpenAI's format. One that `routes` passes a request on to one of several hosts."""

    routes: bool
    remote = True

    def read_options(self, options: Mapping[str, Any], where: str) -> Regime:
        if "provider" in options and not self.routes:
            raise UsageError(f"{where}: provider is an option of openrouter: models")
        return declare(ApiOptions, options, where)

    def engine(self, model: ModelSpec, backends: Backends) -> Engine:
        options = model.language
        assert isinstance(options, ApiOptions)
        routing = options.provider or {}
        if isinstance(routing, str):
            routing = {"only": [routing], "allow_fallbacks": False}
        endpoint = Endpoint(
            service=model.provider,
            model=model.location,
            base_url=options.base_url,
            api_key_env=options.api_key_env,
            mentions_thinking=options.thinking is not None,
            top_logprobs=options.top_logprobs,
            routing=routing,
            extra_body=options.extra_body,
        )
        transport = Transport(
            concurrency=max(1, options.concurrency // backends.calls.context.workers),
            retries=options.retries,
            timeout=options.timeout,
            price=None if options.price_in is None else Price(options.price_in, options.price_out or 0.0),
            context_limit=options.max_model_len,
        )
        return ApiEngine(endpoint, transport, backends.budget, backends.env_file)
