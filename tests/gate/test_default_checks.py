"""What the gate checks when the test names no metric, and what it says of too few rows."""

import re

import numpy as np
import pandas as pd
import pytest

import tabgate
from support.gate import Scorer, noisy, true_log_odds, worse_checks
from support.results import judged
from support.team import churn
from tabgate.compare.rendering import too_few_rows_warnings

RUINS = {
    "clipped_log_loss": Scorer(lambda rows: 10 * true_log_odds(rows)),
    "roc_auc where region=west": Scorer(lambda rows: true_log_odds(rows) * np.where(rows.region == "west", -0.1, 1)),
    "balanced_accuracy": Scorer(threshold=1),
    "accuracy": Scorer(threshold=0),
}


class WithoutProbabilities:
    classes_ = np.array([0, 1])

    def decision_function(self, rows):
        return np.array(true_log_odds(rows))

    def predict(self, rows):
        return (self.decision_function(rows) > 0).astype(int)


@pytest.mark.parametrize("check", RUINS)
def test_decisions_calibration_and_subgroups_are_checked_with_no_setting(gate, check):
    gate.accept(Scorer())
    assert check in worse_checks(gate.fails(RUINS[check]))


def test_a_model_cannot_escape_calibration_by_losing_its_probabilities(gate):
    gate.accept(Scorer())
    for update in (False, True):
        assert "clipped_log_loss" in gate.fails(WithoutProbabilities(), update=update).explanation
    assert "clipped_log_loss" in gate.accept(WithoutProbabilities(), accept_loss=True).notes[0]
    gate.passes(WithoutProbabilities())


def test_the_setting_takes_a_metric_of_the_users(gate):
    @tabgate.register_metric("recall", tasks=["binary"])
    def recall(sample):
        return (sample.predictions[sample.labels == 1] == 1).mean()

    gate.accept(Scorer())
    gate.settings(checks=["recall"])
    gate.passes(Scorer())
    assert worse_checks(gate.fails(Scorer(threshold=0.8))) == ["recall"]


def test_a_golden_on_few_rows_says_at_once_how_many_each_check_needs(gate):
    gate.tables(gate.train, pd.concat([group[:12] for _, group in gate.test.groupby("churned")]))
    needs = {check.check: check.rows_to_retrain for check in gate.accept(Scorer()).checks if check.required}
    assert list(needs) == ["roc_auc", "accuracy", "balanced_accuracy", "clipped_log_loss"]
    assert all(100 < rows < 3000 for rows in needs.values())
    gate.passes(Scorer())
    verdict = gate.fails(noisy(0.3))
    assert verdict.verdict == "cannot tell"
    assert re.search(r"about [\d,]+ test rows, or a margin of 0\.\d", verdict.explanation)


def test_with_enough_rows_only_the_small_subgroup_is_listed_and_it_does_not_block(gate):
    gate.tables(gate.train, churn(3000, 2))
    for verdict in (gate.accept(Scorer()), gate.passes(noisy(0.3))):
        (warning,) = too_few_rows_warnings([judged(gate.result, checks=verdict.checks)])
        assert "too small to judge" in warning
        assert re.findall(r"region=(\w+)", warning) == ["west"]


def test_a_baseline_whose_decisions_collapse_fails(gate):
    gate.accept("logreg-plain")
    assert "balanced_accuracy" in worse_checks(gate.fails("logreg-plain,class_weight={0:1,1:1e-4}"))
