from collections import Counter

import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

from support import make_case
from tabgate.studies.diagnostics.classifier_library import LIBRARY, NO_FIT, predict_with_library


def test_the_library_has_the_papers_families_and_counts():
    counts = Counter(name.partition(":")[0] for name in LIBRARY)
    elevens = dict.fromkeys(["logistic regression", "random forest", "AdaBoost", "gradient boosting"], 11)
    assert {name: count for name, count in counts.items() if count != 10} == elevens | {
        "k-NN": 13,
        "Gaussian process": 21,
        "dummy": 4,
    }
    assert (len(counts), counts.total()) == (24, 252)


@pytest.mark.slow
def test_the_sweep_survives_those_that_cannot_fit_and_is_cached(evaluator, monkeypatch):
    problem = evaluator.set_up(make_case(dataset="moons_clean", shots=12)).problems[0]
    predictions = predict_with_library(problem, evaluator.calls)
    unfitted = {name for name, row in zip(LIBRARY, predictions, strict=True) if (row == NO_FIT).all()}
    assert unfitted == {f"k-NN: n_neighbors={k}{weights}" for k in (15, 25) for weights in ("", ", weights=distance")}
    monkeypatch.delattr("joblib.Parallel")
    assert (predict_with_library(problem, evaluator.calls) == predictions).all()


def test_the_reference_is_that_of_the_unshifted_fold(evaluator):
    result = evaluator.evaluate(make_case("knn1", dataset="wine", split="cv", shots="all", seed=0, shift="project:1"))
    table, folds = evaluator.tables.load("wine"), StratifiedKFold(5, shuffle=True, random_state=0)
    first = [next(folds.split(table.target, table.target))]
    (peer,) = cross_val_score(
        AdaBoostClassifier(n_estimators=100, random_state=0), table.features, table.target, cv=first
    )
    reference = result.findings["reference"]
    assert (len(reference), reference["adaboost"], reference["majority"]) == (9, pytest.approx(peer), 14 / 36)
