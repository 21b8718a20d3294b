"""The metrics that teams gate on, beside scikit-learn and Fairlearn, with and without weights."""

from dataclasses import replace

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn import metrics

from support.paired_intervals import Scenario, coverage
from tabgate.errors import UsageError
from tabgate.stats import worst_case
from tabgate.stats.metrics import METRICS, metric_for
from tabgate.stats.sample import Sample
from tabgate.stats.thresholds import choose_threshold

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")

OF_CLASSES = (
    *("roc_auc", "average_precision", "accuracy", "balanced_accuracy", "f1", "mcc", "precision", "recall@0.3"),
    *("brier", "log_loss", "expected_cost", "recall_at_precision@0.7", "recall_at_fpr@0.1", "precision_at_top@200"),
    *("selection_rate_gap", "recall_gap@0.3"),
)
OF_NUMBERS = ("rmse", "mae", "mape", "r2", "pinball@0.9")


def classified(seed, count, weighted=False, decimals=1):
    """Probabilities with one decimal tie often, and lie exactly on thresholds."""
    random = np.random.RandomState(seed)
    labels = (np.arange(count) % 3 == 0).astype(int)
    chances = expit(1.5 * labels - 1 + random.normal(size=count)).round(decimals).clip(0.001, 0.999)
    sample = Sample(
        np.arange(count),
        labels,
        (chances > 0.5) * 1.0,
        logit(chances),
        weights=random.lognormal(0, 0.7, count) if weighted else None,
        costs=np.column_stack([labels * random.lognormal(3, 0.5, count), (1 - labels) * 5.0]),
        subgroups={"region": np.arange(count) // 3 % 3},
    )
    return sample, chances


def regressed(seed, count, weighted=False):
    random = np.random.RandomState(seed)
    labels = random.normal(20, 4, count)
    weights = random.lognormal(0, 0.7, count) if weighted else None
    return Sample(np.arange(count), labels, labels + random.normal(size=count), weights=weights)


def value(name, sample):
    task = "regression" if sample.scores is None else "binary" if sample.binary else "multiclass"
    return metric_for(name, task).value(sample)


@given(st.integers(0, 10**6), st.integers(9, 90), st.booleans())
def test_metrics_of_two_classes_equal_scikit_learns(seed, count, weighted):
    sample, chances = classified(seed, count, weighted)
    truth, weights = sample.labels, {"sample_weight": sample.weights}
    of_scores = {
        "roc_auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "brier": metrics.brier_score_loss,
        "log_loss": metrics.log_loss,
    }
    of_decisions = {
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
        "f1": metrics.f1_score,
        "mcc": metrics.matthews_corrcoef,
        "accuracy": metrics.accuracy_score,
        "balanced_accuracy": metrics.balanced_accuracy_score,
    }
    expected = {name: theirs(truth, chances, **weights) for name, theirs in of_scores.items()}
    for name, theirs in of_decisions.items():
        expected[name] = theirs(truth, chances > 0.5, **weights)
        expected[f"{name}@0.3"] = theirs(truth, chances >= 0.3, **weights)
    precision, recall, _ = metrics.precision_recall_curve(truth, chances, **weights)
    expected["recall_at_precision@0.6"] = recall[precision >= 0.6].max()
    false_rate, true_rate, _ = metrics.roc_curve(truth, chances, drop_intermediate=False, **weights)
    expected["recall_at_fpr@0.25"] = true_rate[false_rate <= 0.25].max()
    missed, alarms = (truth == 1) & (chances < 0.3), (truth == 0) & (chances >= 0.3)
    expected["expected_cost@0.3"] = np.average(missed * sample.costs[:, 0] + alarms * 5, weights=sample.weights)
    assert {name: value(name, sample) for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_of_several_classes_and_of_numbers_equal_scikit_learns(weighted):
    sample = regressed(0, 90, weighted)
    pair, weights = (sample.labels, sample.predictions), {"sample_weight": sample.weights}
    expected = {
        "rmse": metrics.root_mean_squared_error(*pair, **weights),
        "mae": metrics.mean_absolute_error(*pair, **weights),
        "mape": metrics.mean_absolute_percentage_error(*pair, **weights),
        "r2": metrics.r2_score(*pair, **weights),
        "pinball@0.9": metrics.mean_pinball_loss(*pair, alpha=0.9, **weights),
    }
    assert {name: value(name, sample) for name in expected} == pytest.approx(expected)

    labels = np.arange(90) % 4
    scores = np.eye(4)[labels] + np.random.RandomState(0).normal(size=(90, 4))
    sample = replace(sample, labels=labels, predictions=scores.argmax(1) * 1.0, scores=scores)
    expected = {
        "average_precision": metrics.average_precision_score(np.eye(4)[labels], scores, **weights),
        "roc_auc": metrics.roc_auc_score(np.eye(4)[labels], scores, **weights),
        "mcc": metrics.matthews_corrcoef(labels, sample.predictions, **weights),
        "f1": metrics.f1_score(labels, sample.predictions, average="macro", **weights),
    }
    assert {name: value(name, sample) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "rate"),
    [("selection_rate_gap", selection_rate), ("recall_gap", true_positive_rate), ("fpr_gap", false_positive_rate)],
)
def test_gaps_equal_fairlearns(name, rate, weighted):
    sample, chances = classified(3, 200, weighted)
    sample = replace(sample, subgroups={**sample.subgroups, "Sex": np.arange(200) // 7 % 2})

    def fairlearn(column, decisions):
        groups, weights = sample.subgroups[column], {"sample_weight": sample.entry_weights}
        return MetricFrame(
            metrics=rate, y_true=sample.labels, y_pred=decisions * 1, sensitive_features=groups, sample_params=weights
        ).difference()

    assert value(f"{name}@sex", sample) == pytest.approx(fairlearn("Sex", chances > 0.5))
    assert value(f"{name}@0.3", sample) == pytest.approx(
        max(fairlearn(each, chances >= 0.3) for each in sample.subgroups)
    )


def test_constant_scores_earn_nothing_from_the_order_of_the_rows():
    labels = (np.arange(200) < 10).astype(int)
    constant = Sample(np.arange(200), labels, np.zeros(200), np.full(200, -3.0))
    assert value("average_precision", constant) == value("precision_at_top@10", constant) == pytest.approx(0.05)
    assert value("recall_at_precision@0.5", constant) == value("recall_at_fpr@0.1", constant) == 0


def test_precision_in_the_top_k_counts_the_highest_scores_and_needs_that_many_rows():
    sample, chances = classified(0, 90, decimals=9)
    assert value("precision_at_top@20", sample) == pytest.approx(sample.labels[np.argsort(-chances)[:20]].mean())
    assert np.isnan(value("precision_at_top@91", sample))


def test_a_score_on_the_threshold_stays_positive_once_a_golden_has_rounded_it():
    for threshold in np.arange(1, 20) / 20:
        rounded = np.full(2, logit(threshold)).astype(np.float32).astype(float)
        assert value(f"recall@{threshold}", Sample(np.arange(2), np.array([0, 1]), np.zeros(2), rounded)) == 1


def drawn(name, seed, count, weighted):
    return regressed(seed, count, weighted) if name in OF_NUMBERS else classified(seed, count, weighted, 9)[0]


def metric_named(name):
    return metric_for(name, "regression" if name in OF_NUMBERS else "binary")


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in (*OF_CLASSES, *OF_NUMBERS) if "gap" not in name])
def test_influences_give_the_spread_of_a_weighted_metric_over_samples(name):
    metric = metric_named(name)
    samples = [drawn(name, seed, 1000, weighted=True) for seed in range(250)]
    # Rows are drawn too, so that the share of positives varies as the influences assume.
    samples = [each.take(np.random.RandomState(seed).permutation(1000)[:600]) for seed, each in enumerate(samples)]
    stated = np.mean([np.linalg.norm(metric.influence_of(each)) for each in samples[:40]])
    assert stated == pytest.approx(np.std([metric.value(each) for each in samples]), rel=0.2)


@pytest.mark.parametrize("name", [*OF_CLASSES, *OF_NUMBERS, "ece"])
def test_scaling_the_weights_changes_nothing_and_copies_in_a_group_narrow_nothing(name):
    metric, sample = metric_named(name), drawn(name, 0, 600, weighted=True)
    alone = metric.estimate(sample)
    assert metric.estimate(replace(sample, weights=1000 * sample.weights)) == pytest.approx(alone)

    copies = replace(sample.take(np.tile(sample.rows, 5)), rows=np.arange(3000))
    metric = metric_named(name.replace("@200", "@1000"))
    ignored, counted = (metric.estimate(replace(copies, groups=groups)) for groups in (None, np.tile(sample.rows, 5)))
    assert counted.value == pytest.approx(alone.value)
    assert alone.value - counted.low == pytest.approx(alone.value - alone.low, rel=0.2)
    assert counted.high - counted.low > 1.15 * (ignored.high - ignored.low)


@pytest.mark.parametrize("name", ["roc_auc", "accuracy", "f1", "recall@0.3", "expected_cost", "rmse"])
def test_the_effect_of_one_more_row_is_the_same_from_a_thinned_sample(name, monkeypatch):
    metric, sample = metric_named(name), drawn(name, 0, 9000, weighted=False)
    whole = metric.effect_of_one_more_row(sample, None)
    monkeypatch.setattr(worst_case, "THINNED_ROWS", 1500)
    assert metric.effect_of_one_more_row(sample, None) == pytest.approx(whole, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["average_precision", "recall_at_precision@0.9", "recall_at_fpr@0.01", "mcc@0.3", "expected_cost", "roc_auc"],
)
def test_intervals_hold_the_truth_with_one_positive_in_two_hundred(name):
    alone, paired, over = coverage(Scenario(positives=0.005), name, rows=4000, samples=150, population=1_000_000)
    assert min(alone, paired) >= 0.92
    assert over <= 0.05


def test_a_name_has_one_spelling_and_a_wrong_one_says_what_it_takes():
    assert {METRICS.canonical(name) for name in ("Recall_at_FPR@0.010", "recall_at_fpr @ 1%")} == {"recall_at_fpr@0.01"}
    for name, cause in {
        "precision@30": "between 0 and 1",
        "precision_at_top@0.5": "number of rows",
        "pinball": "pinball@0.9",
        "recall_at_precison@0.9": "recall_at_precision@0.9",
        "roc_auc@0.3": "unknown metric",
    }.items():
        with pytest.raises(UsageError, match=cause):
            METRICS.canonical(name)


@pytest.mark.parametrize("goal", ["precision@0.7", "fpr@0.1", "recall@0.8", "f1", "cost"])
def test_a_chosen_threshold_is_the_best_of_all_for_its_goal(goal):
    sample, chances = classified(1, 150, weighted=True, decimals=2)

    def merit(threshold):
        def at(name):
            return value(f"{name}@{threshold}", sample)

        alarms = np.average(chances[sample.labels == 0] >= threshold, weights=sample.weights[sample.labels == 0])
        return {
            "precision@0.7": at("recall") * (at("precision") >= 0.7),
            "fpr@0.1": at("recall") * (alarms <= 0.1),
            "recall@0.8": threshold * (at("recall") >= 0.8),
            "f1": at("f1"),
            "cost": -at("expected_cost"),
        }[goal]

    chosen = round(expit(choose_threshold(sample, goal)), 3)
    assert merit(chosen) == pytest.approx(max(map(merit, np.unique(chances))))
