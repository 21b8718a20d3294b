"""`--bench-update` and the options that go with it. Their rules are in tests/gate/test_updates.py."""

import json
import re
import shlex

import joblib
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from support.team import GOOD, churn

STEPS = [f"{GOOD} + {weight} * X.noise" for weight in (0.6, 0.9, 1.1, 1.3)]


def golden_of(team):
    (entry,) = json.loads((team.path / "golden/prod/few_shot/churn.json").read_text())["cases"].values()
    return entry


def test_the_printed_command_records_the_old_model_and_the_new_one_is_then_compared(team):
    def save(name, columns):
        model = make_pipeline(make_column_transformer(("passthrough", columns)), LogisticRegression())
        joblib.dump(model.fit(team.train.drop(columns="churned"), team.train.churned), team.path / name)

    save("old.joblib", ["usage", "calls"])
    save("new.joblib", ["calls"])
    team.accept(model="prod=file:old.joblib")
    team.tables(team.train, churn(500, 4))
    command = next(line for line in team.fails(model="prod=file:new.joblib").outlines if line.startswith("  pytest "))
    assert "--model=prod=file:old.joblib" in command
    assert f"| {golden_of(team)['metrics']['roc_auc']:.4f} |" in team.summary
    # Its weights identify it, wherever they lie.
    (team.path / "old.joblib").rename(team.path / "kept.joblib")
    assert team.project.run(*shlex.split(command.replace("old.joblib", "kept.joblib"))[1:]).ret == 0
    assert "got worse" in team.fails(model="prod=file:new.joblib").sentence


def test_a_golden_keeps_its_best_value_until_it_is_reset(team):
    team.tables(team.train, churn(3000, 2))
    team.settings('checks = ["roc_auc"]')
    for logits in (GOOD, *STEPS[:-1]):
        team.scorer(logits)
        team.accept()
    best = roc_auc_score(team.test.churned, 2 * team.test.usage + team.test.calls)
    assert golden_of(team)["best"]["roc_auc"] == round(best, 4)

    team.scorer(STEPS[-1])
    goldens = team.project.goldens()
    assert "drifted" in team.fails("--bench-update").text
    assert team.project.goldens() == goldens
    team.accept("--bench-reset-best")
    assert "best" not in golden_of(team)


def test_a_golden_on_few_rows_is_recorded_with_a_warning(team):
    team.tables(team.train, team.test[:24])
    team.scorer()
    assert re.search(r"warning: prod on churn: too few rows.*roc_auc has 24", team.accept().text)


@pytest.mark.parametrize("option", ["--bench-reset-best", "--bench-accept-loss"])
def test_options_of_an_update_are_refused_without_one(project, option):
    assert project.run(option).ret == 4
