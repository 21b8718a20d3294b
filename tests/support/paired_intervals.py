"""Simulated pairs of builds for the metrics that teams gate on, and how often their intervals hold the truth."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import logit, ndtri

from support.builds import ERRORS, World
from tabgate.compare.checks import Check
from tabgate.compare.estimation import estimate_loss, mean_loss
from tabgate.compare.pairing import Pair
from tabgate.models.predictions import Predictions
from tabgate.results.result import COSTS, GROUP, SUBGROUP, WEIGHT
from tabgate.stats.metrics import metric_for

POPULATION = 4_000_000
SKILL = 2.6


@dataclass(frozen=True)
class Scenario:
    """A champion and a weaker challenger whose noise is correlated by 0.9. With no `positives`, it is a regression.

    A missed positive costs a log-normal amount, and a false alarm 5. There are three subgroups, one with lower scores.
    With a `group_size`, half of the variance of labels and scores is that of a row's group.
    """

    positives: float | None = 0.2
    weighted: bool = False
    group_size: int = 1
    errors: str = "normal"

    @property
    def task(self):
        return "binary" if self.positives else "regression"

    def builds(self, random, rows):
        groups = np.arange(rows) // self.group_size

        def noise():
            own = random.normal(size=rows)
            return own if self.group_size == 1 else (own + random.normal(size=rows)[groups]) / math.sqrt(2)

        extras = {GROUP: groups} if self.group_size > 1 else {}
        if self.weighted:
            extras[WEIGHT] = random.lognormal(size=rows)
        truth, old = noise(), noise()
        new = 0.9 * old + math.sqrt(1 - 0.9**2) * noise()
        if self.positives:
            labels = (truth > -ndtri(self.positives)).astype(np.int64)
            subgroups = random.choice(3, rows, p=[0.5, 0.3, 0.2])
            extras[f"{SUBGROUP}region"] = subgroups
            extras[COSTS] = np.column_stack([labels * random.lognormal(4, 1, rows), (1 - labels) * 5.0])
            base = logit(self.positives) - 0.5 * (subgroups == 2)
            scores = [base + SKILL * (skill * (labels - 0.5) + own) for skill, own in ((SKILL, old), (2.45, new))]
            answers = [Predictions((own > 0) * 1.0, own, extras) for own in scores]
        else:
            labels, tails = 20 + 3 * truth, random.random(rows)
            answers = [Predictions(labels + ERRORS[self.errors](own, tails), None, extras) for own in (old, 1.05 * new)]
        blank = World((0.5, 0.5) if self.positives else ())
        return [blank._result(labels, own, build, {}) for build, own in enumerate(answers)]


@cache
def _population(scenario, size):
    return [result.sample for result in replace(scenario, group_size=1).builds(np.random.default_rng(0), size)]


@cache
def _true_values(scenario, name, rows, size):
    stem, _, count = name.partition("@")
    # The top k of a sample is the top k/n of the population.
    name = f"{stem}@{int(count) * size // rows}" if stem == "precision_at_top" else name
    return [metric_for(name, scenario.task).value(sample) for sample in _population(scenario, size)]


def coverage(scenario, name, rows, samples, population=POPULATION):
    """The shares of samples in which the truth is in one build's interval, in the paired one, and above that."""
    metric = metric_for(name, scenario.task)
    before, after = _true_values(scenario, name, rows if "top" in name else 0, population)
    true_loss = metric.sign * (before - after) / (1 if metric.bounded else before)
    check = Check(name, metric, np.ones(rows, dtype=bool), None, 0.05, pooled=False)
    hits = []
    for seed in range(samples):
        old, new = scenario.builds(np.random.default_rng([seed, rows]), rows)
        _, least, most = metric.estimate(old.sample)
        low, high = mean_loss([estimate_loss(Pair(new, old.predictions.arrays(), {}), check)]).interval
        # An interval that is not defined claims nothing, and passes nothing.
        hits.append(
            (not (before < least or most < before), not (true_loss < low or high < true_loss), high < true_loss)
        )
    return np.mean(hits, axis=0)
