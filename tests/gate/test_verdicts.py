import numpy as np
import pandas as pd
import pytest

from support.results import LABELS, make_result, scores_with, verdict_on
from tabgate.core.settings import Thresholds
from tabgate.errors import UsageError

GOOD = scores_with(1.5)
PEOPLE = pd.DataFrame({"sex": np.where(np.arange(400) < 60, "F", "M"), "age": np.arange(400.0)})


def verdict(new, old=None, *check, **rules):
    return verdict_on(new, old or make_result(GOOD), *check, **rules)


def outcome(verdict):
    return verdict.name, verdict.fails


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "f1", "brier", "log_loss"])
def test_a_real_drop_fails_and_a_gain_does_not(metric):
    assert outcome(verdict(make_result(GOOD), metric=metric)) == ("ok", False)
    assert outcome(verdict(make_result(scores_with(1.1)), metric=metric)) == ("regressed", True)
    assert outcome(verdict(make_result(scores_with(1.9)), metric=metric)) == ("improved", False)


def test_numeric_jitter_passes():
    assert outcome(verdict(make_result(GOOD + 0.06 * scores_with(0, seed=1)))) == ("ok", False)


def test_a_failure_explains_itself_in_about_ten_lines():
    spoilt = scores_with(0.5)
    spoilt[np.argmax(GOOD * LABELS)] = -9
    changed = {"weights": "other", "prompts": "p", "engine": "e", "provider": "x", "torch": "3"}
    old, new = make_result(GOOD), make_result(spoilt, provenance=changed)
    found = verdict(new, old, accept="pytest it --bench-update")
    lines, drop = found.explanation.splitlines(), found.comparison.drop
    assert len(lines) <= 10
    assert lines[0] == f"regressed: roc_auc went from {old.roc_auc:.4f} to {new.roc_auc:.4f} on 400 rows"
    assert lines[1] == "  worse by {:.4f} (95% interval {:.4f} to {:.4f})".format(
        old.roc_auc - new.roc_auc, *drop.interval
    )
    assert lines[3] == "  weights changed: w -> other"
    assert all(name in found.explanation for name in changed)
    assert lines[-3].startswith(f"    row {np.argmax(GOOD * LABELS)} (class 1) 1 -> 0;")
    assert lines[-1] == "  pytest it --bench-update"


def test_a_loss_must_be_over_the_floor_and_significant():
    slightly = verdict(make_result(scores_with(1.47)))
    assert (slightly.name, slightly.comparison.p_value < 1e-4) == ("ok", True)
    assert verdict(make_result(scores_with(1.47)), own={"floor": 0.001}).name == "regressed"
    churned = verdict(make_result(scores_with(1.35, seed=3)))
    assert (churned.name, churned.fails, churned.comparison.drop.size > 0.01) == ("inconclusive", False, True)
    assert f"4 times in 5 is {churned.comparison.drop.detectable(0.025):.4f}" in churned.notes[0]


def test_the_level_shrinks_with_the_number_of_checks():
    new = make_result(GOOD + 0.5 * scores_with(0, seed=4))
    p_value = verdict(new).comparison.p_value
    assert 1e-5 < p_value < 0.02
    most = int(0.025 / p_value)
    assert [verdict(new, family=family).name for family in (most, most + 1)] == ["regressed", "inconclusive"]


def test_a_fixed_tolerance_needs_no_significance_and_ignores_the_floor():
    churned, worse = make_result(scores_with(1.35, seed=3)), make_result(scores_with(1.1))
    assert outcome(verdict(churned, own={"tolerance": 0.01})) == ("regressed", True)
    assert outcome(verdict(churned, limits=Thresholds(tolerance=0))) == ("regressed", True)
    assert outcome(verdict(worse, own={"tolerance": 0.2})) == ("ok", False)
    assert outcome(verdict(make_result(GOOD), own={"tolerance": 0})) == ("ok", False)
    with pytest.raises(UsageError, match="tolerance"):
        verdict(worse, own={"tolerance": float("nan")})


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_an_error_is_judged_as_a_share_in_any_unit(scale):
    target, noise = scale * (1e4 + np.arange(400.0)), scale * scores_with(0)
    old, same, worse, better = (make_result(target + times * noise, target) for times in (1, 1.005, 1.1, 0.9))
    assert [verdict(new, old).name for new in (old, same, worse, better)] == ["ok", "ok", "regressed", "improved"]
    assert verdict(make_result(target * 0, target), old).name == "invalid"


def test_overconfidence_passes_on_auc_and_fails_on_calibration():
    calibrated, overconfident = make_result(1.5 * GOOD), make_result(6 * GOOD)
    assert verdict(overconfident, calibrated).name == "ok"
    assert [verdict(overconfident, calibrated, name).name for name in ("ece", "brier", "log_loss")] == ["regressed"] * 3


def test_a_model_that_lost_its_robustness_fails_on_delta():
    def shifted(intact):
        return make_result(scores_with(1), extras={"intact_score": intact, "intact_prediction": (intact > 0) * 1.0})

    old, new = shifted(scores_with(1.1)), shifted(scores_with(2))
    assert verdict(new, old).name == "ok"
    assert {verdict(new, old, name).name for name in ("delta", "delta_roc_auc", "degradation")} == {"regressed"}
    assert verdict(new, make_result(scores_with(1)), "delta").name == "stale"


@pytest.mark.parametrize("where", [{"sex": "f"}, {"age": range(60)}, "age < 60", {"sex": ["F", "X"], "age": range(99)}])
def test_a_loss_in_a_subgroup_shows_when_that_subgroup_is_checked(where):
    new = make_result(np.where(PEOPLE.sex == "F", scores_with(0.5), scores_with(1.7)), features=PEOPLE)
    assert not verdict(new).fails
    found = verdict(new, None, "roc_auc", where)
    assert outcome(found) == ("regressed", True)
    assert "on 60 rows" in found.explanation


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"sx": "F"}, "Did you mean sex"),
        ({"sex": "W"}, "no test row where sex=W"),
        ("age <", "cannot read where="),
        ("age", "not a condition"),
    ],
)
def test_a_subgroup_that_is_not_there_is_never_a_pass(where, message):
    with pytest.raises(UsageError, match=message):
        verdict(make_result(GOOD, features=PEOPLE), None, "roc_auc", where)


def test_a_subgroup_with_one_class_or_unreadable_replies_is_invalid():
    assert verdict(make_result(GOOD, features=PEOPLE), None, "roc_auc", {"age": [0, 2]}).name == "invalid"
    holed = make_result(np.where(np.arange(400) < 6, np.nan, GOOD), features=PEOPLE)
    assert [verdict_on(holed, holed, "roc_auc", where).name for where in (None, {"sex": "F"})] == ["ok", "invalid"]


def test_a_drop_that_few_rows_cannot_confirm_is_inconclusive_unless_it_is_ruinous():
    labels = LABELS[:8]
    old, new = (make_result(np.array([-3, 1, -2, 2, -1, 3, 0.5, last]), labels) for last in (4, -4))
    assert old.roc_auc - new.roc_auc > 0.1
    assert outcome(verdict(new, old)) == ("inconclusive", False)
    assert outcome(verdict(new, old, strict=True)) == ("inconclusive", True)


def test_a_case_with_no_golden_fails_only_under_strict():
    assert outcome(verdict_on(make_result(GOOD), None)) == ("new", False)
    assert outcome(verdict_on(make_result(GOOD), None, strict=True)) == ("new", True)


@pytest.mark.parametrize("key", ["data", "test_rows"])
def test_other_rows_are_stale(key):
    assert outcome(verdict(make_result(GOOD, provenance={key: "other"}))) == ("stale", True)


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (make_result(np.where(np.arange(400) < 120, np.nan, GOOD)), "30.0% of the replies cannot be read"),
        (make_result(GOOD, extras={"label_mass": np.full(400, 0.01)}), "label mass is 1.0%"),
        (make_result(GOOD, labels=LABELS * 0), "roc_auc is not defined"),
        (make_result(np.zeros(400)), "every row has the same score"),
    ],
)
def test_an_invalid_result_fails_even_in_an_update(result, reason, update):
    found = verdict(result, update=update)
    assert outcome(found) == ("invalid", True)
    assert reason in found.explanation


def test_a_metric_that_the_task_lacks_is_a_usage_error():
    with pytest.raises(UsageError, match="has no rmse, since its task is binary"):
        verdict(make_result(GOOD), metric="rmse")


def test_an_update_on_other_rows_stores_no_constant_either():
    assert verdict(make_result(np.zeros(400), provenance={"data": "other"}), update=True).name == "invalid"


@pytest.mark.parametrize("where", ["smoker == True", "sex == 0", {"smoker": True}, {"sex": {0}}])
def test_categories_are_matched_as_people_write_them(where):
    people = pd.DataFrame({"smoker": ["true"] * 60 + ["false"] * 340, "sex": ["0"] * 60 + ["1"] * 340})
    assert verdict(make_result(GOOD, features=people), None, "roc_auc", where).check.members.sum() == 60
