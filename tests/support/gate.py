"""A release team's gate without pytest around it: the team's table, a model, and one golden in memory."""

from contextlib import closing
from dataclasses import replace

import numpy as np
from scipy.special import expit

import tabgate
from support import make_case
from support.results import verdict_on
from support.team import churn
from tabgate.core.settings import GateSettings, Settings
from tabgate.gate.goldens.golden import Golden
from tabgate.gate.limits import broken_limits
from tabgate.running.evaluation import Evaluator


def true_log_odds(rows):
    return 2 * rows.usage + rows.calls


def noisy(weight):
    """A model that gets worse as the weight grows."""
    return Scorer(lambda rows: true_log_odds(rows) + weight * rows.noise)


class Scorer:
    """It has no `fit`, like what a team wraps around a model that was trained elsewhere."""

    classes_ = np.array([0, 1])

    def __init__(self, log_odds=true_log_odds, threshold=0.5):
        self.log_odds, self.threshold = log_odds, threshold

    def predict_proba(self, rows):
        chance = expit(np.asarray(self.log_odds(rows), dtype=float))
        return np.column_stack([1 - chance, chance])

    def predict(self, rows):
        return (self.predict_proba(rows)[:, 1] > self.threshold).astype(int)


class Gate:
    """`model` is an object, or a spec with the `axes` of its case. Other options are those of `verdict_on`."""

    def __init__(self, folder):
        self.folder, self.golden, self.limits = folder, None, GateSettings()
        self.tables(churn(300, 1), churn(600, 2))

    def tables(self, train, test):
        self.train, self.test = train, test
        train.to_csv(self.folder / "train.csv", index=False)
        test.to_csv(self.folder / "test.csv", index=False)
        tabgate.register_dataset("churn", file="train.csv", test_file="test.csv", target="churned", subgroups="region")

    def settings(self, **fields):
        self.limits = GateSettings(**fields)

    def evaluate(self, model, **axes):
        if not isinstance(model, str):
            tabgate.register_model("prod", model)
            model = "prod"
        with closing(Evaluator(Settings(root=self.folder))) as evaluator:
            return evaluator.evaluate(make_case(model, **{"dataset": "churn", "shots": "all"} | axes))

    def judge(self, model, *check, axes=(), **options):
        self.result = self.evaluate(model, **dict(axes))
        return verdict_on(self.result, self.golden, *check, limits=self.limits, **options)

    def accept(self, model, *check, **options):
        verdict = self.judge(model, *check, update=True, **options)
        assert not verdict.fails, verdict.explanation
        best = dict(self.golden.best if self.golden else {}) | dict(verdict.best)
        self.golden = replace(Golden.of(self.result), best={name: at for name, at in best.items() if at is not None})
        return verdict

    def passes(self, model, *check, **options):
        verdict = self.judge(model, *check, **options)
        assert (verdict.verdict, verdict.fails) == ("passed", False), verdict.explanation
        return verdict

    def fails(self, model, *check, **options):
        verdict = self.judge(model, *check, **options)
        assert verdict.fails
        return verdict

    def broken_limits(self, model, **axes):
        return broken_limits(self.evaluate(model, **axes), self.limits)


def worse_checks(verdict):
    return [check.check for check in verdict.checks if check.verdict == "worse"]
