"""An attention function for transformers that runs a prefix tree, over a key-value cache that sequences share."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from tabgate.engines.local import attention_kernel
from tabgate.engines.local.cpu_linear import is_emulated, matmul_transposed

NAME = "tabgate_tree"
LOG2_E = math.log2(math.e)
# With fewer tokens in a step, PyTorch's flash kernel is quicker.
MIN_TOKENS_FOR_MATMUL = 16
# The base-2 logarithm of a row's sum of weights. Beyond it, float32 nears its range, and bfloat16 scores get coarse.
MAX_LOG2_WEIGHT_SUM = {torch.float32: 80, torch.bfloat16: 32}

# The one kernel that returns its log-sum-exp, which lets the long shared part run without a mask.
_cpu_flash = getattr(torch.ops.aten, "_scaled_dot_product_flash_attention_for_cpu", None)


class KeyValueCache:
    """The keys and values of each layer, with one slot for each token, and each slot's position in its sequence.

    `overflowing_layers` are those whose scores were too large for `_matmul_attention`.
    """

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.overflowing_layers: set[int] = set()
        self.positions = torch.zeros(capacity, dtype=torch.long, device=device)
        self._layers: dict[int, Tensor] = {}

    def write(self, layer: int, start: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Store new keys and values from `start` on, and return all up to their end."""
        keys, values = self._layer(layer, key)[:, :, :, : start + key.shape[2]]
        keys[:, :, start:] = key
        values[:, :, start:] = value
        return keys, values

    def copy(self, origin: "KeyValueCache", sources: Tensor, start: int) -> None:
        """Put the slots `sources` of `origin`, which may be these very slots, next to each other from `start` on."""
        targets = slice(start, start + len(sources))
        self.positions[targets] = origin.positions[sources]
        for layer, stored in origin._layers.items():
            self._layer(layer, stored[0])[:, :, :, targets] = stored[:, :, :, sources]

    def _layer(self, layer: int, like: Tensor) -> Tensor:
        if layer not in self._layers:
            _, heads, _, width = like.shape
            self._layers[layer] = like.new_empty(2, 1, heads, len(self.positions), width)
        return self._layers[layer]


@dataclass(eq=False)
class ForwardStep:
    """One forward pass. Its tokens take the cache slots from `start` on, and attend to all slots below `shared`.

    `visible` says which later slots each token attends to. `wanted` are the tokens whose logits are needed. `queries`
    are the tokens that `visible` has rows for, if not all.
    """

    slots: KeyValueCache
    start: int
    shared: int
    visible: Tensor
    last_layer: int = -1
    wanted: Tensor | None = None
    queries: Tensor | slice = field(default_factory=lambda: slice(None))
    _masks: dict[tuple[int, int, int | None], Tensor] = field(default_factory=dict)

    def mask(self, first: int, groups: int, window: int | None, dtype: torch.dtype) -> Tensor:
        """What to add to the attention scores of the slots from `first` on, for queries folded `groups` times."""
        if (first, groups, window) not in self._masks:
            count = len(self.visible)
            seen = torch.cat([self.visible.new_ones(count, self.shared - first), self.visible], dim=1)
            if window:
                positions = self.slots.positions[: self.shared + self.visible.shape[1]]
                seen &= positions[self.start :][self.queries, None] - positions[first:] < window
            mask = torch.zeros(seen.shape, dtype=dtype, device=seen.device).masked_fill(~seen, torch.finfo(dtype).min)
            self._masks[first, groups, window] = mask.repeat(groups, 1)
        return self._masks[first, groups, window]


def tree_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    tree_step: ForwardStep,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    step, (_batch, heads, count, width) = tree_step, query.shape
    keys, values = step.slots.write(module.layer_idx, step.start, key, value)
    shape = scaling, sliding_window, softcap
    if module.layer_idx == step.last_layer and step.wanted is not None and len(step.wanted) < count:
        # In the last layer, only the wanted tokens' outputs are used.
        output = query.new_zeros(1, count, heads, width)
        if len(step.wanted):
            few = replace(step, visible=step.visible[step.wanted], queries=step.wanted, _masks={})
            output[:, step.wanted] = _attend(few, module.layer_idx, query[:, :, step.wanted], keys, values, *shape)
        return output, None
    return _attend(step, module.layer_idx, query, keys, values, *shape), None


def _attend(
    step: ForwardStep,
    layer: int,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    scaling: float,
    sliding_window: int | None,
    softcap: float | None,
) -> Tensor:
    _, heads, count, width = query.shape
    if query.is_cpu and count >= MIN_TOKENS_FOR_MATMUL and is_emulated(query.dtype):
        wide = query.float(), keys.float(), values.float()
        return _attend(step, layer, *wide, scaling, sliding_window, softcap).to(query.dtype)
    window = sliding_window if sliding_window and sliding_window < keys.shape[2] else None
    if not window and not softcap and attention_kernel.can_attend(query):
        return attention_kernel.attend(query, keys, values, step.visible, scaling)
    # Query heads that share a key head become more rows of one product, so no key is copied.
    groups = heads // keys.shape[1]
    folded = query.reshape(1, keys.shape[1], groups * count, width)

    output = None
    if query.is_cpu and not window and not softcap:
        mask = step.mask(step.shared, groups, None, query.dtype)
        if count >= MIN_TOKENS_FOR_MATMUL and layer not in step.slots.overflowing_layers:
            output = _matmul_attention(folded * (scaling * LOG2_E), keys, values, mask)
            # The first tokens of a prompt are often extreme, and say nothing of the later ones.
            step.slots.overflowing_layers |= {layer} if output is None and step.shared else set()
        if output is None and _cpu_flash and step.shared:
            output = _flash_attention(folded, keys, values, mask, scaling)
    if output is None:
        # Shared slots sit at their own positions, and no query is nearer to the start than `shared`.
        first = max(0, step.shared - window + 1) if window else 0
        keys = keys[:, :, first:]
        values = values[:, :, first:]
        mask = step.mask(first, groups, window, query.dtype)
        if softcap:
            scores = torch.tanh(folded @ keys.mT * (scaling / softcap)) * softcap
            output = torch.softmax(scores + mask, dim=-1, dtype=torch.float32).to(query.dtype) @ values
        else:
            output = torch.nn.functional.scaled_dot_product_attention(folded, keys, values, mask, scale=scaling)
    return output.reshape(1, heads, count, width).transpose(1, 2).contiguous()


def _matmul_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor | None:
    """The softmax in base 2, divided only after the second product. `mask` is for the last slots.

    No maximum is subtracted first, which halves the passes over the scores. None where the scores are too large for it.
    """
    if queries.dtype not in MAX_LOG2_WEIGHT_SUM:
        return None
    output = torch.empty_like(queries)
    masses = queries.new_empty(queries.shape[1:3])
    for head in range(len(masses)):
        scores = matmul_transposed(queries[0, head], keys[0, head])
        scores[:, -mask.shape[1] :] += mask
        torch.sum(scores.exp2_(), dim=1, out=masses[head])
        output[0, head] = matmul_transposed(scores, values[0, head].T)
        del scores
    return output.div_(masses[..., None]) if masses.log2().abs().max() <= MAX_LOG2_WEIGHT_SUM[queries.dtype] else None


def _flash_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    assert _cpu_flash
    shared = keys.shape[2] - mask.shape[1]
    near, near_mass = _cpu_flash(queries, keys[:, :, shared:], values[:, :, shared:], attn_mask=mask, scale=scale)
    far, far_mass = _cpu_flash(queries, keys[:, :, :shared], values[:, :, :shared], scale=scale)
    return torch.lerp(far.float(), near.float(), torch.sigmoid(near_mass - far_mass)[..., None]).to(queries.dtype)
