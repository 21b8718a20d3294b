import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support import mentions
from tabgate.cli import main

ONE = ["--model", "logreg", "--bench-seeds=1", "--bench-report"]


def churn(rows=90, target="churned"):
    random = np.random.RandomState(0)
    months = random.randint(1, 60, rows)
    labels = np.where(months + random.normal(0, 9, rows) < 22, "Yes", "No")
    return pd.DataFrame({"months": months, "bill": random.uniform(10, 90, rows).round(2), target: labels})


def test_a_csv_gets_an_answer_in_one_command(project, tiny_llama, capsys):
    churn().to_csv(project.path / "my churn, 2024.csv", sep=";", decimal=",")
    file = ["--bench-dataset=my churn, 2024.csv", "--bench-target", "Churned", "--bench-task", "Will they leave?"]
    file += ["--bench-declare", "decimal=,", "--bench-declare", "held_out=true"]
    outcome = project.run("cases", *file, "--model", f"tiny=hf:{tiny_llama}", "--bench-shots=8", *ONE)
    outcome.assert_outcomes(passed=3)
    outcome.stdout.fnmatch_lines(["note: my_churn_2024: *positive*Churned = yes*90 rows"])
    assert project.results().set_index("model").roc_auc["logreg"] > 0.8
    assert main(["show", "my churn, 2024.csv", "--target", "churned", "--task", "Will they leave?"]) == 0
    assert mentions(capsys.readouterr().out, "Will they leave?", "1 means churned is yes")


def test_a_folder_runs_each_file_and_a_bad_one_costs_one_line(project):
    (folder := project.path / "tables").mkdir()
    churn(target="label").to_csv(folder / "a.csv", index=False)
    churn(target="TARGET").to_excel(folder / "iris.xlsx", index=False)
    churn(target="label").to_parquet(folder / "a.parquet")
    for name in ("empty.csv", "~$iris.xlsx", "notes.md"):
        (folder / name).touch()
    outcome = project.run("--bench-dataset=tables", *ONE)
    outcome.assert_outcomes(passed=3, errors=1)
    outcome.stdout.fnmatch_lines(["no result: empty-*empty.csv*empty"])
    assert project.results().dataset.tolist() == ["a.csv", "a.parquet", "iris.xlsx"]
    assert project.results().roc_auc.nunique() == 1


def test_a_declaration_serves_its_name_and_its_path_from_any_folder(project, monkeypatch):
    frame = churn().assign(ref=range(90))
    frame[:70].to_csv(project.write("data/churn.csv", ""), index=False)
    frame[70:].to_csv(project.path / "data/later.csv", index=False)
    fields = 'target = "churned", positive = "no", drop = ["ref"], test_file = "data/later.csv"'
    project.settings(f'datasets.churn = {{ file = "data/churn.csv", {fields} }}')
    monkeypatch.chdir(project.path / "cases")
    project.run("--bench-dataset=churn", "--bench-update", *ONE)
    outcome = project.run("--bench-dataset=../data/churn.csv", *ONE)
    assert "1 case: 1 passed" in outcome.text
    assert "the positive class is churned = no" in outcome.text
    assert "looks like" not in outcome.text
    assert project.results()[["n_test", "split_method"]].values.tolist() == [[20, "the declared test file"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bench-dataset=absent.csv"], "there is no file or folder absent.csv"),
        (["--bench-dataset=conftest.py"], "unsupported file type"),
        (["--bench-dataset=cases"], "holds no .csv"),
        (["--bench-dataset=iris", "--bench-target=x"], "target can be given only for a dataset that is a file"),
    ],
)
def test_a_wrong_path_is_a_usage_error(project, options, message):
    outcome = project.run(*options)
    assert (outcome.ret, message in outcome.text) == (4, True)


def test_estimators_alone_also_get_the_whole_training_set(project):
    project.study(axes='dataset="iris", shots=[0, 3], for_estimators={"shots": "all"}')
    shots = [re.search(r"shots(\w+)", name)[1] for name in project.collect("--model", "qwen3-8b", "--model", "rf")]
    assert shots == ["0", "3", "3", "all"]
    assert len(project.collect("--model", "rf", "--bench-shots=3")) == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux counts it")
def test_a_million_rows_run_within_two_gigabytes(project):
    frame = churn(1_000_000).assign(
        **{f"x{place}": np.random.RandomState(place).rand(1_000_000).round(4) for place in range(8)}
    )
    frame.assign(ref="R" + frame.index.astype(str), plan=(frame.months % 7).astype(str) + "g").to_csv(
        project.path / "big.csv"
    )
    code = "import pytest, resource, sys; pytest.main(sys.argv[1:]); print(resource.getrusage(0).ru_maxrss)"
    options = ["--bench-dataset=big.csv", "--bench-target=churned", "--bench-shots=8,all", "--bench-rows=all", *ONE]
    options.append("--bench-declare=keep=ref")
    output = subprocess.run([sys.executable, "-c", code, *options], capture_output=True, text=True, check=True).stdout
    assert "2 passed" in output
    assert int(output.split()[-1]) * 1024 < 2e9


def test_the_advice_for_a_table_of_the_catalog_works_in_the_command_that_gave_it(project):
    project.conftest(
        """
        import tabgate
        from sklearn.datasets import load_iris
        from sklearn.naive_bayes import GaussianNB

        tabgate.register_model("prod", GaussianNB().fit(*load_iris(return_X_y=True, as_frame=True)))
        """
    )
    command = ["--model=prod", "--bench-dataset=iris", "--bench-shots=4", "--bench-seeds=1"]
    refused = project.run(*command)
    assert (refused.ret, "--bench-declare held_out=true" in refused.text) == (1, True)
    project.run(*command, "--bench-declare", "held_out=true").assert_outcomes(passed=1)
