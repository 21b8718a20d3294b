"""A number does not depend on how the work was cut into runs, shards or workers."""

import random

import pandas as pd
import pytest

from tabgate.cli import main

OWN = """
import numpy as np
from sklearn.naive_bayes import GaussianNB

class Own(GaussianNB):
    def predict_proba(self, rows):
        return super().predict_proba(rows * {factor})
"""
CONFTEST = """
import tabgate
from sklearn.datasets import load_wine
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from own import Own

tabgate.register_model("subclass", Own())
tabgate.register_model("closure", make_pipeline(FunctionTransformer(lambda rows: rows.iloc[:, :2]), GaussianNB()))
tabgate.register_model("trained", Own().fit(*load_wine(return_X_y=True, as_frame=True)))
"""
AXES = 'dataset=["wine", "iris"], serializer="csv", shots=[0, 9], seed=[1, 2, 3], fold=[0, 1], rows=24'


@pytest.fixture
def own(project, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    project.write("own.py", OWN.format(factor=1))
    project.conftest(CONFTEST)
    project.study(axes=AXES)
    return project


def numbers(project, folder):
    assert main(["report", f"--dir={folder}"]) == 0
    tables = (path for path in (project.path / folder).glob("tables/*.md") if path.stem != "costs")
    scores = (project.path / folder / "report.md").read_text().partition("## Scores")[2]
    return {path.name: path.read_text() for path in tables} | {"scores": scores}


def cuts(seed):
    """The commands of one way to cut the work, in a random order: by an axis, then into shards, some with workers."""
    choice = random.Random(seed)
    by_axis = [["--bench-seeds=2", "--bench-seeds=3,1"], ["--bench-folds=0", "--bench-folds=1"], ["-kiris", "-kwine"]]
    shards = choice.randint(1, 3)
    commands = [[part, f"--bench-shard={shard + 1}/{shards}"] for part in by_axis[seed % 3] for shard in range(shards)]
    choice.shuffle(commands)
    commands[0].append("-n2")
    return commands


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_reports_do_not_depend_on_how_the_work_was_cut(own, api, seed):
    models = [f"--model={spec}" for spec in ("subclass", "closure", "trained", "logreg-plain", api.spec())]
    own.run(*models, "--bench-dir=whole")
    for command in cuts(seed):
        own.run(*models, *command, "--bench-dir=parts", "--bench-fresh")
    whole = numbers(own, "whole")
    assert numbers(own, "parts") == whole
    assert "version" not in whole["scores"]
    steady = own.results("whole").columns.difference(["seconds", "seconds_per_1000_rows"])
    pd.testing.assert_frame_equal(own.results("parts")[steady], own.results("whole")[steady])


def test_a_seed_that_is_added_later_joins_the_mean_unless_the_code_has_changed(own):
    def board(seeds):
        own.run(
            "--model=subclass", f"--bench-seeds={seeds}", "--bench-dataset=wine", "--bench-folds=0", "--bench-report"
        )
        return (own.path / "reports/tables/shots.md").read_text()

    board("1")
    own.write("own.py", OWN.format(factor=1) + "# A comment is no change.\n")
    text, areas = board("2"), own.results().roc_auc
    assert f"{areas.mean():.3f} ± {areas.std():.3f}" in text
    own.write("own.py", OWN.format(factor=1.2))
    text, areas = board("3"), own.results().roc_auc
    assert f"| {areas[2]:.3f} " in text
    assert "subclass: 2 results are from" in (own.path / "reports/report.md").read_text()
