"""A LoRA layer as one step of autograd, for training in float32 on a CPU.

peft's own layer makes four further passes over its wide output and gradient, to scale the update and to add it.
"""

from functools import partial
from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear
from torch import Tensor

from tabgate.engines.linear import can_pack


class _LoraProduct(torch.autograd.Function):
    """`base(rows) + scale * rows @ down.T @ up.T`, where the base is not trained."""

    @staticmethod
    def forward(context: Any, rows: Tensor, down: Tensor, up: Tensor, base: torch.nn.Linear, scale: float) -> Tensor:
        flat = rows.flatten(0, -2)
        narrow = flat @ down.T * scale
        context.save_for_backward(flat, narrow, down, up)
        context.weight = base.weight
        context.scale = scale
        output = _by_onednn(rows, base.weight, base.bias)
        output.view(len(flat), -1).addmm_(narrow, up.T)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        flat, narrow, down, up = context.saved_tensors
        of_output = gradient.flatten(0, -2)
        of_narrow = of_output @ up * context.scale
        of_rows = _by_onednn(of_output, context.weight.T, None).addmm_(of_narrow, down)
        return of_rows.view(*gradient.shape[:-1], -1), of_narrow.T @ flat, (narrow.T @ of_output).T, None, None


def _by_onednn(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The weight is not laid out anew, so one copy serves both directions."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return result


def fuse_lora_layers(model: Any) -> None:
    """For a plain LoRA with no dropout, as training.py makes it. Any other layer stays as it is."""
    if model.device.type != "cpu" or model.dtype != torch.float32 or not can_pack(torch.float32):
        return
    for layer in model.modules():
        if isinstance(layer, LoraLinear) and type(layer.base_layer) is torch.nn.Linear:
            layer.forward = partial(_forward, layer)


def _forward(layer: Any, rows: Tensor) -> Any:
    (name,) = layer.active_adapters
    down = layer.lora_A[name].weight
    up = layer.lora_B[name].weight
    return _LoraProduct.apply(rows, down, up, layer.base_layer, layer.scaling[name])  # type: ignore[no-untyped-call]
