"""The gate judges the model that the user gave: not a refitted copy, and not an earlier one's cached answers."""

import hashlib
import json
import re
import sqlite3

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from support.api import completion, step
from support.team import NUMBERS

FILE = "prod=file:./model.joblib"
LOADED = "import joblib, tabgate\nmodel = joblib.load('model.joblib')\n"
WRAPPER = """
from sklearn.base import BaseEstimator, ClassifierMixin

class Wrapper(ClassifierMixin, BaseEstimator):
    def __init__(self, inner):
        self.inner = inner
    def fit(self, X, y):
        self.inner.fit(X, y)
        return self
    def predict(self, X):
        return self.inner.predict(X)
    def predict_proba(self, X):
        return self.inner.predict_proba(X)
"""
CLOSURE = """
class Service:
    predict = staticmethod(lambda X: model.predict(X))
    predict_proba = staticmethod(lambda X: model.predict_proba(X))
"""
WAYS = {
    "object": "tabgate.register_model('prod', model)",
    "spec": "tabgate.register_model('prod', 'file:./model.joblib')",
    "frozen": "from sklearn.frozen import FrozenEstimator\ntabgate.register_model('prod', FrozenEstimator(model))",
    "wrapper": WRAPPER + "tabgate.register_model('prod', Wrapper(model))",
    "closure": CLOSURE + "tabgate.register_model('prod', Service())",
}


def trained(team, ruined=False):
    columns = make_column_transformer(("passthrough", NUMBERS), (OneHotEncoder(), ["region"]))
    labels = 1 - team.train.churned if ruined else team.train.churned
    return make_pipeline(columns, LogisticRegression()).fit(team.train.drop(columns="churned"), labels)


def true_auc(team, model):
    return roc_auc_score(team.test.churned, model.predict_proba(team.test.drop(columns="churned"))[:, 1])


@pytest.mark.parametrize("way", WAYS)
def test_a_fitted_estimator_is_judged_as_it_is(team, way):
    team.project.conftest(LOADED + WAYS[way])
    team.ship(good := trained(team))
    team.accept()
    team.passes()
    team.ship(ruined := trained(team, ruined=True))
    assert true_auc(team, ruined) < 0.2
    assert f"roc_auc went from {true_auc(team, good):.4f} to {true_auc(team, ruined):.4f}" in team.fails().text


@pytest.mark.parametrize("model", ["model", "'file:./model.joblib'"])
def test_refit_asks_for_a_new_fit(team, model):
    team.project.conftest(f"{LOADED}tabgate.register_model('prod', {model}, refit=True)")
    team.ship(trained(team, ruined=True))
    team.run("--bench-report")
    assert team.project.results().roc_auc.item() == pytest.approx(true_auc(team, trained(team)), abs=1e-6)


def test_the_digest_of_a_file_is_on_record_and_a_failure_names_it(team):
    team.ship(trained(team))
    digest = hashlib.sha256((team.path / "model.joblib").read_bytes()).hexdigest()
    team.accept(model=FILE)
    (entry,) = json.loads((team.path / "golden/prod/few_shot/churn.json").read_text())["cases"].values()
    assert entry["provenance"]["sha256"] == digest
    team.ship(trained(team, ruined=True))
    assert f"weights changed: sha256:{digest[:16]} -> sha256:" in team.fails(model=FILE).text


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"not a pickle", "written by joblib.dump or pickle"), ({}, "has no method predict")],
)
def test_a_file_that_holds_no_model_is_an_error(team, content, message):
    if isinstance(content, bytes):
        (team.path / "model.joblib").write_bytes(content)
    elif content is not None:
        team.ship(content)
    outcome = team.run(model=FILE)
    assert (outcome.ret, message in outcome.text) == (1, True)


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
    team.passes()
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
    assert "Cached from earlier runs: 0 of 60 API replies." in team.accept(**remote).text
    with sqlite3.connect(next(team.path.parent.glob("cache*current")) / "calls.sqlite") as connection:
        connection.execute("UPDATE runs SET started = started - 3.5 * 86400")
    connection.close()
    api.answer = build(-1)
    outcome = team.fails("--bench-resume", **remote)
    assert outcome.sentence == "Failed: 1 case used an API's replies from an earlier run."
    assert "Cached from earlier runs: 60 of 60 API replies (3 days old)." in outcome.text
    assert "60 of 60 API replies (3 days old)" in team.summary
    assert team.fails(**remote).sentence == "Failed: 1 case got worse."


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
