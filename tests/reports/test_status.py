"""What the top of a report says of a store."""

import re
import subprocess
import sys

import pytest

import tabgate
from support import mentions
from support.api import error
from tabgate.cli import main


def top(team):
    assert main(["report"]) == 0
    return (team.path / "reports/report.md").read_text().split("\n\n")[1].strip("*")


@pytest.fixture
def passing(team):
    team.scorer()
    team.accept()
    team.passes()
    return team


def test_a_store_with_nothing_but_errors_gets_a_report_that_fails(team, api):
    api.answer = error(401, "no such key")
    team.study(axes='dataset="churn", shots=0')
    assert team.run("--bench-report", model=api.spec()).ret == 1
    assert re.search(r"Failed: .*no result", (team.path / "reports/report.html").read_text())
    assert re.search(r"Failed: .*no result", team.project.run("--bench-report").text)


def test_a_case_that_was_never_judged_keeps_it_from_passing(passing):
    assert mentions(top(passing), "Passed: ", "1 case")
    tabgate.run("iris", "naive_argmax", progress=False)
    assert mentions(top(passing), "Measured: ", "1 case was not compared")


def test_a_skipped_case_that_has_a_golden_fails_it(passing):
    passing.study(marks="@pytest.mark.skip")
    passing.run()
    assert mentions(top(passing), "Failed: ", "did not run")


def test_a_run_that_broke_is_not_hidden_by_the_results_before_it(passing):
    broken = passing.project.write("cases/test_broken.py", "def (")
    passing.run()
    assert mentions(top(passing), "Failed: ", "could not be collected")
    broken.unlink()
    passing.passes()
    assert top(passing).startswith("Passed")


@pytest.mark.slow
def test_a_run_that_was_killed_has_failed(passing):
    passing.project.write("cases/test_z.py", "import os\ndef test_end():\n    os._exit(9)")
    done = subprocess.run([sys.executable, "-m", "pytest", "--model=prod"], cwd=passing.path, capture_output=True)
    assert done.returncode == 9
    assert mentions(top(passing), "Failed: ", "not finished")


def test_a_model_whose_case_failed_is_not_called_passed_for_its_mean(team):
    team.study(axes='dataset="churn", shots=[8, 16]', body="golden.check(result); assert result.case.shots == 8 or OK")
    path = team.path / "cases/test_few_shot.py"
    path.write_text(path.read_text() + "OK = True\n")
    team.accept(model="logreg")
    assert "logreg: passed. No change" in team.passes(model="logreg").text
    path.write_text(path.read_text() + "OK = False\n")
    assert "logreg: failed. No change" in team.fails(model="logreg").text


def test_display_names_for_the_headings_leave_the_advice_whole(passing):
    passing.scorer("X.noise")
    passing.fails()
    assert main(["report", "--name=model=Model", "--name=verdict=Verdict", "--name=prod=Ours"]) == 0
    assert "Do not release Ours" in (passing.path / "reports/report.html").read_text()
