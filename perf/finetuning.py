"""LoRA on 64 rows of compas beside a plain peft loop, with the same start, batches, optimiser and schedule.

Each runs in a process of its own, and is timed from loading the weights to saving the adapter. They take turns, and the
figures are medians.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from processes import cost_of
from tabulate import tabulate

from tabgate.engines.finetune import training
from tabgate.engines.finetune.weights_cache import FineTuningJob
from tabgate.engines.progress import no_progress
from tabgate.models.specs import resolve_model
from tabgate.project import open_project
from tabgate.running.axes import MAIN_STUDY, expand_grid
from tabgate.running.evaluation import Evaluator

CASE = {"dataset": "compas", "serializer": "feat_val", "shots": 64}
LEAD = 2
# Rounding errors grow from step to step.
LOSSES_WITHIN = 0.01


def ours(job: FineTuningJob, folder: Path) -> list[float]:
    return training.train(job.base, job.examples(), job.recipe, "cpu", folder, no_progress)


def plain(job: FineTuningJob, folder: Path) -> list[float]:
    recipe, examples = job.recipe, job.examples()
    torch.manual_seed(recipe.seed)
    base = transformers.AutoModelForCausalLM.from_pretrained(
        job.base.checkpoint.download_weights(), dtype=torch.float32
    )
    lora = peft.LoraConfig(
        task_type="CAUSAL_LM", r=training.RANK, lora_alpha=training.ALPHA, target_modules="all-linear"
    )
    model = peft.get_peft_model(base, lora)
    weights = [each for each in model.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=recipe.learning_rate, weight_decay=0.0)
    steps = recipe.steps(len(examples))
    rising = math.ceil(training.WARM_UP * steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / rising, (steps - step) / (steps - rising + 1))
    )
    random = np.random.RandomState(recipe.seed)
    losses = []
    for _ in range(recipe.epochs):
        of_batches = []
        for places in random.permutation(len(examples)).reshape(-1, recipe.batch_size):
            batch = [examples[place] for place in places]
            ids = padded([[*prompt, *answer] for prompt, answer in batch], 0)
            labels = padded([[-100] * len(prompt) + list(answer) for prompt, answer in batch], -100)
            # The padding comes last, so it needs no mask, and attention keeps its quickest kernel.
            loss = model(input_ids=ids, labels=labels, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, training.MAX_GRADIENT_NORM)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            of_batches.append(loss.item())
        losses.append(statistics.fmean(of_batches))
    model.save_pretrained(folder, save_embedding_layers=False)
    return losses


def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=filler)


LOOPS = {"tabgate": ours, "plain peft": plain}


def measure(loop: str, epochs: int) -> list[float]:
    """The seconds, and the loss of the last epoch."""
    spec = resolve_model(f"smollm2-135m,finetune=lora,device=cpu,epochs={epochs}")
    (case,) = expand_grid(MAIN_STUDY, CASE, [spec])
    with closing(Evaluator(open_project())) as evaluator, tempfile.TemporaryDirectory() as folder:
        job = spec.source.training(spec, evaluator.set_up(case).problems[0], evaluator.backends)
        job.examples()
        started = time.perf_counter()
        losses = LOOPS[loop](job, Path(folder))
        return [time.perf_counter() - started, losses[-1]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--loop", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.loop:
        print(f"\n{json.dumps(measure(options.loop, options.epochs))}")
        return 0
    runs: dict[str, list] = {loop: [] for loop in LOOPS}
    for _ in range(options.rounds):
        for loop in LOOPS:
            cost = cost_of([sys.executable, __file__, f"--loop={loop}", f"--epochs={options.epochs}"])
            runs[loop].append([*json.loads(cost.output.splitlines()[-1]), cost.megabytes])
            print(loop, runs[loop][-1], file=sys.stderr, flush=True)
    medians = {loop: list(map(statistics.median, zip(*each, strict=True))) for loop, each in runs.items()}
    (seconds, loss, _), (their_seconds, their_loss, _) = medians.values()
    lines = [[loop, *figures, figures[0] / seconds] for loop, figures in medians.items()]
    titles = ["loop", "seconds", "loss of the last epoch", "peak MB", "times as long"]
    print(tabulate(lines, titles, floatfmt=("", ".0f", ".4f", ".0f", ".2f")))
    return int(their_seconds < LEAD * seconds or abs(loss - their_loss) > LOSSES_WITHIN)


if __name__ == "__main__":
    sys.exit(main())
