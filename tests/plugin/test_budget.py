"""Nothing is paid for twice, and nothing beyond the budget."""

import os
import re
import signal
import subprocess
import sys
import threading
import time

import pytest

import tabgate
from support import mentions
from support.api import error, scored
from tabgate.engines.local.forward_pass import ModelRunner
from tabgate.errors import BudgetSpent

GRID = 'dataset="breast_cancer", serializer="table", shots=[0, 2], seed=[1, 2], rows=20'
REQUESTS = 60
# A shell's background job ignores SIGINT, and so would its children.
PYTEST = "import signal, pytest; signal.signal(signal.SIGINT, signal.default_int_handler); exit(pytest.main())"


@pytest.fixture(autouse=True)
def study(project):
    project.study(axes=GRID)


def plan_row(outcome, name):
    (line,) = (line for line in outcome.outlines if line.startswith(f"{name} "))
    return line.split()[1:]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_goes_on_where_it_stopped(project, api, stop):
    command, release = ["--model", api.spec("concurrency=4,price_in=1,price_out=1")], threading.Event()
    run = subprocess.Popen([sys.executable, "-c", PYTEST, *command], cwd=project.path, stdout=subprocess.DEVNULL)

    def interrupt(request):
        threading.Timer(0.5, os.kill, [run.pid, stop]).start()
        threading.Timer(1, release.set).start()
        return hold(request)

    def hold(request):
        release.wait()
        return scored(request)

    api.script = [scored] * 30 + [hold] * 3 + [interrupt]
    assert run.wait(60) in (-signal.SIGKILL, pytest.ExitCode.INTERRUPTED)
    release.wait()
    assert len(api.requests) == 34
    project.run(*command).assert_outcomes(passed=3)
    # After Ctrl-C, even the four replies that were in flight are kept.
    assert len(api.requests) == REQUESTS + (4 if stop == signal.SIGKILL else 0)


@pytest.mark.slow
def test_identical_requests_are_made_once_by_all_workers_within_the_limit(project, api):
    api.latency = 0.05
    for name in "abc":
        project.study(name, GRID.replace("rows=20", f"rows={10 + 3 * 'abc'.index(name)}"))
    outcome = project.run("--model", api.spec("concurrency=6"), "-n", "3", "--bench-fresh", "-v", subprocess=True)
    outcome.assert_outcomes(passed=12)
    assert len(api.requests) == len(set(api.prompts())) == REQUESTS
    assert 2 < api.most_in_flight <= 6
    assert set(re.findall(r"\[(gw\d)\].*PASSED", outcome.text)) == {"gw0", "gw1", "gw2"}
    assert mentions(outcome.text, "60 new requests", "unknown cost")


def test_a_gate_does_not_trust_a_remote_models_earlier_replies_unless_asked(project, api):
    model = ["--model", api.spec("price_in=1,price_out=1")]
    project.run(*model, "--bench-update")
    project.run(*model, "--bench-measure").assert_outcomes(passed=3)
    project.run(*model, "--bench-resume").assert_outcomes(failed=3)
    assert len(api.requests) == REQUESTS
    project.run(*model).assert_outcomes(passed=3)
    assert len(api.requests) == 2 * REQUESTS


def test_a_server_of_your_own_is_asked_again_even_when_only_measured(project, api):
    for options, runs in (([], 1), ([], 2), (["--bench-resume"], 2)):
        project.run("--model", api.spec(), *options).assert_outcomes(passed=3)
        assert len(api.requests) == runs * REQUESTS


def test_with_no_budget_a_dear_run_is_estimated_and_nothing_is_sent(project, api):
    model = ["--model", api.spec("price_in=300,price_out=0"), "--model", "logreg"]
    outcome = project.run(*model)
    outcome.assert_outcomes(passed=2, errors=1, skipped=2)
    assert (api.requests, "over the default budget of $5" in outcome.text, "--bench-budget=USD" in outcome.text) == (
        [],
        True,
        True,
    )
    with pytest.raises(BudgetSpent, match="give budget=USD"):
        tabgate.run("breast_cancer", api.spec("price_in=300,price_out=0"), progress=False)
    assert api.requests == []
    project.settings("budget = 50")
    project.run(*model).assert_outcomes(passed=5)


def test_the_default_budget_also_stops_what_no_estimate_foresees(project, api):
    api.answer = lambda request: scored(request, cost=1.0)
    outcome = project.run("--model", api.spec("concurrency=1"))
    assert (outcome.ret, "budget of $5, which --bench-budget" in outcome.text) == (1, True)
    # The fifth could cost a little more than the others.
    assert len(api.requests) == 4


def test_a_service_that_states_no_price_counts_as_a_dear_one(project, api):
    project.settings("budget = 0.05")
    outcome = project.run("--model", api.spec(service="openrouter"))
    assert (api.requests, "at a high price for remote" in outcome.text) == ([], True)


def test_a_budget_stops_before_it_is_passed_and_keeps_what_it_has(project, api):
    api.answer = lambda request: scored(request, cost=0.001)
    model = ["--model", api.spec("price_in=2,price_out=2")]
    stopped = project.run(*model, "--bench-budget", "0.03", "--bench-report")
    stopped.assert_outcomes(passed=1, errors=1, skipped=1)
    assert 26 <= len(api.requests) <= 30
    assert f"API: {len(api.requests)} new requests, ${len(api.requests) / 1000:.4f}." in stopped.text
    assert "budget of $0.03" in stopped.text
    assert project.results().cost.tolist() == [pytest.approx(0.02)]

    project.run(*model, "--bench-budget", "$1").assert_outcomes(passed=3)
    assert len(api.requests) == REQUESTS
    project.run(*model, "--bench-budget", "0").assert_outcomes(passed=3)


@pytest.mark.slow
def test_workers_share_one_budget(project, api):
    api.answer, api.latency = lambda request: scored(request, cost=0.001), 0.02
    outcome = project.run("--model", api.spec("price_in=2,price_out=2"), "--bench-budget=0.03", "-n3", subprocess=True)
    assert outcome.parseoutcomes()["errors"] == 1
    assert 26 <= len(api.requests) <= 30


def test_a_shard_gets_its_share_of_the_budget(project, api):
    api.answer = lambda request: scored(request, cost=0.001)
    project.run("--model", api.spec("price_in=2,price_out=2"), "--bench-budget=0.03", "--bench-shard=1/3")
    assert 6 <= len(api.requests) <= 10


def test_a_strict_run_that_the_budget_stops_says_how_to_go_on(project, api):
    outcome = project.run("--model", api.spec("price_in=2,price_out=2"), "--bench-budget=0", "--bench-strict")
    assert "the same command with --bench-resume" in outcome.text


def test_a_plan_still_counts_the_requests_of_an_api_case_that_may_overflow(project, api):
    outcome = project.run("--model", api.spec("max_model_len=10"), "--bench-plan")
    assert plan_row(outcome, "remote")[3::2] == ["60", "3"]


@pytest.mark.parametrize("fault", [error(200, code=502), error(504)])
def test_requests_that_may_have_been_charged_count_against_the_budget(project, api, fault):
    api.answer = fault
    outcome = project.run("--model", api.spec("price_in=10,price_out=10,retries=50"), "--bench-budget=0.03", "-x")
    assert "exceed the budget" in outcome.text
    assert 1 <= len(api.requests) <= 5


def test_a_budget_needs_a_price_and_takes_openrouters_highest(project, api):
    refused = project.run("--model", api.spec(), "--bench-budget=1")
    assert "a budget needs the price of org/m" in refused.text
    offers = [{"pricing": {"prompt": price, "completion": "0"}} for price in ("0.0000001", "0.01")]
    api.pages["/v1/models/org/m/endpoints"] = {"data": {"endpoints": offers}}
    assert "exceed the budget" in project.run("--model", api.spec(service="openrouter"), "--bench-budget=1").text
    assert api.requests == []


def test_a_plan_counts_what_a_run_then_asks(project, api):
    project.study("again", GRID)
    model = ["--model", api.spec("price_in=2,price_out=0"), "--model", "logreg"]
    project.run(*model, "-k", "shots0")
    before = len(api.requests)
    outcome = project.run(*model, "--bench-plan", "-n", "2")
    assert (outcome.ret, len(api.requests)) == (0, before)
    cases, requests, cached, missing, tokens, overflows, cost = plan_row(outcome, "remote")
    assert [cases, requests, cached, missing, overflows] == ["6", "60", "20", "40", "0"]
    assert float(cost[1:]) == pytest.approx(int(tokens.replace(",", "")) * 2e-6, abs=1e-4)
    assert plan_row(outcome, "logreg") == ["4"]
    project.run(*model)
    assert len(api.requests) - before == 40


def test_a_plan_finds_overflows_and_tokens_without_loading_weights(project, tiny_llama, monkeypatch):
    project.study(axes='dataset=["iris", "absent"], serializer="csv", shots=[0, 30], rows=40')
    model = ["--model", f"tiny=hf:{tiny_llama},max_model_len=600"]
    with monkeypatch.context() as patch:
        patch.delattr(ModelRunner, "run")
        patch.delattr(ModelRunner, "__init__")
        outcome = project.run(*model, "--bench-plan")
    assert not (project.path / "reports").exists()
    outcome.stdout.fnmatch_lines(["overflow: iris-csv-shots30-*", "cannot run: 2 cases: no data for absent*"])
    *_, tokens, overflows = plan_row(outcome, "tiny")
    run = project.run(*model, "--bench-report")
    assert re.search(r"the prompt needs .*", outcome.text)[0] in run.text
    assert (overflows, int(tokens.replace(",", ""))) == (
        "1",
        pytest.approx(project.results().prompt_tokens[0], rel=0.01),
    )


def test_a_users_own_test_gets_an_api_client_whose_spend_is_counted(project, api):
    api.answer = lambda request: scored(request, cost=0.25)
    project.write(
        "test_own.py",
        f"""
        from tabgate import Prompt

        def test_own(api_clients):
            assert api_clients[{api.spec()!r}].generate([Prompt("", "Is 7 odd?")])[0].text in "01"
        """,
    )
    assert "API: 1 new request, $0.2500." in project.run("test_own.py").text


@pytest.mark.slow
def test_workers_send_nothing_more_once_their_controller_is_killed(project, api):
    project.study(axes='dataset="breast_cancer", serializer="table", shots=[0, 2], rows=150')
    api.latency = 0.1
    options = ["--disable-plugin-autoload", "-p", "xdist", "-n2", "--model", api.spec("concurrency=2")]
    with subprocess.Popen([sys.executable, "-m", "pytest", *options], cwd=project.path) as controller:
        while len(api.requests) < 10:
            assert controller.poll() is None
            time.sleep(0.01)
        controller.kill()
    sent = len(api.requests)
    time.sleep(3)
    # One for each worker may have been on its way, and one more while it learnt of the end.
    assert len(api.requests) <= sent + 4


@pytest.mark.needs_studies("feature_shift")
def test_escape_codes_from_a_reply_or_a_table_reach_no_report(project, api):
    project.write("own.csv", "x\x1b[2J,label\n" + "1,a\x1b[31m\n2,b\n" * 10)
    api.answer = lambda request: scored(request, provider="Acme\x1b[31m\x9b")
    options = ["--bench-dataset=own.csv", "--bench-shift=none,single", "--bench-report"]
    options.append("--bench-declare=keep=x\x1b[2J")
    project.run("--model", api.spec(), "--model", "logreg", *options)
    texts = {
        path.name: path.read_text() for kind in ("md", "csv") for path in project.path.glob(f"reports/**/*.{kind}")
    }
    assert "x1b" in texts["report.md"]
    assert [name for name, text in texts.items() if re.search("[\x1b\x9b]", text)] == []
