"""The transformers engine beside vLLM, llama.cpp and lm-eval, on the same token ids and cores, with no call cache.

Each scorer runs in a process of its own, after a warm-up. Loading weights and tokenising are not timed. Ours takes
turns with the peers, and the figures are medians. A peer that is clearly not the faster one is timed once.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers
from processes import cost_of
from tabulate import tabulate

from tabgate.engines.local.label_scoring import NextTokenQuery
from tabgate.engines.local.prefix_tree import packs
from tabgate.models.specs import resolve_model
from tabgate.project import open_project
from tabgate.running.axes import MAIN_STUDY, expand_grid
from tabgate.running.evaluation import Evaluator


class Work(NamedTuple):
    """A case on compas. Its targets are a `lead` over the faster peer, and a `share` of the matmul rate."""

    axes: dict
    lead: float
    share: float = 0.0


WORK = {
    "16-shots": Work({"shots": 16}, lead=2, share=0.65),
    "no-shots": Work({"shots": 0}, lead=1.5),
    "nearest": Work({"shots": 8, "method": "nearest"}, lead=1.5),
}
CASE = {"dataset": "compas", "serializer": "feat_val"}
MODEL = "smollm2-135m,dtype=float32,device=cpu"
OURS, VLLM, LLAMA, LLAMA_8_BITS, PLAIN = "tabgate", "vLLM", "llama.cpp", "llama.cpp Q8_0", "lm-eval"
# In log-odds. llama.cpp's flash attention holds keys and values in 16 bits.
TOLERANCES = {OURS: 0, VLLM: 1e-3, PLAIN: 1e-4, LLAMA: 0.1, LLAMA_8_BITS: np.inf}
PROMPTS_FOR_LM_EVAL = 4
CLEARLY_SLOWER = 1.2


def matmul_rate() -> float:
    """FLOP/s of a large square product over five seconds, by the quicker of torch's own kernel and oneDNN."""
    import torch

    from tabgate.engines.local.cpu_linear import PackedLinear, can_pack

    square, rates = torch.randn(2048, 2048), []
    for kernel in [square.mm, *([PackedLinear(square)] if can_pack(square.dtype) else [])]:
        kernel(square)
        started, count = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < 5:
            kernel(square)
            count += 1
        rates.append(count * 2 * len(square) ** 3 / seconds)
    return max(rates)


def useful_flop(config, probes: list[NextTokenQuery]) -> float:
    """The products that no scorer can do without: each distinct prefix once, attending to its own ancestors."""
    depths = np.concatenate([pack.depths for pack in packs([probe.ids for probe in probes], 256)])
    width, kv_width = config.hidden_size, config.num_key_value_heads * config.head_dim
    weights = width * (2 * width + 2 * kv_width + 3 * config.intermediate_size)
    # Of the last layer, only the rows' last tokens matter, so it is left out.
    return float((config.num_hidden_layers - 1) * (2 * weights * len(depths) + 4 * width * (depths + 1).sum()))


def probes_of(evaluator: Evaluator, spec, grid: dict) -> tuple[list[NextTokenQuery], list]:
    """The distinct prompts of a grid on compas. So every scorer is spared the rows that repeat another."""
    prompts = {}
    for case in expand_grid(MAIN_STUDY, CASE | grid, [spec]):
        setup = evaluator.set_up(case)
        for problem in setup.all_problems:
            for questions in setup.protocol.questions(problem, spec.language):
                prompts |= dict.fromkeys(questions.prompts)
    joins = evaluator.backends.engines[spec].engine.model.tokenize_with_labels(list(prompts), questions.labels)
    return [NextTokenQuery(join.context, tuple(token for (token,) in join.paths)) for join in joins], list(prompts)


@contextmanager
def opened(scorer: str, engine) -> Iterator[peers.Scorer]:
    folder = engine.model.checkpoint.download_weights()
    if scorer in (LLAMA, LLAMA_8_BITS):
        with peers.by_llama_cpp(folder, "F32" if scorer == LLAMA else "Q8_0") as score:
            yield score
    else:
        yield peers.by_lm_eval(folder, "float32") if scorer == PLAIN else peers.by_engine(engine.read)


def measure(scorer: str, work: str, rows: int) -> dict:
    from sklearn.metrics import roc_auc_score

    spec = resolve_model(f"{MODEL},{peers.VLLM_OPTIONS if scorer == VLLM else 'engine=transformers'}")
    with closing(Evaluator(open_project())) as evaluator:
        grid = WORK[work].axes | {"rows": rows}
        probes, prompts = probes_of(evaluator, spec, grid)
        engine = evaluator.backends.engines[spec].engine
        timed = probes[:PROMPTS_FOR_LM_EVAL] if scorer == PLAIN else probes
        with opened(scorer, engine) as score:
            # It has the end of a prompt, so that the labels are likely, and shares no start with any.
            score(
                [
                    NextTokenQuery(
                        np.concatenate([np.arange(100, 400, dtype=np.int32), probes[0].ids[-150:]]), probes[0].tokens
                    )
                ]
            )
            before = matmul_rate() if scorer == OURS else 0
            started = time.perf_counter()
            log_odds = score(timed)
            seconds = (time.perf_counter() - started) * len(probes) / len(timed)
        found = {"seconds": seconds, "log_odds": log_odds, "ids": sum(int(probe.ids.sum()) for probe in probes)}
        if scorer == OURS:
            found["rate"] = (before + matmul_rate()) / 2
            found["share"] = useful_flop(engine.model.config, probes) / seconds / found["rate"]
        if scorer != PLAIN:
            (case,) = expand_grid(MAIN_STUDY, CASE | grid, [spec])
            setup = evaluator.set_up(case)
            of_prompt = dict(zip(prompts, log_odds, strict=True))
            asked = setup.protocol.questions(setup.problems[0], spec.language)
            scores = [of_prompt[prompt] for questions in asked for prompt in questions.prompts]
            found["roc_auc"] = roc_auc_score(setup.split.test.target, scores)
    return found


def in_own_process(scorer: str, work: str, rows: int) -> dict:
    python, environment = (peers.VLLM_PYTHON, peers.VLLM_ENVIRONMENT) if scorer == VLLM else (sys.executable, {})
    with tempfile.NamedTemporaryFile() as out:
        cost_of(
            [python, __file__, work, f"--rows={rows}", f"--scorer={scorer}", f"--out={out.name}"], None, environment
        )
        found = json.load(out)
    print(f"{work}, {scorer}: {found['seconds']:.1f} s", file=sys.stderr, flush=True)
    return found


def compare(work: str, rows: int, rounds: int, servers: list[str]) -> list[str]:
    """Print the table, and give the faults."""
    runs = {scorer: [in_own_process(scorer, work, rows)] for scorer in (OURS, *servers, PLAIN)}
    as_precise = [peer for peer in servers if peer != LLAMA_8_BITS]
    least = min(runs[peer][0]["seconds"] for peer in as_precise)
    rivals = [peer for peer in as_precise if runs[peer][0]["seconds"] < CLEARLY_SLOWER * least]
    for _ in range(rounds - 1):
        for scorer in (OURS, *rivals):
            runs[scorer].append(in_own_process(scorer, work, rows))

    def median(scorer: str, name: str) -> float:
        return statistics.median(run[name] for run in runs[scorer])

    ours = runs[OURS][0]
    leads = {scorer: median(scorer, "seconds") / median(OURS, "seconds") for scorer in runs}
    lines, faults = [], []
    for scorer, (run, *_) in runs.items():
        moves = np.abs(np.subtract(ours["log_odds"][: len(run["log_odds"])], run["log_odds"]))
        timing = [len(runs[scorer]), median(scorer, "seconds"), leads[scorer]]
        lines.append([scorer, *timing, moves.mean(), moves.max(), run.get("roc_auc")])
        if moves.max() > TOLERANCES[scorer] or run["ids"] != ours["ids"]:
            faults.append(f"{work}: {scorer} does not agree")
    print(f"\n{work}, {rows} rows, {len(ours['log_odds'])} distinct prompts")
    titles = ["scorer", "runs", "seconds", "times as long", "log-odds differ by", "at most", "ROC-AUC"]
    print(tabulate(lines, titles, floatfmt=("", "", ".1f", ".2f", ".2g", ".2g", ".4f")))
    print(f"{median(OURS, 'share'):.0%} of {median(OURS, 'rate') / 1e9:.0f} GFLOP/s", flush=True)
    if min(leads[peer] for peer in rivals) < WORK[work].lead:
        faults.append(f"{work}: the lead is under {WORK[work].lead}")
    if median(OURS, "share") < WORK[work].share:
        faults.append(f"{work}: the share of the matmul rate is under {WORK[work].share:.0%}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", default=list(WORK), help=f"any of {', '.join(WORK)}")
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without-llama", action="store_true", help="it takes most of the time on long prompts")
    parser.add_argument("--scorer", help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.scorer:
        options.out.write_text(json.dumps(measure(options.scorer, options.work[0], options.rows)))
        return 0
    servers = [VLLM] if options.without_llama else [VLLM, LLAMA, LLAMA_8_BITS]
    faults = [fault for work in options.work for fault in compare(work, options.rows, options.rounds, servers)]
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
