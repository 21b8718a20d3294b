"""How planted replies become predictions."""

import math
import re

import numpy as np
import pytest

import tabgate
from support import make_case
from support.api import completion, odds_of, scored, step
from tabgate import Prompt
from tabgate.errors import CannotRun

LOG = math.log


@pytest.fixture
def run(evaluator, api):
    def run(answer, options="", rows=2):
        api.answer = answer
        return evaluator.evaluate(make_case(api.spec(options), rows=rows))

    return run


def caveats(result):
    return {caveat.kind: caveat.text for caveat in result.caveats}


def test_spellings_of_a_label_add_up(run):
    result = run(completion("1", [step("1", {"1": LOG(0.4), " 1": LOG(0.2), "0": LOG(0.1), "10": LOG(0.3)})]))
    assert result.predictions.scores == pytest.approx(LOG(6))
    assert result.label_mass == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("top", "bound"),
    [
        ({"1": LOG(0.6), "The": LOG(0.01)}, 0.6 / 0.01),
        ({"1": LOG(0.6), "The": LOG(0.39)}, 0.6 / 0.01),
        ({"1": LOG(0.6), "The": LOG(0.01), "0": -9999.0}, 0.6 / 0.01),
        ({"The": LOG(0.2), "1": LOG(0.1)}, 1),
    ],
)
def test_a_label_outside_the_top_tokens_is_bounded_and_marked(run, top, bound):
    result = run(completion("1", [step("1", top)]))
    assert result.predictions.scores == pytest.approx(LOG(bound), abs=1e-9)
    assert result.predictions.values.tolist() == [1, 1]
    assert result.predictions.extras["censored"].all()
    assert result.label_mass == pytest.approx(math.exp(top["1"]))
    assert "in 2 of 2 rows" in caveats(result)["censored"]


def test_a_reply_that_lists_no_label_is_invalid(run):
    result = run(completion("<think>", [step("<think>", {"<think>": -0.01, "The": -5})]))
    assert result.invalid_rate == 1
    assert "'<think>'" in caveats(result)["invalid"]


@pytest.mark.parametrize("with_reasoning", [False, True])
def test_a_generated_answer_is_scored_at_its_own_token(run, with_reasoning):
    thought = [step("<think>", {"<think>": 0}), step("0", {"0": -0.1, "1": -3}), step("é</think>", {"x": 0})]
    halves = [{"token": "bytes:\\xc3", "bytes": [0xC3]}, {"token": "bytes:\\xa9", "bytes": [0xA9]}]
    answer = [
        step('{"', {"x": 0}),
        *halves,
        step('":', {"x": 0}),
        step(' "1', {' "1': -0.5, ' "0': -2.5}),
        step('"}', {}),
    ]
    text = "<think>0é</think>" * with_reasoning + '{"é": "1"}'
    result = run(completion(text, [*thought, *answer, step("<|end|>", {})]), "regime=gen")
    assert result.predictions.values.tolist() == [1, 1]
    assert result.predictions.scores == pytest.approx(2)


def test_a_sampled_answer_is_the_prediction_even_against_the_odds(run):
    result = run(completion("0", [step("0", {"0": -2.0, "1": -0.2})]), "regime=gen,temperature=1")
    assert (result.predictions.values[0], result.predictions.scores[0]) == (0, pytest.approx(1.8))


def test_junk_is_counted_and_fails_the_case(project, api):
    api.script = [completion("I have 1 doubt", [step("I", {"I": 0})])] * 30
    project.study(axes='dataset="breast_cancer", rows=100')
    outcome = project.run("--model", api.spec("regime=gen"), "--bench-report")
    outcome.assert_outcomes(failed=1)
    assert "30 of 100 replies give no label, such as 'I have 1 doubt'" in outcome.text
    assert project.results()[["n_test", "invalid_rate", "soundness"]].values.tolist() == [[100, 0.3, "invalid"]]


@pytest.mark.parametrize(
    ("options", "text", "remedy"),
    [
        ("regime=gen,max_tokens=50", "", "at max_tokens=50; raise that"),
        ("regime=gen,thinking=True,logprobs=False", "Maybe the answer is 1, but", "at max_tokens=2048"),
        ("", None, "regime=gen with a larger max_tokens"),
    ],
)
def test_a_reply_that_reasoning_used_up_is_truncated(run, options, text, remedy):
    result = run(completion(text, finish="length"), options)
    assert result.invalid_rate == 1
    assert remedy in caveats(result)["truncated"]


def test_a_model_without_log_probabilities_runs_on_its_answers_when_asked_and_says_so(run, api):
    api.script = [completion("0")]
    result = run(completion("The answer is 1."), "logprobs=False", rows=4)
    assert result.predictions.values.tolist() == [0, 1, 1, 1]
    assert np.sign(result.predictions.scores).tolist() == [-1, 1, 1, 1]
    assert (result.provenance["scores"], result.label_mass) == ("answers", None)
    assert "answers alone" in caveats(result)["answers"]
    assert "logprobs" not in api.requests[0]


def test_a_case_served_by_two_providers_is_flagged(run, api):
    api.script = [lambda request: scored(request, provider="Acme")]
    result = run(lambda request: scored(request, provider="Bolt"), rows=3)
    assert result.predictions.extras["provider"].tolist() == ["Acme", "Bolt", "Bolt"]
    assert "Acme; Bolt" in caveats(result)["providers"]


def test_the_schema_hint_is_in_the_system_message(run, api):
    run(scored, "regime=gen,json_schema=True")
    assert api.requests[0]["messages"][0]["content"].endswith('{"class": "0 or 1"}')


def test_labels_that_one_token_cannot_tell_apart_are_declined(evaluator, api):
    with pytest.raises(CannotRun, match="may not tell 1 from 10"):
        evaluator.backends.api_clients[api.spec()].score([Prompt("", "a")], ["1", "10"])


def test_the_token_that_happens_to_be_sampled_changes_no_bound(run, api):
    top = {"1": LOG(0.8), "The": LOG(0.05)}
    api.script = [completion("Hmm", [step("Hmm", top) | {"logprob": -14.0}])]
    assert run(completion("1", [step("1", top)])).predictions.scores == pytest.approx(LOG(16))


def test_a_reply_that_is_cut_off_counts_only_if_it_opens_with_its_answer(run, api):
    api.script = [completion("1\n\nThe radius is", finish="length")]
    result = run(completion("Let me see. Maybe the answer is 1. But", finish="length"), "logprobs=False")
    assert result.predictions.valid.tolist() == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["default", "ensemble:2"])
def test_the_interval_of_a_score_that_is_only_a_bound_holds_the_true_one(api, method):
    def answer(request, listed):
        # A label is missing wherever another token is likelier, as for most rows here.
        odds = odds_of(request)
        top = {
            "0": math.log(0.5),
            "1": math.log(0.01)
            + odds
            - 2 * float(re.findall(r"mean radius = (\d+)", request["messages"][-1]["content"])[-1]) / 10,
        }
        rivals = {"maybe": math.log(0.002)}
        kept = dict(sorted((top | rivals).items(), key=lambda entry: -entry[1])[:listed])
        return completion("0", [step("0", kept)])

    results = []
    for listed in (3, 2):
        api.answer = lambda request, listed=listed: answer(request, listed)
        results.append(tabgate.evaluate("breast_cancer", api.spec(), shots=2, method=method))
    exact, bounded = results
    assert "censored" in caveats(bounded)
    for name in ("roc_auc", "log_loss"):
        assert (
            bounded.metrics[name].low
            <= exact.metrics[name].low
            < exact.metrics[name].high
            <= bounded.metrics[name].high
        )
