from dataclasses import replace

import numpy as np
import pytest

from support import make_case
from support.results import verdict_on
from tabgate import Measurements, Study, Watched, register_dataset, register_study
from tabgate.errors import UsageError

CHAPTER = """
import tabgate

def chapters(report):
    return {chapters}

tabgate.register_study("mine", tabgate.Study(chapters=chapters))
"""


def test_a_study_gets_the_answers_to_its_controls_and_keeps_what_it_measures(evaluator):
    def prepare(setup):
        on_the_examples = setup.problem(replace(setup.split, test=setup.split.examples))
        return replace(setup, controls={"examples": on_the_examples})

    def measure(trial):
        right = trial.controls["examples"].values == trial.setup.split.examples.target
        return Measurements({"fit": right.mean()}, {"right": right})

    register_study("mine", Study(prepare=prepare, measure=measure))
    result = evaluator.evaluate(make_case("naive_argmax"))
    again = type(result).restore(result.summary(), result.stored_arrays())
    assert (again.findings["fit"], again.exhibits["right"].sum()) == (0.5, 4)


def test_a_study_chooses_what_a_bare_check_looks_at(project):
    project.conftest(
        'import tabgate\ntabgate.register_study("mine", tabgate.Study(main_metric=lambda case, task: "log_loss"))'
    )
    outcome = project.run("--model=logreg", "--bench-update", "--bench-report")
    assert "log loss" in outcome.text
    assert b'"checks": [\n    "log_loss",\n' in project.goldens()["golden/logreg/few_shot/iris.json"]
    assert "log loss" in (project.path / "reports/tables/leaderboard.md").read_text()


def test_the_gate_fails_a_watched_figure_that_rises(evaluator):
    register_study("mine", Study(watch=lambda result: [Watched("x", "its x", result.findings["x"], 0.01, 0.1)]))
    low, near, high = (replace(evaluator.evaluate(make_case()), findings={"x": x}) for x in (0.1, 0.15, 0.5))
    assert [verdict_on(new, low).verdict for new in (near, high)] == ["passed", "worse"]
    assert "its x went from 0.1000 to 0.5000" in verdict_on(high, low).explanation


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (Study(prepare=lambda setup: None), "prepare has to return a Setup"),
        (Study(measure=lambda trial: {"a": 1}), "measure has to return tabgate.Measurements"),
        (Study(measure=lambda trial: Measurements({"a": object()})), "cannot be stored"),
        (Study(measure=lambda trial: Measurements(exhibits={"a": np.array([None])})), "numbers or strings"),
        (Study(main_metric=lambda case, task: "rmse"), "main metric"),
    ],
)
def test_a_study_that_gives_the_wrong_thing_is_told_so(evaluator, study, message):
    register_study("mine", study)
    with pytest.raises(UsageError, match=message):
        evaluator.evaluate(make_case())


def test_a_chapters_text_stays_text(project):
    project.conftest(CHAPTER.format(chapters='{"<i>": [tabgate.Section("own", "<b>", lines=[{"a": 1}, {"<u>": 2}])]}'))
    assert project.run("--model=logreg", "--bench-report").ret == 0
    assert "## \\<i\\>\n\n### \\<b\\>\n\n| a   | \\<u\\> |" in (project.path / "reports/report.md").read_text()
    assert "&lt;i&gt;" in (project.path / "reports/report.html").read_text()


@pytest.mark.parametrize(
    ("chapters", "message"),
    [
        ('{"A": [tabgate.Section("../up", "", lines=[{"a": "b"}])]}', "may hold only letters"),
        ('{"A": [tabgate.Section("leaderboard", "", lines=[{"a": "b"}])]}', "leaderboard is taken"),
        ("[]", "a dict from a title to a list"),
    ],
)
def test_a_wrong_chapter_fails_the_run_in_one_line_and_keeps_its_results(project, chapters, message):
    project.conftest(CHAPTER.format(chapters=chapters))
    outcome = project.run("--model=logreg", "--bench-report")
    assert (outcome.ret, message in outcome.text, "4 cases: 4 measured" in outcome.text) == (1, True, True)


def test_cross_validation_only_splits_and_coding_is_a_shift(evaluator, tmp_path):
    rows = "".join(f"{'' if row == 3 else row},{'ab'[row % 3 == 0]},{row % 2}\n" for row in range(30))
    (tmp_path / "own.csv").write_text(f"age,plan,label\n{rows}")
    register_dataset("own")
    plain, coded = (
        evaluator.set_up(make_case(dataset="own", split="cv", shots="all", shift=shift)).shifted[0]
        for shift in ("none", "numbers")
    )
    assert (set(plain.train.features.plan), plain.train.features.age.hasnans or plain.test.features.age.hasnans) == (
        {"a", "b"},
        True,
    )
    assert (set(coded.train.features.plan), coded.train.features.age.hasnans) == ({0, 1}, False)
