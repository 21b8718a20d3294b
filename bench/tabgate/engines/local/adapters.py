"""PEFT adapters, such as LoRA: their files, their identity and their base model. Only `shapes` needs torch.

An adapter is a folder or a Hub repository with `adapter_config.json`. A tokenizer beside it overrides the base's.
Provenance and cache keys hold the digest of each, so a failed gate says which of the two changed.

It is an error if any of an adapter's tensors is missing or would go unused, or if it changes no score on a trial text.

- transformers: LoRA, DoRA, (IA)³ and others that sit in the layers keep the fast path. In float32 they are merged into
  the weights. In 16 bits they are not, since that would round most of a small update away. Prompt tuning and its kind
  run one prompt at a time.
- vLLM: Plain LoRA, through vLLM's own support. For anything more, `engine=auto` takes transformers.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tabgate.core.hashing import short_digest
from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.local.checkpoints import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    CONFIG,
    SMALL_FILES,
    Checkpoint,
    installed_version,
    open_checkpoint,
)
from tabgate.errors import ModelUnavailable

BASE_NAME = "base_model_name_or_path"
# These settings only record where an adapter came from, so they are left out of its identity.
ORIGIN_SETTINGS = (BASE_NAME, "revision", "peft_version", "inference_mode", "auto_mapping")
# With any of these, an adapter is more than a pair of matrices on some layers. vLLM refuses or ignores them.
BEYOND_PLAIN_LORA = (
    "alora_invocation_tokens",
    "alpha_pattern",
    "layer_replication",
    "lora_bias",
    "modules_to_save",
    "rank_pattern",
    "target_parameters",
    "trainable_token_indices",
    "use_dora",
)
EMBEDDINGS = ("embed_tokens", "wte", "embed_in", "word_embeddings", "shared", "lm_head")
CLASSIFICATION_TASK = "SEQ_CLS"
NO_EFFECT_MESSAGE = "changes no score, so it is untrained, or none of its layers is used"


@dataclass(frozen=True)
class Adapter:
    files: Checkpoint

    def __str__(self) -> str:
        return f"the adapter {self.files.source}"

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.files.read(ADAPTER_CONFIG)

    @cached_property
    def weights(self) -> Path:
        folder = self.files.download_weights(ADAPTER_WEIGHTS)
        for name in ADAPTER_WEIGHTS:
            if (folder / name).is_file():
                return folder / name
        raise ModelUnavailable(f"{self} has no {ADAPTER_WEIGHTS[0]}")

    @cached_property
    def identity(self) -> dict[str, str]:
        """A digest of its content, including any tokenizer or configuration beside it. Its path plays no part."""
        version = installed_version("peft", "finetune", needed_by=str(self))
        settings = {name: value for name, value in self.settings.items() if name not in ORIGIN_SETTINGS}
        if isinstance(settings.get("target_modules"), list):
            settings["target_modules"] = sorted(settings["target_modules"])
        small = {path for pattern in SMALL_FILES for path in self.files.folder.glob(pattern)}
        files = [self.weights, *(path for path in small if path.name not in (ADAPTER_CONFIG, "trainer_state.json"))]
        digests = {path.name: self.files.digest_of(path) for path in files}
        return {"adapter": f"sha256:{short_digest([settings, digests])}", "peft": version}

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each of its tensors, by the tensor's name in the base model."""
        import peft

        tensors = peft.load_peft_weights(str(self.weights.parent), device="cpu")
        return {name.removeprefix("base_model.model."): tuple(tensor.shape) for name, tensor in tensors.items()}

    @property
    def vocabulary(self) -> int:
        """The size of its own embedding table, if training added tokens. Otherwise 0."""
        whole = {name.replace(".base_layer", "").removesuffix(".weight"): shape for name, shape in self.shapes.items()}
        return max((shape[0] for name, shape in whole.items() if name.split(".")[-1] in EMBEDDINGS), default=0)

    @property
    def classifies(self) -> bool:
        return self.settings.get("task_type") == CLASSIFICATION_TASK

    @property
    def beyond_plain_lora(self) -> str:
        """The first feature of this adapter that vLLM does not support, or an empty string."""
        if self.settings.get("peft_type") != "LORA":
            return f"the type {self.settings.get('peft_type')}"
        used = [name for name in BEYOND_PLAIN_LORA if self.settings.get(name)]
        if self.settings.get("bias", "none") != "none":
            used.append("bias")
        # Other starting points, such as PiSSA's, change the base's weights too.
        if self.settings.get("init_lora_weights", True) not in (True, False, "gaussian"):
            used.append("init_lora_weights")
        targets = self.settings.get("target_modules") or ()
        used += [name for name in EMBEDDINGS if name in targets]
        return used[0] if used else ""


def base_and_adapter(
    source: str, revision: str | None, adapter: str | None, cache: CallCache
) -> tuple[Checkpoint, Adapter | None]:
    """Open the base model and any adapter. `source` may hold either or both, and `adapter` names one to add."""
    checkpoint = open_checkpoint(source, revision, cache)
    if adapter:
        if checkpoint.has_adapter:
            raise ModelUnavailable(f"{source} has an adapter of its own, so it takes no second one")
        files = open_checkpoint(adapter, None, cache)
        if not files.has_adapter:
            raise ModelUnavailable(f"{adapter} is not an adapter: it has no {ADAPTER_CONFIG}")
        return checkpoint, Adapter(files)
    if not checkpoint.has_adapter:
        return checkpoint, None
    own = Adapter(checkpoint)
    return (checkpoint if checkpoint.has_model else _base_of(own, cache)), own


def _base_of(adapter: Adapter, cache: CallCache) -> Checkpoint:
    advice = f"name its base as hf:BASE,adapter={adapter.files.source}"
    name = adapter.settings.get(BASE_NAME)
    if not name:
        raise ModelUnavailable(f"{adapter} names no base model; {advice}")
    try:
        base = open_checkpoint(str(name), adapter.settings.get("revision"), cache)
    except ModelUnavailable as error:
        raise ModelUnavailable(f"{adapter} needs the base model {name}, but {error}; or {advice}") from None
    if base.has_adapter:
        raise ModelUnavailable(f"{adapter} needs the base model {name}, which is an adapter too; merge that one first")
    return base


def config_with_labels(base: Checkpoint, adapter: Adapter | None) -> dict[str, Any]:
    """Return the config that names a classification head's labels: the adapter's if it has one, else the base's."""
    own = adapter.files.read(CONFIG) if adapter and adapter.classifies else {}
    return own or base.read(CONFIG)
