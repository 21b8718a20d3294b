"""Fused autograd functions for a LoRA layer and an MLP's gate, which speed up float32 training on a CPU.

They compute what peft and transformers do, with fewer passes over the wide rows and fewer copies of them.
"""

from functools import partial
from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear
from torch import Tensor

from tabgate.engines.local.cpu_linear import can_pack
from tabgate.engines.local.forward_pass import supports_prefix_tree


class _LoraProduct(torch.autograd.Function):
    """`base(rows) + scale * rows @ down.T @ up.T`, where the base is not trained."""

    @staticmethod
    def forward(context: Any, rows: Tensor, down: Tensor, up: Tensor, base: torch.nn.Linear, scale: float) -> Tensor:
        flat = rows.flatten(0, -2)
        narrow = flat @ down.T * scale
        context.save_for_backward(flat, narrow, down, up)
        context.weight = base.weight
        context.scale = scale
        output = _onednn_linear(rows, base.weight, base.bias)
        output.view(len(flat), -1).addmm_(narrow, up.T)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        flat, narrow, down, up = context.saved_tensors
        of_output = gradient.flatten(0, -2)
        of_narrow = of_output @ up * context.scale
        of_rows = _onednn_linear(of_output, context.weight.T, None).addmm_(of_narrow, down)
        return of_rows.view(*gradient.shape[:-1], -1), of_narrow.T @ flat, (narrow.T @ of_output).T, None, None


class _Gate(torch.autograd.Function):
    """`silu(gate) * up`. The gradients are written over the two, which nothing else has kept."""

    @staticmethod
    def forward(context: Any, gate: Tensor, up: Tensor) -> Tensor:
        context.save_for_backward(gate, up)
        return torch.nn.functional.silu(gate).mul_(up)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = context.saved_tensors
        of_gate = torch.ops.aten.silu_backward.grad_input(up.mul_(gradient), gate, grad_input=up)
        of_up = torch.nn.functional.silu(gate, inplace=True).mul_(gradient)
        return of_gate, of_up


def _onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Multiply with oneDNN without repacking the weight, so one copy serves the forward and the backward pass."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return result


def fuse_layers(model: Any) -> None:
    """Replace the forward pass of each plain LoRA layer with no dropout. Leave any other layer as it is."""
    if model.device.type != "cpu" or model.dtype != torch.float32 or not can_pack(torch.float32):
        return
    gated = supports_prefix_tree(model.config) and getattr(model.config, "hidden_act", "") == "silu"
    for layer in model.modules():
        if isinstance(layer, LoraLinear) and type(layer.base_layer) is torch.nn.Linear:
            layer.forward = partial(_lora_forward, layer)
        if gated and isinstance(getattr(layer, "gate_proj", None), LoraLinear):
            layer.forward = partial(_mlp_forward, layer)


def _mlp_forward(mlp: Any, rows: Tensor) -> Any:
    return mlp.down_proj(_Gate.apply(mlp.gate_proj(rows), mlp.up_proj(rows)))  # type: ignore[no-untyped-call]


def _lora_forward(layer: Any, rows: Tensor) -> Any:
    (name,) = layer.active_adapters
    down = layer.lora_A[name].weight
    up = layer.lora_B[name].weight
    return _LoraProduct.apply(rows, down, up, layer.base_layer, layer.scaling[name])  # type: ignore[no-untyped-call]
