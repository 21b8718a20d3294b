"""A grid of shots and feature removals, from the command to the summary, beside one vLLM engine with all its prompts.

The removals and the rows are those of the quick profile in cases/test_feature_shift.py. Each side is a new process
with no cached reply. vLLM is handed the token ids of the distinct prompts, and computes no metric.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import peers
from processes import PYTEST, cost_of, write_project
from scoring import MODEL, TOLERANCES, VLLM, probes_of
from tabulate import tabulate

from tabgate.engines.local.label_scoring import NextTokenQuery
from tabgate.models.specs import resolve_model
from tabgate.project import open_project
from tabgate.running.evaluation import Evaluator

GRID = {"shots": [4, 8, 16, 32], "shift": ["none", "most:40", "least:40", "most:100"]}
OURS = f"{MODEL},engine=transformers"
LEAD = 2


def as_vllm(folder: Path) -> None:
    probes = [
        NextTokenQuery(np.array(ids), tuple(tokens)) for ids, tokens in json.loads((folder / "probes.json").read_text())
    ]
    with closing(Evaluator(open_project())) as evaluator:
        score = peers.by_engine(evaluator.backends.engines[f"{MODEL},{peers.VLLM_OPTIONS}"].engine.read)
        score([NextTokenQuery(np.array([100]), probes[0].tokens)])
        started = time.perf_counter()
        log_odds = score(probes)
        (folder / "vllm.json").write_text(json.dumps([time.perf_counter() - started, log_odds]))


def one_round(folder: Path, grid: dict) -> list[float]:
    """Our seconds, vLLM's, those of its scoring alone, and the largest difference in log-odds."""
    axes = ", ".join(f"{name}={value!r}" for name, value in grid.items())
    write_project(folder, f"dataset='compas', serializer='feat_val', {axes}")
    os.environ["TABGATE_CACHE_DIR"] = str(folder)
    ours = cost_of([*PYTEST, f"--model={OURS}"], folder).seconds
    with closing(Evaluator(open_project())) as evaluator:
        probes, prompts = probes_of(evaluator, resolve_model(OURS), grid)
        engine = evaluator.backends.engines[OURS]
        keys = engine.keys(prompts, ["0", "1"], None)
        replies = engine.stored(keys, ["0", "1"], None)
    log_odds = [replies[key].logprobs[1] - replies[key].logprobs[0] for key in keys]
    (folder / "probes.json").write_text(json.dumps([[probe.ids.tolist(), probe.tokens] for probe in probes]))
    theirs = cost_of([peers.VLLM_PYTHON, __file__, f"--as-vllm={folder}"], None, peers.VLLM_ENVIRONMENT).seconds
    scoring, their_log_odds = json.loads((folder / "vllm.json").read_text())
    print(f"{len(keys)} prompts: ours {ours:.0f} s, vLLM {theirs:.0f} s", file=sys.stderr, flush=True)
    return [ours, theirs, scoring, np.abs(np.subtract(log_odds, their_log_odds)).max()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--as-vllm", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_vllm:
        as_vllm(options.as_vllm)
        return 0
    rounds = []
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            rounds.append(one_round(Path(scratch), GRID | {"rows": options.rows}))
    *times, difference = map(statistics.median, zip(*rounds, strict=True))
    names = ["pytest, from the command to the summary", "vLLM, with its start", "vLLM, scoring alone"]
    lines = [[name, seconds, seconds / times[0]] for name, seconds in zip(names, times, strict=True)]
    print(tabulate(lines, ["", "seconds", "times as long"], floatfmt=("", ".0f", ".2f")))
    print(f"The log-odds differ by at most {difference:.1g}.")
    return int(times[1] < LEAD * times[0] or difference > TOLERANCES[VLLM])


if __name__ == "__main__":
    sys.exit(main())
