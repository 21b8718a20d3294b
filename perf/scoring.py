"""The transformers engine beside vLLM and lm-eval, on the same token ids, dtype and cores, with no call cache.

Each scorer runs in a process of its own, after a warm-up. Loading weights and tokenising are not timed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tabulate import tabulate

from tabgate.engines.labels import Probe
from tabgate.engines.trie import packs
from tabgate.models.language.by_row import row_questions
from tabgate.models.specs import resolve_model
from tabgate.project import open_project
from tabgate.running.axes import MAIN_STUDY, expand
from tabgate.running.evaluation import Evaluator

# Model, dtype, shots and test rows of compas. The targets are for the first, on a CPU with bfloat16 instructions.
SETTINGS = {
    "main": ("smollm2-135m", "bfloat16", 16, "all"),
    "zero-shot": ("smollm2-135m", "float32", 0, 256),
    "float32": ("smollm2-135m", "float32", 16, 256),
    "360m": ("smollm2-360m", "float32", 16, 128),
}
TARGETS = {"vllm": 1.5, "lm-eval": 35, "share": 0.5}
# In log-odds. Two scorers in bfloat16 may each be 0.25 from float32.
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.5}
VLLM_PYTHON = Path(__file__).parents[1] / ".venv-vllm/bin/python"
VLLM_ENVIRONMENT = {"VLLM_CPU_KVCACHE_SPACE": "4", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}

Scorer = Callable[[list[Probe]], list[float]]


def by_engine(read: Callable) -> Scorer:
    return lambda probes: [one - zero for _, (zero, one), _ in sorted(read(probes))]


def by_lm_eval(folder: Path, dtype: str) -> Scorer:
    from lm_eval.models.huggingface import HFLM

    peer = HFLM(str(folder), dtype=dtype, device="cpu", batch_size=1, softmax_dtype="float32")

    def score(probes: list[Probe]) -> list[float]:
        requests = [(None, probe.ids.tolist(), [token]) for probe in probes for token in probe.tokens]
        values = [value for value, _ in peer._loglikelihood_tokens(requests, disable_tqdm=True)]
        return [one - zero for zero, one in zip(values[::2], values[1::2], strict=True)]

    return score


def matmul_rate(dtype: str) -> float:
    """FLOP/s of a large square product over five seconds, by the quicker of torch's own kernel and oneDNN."""
    import torch

    from tabgate.engines.linear import PackedLinear, can_pack, is_emulated

    kind = getattr(torch, dtype)
    square, rates = torch.randn(2048, 2048).to(torch.float32 if is_emulated(kind) else kind), []
    for kernel in [square.mm, *([PackedLinear(square)] if can_pack(square.dtype) else [])]:
        kernel(square)
        started, count = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < 5:
            kernel(square)
            count += 1
        rates.append(count * 2 * len(square) ** 3 / seconds)
    return max(rates)


def useful_flop(config, probes: list[Probe]) -> float:
    """The products that no scorer can do without: each distinct prefix once, attending to its own ancestors."""
    depths = np.concatenate([pack.depths for pack in packs([probe.ids for probe in probes], 256)])
    width, kv_width = config.hidden_size, config.num_key_value_heads * config.head_dim
    weights = width * (2 * width + 2 * kv_width + 3 * config.intermediate_size)
    # Of the last layer, only the rows' last tokens matter, so it is left out.
    return float((config.num_hidden_layers - 1) * (2 * weights * len(depths) + 4 * width * (depths + 1).sum()))


def measure(scorer: str, setting: str, sample: int) -> dict:
    model, dtype, shots, rows = SETTINGS[setting]
    engine_name = "vllm,enforce_eager=True,max_model_len=4096" if scorer == "vllm" else "transformers"
    spec = resolve_model(f"{model},dtype={dtype},device=cpu,engine={engine_name}")
    (case,) = expand(MAIN_STUDY, {"dataset": "compas", "serializer": "feat_val", "shots": shots, "rows": rows}, [spec])
    evaluator = Evaluator(open_project())
    asked = row_questions(evaluator.set_up(case).problems[0], spec.language)
    engine = evaluator.backends.engines[spec].engine
    # Every scorer is spared the rows that repeat another.
    joins = engine.model.join(list(dict.fromkeys(asked.prompts)), asked.labels)
    probes = [Probe(join.context, tuple(token for (token,) in join.paths)) for join in joins]
    if scorer == "lm-eval":
        score, timed = by_lm_eval(engine.model.checkpoint.with_weights(), dtype), probes[:sample]
    else:
        score, timed = by_engine(engine.read), probes
    score([Probe(np.arange(100, 400, dtype=np.int32), probes[0].tokens)])
    before = matmul_rate(dtype) if scorer == "tabgate" else 0
    started = time.perf_counter()
    log_odds = score(timed)
    seconds = (time.perf_counter() - started) * len(probes) / len(timed)
    found = {"seconds": seconds, "log_odds": log_odds, "ids": sum(int(probe.ids.sum()) for probe in probes)}
    if scorer == "tabgate":
        found["rate"] = (before + matmul_rate(dtype)) / 2
        found["share"] = useful_flop(engine.model.config, probes) / seconds / found["rate"]
        found["gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
            1e9 if sys.platform == "darwin" else 1e6
        )
    evaluator.close()
    return found


def in_own_process(scorer: str, setting: str, sample: int) -> dict:
    # Left to itself, vLLM keeps one core from its kernels.
    cores = {"VLLM_CPU_OMP_THREADS_BIND": ",".join(map(str, sorted(os.sched_getaffinity(0))))}
    python, environment = (VLLM_PYTHON, VLLM_ENVIRONMENT | cores) if scorer == "vllm" else (sys.executable, {})
    with tempfile.NamedTemporaryFile() as out:
        command = [python, __file__, setting, f"--sample={sample}", f"--scorer={scorer}", f"--out={out.name}"]
        if (run := subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)).returncode:
            sys.exit(run.stderr[-3000:])
        return json.load(out)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", default=list(SETTINGS), help=f"any of {', '.join(SETTINGS)}")
    parser.add_argument("--sample", type=int, default=8, help="prompts on which lm-eval is timed")
    parser.add_argument("--scorer", help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.scorer:
        options.out.write_text(json.dumps(measure(options.scorer, options.settings[0], options.sample)))
        return 0
    faults = []
    for setting in options.settings:
        runs = {scorer: in_own_process(scorer, setting, options.sample) for scorer in ("tabgate", "vllm", "lm-eval")}
        ours, lines = runs["tabgate"], []
        reached = {"share": ours["share"]}
        for scorer, run in runs.items():
            difference = max(abs(a - b) for a, b in zip(ours["log_odds"], run["log_odds"], strict=False))
            reached[scorer] = run["seconds"] / ours["seconds"]
            lines.append([scorer, len(run["log_odds"]), run["seconds"], reached[scorer], difference])
            if difference > TOLERANCES[SETTINGS[setting][1]] or run["ids"] != ours["ids"]:
                faults.append(f"{setting}: {scorer} does not agree")
        print("\n{}, {}, {} shots, {} rows".format(*SETTINGS[setting]))
        titles = ["scorer", "prompts timed", "seconds for all", "times as long", "largest difference"]
        print(tabulate(lines, titles, floatfmt=("", "", ".1f", ".2f", ".2g")))
        print(f"{ours['share']:.0%} of {ours['rate'] / 1e9:.0f} GFLOP/s, in {ours['gigabytes']:.2f} GB", flush=True)
        faults += [
            f"{name} is under {least}" for name, least in TARGETS.items() if setting == "main" and reached[name] < least
        ]
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
