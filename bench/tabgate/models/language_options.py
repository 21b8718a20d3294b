"""The options of a language model's spec."""

import re
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from tabgate.core.addresses import is_http_address, refuse_secret_in
from tabgate.core.settings import Declaration, LastDay
from tabgate.engines.local.vllm_engine import PLACEMENT_ARGUMENTS

SHORT_REPLY, THINKING_REPLY = 32, 2048
TRAINING_OPTIONS = ("finetune", "epochs", "learning_rate", "batch_size")
VLLM_ARGUMENTS = frozenset(
    {
        "distributed_executor_backend",
        "enforce_eager",
        "gpu_memory_utilization",
        "max_num_batched_tokens",
        "max_num_seqs",
        "pipeline_parallel_size",
        "tensor_parallel_size",
    }
)
# Set by tabgate, since the scores depend on them.
VLLM_RESERVED = frozenset({"generation_config", "logprobs_mode", "model", "skip_tokenizer_init", "tokenizer"})
BODY_RESERVED = frozenset(
    {"logprobs", "max_completion_tokens", "max_tokens", "messages", "model", "n", "provider", "stream", "temperature"}
)


class Regime(Declaration):
    """How a model is asked, on any engine.

    For a regression, a number is generated in either regime.

    - `regime` (default: `nogen`): `nogen` scores the labels as the reply's first token, in one forward pass. `gen`
      generates a reply, reads its answer, and takes the score at the answer's token.
    - `temperature` (default: 0): For `gen`. Local scores are those before the temperature, and each reply is seeded by
      the case and its prompt. A service's samples are not seeded.
    - `thinking` (default: off): `True` needs `gen`. With `False`, a reply that holds reasoning is an error. Where it is
      not set, such a result is marked `reasoning` in every table.
    - `json_schema` (default: off): Asks for JSON in the system message: `True` for `{"class": "0 or 1"}`, or a form of
      your own. Needs `gen`.
    - `max_tokens` (default: 32, or 2,048 with thinking): For `gen`. It has to fit the context beside the prompt.
    - `cutoff` (default: none): The end of its training data, for the New family. It is no part of the name.
    - `max_model_len`: A limit on the context, in tokens.
    - `logprobs` (default: `True`): `False` judges a model by its answers alone, and implies `gen`. Its results say so,
      in `scores` and in a warning.
    """

    # Where a model runs is no part of its name, so one set of goldens serves every machine.
    UNNAMED: ClassVar[frozenset[str]] = frozenset({"cutoff", "max_model_len"})
    # These cannot change a reply at all, so they do not even tell stored results apart.
    TRANSPORT: ClassVar[frozenset[str]] = frozenset({"cutoff", "max_model_len"})

    regime: Literal["nogen", "gen"] = "nogen"
    temperature: float = Field(default=0.0, ge=0, le=2)
    thinking: bool | None = None
    json_schema: bool | str | dict[str, Any] = False
    max_tokens: int | None = Field(default=None, gt=0)
    logprobs: bool = True
    max_model_len: int | None = Field(default=None, gt=0)
    cutoff: LastDay | None = None

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"regime": "gen", **given} if given.get("logprobs") is False else given

    @model_validator(mode="after")
    def _needs_text(self) -> Self:
        needing = {"thinking": self.thinking, "json_schema": self.json_schema, "max_tokens": self.max_tokens}
        for name, used in (needing | {"logprobs=False": not self.logprobs}).items():
            if used and self.regime == "nogen":
                raise ValueError(f"{name} needs regime=gen, since regime=nogen reads only the reply's first token")
        return self

    @property
    def reply_tokens(self) -> int:
        return self.max_tokens or (THINKING_REPLY if self.thinking else SHORT_REPLY)

    @property
    def learns(self) -> bool:
        """Whether the model is trained on a case's examples."""
        return False

    @property
    def takes_any_gpu(self) -> bool:
        """Whether it runs on a single GPU, and lets the run choose which."""
        return False

    def changed(self) -> dict[str, Any]:
        """The options that are off their default and have an effect."""
        return self.model_dump(exclude_defaults=True, exclude={"temperature"} if self.regime == "nogen" else None)


class LocalOptions(Regime):
    """The options of local weights, beside those of any language model.

    Local weights need the `local` extra, or the `vllm` extra. A Hub model is downloaded with your `HF_TOKEN`, if you
    have one. No code from a checkpoint is run.

    - `engine` (default: `auto`): `vllm` or `transformers`. `auto` is vLLM where its GPU build is installed and can
      run.
    - `dtype` (default: `float32` on a CPU or MPS. On CUDA, `bfloat16`, or the checkpoint's under vLLM.): Of the body.
      The output head is always float32.
    - `revision` (default: the main branch): A branch, tag or commit on the Hub.
    - `device` (default: CUDA, else MPS, else CPU): `cpu`, `mps`, `cuda` or `cuda:N`. Under vLLM, `cuda:N` is the first
      of its GPUs.
    - `max_model_len` (default: the model's own): A lower limit on the context.
    - `prefix_tree` (default: `True`): `False` runs transformers with one plain forward pass for each prompt.

    Of these, only `dtype` and `revision` are part of the name. `adapter` names a PEFT adapter for this base, and
    `allow_unused` lets a checkpoint have tensors that are not used. `finetune`, `epochs`, `learning_rate` and
    `batch_size` are for fine-tuning.
    """

    UNNAMED = frozenset({"allow_unused", "cutoff", "engine", "device", "max_model_len", "prefix_tree"}) | VLLM_ARGUMENTS
    TRANSPORT = frozenset({"cutoff", "device", "max_model_len"}) | PLACEMENT_ARGUMENTS

    engine: Literal["auto", "transformers", "vllm"] = "auto"
    revision: str | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    prefix_tree: bool = True
    vllm_arguments: dict[str, Any] = Field(default_factory=dict)
    adapter: str | None = Field(default=None, min_length=1)
    allow_unused: bool = False
    finetune: Literal["lora", "ia3", "full"] | None = None
    epochs: int | None = Field(default=None, gt=0, le=10_000)
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    batch_size: int | None = Field(default=None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _as_much_as_fits(cls, given: dict[str, Any]) -> dict[str, Any]:
        """vLLM's own spelling of what is the default here."""
        return given | {"max_model_len": None} if given.get("max_model_len") == -1 else given

    @model_validator(mode="before")
    @classmethod
    def _in_small_letters(cls, given: dict[str, Any]) -> dict[str, Any]:
        kind = given.get("finetune")
        return given | {"finetune": kind.lower()} if isinstance(kind, str) else given

    @model_validator(mode="after")
    def _suits_training(self) -> Self:
        for name in TRAINING_OPTIONS[1:]:
            if getattr(self, name) and not self.finetune:
                raise ValueError(f"{name} needs finetune=lora, ia3 or full")
        for name in ("adapter", "thinking", "json_schema"):
            if getattr(self, name) and self.finetune:
                raise ValueError(f"finetune trains a base model on bare answers, so it cannot use {name}")
        return self

    @property
    def learns(self) -> bool:
        return self.finetune is not None

    @model_validator(mode="after")
    def _suits_engine(self) -> Self:
        if self.vllm_arguments and (self.engine == "transformers" or not self.prefix_tree):
            raise ValueError(f"{next(iter(self.vllm_arguments))} is an argument of vLLM; remove it, or set engine=vllm")
        if self.engine == "vllm" and not self.prefix_tree:
            raise ValueError("prefix_tree is an option of the transformers engine")
        reserved = VLLM_RESERVED & set(self.vllm_arguments)
        if reserved:
            raise ValueError(f"tabgate sets vLLM's {min(reserved)} itself")
        return self

    @property
    def takes_any_gpu(self) -> bool:
        sizes = (self.vllm_arguments.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "pipeline", "data"))
        return self.device in ("auto", "cuda") and all(size == 1 for size in sizes)

    def changed(self) -> dict[str, Any]:
        options = super().changed()
        if options.get("thinking") is False:
            del options["thinking"]
        return {name: value for name, value in options.items() if name != "vllm_arguments"} | self.vllm_arguments


class ApiOptions(Regime):
    """The options of a model behind an API, beside those of any language model.

    - `base_url`: The address of a server of your own. It takes no password or query, since it is written to results.
    - `api_key_env`: The variable that holds that server's key.

    - `concurrency` (default: 16): Requests in flight. Workers divide it between them, with at least one each.
    - `retries`, `timeout` (default: 6, 120): For each request. The timeout is in seconds, and is for the whole request.
      A reply may have 100 MB.
    - `price_in`, `price_out`: US dollars for a million tokens.
    - `price_cached`: Likewise, for prompt tokens that the service has cached.
    - `batch`: Use OpenAI's Batch API, at half those prices.
    - `max_model_len`: The context length, so that `--bench-plan` can find overflows.
    - `top_logprobs` (default: 20): How many of the likeliest tokens to ask for.
    - `provider`: On OpenRouter: the one provider to use, or a routing dictionary such as `{'quantizations': ['bf16']}`.
    - `extra_body`: Further fields of the request, such as `{'top_p': 0.9}`.

    `thinking` is sent only if the spec sets it, as OpenRouter's `reasoning`, OpenAI's `reasoning_effort`, or another
    server's `chat_template_kwargs` and `reasoning_effort`. Another server is also sent neutral sampling settings, so
    that it does not apply those of the checkpoint; `extra_body` overrides them. OpenRouter is told to use only
    providers that honour every parameter, and never to shorten a prompt.

    OpenRouter's key is `OPENROUTER_API_KEY` or `OPENROUTER_KEY`, and OpenAI's `OPENAI_API_KEY`. `OPENAI_BASE_URL` is
    not followed: while it is set, an `openai:` model needs a `base_url`.
    """

    PRICES: ClassVar[frozenset[str]] = frozenset({"price_cached", "price_in", "price_out"})
    TRANSPORT = (
        frozenset({"api_key_env", "batch", "concurrency", "cutoff", "max_model_len", "retries", "timeout"}) | PRICES
    )
    UNNAMED = TRANSPORT | {"base_url"}

    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int = Field(default=16, gt=0, le=512)
    retries: int = Field(default=6, ge=0, le=100)
    timeout: float = Field(default=120.0, gt=0)
    price_in: float | None = Field(default=None, ge=0)
    price_out: float | None = Field(default=None, ge=0)
    price_cached: float | None = Field(default=None, ge=0)
    batch: bool = False
    top_logprobs: int = Field(default=20, gt=0)
    provider: str | dict[str, Any] | None = None
    extra_body: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        if self.base_url:
            if not is_http_address(self.base_url):
                raise ValueError("base_url must look like http://127.0.0.1:8000/v1")
            refuse_secret_in(self.base_url, "base_url")
        if self.api_key_env and not re.fullmatch("[A-Z_][A-Z0-9_]*", self.api_key_env):
            raise ValueError("api_key_env takes the name of a variable, such as MY_KEY, and not the key")
        if (self.price_in is None) != (self.price_out is None):
            raise ValueError("price_in and price_out have to be given together")
        if self.price_cached is not None and self.price_in is None:
            raise ValueError("price_cached needs price_in and price_out")
        if self.batch and not self.price_in:
            raise ValueError("batch=True needs price_in and price_out, as they are without the discount")
        reserved = BODY_RESERVED & set(self.extra_body)
        if reserved:
            raise ValueError(f"extra_body cannot set {min(reserved)}")
        return self
