"""Linear layers on a CPU, with their weights laid out once for oneDNN."""

from functools import cache

import torch
from torch import Tensor

# The number of rows that the layout is chosen for. Any other number works too.
USUAL_ROWS = 256


class PackedLinear(torch.nn.Module):
    """The same product as `torch.nn.Linear`. On some CPUs, it is twice as fast in float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), USUAL_ROWS)
        self._bias = None if bias is None else bias.detach()
        self._width = len(weight)

    def forward(self, rows: Tensor) -> Tensor:
        if not rows.numel():
            return rows.new_empty(*rows.shape[:-1], self._width)
        result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, "none", [], "")
        return result


def product(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight.T`, for a weight that is used once. torch takes oneDNN by itself only in 16 bits."""
    if rows.dtype == torch.float32 and can_pack(rows.dtype):
        return PackedLinear(weight).forward(rows)
    return rows @ weight.T


@cache
def can_pack(dtype: torch.dtype) -> bool:
    """These operations are private to torch, and need instructions that not every CPU has."""
    try:
        ones = torch.ones(2, 2, dtype=dtype)
        return torch.backends.mkldnn.enabled and torch.equal(PackedLinear(ones)(ones), 2 * ones)
    except (AttributeError, RuntimeError, TypeError):
        return False


def pack_linears(model: torch.nn.Module) -> None:
    for parent in [module for module in model.modules() if any(module.children())]:
        for name, child in list(parent.named_children()):
            if type(child) is torch.nn.Linear and can_pack(child.weight.dtype):
                setattr(parent, name, PackedLinear(child.weight, child.bias))
