"""How often a metric's 95% interval holds the truth, and how the gate does on rows that come in groups.

python perf/intervals.py [--samples 1000]
"""

import argparse
import math
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr, ndtri
from tabulate import tabulate

from tabgate import Predictions
from tabgate.core.settings import GateSettings
from tabgate.results.result import GROUP
from tabgate.stats.metrics import METRICS
from tabgate.stats.sample import Floats, Sample

sys.path.append(str(Path(__file__).parents[1] / "tests"))
simulated = import_module("support.builds")
SIZES = (48, 128, 256, 500)
DESIGNS = [(5, True), (14, True), (14, False), (50, True), (50, False), (500, True)]

T = TypeVar("T")


def repeated(work: Callable[[int], T], times: int) -> list[T]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(work, range(times), chunksize=10))


def classifier(random: np.random.Generator, rows: int, confidence: float) -> Sample:
    """Its log-odds are the true ones times `confidence`."""
    odds = random.normal(-0.5, 1.3, rows)
    labels = (random.random(rows) < expit(odds)).astype(np.int64)
    return Sample(np.arange(rows), labels, (odds > 0).astype(float), confidence * odds)


def regressor(random: np.random.Generator, rows: int, errors: str) -> Sample:
    draws = {
        "normal": random.normal(size=rows),
        "log-normal": random.lognormal(size=rows),
        "Student's t with 3 degrees of freedom": random.standard_t(3, rows),
        "normal, 2% of them ten times as large": random.normal(size=rows) * np.where(random.random(rows) < 0.02, 10, 1),
    }
    return Sample(np.arange(rows), np.zeros(rows), draws[errors])


Draw = Callable[[np.random.Generator, int], Sample]
CALIBRATED, OVERCONFIDENT = partial(classifier, confidence=1), partial(classifier, confidence=3)
ERRORS = ("normal", "log-normal", "Student's t with 3 degrees of freedom", "normal, 2% of them ten times as large")
COVERED: list[tuple[str, str, Draw]] = [
    *((name, "calibrated", CALIBRATED) for name in ("roc_auc", "f1", "accuracy", "balanced_accuracy")),
    *((name, "calibrated", CALIBRATED) for name in ("brier", "log_loss", "clipped_log_loss", "ece")),
    *(
        (name, "log-odds three times too large", OVERCONFIDENT)
        for name in ("brier", "log_loss", "clipped_log_loss", "ece")
    ),
    *(("rmse", f"errors: {errors}", partial(regressor, errors=errors)) for errors in ERRORS),
]


def covers(number: int, name: str, draw: Draw, rows: int, truth: float) -> bool:
    _, low, high = METRICS[name][0].estimate(draw(np.random.default_rng([number, rows]), rows))
    return low <= truth <= high


def coverage(samples: int) -> str:
    lines = []
    for name, title, draw in COVERED:
        truth = METRICS[name][0].value(draw(np.random.default_rng(0), 4_000_000))
        hits = [repeated(partial(covers, name=name, draw=draw, rows=rows, truth=truth), samples) for rows in SIZES]
        lines.append([name, title, *(f"{statistics.fmean(each):.0%}" for each in hits)])
    return tabulate(lines, ["Metric", "Model", *(f"{rows} rows" for rows in SIZES)], tablefmt="github")


def grouped(random: np.random.Generator, count: int, even: bool, size: int = 25) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's group and label. Uneven groups have log-normal sizes. Half of a label's variance is its group's."""
    sizes = np.full(count, size) if even else np.ceil(size * random.lognormal(-0.5, 1, count)).astype(int)
    groups = np.repeat(np.arange(count), sizes)
    return groups, (alike(random, groups) > 0.3).astype(np.int64)


def alike(random: np.random.Generator, groups: NDArray[Any]) -> Floats:
    """Standard normal values, correlated by 0.5 within a group."""
    return (random.normal(size=groups.max() + 1)[groups] + random.normal(size=len(groups))) / math.sqrt(2)


def grouped_sample(random: np.random.Generator, name: str, count: int, even: bool, size: int = 25) -> Sample:
    groups, labels = grouped(random, count, even, size)
    rows, noise = np.arange(len(groups)), alike(random, groups)
    if name == "rmse":
        return Sample(rows, labels.astype(float), labels + noise, groups=groups)
    scores = labels - 0.5 + noise
    return Sample(rows, labels, (scores > 0) * 1.0, scores, groups=groups)


def covers_with_groups(number: int, name: str, count: int, even: bool, truth: float) -> tuple[bool, ...]:
    """With the groups, and as if the rows were independent."""
    sample = grouped_sample(np.random.default_rng([number, count]), name, count, even)
    estimates = (METRICS[name][0].estimate(each) for each in (sample, replace(sample, groups=None)))
    return tuple(not (truth < low or high < truth) for _, low, high in estimates)


def verdicts_with_groups(number: int, count: int, even: bool, lost: bool) -> tuple[str, ...]:
    """Of ROC-AUC, with the groups and without. Old and new scores are correlated by 0.9."""
    random = np.random.default_rng([number, count, 1])
    groups, labels = grouped(random, count, even)
    before = alike(random, groups)
    after = 0.9 * before + math.sqrt(1 - 0.9**2) * alike(random, groups)
    scores = labels - 0.5 + before, skill_after_losing(lost) * (labels - 0.5) + after
    results = simulated.World().on_labels(random, labels)
    verdicts = []
    for extras in ({GROUP: groups}, {}):
        old, new = (
            replace(result, predictions=Predictions((own > 0) * 1.0, own, extras))
            for result, own in zip(results, scores, strict=True)
        )
        verdicts.append(simulated.verdict_of(old, new, GateSettings(checks=("roc_auc",))).verdict)
    return tuple(verdicts)


def skill_after_losing(lost: bool) -> float:
    """A skill of 1 gives a ROC-AUC of 0.76."""
    return math.sqrt(2) * ndtri(ndtr(1 / math.sqrt(2)) - lost * METRICS["roc_auc"][0].margin)


def groups(samples: int) -> str:
    def cells(work: Callable[..., tuple[Any, ...]], counted: Any = True, **given: Any) -> list[str]:
        found = (repeated(partial(work, count=count, even=even, **given), samples) for count, even in DESIGNS)
        return ["{:.0%} ({:.0%})".format(*np.mean(np.array(each) == counted, axis=0)) for each in found]

    lines = []
    for name in ("roc_auc", "accuracy", "balanced_accuracy", "f1", "log_loss", "ece", "rmse"):
        truth = METRICS[name][0].value(grouped_sample(np.random.default_rng(0), name, 4_000_000, True, size=1))
        lines.append([f"{name} is covered", *cells(covers_with_groups, name=name, truth=truth)])
    lines.append(["passes with the margin lost", *cells(verdicts_with_groups, "passed", lost=True)])
    lines.append(["worse with no loss", *cells(verdicts_with_groups, "worse", lost=False)])
    lines.append(["passes with no loss", *cells(verdicts_with_groups, "passed", lost=False)])
    titles = [f"{count} {'even' if even else 'uneven'} groups" for count, even in DESIGNS]
    return tabulate(lines, ["Counting groups (ignoring them)", *titles], tablefmt="github")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    for part in (coverage, groups):
        print(part(parser.parse_args().samples), end="\n\n", flush=True)
