from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import f1_score
from tabgate.stats.paired import Drop

from support.samples import binary, delong_covariance
from tabgate.stats import sample as module
from tabgate.stats.metrics import metric_for
from tabgate.stats.sample import Sample, jackknife


def paired(name, old, new, task="binary"):
    metric = metric_for(name, task)
    size = metric.sign * (metric.value(old) - metric.value(new))
    drop = Drop(size, old.units.standard_error(metric.influence_on_drop(old, new)))
    return drop, metric.p_value(old, new, drop)


def test_delongs_test_equals_that_of_proc():
    """The figures are from `roc.test(..., method="delong", paired=TRUE)` in R's pROC 1.19.1."""
    rows = np.arange(60)
    labels = (rows % 3 == 0).astype(int)
    scores = rows * 7 % 11 + 5.0 * labels, rows * 7 % 11 + rows * 5 % 7 + 2.0 * labels
    drop, p_value = paired("roc_auc", *(Sample(rows, labels, labels * 1.0, each) for each in scores))
    assert drop.size == pytest.approx(0.87625 - 0.683125)
    assert drop.size / drop.standard_error == pytest.approx(4.5132569376)
    assert p_value == pytest.approx(3.19198021033e-06)
    assert drop.interval == pytest.approx((0.1092569531, 0.2769930469))


def test_the_variance_of_a_drop_is_delongs_pair_by_pair():
    old, new = binary(0), binary(1, skill=0.6)
    covariance = delong_covariance(old, new)
    expected = covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]
    assert paired("roc_auc", old, new)[0].standard_error ** 2 == pytest.approx(expected)


def test_one_positive_row_confirms_nothing():
    rows = np.arange(50)
    old, new = (Sample(rows, (rows == 0).astype(int), rows * 0.0, sign * rows) for sign in (-1.0, 1.0))
    assert paired("roc_auc", old, new) == (Drop(1, 0), 1)


def test_mcnemar_is_the_exact_binomial_test():
    labels = np.ones(30, dtype=int)
    old, new = (Sample(np.arange(30), labels, np.array(right)) for right in ([1] * 27 + [0] * 3, [0] * 11 + [1] * 19))
    assert paired("accuracy", old, new)[1] == pytest.approx(stats.binomtest(11, 14, alternative="greater").pvalue)


def test_errors_are_tested_by_their_paired_differences():
    old, new = binary(0, skill=1.5), binary(1)
    losses = [np.square(expit(each.scores) - each.labels) for each in (old, new)]
    assert paired("brier", old, new)[1] == pytest.approx(stats.ttest_rel(*losses, alternative="less").pvalue)

    errors = np.random.RandomState(0).normal(size=(2, 80)) * [[1], [1.3]]
    drop, p_value = paired("rmse", *(Sample(np.arange(80), np.zeros(80), each) for each in errors), task="regression")
    assert drop.size > 0
    assert p_value == pytest.approx(stats.ttest_rel(*errors**2, alternative="less").pvalue)


def test_the_permutation_test_agrees_with_scipys():
    old, new = binary(0, 90, skill=1.6), binary(1, 90)

    def gap(one, other):
        return f1_score(old.labels, one) - f1_score(old.labels, other)

    def fast(one, other, axis):
        return np.subtract(
            *(2 * (each * old.labels).sum(axis) / (each + old.labels).sum(axis) for each in (one, other))
        )

    both = old.predictions, new.predictions
    expected = stats.permutation_test(both, fast, permutation_type="samples", alternative="greater", rng=0)
    drop, p_value = paired("f1", old, new)
    assert drop.size == pytest.approx(gap(*both)) == pytest.approx(expected.statistic)
    assert 0.005 < expected.pvalue < 0.3
    assert p_value == pytest.approx(expected.pvalue, abs=0.015)


def test_the_permutation_test_reaches_below_its_number_of_draws():
    assert paired("f1", binary(0, 600, skill=3), binary(0, 600, skill=0.5))[1] < 1e-8


@pytest.mark.parametrize("most", [2000, 100])
@pytest.mark.parametrize("name", ["roc_auc", "f1", "accuracy", "brier", "delta"])
def test_the_jackknife_agrees_with_the_known_parts(name, most, monkeypatch):
    monkeypatch.setattr(module, "MOST_LEFT_OUT", most)
    sample, metric = replace(binary(0, 400), intact=binary(0, 400, skill=2)), metric_for(name, "binary")
    found, known = jackknife(metric.compute, sample), metric.influence(sample)
    assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(known), rel=0.02 if most > 400 else 0.2)
    assert np.corrcoef(found, known)[0, 1] > (0.99 if most > 400 else 0.3)


@pytest.mark.parametrize("name", ["roc_auc", "f1", "accuracy", "brier"])
def test_repeating_rows_makes_no_drop_more_certain(name):
    old, new = binary(0, 150, skill=1.5), binary(1, 150)
    (once, p_once), (repeated, p_repeated) = (
        paired(name, *(each.take(np.tile(each.rows, times)) for each in (old, new))) for times in (1, 5)
    )
    assert repeated.standard_error == pytest.approx(once.standard_error, rel=0.02)
    assert stats.norm.isf(p_repeated) == pytest.approx(stats.norm.isf(p_once), abs=0.2)


def test_a_drop_of_the_detectable_size_is_found_four_times_in_five():
    size = Drop(0, 0.02).detectable(0.001)
    drawn = np.random.RandomState(0).normal(size, 0.02, 4000)
    assert np.mean([Drop(each, 0.02).p_value < 0.001 for each in drawn]) == pytest.approx(0.8, abs=0.02)
