"""An estimator that was trained elsewhere scores here as it does in its owner's hands."""

import importlib
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import tabgate
from support.team import NUMBERS, churn
from tabgate.errors import CannotRun, ModelError, ModelUnavailable, UsageError
from tabgate.models.estimators.code_fingerprint import code_fingerprint
from tabgate.models.estimators.user_estimator import UserEstimator
from tabgate.models.specs import resolve_model

TRAIN, TEST = churn(200, 1), churn(200, 2)
ESTIMATORS = {
    "logistic": LogisticRegression,
    "margins": LinearSVC,
    "neighbours": KNeighborsClassifier,
    "forest": lambda: RandomForestClassifier(10),
    "pipeline": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "search": lambda: GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2),
    "vote": lambda: VotingClassifier([("a", LogisticRegression()), ("b", KNeighborsClassifier())], voting="soft"),
    "calibrated": lambda: CalibratedClassifierCV(LinearSVC(), cv=2),
    "xgboost": lambda: importlib.import_module("xgboost").XGBClassifier(n_estimators=5),
    "lightgbm": lambda: importlib.import_module("lightgbm").LGBMClassifier(n_estimators=5, verbose=-1),
    "catboost": lambda: importlib.import_module("catboost").CatBoostClassifier(5, verbose=0, allow_writing_files=False),
}


@pytest.fixture
def judged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def evaluate(model, train=TRAIN, test=TEST, **declared):
        train.to_csv("train.csv", index=False)
        test.to_csv("test.csv", index=False)
        tabgate.register_model("prod", model)
        return tabgate.evaluate("train.csv", "prod", target="churned", test_file="test.csv", **declared)

    return evaluate


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_fitted_estimator_keeps_its_own_columns_and_its_own_mistakes(judged, name):
    assert not UserEstimator(ESTIMATORS[name]()).trained
    train, test = (each.rename(columns={"usage": "Daily usage"}) for each in (TRAIN, TEST))
    columns = ["calls", "Daily usage"]
    model = ESTIMATORS[name]().fit(train[columns], 1 - train.churned)
    own = model.decision_function(test[columns]) if name == "margins" else model.predict_proba(test[columns])[:, 1]
    result = judged(model, train, test)
    assert result.roc_auc == pytest.approx(roc_auc_score(TEST.churned, own))
    assert result.roc_auc < 0.3
    assert result.accuracy == accuracy_score(TEST.churned, model.predict(test[columns]))
    assert result.n_examples == 0


@pytest.mark.parametrize("names", [("no", "yes"), ("stayed", "left"), (False, True), (2, 1), (-1, 1)])
def test_classes_go_by_their_names_whatever_their_order(judged, names):
    train, test = (each.assign(churned=each.churned.map(dict(enumerate(names)))) for each in (TRAIN, TEST))
    model = LogisticRegression().fit(train[NUMBERS], train.churned)
    own = model.predict_proba(test[NUMBERS])[:, list(model.classes_).index(names[1])]
    result = judged(model, train, test, positive=str(names[1]))
    assert result.roc_auc == pytest.approx(roc_auc_score(TEST.churned, own))
    assert not [caveat for caveat in result.caveats if caveat.kind.startswith("gate")]


def test_numbered_classes_that_could_be_read_two_ways_are_refused_until_they_are_declared(judged):
    train, test = (each.assign(churned=each.churned.map({0: "stayed", 1: "left"})) for each in (TRAIN, TEST))
    model = LogisticRegression().fit(TRAIN[NUMBERS], TRAIN.churned)
    with pytest.raises(CannotRun, match="declare the table's classes in the order"):
        judged(model, train, test, positive="left")
    result = judged(model, train, test, classes=[{"values": name, "meaning": name} for name in ("stayed", "left")])
    assert result.roc_auc == pytest.approx(roc_auc_score(TEST.churned, model.decision_function(TEST[NUMBERS])))


def test_an_encoder_gets_its_cells_as_pandas_read_them(judged):
    def dressed(frame):
        flag, plan = frame.usage > 0, np.where(frame.calls > 0, " Gold", "basic")
        return frame.assign(flag=flag, plan=plan, tier=(frame.calls > 1).astype(int)).drop(columns=["usage", "calls"])

    train, test = dressed(TRAIN), dressed(TEST)
    encoder = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((encoder, ["plan", "region"]), (OneHotEncoder(), ["flag", "tier"]))
    model = make_pipeline(columns, LogisticRegression()).fit(train.drop(columns="churned"), train.churned)
    own = model.predict_proba(test.drop(columns="churned"))[:, 1]
    assert judged(model, train, test).roc_auc == pytest.approx(roc_auc_score(test.churned, own))


def test_a_fitted_regressor_is_judged_as_it_is(judged):
    train, test = (each.assign(churned=each.usage * 3 + each.noise) for each in (TRAIN, TEST))
    model = LinearRegression().fit(train[["usage"]], -train.churned)
    expected = root_mean_squared_error(test.churned, model.predict(test[["usage"]]))
    assert judged(model, train, test).rmse == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "labels", "message"),
    [
        (["usage", "age"], TRAIN.churned, "trained on columns that these rows lack: 'age'"),
        (["usage"], TRAIN.region, "predicts the classes 'north', 'south', 'west'"),
    ],
)
def test_a_model_for_another_table_is_refused(judged, columns, labels, message):
    with pytest.raises(CannotRun, match=message):
        judged(LogisticRegression().fit(TRAIN.assign(age=1)[columns], labels))


def test_a_trained_model_takes_no_parameters():
    tabgate.register_model("prod", LogisticRegression().fit(TRAIN[NUMBERS], TRAIN.churned))
    with pytest.raises(UsageError, match=r"'C'.*refit=True"):
        tabgate.evaluate("iris", "prod,C=2")


def test_without_a_test_file_it_may_have_seen_the_test_rows(tmp_path):
    pd.concat([TRAIN, TEST]).to_csv(path := tmp_path / "all.csv", index=False)
    tabgate.register_model("prod", LogisticRegression().fit(TRAIN[NUMBERS], TRAIN.churned))
    with pytest.raises(ModelError, match=r"give the table a test_file or.*held_out=true"):
        tabgate.evaluate(path, "prod", target="churned")
    assert tabgate.evaluate(path, "prod", target="churned", held_out=True).roc_auc > 0.8


def test_a_trained_part_is_not_fitted_anew_on_a_guess(judged):
    voting = VotingClassifier([("trained", LogisticRegression().fit(TRAIN[NUMBERS], TRAIN.churned))])
    with pytest.raises(ModelUnavailable, match=r"holds a trained LogisticRegression.*refit=True"):
        judged(voting)


def test_the_users_code_is_found_behind_what_cannot_be_pickled():
    model = make_pipeline(FunctionTransformer(np.abs), LogisticRegression())
    assert not code_fingerprint(model, ()).own
    model[0].kw_args = {"first": threading.Lock(), "then": churn}
    assert code_fingerprint(model, ()).own


def test_the_users_code_is_found_in_a_patched_class(monkeypatch):
    monkeypatch.setattr(LogisticRegression, "predict_proba", lambda self, rows: None)
    assert code_fingerprint(LogisticRegression(), ()).own


@pytest.mark.parametrize(
    "name", ["logreg", "logreg-plain", "naive_argmax", "rf", "gboost", "knn", "mlp", "xgboost", "lightgbm", "catboost"]
)
def test_a_shipped_model_is_cached(name):
    assert not code_fingerprint(resolve_model(name).estimator("binary"), ()).own
