"""The providers of language models: local weights (`hf:`), and APIs (`openai:`, `openrouter:`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tabgate.core.settings import validate_declaration
from tabgate.data.splits.training_overlap import TrainedRows, unknown_training_rows_error
from tabgate.engines.api.batch_engine import BatchEngine
from tabgate.engines.api.endpoints import Endpoint
from tabgate.engines.api.engine import ApiEngine, Transport
from tabgate.engines.cache.cached_engine import CachedEngine
from tabgate.engines.finetune.weights_cache import FineTuningJob
from tabgate.engines.interface import Engine, GivesNoLogprobs, Price
from tabgate.engines.local.checkpoints import Checkpoint
from tabgate.engines.local.model import LocalEngine, LocalModel
from tabgate.engines.local.transformers_engine import TransformersEngine
from tabgate.engines.local.vllm_engine import VllmEngine, vllm_is_default, vllm_obstacle
from tabgate.engines.progress import Progress
from tabgate.errors import ModelError, UsageError
from tabgate.models.backends import Backends, Provider
from tabgate.models.language import finetuning
from tabgate.models.language.classification_heads import match_head
from tabgate.models.language.protocols import Conversation, ProblemWithProtocol
from tabgate.models.language.row_protocol import ROW_PROTOCOL
from tabgate.models.language.without_logprobs import NO_LOGPROBS, STATED_INSTEAD, can_state_instead
from tabgate.models.language_options import VLLM_ARGUMENTS, ApiOptions, LocalOptions, Regime
from tabgate.models.predictions import STATED, Predictions, Problem
from tabgate.models.specs import ModelSpec, Tags
from tabgate.prompts.templates import DEFAULT, FIRST_DEFAULT

SECRETS = ("api_key", "key", "token", "hf_token")


@dataclass(frozen=True)
class PreparedModel:
    """The engine that will answer, and the problem as it is put to it. Before any `training`, it is the base model."""

    engine: CachedEngine
    problem: Problem
    warnings: Mapping[str, str] = field(default_factory=dict)
    training: FineTuningJob | None = None

    def stating(self) -> "PreparedModel":
        """Return a copy that asks the model to state its probabilities."""
        warnings = {**self.warnings, NO_LOGPROBS: STATED_INSTEAD}
        return replace(self, problem=replace(self.problem, scoring=STATED), warnings=warnings)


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
        """Return a new engine. A plan makes one too, so it should load its weights only when first asked."""
        raise NotImplementedError(f"{type(self).__name__} has no method engine")

    def read_options(self, options: Mapping[str, Any], where: str) -> Regime:
        return validate_declaration(self.options, options, where)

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
            learns=model.language.learns,
        )

    def predict(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        prepared = self.prepare(model, problem, backends)
        try:
            return _ask(model, prepared, progress)
        except GivesNoLogprobs:
            if not can_state_instead(model, prepared.problem):
                raise
        predictions = _ask(model, prepared.stating(), progress)
        # Only now, since a service that refuses this request too had another reason.
        prepared.engine.remember_no_logprobs()
        return predictions

    def prepare(self, model: ModelSpec, problem: Problem, backends: Backends) -> PreparedModel:
        """Return the engine and the problem to ask it. Plans and `tabgate show` call this too, so it never trains."""
        engine = backends.engine_for(model)
        problem = replace(problem, takes_answer_start=engine.engine.takes_answer_start)
        if engine.gives_no_logprobs and can_state_instead(model, problem):
            return PreparedModel(engine, problem).stating()
        outputs = engine.engine.head_labels
        if not outputs:
            return PreparedModel(engine, problem)
        labels, warnings = match_head(model.name, outputs, problem)
        return PreparedModel(engine, replace(problem, head_labels=labels), warnings)


def _ask(model: ModelSpec, prepared: PreparedModel, progress: Progress) -> Predictions:
    assert model.language
    problem = prepared.problem
    protocol = problem.protocol if isinstance(problem, ProblemWithProtocol) else None
    predictions = Conversation(prepared.engine, model.language, progress).follow(protocol or ROW_PROTOCOL, problem)
    return replace(predictions, warnings={**prepared.warnings, **predictions.warnings})


class LocalProvider(LanguageProvider):
    """The provider `hf:`. It uses vLLM if that has a GPU, and otherwise transformers."""

    needs_device = True

    def read_options(self, options: Mapping[str, Any], where: str) -> Regime:
        # With engine=vllm, unknown options are passed to vLLM. Without it, they are probably typing errors.
        for_vllm = set(VLLM_ARGUMENTS)
        if options.get("engine") == "vllm":
            for_vllm = set(options) - set(LocalOptions.model_fields)
        ours = {name: value for name, value in options.items() if name not in for_vllm}
        arguments = {name: value for name, value in options.items() if name in for_vllm}
        return validate_declaration(LocalOptions, {"vllm_arguments": arguments} | ours, where)

    def engine(self, model: ModelSpec, backends: Backends) -> Engine:
        options = model.language
        assert isinstance(options, LocalOptions)
        weights = LocalModel(
            model.location,
            revision=options.revision,
            max_model_len=options.max_model_len,
            cache=backends.calls,
            adapter=options.adapter,
            allow_unused=options.allow_unused,
        )
        device = _device(options, backends)
        may_choose = options.engine == "auto" and options.prefix_tree
        automatic = may_choose and vllm_is_default(device) and not vllm_obstacle(weights, options.dtype, on_gpu=True)
        if options.engine == "vllm" or options.vllm_arguments or automatic:
            return VllmEngine(weights, options.dtype, device, options.vllm_arguments)
        return TransformersEngine(weights, options.dtype, device, options.prefix_tree)

    def prepare(self, model: ModelSpec, problem: Problem, backends: Backends) -> PreparedModel:
        options = model.language
        assert isinstance(options, LocalOptions)
        if not options.learns:
            return _with_its_own_prompt(super().prepare(model, problem, backends))
        if not len(problem.examples):
            prepared = super().prepare(finetuning.base_model_spec(model), problem, backends)
            return replace(prepared, warnings={"note finetune": finetuning.ZERO_SHOT_NOTE})
        training = self.training(model, problem, backends)
        trained = training.stored()
        if trained:
            engine = backends.engines.temporary(finetuning.trained_model_spec(model, trained))
        else:
            engine = backends.engines[finetuning.base_model_spec(model)]
        problem = replace(problem, takes_answer_start=engine.engine.takes_answer_start)
        return PreparedModel(engine, finetuning.without_examples(problem), training=training)

    def training(self, model: ModelSpec, problem: Problem, backends: Backends) -> FineTuningJob:
        options = model.language
        assert isinstance(options, LocalOptions)
        base = backends.engines.unloaded(finetuning.base_model_spec(model)).engine
        assert isinstance(base, LocalEngine)
        device = TransformersEngine(base.model, device=_device(options, backends)).device
        problem = replace(problem, takes_answer_start=base.takes_answer_start)
        return finetuning.finetuning_job(problem, options, base.model, device, backends.calls)

    def predict(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        base = backends.engines.unloaded(finetuning.base_model_spec(model) if model.tags.learns else model).engine
        if isinstance(base, LocalEngine):
            _check_training_overlap(model.name, base.model, problem)
        if not (model.tags.learns and len(problem.examples)):
            return super().predict(model, problem, backends, progress)
        training = self.training(model, problem, backends)
        if not training.stored():
            # Training needs the memory.
            backends.engines.close()
        trained = training.weights(progress)
        return finetuning.with_training_details(super().predict(model, problem, backends, progress), training, trained)


def _with_its_own_prompt(prepared: PreparedModel) -> PreparedModel:
    """Ask weights that were trained on the first default prompt with that one."""
    engine = prepared.engine.engine
    if prepared.problem.template != DEFAULT or not isinstance(engine, LocalEngine):
        return prepared
    trained = TrainedRows.read(_own_files(engine.model).folder)
    if not trained or trained.template not in ("", FIRST_DEFAULT):
        return prepared
    note = {"note first prompt": f"it is asked with the template {FIRST_DEFAULT}, which its weights were exported with"}
    return PreparedModel(
        prepared.engine, replace(prepared.problem, template=FIRST_DEFAULT), {**prepared.warnings, **note}
    )


def _own_files(weights: LocalModel) -> Checkpoint:
    return weights.adapter.files if weights.adapter else weights.checkpoint


def _check_training_overlap(name: str, weights: LocalModel, problem: Problem) -> None:
    """Refuse test rows that these weights may have been trained on. For a base model on the Hub, that is unknown."""
    source = problem.source
    own = _own_files(weights)
    if source.cells is None:
        return
    trained = TrainedRows.read(own.folder)
    if trained:
        test = source.cells.loc[source.cells.index.intersection(problem.test.index)]
        seen = trained.count_overlap(source.fingerprint, test, source.is_held_out)
        if seen:
            raise ModelError(
                f"the model {name} was trained on {seen:,} of these {len(test):,} test rows; "
                "declare a test_file with rows that it has not seen"
            )
    elif not source.is_held_out and (weights.adapter or weights.head_labels or (source.is_own and not own.commit)):
        raise unknown_training_rows_error(name, source.dataset)


def _device(options: LocalOptions, backends: Backends) -> str:
    gpu = backends.calls.context.gpu
    return f"cuda:{gpu}" if gpu is not None and options.takes_any_gpu else options.device


@dataclass(frozen=True)
class ApiProvider(LanguageProvider):
    """An API in OpenAI's format. With `routes`, it forwards requests to other hosts, as OpenRouter does."""

    routes: bool
    remote = True

    def read_options(self, options: Mapping[str, Any], where: str) -> Regime:
        if "provider" in options and not self.routes:
            raise UsageError(f"{where}: provider is an option of openrouter: models")
        if options.get("batch") and self.routes:
            raise UsageError(f"{where}: batch is an option of openai: models")
        return validate_declaration(ApiOptions, options, where)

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
            concurrency=backends.calls.context.share_of(options.concurrency),
            retries=options.retries,
            timeout=options.timeout,
            price=None if options.price_in is None else Price(options.price_in, options.price_out or 0.0),
            context_limit=options.max_model_len,
            cached_price=options.price_cached,
        )
        if options.batch:
            return BatchEngine(endpoint, transport, backends.budget, backends.env_file, backends.calls)
        return ApiEngine(endpoint, transport, backends.budget, backends.env_file)
