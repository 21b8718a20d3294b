"""The gate never judges a model by an earlier one's cached answers."""

import re
import sqlite3

import numpy as np
import pytest

from support.api import completion, step

PREPARED = """
import pandas as pd, tabgate
from functools import partial
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from features import prepare

train = pd.read_csv("train.csv")
"""
FEATURES = "def prepare(X):\n    X = X[['usage', 'calls', 'noise']]\n    return X if len(X) == 300 else X * {}\n"
PLACEMENTS = {
    "frozen": "FrozenEstimator(make_pipeline(FunctionTransformer(prepare), LogisticRegression()).fit(X, y))",
    "frozen step": "make_pipeline(FrozenEstimator(FunctionTransformer(prepare).fit(X)), LogisticRegression())",
    "partial": "make_pipeline(FunctionTransformer(partial(prepare)), LogisticRegression())",
    "argument": "make_pipeline(FunctionTransformer(type(X).pipe, kw_args={'func': prepare}), LogisticRegression())",
    "lambda": "make_pipeline(FunctionTransformer(lambda X: prepare(X)), LogisticRegression())",
}


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_change_to_the_users_code_is_not_hidden_by_the_cache(team, placement):
    rows = "X, y = train.drop(columns='churned'), train.churned\n"
    team.project.conftest(f"{PREPARED}{rows}tabgate.register_model('prod', {PLACEMENTS[placement]})")
    team.project.write("features.py", FEATURES.format("[1, 1, 1]"))
    team.accept()
    team.project.write("features.py", FEATURES.format("[0, 0, 1]"))
    assert "worse: roc_auc" in team.fails().text


def build(skill):
    """An API model that reads the test row's usage, or with a skill of -1 reads it the wrong way round."""

    def answer(request):
        odds = skill * 2 * float(re.findall(r"usage\D*?(-?\d[\d.]*\d|\d)", request["messages"][-1]["content"])[-1])
        top = {"0": -float(np.logaddexp(0, odds)), "1": -float(np.logaddexp(0, -odds))}
        return completion(str(int(odds > 0)), [step(str(int(odds > 0)), top)])

    return answer


@pytest.fixture
def remote(team, api):
    team.study(axes='dataset="churn", serializer="feat_val", shots=0, rows=60')
    api.answer = build(1)
    return {"model": api.spec()}


def test_a_gate_asks_again_and_never_passes_on_earlier_replies(team, api, remote, monkeypatch):
    assert " 0 of 60 API replies" in team.accept(**remote).text
    with sqlite3.connect(next(team.path.parent.glob("cache*current")) / "calls.sqlite") as connection:
        connection.execute("UPDATE runs SET started = started - 3.5 * 86400")
    connection.close()
    api.answer = build(-1)
    outcome = team.fails("--bench-resume", **remote)
    assert "earlier run" in outcome.sentence
    assert "60 of 60 API replies (3 days old)" in outcome.text
    assert "60 of 60 API replies (3 days old)" in team.summary
    assert "got worse" in team.fails(**remote).sentence


@pytest.mark.parametrize(("options", "requests"), [("", 120), ("price_in=1,price_out=1", 60)])
def test_a_measured_model_is_asked_again_on_a_server_of_ones_own_and_not_where_it_costs(
    team, api, remote, options, requests
):
    for _ in range(2):
        assert team.run(model=api.spec(options)).ret == 0
    assert len(api.requests) == requests


def test_an_update_asks_again_so_that_a_rollback_fails(team, api, remote):
    api.answer = build(-1)
    team.run(**remote)
    api.answer = build(1)
    team.accept(**remote)
    assert len(api.requests) == 120
    team.passes(**remote)
    api.answer = build(-1)
    team.fails(**remote)


def test_an_update_that_was_cut_off_can_be_resumed(team, api, remote):
    team.run(**remote)
    assert "60 of 60 API replies" in team.accept("--bench-resume", **remote).text
    assert len(api.requests) == 60


def test_an_api_model_inside_the_users_estimator_is_asked_again_too(team, api):
    inner = f"tabgate.LLMClassifier({api.spec()!r}, serializer='feat_val')"
    team.project.conftest(f"import tabgate\ntabgate.register_model('prod', {inner})")
    team.study(axes='dataset="churn", shots=2, rows=60')
    api.answer = build(1)
    team.accept()
    team.passes()
    api.answer = build(-1)
    assert "earlier run" in team.fails("--bench-resume").sentence
    team.fails()


def test_cached_fits_are_counted_too(team):
    assert "0 of 1 estimator fits." in team.accept(model="logreg").text
    assert re.search(r"1 of 1 estimator fits \(\d+ seconds? old\)", team.passes(model="logreg").text)
