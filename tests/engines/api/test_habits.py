"""A model that is always right has to score so behind any server, whatever that server's habits."""

import copy
import json
import math
import re

import numpy as np
import pandas as pd
import pytest

import tabgate
from support.api import completion, error, step
from tabgate.errors import CannotRun, ModelUnavailable

LOG = math.log
THOUGHT = "At a glance the answer is {wrong}. But look at the size."
SWAP = str.maketrans("01", "10")


def label_of(request):
    size = re.findall(r"size = (\d+)", request["messages"][-1]["content"])[-1]
    return str(int(int(size) >= 50))


def right(request):
    label = label_of(request)
    return completion(label, [step(label, {label: LOG(0.9), label.translate(SWAP): LOG(0.1)})])


@pytest.fixture
def run(api):
    sizes = np.arange(20, 80, 2)
    frame = pd.DataFrame({"size": sizes, "label": (sizes >= 50).astype(int)})

    def run(answer, options="", shots=2):
        api.answer = answer
        return tabgate.evaluate(frame, api.spec(options), shots=shots, keep="size")

    return run


def caveats(result):
    return {caveat.kind: caveat.text for caveat in result.caveats}


def saying(content, finish="stop", **fields):
    def answer(request):
        label = label_of(request)
        message = json.dumps({"content": content, **fields})
        message = message.replace("{right}", label).replace("{wrong}", label.translate(SWAP))
        return {"choices": [{"message": json.loads(message), "finish_reason": finish}]}

    return answer


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ([{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": "{right}"}], {}),
        ([{"type": "reasoning", "text": THOUGHT}, {"type": "output_text", "text": "{right}"}], {}),
        ("{right}", {"reasoning": THOUGHT}),
        (None, {"reasoning": '{"class": {right}}'}),
        ("\n[THINK]{right}", {"reasoning_content": THOUGHT}),
    ],
)
def test_thinking_that_comes_apart_from_the_answer_is_left_out(run, content, fields):
    assert run(saying(content, **fields), "logprobs=False,thinking=True").accuracy == 1


def test_a_thought_with_no_answer_is_invalid_and_its_field_is_named(run):
    result = run(saying(None, reasoning_content=THOUGHT), "logprobs=False")
    assert result.invalid_rate == 1
    assert "came in reasoning_content" in caveats(result)["invalid"]


def test_a_thought_that_was_cut_off_is_no_answer(run):
    assert run(saying(None, "length", reasoning="{wrong}"), "logprobs=False").invalid_rate == 1


@pytest.mark.parametrize("regime", ["nogen", "gen"])
@pytest.mark.parametrize("spelt", ["\u2581{}", "\u0120{}", "{}\u010a", "<0x3{}>"])
def test_a_token_in_its_tokenizers_own_spelling_is_its_label(run, regime, spelt):
    def answer(request):
        label = label_of(request)
        token = spelt.format(label)
        return completion(label, [step(token, {token: LOG(0.7), label.translate(SWAP): LOG(0.2), label: LOG(0.1)})])

    result = run(answer, f"regime={regime}")
    assert result.predictions.scores == pytest.approx((2 * result.labels - 1) * LOG(4))


@pytest.mark.parametrize(("sampled", "censored"), [(0.5, False), (0.001, True)])
def test_a_sampled_token_that_is_not_listed_counts_only_if_it_is_among_the_likeliest(run, sampled, censored):
    first = step("1", {"0": LOG(0.25), "The": LOG(0.125)}) | {"logprob": LOG(sampled)}
    result = run(completion("1", [first]))
    assert result.predictions.scores == pytest.approx(LOG(0.5 if censored else 2))
    assert set(result.predictions.extras["censored"]) == {censored}


def has_system(request):
    return request["messages"][0]["role"] == "system"


def lists_many(request):
    return request["top_logprobs"] > 5


def is_short(request):
    return request["max_tokens"] < 16


def has_temperature(request):
    return "temperature" in request


@pytest.mark.parametrize(
    ("refuses", "fault", "adapted"),
    [
        (lists_many, error(400, "Requested sample logprobs of 20, which is greater than max allowed: 5"), "to 5"),
        (lists_many, error(422, "gpt-4 needs a value between 0 and 5.", param="top_logprobs"), "lowered to 5"),
        (is_short, error(400, "Invalid 'max_output_tokens': expected a value >= 16, but got 1."), "raised to 16"),
        (has_temperature, error(400, "invalid temperature: only 0.6 is allowed"), "temperature left out"),
        (has_temperature, error(404, "No endpoints found that can handle the requested parameters"), "left out"),
        (has_system, error(500, "Jinja Exception: System role not supported"), "the system text opens"),
        (has_system, error(400, "Conversation roles must alternate user/assistant"), "the system text opens"),
        (has_system, error(400, "Unsupported value: 'messages[0].role' does not support 'system'"), "system text"),
    ],
)
def test_a_refused_request_is_changed_once_and_the_result_says_how(run, api, refuses, fault, adapted):
    result = run(lambda request: fault if refuses(request) else right(request))
    assert result.roc_auc == 1
    assert adapted in result.provenance["adapted"]
    assert len(api.requests) == result.n_test + 1
    first, second = ("\n\n".join(each["content"] for each in sent["messages"]) for sent in api.requests[:2])
    assert first == second


def test_a_temperature_that_is_out_of_range_is_not_left_out(run):
    with pytest.raises(ModelUnavailable, match="temperature must be at most 1"):
        run(error(400, "temperature must be at most 1"), "regime=gen,temperature=1.5")


@pytest.mark.parametrize(("options", "requests"), [("", 4), ("logprobs=False", 2)])
def test_a_refusal_of_every_request_is_not_put_down_to_log_probabilities(run, api, options, requests):
    with pytest.raises(ModelUnavailable) as caught:
        run(error(404, "No endpoints found that can handle the requested parameters"), options)
    assert "logprobs=False" not in str(caught.value)
    assert len(api.requests) == requests


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "the request exceeds the available context size, try increasing it"),
        error(400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."),
        error(400, "The decoder prompt (length 410) is longer than the maximum model length of 256."),
        error(500, "Input is too long for requested model."),
        error(400, "Please reduce the length of the messages or completion."),
    ],
)
def test_a_prompt_that_is_too_long_skips_its_case_in_any_wording(run, fault):
    with pytest.raises(CannotRun, match="the prompt is too long"):
        run(fault, shots=8)
    assert run(right).roc_auc == 1


def test_a_rate_limit_on_tokens_is_not_taken_for_a_long_prompt(run, api):
    api.script = [error(429, "You exceed the limit of 20,000 input tokens per minute", {"Retry-After": "0"})]
    assert run(right).roc_auc == 1


def counting(context, beyond=None, per_token=4):
    """A server that counts the tokens that it reads. Beyond its context, it cuts the prompt unless it has a refusal."""

    def answer(request):
        tokens = len(request["messages"][-1]["content"]) // per_token
        if beyond and tokens > context:
            return beyond
        return completion("1", [step("1", {"1": -0.1, "0": -3})], usage={"prompt_tokens": min(tokens, context)})

    return answer


def longest_prompt(api):
    api.answer = counting(10**6)
    result = tabgate.evaluate("breast_cancer", api.spec(), shots=8, rows=4)
    assert len(api.requests) == 5
    return max(len(prompt.user) for prompt in result.predictions.prompts) // 4


@pytest.mark.parametrize("lacking", [1, 300, 1500])
def test_a_prompt_that_the_server_has_cut_by_any_amount_gets_no_score(api, lacking):
    api.answer = counting(longest_prompt(api) - lacking)
    with pytest.raises(CannotRun, match="truncates prompts"):
        tabgate.evaluate("breast_cancer", api.spec(), shots=8, rows=4)


def test_a_prompt_that_just_fits_is_scored(api):
    tokens = longest_prompt(api)
    for answer in (counting(tokens + 1), counting(tokens, beyond=error(400, "the prompt is too long"))):
        api.answer = answer
        assert tabgate.evaluate("breast_cancer", api.spec(), shots=8, rows=4).invalid_rate == 0


@pytest.fixture
def reported(shared):
    """Replies that were rebuilt from public bug reports, each for a row whose label is 1."""
    return {entry["name"]: entry for entry in json.loads((shared / "inputs/replies.json").read_text())}


def for_label(label, value, is_text=False):
    if isinstance(value, dict):
        texts = ("content", "text", "token", "reasoning_content")
        return {name: for_label(label, inner, name in texts) for name, inner in value.items()}
    if isinstance(value, list):
        return [for_label(label, inner) for inner in value]
    return value.translate(SWAP) if is_text and value and label == "0" else copy.copy(value)


def test_every_reported_reply_is_read_rightly(run, reported):
    odds = {"sampled_token_not_listed": 2.30, "raw_token_spelling": 2.58}
    answered = {name: entry for name, entry in reported.items() if entry["status"] == 200 and "dataset" not in entry}
    assert len(answered) == 12
    for shots, (name, entry) in enumerate(answered.items()):
        # Other shots for each, so that none is answered from the cache.
        result = run(
            lambda sent, body=entry["body"]: for_label(label_of(sent), body), entry["model_options"], 2 * shots
        )
        assert (name, result.roc_auc, result.invalid_rate) == (name, 1, 0)
        if name in odds:
            assert abs(result.predictions.scores) == pytest.approx(odds[name], abs=0.005)


@pytest.mark.parametrize(
    ("name", "refuses"),
    [
        ("top_logprobs_cap", lists_many),
        ("system_role_refused", has_system),
        ("temperature_refused_other_wording", has_temperature),
        ("max_tokens_minimum", is_short),
    ],
)
def test_every_reported_refusal_is_met(run, reported, name, refuses):
    entry = reported[name]
    fault = entry["status"], entry["body"], ()
    assert run(lambda request: fault if refuses(request) else right(request), entry["model_options"]).roc_auc == 1


@pytest.mark.parametrize("name", ["too_long_token_sum", "too_long_range", "too_long_allowed_input"])
def test_every_reported_overflow_skips_its_case(run, reported, name):
    with pytest.raises(CannotRun, match="the prompt is too long"):
        run((reported[name]["status"], reported[name]["body"], ()))
