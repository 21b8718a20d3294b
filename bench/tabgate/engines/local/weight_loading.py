"""Loads a transformers model and its adapter, and checks that no tensor is missing or unused.

These checkpoints are refused:

- One that lacks tensors, since they would be filled with random numbers.
- One with tensors that its architecture does not use, since they may be what was trained. `allow_unused=True` runs it
  without them, as suits a value head.
- A masked language model, a bare encoder, or a head for tokens or several labels. These neither continue a text nor
  give it one class.
- A GGUF file. Serve it, and name it as an API model.
- One whose tokenizer is missing, or gives tokens that the model lacks.
"""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from tabgate.engines.local.adapters import NO_EFFECT_MESSAGE, Adapter
from tabgate.engines.local.model import CAUSAL, CLASSIFIER, SEQ2SEQ, LocalModel
from tabgate.errors import ModelUnavailable

LOADERS = {
    CAUSAL: "AutoModelForCausalLM",
    SEQ2SEQ: "AutoModelForSeq2SeqLM",
    CLASSIFIER: "AutoModelForSequenceClassification",
}
TRIAL_TEXT = "Row 1: age 42, income 3,500. The answer is"


def load_model(source: LocalModel, dtype: str, attention: str | None = None) -> Any:
    """Load the model on the CPU in eval mode. It stays wrapped by peft only if its adapter needs the wrapper."""
    adapter = source.adapter
    # The default kernel would leave out a soft cap on the attention scores.
    plain = "eager" if getattr(source.config, "attn_logit_softcapping", None) else None
    with source.base_folder() as folder, _without_load_report():
        model, loading = _loader(source).from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            attn_implementation=plain if adapter else attention or plain,
            output_loading_info=True,
            **({"num_labels": len(source.head_labels)} if adapter and adapter.classifies else {}),
        )
    _check_base(source, model, loading["missing_keys"], loading["unexpected_keys"])
    if adapter:
        model = _with_adapter(source, model, adapter)
        if attention and not is_peft_model(model):
            model.set_attn_implementation(attention)
    return model.eval().requires_grad_(False)


def _loader(source: LocalModel) -> Any:
    """Return the Auto class for the model. Some, such as Mistral 3, are listed only as image-text models."""
    kind = type(source.config)
    only_with_images = (
        kind in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        and kind not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    )
    if source.kind == CAUSAL and only_with_images:
        return transformers.AutoModelForImageTextToText
    return getattr(transformers, LOADERS[source.kind])


def is_peft_model(model: Any) -> bool:
    return type(model).__module__.startswith("peft")


def unwrap_peft(model: Any) -> Any:
    """Return the transformers model inside any peft wrapper."""
    return model.get_base_model() if is_peft_model(model) else model


def check_adapter_fits(source: LocalModel) -> None:
    """Check the adapter against a base on the meta device, for an engine that loads the weights itself."""
    assert source.adapter
    with torch.device("meta"):
        model = _loader(source).from_config(source.config)
    _attach(model, source.adapter)


@contextmanager
def _without_load_report() -> Iterator[None]:
    """Silence transformers' load report. It would repeat our error, or call an adapter's tensor missing."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)


def _check_base(source: LocalModel, model: Any, missing: Collection[str], unused: Collection[str]) -> None:
    adapter = source.adapter
    if adapter and adapter.classifies:
        # Its head takes the place of the one that the base was trained with.
        missing = set(missing) - set(adapter.shapes)
        body = f"{model.base_model_prefix}."
        unused = [name for name in unused if name.startswith(body) and ".pooler." not in name]
    if missing:
        raise ModelUnavailable(f"it lacks {len(missing)} of the model's tensors, such as {min(missing)}")
    if unused and not source.allow_unused:
        raise ModelUnavailable(
            f"{len(unused)} of its tensors would go unused, such as {min(unused)}; allow_unused=True ignores them"
        )


def _with_adapter(source: LocalModel, model: Any, adapter: Adapter) -> Any:
    if adapter.vocabulary > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(adapter.vocabulary, mean_resizing=False)
    trial = torch.tensor([[*source.tokenizer(TRIAL_TEXT)["input_ids"]]])
    trial = torch.cat([trial, torch.tensor([adapter.settings.get("alora_invocation_tokens") or []]).long()], dim=1)
    before = _trial_logits(source, model, trial)
    wrapped = _attach(model, adapter)
    if torch.allclose(_trial_logits(source, wrapped, trial), before, rtol=0, atol=1e-6):
        raise ModelUnavailable(f"{adapter} {NO_EFFECT_MESSAGE}")
    settings = wrapped.active_peft_config
    if settings.is_prompt_learning or settings.is_adaption_prompt or adapter.settings.get("alora_invocation_tokens"):
        return wrapped
    model = wrapped.get_base_model()
    # In 16 bits, most of a small update would be rounded away.
    if model.dtype == torch.float32:
        _merge(model)
    return model


def _attach(model: Any, adapter: Adapter) -> Any:
    import peft

    folder = str(adapter.weights.parent)
    try:
        # peft fills each layer with random numbers first, which would move the caller's own generator on.
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.simplefilter("ignore")
            wrapped = peft.get_peft_model(model, peft.PeftConfig.from_pretrained(folder))
            loading = wrapped.load_adapter(folder, wrapped.active_adapter, torch_device="cpu")
    except (ValueError, RuntimeError, KeyError) as error:
        reason = " ".join(str(error).split("\n")[:2]).replace("\t", "")[:300]
        raise ModelUnavailable(f"{adapter} does not fit this base: {reason}") from None
    unused, missing = loading.unexpected_keys, loading.missing_keys
    if unused:
        raise ModelUnavailable(f"{len(unused)} tensors of {adapter} would go unused, such as {min(unused)}")
    if missing:
        raise ModelUnavailable(f"{adapter} lacks {len(missing)} of its tensors, such as {min(missing)}")
    return wrapped


def _trial_logits(source: LocalModel, model: Any, ids: torch.Tensor) -> torch.Tensor:
    decoder = {"decoder_input_ids": ids[:, :2]} if source.kind == SEQ2SEQ else {}
    with torch.no_grad():
        logits: torch.Tensor = model.eval()(input_ids=ids, **decoder).logits
    return logits[0, -1] if logits.ndim == 3 else logits[0]


def _merge(model: Any) -> None:
    """Merge the adapter into the linear layers. Skip the embeddings and the head, which may share weights."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    for name, layer in list(model.named_modules()):
        if isinstance(layer, BaseTunerLayer) and layer not in ends and type(layer.get_base_layer()) is torch.nn.Linear:
            layer.merge()
            model.set_submodule(name, layer.get_base_layer())
