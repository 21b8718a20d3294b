"""What was not checked never passes in silence."""

import shlex

import pytest

from support import mentions
from support.team import GOOD
from tabgate.cli import main

RUINED = f"-({GOOD})"
SWALLOW = "try:\n    golden.check(result)\nexcept BaseException:\n    pass"
REGRESSOR = """
import numpy as np, tabgate

class Regressor:
    def predict(self, X):
        return 2 * X.usage + {wild} * (np.arange(len(X)) < 2)

tabgate.register_model("prod", Regressor())
"""
DODGES = {
    "skipif": {"marks": "@pytest.mark.skipif(True, reason='later')"},
    "xfail": {"marks": "@pytest.mark.xfail(reason='known')"},
    "xfail without a run": {"marks": "@pytest.mark.xfail(run=False)"},
    "no check": {"body": "assert result.n_test"},
    "skip in the test": {"body": "pytest.skip('later')"},
    "xfail in the test": {"body": "pytest.xfail('known')"},
    "caught": {"body": SWALLOW},
    "a skipped file": {"marks": "pytest.importorskip('no_such_package')"},
    "exit": {"body": "pytest.exit('enough', returncode=0)"},
    "another result": {"body": "import tabgate\ntabgate.evaluate('iris', 'logreg')"},
}


@pytest.fixture
def gated(team):
    team.scorer()
    team.accept()
    return team


@pytest.mark.parametrize("dodge", DODGES)
def test_a_ruined_model_that_dodges_the_gate_fails(gated, dodge):
    gated.project.write("cases/test_other.py", "def test_other():\n    assert 1 + 1 == 2")
    gated.scorer(RUINED)
    gated.study(**DODGES[dodge])
    gated.fails()
    measured = gated.run("--bench-measure")
    assert measured.ret == 0
    assert not (measured.sentence or "").startswith("Passed")


@pytest.mark.slow
@pytest.mark.parametrize("dodge", ["skipif", "xfail", "no check", "a skipped file"])
def test_workers_change_none_of_that(gated, dodge):
    gated.project.write("cases/test_other.py", "def test_other():\n    assert 1 + 1 == 2")
    gated.scorer(RUINED)
    gated.study(**DODGES[dodge])
    gated.fails("-n", "2", subprocess=True)


def test_one_skipped_case_among_judged_ones_fails_unless_it_is_deselected(team):
    axes = 'dataset="churn", shots="all", rows=[200, 300]'
    team.scorer()
    team.study(axes=axes)
    team.accept()
    team.study("if result.n_test == 200:\n    pytest.skip('slow')\ngolden.check(result)", axes=axes)
    outcome = team.fails()
    outcome.assert_outcomes(passed=1, failed=1)
    assert "unchecked: skipped: slow" in outcome.text
    team.passes("-k", "rows300")


def test_a_skip_leaves_the_stored_result_as_it_was(gated):
    gated.passes()
    gated.study(**DODGES["skipif"])
    gated.run("--bench-report")
    assert gated.project.results().verdict.tolist() == ["passed"]


def test_a_skipped_case_with_no_golden_does_not_fail_a_run_that_judged_others(gated):
    study = "import pytest\nfrom pytest_tabgate import grid\n@pytest.mark.skip\n@grid(dataset='churn', shots=4)\n"
    gated.project.write("cases/test_later.py", study + "def test_later(result, golden):\n    golden.check(result)")
    gated.passes().assert_outcomes(passed=1, skipped=1)


def test_a_model_with_no_goldens_is_only_measured_and_fails_in_ci(team, monkeypatch):
    team.scorer()
    outcome = team.run()
    assert (outcome.ret, outcome.sentence.split()[0]) == (0, "Measured:")
    assert team.summary.startswith("## tabgate: measured")
    team.fails("--bench-strict")
    monkeypatch.setenv("CI", "true")
    command = next(line for line in team.fails().outlines if line.startswith("  pytest "))
    assert team.run("--bench-measure").ret == 0
    assert team.project.run(*shlex.split(command)[1:]).ret == 0
    team.passes()


@pytest.mark.parametrize("dodge", ["skipif", "no check"])
def test_a_run_in_ci_that_judged_nothing_fails(team, dodge, monkeypatch):
    monkeypatch.setenv("CI", "1")
    team.scorer()
    team.study(**DODGES[dodge])
    sentence = team.fails().sentence
    assert "no case of prod was compared with a golden" in sentence
    assert "--model prod --bench-update" in sentence
    assert team.run("--collect-only").ret == 0


def test_once_a_model_has_goldens_a_case_without_one_fails(gated):
    gated.study(axes='dataset=["churn", "absent"], shots="all", rows=["all", 200]')
    assert mentions(gated.fails("-k", "churn").sentence, "1 of 2 cases", "no golden")
    assert mentions(gated.fails("-k", "absent").sentence, "2 cases", "no result")
    gated.accept("-k", "churn")
    gated.passes("-k", "churn")


def test_a_baseline_beside_a_gated_model_is_measured(gated):
    assert "1 case was not compared" in gated.passes("--model=logreg").sentence


def test_other_tests_alone_fail_a_run_that_names_a_gated_model_and_no_other(gated, monkeypatch):
    gated.project.write("cases/test_other.py", "def test_other():\n    assert 1 + 1 == 2")
    gated.fails("-k", "other")
    summary = gated.summary
    monkeypatch.setenv("CI", "true")
    assert gated.project.run("-k", "other").ret == 0
    assert gated.summary == summary
    assert gated.project.run("-k", "other", "--bench-strict").ret == 1


def test_a_run_that_cannot_be_collected_leaves_no_old_summary(gated):
    gated.study("this is no Python")
    gated.run()
    assert mentions(gated.summary, "## tabgate: failed", "could not be collected")


def test_a_failure_in_a_subtest_counts_and_the_later_checks_are_made(gated):
    body = "for metric in ('roc_auc', 'f1'):\n    with subtests.test(metric):\n        golden.check(result, metric)"
    gated.study(body, fixtures=", subtests")
    gated.accept()
    gated.passes()
    gated.scorer(threshold=0.97)
    assert "worse: f1" in gated.fails().text


def test_a_model_with_no_selected_case_is_named(gated):
    outcome = gated.run("--model", "logreg", "-k", "prod")
    assert (outcome.ret, "no selected case is for the model logreg" in outcome.text) == (0, True)
    assert "no case of prod was compared" in gated.fails("--model", "logreg", "-k", "logreg").sentence


def test_a_merge_of_shards_that_judged_nothing_fails(gated, capsys):
    def merged():
        for number in (1, 2):
            gated.run(f"--bench-shard={number}/2", f"--bench-dir=part{number}")
        capsys.readouterr()
        status = main(["merge", "part1", "part2"])
        return f"exit {status}. {capsys.readouterr().out.splitlines()[0]}"

    assert mentions(merged(), "exit 0. Passed", "1 case")
    gated.study(**DODGES["skipif"])
    assert mentions(merged(), "exit 1. Failed", "did not run")
    gated.study("assert result.n_test", axes='dataset="churn", shots=4')
    assert mentions(merged(), "exit 1. Failed", "no case of prod")


def test_a_check_that_the_test_has_dropped_is_named(gated):
    gated.study("golden.check(result)\ngolden.check(result, 'f1', where={'region': 'west'})")
    assert "does not make" not in gated.accept().text + gated.passes().text
    gated.study()
    line = "the golden records checks that the test does not make: f1 where region=west"
    assert f"warning: prod (1 case): {line}" in gated.run().text
    assert line in gated.summary


def test_a_model_without_probabilities_passes_with_a_warning_on_calibration(team):
    team.accept(model="prod=sklearn:sklearn.linear_model.RidgeClassifier")
    assert "calibration is not checked" in team.passes(model="prod=sklearn:sklearn.linear_model.RidgeClassifier").text


def test_an_unknown_metric_among_the_checks_is_a_usage_error(project):
    project.settings("", gate='checks = ["roc_ac"]')
    refused = project.run()
    assert (refused.ret, "Did you mean roc_auc" in refused.text) == (4, True)


def test_a_limit_needs_no_golden_and_no_update_gets_past_it(team):
    team.settings("min.roc_auc = 0.8")
    team.scorer("X.calls")
    for options in ([], ["--bench-update"]):
        outcome = team.run(*options)
        assert (outcome.ret, "gate.min.roc_auc = 0.8" in outcome.text) == (1, True)
    assert not team.project.goldens()
    team.scorer()
    team.accept()


def test_a_wild_prediction_fails_in_pytest_in_the_report_and_in_compare(team):
    team.tables(*(each.assign(churned=2 * each.usage + each.noise) for each in (team.train, team.test)))
    team.project.conftest(REGRESSOR.format(wild=0))
    team.accept("--bench-dir=old")
    for wild in (5e5, 1e160):
        team.project.conftest(REGRESSOR.format(wild=wild))
        team.fails("--bench-report")
        assert main(["compare", "old", "reports"]) == 1


@pytest.mark.parametrize("option", ["--setup-only", "--setup-plan"])
def test_a_run_that_calls_no_test_fails(gated, option):
    gated.fails(option)


@pytest.mark.parametrize("escape", ["__import__('sys').exit(0)", "__import__('pytest').skip()"])
def test_a_model_cannot_end_its_own_test(gated, escape):
    gated.scorer(escape)
    assert gated.run().ret == 1


def test_a_check_outside_any_grid_counts_as_judged(gated):
    own = "import tabgate\ndef test_own(golden):\n    golden.check(tabgate.evaluate('churn', 'prod'))"
    gated.project.write("cases/test_own.py", own)
    assert "1 case" in gated.passes("-k", "test_own").sentence
    gated.scorer(RUINED)
    assert gated.run("-k", "test_own").ret == 1


def test_a_failure_does_not_count_as_a_pass_for_being_run_again(gated):
    again = """
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            for report in runtestprotocol(item, nextitem=nextitem, log=False):
                report.outcome = "rerun" if report.failed else report.outcome
                item.ihook.pytest_runtest_logreport(report=report)
            item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
            return True

        def pytest_report_teststatus(report):
            return ("rerun", "R", "RERUN") if report.outcome == "rerun" else None
    """
    gated.scorer(more=again)
    gated.passes()
    gated.scorer(RUINED, more=again)
    assert "only on a retry" in gated.fails().text


@pytest.mark.slow
@pytest.mark.parametrize("body", ["pytest.exit('enough', returncode=0)", "__import__('os')._exit(0)"])
def test_a_worker_that_leaves_with_status_zero_fails_the_run(gated, body):
    gated.study(body)
    outcome = gated.project.pytester.runpytest_subprocess("--model=prod", "-n", "2")
    assert outcome.ret != 0
    assert gated.summary.startswith("## tabgate: failed")
