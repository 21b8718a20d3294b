import re

import pytest
from markdown_it import MarkdownIt

from support import mentions
from tabgate.cli import main

TREE = "sklearn:sklearn.tree.DecisionTreeClassifier"


@pytest.fixture
def compare(project, capsys, monkeypatch):
    project.study(axes='dataset="breast_cancer", serializer=["csv", "table"], shots=8, seed=[1, 2], rows=120')

    def run(*arguments):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.delattr("tabgate.running.evaluation.Evaluator.evaluate")
            return main(["compare", *arguments]), "".join(capsys.readouterr())

    return run


def test_two_models_are_compared_from_their_stored_rows(project, compare):
    project.run(
        "--model=logreg", f"--model=tree={TREE}", "--model=naive_argmax", "--bench-seeds=1,2,3,4,5", "--bench-report"
    )
    areas = project.results().set_index(["model", "seed"]).roc_auc
    status, output = compare("logreg", "tree")
    assert (status, output.splitlines()[-1]) == (1, "5 cases: 5 worse.")
    a, b = areas["logreg"].mean(), areas["tree"].mean()
    assert re.search(rf"{a:.4f} +{b:.4f} +{a - b:.4f} \[0\.", output)
    assert "tree: failed. The mean loss is" in output
    status, output = compare(TREE, "logreg", "--markdown", "--metric=roc_auc")
    assert status == 0
    assert MarkdownIt().enable("table").render(output).count("<td>passed</td>") == 1
    assert "5 worse" in compare("logreg", "naive_argmax")[1]
    assert "log_loss" in compare("logreg", "tree", "--metric=log_loss")[1]


def test_two_folders_are_compared_model_by_model(project, compare):
    project.run("--model", "prod=logreg", "--model", "naive_argmax", "--bench-dir=old")
    project.run("--model", "prod=logreg", "--model", "naive_argmax", "--bench-dir=new", "-k", "seed1")
    status, output = compare("old", "new")
    assert (status, output.splitlines()[-2:]) == (1, ["unpaired: 2 cases of A", "2 cases: 2 passed."])
    assert mentions(output.splitlines()[0], "Failed: ", "lacks 2 cases")
    assert [compare("new", "old", *options)[0] for options in ([], ["--strict"])] == [0, 1]

    project.run("--model", f"prod={TREE}", "--bench-dir=new")
    status, output = compare("old", "new")
    assert (status, output.splitlines()[-1]) == (1, "3 cases: 2 worse, 1 passed.")
    assert "ambiguous; write one of prod=logreg, prod=sklearn:" in compare("prod", "naive_argmax", "--dir=new")[1]
    assert "1 case: 1 worse" in compare("prod=logreg", f"prod={TREE}", "--dir=new")[1]


def test_an_estimator_stands_beside_each_serializer(project, compare, tiny_llama):
    project.study(axes='dataset="iris", serializer=["csv", "table"], shots=[0, 3], rows=12')
    project.run("--model", "logreg", "--model", f"tiny=hf:{tiny_llama}")
    output = compare("tiny", "logreg")[1]
    assert "iris-csv-shots3" in output
    assert "iris-table-shots3" in output
    assert "unpaired: 2 cases of A" in output


def test_nothing_to_compare_is_never_a_pass(project, compare):
    assert compare("a", "b")[0] == 4
    project.run("--model", "logreg")
    project.run("--model", "naive_argmax", "--bench-rows=50")
    for arguments, message in [
        (["logreg", "naive_argmax"], "share no case"),
        (["logreg", "logrg"], "Did you mean logreg"),
        (["reports", "nowhere"], "no results in 'nowhere'"),
        (["logreg", "logreg", "--metric=rmse"], "no case has rmse"),
    ]:
        status, output = compare(*arguments)
        assert (status, message in output) == (4, True)


def test_a_candidate_that_crashed_is_not_replaced_by_an_earlier_one(project, compare):
    for folder in ("old", "new"):
        project.run("--model", "prod=logreg", f"--bench-dir={folder}")
    project.run("--model", "prod=logreg,C=-1", "--bench-dir=new")
    status, output = compare("old", "new")
    assert (status, "B has no result" in output) == (1, True)


def test_cases_that_the_metric_does_not_suit_are_not_called_unpaired(project, capsys):
    project.study(axes='dataset=["iris", "diabetes_progression"], shots=12, rows=30')
    project.run("--model=prod=logreg-plain", "--model=logreg-plain")
    capsys.readouterr()
    assert main(["compare", "prod", "logreg-plain", "--metric=rmse", "--strict"]) == 0
    output = capsys.readouterr().out
    assert ("left out: 1 case with no rmse" in output, "unpaired:" in output) == (True, False)
