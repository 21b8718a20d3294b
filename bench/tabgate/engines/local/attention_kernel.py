"""Calls the CPU attention kernel in `attention_kernel.c`."""

import ctypes

import torch
from torch import Tensor

from tabgate.engines.local import compiled_kernels

# As in attention_kernel.c.
ROWS, WIDEST_HEAD = 4, 256


class AttentionArguments(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_void_p) for name in ("queries", "keys", "values", "visible", "output")],
        *[(name, ctypes.c_int64) for name in ("tokens", "heads", "key_heads", "width", "shared", "slots")],
        *[(name, ctypes.c_int64) for name in ("token_stride", "head_stride", "key_head_stride")],
        ("scale", ctypes.c_float),
    )


def can_attend(query: Tensor) -> bool:
    width = query.shape[-1]
    suits = query.is_cpu and query.dtype == torch.float32 and width % ROWS == 0 and width <= WIDEST_HEAD
    return suits and compiled_kernels.load_library() is not None


def attend(query: Tensor, keys: Tensor, values: Tensor, visible: Tensor, scale: float) -> Tensor:
    """Each token sees the last slots that `visible` marks for it, and all before those.

    The arguments are laid out by batch, head, token and width. The result has its tokens before its heads.
    """
    kernels = compiled_kernels.load_library()
    assert kernels
    _, heads, tokens, width = query.shape
    _, key_heads, slots, _ = keys.shape
    if query.stride(3) != 1:
        query = query.contiguous()
    if keys.stride() != values.stride() or not keys[0, 0].is_contiguous():
        keys = keys.contiguous()
        values = values.contiguous()
    visible = visible.contiguous()
    output = query.new_empty(1, tokens, heads, width)
    job = AttentionArguments(
        queries=query.data_ptr(),
        keys=keys.data_ptr(),
        values=values.data_ptr(),
        visible=visible.data_ptr(),
        output=output.data_ptr(),
        tokens=tokens,
        heads=heads,
        key_heads=key_heads,
        width=width,
        shared=slots - visible.shape[1],
        slots=slots,
        token_stride=query.stride(2),
        head_stride=query.stride(1),
        key_head_stride=keys.stride(1),
        scale=scale,
    )
    kernels.attend(ctypes.byref(job), torch.get_num_threads())
    return output
