"""`batch=True`: submit, leave and collect, with the real `openai` client. Each `run` is a new command."""

import math
from contextlib import closing

import numpy as np
import pytest

from support import make_case, mentions
from support.api import completion, error
from support.batch_api import BatchService
from tabgate.core.settings import Settings
from tabgate.errors import AwaitingBatch, BudgetSpent, CannotRun, ModelError, ModelUnavailable, UsageError
from tabgate.running.evaluation import Evaluator
from tabgate.running.planning import plan_run

PRICES = "price_in=2,price_out=8"
FULL_COST = (100 * 2 + 8) / 1e6


@pytest.fixture
def service(api):
    return BatchService(api)


@pytest.fixture
def run(api, service, loans, tmp_path):
    def run(options="batch=True", context=(), **axes):
        case = make_case(api.spec(f"{PRICES},{options}"), **{"dataset": "loans", "shots": 4, "rows": 12} | axes)
        with closing(Evaluator(Settings(root=tmp_path))) as evaluator:
            vars(evaluator.context).update(context)
            return evaluator.evaluate(case)

    return run


def waits(run, **axes):
    with pytest.raises(AwaitingBatch) as caught:
        run(**axes)
    return str(caught.value)


def test_shuffled_replies_give_the_direct_scores_at_half_the_price(run, api, service):
    assert mentions(waits(run), "11 requests", "batch_0")
    assert mentions(waits(run), "11 requests", "batch_0")
    service.finish()
    batched = run()
    assert (len(api.requests), service.sizes) == (1, [11])
    assert batched.predictions.usage["cost"] == pytest.approx(FULL_COST * (1 + 11 / 2))
    assert math.isnan(batched.seconds)
    run("")
    assert len(api.requests) == 1
    direct = run("", context={"fresh": True})
    assert len(np.unique(direct.predictions.scores)) == 12
    assert batched.predictions.scores.tolist() == direct.predictions.scores.tolist()


def test_a_batch_that_was_started_without_an_answer_is_found_among_later_ones(run, service):
    service.faults["/v1/batches"] = "hang up"
    with pytest.raises(ModelUnavailable, match="start a batch"):
        run()
    waits(run, shots=2)
    assert "batch_0" in waits(run)
    service.finish()
    assert (run().invalid_rate, service.sizes) == (0, [11, 11])


@pytest.mark.parametrize("path", ["/v1/files", "/v1/batches"])
def test_requests_whose_batch_never_started_are_submitted_again_and_no_error_shows_the_key(
    run, service, path, monkeypatch
):
    monkeypatch.setenv("MY_KEY", "sk-0123456789abcdef")
    service.faults[path] = error(500, "no luck for sk-0123456789abcdef")
    with pytest.raises(ModelUnavailable, match="no luck") as caught:
        run("batch=True,api_key_env=MY_KEY")
    assert "0123456789abcdef" not in str(caught.value)
    waits(run)
    assert service.sizes == [10]


def test_another_accounts_key_submits_nothing_again(run, api, service):
    waits(run)
    service.files, service.batches = {}, []
    with pytest.raises(ModelUnavailable, match="the key that sent it"):
        run()
    assert (len(api.requests), service.sizes) == (1, [])


def test_only_what_failed_is_asked_again_though_the_batch_reports_no_failure(run, api, service):
    waits(run)
    service.finish(["expired", "lost", error(500), error(429), error(400, code="content_filter")])
    assert "3 requests" in waits(run)
    service.finish()
    assert run().invalid_rate == pytest.approx(1 / 12)
    assert (len(api.requests), service.sizes) == (2, [11, 3])


def test_a_final_error_in_the_error_file_stops_the_case_and_the_other_replies_are_kept(run, api, service):
    waits(run)
    service.finish([error(400, "the prompt is too long")])
    with pytest.raises(CannotRun, match="too long"):
        run()
    run("")
    assert (len(api.requests), service.sizes) == (2, [11])


def test_a_failed_batch_gives_its_reason_once(run, service):
    waits(run)
    service.batches[0].update(status="failed", errors={"data": [{"message": "Enqueued token limit reached"}]})
    with pytest.raises(ModelUnavailable, match="token limit"):
        run()
    assert "batch_1" in waits(run)


def test_results_that_the_service_has_deleted_are_asked_for_again(run, service):
    waits(run)
    service.finish()
    del service.files[service.batches[0]["output_file_id"]]
    assert "batch_1" in waits(run)


def test_what_the_first_request_teaches_holds_for_the_batch(run, api, service):
    api.script = [error(400, "Unsupported parameter: 'temperature'")]
    waits(run)
    assert not any("temperature" in line["body"] for line in service.lines(service.batches[0]))


def test_all_samples_go_in_one_run_and_a_reply_may_hold_any_line_break(run, api, service):
    api.answer = lambda request: completion("1", id="a\u2028b")
    waits(run, method="sample:3")
    service.finish()
    assert run(method="sample:3").predictions.probabilities[:, 1] == pytest.approx(3.5 / 4)
    assert service.sizes == [11] * 3


def test_a_long_case_is_submitted_whole_in_one_run(run, service, monkeypatch):
    monkeypatch.setattr("tabgate.engines.batching.MAX_BATCH_PROMPTS", 5)
    waits(run)
    assert service.sizes == [4, 4, 1]


def test_a_batch_holds_only_what_the_budget_allows_at_the_worst(run, service):
    with pytest.raises(BudgetSpent):
        run(context={"budget": 0.005})
    (batch,) = service.batches
    most = sum(len(message["content"]) for line in service.lines(batch) for message in line["body"]["messages"]) / 1e6
    assert 0.005 / 2 < FULL_COST + most <= 0.005


@pytest.mark.parametrize("context", [{"is_gating": True}, {"is_gating": True, "resume": True}, {"fresh": True}])
def test_a_run_that_needs_its_own_replies_sends_nothing(run, api, service, context):
    with pytest.raises(ModelError, match="remove batch=True"):
        run(context=context)
    assert (api.requests, service.files) == ([], {})


def test_it_needs_a_price_and_openais_protocol(api):
    with pytest.raises(UsageError, match="needs price_in"):
        make_case(api.spec("batch=True"))
    with pytest.raises(UsageError, match="openai: models"):
        make_case(api.spec(f"batch=True,{PRICES}", "openrouter"))


def test_a_plan_takes_the_discount(evaluator, api, loans):
    cases = [make_case(api.spec(f"{PRICES},{own}"), dataset="loans", shots=4, rows=12) for own in ("", "batch=True")]
    direct, batched = (plan_run(evaluator, [case])[0].cost for case in cases)
    assert batched == pytest.approx(direct / 2)


def test_under_pytest_a_waiting_run_is_not_green_and_a_collected_one_is_reported_without_a_time(project, api, service):
    project.study(axes='dataset="breast_cancer", serializer="table", shots=0, rows=10')
    command = ["--model", api.spec(f"{PRICES},batch=True")]
    waiting = project.run(*command)
    assert waiting.ret == 1
    assert "the same command collects them" in waiting.stdout.str()
    service.finish()
    collected = project.run(*command, "--bench-report")
    assert collected.ret == 0
    assert "No case was timed" in (project.path / "reports/report.md").read_text()
    assert "nan" not in (project.path / "reports/report.md").read_text().split()
