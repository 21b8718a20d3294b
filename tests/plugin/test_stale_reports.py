"""Nothing that CI may post outlives the run that wrote it."""

import subprocess
import sys

import pytest

from tabgate.cli import main

POSTED = ("reports/report.md", "reports/report.html", "reports/results.csv", "reports/no-values", "junit.xml")


@pytest.fixture
def passed(team):
    team.scorer()
    team.accept()
    team.passes("--bench-report", "--junitxml=junit.xml")
    assert main(["report", "--no-values"]) == 0
    assert left_over(team) == list(POSTED)
    return team


def left_over(team):
    return [name for name in POSTED if (team.path / name).exists()]


@pytest.mark.slow
def test_a_run_that_is_killed_in_its_first_case_leaves_no_pass(passed):
    passed.scorer("__import__('os')._exit(9)")
    command = [sys.executable, "-m", "pytest", "--model=prod", "--bench-report", "--junitxml=junit.xml"]
    assert subprocess.run(command, cwd=passed.path, capture_output=True).returncode == 9
    assert (passed.summary.splitlines()[0], left_over(passed)) == ("## tabgate: failed", [])
    assert main(["report"]) == 0
    assert "Failed: " in (passed.path / "reports/report.md").read_text()


@pytest.mark.parametrize("option", ["--model=prd", "--bench-shots=many"])
def test_a_run_that_is_refused_leaves_no_pass(passed, option):
    assert passed.run(option, "--junitxml=junit.xml").ret == 4
    assert (passed.summary.splitlines()[0], left_over(passed)) == ("## tabgate: failed", [])


def test_a_failing_run_without_reports_removes_the_passing_ones(passed):
    passed.scorer("X.noise")
    passed.fails("--junitxml=junit.xml")
    assert left_over(passed) == ["junit.xml"]
    assert not list((passed.path / "reports").glob(".*.earlier"))


def test_a_merge_that_is_refused_leaves_no_pass(passed):
    assert main(["merge", "nowhere"]) == 4
    assert (passed.summary.splitlines()[0], left_over(passed)) == ("## tabgate: failed", ["junit.xml"])


def test_runs_that_change_no_result_keep_the_reports(passed):
    summary = passed.summary
    passed.project.write("cases/test_other.py", "def test_other():\n    assert 1 + 1 == 2")
    for options in (["-k", "other"], ["--model=prod", "--collect-only"], ["--bench-plan"], ["--bench-report"]):
        assert passed.project.run(*options).ret == 0
        assert (passed.summary, left_over(passed)) == (summary, list(POSTED))
