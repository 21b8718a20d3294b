"""The gate remembers how good a model was, through retraining and through many small updates."""

import itertools
import json
import re
import shlex

import joblib
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from support.team import GOOD, churn

STEPS = [f"{GOOD} + {weight} * X.noise" for weight in (0.6, 0.9, 1.1, 1.3)]


def auc(team, logits):
    return roc_auc_score(team.test.churned, eval(logits, {"X": team.test}))


def golden_of(team):
    (entry,) = json.loads((team.path / "golden/prod/few_shot/churn.json").read_text())["cases"].values()
    return entry


@pytest.fixture
def gated(team):
    team.tables(team.train, churn(3000, 2))
    team.settings('checks = ["roc_auc"]')
    team.scorer()
    team.accept()
    return team


def test_new_training_rows_leave_the_test_rows_comparable(gated):
    gated.tables(pd.concat([gated.train, churn(1, 3)]), gated.test)
    gated.passes()
    gated.scorer(ruined := f"-({GOOD})")
    outcome = gated.fails()
    change = f"roc_auc went from {auc(gated, GOOD):.4f} to {auc(gated, ruined):.4f}"
    assert f"worse: {change}" in outcome.text
    assert "training data changed: " in outcome.text
    assert re.search(f"loss: .*accepted as worse: {change}", gated.accept("--bench-accept-loss").text)


def test_on_new_test_rows_an_update_refuses_a_changed_model(gated):
    before, goldens = auc(gated, GOOD), gated.project.goldens()
    gated.tables(gated.train, churn(500, 4))
    gated.scorer(worse := STEPS[-1])
    after = auc(gated, worse)
    assert f"from {before:.4f} to {after:.4f}, on 3,000 rows then and 500 now" in gated.fails().text
    assert f"| {before:.4f} | {after:.4f} |" in gated.summary
    refused = gated.run("--bench-update")
    assert (refused.ret, gated.project.goldens()) == (1, goldens)
    assert "First record the old model" in refused.text
    accepted = gated.accept("--bench-accept-loss")
    assert f"accepted on other rows: roc_auc went from {before:.4f} to {after:.4f}" in accepted.text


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
    # Its weights identify it, wherever they lie.
    (team.path / "old.joblib").rename(team.path / "kept.joblib")
    assert team.project.run(*shlex.split(command.replace("old.joblib", "kept.joblib"))[1:]).ret == 0
    assert team.fails(model="prod=file:new.joblib").sentence == "Failed: 1 case got worse."


def test_code_that_reads_a_file_is_not_taken_for_the_old_model_once_it_has_fallen(team):
    team.project.write("weight.txt", "0")
    team.scorer(f"{GOOD} + float(__import__('pathlib').Path('weight.txt').read_text()) * X.noise")
    team.accept()
    team.tables(team.train, churn(500, 4))
    team.project.write("weight.txt", "3")
    assert team.run("--bench-update").ret == 1
    team.project.write("weight.txt", "0")
    team.accept()


def test_a_changed_test_label_is_no_retraining(gated):
    gated.test.loc[0, "churned"] ^= 1
    gated.tables(gated.train, gated.test)
    assert "stale: " in gated.fails().text


def test_small_steps_that_each_pass_fail_once_they_add_up_to_the_margin(gated):
    areas = [auc(gated, logits) for logits in (GOOD, *STEPS)]
    assert all(0 < before - after < 0.025 for before, after in itertools.pairwise(areas))
    assert areas[0] - areas[-2] < 0.05 < areas[0] - areas[-1]
    for logits in STEPS[:-1]:
        gated.scorer(logits)
        gated.accept()
    assert golden_of(gated)["best"]["roc_auc"] == round(areas[0], 4)

    gated.scorer(STEPS[-1])
    line = f"roc_auc has drifted to {areas[-1]:.4f} from its best accepted value, {areas[0]:.4f}"
    goldens, failed = gated.project.goldens(), gated.fails()
    assert line in failed.text
    assert (gated.run("--bench-update").ret, gated.project.goldens()) == (1, goldens)
    gated.settings('checks = ["roc_auc"]\nfail_on_drift = false')
    assert line in gated.passes().text

    gated.settings('checks = ["roc_auc"]')
    command = next(line for line in failed.outlines if line.startswith("  pytest "))
    assert gated.project.run(*shlex.split(command)[1:]).ret == 0
    assert "best" not in golden_of(gated)


def test_the_best_value_moves_with_the_test_rows_until_it_is_reset(gated):
    gated.scorer(STEPS[0])
    gated.accept()
    lost = auc(gated, GOOD) - auc(gated, STEPS[0])
    gated.tables(gated.train, churn(3000, 5))
    gated.accept()
    assert golden_of(gated)["best"]["roc_auc"] == pytest.approx(auc(gated, STEPS[0]) + lost, abs=2e-4)
    gated.scorer(STEPS[1])
    gated.accept("--bench-reset-best")
    assert "best" not in golden_of(gated)


@pytest.mark.parametrize("word", ["--bench-reset-best", "--bench-accept-loss"])
def test_those_words_go_only_with_an_update(gated, word):
    assert gated.run(word).ret == 4
