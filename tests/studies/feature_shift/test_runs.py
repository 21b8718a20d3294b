import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import tabgate
from support.api import completion
from tabgate.cli import main

SHIFTS = ["none", "most:20", "most:60", "least:60", "random:40"]
GRID = f'dataset=["wine", "diabetes_progression"], shots="all", shift={SHIFTS}'
COLUMNS = ["case_id", "delta", "delta_low", "delta_high", "delta_roc_auc", "degradation", "importance"]


@pytest.mark.slow
def test_delta_is_the_published_gap_however_a_case_is_run(project):
    project.study(axes=GRID)
    project.run("--model", "logreg", "--bench-report").assert_outcomes(passed=10)
    whole = project.results()
    for dataset, metric, sign in (("wine", "accuracy", -1), ("diabetes_progression", "rmse", 1)):
        own = whole[whole.dataset == dataset].set_index("shift")
        gaps = (own[metric] / own[metric]["none"] - 1).drop("none")
        np.testing.assert_allclose(own.delta.drop("none"), gaps, atol=1e-12)
        np.testing.assert_allclose(own.degradation.drop("none"), sign * gaps, atol=1e-12)
        assert own.delta_low["most:60"] < own.delta["most:60"] < own.delta_high["most:60"]
        assert own.degradation["most:60"] > max(own.degradation["least:60"], 0)

    project.run("--model", "logreg", "-k", "random", "--bench-fresh", "--bench-dir=alone", "--bench-report")
    for number in (1, 2):
        project.run("--model", "logreg", "--bench-fresh", f"--bench-shard={number}/2", f"--bench-dir=part{number}")
    assert main(["merge", "part1", "part2", "--dir=merged"]) == 0
    pd.testing.assert_frame_equal(project.results("merged")[COLUMNS], whole[COLUMNS])
    alone = whole[whole["shift"] == "random:40"].reset_index(drop=True)
    pd.testing.assert_frame_equal(project.results("alone")[COLUMNS], alone[COLUMNS])


@pytest.mark.slow
def test_workers_give_the_same_delta(project):
    project.study(axes=GRID)
    project.run("--model", "logreg", "--bench-report", "--bench-dir=serial")
    project.run("--model", "logreg", "--bench-report", "--bench-fresh", "-n", "2", subprocess=True)
    pd.testing.assert_frame_equal(project.results()[COLUMNS], project.results("serial")[COLUMNS])


@pytest.mark.slow
def test_workers_refuse_a_column_that_no_table_has(project):
    project.study(axes=GRID)
    outcome = project.run("--model", "logreg", "--bench-shift=none,single:nothing", "-n", "2", subprocess=True)
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR
    assert "unknown column 'nothing'" in outcome.text
    assert "no tests ran" in outcome.text


def test_a_model_is_fitted_once_for_all_degrees(folder, monkeypatch):
    fits, fit = [], LogisticRegression.fit
    monkeypatch.setattr(LogisticRegression, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    assert len(tabgate.run("wine", "logreg", shift=[*SHIFTS, "single"], progress=False).cases) == 18
    assert fits == [1]


def test_a_column_is_looked_for_in_the_studies_that_run_and_in_a_users_file(project):
    project.study("other", 'dataset="wine", shots=3')
    assert project.collect("--model", "knn", "--bench-shift=single:alcohol") == [
        "test_other[wine-shots3-seed864-knn-single:alcohol]"
    ]
    for options in (["--bench-shift=single:alcohl"], ["--bench-shift=single:alcohol", "cases/test_few_shot.py"]):
        outcome = project.run(*options)
        assert (outcome.ret, "unknown column" in outcome.text) == (4, True)

    project.write(
        "mine.csv", "рост,вес,C++,label\n" + "".join(f"{row % 7},{row % 5},{row % 3},{row % 2}\n" for row in range(30))
    )
    options = ["--bench-dataset=mine.csv", "--bench-seeds=1", "--model", "logreg", "--bench-report"]
    project.run(*options, "--bench-shift=single").assert_outcomes(passed=3)
    assert set(project.results()["shift"]) == {"single:рост", "single:вес", "single:C++"}
    assert "| C++ " in (project.path / "reports/report.md").read_text()
    assert project.run(*options, "--bench-shift=single:age").ret == 4


def test_a_language_model_generates_a_number_and_an_unreadable_one_is_invalid(project, api):
    def answer(request):
        bmi = float(re.search(r"- bmi : (\S+)", request["messages"][-1]["content"].partition("Row to label")[2])[1])
        return completion(f"{bmi * 10 - 110:.4f}" if bmi < limit else "It depends.")

    api.answer, limit = answer, 99
    project.study(
        axes='dataset="diabetes_progression", serializer="list", shots=2, rows=20, shift=["none", "single:bmi"]'
    )
    project.run("--model", api.spec(), "--bench-report", "--bench-update").assert_outcomes(passed=2)
    assert not any(request.get("logprobs") for request in api.requests)
    rows = pd.read_parquet(project.path / "reports/predictions.parquet")
    intact, shifted = (rows[rows["shift"] == shift] for shift in ("none", "single:bmi"))
    assert (intact.prediction.nunique() > 10, shifted.prediction.nunique()) == (True, 1)
    errors = [np.sqrt(np.mean((each.prediction - each.label) ** 2)) for each in (intact, shifted)]
    assert project.results().delta[1] == pytest.approx(errors[1] / errors[0] - 1)

    limit = 30
    outcome = project.run("--model", api.spec(), "--bench-fresh", "-k", "none")
    outcome.stdout.fnmatch_lines(
        ["invalid: * of the replies cannot be read*", "*replies give no number, such as 'It depends.'"]
    )


@pytest.mark.slow
@pytest.mark.figures
def test_the_report_has_tabfsbenchs_tables_and_figures(folder):
    cases = tabgate.run(["wine", "iris", "diabetes_progression"], ["logreg", "knn"], shift=SHIFTS, progress=False).cases
    assert main(["report"]) == 0
    results, report = cases.dropna(subset="delta"), (folder / "reports/report.md").read_text()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.splitlines() if line.startswith("|")]

    own = results.query("task == 'multiclass' and model == 'knn'").groupby("shift").delta.mean()
    assert ["multiclass", "most", "knn", f"{own['most:20']:+.1%} (2)", "-", f"{own['most:60']:+.1%} (2)"] in [
        line[:6] for line in cells
    ]
    ranks = results.query("task == 'regression' and shift == 'least:60'").set_index("model").rmse.rank()
    assert ["regression", "least", "knn", "-", "-", f"{ranks['knn']:.2f} (1)"] in cells
    assert ["all", "24", f"{results.importance.corr(results.degradation):.2f}"] in [line[:3] for line in cells]
    pairs = results.query("task == 'multiclass' and shift == 'random:40'")
    assert ["accuracy", "random", "-", f"{pairs.intact_accuracy.corr(pairs.accuracy):.2f} (4)", "-"] in cells
    for name in ("shift_curves", "shift_importance", "shift_intact"):
        assert f"(figures/{name}.png)" in report
        assert (folder / f"reports/figures/{name}.png").stat().st_size > 10_000


@pytest.mark.slow
@pytest.mark.parametrize("models", [["logreg", "knn"], ["logreg", "knn", "logreg-plain", "naive_argmax", "mine=knn"]])
def test_the_chapter_opens_with_its_conclusion_and_its_figure_has_the_signs_of_its_table(folder, models):
    shifts = ["none", "most:40", "most:80"]
    results = tabgate.run("wine", models, shift=shifts, progress=False)
    assert main(["report"]) == 0
    deltas = results.cases.dropna(subset="delta").set_index(["model", "shift"]).delta
    worst = deltas[:, "most:40"].idxmin()
    opening = (folder / "reports/report.md").read_text().partition("## Feature shift\n\n")[2].splitlines()[0]
    assert opening.startswith("Without the most important 40% of the features")
    assert f"gets {-deltas[worst, 'most:40']:.1%} worse" in opening

    panels = results.figure("shift_curves").axes
    (line,) = [line for panel in panels for line in panel.lines if line.get_label() == "logreg"]
    assert list(line.get_ydata()) == pytest.approx([0, *deltas["logreg"] * 100])
    assert len(panels) == (1 if len(models) < 5 else 5)


def test_exported_tables_give_the_cases_result_outside_tabgate(folder):
    (case,) = tabgate.run("iris", "logreg-plain", shift="random:20", progress=False).cases.itertuples()
    assert main(["export", case.case_id, "--out=out"]) == 0
    about = json.loads((folder / "out/case.json").read_text())
    train, *tests = (pd.read_csv(folder / "out" / name, index_col=0) for name in ["train.csv", *about["removed"]])
    test, model = pd.concat(tests), LogisticRegression().fit(train.drop(columns="label"), train.label)
    assert model.score(test.drop(columns="label"), test.label) == pytest.approx(case.accuracy)
    assert [list(each.columns[each.nunique() == 1]) for each in tests] == [
        list(names) for names in about["removed"].values()
    ]


def test_exported_prompts_are_those_that_a_model_is_sent(folder, capsys):
    case = ["iris", "--serializer=list", "--shots=3", "--shift=most:40+omit"]
    assert main(["export", *case, "--layout=prompts", "--out=out"]) == 0
    train, test = (
        [json.loads(line) for line in (folder / f"out/{name}.jsonl").read_text().splitlines()]
        for name in ("train", "test")
    )
    assert (len(train), len(test), set(train[0])) == (97, 50, {"messages"})
    system, user, answer = (turn["content"] for turn in test[-1]["messages"])
    assert "--bench-template=default_v1" in capsys.readouterr().err
    main(["show", *case, "--template=default_v1", f"--row={test[-1]['row']}"])
    assert capsys.readouterr().out == f"[system]\n{system}\n\n[user]\n{user}\n"
    assert (answer, len(test[-1]["removed"])) == ("2", 2)
    assert "petal" in train[0]["messages"][1]["content"].partition("Row to label")[2]


def test_a_line_of_the_report_keeps_to_the_same_tables_and_other_rows_get_their_own(folder):
    shifts = ["most:40", "most:100", "least:100"]
    tabgate.run("iris", "logreg", shift=shifts, progress=False)
    tabgate.run("wine", "logreg", shift="most:100", progress=False)
    tabgate.run("iris", "knn", shift=shifts, rows=20, progress=False)
    assert main(["report"]) == 0
    report = (folder / "reports/report.md").read_text()
    assert re.search(r"multiclass +\| most +\| logreg +\| \S+ \(1\) +\| \S+ \(1\)", report)
    assert re.search(r"multiclass, at most 20 rows +\| most +\| knn", report)
    assert "That leaves out 1 result" in report
    assert re.search(r"\| all +\| 5 ", report)
