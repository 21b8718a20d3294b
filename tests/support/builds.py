"""Simulated pairs of builds whose true loss is known, for the tests of the gate and for perf/gate.py."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, logit, ndtri

from tabgate import Case, Predictions, Result
from tabgate.compare.checks import Check, make_checks
from tabgate.compare.decision import ErrorRates, decide
from tabgate.compare.estimation import estimate_loss, mean_loss
from tabgate.compare.pairing import Pair
from tabgate.compare.same_model import is_same_model
from tabgate.core.settings import GateSettings
from tabgate.gate.early_stopping import early_levels, interim_sizes, is_settled
from tabgate.gate.goldens.golden import Golden
from tabgate.gate.verdicts import GateRules, judge
from tabgate.models.predictions import log_odds
from tabgate.models.specs import resolve_model
from tabgate.results.statuses import PASSED
from tabgate.stats.metric import Metric
from tabgate.stats.metrics import metric_for

LIMITS = GateSettings()
POPULATION = 400_000
# Quantiles to interpolate between, which is far quicker than computing each.
SHARES = np.concatenate([np.geomspace(1e-9, 0.01, 400), np.linspace(0.01, 1 - 1e-9, 2000)])
CHI_SQUARED = chdtri(3, 1 - SHARES)
ERRORS = {
    "normal": lambda z, u: z,
    "log-normal": lambda z, u: np.exp(z),
    "Student's t(3)": lambda z, u: z / np.sqrt(np.interp(u, SHARES, CHI_SQUARED) / 3),
    "2% ten times as large": lambda z, u: z * np.where(u < 0.02, 10, 1),
}


def average_precision(sample):
    """A metric of a user's, with no influence of its own."""
    labels = sample.labels[np.argsort(-sample.scores)]
    return (labels * labels.cumsum() / np.arange(1, len(labels) + 1)).sum() / labels.sum() if labels.any() else math.nan


OWN = {
    "own: average precision": Metric(average_precision, ("binary",)),
    "own: MAE": Metric(
        lambda each: np.abs(each.predictions - each.labels).mean(), ("regression",), False, bounded=False
    ),
}


@dataclass(frozen=True)
class World:
    """Two builds whose noise is correlated. The new one is harmed in one way, to a `severity` from 0 to 1.

    `shares` are those of the classes, and a regression has none. `harm` is `weaker` in all rows, `ruined` in some rows,
    `ruined in the rare class`, or `overconfident`. With `answers_only`, the builds give decisions and no scores.
    """

    shares: tuple = (0.5, 0.5)
    correlation: float = 0.9
    harm: str = "weaker"
    errors: str = "normal"
    auc: float = 0.8
    answers_only: bool = False
    shifted: bool = False

    @property
    def task(self):
        return {0: "regression", 2: "binary"}.get(len(self.shares), "multiclass")

    def builds(self, random, rows, severity=0.0, **case):
        """The old result and the new one."""
        labels = random.choice(len(self.shares), rows, p=self.shares) if self.shares else random.normal(0, 2, rows)
        return self.on_labels(random, labels, severity, **case)

    def on_labels(self, random, labels, severity=0.0, shared=None, **case):
        """`shared` is the generator of the noise, if several cases have the same."""
        shape = (len(labels), len(self.shares)) if self.task == "multiclass" else len(labels)
        old = random.normal(size=shape)
        new = self.correlation * old + math.sqrt(1 - self.correlation**2) * (shared or random).normal(size=shape)
        # A row that is hard for one build is hard for the other too, as far as they are correlated.
        tails = random.random((2, len(labels)))
        tails[1] = np.where(random.random(len(labels)) < self.correlation, tails[0], tails[1])
        hit = random.random(len(labels))
        results = []
        for noise, tail, own in ((old, tails[0], 0.0), (new, tails[1], severity)):
            values, scores = self._answers(labels, noise * (1 + 0.3 * self.shifted), tail, hit, own)
            extras = {}
            if self.shifted:
                extras["intact_prediction"], intact_scores = self._answers(labels, noise, tail, hit, 0.0)
                extras |= {} if intact_scores is None else {"intact_score": intact_scores}
            results.append(self._result(labels, Predictions(values, scores, extras), len(results), case))
        return results

    def _answers(self, labels, noise, tail, hit, severity):
        if not self.shares:
            errors = ERRORS[self.errors](noise, tail)
            if self.harm == "ruined":
                size = 5 * {"normal": 1, "log-normal": math.e, "Student's t(3)": 3**0.5}.get(self.errors, 2.98**0.5)
                return labels + np.where(hit < severity, size, errors), None
            return labels + errors * (1 + severity), None

        skill = math.sqrt(2) * ndtri(self.auc)
        signal = skill * (1 - 4 * severity if self.harm == "weaker" else 1)
        ruined = (hit < severity) & self.harm.startswith("ruined")
        if self.harm == "ruined in the rare class":
            ruined &= labels == len(self.shares) - 1
        if self.task == "binary":
            scores = skill * (signal * (labels - 0.5) + noise) + logit(self.shares[1])
            scores = np.where(ruined, np.where(labels, -7, 7) + noise / 10, scores)
        else:
            truth = np.eye(len(self.shares))[labels]
            logits = skill * (signal * truth + noise) + np.log(self.shares)
            scores = log_odds(np.where(ruined[:, None], noise - 7 * truth, logits))
        scores = scores * (1 + 20 * severity if self.harm == "overconfident" else 1)
        values = (scores > 0 if self.task == "binary" else scores.argmax(axis=1)).astype(float)
        return values, 2 * values - 1 if self.answers_only else scores

    def _result(self, labels, predictions, build, case):
        case = Case("simulation", resolve_model("prod=logreg"), **{"dataset": "table"} | case)
        provenance = {"data": case.dataset, "test_rows": "", "weights": f"build {build}"}
        provenance |= {"scores": "answers"} if self.answers_only else {}
        return Result(case, self.task, 0, np.arange(len(labels)), labels, predictions, {}, provenance)


def metric_of(world, name):
    return OWN.get(name) or metric_for(name, world.task)


@cache
def _true_value(world, name, severity, seed):
    """Of the new build, always on the same large sample, so that its noise cancels in a loss."""
    return metric_of(world, name).value(world.builds(np.random.default_rng(seed), POPULATION, severity)[1].sample)


def true_loss(world, name, severity, seed=0):
    """In units of the default margin. It does not depend on the correlation."""
    world = replace(world, correlation=1.0)
    metric = metric_of(world, name)
    before, after = (_true_value(world, name, each, seed) for each in (0.0, severity))
    loss = metric.sign * (before - after) / (1 if metric.bounded else before)
    return loss / Check(name, metric, None, metric.margin, LIMITS.alpha, False).margin_from(before)


@cache
def severity_for(world, name, margins=1.0):
    """That at which the metric has lost so many margins. None if this harm cannot do that."""
    if not true_loss(world, name, 1.0) > margins:
        return None
    return brentq(lambda severity: true_loss(world, name, severity) - margins, 0, 1, rtol=5e-4)


def exact_severity_for(world, name):
    """Corrected on ten more samples. On 100,000 rows, the error of one alone would show as false passes."""
    world = replace(world, correlation=1.0)
    rough = severity_for(world, name)
    if rough is None:
        return None
    lost = np.mean([true_loss(world, name, rough, seed) for seed in range(1, 11)])
    return severity_for(world, name, 1 / lost)


def passes(world, name, rows, severity, random):
    """Whether that one check does."""
    old, new = world.builds(random, rows, severity)
    metric = metric_of(world, name)
    pair = Pair(new, old.predictions.arrays(), old.provenance)
    check = Check(name, metric, np.ones(rows, dtype=bool), metric.margin, LIMITS.alpha, pooled=False)
    loss = estimate_loss(pair, check, is_same_model(pair))
    return decide(mean_loss([loss]), check.margin_from(loss.before), ErrorRates.of(LIMITS.alpha)) == PASSED


def verdict_of(old, new, limits=LIMITS, cases=1):
    """The gate's, on the checks of `limits`."""
    checks = make_checks(new, limits)
    return judge(
        new, Golden.of(old), checks, GateRules(limits, ErrorRates.of(limits.alpha, cases * len(checks))), listed=True
    )


def until_sure(old, new, limits=LIMITS, cases=1):
    """The verdict under --bench-until-sure, and the result on the rows that it took. They come in a random order."""
    rows, checks = len(new.rows), make_checks(new, limits)
    levels = ErrorRates.of(limits.alpha, cases * len(checks))
    for size in interim_sizes(rows):
        asked = np.arange(rows) < size
        arrays = {name: array[asked] for name, array in new.predictions.arrays().items()}
        part = replace(new, rows=new.rows[asked], labels=new.labels[asked], predictions=Predictions.from_arrays(arrays))
        part = replace(part, all_rows=rows, asked=asked, _whole=new)
        verdict = judge(part, Golden.of(old), checks, GateRules(limits, early_levels(levels, rows)), listed=True)
        if is_settled([verdict], part, limits):
            return verdict, part
    return verdict_of(old, new, limits, cases), new
