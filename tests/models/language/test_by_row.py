from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from support import make_case, mentions, prompts_of
from tabgate import register_shift
from tabgate.data.splits.rows import Rows
from tabgate.engines.cache.cached_engine import CachedEngine
from tabgate.engines.interface import Reply
from tabgate.engines.progress import no_progress
from tabgate.models.language.protocols import Conversation
from tabgate.models.language.row_protocol import ROW_PROTOCOL
from tabgate.models.language_options import LocalOptions
from tabgate.models.predictions import log_odds


class Planted:
    def __init__(self, logprobs):
        self.identity, self.logprobs = {}, logprobs

    def score(self, prompts, labels):
        return ((row, Reply(self.logprobs(row), "<think>")) for row in range(len(prompts)))


@pytest.fixture
def predict(evaluator):
    (problem,) = evaluator.set_up(make_case("smollm2-135m", rows=20)).problems
    return lambda logprobs: Conversation(
        CachedEngine(Planted(logprobs), evaluator.calls), LocalOptions(), no_progress
    ).follow(ROW_PROTOCOL, problem)


def test_margins_beyond_any_probability_still_rank(predict):
    predictions = predict(lambda row: (-40.0 - row, 0.0))
    assert predictions.scores.tolist() == list(range(40, 60))
    assert predictions.warnings == {}


def test_low_label_mass_is_reported_with_the_token_that_took_it(predict):
    predictions = predict(lambda row: (np.log(0.004), np.log(0.006) + row * 1e-6))
    assert predictions.extras["label_mass"] == pytest.approx(0.01, abs=1e-6)
    assert mentions(predictions.warnings["label mass"], "1.0%", "unsound", "'<think>'", "regime=gen")


def test_scores_that_are_mostly_ties_are_reported(predict):
    assert (
        "20 different prompts get only 2 different scores"
        in predict(lambda row: (-0.7, -0.7 - row % 2)).warnings["ties"]
    )


def test_several_classes_are_each_set_against_the_rest():
    probabilities = np.array([[0.1, 0.3, 0.6]])
    np.testing.assert_allclose(log_odds(np.log(probabilities / 7)), np.log(probabilities / (1 - probabilities)))


def test_no_test_label_reaches_a_prompt(evaluator):
    register_shift("relabel")(lambda split: replace(split, test=Rows(split.test.features, 1 - split.test.target)))
    intact, relabelled = (
        prompts_of(evaluator, make_case("smollm2-135m", shift=shift)) for shift in ("none", "relabel")
    )
    assert intact == relabelled


def test_a_language_model_and_an_estimator_see_the_same_rows(evaluator, tiny_llama):
    cases = [make_case(model, dataset="iris", serializer="csv") for model in (f"hf:{tiny_llama}", "logreg")]
    language, estimator = map(evaluator.evaluate, cases)
    assert all(language.provenance[key] == estimator.provenance[key] for key in ("data", "examples", "test_rows"))
    assert language.roc_auc == pytest.approx(roc_auc_score(np.eye(3)[language.labels], language.predictions.scores))


def test_a_regression_is_generated_and_gibberish_is_no_number(evaluator, tiny_llama):
    result = evaluator.evaluate(make_case(f"hf:{tiny_llama}", dataset="diabetes_progression", shots=2, rows=4))
    assert (result.invalid_rate, result.predictions.scores, result.label_mass) == (1, None, None)
    assert all(result.predictions.extras["reply"])
