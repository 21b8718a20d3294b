import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

import tabgate
from support import make_case
from tabgate.engines.local.forward_pass import ModelRunner
from tabgate.errors import ModelError, UsageError

FLOWERS, SPECIES = (part[::5] for part in load_iris(return_X_y=True, as_frame=True))


def test_a_case_evaluates_as_under_pytest_and_results_load_as_a_frame(project):
    project.run("--model", "logreg", "--bench-report")
    frame = tabgate.load_results()
    assert list(frame) == list(project.results())
    expected = frame.query("dataset == 'breast_cancer' and seed == 2").roc_auc.item()
    assert tabgate.evaluate("breast_cancer", "logreg", shots=8, seed=2, rows=60).roc_auc == expected
    for arguments, message in [
        ({"shots": 0}, "needs 1 shot"),
        ({"shots": [4, 8]}, "one case"),
        ({"shot": 4}, "Did you mean shots"),
    ]:
        with pytest.raises(UsageError, match=message):
            tabgate.evaluate("iris", **arguments)


def test_a_file_is_read_anew_in_each_call(project):
    for rows in (30, 24):
        FLOWERS.assign(kind=SPECIES)[:rows].to_csv("flowers.csv")
        assert tabgate.evaluate("flowers.csv", shots=3, target="kind", keep=list(FLOWERS)).n_test == rows // 3


def test_the_classifier_works_in_cross_val_score_and_loads_its_weights_once(project, tiny_llama, monkeypatch):
    loads, load = [], ModelRunner.__init__
    monkeypatch.setattr(ModelRunner, "__init__", lambda *arguments: loads.append(1) or load(*arguments))
    classifier, names = tabgate.LLMClassifier(f"hf:{tiny_llama}", shots=3), np.where(SPECIES == 0, "setosa", "other")
    scores = cross_val_score(classifier, FLOWERS, names, cv=3, scoring="roc_auc", error_score="raise")
    train, test = next(StratifiedKFold(3).split(FLOWERS, names))
    fitted = pickle.loads(pickle.dumps(classifier.fit(FLOWERS.iloc[train], names[train])))
    shares = fitted.predict_proba(FLOWERS.iloc[test])
    assert scores[0] == roc_auc_score(names[test], shares[:, 1])
    assert list(fitted.predict(FLOWERS.iloc[test])) == list(fitted.classes_[shares.argmax(1)])
    assert loads == [1]
    assert (
        len(cross_val_score(classifier, FLOWERS.to_numpy(), SPECIES, cv=2, scoring="neg_log_loss", error_score="raise"))
        == 2
    )


def test_the_classifier_asks_what_a_case_asks(loans, project, tiny_llama, evaluator):
    case = make_case(f"hf:{tiny_llama}", dataset="loans", shots=4, rows=8, serializer="csv")
    (split,), result = evaluator.set_up(case).shifted, evaluator.evaluate(case)
    about = {"task": split.description.text, "meanings": dict(enumerate(split.description.classes))}
    classifier = tabgate.LLMClassifier(f"hf:{tiny_llama}", serializer="csv", shots=4, **about)
    shares = classifier.fit(split.train.features, split.train.target).predict_proba(split.test.features)
    np.testing.assert_allclose(shares[:, 1], expit(result.predictions.scores))


def test_the_classifier_refuses_what_it_cannot_answer(project, tiny_llama):
    classifier = tabgate.LLMClassifier(f"hf:{tiny_llama},regime=gen,max_tokens=2", shots=0)
    with pytest.raises(NotFittedError):
        classifier.predict(FLOWERS)
    classifier.fit(FLOWERS, SPECIES)
    with pytest.raises(ValueError, match="feature names"):
        classifier.predict(pd.DataFrame({"other": [1]}))
    with pytest.raises(ModelError, match="replies hold no answer"):
        classifier.predict_proba(FLOWERS[:3])
