"""`verbal` and `sample:N`, behind a service that refuses to give log-probabilities."""

import itertools
import json
import math

import numpy as np
import pytest
from scipy.special import expit

import tabgate
from support import make_case
from support.api import completion, error, odds_of, scored
from tabgate.cli import main
from tabgate.errors import CannotRun, ModelError, ModelUnavailable, UsageError
from tabgate.models.language.methods import chain_name, parse_chain
from tabgate.prompts.stated_probabilities import parse_probabilities
from tabgate.running.planning import plan_run


def stating(request):
    if request.get("logprobs"):
        return error(400, "logprobs are not supported with this model")
    chance = round(float(expit(odds_of(request))), 2)
    return completion(json.dumps({"1": chance, "0": round(1 - chance, 2)}))


@pytest.fixture
def run(evaluator, api, loans):
    api.answer = stating

    def run(method, options="", **axes):
        axes = {"dataset": "loans", "shots": 4, "rows": 12, "method": method} | axes
        return evaluator.evaluate(make_case(api.spec(f"concurrency=1,{options}"), **axes))

    return run


@pytest.mark.parametrize("options", ["", "logprobs=False"])
def test_verbal_scores_each_row_by_the_probability_that_it_states(run, api, options):
    result = run("verbal", options)
    stated = [json.loads(reply)["1"] for reply in result.transcript()[1]]
    assert result.predictions.probabilities[:, 1] == pytest.approx(stated)
    assert (result.provenance["scores"], "log_loss" in result.metrics) == ("stated", True)
    assert [caveat.kind for caveat in result.caveats if caveat.subject == "remote"] == []
    first = api.requests[0]
    assert first["response_format"]["json_schema"]["schema"]["required"] == ["0", "1"]
    assert "one digit" not in str(first["messages"])


@pytest.mark.parametrize("method", ["default", "calibrate"])
@pytest.mark.parametrize("refuses", [True, False])
def test_a_service_without_log_probabilities_is_asked_to_state_them_and_only_tried_once(run, api, method, refuses):
    api.answer = stating if refuses else lambda request: stating(request | {"logprobs": False})
    chosen = run(method)
    run(method, seed=5)
    assert sum("logprobs" in request for request in api.requests) == 1
    named = run("verbal" if method == "default" else "calibrate+verbal")
    assert chosen.predictions.scores.tolist() == named.predictions.scores.tolist()
    assert chosen.provenance["scores"] == "stated"
    assert ["no logprobs" in result.predictions.warnings for result in (chosen, named)] == [True, False]


def test_a_plan_counts_stated_replies_once_a_run_has_found_the_way(run, api, evaluator):
    result = run("default", "price_in=1,price_out=1")
    (plan,) = plan_run(evaluator, [result.case])
    assert (plan.requests, plan.cached) == (12, 12)


def test_a_service_that_stops_giving_log_probabilities_is_not_asked_in_another_way(evaluator, run, api):
    api.script = [scored] * 3
    for _ in ("the first run", "one that finds three replies in the cache"):
        with pytest.raises((ModelUnavailable, ModelError), match="verbal or sample:N"):
            run("default")
        evaluator.backends.api_clients.close()
    assert not any("response_format" in request for request in api.requests)


def test_the_way_is_not_remembered_from_a_service_that_refused_everything(evaluator, run, api):
    api.answer = error(404, "No endpoints found that can handle the requested parameters")
    with pytest.raises(ModelUnavailable):
        run("default")
    assert not evaluator.backends.api_clients[api.spec("concurrency=1")].gives_no_logprobs


def test_a_golden_is_not_compared_with_scores_of_another_kind(project, api):
    project.study(axes='dataset="breast_cancer", rows=20')
    assert project.run(f"--model={api.spec()}", "--bench-update").ret == 0
    api.answer = stating
    outcome = project.run(f"--model={api.spec()}", "--bench-report")
    assert outcome.ret == 1
    assert "stale: the scores are of different kinds: first token in the golden, and stated now" in outcome.text
    assert project.results().scores.tolist() == ["stated"]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Invalid parameter: 'response_format' of type 'json_schema' is not supported with this model."),
        error(400, "This model does not support structured outputs"),
        error(404, "No endpoints found that can handle the requested parameters."),
    ],
)
def test_a_server_without_structured_output_is_asked_without_it_from_then_on(run, api, refusal):
    api.answer = lambda request: refusal if "response_format" in request else stating(request)
    result = run("verbal")
    assert (result.invalid_rate, result.provenance["adapted"]) == (0, "response_format left out")
    assert sum("response_format" in request for request in api.requests) == 1


def test_verbal_takes_a_users_template_and_labels_and_follows_another_method(run, api):
    tabgate.register_template("mine", "{{ table }} Risky? {{ row }}", system="You lend.", labels=["Safe", "Risky"])
    api.answer = completion('```json\n{"Risky": 0.8, "Safe": 0.2}\n```')
    result = run("verbal+nearest", template="mine")
    assert result.predictions.probabilities[:, 1] == pytest.approx(0.8)
    assert api.requests[0]["messages"][0]["content"] == "You lend."
    assert chain_name(parse_chain("verbal+calibrate+nearest")) == "nearest+calibrate+verbal"
    with pytest.raises(UsageError, match="both verbal and sample"):
        parse_chain("verbal+sample:4")
    with pytest.raises(CannotRun, match="needs a target with classes"):
        run("verbal", dataset="diabetes_progression")


@pytest.mark.parametrize(
    ("text", "chance"),
    [
        ('{"0": 0.25, "1": 0.75}', 0.75),
        ("Sure: {'1': '75%', '0': '25%'}.", 0.75),
        ('{"0": 25, "1": 75}', 0.75),
        ('{"probabilities": {0: .25, 1: .75}}', 0.75),
        ('{"0": 0.25}', 0.75),
        ('<think>{"0": 0.9, "1": 0.1}?</think>{"0": 0.25, "1": 0.75}', 0.75),
        ('{"0": 0, "1": 1}', 1 / 1.001),
        ('{"0": 0.9, "1": 0.9}', None),
        ('{"0": -0.5, "1": 0.75}', None),
        ('{"0": 0.25, "1": 0.75} or {"0": 0.75, "1": 0.25}', None),
        ('{"0": 0.25, "1": 0.7', None),
        ('<think>{"0": 0.25, "1": 0.75}', None),
        ('{"label": 1}', None),
        ("1", None),
    ],
)
def test_a_reply_counts_only_if_it_states_one_set_of_probabilities(text, chance):
    logprobs = parse_probabilities(text, ["0", "1"])
    assert (logprobs and math.exp(logprobs[1])) == (chance and pytest.approx(chance))


def test_sample_takes_the_share_of_the_readable_answers_and_a_plan_counts_them_all(run, api, evaluator):
    (planned,) = plan_run(evaluator, [make_case(api.spec(), dataset="loans", shots=4, rows=3, method="sample:5")])
    # The requests go sample by sample, each about the three rows.
    answers = itertools.cycle("11?" + "10?" + "1??" + "001" + "101")
    api.answer = lambda request: completion(next(answers) if request["max_tokens"] > 1 else "1")
    result = run("sample:5", rows=3)
    assert result.predictions.probabilities[:2, 1] == pytest.approx([4.5 / 6, 1.5 / 5])
    assert np.isnan(result.predictions.values[2])
    sampled = [request for request in api.requests if request["max_tokens"] > 1]
    assert (planned.requests, len(sampled), {request["temperature"] for request in sampled}) == (15, 15, {1})
    assert result.provenance["scores"] == "sampled"


def test_local_weights_give_other_samples_for_each_seed_and_the_same_again(evaluator, tiny_llama, monkeypatch):
    monkeypatch.setattr("tabgate.models.language.providers._check_training_overlap", lambda *arguments: None)
    case = make_case(f"hf:{tiny_llama},regime=gen,max_tokens=4", dataset="iris", shots=0, rows=3, method="sample:2")
    first, again, other = (evaluator.evaluate(case.changed(seed=seed)).transcript()[1] for seed in (1, 1, 2))
    assert first == again != other


def test_tables_mark_stated_scores_and_a_comparison_says_that_the_kinds_differ(folder, api, loans, capsys):
    api.answer = stating
    results = tabgate.run("loans", [api.spec(), "logreg-plain"], shots=8, rows=40, method="verbal")
    assert "stated" in str(results.table(rows="model", columns="shots"))
    main(["compare", "logreg-plain", "remote"])
    assert "probabilities in A, and stated in B" in capsys.readouterr().out
