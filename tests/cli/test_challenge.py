"""`tabgate compare` on two files of predictions, or on two models that it runs."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, precision_score

import tabgate
from support import fraud
from support.browser import is_green, opened
from tabgate.cli import main

ROWS = fraud.transactions(6000)
LABELS = ("--labels=labels.csv", "--id=txn", "--target=fraud")
WORSE_IN_THE_WEST = fraud.scores(ROWS, np.where(ROWS.region == "west", 5, 0.3), seed=2)
QUITTER = """
import sys, tabgate

class Quitter(tabgate.Provider):
    def tags(self, model):
        return tabgate.Tags(needs_examples=False, trained=True)

    def predict(self, *arguments):
        sys.exit(0)

tabgate.register_provider("quitter", Quitter())
"""


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys, request):
    """In a folder with no project."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("tabgate.reports.render.challenge_files.render_figure", lambda *_: {"png": b""})
    fraud.write("labels.csv", ROWS)
    fraud.write("champion.csv", ROWS, score=fraud.scores(ROWS))

    def run(challenger, *options, champion="champion.csv", labels=LABELS):
        if not isinstance(challenger, str):
            challenger = fraud.write("challenger.csv", ROWS[::-1], output=challenger)
        status = main(["compare", champion, challenger, *labels, *options])
        return status, "".join(capsys.readouterr())

    return run


def test_one_command_gives_one_of_three_answers_with_its_exit_code(compare):
    status, text = compare(fraud.scores(ROWS, seed=2), "--metric", "average_precision")
    assert (status, text[:6]) == (0, "Ship: ")
    assert f"{average_precision_score(ROWS.fraud, fraud.scores(ROWS, seed=2)):.4f}" in text

    status, text = compare(fraud.scores(ROWS, seed=2), "--metric=average_precision", "--margin=0.001")
    assert (status, text[:13], "a margin of" in text) == (1, "Cannot tell: ", True)
    assert Path("reports/compare.md").read_text().startswith("## tabgate: cannot tell\n")

    status, text = compare(WORSE_IN_THE_WEST, "--metric=precision@0.3,mcc")
    assert (status, text[:13]) == (1, "Do not ship: ")
    assert f"{precision_score(ROWS.fraud, WORSE_IN_THE_WEST >= 0.3):.4f}" in text
    assert "loses most where region = west" in text
    flipped = (fraud.scores(ROWS) > 0.5) != (WORSE_IN_THE_WEST > 0.5)
    assert sorted(pd.read_csv("reports/compare-flips.csv").id) == ROWS.txn[flipped].tolist()


def test_limits_costs_and_a_threshold_from_validation_rows_come_from_the_command_line(compare):
    fraud.write("validation.csv", ROWS[:2000])
    fraud.write("labels.csv", ROWS[2000:])
    options = [
        "--validation=validation.csv",
        "--threshold=cost",
        "--cost=false_positive=10",
        "--cost=false_negative=amount",
    ]
    status, text = compare(fraud.scores(ROWS, seed=2), *options, "--metric=expected_cost", "--margin=expected_cost=0.3")
    assert (status, text.count("chosen for cost on 2,000 rows"), "30.0%" in text) == (0, 2, True)
    for limit, cause in (("--min=recall=0.99", "under the limit"), ("--max=flip_rate=0.005", "decisions flipped on")):
        status, text = compare("challenger.csv", *options, "--margin=0.3", limit)
        assert (status, text[:13], cause in text.partition("\n")[0]) == (1, "Do not ship: ", True)


def test_any_two_models_run_on_a_table_of_the_project(compare, monkeypatch):
    fraud.write("train.csv", fraud.transactions(800, seed=3, first_id=50_000))
    table = (
        '[tool.tabgate.datasets.fraud]\nfile = "train.csv"\ntest_file = "labels.csv"\nid = "txn"\ntarget = "fraud"\n'
    )
    Path("pyproject.toml").write_text(f'{table}[tool.tabgate.gate]\nchecks = ["average_precision"]\n')
    Path("their_model.py").write_text("def score(rows):\n    return (rows.amount / 1000).clip(upper=1)\n")
    monkeypatch.delitem(sys.modules, "their_model", raising=False)
    assert compare("logreg-plain", labels=["--dataset=fraud"])[0] == 0
    status, text = compare("python:their_model:score", labels=["--dataset=fraud"])
    assert (status, "average_precision went from" in text, "roc_auc" in text) == (1, True, False)


def test_a_model_of_labels_is_compared_on_decisions_and_never_passes_on_the_rest(compare):
    decisions = 1 * (fraud.scores(ROWS, seed=2) > 0.5)
    assert compare(decisions, "--metric=f1")[0] == 0
    for options in ((), ("--metric=f1,average_precision",)):
        status, text = compare(decisions, *options)
        assert (status, text[:13], "gives only labels" in text.partition("\n")[0]) == (1, "Cannot tell: ", True)
    assert compare("champion.csv", champion="challenger.csv")[0] == 0


def test_neither_a_copy_of_the_labels_nor_a_model_that_exits_with_zero_ships(compare):
    status, text = compare(fraud.write("copy.csv", ROWS, fraud=ROWS.fraud), "--metric=f1")
    assert (status, "looks like a copy" in text) == (1, True)
    Path("quitting_job.py").write_text("import sys\nsys.exit(0)\n")
    status, text = compare("python:quitting_job:predict")
    assert (status, "SystemExit" in text) == (1, True)
    Path("conftest.py").write_text(QUITTER)
    status, text = compare("quitter:now")
    assert (status, "sys.exit(0)" in text) == (1, True)


def test_scores_of_the_other_class_do_not_make_a_worse_challenger_look_better(compare):
    fraud.write("champion.csv", ROWS, score=1 - fraud.scores(ROWS))
    status, text = compare(1 - WORSE_IN_THE_WEST, "--metric=average_precision")
    assert (status, text[:13], "positive=CLASS" in text) == (1, "Cannot tell: ", True)


@pytest.mark.parametrize(
    ("challenger", "options", "cause"),
    [
        ("absent.csv", LABELS, "there is no file absent.csv"),
        ("labels.csv", LABELS, "is the file of labels"),
        ("champion.csv", (), "--labels FILE"),
        ("champion.csv", LABELS[::2], "--id"),
        ("champion.csv", (*LABELS, "--metric=expected_cost"), "declares no costs"),
        ("champion.csv", (*LABELS, "--metric=mae"), "its task is binary"),
        ("champion.csv", (*LABELS, "--metric=flip_rate"), "--max flip_rate"),
        ("champion.csv", (*LABELS, "--threshold=f1"), "--validation"),
        ("champion.csv", (*LABELS, "--cost=5"), "NAME=VALUE"),
    ],
)
def test_a_wrong_command_says_why_and_leaves_no_earlier_answer(compare, challenger, options, cause):
    Path("reports").mkdir()
    Path("reports/compare.md").write_text("## tabgate: ship")
    status, text = compare(challenger, labels=options)
    assert (status > 0, cause in text, len(text.splitlines())) == (True, True, 1), text
    assert not Path("reports/compare.md").exists()


def test_odd_features_do_not_stop_two_files_and_no_values_shows_none(compare):
    odd = ROWS.assign(copy=ROWS.fraud, key=ROWS.txn + 7, amount=ROWS.amount.astype(str).mask(ROWS.index == 5, "oops"))
    fraud.write("labels.csv", odd)
    status, text = compare(WORSE_IN_THE_WEST, "--subgroups=region", "--no-values")
    written = text + "".join(path.read_text() for path in Path("reports").iterdir()).partition("data:image")[0]
    assert (status, text[:13], "west" in written) == (1, "Do not ship: ", False)
    assert sorted(path.name for path in Path("reports").iterdir()) == ["compare.html", "compare.md"]


def test_stored_results_are_compared_and_tabled_in_a_metric_that_no_run_named(folder, capsys):
    fraud.declare(ROWS)
    files = {"old": fraud.scores(ROWS), "new": WORSE_IN_THE_WEST}
    specs = {name: f"predictions:{fraud.write(f'{name}.csv', ROWS, score=own)}" for name, own in files.items()}
    tabgate.run("fraud", specs)
    expected = precision_score(ROWS.fraud, WORSE_IN_THE_WEST >= 0.3)
    assert main(["compare", "old", "new", "--metric=precision@.30"]) == 1
    assert f"{expected:.4f}" in capsys.readouterr().out
    assert main(["report", "--metric=precision@.30", "--intervals", "--against=old"]) == 0
    assert f"{expected:.3f}" in capsys.readouterr().out
    assert main(["report", "--metric=mae"]) == 4
    assert "its task is binary" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.figures
def test_the_page_shows_the_curves_the_segment_and_the_flipped_rows_as_text(compare):
    attack = "<img src=x onerror=alert(1)>"
    fraud.write("labels.csv", ROWS.assign(region=ROWS.region.replace("west", attack)))
    compare(WORSE_IN_THE_WEST)
    with opened(Path("reports").absolute(), width=390, name="compare.html") as page:
        assert page.locator("h1").inner_text().startswith("Do not ship")
        assert not is_green(page.locator("header"))
        assert page.locator("#curves img").evaluate("image => image.naturalWidth") > 1000
        assert attack in page.locator("#segments td").first.inner_text()
        assert page.locator("#flips tbody tr").count() == 100
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
