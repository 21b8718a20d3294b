"""The training loop: fine-tunes a copy of the base model on each prompt's answer, and saves the result.

- `finetune=lora` trains updates of rank 8, with alpha 16, on all linear layers: 4 epochs at a rate of 0.001.
- `finetune=ia3` trains vectors that scale the keys, the values and the feed-forward hidden layer: 8 epochs at 0.02.
- `finetune=full` trains every weight: 4 epochs at 0.0001.

A batch has 4 examples. `epochs`, `learning_rate` and `batch_size` are options, as in `finetune=lora,epochs=10`. Their
defaults were chosen on SmolLM2-135M, and a larger model may want a lower rate. The optimiser is AdamW, with no weight
decay and no dropout. The rate rises for 6% of the steps and then falls to zero, and the gradient is clipped at 1. On
CUDA, an adapter's base is in bfloat16 unless `dtype` is `float32`.

Each example is asked about as a test row would be, with the case's template and serializer. The loss is on the tokens
of its answer alone. A reply that is generated, as in a regression, or length-normalised, has its end token too. The
case's seed decides the starting point and the order. At 0 shots the model is its base, and the summary says so.

Methods such as `calibrate` work on the trained model. Those that pick examples, such as `nearest`, are collapsed. Only
the protocol `row` is trained for, and neither an adapter nor a classification head is trained further. With
`engine=auto`, the trained model runs on transformers, since vLLM would restart for each case.
"""

import inspect
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tabgate.engines.finetune.hyperparameters import FULL, IA3, Hyperparameters, TrainingExample
from tabgate.engines.local.encoder_models import decoder_start_token, split_at_decoder
from tabgate.engines.local.forward_pass import SelectiveMlp, supports_prefix_tree
from tabgate.engines.local.model import SEQ2SEQ, LocalModel
from tabgate.engines.local.prefix_tree import common_prefix_length
from tabgate.engines.local.weight_loading import load_model, unwrap_peft
from tabgate.engines.progress import Progress
from tabgate.errors import ModelError

RANK, ALPHA = 8, 16
WARM_UP, MAX_GRADIENT_NORM = 0.06, 1.0
# A batch with more is run in parts, whose gradients are added up.
TOKENS_PER_PASS = 4096
IGNORE_INDEX = -100
UNIT = "training steps"


def train(
    source: LocalModel,
    examples: Sequence[TrainingExample],
    recipe: Hyperparameters,
    device: str,
    folder: Path,
    progress: Progress,
) -> list[float]:
    """Train, and write an adapter or a whole checkpoint to `folder`. Return each epoch's mean loss per answer token."""
    # The caller's own random numbers go on as if nothing had happened.
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(recipe.seed)
        with source.loading():
            model = _trainable(source, recipe).to(device)
        losses = _fit(model, source, examples, recipe, progress)
    if recipe.kind == FULL:
        with source.loading():
            model.save_pretrained(folder)
        source.tokenizer.save_pretrained(folder)
    else:
        model.save_pretrained(folder, save_embedding_layers=False)
        # An empty form for a model card.
        (folder / "README.md").unlink(missing_ok=True)
    return losses


def _trainable(source: LocalModel, recipe: Hyperparameters) -> Any:
    """Load the model for training. Dropout stays off, so the seed decides only the initial weights and the order."""
    model = load_model(source, recipe.dtype)
    if recipe.kind == FULL:
        return model.requires_grad_(True)
    import peft

    from tabgate.engines.finetune.fused_lora import fuse_layers

    task = "SEQ_2_SEQ_LM" if source.kind == SEQ2SEQ else "CAUSAL_LM"
    settings: Any = peft.LoraConfig(task_type=task, r=RANK, lora_alpha=ALPHA, target_modules="all-linear")
    if recipe.kind == IA3:
        settings = peft.IA3Config(task_type=task, **_layers_for_ia3(model))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")
        model = peft.get_peft_model(model, settings).eval()
    fuse_layers(model)
    return model


def _layers_for_ia3(model: Any) -> dict[str, list[str]]:
    """Name the key, value and feed-forward layers. For other architectures, peft's defaults apply."""
    names = {name.rpartition(".")[2] for name, _ in model.named_modules()}
    for key, value, hidden in (("k_proj", "v_proj", "down_proj"), ("k", "v", "wo")):
        if {key, value, hidden} <= names:
            return {"target_modules": [key, value, hidden], "feedforward_modules": [hidden]}
    return {}


def _fit(
    model: Any, source: LocalModel, examples: Sequence[TrainingExample], recipe: Hyperparameters, progress: Progress
) -> list[float]:
    weights = [each for each in model.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=recipe.learning_rate, weight_decay=0.0)
    steps = recipe.steps(len(examples))
    rising = math.ceil(WARM_UP * steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / rising, (steps - step) / (steps - rising + 1))
    )
    random = np.random.RandomState(recipe.seed)
    losses = []
    progress(0, steps, UNIT)
    for _ in range(recipe.epochs):
        shuffled = [examples[place] for place in random.permutation(len(examples))]
        total = 0.0
        for start in range(0, len(examples), recipe.batch_size):
            total += _backward(model, source, shuffled[start : start + recipe.batch_size])
            if not torch.nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM).isfinite():
                raise ModelError("fine-tuning diverged; lower learning_rate")
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            progress(schedule.last_epoch, steps, UNIT)
        losses.append(total / sum(len(example.answer) for example in examples))
    return losses


def _backward(model: Any, source: LocalModel, batch: Sequence[TrainingExample]) -> float:
    """Accumulate the gradient of the mean loss per answer token, and return the summed loss."""
    tokens = sum(len(example.answer) for example in batch)
    at_once = max(1, TOKENS_PER_PASS // max(len(example.prompt) for example in batch))
    total = 0.0
    for start in range(0, len(batch), at_once):
        loss = answer_loss(model, source, batch[start : start + at_once])
        torch.autograd.backward(loss / tokens)
        total += loss.item()
    return total


def answer_loss(model: Any, source: LocalModel, batch: Sequence[TrainingExample]) -> Tensor:
    """The cross-entropy of the answers' tokens, summed. No token of a prompt is a target."""
    logits, targets = (_decoder_logits if source.kind == SEQ2SEQ else _causal_logits)(model, source, batch)
    wanted = targets != IGNORE_INDEX
    return torch.nn.functional.cross_entropy(logits[wanted].float(), targets[wanted], reduction="sum")


def _causal_logits(model: Any, source: LocalModel, batch: Sequence[TrainingExample]) -> tuple[Tensor, Tensor]:
    """Return logits and targets. The shared prefix is computed once, and padding goes on the right."""
    shared, past = 0, None
    if len(batch) > 1 and supports_prefix_tree(source.config):
        shared = min(
            min(common_prefix_length(batch[0].prompt, example.prompt), len(example.prompt) - 1) for example in batch
        )
    if shared:
        start = _padded([batch[0].prompt[:shared].tolist()], 0, model)
        with _last_mlp_only_at(start.new_tensor([shared - 1]), model, source):
            past = getattr(model(input_ids=start, use_cache=True, logits_to_keep=1), _cache_argument_name(model))
        past.batch_repeat_interleave(len(batch))
    ids = _padded([[*example.prompt[shared:].tolist(), *example.answer[:-1]] for example in batch], 0, model)
    after_the_prompt = [[IGNORE_INDEX] * (len(example.prompt) - shared - 1) + list(example.answer) for example in batch]
    targets = _padded(after_the_prompt, IGNORE_INDEX, model)
    places = (targets != IGNORE_INDEX).any(dim=0).nonzero()[:, 0]
    mask = ids.new_ones(len(batch), shared + ids.shape[1])
    earlier = {_cache_argument_name(model): past} if shared else {}
    with _last_mlp_only_at(places, model, source):
        output = model(input_ids=ids, attention_mask=mask, use_cache=bool(shared), logits_to_keep=places, **earlier)
    # Not every architecture leaves out the other places.
    logits = output.logits if output.logits.shape[1] == len(places) else output.logits[:, places]
    return logits, targets[:, places]


@contextmanager
def _last_mlp_only_at(places: Tensor, model: Any, source: LocalModel) -> Iterator[None]:
    if not supports_prefix_tree(source.config):
        yield
        return
    last = unwrap_peft(model).model.layers[-1]
    whole = last.mlp
    last.mlp = SelectiveMlp(whole)
    last.mlp.wanted = places
    try:
        yield
    finally:
        last.mlp = whole


def _cache_argument_name(model: Any) -> str:
    """Return the name of the key-value cache argument, which newer releases of transformers have changed."""
    return "cache" if "cache" in inspect.signature(unwrap_peft(model).forward).parameters else "past_key_values"


def _decoder_logits(model: Any, source: LocalModel, batch: Sequence[TrainingExample]) -> tuple[Tensor, Tensor]:
    prompts = [split_at_decoder(example.prompt)[0] for example in batch]
    output = model(
        input_ids=_padded(prompts, 0, model),
        attention_mask=_padded([[1] * len(prompt) for prompt in prompts], 0, model),
        decoder_input_ids=_padded([[decoder_start_token(source), *example.answer[:-1]] for example in batch], 0, model),
        use_cache=False,
    )
    return output.logits, _padded([list(example.answer) for example in batch], IGNORE_INDEX, model)


def _padded(rows: list[list[int]], filler: int, model: Any) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([row + [filler] * (width - len(row)) for row in rows], device=model.device)
