import numpy as np
import pytest
from sklearn.base import clone
from skopt import BayesSearchCV

from support import make_case
from tabgate.core.settings import Settings
from tabgate.models.specs import resolve_model
from tabgate.running.axes import expand_grid
from tabgate.running.evaluation import Evaluator

TUNED = ["logreg", "knn", "rf", "gboost"]


@pytest.fixture
def searching(tmp_path):
    evaluator = Evaluator(Settings(root=tmp_path, search_steps={"quick": 2, "full": 3}))
    yield evaluator
    evaluator.close()


@pytest.fixture
def searches(monkeypatch):
    found, fit = [], BayesSearchCV.fit
    monkeypatch.setattr(BayesSearchCV, "fit", lambda self, *data: found.append((self, *data)) or fit(self, *data))
    return found


@pytest.mark.slow
def test_the_search_tries_the_settings_that_scikit_optimize_would_with_its_own_process(searching, searches):
    searching.evaluate(make_case("logreg,search_steps=6", shots=32, seed=5))
    ((ours, *data),) = searches
    options = {name: value for name, value in ours.optimizer_kwargs.items() if name != "base_estimator"}
    theirs = clone(ours).set_params(optimizer_kwargs=options, random_state=5).fit(*data)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]


@pytest.mark.slow
@pytest.mark.parametrize("model", TUNED)
def test_two_or_four_shots_neither_crash_nor_give_a_constant(searching, searches, model):
    for shots in (2, 4):
        result = searching.evaluate(make_case(model, shots=shots))
        assert result.roc_auc > 0.7
        assert len(set(result.predictions.values)) == 2
    ((search, features, _),) = searches
    assert (len(search.cv), len(features)) == (2, 4)
    if model == "knn":
        assert search.search_spaces["n_neighbors"] == (1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("model", TUNED)
@pytest.mark.parametrize(
    "axes",
    [
        {"dataset": "iris", "shots": 4},
        {"dataset": "iris", "shots": 5},
        {"dataset": "loans", "shots": 8, "ratio": "25/75"},
        {"dataset": "loans", "shots": 4, "ratio": "25/75"},
        {"dataset": "loans", "shots": "all"},
    ],
)
def test_uneven_classes_and_categories_are_fitted(searching, loans, model, axes):
    assert len(np.unique(searching.evaluate(make_case(model, **axes)).predictions.scores, axis=0)) > 1


@pytest.mark.slow
@pytest.mark.parametrize("model", TUNED)
def test_a_regression_is_tuned_too(searching, model):
    def run(model, shots):
        return searching.evaluate(make_case(model, dataset="diabetes_progression", shots=shots))

    assert run(model, "all").rmse < 0.9 * run("naive_argmax", "all").rmse
    assert len(set(run(model, 2).predictions.values)) > 1


def test_the_search_is_seeded_cached_and_longer_in_the_full_profile(searching, searches, monkeypatch):
    first = searching.evaluate(make_case("logreg", shots=16))
    searching.evaluate(make_case("logreg", shots=16))
    searching.evaluate(make_case("logreg", shots=16, search="full"))
    assert [(len(search.cv_results_["params"]), len(search.cv)) for search, *_ in searches] == [(2, 4), (3, 4)]
    monkeypatch.setattr(searching.calls, "find", lambda keys: searching.backends.fits.clear() or {})
    np.testing.assert_array_equal(
        searching.evaluate(make_case("logreg", shots=16)).predictions.scores, first.predictions.scores
    )

    fixed = searching.evaluate(make_case(f"logreg,C={searches[0][0].best_params_['C']}", shots=16))
    np.testing.assert_allclose(fixed.predictions.scores, first.predictions.scores)
    assert len(searches) == 3


def test_only_a_tuned_model_has_a_case_for_each_search():
    models = map(resolve_model, ["rf", "rf,search_steps=3", "logreg-plain", "qwen3-8b"])
    cases = expand_grid("study", {"dataset": "iris", "shots": 3, "search": ["quick", "full"]}, list(models))
    assert [case.id.partition("-none")[2] for case in cases] == ["", "-search:full", "", "", ""]


@pytest.mark.slow
def test_boosting_stops_early_on_held_out_rows(searching):
    case = make_case("gboost,search_steps=0,learning_rate=0.5", shots="all")
    (split,) = searching.set_up(case).shifted
    fitted = case.model.estimator("binary").fit(split.examples.features, split.examples.target)[-1].model_
    assert 10 < len(fitted.validation_score_) < fitted.max_iter
