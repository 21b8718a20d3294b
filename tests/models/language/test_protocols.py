import numpy as np
import pytest

import tabgate
from support import make_case
from tabgate.engines.api.budget import take_receipt
from tabgate.running.planning import plan_run


def questions(problem, regime):
    prompts = [tabgate.Prompt("", f"{row}") for row in problem.test.to_numpy()[:, :2].tolist()]
    return [tabgate.Questions(prompts, ("0", "1"))]


def predict(problem, conversation):
    (asked,) = questions(problem, conversation.regime)
    return tabgate.Predictions.from_logprobs([reply.logprobs for reply in conversation.ask(asked)])


def test_a_protocol_gets_the_engines_the_plan_and_provenance(evaluator, tiny_llama):
    tabgate.register_protocol("bare", questions, predict, serializer="csv")
    case = make_case(f"hf:{tiny_llama}", protocol="bare", serializer=["json", "html"], rows=12)
    assert [(each.requests, each.cached) for each in plan_run(evaluator, [case])] == [(12, 0)]
    result = evaluator.evaluate(case)
    (asked,) = questions(evaluator.set_up(case).problems[0], None)
    replies = evaluator.backends.engine_for(case.model).score(asked.prompts, "01")
    np.testing.assert_allclose(result.predictions.scores, [np.diff(reply.logprobs).item() for reply in replies])
    assert result.predictions.usage["prompt_tokens"] == sum(reply.prompt_tokens for reply in replies)
    assert {"weights", "prompts"} <= set(result.provenance)
    assert [(each.requests, each.cached) for each in plan_run(evaluator, [case])] == [(12, 12)]


def test_a_protocol_pays_for_all_that_it_asks(evaluator, api):
    def twice(problem, conversation):
        conversation.ask(tabgate.Questions([tabgate.Prompt("", "Get ready.")], ("0", "1")))
        return predict(problem, conversation)

    tabgate.register_protocol("twice", questions, twice)
    result = evaluator.evaluate(make_case(api.spec("price_in=1,price_out=1"), protocol="twice", rows=5))
    receipt = take_receipt(evaluator.context)
    assert (receipt.requests, receipt.dollars) == (6, pytest.approx(result.predictions.usage["cost"]))


def test_an_estimator_ignores_the_protocol():
    tabgate.register_protocol("bare", questions, predict)
    assert make_case("logreg", protocol=["bare", "row"]) == make_case("logreg")
