import re
import subprocess
import sys

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import tabgate
from support import ROOT
from support.api import completion, scored
from tabgate.cli import main
from tabgate.engines.local.forward_pass import ModelRunner
from tabgate.errors import BudgetSpent, CannotRun, UsageError
from tabgate.running.evaluation import Evaluator

CANCER = load_breast_cancer(as_frame=True).frame.iloc[::3, [0, 1, 4, -1]].rename(columns={"target": "benign"})
OWN = {"target": "benign", "held_out": True, "rows": 20, "progress": False}
TEMPLATE = "{% for e in examples %}{{ e.row }} {{ e.answer }}\n{% endfor %}{{ row }}"


@pytest.fixture(autouse=True)
def no_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_a_dataframe_gives_the_numbers_that_pytest_gives_for_its_file(project, tiny_llama):
    CANCER.to_csv(project.path / "cancer3.csv", sep=";")
    project.conftest(f"import tabgate\ntabgate.register_template('mine', {TEMPLATE!r})")
    axes = {"shots": [0, 4], "seed": [1, 2], "template": ["default", "mine"], "method": ["default", "nearest"]}
    project.study(axes=f"dataset='iris', rows=8, **{axes}")
    models = [f"hf:{tiny_llama}", "logreg"]
    options = ["--bench-dataset=cancer3.csv", "--bench-target=benign", "--bench-dir=there", "--bench-report"]
    options.append("--bench-declare=held_out=true")
    assert project.run(*options, *(f"--model={model}" for model in models)).ret == 0

    results = tabgate.run({"cancer3": CANCER}, models, **OWN | {"rows": 8}, **axes, fresh=True)
    assert list(results.cases) == list(project.results("there"))
    theirs = tabgate.open_results("there")
    same = [name for name in results.cases if "second" not in name and name != "verdict"]
    pd.testing.assert_frame_equal(results.cases[same], theirs.cases[same])
    order = ["case_id", "row"]
    ours, stored = (each.rows.sort_values(order, ignore_index=True) for each in (results, theirs))
    pd.testing.assert_frame_equal(ours, stored)
    assert len(tabgate.open_results().cases) == len(results.cases) == 12
    assert project.run("--bench-report").ret == 0


def test_rows_hold_each_prompt_and_whole_reply_and_the_store_holds_shared_text_once(api, tmp_path):
    api.answer = lambda request: completion("Let me think. " * 40 + f"{len(str(request))}\nThe answer is 1.")
    results = tabgate.run("breast_cancer", api.spec("logprobs=False"), shots=64, rows=150, progress=False)
    sent = {
        f"[system]\n{each['messages'][0]['content']}\n\n[user]\n{each['messages'][1]['content']}": each
        for each in api.requests
    }
    assert set(results.rows.prompt) == set(sent)
    for row in results.rows.itertuples():
        assert row.reply == api.answer(sent[row.prompt])["choices"][0]["message"]["content"]
    assert len(results.rows.query("label != prediction")) == (results.rows.label == 0).sum()
    assert (tmp_path / "reports/results.sqlite").stat().st_size < results.rows.prompt.str.len().sum() / 50


def test_models_may_be_objects_and_results_stay_as_they_were():
    trained = GaussianNB().fit(CANCER.drop(columns="benign"), 1 - CANCER.benign)
    first = tabgate.run(CANCER, [GaussianNB(), trained, "naive_argmax"], **OWN)
    later = tabgate.run(CANCER, trained, **OWN)
    found = first.cases.set_index("model").roc_auc
    assert found["GaussianNB"] > 0.9 > found["naive_argmax"] > 0.1 > found["GaussianNB_2"]
    assert later.cases.roc_auc.item() == found["GaussianNB_2"]
    assert len(first.rows.query("model == 'GaussianNB' and label == prediction")) > 15
    assert list(tabgate.run([CANCER, "iris"], {"ridge": RidgeClassifier()}, **OWN).cases.model) == ["ridge"] * 2


def test_each_model_is_loaded_once(tiny_llama, tmp_path, monkeypatch):
    loads, load = [], ModelRunner.__init__
    monkeypatch.setattr(ModelRunner, "__init__", lambda *arguments: loads.append(1) or load(*arguments))
    models = [f"hf:{tiny_llama}", f"hf:{tiny_llama},dtype=bfloat16"]
    tabgate.run([CANCER, "iris"], models, **OWN | {"rows": 3}, shots=[0, 2], seed=[1, 2])
    tabgate.run(CANCER, models[1], **OWN | {"rows": 3}, shots=4)
    assert len(loads) == 2


def test_an_interrupt_keeps_the_finished_cases(monkeypatch, capsys):
    evaluate = Evaluator.evaluate

    def until_the_third(self, case, progress):
        if case.seed == 3:
            raise KeyboardInterrupt
        return evaluate(self, case, progress)

    monkeypatch.setattr(Evaluator, "evaluate", until_the_third)
    with pytest.warns(UserWarning, match="interrupted: 2 of 4 cases are finished"):
        results = tabgate.run("iris", "logreg-plain", shots=6, seed=[1, 2, 3, 4])
    assert list(results.cases.seed) == list(tabgate.open_results().cases.seed) == [1, 2]
    assert [case.seed for case in results.unfinished] == [3, 4]
    assert "2/4" in capsys.readouterr().err


def test_the_budget_holds_and_the_next_call_goes_on(api, capsys):
    api.answer = lambda request: scored(request, cost=0.01)
    model = api.spec("price_in=1,price_out=1,concurrency=1")
    with pytest.warns(UserWarning, match="exceed the budget"):
        results = tabgate.run(CANCER, model, **OWN | {"progress": True}, shots=[0, 2], budget=0.3)
    assert (len(results.records), len(results.gaps)) == (1, 1)
    assert 25 < len(api.requests) <= 30
    assert f"API: {len(api.requests)} new requests" in capsys.readouterr().err
    with pytest.raises(BudgetSpent):
        tabgate.run(CANCER, tabgate.LLMClassifier(model, shots=8), **OWN, budget=0)
    assert len(tabgate.run(CANCER, model, **OWN, shots=[0, 2]).records) == 2
    assert len(api.requests) == 40


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shot": 4}, "Did you mean shots"),
        ({"budget": "lots"}, "US dollars"),
        ({"template": "none"}, "unknown template"),
        ({"shots": 0}, "needs 1 shot"),
        ({"name": "iris"}, "the catalog has a table iris"),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        tabgate.run(CANCER, "logreg", **OWN, **arguments)


def test_too_few_examples_for_the_neighbours_is_said_plainly():
    with pytest.raises(CannotRun, match="needs 5 neighbours, and this case has 4 examples"):
        tabgate.evaluate("breast_cancer", "sklearn:sklearn.neighbors.KNeighborsClassifier", shots=4)
    assert tabgate.evaluate("breast_cancer", "knn", shots=4).roc_auc > 0.5


def test_a_table_tests_each_cell_against_the_reference():
    models = {"good": "logreg-plain", "naive": "naive_argmax"}
    results = tabgate.run(CANCER, models, **OWN | {"rows": "all"}, shots=[4, 32], seed=[1, 2, 3])
    table = results.table(rows="model", columns="shots", metric="accuracy", against="naive")
    for line in table.frame.query("model == 'good'").itertuples():
        rows = results.rows.query("shots == @line.shots").assign(hit=lambda rows: rows.label == rows.prediction)
        good, naive = (
            rows[rows.model == name].pivot(index="row", columns="seed", values="hit") for name in ("good", "naive")
        )
        gain = good.astype(float) - naive.astype(float)
        over_rows, over_seeds = stats.sem(gain.mean(axis=1)) ** 2, stats.sem(gain.mean(axis=0)) ** 2
        # At the level of its p-value, the difference is just beyond what the two sources of chance explain.
        half_width = np.sqrt(
            over_rows * stats.norm.isf(line.p_value / 2) ** 2 + over_seeds * stats.t.isf(line.p_value / 2, 2) ** 2
        )
        assert (line.difference, half_width) == pytest.approx((gain.to_numpy().mean(),) * 2, rel=1e-4)
        assert (f"({line.difference:+.3f}*)" in repr(table)) == (line.p_holm < 0.05)
    assert "{*} " in table.to_latex()
    by_shots = results.table(against={"shots": 4}, where={"model": "good"}).frame
    assert by_shots.difference[1] == pytest.approx(by_shots.value[1] - by_shots.value[0])
    with pytest.raises(UsageError, match="unknown reference 'default'"):
        results.table(against="default")


def test_tables_and_figures_display_in_a_notebook_and_text_stays_text(api):
    tabgate.register_shift("tag", argument=str)(lambda split, text: split)
    axes = {"shots": [0, 4], "seed": [1, 2], "method": ["default", "nearest"], "shift": "tag:<b>50%"}
    results = tabgate.run(CANCER, [api.spec(), "logreg-plain"], **OWN, **axes)
    table = results.table(rows="method", columns="shots", against="default")
    assert table.frame.dropna(subset="difference")[["model", "method", "shots"]].values.tolist() == [
        ["remote", "nearest", 4]
    ]
    assert "vote of nearest" in table._repr_html_()
    assert "&lt;b&gt;50%" in table._repr_html_()
    assert r"\textless{}b\textgreater{}50\%" in table.to_latex()
    for figure in (results.plot(), results.plot(where={"shots": 4})):
        assert isinstance(figure, matplotlib.figure.Figure)
        assert figure._repr_png_().startswith(b"\x89PNG")
    drawn = sorted(line.get_ydata()[-1] for line in results.plot().axes[0].lines if line.get_marker() != "None")
    assert drawn == pytest.approx(sorted(results.table().frame.query("shots == 4").value))


def test_show_takes_the_row_numbers_of_the_results(api, capsys):
    rows = tabgate.run("iris", api.spec(), rows=9, progress=False).rows
    assert main(["show", "iris", f"--row={rows.row[5]}"]) == 0
    assert capsys.readouterr().out == f"{rows.prompt[5]}\n"
    assert main(["show", "iris", "--row=1"]) == 4
    assert "1 is no test row; the nearest are 0, " in capsys.readouterr().err


@pytest.mark.slow
def test_a_reader_that_leaves_early_is_no_error():
    command = [
        sys.executable,
        "-c",
        "import sys, tabgate.cli; sys.exit(tabgate.cli.main())",
        "show",
        "digits",
        "--shots=all",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"[system]\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.slow
def test_the_example_notebook_runs_on_real_weights_in_under_40_lines(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/small-paper.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert sum(len(cell.source.splitlines()) for cell in cells) < 40
    nbclient.NotebookClient(notebook, timeout=None, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in cells for output in cell.outputs]
    assert {"text/html", "image/png"} <= {kind for output in outputs for kind in output.get("data", ())}
    latex = (tmp_path / "table.tex").read_text()
    # What the notebook says it finds is what it finds.
    told = re.findall(r"\b0\.\d\d\b", notebook.cells[-1].source)
    found = [float(number) for number in re.findall(r"& (0\.\d{3})", latex)]
    assert told
    assert all(min(abs(float(number) - each) for each in found) < 0.011 for number in told)


def test_a_group_stands_for_its_models(folder):
    tabgate.register_model_group("simple", ["naive_argmax", "mine=logreg-plain,C=10"])
    assert set(tabgate.run("iris", "simple", progress=False).cases.model) == {"naive_argmax", "mine"}


def test_a_derived_metric_has_anothers_value_under_its_own_condition(folder):
    tabgate.derive_metric("shifted_accuracy", "accuracy", higher_is_better=True, needs="a shift")
    tabgate.register_shift("same")(lambda split: split)
    assert "shifted_accuracy" not in tabgate.evaluate("iris", "logreg-plain").metrics
    shifted = tabgate.evaluate("iris", "logreg-plain", shift="same")
    assert shifted.shifted_accuracy == shifted.accuracy
    with pytest.raises(UsageError, match="Did you mean a shift"):
        tabgate.derive_metric("other", "accuracy", higher_is_better=True, needs="shift")
