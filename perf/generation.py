"""Greedy generation by the transformers engine, beside vLLM and llama.cpp, in float32 on the same token ids and cores.

The rows share a 16-shot prefix. No token ends a reply, so every engine writes as many. Each engine runs in a process
of its own, after a warm-up, and loading its weights is not timed. llama.cpp takes one row after another, since four
slots were slower, and its time is scaled from five rows.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import peers
from processes import cost_of
from scoring import CLEARLY_SLOWER, LLAMA, MODEL, OURS, VLLM, probes_of
from tabulate import tabulate

from tabgate import Generation, Prompt
from tabgate.engines.local.model import LocalEngine
from tabgate.models.specs import resolve_model
from tabgate.project import open_project
from tabgate.running.evaluation import Evaluator

LEAD = 1.5
REQUEST = "\nWeigh each feature in turn before you answer."
# llama.cpp's flash attention holds keys and values in 16 bits, so a close choice may go the other way.
LEAST_AGREEMENT = {OURS: 1, VLLM: 0.9, LLAMA: 0.5}
ROWS_FOR_LLAMA = 4

Writer = Callable[[list[Prompt], int], list[str]]


@contextmanager
def opened(writer: str, engine: LocalEngine) -> Iterator[Writer]:
    model = engine.model
    model.stop_tokens = frozenset()
    if writer != LLAMA:
        yield lambda prompts, tokens: [
            reply.text for _, reply in sorted(engine.generate(prompts, (), Generation(tokens)))
        ]
        return

    def write(prompts: list[Prompt], tokens: int) -> list[str]:
        settings = {"n_predict": tokens, "temperature": 0, "ignore_eos": True}
        bodies = [settings | {"prompt": ids.tolist()} for ids in model.encode(prompts)]
        return [peers.complete_by_llama(url, body)["content"] for body in bodies]

    with peers.llama_server(model.checkpoint.download_weights(), "F32", peers.LLAMA_SETTINGS) as url:
        yield write


def measure(options: argparse.Namespace) -> dict:
    spec = resolve_model(
        f"{MODEL},regime=gen,{peers.VLLM_OPTIONS if options.writer == VLLM else 'engine=transformers'}"
    )
    with closing(Evaluator(open_project())) as evaluator:
        _, rows = probes_of(evaluator, spec, {"shots": 16, "rows": 2 * options.rows})
        prompts = [Prompt("", row.user.removesuffix(" Answer is ") + REQUEST) for row in rows[: options.rows]]
        engine = evaluator.backends.engines[spec].engine
        with opened(options.writer, engine) as write:
            write([Prompt("", f"Count on from {number}.") for number in range(4)], 8)
            timing = _timed_on_a_few if options.writer == LLAMA else _timed
            seconds, texts = timing(write, prompts, options.tokens)
        end = engine.model.tokenizer.eos_token
    return {"seconds": seconds, "texts": [text.partition(end)[0] for text in texts]}


def _timed(write: Writer, prompts: list[Prompt], tokens: int) -> tuple[float, list[str]]:
    started = time.perf_counter()
    texts = write(prompts, tokens)
    return time.perf_counter() - started, texts


def _timed_on_a_few(write: Writer, prompts: list[Prompt], tokens: int) -> tuple[float, list[str]]:
    """The first row pays for the prefix, and the next few stand for all the others."""
    first, first_text = _timed(write, prompts[:1], tokens)
    later, texts = _timed(write, prompts[1 : 1 + ROWS_FOR_LLAMA], tokens)
    return first + later * (len(prompts) - 1) / len(texts), first_text + texts


def in_own_process(writer: str) -> dict:
    python, environment = (peers.VLLM_PYTHON, peers.VLLM_ENVIRONMENT) if writer == VLLM else (sys.executable, {})
    with tempfile.NamedTemporaryFile() as out:
        cost_of([python, __file__, *sys.argv[1:], f"--writer={writer}", f"--out={out.name}"], None, environment)
        found = json.load(out)
    print(f"{writer}: {found['seconds']:.1f} s", file=sys.stderr, flush=True)
    return found


def agreement(ours: list[str], theirs: list[str]) -> float:
    """The share of replies that are the same, up to where the model would have stopped."""
    return statistics.mean(other.startswith(own) for own, other in zip(ours, theirs, strict=False))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--tokens", type=int, default=64, help="of each reply")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--writer", help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.writer:
        options.out.write_text(json.dumps(measure(options)))
        return 0

    runs = {writer: [in_own_process(writer)] for writer in (OURS, VLLM, LLAMA)}
    least = min(runs[peer][0]["seconds"] for peer in (VLLM, LLAMA))
    rivals = [peer for peer in (VLLM, LLAMA) if runs[peer][0]["seconds"] < CLEARLY_SLOWER * least]
    for _ in range(options.rounds - 1):
        for writer in (OURS, *rivals):
            runs[writer].append(in_own_process(writer))

    seconds = {writer: statistics.median(run["seconds"] for run in own) for writer, own in runs.items()}
    alike = {writer: agreement(runs[OURS][0]["texts"], own[0]["texts"]) for writer, own in runs.items()}
    lines = [[name, len(runs[name]), seconds[name], seconds[name] / seconds[OURS], alike[name]] for name in runs]
    print(tabulate(lines, ["engine", "runs", "seconds", "times as long", "same reply"], floatfmt=".2f"))
    agree = all(alike[writer] >= LEAST_AGREEMENT[writer] for writer in runs)
    return int(not agree or min(seconds[peer] for peer in rivals) < LEAD * seconds[OURS])


if __name__ == "__main__":
    sys.exit(main())
