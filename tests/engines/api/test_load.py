"""Servers that are slow, down or wrong in their figures."""

import logging
import math
import time

import pytest

from support import make_case, mentions
from support.api import completion, error, scored, step
from support.servers import QuietHandler, serving
from tabgate import Prompt
from tabgate.core.run_context import RunContext
from tabgate.core.settings import Settings
from tabgate.engines.api import request_limits
from tabgate.engines.api.budget import take_receipt
from tabgate.engines.api.service_errors import classify_response
from tabgate.errors import AlreadyFailed, BudgetSpent, ModelError, ModelUnavailable
from tabgate.models.backends import Backends

PROMPTS = [Prompt("", f"row {number}") for number in range(40)]
PRICED = "price_in=1000,price_out=1000"


@pytest.fixture
def score(evaluator, api):
    def score(count=1, options=""):
        return evaluator.backends.api_clients[api.spec(options)].score(PROMPTS[:count], ["0", "1"])

    return score


@pytest.mark.parametrize(
    "start",
    [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 500 No\r\nContent-Length: 9999\r\n\r\n"],
    ids=["headers", "body", "error"],
)
def test_the_timeout_is_for_the_whole_request(evaluator, start):
    class Dripping(QuietHandler):
        def do_POST(self):
            self.wfile.write(start)
            for _ in range(500):
                self.wfile.write(b"x")
                time.sleep(0.02)

    with serving(Dripping) as server:
        server.handle_error = lambda *_: None
        engine = evaluator.backends.api_clients[f"openai:m,base_url={server.url},timeout=0.3,retries=0"]
        with pytest.raises(ModelUnavailable, match=r"over the timeout of 0\.3 s"):
            engine.score(PROMPTS[:1], "01")
    assert mentions(take_receipt(evaluator.context).line(), "1 request", "may have been charged")


def test_a_reply_over_the_size_limit_is_not_asked_for_again(score, api, monkeypatch):
    monkeypatch.setattr(request_limits, "MAX_REPLY_BYTES", 100_000)
    api.answer = completion("1" * 200_000)
    with pytest.raises(ModelUnavailable, match=r"limit of 0\.1 MB"):
        score()
    assert len(api.requests) == 1


def test_an_outage_stops_the_model_after_a_few_requests_and_says_how_to_go_on(evaluator, api):
    api.script, api.answer = [scored] * 3, error(503, "down")
    with pytest.raises(ModelUnavailable, match="--bench-resume"):
        evaluator.evaluate(make_case(api.spec(), rows=60))
    with pytest.raises(AlreadyFailed):
        evaluator.evaluate(make_case(api.spec(), rows=60, seed=2))
    # Those that were in flight or left before the third failure, and the retries of one.
    assert len(api.requests) <= 3 + 16 + 2 + 6


def test_a_short_outage_loses_nothing(score, api):
    api.script = [scored, *[error(503)] * 6]
    assert all(reply.logprobs for reply in score(40, "concurrency=4"))


def test_one_prompt_that_always_fails_is_no_outage(score, api):
    def answer(request):
        if request["messages"][0]["content"] == "row 1":
            return error(500, "crashed", {"Retry-After": "0"})
        time.sleep(0.01)
        return scored(request)

    api.answer = answer
    api.latency = 0.1
    with pytest.raises(ModelError, match="500 crashed") as caught:
        score(40, "retries=2,concurrency=4")
    assert not isinstance(caught.value, ModelUnavailable)


@pytest.mark.parametrize("cost", [0, -1, math.nan, math.inf, 1e30, True])
def test_a_cost_that_cannot_be_true_gives_way_to_the_declared_price(api, cost):
    api.answer = lambda request: scored(request, cost=cost)
    backends = Backends(Settings(), RunContext(budget=0.5))
    with pytest.raises(BudgetSpent):
        backends.api_clients[api.spec(f"{PRICED},concurrency=1")].score(PROMPTS, "01")
    assert take_receipt(backends.calls.context).dollars == pytest.approx(0.101 * len(api.requests))
    assert len(api.requests) <= 5


def test_a_free_model_costs_nothing_and_ones_own_key_costs_the_providers_price(score, api):
    byok = {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}
    api.script = [lambda request: scored(request, cost=0), lambda request: scored(request, usage=byok)]
    assert [reply.cost for reply in score(2)] == pytest.approx([0, 0.21])


@pytest.mark.parametrize("count", [10**30, -5, math.nan, math.inf])
def test_a_count_of_tokens_that_cannot_be_true_is_left_out(score, api, count):
    api.answer = lambda request: scored(request, usage={"prompt_tokens": count, "completion_tokens": count})
    (reply,) = score(options=PRICED)
    assert (reply.prompt_tokens, reply.completion_tokens, reply.cost) == (0, 0, None)


@pytest.mark.parametrize("options", ["", "regime=gen"])
@pytest.mark.parametrize("logprob", [math.nan, math.inf, 800, 0.9])
def test_a_log_probability_that_cannot_be_one_is_an_error_and_is_not_cached(evaluator, api, logprob, options):
    api.answer = completion("1", [step("1", {"1": -0.1, "0": logprob})])
    with pytest.raises(ModelUnavailable, match="not a valid log-probability"):
        evaluator.evaluate(make_case(api.spec(options), rows=2))
    with evaluator.calls._database.transaction() as connection:
        assert connection.execute("SELECT count(*) FROM calls").fetchone() == (0,)


@pytest.mark.parametrize("when", ["9" * 400, "Fri, 31 Dec 9999 23:59:59 GMT"])
def test_a_pause_without_end_stops_the_model(score, api, when):
    api.answer = error(429, headers={"Retry-After": when})
    with pytest.raises(ModelUnavailable, match="a day or more"):
        score()


def test_a_date_that_does_not_exist_is_no_pause():
    assert classify_response(429, {"retry-after": "Fri, 31 Dec 99999999999999 23:59:59 GMT"}, {}).wait is None


def test_a_key_that_is_echoed_in_a_header_stays_out_of_the_log(score, api, monkeypatch, caplog):
    monkeypatch.setenv("MY_KEY", "sk-not-for-the-log")
    echo = {"X-Echo": "sk-not-for-the-log", "X-Request-Id": "sk-not-for-the-log"}
    api.answer = lambda request: (200, scored(request), echo)
    with caplog.at_level(logging.DEBUG):
        score(options="api_key_env=MY_KEY")
    assert "X-Echo" in caplog.text
    assert "sk-not-for-the-log" not in caplog.text
