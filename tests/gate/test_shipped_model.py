"""The gate judges the model that the user gave, and not a refitted copy."""

import hashlib

import joblib
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tabgate
from support.team import NUMBERS
from tabgate.errors import ModelUnavailable


class Wrapper(ClassifierMixin, BaseEstimator):
    def __init__(self, inner):
        self.inner = inner

    def fit(self, rows, labels):
        self.inner.fit(rows, labels)
        return self

    def predict(self, rows):
        return self.inner.predict(rows)

    def predict_proba(self, rows):
        return self.inner.predict_proba(rows)


def in_a_closure(model):
    class Service:
        predict = staticmethod(lambda rows: model.predict(rows))
        predict_proba = staticmethod(lambda rows: model.predict_proba(rows))

    return Service()


def saved(model):
    joblib.dump(model, "model.joblib")
    return "file:./model.joblib"


def as_it_is(model):
    return model


@pytest.fixture(autouse=True)
def in_the_teams_folder(gate, monkeypatch):
    monkeypatch.chdir(gate.folder)


def trained(gate, ruined=False):
    columns = make_column_transformer(("passthrough", NUMBERS), (OneHotEncoder(), ["region"]))
    labels = 1 - gate.train.churned if ruined else gate.train.churned
    return make_pipeline(columns, LogisticRegression()).fit(gate.train.drop(columns="churned"), labels)


def true_auc(gate, model):
    return roc_auc_score(gate.test.churned, model.predict_proba(gate.test.drop(columns="churned"))[:, 1])


@pytest.mark.parametrize("shipped", [as_it_is, saved, FrozenEstimator, Wrapper, in_a_closure])
def test_a_fitted_estimator_is_judged_as_it_is(gate, shipped):
    good, ruined = trained(gate), trained(gate, ruined=True)
    gate.accept(shipped(good))
    gate.passes(shipped(good))
    assert true_auc(gate, ruined) < 0.2
    check = gate.fails(shipped(ruined)).checks[0]
    assert (check.old, check.new) == pytest.approx((true_auc(gate, good), true_auc(gate, ruined)))


@pytest.mark.parametrize("shipped", [as_it_is, saved])
def test_refit_asks_for_a_new_fit(gate, shipped):
    tabgate.register_model("prod", shipped(trained(gate, ruined=True)), refit=True)
    assert gate.evaluate("prod").roc_auc == pytest.approx(true_auc(gate, trained(gate)), abs=1e-6)


def test_the_digest_of_a_file_is_on_record_and_a_failure_names_it(gate):
    gate.accept(saved(trained(gate)))
    digest = hashlib.sha256((gate.folder / "model.joblib").read_bytes()).hexdigest()
    assert gate.golden.provenance["sha256"] == digest
    assert f"weights changed: sha256:{digest[:16]}" in gate.fails(saved(trained(gate, ruined=True))).explanation


@pytest.mark.parametrize(
    ("content", "fact"), [(None, "No such file"), (b"not a pickle", "joblib.dump"), ({}, "no method predict")]
)
def test_a_file_that_holds_no_model_is_an_error(gate, content, fact):
    if isinstance(content, bytes):
        (gate.folder / "model.joblib").write_bytes(content)
    elif content is not None:
        saved(content)
    with pytest.raises(ModelUnavailable, match=fact):
        gate.evaluate("file:./model.joblib")
