"""What a server does unless it is told otherwise, and what it bills."""

import pytest

import tabgate
from support.api import completion, error, scored
from tabgate.errors import BudgetSpent, ModelError

THOUGHT = "The radius is large, so this is likely to be the second class."


@pytest.fixture(autouse=True)
def pairs(folder):
    """A table whose prompts are short and all differ."""
    tabgate.register_dataset("pairs", recipe={"columns": {"x": {"normal": [0, 1], "decimals": 5}}, "rule": "x > 0"})


def run(api, options="", **more):
    return tabgate.run("pairs", api.spec(options), shots=0, rows=20, serializer="csv", progress=False, **more)


def with_usage(**usage):
    return lambda request: scored(request) | {"usage": {"prompt_tokens": 100, "completion_tokens": 1} | usage}


def test_a_server_that_streams_by_default_is_told_not_to(api):
    events = (200, b'data: {"choices": [{"delta": {"content": "1"}}]}\n\ndata: [DONE]\n\n', ())
    api.answer = lambda request: scored(request) if request.get("stream") is False else events
    assert run(api, "retries=0").cases.invalid_rate.item() == 0


def test_a_checkpoints_own_sampling_settings_are_overridden_unless_the_user_sets_them(api):
    run(api, "regime=gen,temperature=0.7,extra_body={'top_p': 0.9}")
    neutral = {"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0, "top_k": -1, "min_p": 0}
    assert api.requests[0].items() >= (neutral | {"top_p": 0.9}).items()


def test_a_neutral_setting_that_a_server_refuses_is_left_out(api):
    def answer(request):
        for name, said in {"repetition_penalty": "repetition_penalty", "presence_penalty": "presencePenalty"}.items():
            if name in request:
                return error(400, f"Argument not supported on this model: {said}")
        return scored(request)

    api.answer = answer
    assert run(api, "regime=gen").cases.invalid_rate.item() == 0
    assert (len(api.requests), "frequency_penalty" in api.requests[-1]) == (22, True)


def in_a_field(request):
    answer = scored(request)
    answer["choices"][0]["message"]["reasoning"] = THOUGHT
    return answer


WAYS_TO_REASON = {
    "in a field": in_a_field,
    "in tags": lambda request: completion(f"<think>{THOUGHT}</think>1"),
    "in a part": lambda request: completion([{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": "1"}]),
    "only counted": with_usage(completion_tokens=30, completion_tokens_details={"reasoning_tokens": 29}),
}


@pytest.mark.parametrize("way", WAYS_TO_REASON)
def test_a_reply_with_reasoning_is_never_recorded_as_made_without(api, way):
    api.answer = WAYS_TO_REASON[way]
    with pytest.raises(ModelError, match="despite thinking=False"):
        run(api, "logprobs=False,thinking=False")
    for resume in (False, True):
        results = run(api, "logprobs=False", resume=resume)
        assert results.cases.reasoning.item() == "unasked"
        assert ", reasoning" in results.table().to_latex()
    assert ", reasoning" not in run(api, "logprobs=False,thinking=True").table().to_latex()


def test_an_empty_reasoning_block_is_no_reasoning(api):
    api.answer = completion("<think>\n\n</think>\n\n1")
    assert run(api, "logprobs=False,thinking=False").cases.reasoning.isna().all()


def test_a_server_that_obeys_only_reasoning_effort_stops_thinking(api):
    api.answer = lambda request: scored(request) if request.get("reasoning_effort") == "none" else in_a_field(request)
    assert run(api, "thinking=False").cases.reasoning.isna().all()


@pytest.mark.parametrize(
    ("usage", "options", "dollars"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 80}}, "price_cached=0.5", 20 * 2 + 80 * 0.5 + 10),
        ({"prompt_cache_hit_tokens": 80}, "price_cached=0.5", 20 * 2 + 80 * 0.5 + 10),
        ({"total_tokens": 401, "completion_tokens_details": {"reasoning_tokens": 300}}, "", 200 + 301 * 10),
        ({"total_tokens": 401}, "", 200 + 301 * 10),
        ({"completion_tokens": 301, "total_tokens": 401}, "", 200 + 301 * 10),
        ({"cost_in_usd_ticks": 12_340_000}, "", 1234),
    ],
)
def test_the_cost_is_what_the_service_bills(api, usage, options, dollars):
    api.answer = with_usage(**usage)
    results = run(api, f"price_in=2,price_out=10,{options}")
    assert results.cases.cost.item() == pytest.approx(20 * dollars / 1e6)
    assert "cost" not in {each.kind for each in results.records[0].caveats}


def test_cached_tokens_with_no_price_of_their_own_make_the_cost_an_upper_bound(api):
    api.answer = with_usage(prompt_tokens_details={"cached_tokens": 80})
    (record,) = run(api, "price_in=2,price_out=10").records
    assert [each for each in record.caveats if "price_cached" in each.text]


def test_reasoning_beyond_max_tokens_does_not_pass_the_budget(api):
    spent = []

    def answer(request):
        reasoning = 1000 if not spent else 3000
        spent.append((100 * 2 + (reasoning + 1) * 10) / 1e6)
        return with_usage(total_tokens=101 + reasoning)(request)

    api.answer, api.latency = answer, 0.02
    with pytest.raises(BudgetSpent):
        run(api, "price_in=2,price_out=10", budget=0.25)
    assert 0.1 < sum(spent) <= 0.25


def test_an_error_for_a_reply_that_met_max_tokens_costs_one_row(api):
    said = "Could not finish the message because max_tokens or model output limit was reached."
    api.script = [error(400, said)]
    (record,) = run(api, "regime=gen").records
    assert record.invalid_rate == 1 / 20
    assert [each for each in record.caveats if "1 of 20 replies were truncated" in each.text]
