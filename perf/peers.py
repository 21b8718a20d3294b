"""The peers of the local engine. A scorer turns token ids into the log-odds of two labels."""

import importlib.util
import json
import os
import subprocess
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from tabgate.engines.local.label_scoring import NextTokenQuery

ROOT = Path(__file__).parents[1]
CORES = sorted(os.sched_getaffinity(0))
VLLM_PYTHON = ROOT / ".venv-vllm/bin/python"
VLLM_ENVIRONMENT = {
    "VLLM_CPU_KVCACHE_SPACE": "8",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    # Left to itself, vLLM keeps one core from its kernels.
    "VLLM_CPU_OMP_THREADS_BIND": ",".join(map(str, CORES)),
}
VLLM_OPTIONS = "engine=vllm,enforce_eager=True,max_model_len=8192"
LLAMA = ROOT / "build/llama/bin"
# Four slots, smaller batches, a float32 cache, plain attention, 16-bit weights and no BLAS were no quicker.
LLAMA_SETTINGS = ["--flash-attn", "on", "--parallel", "1", "--ctx-size", "8192"]
TOP_TOKENS = 200

Scorer = Callable[[list[NextTokenQuery]], list[float]]


def by_engine(read: Callable) -> Scorer:
    return lambda probes: [one - zero for _, (zero, one), _ in sorted(read(probes))]


def by_lm_eval(folder: Path, dtype: str) -> Scorer:
    """A plain forward pass for each prompt."""
    from lm_eval.models.huggingface import HFLM

    peer = HFLM(str(folder), dtype=dtype, device="cpu", batch_size=1, softmax_dtype="float32")

    def score(probes: list[NextTokenQuery]) -> list[float]:
        requests = [(None, probe.ids.tolist(), [token]) for probe in probes for token in probe.tokens]
        values = [value for value, _ in peer._loglikelihood_tokens(requests, disable_tqdm=True)]
        return [one - zero for zero, one in zip(values[::2], values[1::2], strict=True)]

    return score


@contextmanager
def llama_server(folder: Path, weights: str, settings: list[str]) -> Iterator[str]:
    """Yield its address. `weights` is F32, or a kind that llama-quantize makes."""
    with tempfile.TemporaryDirectory() as scratch:
        path = _of_the_tests("gguf_weights").write_gguf(folder, Path(scratch, "F32.gguf"))
        if weights != "F32":
            whole, path = path, path.with_stem(weights)
            subprocess.run([LLAMA / "llama-quantize", whole, path, weights], check=True, capture_output=True)
        command = [LLAMA / "llama-server", "--model", path, "--host", "127.0.0.1", "--port", "0"]
        command += ["--threads", str(len(CORES)), *settings]
        with _of_the_tests("servers").real_server(command, Path(scratch, "log")) as url:
            yield url.removesuffix("/v1")


def complete_by_llama(url: str, body: dict) -> dict:
    request = urllib.request.Request(f"{url}/completion", json.dumps(body | {"cache_prompt": True}).encode())
    with urllib.request.urlopen(request) as response:
        return json.load(response)


@contextmanager
def by_llama_cpp(folder: Path, weights: str) -> Iterator[Scorer]:
    with llama_server(folder, weights, LLAMA_SETTINGS) as url:
        yield lambda probes: [_ask_llama(url, probe) for probe in probes]


def _ask_llama(url: str, probe: NextTokenQuery) -> float:
    body = {"prompt": probe.ids.tolist(), "n_predict": 1, "n_probs": TOP_TOKENS}
    (step,) = complete_by_llama(url, body)["completion_probabilities"]
    logprobs = {entry["id"]: entry["logprob"] for entry in step["top_logprobs"]}
    zero, one = probe.tokens
    return logprobs[one] - logprobs[zero]


def _of_the_tests(name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, ROOT / f"tests/support/{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
