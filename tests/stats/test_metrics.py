from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, softmax
from scipy.stats import chi2
from sklearn import metrics
from sklearn.calibration import calibration_curve

from support.samples import binary, delong_covariance
from tabgate.errors import UsageError
from tabgate.models.predictions import log_odds
from tabgate.stats import intervals, roc_auc
from tabgate.stats.metrics import estimate_all_metrics, metric_for, register_metric
from tabgate.stats.sample import Sample


@given(st.integers(0, 10**6), st.integers(4, 80), st.floats(-2, 2))
def test_binary_metrics_equal_scikit_learns(seed, count, skill):
    sample = binary(seed, count, skill)
    found = estimate_all_metrics("binary", sample)
    assert found["roc_auc"].value == pytest.approx(metrics.roc_auc_score(sample.labels, sample.scores))
    assert found["f1"].value == pytest.approx(metrics.f1_score(sample.labels, sample.predictions))
    assert found["accuracy"].value == pytest.approx(metrics.accuracy_score(sample.labels, sample.predictions))
    assert found["brier"].value == pytest.approx(metrics.brier_score_loss(sample.labels, expit(sample.scores)))
    assert found["log_loss"].value == pytest.approx(metrics.log_loss(sample.labels, expit(sample.scores)))
    assert all(
        -1e-9 <= low <= value + 1e-9 and value <= high + 1e-9
        for value, low, high in (found[name] for name in found if name != "mcc")
    )
    assert all(found[name].high <= 1 + 1e-9 for name in ("roc_auc", "f1", "accuracy"))


def test_multiclass_metrics_equal_scikit_learns():
    labels = np.arange(90) % 4
    scores = np.eye(4)[labels] + np.random.RandomState(0).normal(size=(90, 4))
    found = estimate_all_metrics("multiclass", Sample(np.arange(90), labels, scores.argmax(1).astype(float), scores))
    assert found["roc_auc"].value == pytest.approx(metrics.roc_auc_score(np.eye(4)[labels], scores))
    assert found["f1"].value == pytest.approx(metrics.f1_score(labels, scores.argmax(1), average="macro"))


def test_the_variance_of_an_auc_is_delongs():
    sample = binary(0)
    assert sample.units.standard_error(roc_auc.influence(sample)) ** 2 == pytest.approx(delong_covariance(sample))


@given(st.integers(0, 50), st.integers(1, 50))
def test_wilsons_interval_equals_scipys(hits, misses):
    expected = stats.binomtest(hits, hits + misses).proportion_ci(method="wilson")
    assert intervals.wilson_interval(hits / (hits + misses), hits + misses) == pytest.approx(tuple(expected), abs=1e-9)


@pytest.mark.parametrize("name", ["roc_auc", "f1", "accuracy", "brier", "log_loss"])
def test_intervals_cover_the_true_value_95_times_in_100(name):
    truth = metric_for(name, "binary").compute(binary(0, 600_000, decimals=9))
    estimates = [metric_for(name, "binary").estimate(binary(seed, 150, decimals=9)) for seed in range(1, 801)]
    assert 0.93 <= np.mean([low <= truth <= high for _, low, high in estimates]) <= 0.985


def test_a_perfect_score_on_few_rows_is_not_shown_as_certain():
    value, low, _ = metric_for("roc_auc", "binary").estimate(binary(0, 12, skill=50))
    assert value == 1
    assert low < 0.8


@pytest.mark.parametrize("name", ["roc_auc", "f1", "accuracy"])
def test_repeating_rows_does_not_narrow_an_interval(name):
    sample = binary(0, 200)
    once, repeated = (metric_for(name, "binary").estimate(sample.take(np.tile(sample.rows, times))) for times in (1, 5))
    assert repeated == pytest.approx(once, abs=0.02)


def test_one_class_has_no_auc():
    assert np.isnan(metric_for("roc_auc", "binary").estimate(binary(0).take(np.arange(0, 60, 3)))).all()


def test_multiclass_calibration_is_that_of_the_probabilities():
    labels = np.arange(90) % 4
    logits = np.eye(4)[labels] + np.random.RandomState(0).normal(size=(90, 4))
    found = estimate_all_metrics(
        "multiclass", Sample(np.arange(90), labels, logits.argmax(1).astype(float), log_odds(logits))
    )
    assert found["brier"].value == pytest.approx(metrics.brier_score_loss(labels, softmax(logits, axis=1)))
    assert found["log_loss"].value == pytest.approx(metrics.log_loss(labels, softmax(logits, axis=1)))


def test_the_calibration_error_weighs_the_bins_of_scikit_learns_curve():
    sample = binary(0, 500, decimals=9)
    observed, forecast = calibration_curve(sample.labels, expit(sample.scores), n_bins=10)
    counts = np.histogram(expit(sample.scores), np.linspace(0, 1, 11))[0]
    expected = np.average(np.abs(observed - forecast), weights=counts[counts > 0])
    assert estimate_all_metrics("binary", sample)["ece"].value == pytest.approx(expected)


def test_scores_that_are_no_probabilities_have_no_calibration():
    assert set(estimate_all_metrics("binary", replace(binary(0), probabilistic=False))) == {
        "average_precision",
        "mcc",
        "roc_auc",
        "f1",
        "accuracy",
        "balanced_accuracy",
    }


def shifted(seed, count):
    return replace(binary(seed, count, 0.8, decimals=9), intact=binary(seed, count, 1.5, decimals=9))


def test_delta_is_the_relative_gap_and_degradation_is_positive_for_a_loss():
    sample = shifted(0, 200)
    found, intact = estimate_all_metrics("binary", sample), estimate_all_metrics("binary", sample.intact)
    assert found["delta"].value == pytest.approx(found["accuracy"].value / intact["accuracy"].value - 1)
    assert found["delta_roc_auc"].value == pytest.approx(found["roc_auc"].value / intact["roc_auc"].value - 1)
    assert found["degradation"].value == -found["delta"].value > 0

    rows, errors = np.arange(50), np.random.RandomState(0).normal(size=50)
    found = estimate_all_metrics(
        "regression", Sample(rows, np.zeros(50), 3 * errors, intact=Sample(rows, np.zeros(50), errors))
    )
    assert found["delta"].value == found["degradation"].value == pytest.approx(2)
    perfect = Sample(rows, np.zeros(50), errors, intact=Sample(rows, np.zeros(50), np.zeros(50)))
    assert np.isnan(estimate_all_metrics("regression", perfect)["delta"]).all()
    nearly = Sample(rows, np.ones(50), errors, intact=Sample(rows, np.ones(50), 1 + 1e-15 * errors))
    assert np.isnan(estimate_all_metrics("regression", nearly)["delta"]).all()


@pytest.mark.parametrize("name", ["delta", "delta_roc_auc"])
def test_the_paired_interval_of_delta_covers_the_true_value(name):
    metric = metric_for(name, "binary")
    truth = metric.compute(shifted(0, 600_000))
    estimates = [metric.estimate(shifted(seed, 300)) for seed in range(1, 601)]
    assert 0.92 <= np.mean([low <= truth <= high for _, low, high in estimates]) <= 0.98


def coverage(metric, drawn, rows):
    truth = metric.compute(drawn(np.random.RandomState(0), 1_000_000))
    estimates = [metric.estimate(drawn(np.random.RandomState(seed), rows)) for seed in range(1, 601)]
    return np.mean([low <= truth <= high for _, low, high in estimates])


def errors_of(kind, *arguments):
    return lambda random, count: Sample(np.arange(count), np.zeros(count), getattr(random, kind)(*arguments, count))


def forecasts_of(confidence):
    def drawn(random, count):
        odds = random.normal(-0.5, 1.3, count)
        labels = (random.random_sample(count) < 1 / (1 + np.exp(-odds))).astype(int)
        return Sample(np.arange(count), labels, (odds > 0).astype(float), confidence * odds)

    return drawn


@pytest.mark.parametrize("rows", [48, 500])
@pytest.mark.parametrize("errors", [("normal", 0, 1), ("lognormal", 0, 1), ("standard_t", 3)], ids=lambda each: each[0])
def test_the_interval_of_rmse_covers_the_true_value_on_skewed_errors_too(errors, rows):
    assert coverage(metric_for("rmse", "regression"), errors_of(*errors), rows) >= 0.9


@pytest.mark.parametrize("rows", [48, 128])
def test_the_interval_of_rmse_covers_the_true_value_where_one_error_in_fifty_is_ten_times_as_large(rows):
    def drawn(random, count):
        errors = random.normal(size=count) * np.where(random.random_sample(count) < 0.02, 10, 1)
        return Sample(np.arange(count), np.zeros(count), errors)

    assert coverage(metric_for("rmse", "regression"), drawn, rows) >= 0.93


@pytest.mark.parametrize("rows", [150, 5000])
def test_on_normal_errors_the_interval_of_rmse_is_the_exact_one_and_room_for_three_large_errors(rows):
    draw, rmse = errors_of("normal", 0, 1), metric_for("rmse", "regression")
    _, low, high = np.median([rmse.estimate(draw(np.random.RandomState(seed), rows)) for seed in range(100)], axis=0)
    assert low == pytest.approx(np.sqrt(rows / chi2.ppf(0.975, rows)), rel=0.02)
    assert high == pytest.approx(np.sqrt(rows / chi2.ppf(0.025, rows) + 3 * 10**2 / rows), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [48, 500])
@pytest.mark.parametrize("confidence", [1, 3])
@pytest.mark.parametrize("name", ["ece", "brier", "log_loss"])
def test_the_intervals_of_calibration_cover_the_true_value(name, confidence, rows):
    assert coverage(metric_for(name, "binary"), forecasts_of(confidence), rows) >= 0.9


def test_the_interval_of_ece_tells_an_overconfident_model_from_a_calibrated_one():
    good, bad = (
        metric_for("ece", "binary").estimate(forecasts_of(each)(np.random.RandomState(1), 2000)) for each in (1, 3)
    )
    assert good.high < bad.low


def test_the_interval_of_macro_f1_covers_the_true_value():
    def drawn(seed, count):
        random, rows = np.random.RandomState(seed), np.arange(count)
        labels = random.choice(3, count, p=[0.5, 0.3, 0.2])
        scores = 1.5 * np.eye(3)[labels] + random.normal(size=(count, 3))
        return Sample(rows, labels, scores.argmax(1).astype(float), scores)

    metric = metric_for("f1", "multiclass")
    truth = metric.compute(drawn(0, 400_000))
    estimates = [metric.estimate(drawn(seed, 150)) for seed in range(1, 601)]
    assert 0.92 <= np.mean([low <= truth <= high for _, low, high in estimates]) <= 0.98


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        ("binary", ["binary"]),
        ("Regression", ["regression"]),
        ("binary, regression", ["binary", "regression"]),
        ("classification", ["binary", "multiclass"]),
        (iter(["multiclass"]), ["multiclass"]),
    ],
)
def test_a_metrics_tasks_may_be_a_string(tasks, expected):
    register_metric("own", tasks=tasks)(lambda sample: 0.5)
    assert [task for task in ("binary", "multiclass", "regression") if metric_for("own", task)] == expected


@pytest.mark.parametrize(
    ("tasks", "message"), [("binry", "Did you mean binary"), (["ranking"], "'ranking'"), ([], "no task")]
)
def test_a_metric_for_an_unknown_task_is_refused(tasks, message):
    with pytest.raises(UsageError, match=message):
        register_metric("own", tasks=tasks)
