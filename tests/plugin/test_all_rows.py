"""The gate judges every row: those with no answer, the few wild ones, and those that only a rank tells apart."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from support.api import completion
from support.team import GOOD, churn
from tabgate.cli import main

REGRESSOR = """
import numpy as np, tabgate

class Regressor:
    def predict(self, X):
        values = np.array(2 * X.usage + X.calls)
        {change}
        return values

tabgate.register_model("prod", Regressor())
"""


@pytest.fixture
def regression(team):
    frames = [churn(rows, seed).drop(columns="churned") for rows, seed in ((300, 1), (600, 2))]
    noise = np.random.RandomState(0).normal
    team.tables(*(each.assign(churned=2 * each.usage + each.calls + noise(size=len(each))) for each in frames))

    def change(code=""):
        team.project.conftest(REGRESSOR.format(change=code))

    change()
    team.accept("--bench-dir=old")
    team.passes()
    return change


def test_unreadable_replies_on_the_few_positives_count_as_wrong(team, api):
    test = churn(400, 2).assign(churned=0)
    test.loc[test.usage.nlargest(9).index[[0, 1, 2, 3, 5, 8]], "churned"] = 1
    team.tables(team.train, test)
    cut = test.usage.nlargest(6).min()

    def answering(positive):
        def answer(request):
            usage = float(re.findall(r"usage\D*?(-?\d[\d.]*\d|\d)", request["messages"][-1]["content"])[-1])
            return completion(positive if usage >= cut else str(int(usage == test.usage.min())))

        return answer

    team.study("golden.check(result, 'f1')", axes='dataset="churn", serializer="feat_val", shots=0')
    model = {"model": api.spec("logprobs=False")}
    api.answer = answering("1")
    team.accept(**model)
    api.answer = answering("I cannot say")
    outcome = team.run("--junitxml=junit.xml", "--bench-fresh", **model)
    assert outcome.ret == 1
    stated = {each.get("name"): each.get("value") for each in ElementTree.parse(team.path / "junit.xml").iter()}
    assert float(stated["f1.drop"]) > 0.5
    assert float(stated["f1.golden"]) == pytest.approx(
        f1_score(test.churned, (test.usage >= cut) | (test.usage == test.usage.min()))
    )


@pytest.mark.parametrize("metric", ["roc_auc", "f1", "accuracy", "log_loss", "brier"])
def test_a_model_gains_nothing_by_leaving_its_mistakes_unanswered(team, metric):
    team.study(f"golden.check(result, {metric!r})")
    team.settings("max_invalid_rate = 0.5")
    team.scorer()
    team.accept()
    logits = 2 * team.test.usage + team.test.calls
    wrong = team.test.usage[(logits > 0) != team.test.churned].tolist()
    team.scorer(f"({GOOD}).mask(X.usage.isin({wrong}) | (X.noise > 1.3))")
    assert "which counts as a wrong one" in team.fails().text


def test_missing_predictions_of_a_regression_count_against_it(team, regression):
    team.settings("max_invalid_rate = 0.5")
    regression("values[:30] = np.nan")
    assert "no answer for 30 rows that had one before" in team.fails().text


@pytest.mark.parametrize("change", ["values[:3] = 5e5", "values[7] = -1e100", "values[:2] += 60"])
def test_a_few_wild_predictions_fail_in_pytest_and_in_compare(team, regression, capsys, change):
    regression(change)
    outcome = team.run()
    assert (outcome.ret, "rmse went from" in outcome.text) == (1, True)
    capsys.readouterr()
    assert main(["compare", "old", "reports"]) == 1
    assert capsys.readouterr().out.startswith("Failed: 1 case ")


@pytest.mark.parametrize("size", ["1e30", "1e80", "1e153", "1e160", "1e308"])
def test_no_prediction_is_too_wild_to_fail(team, regression, size):
    regression(f"values[:2] = {size}")
    assert team.run("--bench-report").sentence.startswith("Failed: 1 case ")


def test_an_infinite_prediction_is_no_answer(team, regression):
    regression("values[:3] = np.inf")
    assert "no answer for 3 rows" in team.run().text


def test_a_users_metric_of_ranks_is_judged_when_all_scores_move(team):
    metric = """
        from sklearn.metrics import average_precision_score

        @tabgate.register_metric("precision", tasks=["binary"])
        def precision(sample):
            return average_precision_score(sample.labels, sample.scores)
    """
    team.study("golden.check(result, 'precision')")
    team.scorer(more=metric)
    team.accept()
    team.scorer(f"{GOOD} + 12", more=metric)
    assert team.run().ret == 0
    team.scorer(f"{GOOD} + 2 * X.noise + 12", more=metric)
    assert "worse: precision" in team.run().text


def test_a_golden_on_few_rows_says_at_once_how_many_each_check_needs(team):
    team.tables(team.train, pd.concat([group[:12] for _, group in team.test.groupby("churned")]))
    team.scorer()
    warning = re.search(r"warning: prod on churn: too few rows to pass a retrained model: (.*)", team.accept().text)[1]
    needs = dict(re.findall(r"(\w+) has 24 and needs about ([\d,]+)", warning))
    assert list(needs) == ["roc_auc", "accuracy", "balanced_accuracy", "clipped_log_loss"]
    assert all(100 < int(rows.replace(",", "")) < 3000 for rows in needs.values())
    team.passes()
    team.scorer(f"{GOOD} + 0.3 * X.noise")
    outcome = team.fails()
    assert outcome.sentence == "Failed: 1 case could not be shown to be no worse."
    assert re.search(r"about [\d,]+ test rows, or a margin of 0\.\d", outcome.text)


def test_with_enough_rows_only_the_small_subgroup_is_listed_and_it_does_not_block(team):
    team.tables(team.train, churn(3000, 2))
    team.scorer()
    recorded = team.accept().text
    team.scorer(f"{GOOD} + 0.3 * X.noise")
    for text in (recorded, team.passes().text):
        assert "too few rows" not in text
        assert re.findall(r"too small to judge.*: region=(\w+) has [\d,]+ and needs about [\d,]+$", text, re.M) == [
            "west"
        ]


def test_a_regression_is_judged_by_rmse_in_each_subgroup(team, regression):
    regression("values[X.region == 'west'] += 2.5")
    assert "worse: rmse where region=west" in team.fails().text
