import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import tabgate
from support import make_case
from tabgate.errors import CannotRun, ModelError, UsageError
from tabgate.models.specs import resolve_model
from tabgate.running.axes import expand_grid


class Scripted(tabgate.Provider):
    def __init__(self, answer, **tags):
        self.answer, self._tags = answer, tabgate.Tags(**tags)

    def tags(self, model):
        return self._tags

    def predict(self, model, problem, backends, progress):
        return self.answer(problem)


def by_radius(problem):
    scores = problem.test.iloc[:, 0].to_numpy() - 15
    return tabgate.Predictions(scores > 0, scores)


def cases(**tags):
    tabgate.register_provider("own", Scripted(by_radius, **tags))
    axes = {"dataset": "iris", "serializer": ["csv", "json"], "shots": [0, 4], "seed": [1, 2]}
    return [case.key for case in expand_grid("study", axes, [resolve_model("own:x")])]


def test_tags_decide_which_cases_a_model_gets():
    assert cases() == ["iris-shots4-seed1-none", "iris-shots4-seed2-none"]
    assert len(cases(reads_text=True, needs_examples=False)) == 2 + 4
    assert len(cases(reads_text=True, needs_examples=False, samples=True)) == 4 + 4


def test_tags_decide_which_tasks_and_metrics_it_gets(evaluator):
    tabgate.register_provider("odds", Scripted(by_radius))
    tabgate.register_provider("ranks", Scripted(by_radius, tasks=("binary",), probabilities=False))
    odds, ranks = (evaluator.evaluate(make_case(spec)) for spec in ("odds:x", "ranks:x"))
    assert odds.roc_auc == ranks.roc_auc > 0.9
    assert ("log_loss" in odds.metrics, "log_loss" in ranks.metrics) == (True, False)
    with pytest.raises(CannotRun, match=r"ranks:x.*multiclass"):
        evaluator.evaluate(make_case("ranks:x", dataset="iris"))


def test_a_classifier_that_gives_no_scores_is_judged_by_its_answers(evaluator):
    tabgate.register_provider("own", Scripted(lambda problem: tabgate.Predictions(by_radius(problem).values)))
    result = evaluator.evaluate(make_case("own:x"))
    recalls = [(result.predictions.values == label)[result.labels == label].mean() for label in (0, 1)]
    assert (result.roc_auc, "brier" in result.metrics) == (pytest.approx(np.mean(recalls)), False)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda problem: np.zeros(20), "has to return tabgate.Predictions"),
        (lambda problem: tabgate.Predictions(np.zeros(3)), r"shape \(3,\) for 20 rows"),
        (lambda problem: tabgate.Predictions(np.full(20, 0.7)), "index of a class"),
        (lambda problem: tabgate.Predictions(np.array(["yes"] * 20)), "index of a class"),
        (lambda problem: tabgate.Predictions(np.zeros(20), np.zeros((20, 2))), r"this case needs \(20,\)"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(evaluator, answer, message):
    tabgate.register_provider("own", Scripted(answer))
    with pytest.raises(ModelError, match=message):
        evaluator.evaluate(make_case("own:x", rows=20))


def test_an_estimator_provider_gets_the_fit_and_the_cache(evaluator):
    class Bayes(tabgate.EstimatorProvider):
        def estimator(self, model, task):
            return GaussianNB(var_smoothing=float(model.location))

    tabgate.register_provider("bayes", Bayes())
    tabgate.register_model("peer", GaussianNB(var_smoothing=0.01))
    with evaluator.context.counting() as reuse:
        own, peer = (evaluator.evaluate(make_case(spec)) for spec in ("bayes:0.01", "peer"))
    np.testing.assert_array_equal(own.predictions.scores, peer.predictions.scores)
    assert reuse.tallies[reuse.FITS].used == 2


def test_a_provider_that_is_no_instance_is_refused():
    with pytest.raises(UsageError, match="an instance"):
        tabgate.register_provider("own", Scripted)
