"""The prefix tree beside lm-eval, on the same token ids, dtype and cores. Run it with `make perf`.

Each scorer runs in a process of its own, so that its peak memory is its own. Loading the weights is not timed.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from tabulate import tabulate

from tabgate.case import MAIN_STUDY, Case, expand
from tabgate.engines.calls import Prompt
from tabgate.engines.transformers_engine import TransformersEngine
from tabgate.errors import TabgateError
from tabgate.evaluation import Evaluator
from tabgate.models.language import row_questions
from tabgate.models.specs import resolve_model
from tabgate.project import open_project

LABELS = ("0", "1")
LEAST_RATIO, MOST_GIGABYTES = 12, 3


@dataclass(frozen=True)
class Timing:
    seconds: float
    log_odds: list[float]
    gigabytes: float


def prepare(case: Case) -> tuple[TransformersEngine, list[Prompt]]:
    """The engine with no cache before it, and the distinct prompts, since both scorers run a repeated one once."""
    evaluator = Evaluator(open_project())
    prompts = list(dict.fromkeys(row_questions(evaluator.set_up(case).problems[0], case.model.language).prompts))
    engine = evaluator.backends.engines[case.model].engine
    assert isinstance(engine, TransformersEngine)
    return engine, prompts


def timed(score: Callable[[], list[float]], scale: float = 1.0) -> Timing:
    started = time.perf_counter()
    log_odds = score()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timing((time.perf_counter() - started) * scale, log_odds, peak / 1e9)


def run_tabgate(case: Case, sample: int) -> Timing:
    """Every prompt, tokenising included."""
    engine, prompts = prepare(case)
    list(engine.score([Prompt("", "Warm up.")], LABELS))

    def score() -> list[float]:
        replies = dict(engine.score(prompts, LABELS))
        return [replies[row].logprobs[1] - replies[row].logprobs[0] for row in range(len(prompts))]

    return timed(score)


def run_lm_eval(case: Case, sample: int) -> Timing:
    """The first prompts, already tokenised. Each costs the same, so the time is scaled to all of them."""
    from lm_eval.models.huggingface import HFLM

    engine, prompts = prepare(case)
    joins = engine.model.join(prompts[:sample], LABELS)
    peer = HFLM(str(engine.model.checkpoint.with_weights()), dtype=engine.dtype, device=engine.device, batch_size=1)
    peer._loglikelihood_tokens([(None, [1, 2, 3], [4])], disable_tqdm=True)
    requests = [(None, join.context.tolist(), list(path)) for join in joins for path in join.paths]

    def score() -> list[float]:
        values = [value for value, _ in peer._loglikelihood_tokens(requests, disable_tqdm=True)]
        return [one - zero for zero, one in zip(values[::2], values[1::2], strict=True)]

    return timed(score, len(prompts) / len(joins))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2-135m,dtype=float32,engine=transformers")
    parser.add_argument("--dataset", default="compas")
    parser.add_argument("--shots", default=16)
    parser.add_argument("--rows", default=256)
    parser.add_argument("--sample", type=int, default=12, help="prompts on which lm-eval is timed")
    options = parser.parse_args()
    axes = {"dataset": options.dataset, "serializer": "feat_val", "shots": options.shots, "rows": options.rows}
    (case,) = expand(MAIN_STUDY, axes, [resolve_model(options.model)])

    timings = []
    for scorer in (run_tabgate, run_lm_eval):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            timings.append(process.submit(scorer, case, options.sample).result())
    ours, theirs = timings
    ratio = theirs.seconds / ours.seconds
    difference = max(abs(a - b) for a, b in zip(ours.log_odds, theirs.log_odds, strict=False))

    print(f"{case.id}: {len(ours.log_odds)} distinct prompts")
    rows = [
        ["tabgate", len(ours.log_odds), ours.seconds, ours.gigabytes],
        ["lm-eval", len(theirs.log_odds), theirs.seconds, theirs.gigabytes],
    ]
    print(tabulate(rows, ["scorer", "prompts timed", "seconds for all", "peak GB"], floatfmt=("", "", ".0f", ".2f")))
    print(f"{ratio:.1f} times faster (target: {LEAST_RATIO}, in under {MOST_GIGABYTES} GB)")
    print(f"log-odds differ by at most {difference:.1e}")
    agree = difference < 1e-4 or case.model.options.get("dtype") != "float32"
    return 0 if ratio >= LEAST_RATIO and ours.gigabytes < MOST_GIGABYTES and agree else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TabgateError as error:
        sys.exit(str(error))
