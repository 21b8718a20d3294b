import json
import time
from email.utils import formatdate

import pytest

from support import make_case
from support.api import completion, error, scored
from tabgate import Prompt, register_template
from tabgate.engines.api.service_errors import classify_response
from tabgate.errors import AlreadyFailed, CannotRun, ModelError, ModelUnavailable

PROMPTS = [Prompt("", f"row {number}") for number in range(20)]


@pytest.fixture
def score(evaluator, api):
    return lambda count=1, options="": evaluator.backends.api_clients[api.spec(options)].score(
        PROMPTS[:count], ["0", "1"]
    )


@pytest.mark.parametrize(
    "fault",
    [
        error(429, code="rate_limit_exceeded"),
        error(429, code="slow_down"),
        error(408),
        error(503),
        error(503, "content_filter is unavailable"),
        completion(None, finish=None),
        error(402, headers={"Retry-After": "0"}, metadata={"limit_source": "openrouter_in_flight_budget"}),
        error(200, code=429),
        (200, {"choices": [{"message": {"content": ""}, "finish_reason": "error", "error": {"code": 502}}]}, ()),
        (200, {"choices": []}, ()),
        (200, b'{"choices": [{"mess', ()),
        (502, b"<html>Bad Gateway</html>", ()),
        "hang up",
    ],
)
def test_a_passing_fault_is_retried_and_never_cached(score, api, fault):
    api.script = [fault, fault]
    assert len(score()[0].logprobs) == 2
    assert len(score()[0].logprobs) == 2
    assert len(api.requests) == 3


@pytest.mark.parametrize("header", [{"Retry-After": "0.3"}, {"retry-after-ms": "300", "Retry-After": "99"}])
def test_retry_after_is_honoured(score, api, header):
    api.script = [error(429, headers=header)]
    score()
    assert 0.3 <= api.times[1] - api.times[0] < 50


def test_retry_after_may_be_a_date():
    fault = classify_response(429, {"retry-after": formatdate(time.time() + 60, usegmt=True)}, {})
    assert fault.wait == pytest.approx(60, abs=5)


def test_a_pause_of_hours_is_not_waited_for(score, api):
    api.answer = error(429, headers={"Retry-After": "7200"})
    with pytest.raises(ModelUnavailable, match="asks for a pause of 7200 s"):
        score()


def test_a_request_that_hangs_is_given_up_and_sent_again(score, api):
    api.script = [lambda request: time.sleep(1) or "hang up"]
    assert score(options="timeout=0.2")[0].logprobs


def test_retries_end_and_what_was_answered_is_kept(score, api):
    api.script, api.answer = [scored] * 5, error(500, "overloaded")
    with pytest.raises(ModelError, match="still fails after 2 retries: 500 overloaded"):
        score(20, "retries=2,concurrency=3")
    api.answer, before = scored, len(api.requests)
    score(20)
    assert len(api.requests) - before == 15


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (error(429, type="insufficient_quota"), "out of credit"),
        (error(429, code="credit_balance_exhausted"), "out of credit"),
        (error(429, code="project_spend_limit_exceeded"), "out of credit"),
        (error(402, "Insufficient credits"), "out of credit"),
        (error(200, code=402), "out of credit"),
        (error(401, "no key"), "api_key_env=MY_KEY"),
        (
            error(400, "Provider returned error", metadata={"provider_name": "Acme", "raw": "no quota here"}),
            "Acme: no quota here",
        ),
        (completion("1", [{"top_logprobs": [7]}]), "malformed"),
    ],
)
def test_a_final_fault_costs_one_request_and_the_models_other_cases_send_nothing(evaluator, api, fault, message):
    api.answer = fault
    with pytest.raises(ModelUnavailable, match=message):
        # With a start of the answer, a refusal that names no cause is tried once more without that.
        evaluator.evaluate(make_case(api.spec(), rows=30, template="default_v1"))
    with pytest.raises(AlreadyFailed, match=message):
        evaluator.evaluate(make_case(api.spec(), rows=30, seed=2))
    assert len(api.requests) == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (error(400, "Unsupported parameter: 'logprobs'", code="unsupported_parameter"), "add logprobs=False"),
        (completion("1", provider="Acme"), "from Acme gave no log-probabilities"),
        (completion("1", [{"token": "1", "logprob": -0.1, "top_logprobs": []}]), "gave no log-probabilities"),
    ],
)
def test_missing_log_probabilities_cost_one_request_where_they_cannot_be_stated(evaluator, api, fault, message):
    api.answer = fault
    register_template("plain", "{{ row }} Answer:", chat=False)
    with pytest.raises(ModelUnavailable, match=message):
        evaluator.evaluate(make_case(api.spec(), rows=30, shots=0, template="plain"))
    assert len(api.requests) == 1


def test_a_server_that_is_not_there_is_one_line(score, api):
    api.shutdown()
    api.server_close()
    with pytest.raises(ModelUnavailable, match=f"no answer from {api.url}/v1"):
        score(options="retries=1")


def test_refused_parameters_are_adapted_once_and_recorded(evaluator, api):
    def reasoning_model(request):
        if "max_tokens" in request:
            return error(400, "not supported", param="max_tokens", code="unsupported_parameter")
        if "temperature" in request:
            raw = json.dumps({"error": {"message": "Unsupported value: 'temperature' does not support 0"}})
            return error(400, "Provider returned error", metadata={"raw": raw})
        return scored(request)

    api.answer = reasoning_model
    results = [evaluator.evaluate(make_case(api.spec("regime=gen"), rows=10, seed=seed)) for seed in (1, 2)]
    assert len(api.requests) == 22
    assert all(request["logprobs"] for request in api.requests)
    assert api.requests[-1]["max_completion_tokens"] == 32
    assert {result.provenance["adapted"] for result in results} == {
        "max_tokens sent as max_completion_tokens, temperature left out"
    }


def test_a_prompt_over_the_context_skips_only_its_case(evaluator, api):
    api.script = [error(400, "This model's maximum context length is 4096 tokens. You requested 5000")]
    with pytest.raises(CannotRun, match=r"4096 tokens\. You requested 5000"):
        evaluator.evaluate(make_case(api.spec(), rows=4, shots=64))
    assert evaluator.evaluate(make_case(api.spec(), rows=4)).invalid_rate == 0


def test_a_row_that_moderation_refuses_is_invalid(evaluator, api):
    api.script = [scored, error(403, "flagged", metadata={"reasons": ["violence"], "flagged_input": "..."})]
    assert evaluator.evaluate(make_case(api.spec(), rows=10)).invalid_rate == 0.1


def test_usage_of_an_unknown_form_loses_no_reply(score, api):
    api.answer = lambda request: scored(request, cost={"total": 0.1})
    (reply,) = score()
    assert (len(reply.logprobs), reply.cost) == (2, None)
