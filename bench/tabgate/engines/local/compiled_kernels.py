"""Compiles the CPU kernels, which are the C files of this folder. That takes about a second.

Without a compiler, PyTorch's own operations do the same work.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

SOURCES = [Path(__file__).with_name(name) for name in ("attention_kernel.c", "linear_kernel.c", "layer_kernels.c")]
# Only gcc on Linux, whose OpenMP threads are the ones that PyTorch already has.
COMPILER = "gcc" if sys.platform == "linux" else ""
FLAGS = ["-O3", "-march=native", "-ffp-contract=fast", "-fno-math-errno", "-fopenmp", "-shared", "-fPIC"]
SECONDS_TO_BUILD = 60


@cache
def load_library() -> ctypes.CDLL | None:
    """Compile and load the kernels. Return None if that fails, or if TABGATE_COMPILER is empty."""
    compiler = os.environ.get("TABGATE_COMPILER", COMPILER)
    if not compiler:
        return None
    try:
        with tempfile.TemporaryDirectory() as folder:
            built = str(Path(folder, "kernels.so"))
            command = [compiler, *FLAGS, *map(str, SOURCES), "-o", built]
            subprocess.run(command, check=True, capture_output=True, timeout=SECONDS_TO_BUILD)
            return ctypes.CDLL(built)
    except (OSError, subprocess.SubprocessError):
        return None
