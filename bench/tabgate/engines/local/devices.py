"""Which accelerators a machine has, found without importing torch."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import joblib


def may_have_accelerator() -> bool:
    """Return False if there is certainly no GPU, so that a fully cached run need not import torch."""
    return sys.platform != "linux" or any(Path("/dev", name).exists() for name in ("nvidiactl", "kfd", "dxg"))


def visible_gpus() -> list[str]:
    """The NVIDIA GPUs, as CUDA_VISIBLE_DEVICES names them."""
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    present = [str(number) for number in range(sum(line.startswith("GPU ") for line in listing.splitlines()))]
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not present or named is None:
        return present
    return [name.strip() for name in named.split(",") if name.strip() not in ("", "-1")]


def describe_machine() -> tuple[str, int, int]:
    """Return the host name, the number of usable cores, and the number of GPUs."""
    return platform.node(), joblib.cpu_count(), len(visible_gpus())
