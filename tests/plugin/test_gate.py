import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tabgate.cli import main

GRID = 'dataset="breast_cancer", shots=[8, 16], seed=[1, 2]'
GOOD, WORSE = "prod=logreg", "prod=sklearn:sklearn.tree.DecisionTreeClassifier"
# No case fails by itself, so only the pooled check can.
WIDE_MARGIN = "margin = 9"


@pytest.fixture
def gated(project):
    project.study(axes=GRID)
    project.run("--model", GOOD, "--bench-update").assert_outcomes(passed=4)
    return project


def junit(project):
    suite = ElementTree.parse(project.path / "junit.xml").find("testsuite")

    def properties(element):
        return {each.get("name"): each.get("value") for each in element.findall("properties/property")}

    cases = {
        case.get("name"): properties(case) | {"failed": case.find("failure") is not None}
        for case in suite.iter("testcase")
    }
    assert int(suite.get("failures")) == sum(case["failed"] for case in cases.values())
    return properties(suite), cases


def command_in(outcome, start="  pytest "):
    return shlex.split(next(line for line in outcome.outlines if line.startswith(start)))[1:]


def test_the_printed_command_accepts_that_case_and_no_other(project):
    project.study(axes=GRID)
    options = ["--bench-rows=150", "--bench-golden=my goldens", "--bench-shots", "6"]
    project.run("--model", GOOD, "--bench-update", *options)
    failed = project.run("--model", WORSE, "--model", "naive_argmax", *options)
    assert "2 worse" in failed.text
    project.run(*command_in(failed)).assert_outcomes(passed=1)
    assert "1 worse, 1 passed" in project.run("--model", WORSE, *options).text


def test_no_verdict_depends_on_what_else_runs(gated):
    def told(*options, **how):
        gated.run("--model", WORSE, "--junitxml=junit.xml", *options, **how)
        cases = junit(gated)[1]
        return {name: case for name, case in cases.items() if not name.startswith("pooled")}

    whole = told()
    assert {"worse", "cannot tell"} <= {value for case in whole.values() for value in case.values()}
    assert told("-k", "seed1") | told("-k", "seed2") == whole
    assert told("--bench-shard=1/2") | told("--bench-shard=2/2") == whole


def test_junit_holds_the_verdict_and_the_metrics(gated):
    gated.run("--model", GOOD, "--junitxml=junit.xml", "--bench-report").assert_outcomes(passed=4)
    suite, cases = junit(gated)
    for row in gated.results().itertuples():
        case = cases[f"test_few_shot[{row.case_id}]"]
        assert [case[name] for name in ("verdict", "soundness", "roc_auc.drop", "n_test")] == [
            "passed",
            "sound",
            "0.0",
            "190",
        ]
        assert (float(case["roc_auc"]), float(case["f1"])) == pytest.approx((row.roc_auc, row.f1))
    assert (suite["pooled[prod].verdict"], suite["pooled[prod].cases"]) == ("passed", "4")


@pytest.mark.parametrize("workers", [[], pytest.param(["-n", "2"], marks=pytest.mark.slow)])
def test_the_pooled_test_fails_in_the_terminal_and_in_junit(gated, workers):
    gated.settings("", gate=WIDE_MARGIN)
    outcome = gated.run("--model", WORSE, "--junitxml=junit.xml", *workers, subprocess=bool(workers))
    outcome.assert_outcomes(passed=4, failed=1)
    assert outcome.ret == 1
    outcome.stdout.fnmatch_lines(
        [
            "prod: failed* 0.1* 4 cases *roc_auc*",
            "FAILED tabgate::pooled*",
        ]
    )
    pooled = junit(gated)[1]["pooled[prod]"]
    assert (pooled["failed"], pooled["verdict"], pooled["cases"]) == (True, "worse", "4")
    assert gated.run("--model", WORSE, "--lf").ret == 1
    assert "prod: failed" in gated.run("--bench-report").text
    assert "Failed: prod got worse over its cases as a whole" in (gated.path / "reports/report.md").read_text()

    goldens = gated.goldens()
    assert gated.run("--model", WORSE, "--bench-update").ret == 1
    assert gated.goldens() == goldens
    gated.run(*command_in(outcome), subprocess=bool(workers)).assert_outcomes(passed=4)
    gated.run("--model", WORSE).assert_outcomes(passed=4)


def test_a_merge_pools_the_cases_of_all_shards(gated, capsys):
    gated.settings("", gate=WIDE_MARGIN)
    (whole,) = {line for line in gated.run("--model", WORSE).outlines if line.startswith("prod: failed")}
    for number in range(1, 5):
        assert gated.run("--model", WORSE, f"--bench-shard={number}/4", f"--bench-dir=part{number}").ret == 0
    shutil.rmtree(gated.path / "golden")
    capsys.readouterr()
    assert main(["merge", "part1", "part2", "part3", "part4", "--dir=all"]) == 1
    assert re.search(r"The mean loss is (.*?\))", whole)[1] in capsys.readouterr().out
    assert "tabgate: failed" in (gated.path / "all/summary.md").read_text()


def test_the_summary_for_a_pull_request_is_appended_to_the_jobs_page(gated, monkeypatch):
    page = gated.write("page.md", "Earlier.")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(page))
    gated.run("--model", GOOD)
    regressed = gated.run("--model", WORSE).text.count("\nworse: ")
    assert page.read_text().endswith((gated.path / "reports/summary.md").read_text())
    html = MarkdownIt().enable("table").render(page.read_text())
    assert html.startswith("<p>Earlier.</p>\n<h2>tabgate: passed</h2>")
    assert "<h2>tabgate: failed</h2>" in html
    assert html.count("<td>worse</td>") == regressed > 0
    assert html.count("--bench-accept-loss") == regressed + html.count("<td>cannot tell</td>")


def test_the_summary_says_failed_whatever_failed(gated):
    gated.write("cases/test_plain.py", "def test_plain():\n    assert False")
    gated.run("--model", GOOD)
    assert (gated.path / "reports/summary.md").read_text().startswith("## tabgate: failed")


def test_a_fault_of_the_machine_is_an_error_and_no_regression(gated):
    next((gated.path / "golden").rglob("*.npz")).write_bytes(b"")
    outcome = gated.run(
        "--model", GOOD, "--bench-dataset=breast_cancer,absent", "--bench-strict", "--junitxml=junit.xml"
    )
    outcome.assert_outcomes(failed=4, errors=4)
    assert {case["soundness"] for case in junit(gated)[1].values()} == {"error"}
    assert "worse" not in outcome.text + (gated.path / "reports/summary.md").read_text()


def test_a_study_gates_on_a_subgroup_on_calibration_and_on_delta(project):
    project.conftest(
        """
        from dataclasses import replace
        import tabgate

        @tabgate.register_shift("shrunk")
        def shrunk(split):
            return replace(split, test=replace(split.test, features=split.test.features * 0.8))
        """
    )
    checks = "; ".join(
        f"golden.check(result, {each})" for each in ('"ece"', '"delta"', '"accuracy", where="`mean radius` > 14"')
    )
    project.study(axes='dataset="breast_cancer", shots=16, shift="shrunk"', body=checks)
    project.study("intact", axes='dataset="breast_cancer", shots=16')
    project.run("--model", GOOD, "--bench-update", "--bench-report").assert_outcomes(passed=2)
    shifted, intact = project.results().itertuples()
    assert shifted.delta == pytest.approx(shifted.accuracy / intact.accuracy - 1)
    assert shifted.delta < -0.05

    project.run("--model", GOOD, "--junitxml=junit.xml").assert_outcomes(passed=2)
    case = next(iter(junit(project)[1].values()))
    assert {case[f"{name}.verdict"] for name in ("ece", "delta", "accuracy where `mean radius` > 14")} == {"passed"}
    assert project.run("--model", WORSE).ret == 1


def test_a_parametrized_study_cannot_hide_a_failure(project):
    study = "import pytest\nfrom pytest_tabgate import grid\n@pytest.mark.parametrize('least', [2, 0])\n"
    study += "@grid(dataset='iris', shots=3)\ndef test_few_shot(result, least{}):\n    assert result.roc_auc > least"
    project.write("cases/test_few_shot.py", study.format(""))
    assert "1 case: 1 failed" in project.run("--model", GOOD, "--bench-report").text
    assert project.results().soundness.tolist() == ["failed"]
    project.write("cases/test_few_shot.py", study.format(", golden"))
    assert "call golden.check in a loop" in project.run().text


@pytest.mark.parametrize(
    ("gone", "replacement"),
    [("floor", "margin"), ("tolerance", "margin"), ("ceiling", "margin"), ("pooled_floor", "pooled_margin")],
)
def test_a_setting_that_means_nothing_now_is_refused_with_its_replacement(project, gone, replacement):
    project.settings("", gate=f"{gone} = 0.02")
    outcome = project.run()
    assert (outcome.ret, f"gate.{replacement}" in outcome.text) == (4, True)


@pytest.mark.parametrize("gone", ["floor", "tolerance"])
def test_so_is_such_an_argument(gated, gone):
    gated.study(axes=GRID, body=f"golden.check(result, {gone}=0.02)")
    outcome = gated.run("--model", GOOD)
    assert (outcome.ret, "give margin=" in outcome.text) == (1, True)


def test_a_loss_that_a_test_accepts_is_not_pooled(gated):
    gated.study(axes=GRID, body="golden.check(result, margin=9)")
    assert gated.run("--model", WORSE).ret == 0


def test_a_merge_refuses_shards_that_ran_different_models_under_one_name(gated, capsys):
    for number, model in enumerate([GOOD, GOOD + ",C=1.01"], 1):
        gated.run("--model", model, f"--bench-shard={number}/2", f"--bench-dir=part{number}")
    assert main(["merge", "part1", "part2"]) == 1
    assert "different models ran under the name prod" in capsys.readouterr().err
