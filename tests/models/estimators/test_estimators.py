import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from support import make_case
from tabgate import register_model
from tabgate.errors import CannotRun, ModelError


def test_logreg_is_fitted_on_the_examples_alone(evaluator):
    case = make_case("logreg")
    (split,) = evaluator.set_up(case).shifted
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(split.examples.features, split.examples.target)
    expected, result = model.decision_function(split.test.features), evaluator.evaluate(case)
    np.testing.assert_allclose(result.predictions.scores, expected, atol=1e-6)
    assert result.roc_auc == pytest.approx(roc_auc_score(split.test.target, expected))


def test_probabilities_that_round_to_one_still_rank(evaluator):
    scores = evaluator.evaluate(make_case("logreg,C=1e9,tol=1e-12", shots=64)).predictions.scores
    assert (scores > 40).sum() > 5
    assert len(set(scores)) == len(scores)


def test_a_class_with_no_example_is_never_predicted(evaluator):
    result = evaluator.evaluate(make_case(dataset="iris", shots=2))
    assert set(result.predictions.values) == {0, 1}
    assert result.invalid_rate == 0
    assert set(evaluator.evaluate(make_case(dataset="iris", shots=1)).predictions.values) == {0}


def test_a_regression_runs_through_the_same_path(evaluator):
    result = evaluator.evaluate(
        make_case("sklearn:sklearn.linear_model.Ridge", dataset="diabetes_progression", shots="all")
    )
    assert result.rmse == pytest.approx(root_mean_squared_error(result.labels, result.predictions.values))
    assert result.rmse < evaluator.evaluate(make_case("naive_argmax", dataset="diabetes_progression", shots="all")).rmse
    with pytest.raises(AttributeError, match="no roc_auc, since its task is regression"):
        _ = result.roc_auc
    linear = evaluator.evaluate(make_case(dataset="diabetes_progression", shots="all"))
    assert linear.rmse == pytest.approx(result.rmse)
    with pytest.raises(CannotRun, match="does not suit a regression"):
        evaluator.evaluate(make_case("logreg,C=2", dataset="diabetes_progression"))


def test_an_estimator_is_seeded_by_the_case(evaluator, monkeypatch):
    monkeypatch.setattr(evaluator.calls, "find", lambda keys: evaluator.backends.fits.clear() or {})
    forest = "sklearn:sklearn.ensemble.RandomForestClassifier,n_estimators=3"
    one, again, other = (evaluator.evaluate(make_case(forest, shots="all", seed=seed)).roc_auc for seed in (1, 1, 2))
    assert one == again != other


def test_a_fit_is_cached_by_its_data_and_parameters(evaluator, monkeypatch):
    fits, fit = [], LogisticRegression.fit
    monkeypatch.setattr(LogisticRegression, "fit", lambda self, *data: fits.append(self.C) or fit(self, *data))
    for case in [make_case(), make_case(), make_case("other=logreg"), make_case("logreg,C=2"), make_case(seed=1)]:
        evaluator.evaluate(case)
    assert fits == [1, 2, 1]


def test_an_estimator_with_a_lambda_is_never_answered_from_the_cache(evaluator):
    def area(column):
        register_model("mine", make_pipeline(FunctionTransformer(lambda frame: frame[[column]]), LogisticRegression()))
        return evaluator.evaluate(make_case("mine")).roc_auc

    assert area("mean radius") != area("mean texture")


def test_a_failing_estimator_is_one_line(evaluator):
    with pytest.raises(ModelError, match=r"^bayes failed: Negative values in data[^\n]*$"):
        evaluator.evaluate(make_case("bayes=sklearn:sklearn.naive_bayes.MultinomialNB", shots=4))


@pytest.mark.parametrize(
    ("model", "dataset", "shots"),
    [
        ("logreg-plain", "digits", 4),
        ("logreg", "iris", 2),
        ("sklearn:sklearn.neighbors.KNeighborsClassifier", "wine", 8),
        ("sklearn:sklearn.ensemble.RandomForestClassifier,n_estimators=10,random_state=0", "iris", 4),
    ],
)
def test_multiclass_auc_equals_scikit_learns_with_ties_and_with_unseen_classes(evaluator, model, dataset, shots):
    case = make_case(model, dataset=dataset, shots=shots)
    (split,) = evaluator.set_up(case).shifted
    fitted = case.model.estimator("multiclass").fit(split.examples.features, split.examples.target)
    probabilities = np.zeros((len(split.test), len(split.description.classes)))
    probabilities[:, fitted.classes_] = fitted.predict_proba(split.test.features)
    result = evaluator.evaluate(case)
    assert result.roc_auc == pytest.approx(roc_auc_score(split.test.target, probabilities, multi_class="ovr"), abs=1e-4)
    assert any("classes have none" in caveat.text for caveat in result.caveats) == (shots < probabilities.shape[1])


@pytest.mark.parametrize("shots", [8, "all"])
def test_an_estimator_that_changes_its_rows_spoils_no_later_case(evaluator, shots):
    class Careless(DummyClassifier):
        def fit(self, features, target):
            super().fit(features, target)
            features[:] = 0
            target[:] = 0
            return self

    def seen():
        split = evaluator.set_up(make_case("logreg", dataset="iris", shots=shots)).split
        return split.examples.features.to_numpy().tolist(), split.examples.target.tolist()

    before = seen()
    register_model("careless", Careless())
    evaluator.evaluate(make_case("careless", dataset="iris", shots=shots))
    assert seen() == before
