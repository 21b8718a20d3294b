"""Faster linear layers on a CPU: packed for our kernel or oneDNN, or upcast where the CPU has no 16-bit multiply."""

import ctypes
from functools import cache
from typing import Any

import torch
from torch import Tensor

from tabgate.engines.local import compiled_kernels

# The number of rows that the layout is chosen for. Any other number works too.
USUAL_ROWS = 256
# With fewer rows, upcasting the weights takes longer than it saves.
MIN_ROWS_TO_UPCAST = 16


class PackedLinear(torch.nn.Module):
    """The same product as `torch.nn.Linear`. On some CPUs, it is twice as fast in float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), USUAL_ROWS)
        self._bias = None if bias is None else bias.detach()
        self._width = len(weight)

    def forward(self, rows: Tensor, then: str = "none") -> Tensor:
        """`then` is an activation, which is applied before the result is rounded."""
        if not rows.numel():
            return rows.new_empty(*rows.shape[:-1], self._width)
        result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, then, [], "")
        return result

    def times(self, rows: Tensor, factor: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise.binary(rows, factor, self._weight, self._bias, "mul")
        return result


class LinearArguments(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_void_p) for name in ("inputs", "weights", "bias", "factors", "output")],
        *[(name, ctypes.c_int64) for name in ("rows", "depth", "width", "swish")],
    )


class CompiledLinear(torch.nn.Module):
    """As `PackedLinear`, by the kernel in `linear_kernel.c`. It takes the weights that `can_compile`."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self._width, self._depth = weight.shape
        panels = weight.detach().reshape(-1, _panel_width(), self._depth).transpose(1, 2)
        self._weight = panels.clone(memory_format=torch.contiguous_format)
        self._bias = None if bias is None else bias.detach().contiguous()

    def forward(self, rows: Tensor, then: str = "none") -> Tensor:
        return self._multiply(rows, None, swish=then == "swish")

    def times(self, rows: Tensor, factor: Tensor) -> Tensor:
        return self._multiply(rows, factor.contiguous(), swish=False)

    def _multiply(self, rows: Tensor, factors: Tensor | None, swish: bool) -> Tensor:
        kernels = compiled_kernels.load_library()
        assert kernels
        assert (rows.dtype, rows.shape[-1]) == (torch.float32, self._depth)
        rows = rows.contiguous()
        output = rows.new_empty(*rows.shape[:-1], self._width)
        job = LinearArguments(
            inputs=rows.data_ptr(),
            weights=self._weight.data_ptr(),
            bias=None if self._bias is None else self._bias.data_ptr(),
            factors=None if factors is None else factors.data_ptr(),
            output=output.data_ptr(),
            rows=rows.numel() // self._depth,
            depth=self._depth,
            width=self._width,
            swish=swish,
        )
        if job.rows:
            kernels.linear(ctypes.byref(job), torch.get_num_threads())
        return output


def can_compile(weight: Tensor) -> bool:
    panel = _panel_width() if weight.dtype == torch.float32 else 0
    return bool(panel) and len(weight) % panel == 0


def _panel_width() -> int:
    kernels = compiled_kernels.load_library()
    return int(kernels.panel_width()) if kernels else 0


FastLinear = PackedLinear | CompiledLinear


class UpcastLinear(torch.nn.Module):
    """Keeps its weights in 16 bits and multiplies in float32, in which a 16-bit product is accumulated anyway."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.linear = linear

    def forward(self, rows: Tensor) -> Tensor:
        weight, bias = self.linear.weight, self.linear.bias
        if rows.shape[:-1].numel() < MIN_ROWS_TO_UPCAST:
            return torch.nn.functional.linear(rows, weight, bias)
        wide = torch.nn.functional.linear(rows.float(), weight.float(), None if bias is None else bias.float())
        return wide.to(rows.dtype)


class GatedMlp(torch.nn.Module):
    """down(silu(gate(x)) * up(x)), with no pass over the wide rows between the products."""

    def __init__(self, gate: FastLinear, up: FastLinear, down: FastLinear) -> None:
        super().__init__()
        self._gate, self._up, self._down = gate, up, down

    def forward(self, rows: Tensor) -> Tensor:
        return self._down.forward(self._up.times(rows, self._gate.forward(rows, "swish")))


def matmul_transposed(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight.T`, for a weight that is used once. torch takes oneDNN by itself only in 16 bits."""
    if rows.dtype == torch.float32 and can_pack(rows.dtype):
        return PackedLinear(weight).forward(rows)
    return rows @ weight.T


@cache
def can_pack(dtype: torch.dtype) -> bool:
    """Whether oneDNN packing works here. It uses private torch operations, and needs recent CPU instructions."""
    try:
        ones = torch.ones(2, 2, dtype=dtype)
        mlp = GatedMlp(*[PackedLinear(ones)] * 3)
        return bool(torch.backends.mkldnn.enabled) and torch.allclose(mlp(ones), 4 * torch.nn.SiLU()(2 * ones), 0.02)
    except (AttributeError, RuntimeError, TypeError):
        return False


def is_emulated(dtype: torch.dtype) -> bool:
    """Whether this CPU lacks instructions for the dtype, which makes torch's own products several times slower."""
    return dtype != torch.float32 and not can_pack(dtype)


def pack_linears(model: Any) -> None:
    """Replace the model's linear layers with faster ones. Leave an unmerged adapter's layers, which share weights."""
    of_peft = [layer for layer in model.modules() if type(layer).__module__.startswith("peft")]
    adapted = {part for layer in of_peft for part in layer.modules()}
    for parent in [module for module in model.modules() if any(module.children()) and module not in adapted]:
        for name, child in list(parent.named_children()):
            if type(child) is torch.nn.Linear and can_compile(child.weight):
                setattr(parent, name, CompiledLinear(child.weight, child.bias))
            elif type(child) is torch.nn.Linear and can_pack(child.weight.dtype):
                setattr(parent, name, PackedLinear(child.weight, child.bias))
            elif type(child) is torch.nn.Linear and is_emulated(child.weight.dtype):
                setattr(parent, name, UpcastLinear(child))
    for layer in model.model.layers if getattr(model.config, "hidden_act", "") == "silu" else ():
        parts = [getattr(layer.mlp, f"{name}_proj", None) for name in ("gate", "up", "down")]
        packed = [part for part in parts if isinstance(part, FastLinear)]
        if len(packed) == len(parts):
            layer.mlp = GatedMlp(*packed)
