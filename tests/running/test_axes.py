import json
import pickle
import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

import tabgate
from support import make_case
from tabgate import Axis, Case, register_axis
from tabgate.cli import main
from tabgate.errors import UsageError
from tabgate.results.case_definition import AXES

# One entry, and the code that acts on it.
SCALE = """
from dataclasses import replace
import tabgate

tabgate.register_axis(tabgate.Axis("scale", 1.0, float, role="{role}", applies=lambda case: case.dataset != "wine"))

def prepare(setup):
    test = replace(setup.split.test, features=setup.split.test.features * setup.case.scale)
    return replace(setup, split=replace(setup.split, test=test))

tabgate.register_study("scaled", tabgate.Study(prepare=prepare))
"""
MODEL = "--model=logreg-plain"


@pytest.fixture
def scaled(project):
    def with_role(role="apart"):
        project.conftest(SCALE.format(role=role))
        project.study(axes='dataset="iris", shots=9')
        return project

    return with_role


def forget_the_axis(project):
    project.conftest("")
    del AXES.entries["scale"], AXES.aliases["scale"], tabgate.study.STUDIES.entries["scaled"]


def test_an_axis_gets_an_option_an_id_and_a_column_and_is_collapsed_where_it_does_not_apply(scaled):
    project = scaled()
    options = [MODEL, "--bench-scale=1,3", "--bench-dataset=iris,wine"]
    assert project.collect(*options) == [
        "test_few_shot[iris-shots9-seed864-logreg-plain-none]",
        "test_few_shot[iris-shots9-seed864-logreg-plain-none-scale3.0]",
        "test_few_shot[wine-shots9-seed864-logreg-plain-none]",
    ]
    project.run(*options, "--bench-report").assert_outcomes(passed=3)
    results = project.results()
    assert results.scale.tolist() == [1, 3, 1]
    assert results.accuracy[1] < 0.6 < results.accuracy[0]
    assert set(pd.read_parquet(project.path / "reports/predictions.parquet").scale) == {1, 3}


@pytest.mark.parametrize(
    ("role", "lines", "words"),
    [("apart", 2, "scale 3.0"), ("compared", 2, "logreg-plain, scale 3.0"), ("averaged", 1, "")],
)
def test_its_role_decides_its_place_in_the_leaderboard(scaled, role, lines, words):
    project = scaled(role)
    project.run(MODEL, "--bench-scale=1,3", "--bench-report")
    board = [
        line for line in (project.path / "reports/tables/leaderboard.md").read_text().splitlines() if "logreg" in line
    ]
    assert (len(board), words in "".join(board)) == (lines, True)
    if role == "averaged":
        assert f"{project.results().roc_auc.mean():.3f}" in board[0]


def test_a_store_and_goldens_that_were_written_without_an_axis_go_on_working(project, scaled, capsys):
    project.study(axes='dataset="iris", shots=9')
    project.run(MODEL, "--bench-update", "--bench-dir=old")
    scaled()
    assert project.run(MODEL, "--bench-strict", "--bench-dir=new").ret == 0
    assert main(["compare", "old", "new"]) == 0
    assert project.run(MODEL, "--bench-scale=3", "--bench-dir=old", "--bench-report", "--bench-measure").ret == 0
    assert project.results("old").scale.tolist() == [1, 3]
    assert main(["report", "--dir=old", "--rows=scale", "--where=scale=1.0"]) == 0
    assert main(["merge", "old", "new", "--dir=both"]) == 0


def test_a_store_that_lacks_axes_of_this_release_opens_with_their_defaults(project):
    project.run(MODEL, "--bench-report")
    before = project.results()
    with closing(sqlite3.connect(project.path / "reports/results.sqlite")) as database, database:
        removed = "'$.case.ratio', '$.case.fold', '$.case.protocol', '$.main_metric', '$.checks', '$.findings'"
        database.execute(f"UPDATE results SET summary = json_remove(summary, {removed})")
    assert project.run("--bench-report").ret == 0
    pd.testing.assert_frame_equal(project.results(), before)


def test_results_on_an_axis_that_is_no_longer_registered_stay_apart(scaled):
    project = scaled("averaged")
    project.run(MODEL, "--bench-scale=1,3", "--bench-report")
    before = project.results()
    forget_the_axis(project)
    assert project.run("--bench-report").ret == 0
    pd.testing.assert_frame_equal(project.results()[["case_id", "roc_auc"]], before[["case_id", "roc_auc"]])
    assert "scale 3.0" in (project.path / "reports/tables/leaderboard.md").read_text()


def test_a_failed_case_is_accepted_by_the_command_that_it_prints(scaled):
    project = scaled()
    assert "--bench-scale=3 --bench-update" in project.run(MODEL, "--bench-scale=3", "--bench-strict").text


def test_show_reads_the_axis_from_an_id(scaled, capsys):
    scaled()
    assert main(["show", "iris-csv-shots0-smollm2-135m-none-rows5-scale100.0"]) == 0
    by_id = capsys.readouterr().out
    assert main(["show", "iris", "--serializer=csv", "--rows=5", "--scale=100"]) == 0
    assert capsys.readouterr().out == by_id
    assert main(["show", "iris", "--serializer=csv", "--rows=5"]) == 0
    assert capsys.readouterr().out != by_id


def test_a_wrong_value_is_refused_in_one_line(scaled):
    outcome = scaled().run("--bench-scale=large")
    assert (outcome.ret, "scale cannot be 'large'" in outcome.text) == (4, True)


def test_ids_do_not_depend_on_the_order_of_registration():
    register_axis(Axis("zeta", 0, int))
    register_axis(Axis("alpha", "a"))
    assert make_case(zeta=1, alpha="b", rows=9).id.endswith("-none-rows9-alpha:b-zeta1")


@pytest.mark.parametrize("name", ["shots", "model", "id", "roc_auc", "budget", "Noise", "a-b", "n_test", "weights"])
def test_a_name_that_is_taken_or_cannot_be_an_option_is_refused(name):
    with pytest.raises(UsageError, match=name):
        register_axis(Axis(name, 0))


def test_a_case_is_a_value():
    case = make_case(seed=1, rows=9)
    assert replace(case, seed=2, rows=None) == make_case(seed=2)
    assert Case(case.study, case.model, dataset="breast_cancer", serializer=None, shots=8, seed=1, rows=9) == case
    assert len({case, pickle.loads(pickle.dumps(case)), Case.from_columns(json.loads(json.dumps(case.columns())))}) == 1
    with pytest.raises(TypeError, match="Did you mean shots"):
        replace(case, shot=4)
    with pytest.raises(AttributeError):
        case.seed = 2
