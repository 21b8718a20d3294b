"""The gate judges every row: those with no answer, the few wild ones, and those that only a rank tells apart."""

import re

import numpy as np
import pytest
from sklearn.metrics import f1_score

import tabgate
from support.api import completion
from support.builds import average_precision
from support.gate import Scorer, true_log_odds, worse_checks
from support.team import churn


class Regressor:
    """Right on average, except for the `value` that it predicts for its first rows."""

    def __init__(self, rows=0, value=0.0):
        self.rows, self.value = rows, value

    def predict(self, rows):
        values = np.array(true_log_odds(rows))
        values[: self.rows] = self.value
        return values


@pytest.fixture
def regression(gate):
    noise = np.random.RandomState(0).normal
    gate.tables(*(each.assign(churned=true_log_odds(each) + noise(size=len(each))) for each in (gate.train, gate.test)))
    gate.accept(Regressor())
    gate.passes(Regressor())
    return gate


def test_unreadable_replies_on_the_few_positives_count_as_wrong(gate, api):
    test = churn(100, 2).assign(churned=0)
    test.loc[test.usage.nlargest(5).index[[0, 1, 4]], "churned"] = 1
    gate.tables(gate.train, test)
    is_flagged = test.usage >= test.usage.nlargest(2).min()

    def answering(flagged):
        def answer(request):
            usage = float(re.findall(r"usage = (-?[\d.]+\d)", request["messages"][-1]["content"])[-1])
            return completion(flagged if usage in set(test.usage[is_flagged]) else str(int(usage == test.usage.min())))

        return answer

    axes = {"serializer": "feat_val", "shots": 0}
    api.answer = answering("1")
    gate.accept(api.spec("logprobs=False"), "f1", axes=axes)
    api.answer = answering("I cannot say")
    (check,) = gate.fails(api.spec("logprobs=False"), "f1", axes=axes).checks
    assert check.drop > 0.5
    assert check.old == pytest.approx(f1_score(test.churned, is_flagged | (test.usage == test.usage.min())))


@pytest.mark.parametrize("metric", ["roc_auc", "f1", "accuracy", "log_loss", "brier"])
def test_a_model_gains_nothing_by_leaving_its_mistakes_unanswered(gate, metric):
    gate.settings(max_invalid_rate=0.5)
    gate.accept(Scorer(), metric)
    unanswered = ((true_log_odds(gate.test) > 0) != gate.test.churned) | (gate.test.noise > 1.3)
    verdict = gate.fails(Scorer(lambda rows: true_log_odds(rows).mask(unanswered.to_numpy())), metric)
    assert verdict.checks[0].missing == unanswered.sum()
    assert "counts as a wrong one" in verdict.explanation


@pytest.mark.parametrize(("rows", "value"), [(30, np.nan), (3, np.inf)])
def test_missing_and_infinite_predictions_count_against_a_regression(regression, rows, value):
    regression.settings(max_invalid_rate=0.5)
    assert f"no answer for {rows} rows" in regression.fails(Regressor(rows, value)).explanation


@pytest.mark.parametrize(("rows", "value"), [(3, 5e5), (1, -1e100), (2, 60)])
def test_a_few_wild_predictions_fail(regression, rows, value):
    assert "rmse went from" in regression.fails(Regressor(rows, value)).explanation


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("value", [1e30, 1e80, 1e153, 1e160, 1e308])
def test_no_prediction_is_too_wild_to_fail(regression, value):
    regression.fails(Regressor(2, value))


def test_a_regression_is_judged_by_rmse_in_each_subgroup(regression):
    class OffInTheWest:
        def predict(self, rows):
            return np.array(true_log_odds(rows) + 2.5 * (rows.region == "west"))

    assert "rmse where region=west" in worse_checks(regression.fails(OffInTheWest()))


def test_a_users_metric_of_ranks_is_judged_when_all_scores_move(gate):
    tabgate.register_metric("precision", tasks=["binary"])(average_precision)
    gate.accept(Scorer(), "precision")
    gate.passes(Scorer(lambda rows: true_log_odds(rows) + 12), "precision")
    worse = Scorer(lambda rows: true_log_odds(rows) + 3 * rows.noise + 12)
    assert worse_checks(gate.fails(worse, "precision")) == ["precision"]
