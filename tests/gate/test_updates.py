"""The gate remembers how good a model was, through retraining and through many small updates."""

import itertools

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from support import mentions
from support.gate import Scorer, noisy, true_log_odds
from support.team import churn

WEIGHTS = (0, 0.6, 0.9, 1.1, 1.3)


def auc(gate, weight):
    return roc_auc_score(gate.test.churned, noisy(weight).log_odds(gate.test))


@pytest.fixture
def gated(gate):
    gate.tables(gate.train, churn(3000, 2))
    gate.settings(checks=["roc_auc"])
    gate.accept(noisy(0))
    return gate


def test_new_training_rows_leave_the_test_rows_comparable(gated):
    gated.tables(pd.concat([gated.train, churn(1, 3)]), gated.test)
    gated.passes(noisy(0))
    verdict = gated.fails(noisy(9))
    (check,) = verdict.checks
    assert check.verdict == "worse"
    assert (check.old, check.new) == pytest.approx((auc(gated, 0), auc(gated, 9)), abs=1e-5)
    assert "training data changed" in verdict.explanation
    assert "accepted as worse" in gated.accept(noisy(9), accept_loss=True).notes[0]


def test_on_new_test_rows_an_update_refuses_a_changed_model(gated):
    before = auc(gated, 0)
    gated.tables(gated.train, churn(500, 4))
    change = f"from {before:.4f} to {auc(gated, 1.3):.4f}"
    verdict = gated.fails(noisy(1.3))
    assert verdict.soundness == "stale"
    assert mentions(verdict.explanation, change, "3,000 rows then", "500 now")
    assert "record the old model" in gated.fails(noisy(1.3), update=True).explanation
    assert change in gated.accept(noisy(1.3), accept_loss=True).notes[0]


def test_code_that_reads_a_file_is_not_taken_for_the_old_model_once_it_has_fallen(gate, tmp_path):
    weight = tmp_path / "weight.txt"
    model = Scorer(lambda rows: true_log_odds(rows) + float(weight.read_text()) * rows.noise)
    weight.write_text("0")
    gate.accept(model)
    gate.tables(gate.train, churn(500, 4))
    weight.write_text("3")
    assert "weights changed" not in gate.fails(model, update=True).explanation
    weight.write_text("0")
    gate.accept(model)


def test_a_changed_test_label_is_no_retraining(gated):
    gated.test.loc[0, "churned"] ^= 1
    gated.tables(gated.train, gated.test)
    assert gated.fails(noisy(0)).soundness == "stale"


def test_small_steps_that_each_pass_fail_once_they_add_up_to_the_margin(gated):
    areas = [auc(gated, weight) for weight in WEIGHTS]
    assert all(0 < before - after < 0.025 for before, after in itertools.pairwise(areas))
    assert areas[0] - areas[-2] < 0.05 < areas[0] - areas[-1]
    for weight in WEIGHTS[1:-1]:
        gated.accept(noisy(weight))
    assert gated.golden.best == {"roc_auc": round(areas[0], 4)}

    last = noisy(WEIGHTS[-1])
    for update in (False, True):
        explanation = gated.fails(last, update=update).explanation
        assert mentions(explanation, "drifted", f"{areas[-1]:.4f}", f"{areas[0]:.4f}")
    gated.settings(checks=["roc_auc"], fail_on_drift=False)
    assert "drifted" in gated.passes(last).notes[0]
    gated.settings(checks=["roc_auc"])
    gated.accept(last, accept_loss=True)
    assert gated.golden.best == {}


def test_the_best_value_moves_with_the_test_rows_until_it_is_reset(gated):
    gated.accept(noisy(0.6))
    lost = auc(gated, 0) - auc(gated, 0.6)
    gated.tables(gated.train, churn(3000, 5))
    gated.accept(noisy(0.6))
    assert gated.golden.best["roc_auc"] == pytest.approx(auc(gated, 0.6) + lost, abs=2e-4)
    gated.accept(noisy(0.9), reset_best=True)
    assert gated.golden.best == {}
