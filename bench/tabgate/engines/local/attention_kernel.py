"""Compiles and calls the CPU attention kernel in `attention_kernel.c`. Compiling takes about a second.

Without a compiler, PyTorch's own operations do the same work.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

SOURCE = Path(__file__).with_name("attention_kernel.c")
# Only gcc on Linux, whose OpenMP threads are the ones that PyTorch already has.
COMPILER = "gcc" if sys.platform == "linux" else ""
FLAGS = ["-O3", "-march=native", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC"]
SECONDS_TO_BUILD = 60
# As in attention_kernel.c.
ROWS, WIDEST_HEAD = 4, 256


class AttentionArguments(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_void_p) for name in ("queries", "keys", "values", "visible", "output")],
        *[(name, ctypes.c_int64) for name in ("tokens", "heads", "key_heads", "width", "shared", "slots")],
        *[(name, ctypes.c_int64) for name in ("token_stride", "head_stride", "key_head_stride")],
        ("scale", ctypes.c_float),
    )


@cache
def load_library() -> ctypes.CDLL | None:
    """Compile and load the kernel. Return None if that fails, or if TABGATE_COMPILER is empty."""
    compiler = os.environ.get("TABGATE_COMPILER", COMPILER)
    if not compiler:
        return None
    try:
        with tempfile.TemporaryDirectory() as folder:
            built = str(Path(folder, "kernels.so"))
            command = [compiler, *FLAGS, str(SOURCE), "-o", built]
            subprocess.run(command, check=True, capture_output=True, timeout=SECONDS_TO_BUILD)
            return ctypes.CDLL(built)
    except (OSError, subprocess.SubprocessError):
        return None


def can_attend(query: Tensor) -> bool:
    width = query.shape[-1]
    suits = query.is_cpu and query.dtype == torch.float32 and width % ROWS == 0 and width <= WIDEST_HEAD
    return suits and load_library() is not None


def attend(query: Tensor, keys: Tensor, values: Tensor, visible: Tensor, scale: float) -> Tensor:
    """Each token sees the last slots that `visible` marks for it, and all before those.

    The arguments are laid out by batch, head, token and width. The result has its tokens before its heads.
    """
    kernels = load_library()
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
