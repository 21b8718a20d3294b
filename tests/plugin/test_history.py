"""The gate remembers how good a model was, through retraining and through many small updates."""

import itertools
import json
import re
import shlex

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from support.team import GOOD, churn

STEPS = [f"{GOOD} + {weight} * X.noise" for weight in (0.55, 0.8, 0.9, 1.0)]


def auc(team, logits):
    return roc_auc_score(team.test.churned, eval(logits, {"X": team.test}))


def golden_of(team):
    (entry,) = json.loads((team.path / "golden/prod/few_shot/churn.json").read_text())["cases"].values()
    return entry


@pytest.fixture
def gated(team):
    team.scorer()
    team.accept()
    return team


def test_new_training_rows_leave_the_test_rows_comparable(gated):
    gated.tables(pd.concat([gated.train, churn(1, 3)]), gated.test)
    assert "the training data changed since the golden" in gated.passes().text
    gated.scorer(ruined := f"-({GOOD})")
    outcome = gated.fails()
    change = f"roc_auc went from {auc(gated, GOOD):.4f} to {auc(gated, ruined):.4f}"
    assert f"regressed: {change}" in outcome.text
    assert "training data changed: " in outcome.text
    assert re.search(f"loss: .*accepted as regressed: {change}", gated.accept().text)


def test_other_test_rows_are_stale_and_still_show_both_values(gated):
    before = auc(gated, GOOD)
    gated.tables(gated.train, churn(500, 4))
    gated.scorer(ruined := f"-({GOOD})")
    after = auc(gated, ruined)
    assert f"from {before:.4f} on the golden's 600 rows to {after:.4f} on these 500" in gated.fails().text
    assert f"| {before:.4f} | {after:.4f} |" in gated.summary
    assert f"accepted on other rows: roc_auc went from {before:.4f} to {after:.4f}" in gated.accept().text


def test_a_changed_test_label_is_no_retraining(gated):
    gated.test.loc[0, "churned"] ^= 1
    gated.tables(gated.train, gated.test)
    assert "stale: " in gated.fails().text


def test_small_accepted_losses_add_up_to_a_line(gated):
    areas = [auc(gated, logits) for logits in (GOOD, *STEPS)]
    assert all(0 < before - after < 0.01 for before, after in itertools.pairwise(areas))
    for logits, area in zip(STEPS, areas[1:], strict=True):
        gated.scorer(logits)
        line = f"roc_auc has drifted to {area:.4f} from its best accepted value, {areas[0]:.4f}"
        assert (line in gated.accept().text) == (areas[0] - area > 0.01)
    assert line in gated.passes().text
    assert golden_of(gated)["best"]["roc_auc"] == round(areas[0], 4)

    gated.scorer()
    assert "drifted" not in gated.accept().text
    assert "roc_auc" not in golden_of(gated).get("best", {})


def test_a_setting_makes_drift_fail_and_the_printed_command_accepts_it(gated):
    gated.settings("fail_on_drift = true")
    gated.scorer(STEPS[0])
    gated.accept()
    gated.scorer(STEPS[1])
    goldens = gated.project.goldens()
    assert gated.run("--bench-update").ret == 1
    assert gated.project.goldens() == goldens
    command = next(line for line in gated.fails().outlines if line.startswith("  pytest "))
    assert gated.project.run(*shlex.split(command)[1:]).ret == 0
    assert "best" not in golden_of(gated)
    assert "drifted" not in gated.passes().text


def test_the_best_is_reset_only_by_an_update(gated):
    assert gated.run("--bench-reset-best").ret == 4
