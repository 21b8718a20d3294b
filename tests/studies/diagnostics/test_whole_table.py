from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from support import make_case
from support.api import completion
from support.planted import PAPER, answering, nearest, read_prompt
from support.results import verdict_on
from tabgate.errors import PromptTooLong


@pytest.fixture
def ask(evaluator, api):
    api.answer = answering(nearest)
    return lambda **axes: evaluator.evaluate(make_case(api.spec(), **PAPER | {"dataset": "wine"} | axes))


@pytest.mark.parametrize("prompts", [1, 2, 4])
def test_the_answers_of_each_prompt_go_back_to_their_rows(ask, api, evaluator, prompts):
    result, table = ask(prompts=prompts), evaluator.tables.load("wine")
    train = np.setdiff1d(np.arange(178), result.rows)
    peer = KNeighborsClassifier(1).fit(table.features.iloc[train], table.target[train])
    assert result.predictions.values.tolist() == peer.predict(table.features.iloc[result.rows]).tolist()
    assert [len(read_prompt(text).test) for text in api.prompts()] == [36 // prompts] * prompts


def test_the_request_is_one_sampled_user_turn_that_hides_names_and_order(ask, api):
    ask()
    (request,) = api.requests
    assert (request["temperature"], request["max_tokens"], request.get("logprobs")) == (1, 16_000, None)
    assert "alcohol" not in api.prompts()[0]
    assert "\n0,1,2,3,4,5,6,7,8,9,10,11,12\n" in api.prompts()[0]
    assert (np.diff(nearest(read_prompt(api.prompts()[0]))) < 0).sum() > 8


def test_each_attempt_is_a_request_of_its_own_and_a_rerun_makes_none(ask, api):
    api.script = [completion("I cannot say."), completion("PREDICTIONS: [0, 1]")]
    first, again = ask(), ask()
    assert len(api.requests) == 3
    assert first.invalid_rate == again.invalid_rate == 0
    assert (again.predictions.usage["requests"], again.predictions.usage["unreadable"]) == (3, 2)


def test_after_ten_attempts_at_one_prompt_the_whole_split_has_failed(ask, api):
    api.script, api.answer = [answering(nearest)], completion("no")
    result = ask(prompts=2)
    assert (len(api.requests), result.unanswered, result.invalid_rate) == (11, True, 1)
    assert "none of 10 attempts" in result.predictions.warnings["unanswered"]


def test_the_gate_fails_a_model_that_cannot_answer(ask, api, evaluator):
    good = ask()
    api.answer = completion("no")
    mute = evaluator.evaluate(make_case(api.spec("extra_body={'v': 2}"), **PAPER, dataset="wine"))
    pairs = [(mute, good), (mute, mute), (good, mute), (mute, None)]
    verdicts = [verdict_on(new, old) for new, old in pairs]
    assert [(each.soundness, each.fails) for each in verdicts] == [
        ("unanswered", True),
        ("unanswered", True),
        ("stale", True),
        ("unanswered", True),
    ]
    assert not verdict_on(mute, None, gated=False).fails
    assert not verdict_on(good, mute, update=True).fails
    assert verdict_on(mute, good, update=True, accept_loss=True).fails


def test_the_grid_is_asked_in_shuffled_hundreds_and_the_orders_vote(ask, api):
    # In whatever order the requests arrive, four wrong replies are a minority for every point.
    api.script = [answering(lambda seen: 1 - nearest(seen))] * 4
    result = ask(dataset="xor_clean", split="grid", prompts=4, orders=10)
    chunks = [read_prompt(text) for text in api.prompts()]
    assert {(len(seen.train), len(seen.test)) for seen in chunks} == {(60, 100)}
    assert len(set(api.prompts())) == 40
    chunks[0].test = result.exhibits["test points"]
    assert result.predictions.values.tolist() == nearest(chunks[0]).tolist()
    assert np.abs(result.predictions.scores).mean() == pytest.approx((36 - 4) / 40)


def test_a_local_reply_gets_what_the_context_leaves(evaluator, tiny_llama):
    def case(limit):
        return make_case(f"hf:{tiny_llama},max_model_len={limit}", **PAPER | {"dataset": "iris", "shots": 3, "rows": 3})

    with pytest.raises(PromptTooLong) as refusal:
        evaluator.evaluate(case(100))
    usage = evaluator.evaluate(replace(case(refusal.value.needed), effort="quick")).predictions.usage
    assert usage["requests"] == 2
    assert usage["prompt_tokens"] + usage["completion_tokens"] <= 2 * refusal.value.needed
