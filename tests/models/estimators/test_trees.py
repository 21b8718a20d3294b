"""The real libraries."""

import numpy as np
import pytest

from support import ROOT, make_case

MODELS = [
    "xgboost,n_estimators=30",
    "lightgbm,n_estimators=30",
    "catboost,iterations=30,learning_rate=0.3",
    "mlp,max_iter=60",
]


@pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning")
@pytest.mark.parametrize("model", MODELS)
def test_each_fits_every_task_from_few_examples_or_all(evaluator, loans, model):
    def run(dataset, shots, model=model):
        return evaluator.evaluate(make_case(model, dataset=dataset, shots=shots))

    assert run("loans", "all").roc_auc > 0.9
    assert run("wine", "all").accuracy > 0.85
    assert run("diabetes_progression", "all").rmse < 0.9 * run("diabetes_progression", "all", "naive_argmax").rmse
    assert len(set(run("breast_cancer", 4).predictions.scores)) > 1


@pytest.mark.needs_studies("feature_shift")
@pytest.mark.parametrize("model", MODELS)
def test_a_filled_category_keeps_the_code_that_it_had_in_training(evaluator, loans, model):
    case = make_case(model, dataset="loans", shots="all", shift="single:home")
    arrays, features = (result := evaluator.evaluate(case)).predictions.arrays(), result.features
    # The mode is the last of the three names, so an encoding made afresh would turn it into the first.
    unchanged = (features.home.iloc[result.rows] == "rents").to_numpy()
    np.testing.assert_allclose(arrays["score"][unchanged], arrays["intact_score"][unchanged], atol=1e-5)
    assert not np.allclose(arrays["score"][~unchanged], arrays["intact_score"][~unchanged], atol=0.01)


@pytest.mark.needs_studies("feature_shift")
def test_the_manuals_deep_model_runs(evaluator, loans, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    result = evaluator.evaluate(
        make_case("sklearn:resnet.ResNet,epochs=10", dataset="loans", shots="all", shift="most:40")
    )
    assert result.summary()["intact"]["roc_auc"] > 0.9
    assert result.degradation > 0
