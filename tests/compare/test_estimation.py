from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from support.samples import binary, delong_covariance
from tabgate.compare.checks import Check
from tabgate.compare.estimation import estimate_loss, mean_loss
from tabgate.stats import sample as module
from tabgate.stats.metrics import metric_for
from tabgate.stats.sample import Sample, jackknife


def loss_in(name, old, new, task="binary"):
    check = Check(name, metric_for(name, task), np.ones(len(new), dtype=bool), 0.05, 0.05, pooled=False)
    return mean_loss([estimate_loss(SimpleNamespace(old=old, new=new, shared=check.members), check)])


def test_delongs_standard_error_equals_that_of_proc():
    """The figures are from `roc.test(..., method="delong", paired=TRUE)` in R's pROC 1.19.1."""
    rows = np.arange(60)
    labels = (rows % 3 == 0).astype(int)
    scores = rows * 7 % 11 + 5.0 * labels, rows * 7 % 11 + rows * 5 % 7 + 2.0 * labels
    drop = loss_in("roc_auc", *(Sample(rows, labels, labels * 1.0, each) for each in scores))
    assert drop.size == pytest.approx(0.87625 - 0.683125)
    assert drop.size / drop.standard_error == pytest.approx(4.5132569376)
    assert drop.lower() < 0.1092569531 < 0.2769930469 < drop.upper()


def test_the_variance_of_a_drop_is_delongs_pair_by_pair():
    old, new = binary(0), binary(1, skill=0.6)
    covariance = delong_covariance(old, new)
    expected = covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]
    assert loss_in("roc_auc", old, new).standard_error ** 2 == pytest.approx(expected)


def test_one_positive_row_confirms_nothing():
    rows = np.arange(50)
    old, new = (Sample(rows, (rows == 0).astype(int), rows * 0.0, sign * rows) for sign in (-1.0, 1.0))
    loss = loss_in("roc_auc", old, new)
    assert (loss.size, loss.lower() < 0) == (1, True)


@pytest.mark.parametrize("rows", [30, 1000])
def test_decisions_that_all_agree_leave_more_room_than_the_exact_bound(rows):
    sample = Sample(np.arange(rows), np.arange(rows) % 2, np.ones(rows), np.ones(rows))
    exact = stats.binomtest(0, rows, alternative="less").proportion_ci(0.95).high
    wilson = stats.binomtest(0, rows).proportion_ci(0.95, "wilson").high
    assert exact < wilson <= loss_in("accuracy", sample, sample).upper() < 1.12 * wilson


def test_a_mean_loss_has_the_standard_error_of_the_paired_differences():
    old, new = binary(0, skill=1.5), binary(1)
    before, after = (np.square(expit(each.scores) - each.labels) for each in (old, new))
    loss = loss_in("brier", old, new)
    assert (loss.size, loss.standard_error) == pytest.approx(((after - before).mean(), stats.sem(after - before)))


def test_a_loss_in_rmse_is_a_ratio_with_the_bootstraps_standard_error():
    errors = np.random.RandomState(0).normal(size=(2, 800)) * [[1], [1.3]]
    loss = loss_in("rmse", *(Sample(np.arange(800), np.zeros(800), each) for each in errors), task="regression")

    def ratio(old, new, axis=-1):
        return np.sqrt(np.square(new).mean(axis) / np.square(old).mean(axis)) - 1

    assert loss.size == pytest.approx(ratio(*errors))
    expected = stats.bootstrap(errors, ratio, paired=True, n_resamples=3000, method="basic", rng=0).standard_error
    assert loss.standard_error == pytest.approx(expected, rel=0.05)


def test_the_goldens_missing_answers_hide_no_loss():
    old, new = binary(0, 2000, skill=1.5), binary(0, 2000, skill=1.3)
    holed = replace(old, predictions=np.where(old.rows < 200, np.nan, old.predictions))
    answered = old.rows >= 200
    assert loss_in("roc_auc", holed, new).size == loss_in("roc_auc", old.take(answered), new.take(answered)).size > 0


@pytest.mark.parametrize("most", [2000, 100])
@pytest.mark.parametrize("name", ["roc_auc", "f1", "accuracy", "balanced_accuracy", "brier", "delta"])
def test_the_jackknife_agrees_with_the_known_parts(name, most, monkeypatch):
    monkeypatch.setattr(module, "MAX_JACKKNIFE_BLOCKS", most)
    sample, metric = replace(binary(0, 400), intact=binary(0, 400, skill=2)), metric_for(name, "binary")
    found, known = jackknife(metric.compute, sample), metric.influence(sample)
    assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(known), rel=0.02 if most > 400 else 0.2)
    assert np.corrcoef(found, known)[0, 1] > (0.99 if most > 400 else 0.3)


@pytest.mark.parametrize("name", ["roc_auc", "f1", "accuracy", "brier"])
def test_repeating_rows_makes_no_drop_more_certain(name):
    old, new = binary(0, 150, skill=1.5), binary(1, 150)
    once, repeated = (loss_in(name, *(each.take(np.tile(each.rows, times)) for each in (old, new))) for times in (1, 5))
    assert repeated.standard_error == pytest.approx(once.standard_error, rel=0.02)
    assert repeated.interval == pytest.approx(once.interval, abs=0.05 * once.standard_error)
