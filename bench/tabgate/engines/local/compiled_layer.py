"""The decoder layer of Llama and its like in float32 on a CPU, with the kernels of `layer_kernels.c`.

In transformers' own layer, the norms, the rotary embedding and the residual sums take a tenth of a small model's time.
"""

import ctypes
from typing import Any

import torch
from torch import Tensor

from tabgate.engines.local import compiled_kernels
from tabgate.engines.local.prefix_tree_attention import ForwardStep, tree_attention

# Architectures whose layer is the one below. Each has a test against a plain forward pass.
LLAMA_LIKE = frozenset({"llama", "mistral", "qwen2", "qwen3", "qwen3_moe"})


class CompiledLayer(torch.nn.Module):
    """Runs the parts of one of transformers' layers. It has no sliding window."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.input_layernorm = layer.input_layernorm
        self.self_attn = layer.self_attn
        self.post_attention_layernorm = layer.post_attention_layernorm
        self.mlp = layer.mlp

    def forward(
        self, hidden: Tensor, *, position_embeddings: tuple[Tensor, Tensor], tree_step: ForwardStep, **_: object
    ) -> Tensor:
        attended = self._attend(normalise(hidden, self.input_layernorm), position_embeddings, tree_step)
        hidden = attended.add_(hidden)
        output: Tensor = self.mlp(normalise(hidden, self.post_attention_layernorm))
        return output.add_(hidden)

    def _attend(self, rows: Tensor, angles: tuple[Tensor, Tensor], step: ForwardStep) -> Tensor:
        attention = self.self_attn
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        query, key, value = (each(rows).unflatten(2, (-1, attention.head_dim)) for each in projections)
        if hasattr(attention, "q_norm"):
            query = normalise(query, attention.q_norm)
            key = normalise(key, attention.k_norm)
        query, key = rotate(query, *angles), rotate(key, *angles)
        query, key, value = (each.transpose(1, 2) for each in (query, key, value))
        attended, _ = tree_attention(attention, query, key, value, None, tree_step=step, scaling=attention.scaling)
        output: Tensor = attention.o_proj(attended.flatten(2))
        return output


def compile_layers(model: Any) -> None:
    """Replace the layers of a model whose architecture is known."""
    if model.config.model_type in LLAMA_LIKE:
        model.model.layers = torch.nn.ModuleList(map(CompiledLayer, model.model.layers))


def normalise(rows: Tensor, norm: Any) -> Tensor:
    """What the RMS norm `norm` gives."""
    rows = rows.contiguous()
    output = torch.empty_like(rows)
    width = rows.shape[-1]
    assert norm.weight.shape == (width,)
    epsilon = ctypes.c_float(norm.variance_epsilon)
    _call("normalise", [rows, norm.weight, output], rows.numel() // width, width, epsilon)
    return output


def rotate(vectors: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """Apply the rotary embedding, in place if possible. `vectors` are laid out by batch, token, head and width."""
    vectors = vectors.contiguous()
    _, tokens, heads, width = vectors.shape
    assert cosines.shape == sines.shape == (1, tokens, width)
    _call("rotate", [vectors, cosines.contiguous(), sines.contiguous()], tokens, heads, width)
    return vectors


def _call(kernel: str, tensors: list[Tensor], *numbers: int | ctypes.c_float) -> None:
    assert all(each.dtype == torch.float32 and each.is_contiguous() for each in tensors)
    pointers = [ctypes.c_void_p(each.data_ptr()) for each in tensors]
    getattr(compiled_kernels.load_library(), kernel)(*pointers, *numbers, torch.get_num_threads())
