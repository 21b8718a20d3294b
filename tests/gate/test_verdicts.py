from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support.results import LABELS, make_result, scores_with, verdict_on
from tabgate.core.settings import GateSettings
from tabgate.errors import UsageError
from tabgate.gate.failure_messages import UpdateCommands
from tabgate.models.predictions import Predictions

GOOD = scores_with(1.5)
PEOPLE = pd.DataFrame({"sex": np.where(np.arange(400) < 60, "F", "M"), "age": np.arange(400.0)})
RETRAINED = {"weights": "retrained"}


def verdict(new, old=None, *check, **rules):
    return verdict_on(new, old or make_result(GOOD), *check, **rules)


def outcome(verdict):
    return verdict.verdict, verdict.soundness, verdict.fails


PASSED, WORSE, CANNOT_TELL = ("passed", "sound", False), ("worse", "sound", True), ("cannot tell", "sound", True)


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "balanced_accuracy", "f1", "brier", "clipped_log_loss"])
def test_a_real_loss_is_worse_and_a_gain_passes(metric):
    assert outcome(verdict(make_result(GOOD), metric=metric)) == PASSED
    assert outcome(verdict(make_result(scores_with(0.9)), metric=metric)) == WORSE
    assert outcome(verdict(make_result(scores_with(2.1)), metric=metric)) == PASSED


def test_a_loss_that_is_shown_to_be_under_the_margin_passes_with_a_note():
    slightly = make_result(scores_with(1.4))
    found = verdict(slightly, metric="roc_auc")
    assert (outcome(found), found.checks[0].low > 0) == (PASSED, True)
    assert "roc_auc went from" in found.notes[0]
    assert outcome(verdict(slightly, metric="roc_auc", margin=0.01)) == WORSE
    for margin in (0.01, {"ROC_AUC": 0.01}):
        assert outcome(verdict(slightly, metric="roc_auc", limits=GateSettings(margin=margin))) == WORSE
    assert outcome(verdict(slightly, metric="roc_auc", limits=GateSettings(margin={"f1": 0.01}))) == PASSED


@pytest.mark.parametrize("margin", [float("nan"), -0.1, "wide"])
def test_a_margin_that_is_no_loss_is_refused(margin):
    with pytest.raises(UsageError, match="margin"):
        verdict(make_result(GOOD), margin=margin)


def test_what_cannot_be_told_fails_and_says_what_would_settle_it():
    unrelated = scores_with(1.5, seed=3)
    found = verdict(make_result(unrelated), metric="roc_auc")
    (check,) = found.checks
    assert outcome(found) == CANNOT_TELL
    assert f"about {check.rows_needed:,} test rows" in found.explanation
    margin = float(found.explanation.split("a margin of ")[1].split()[0])
    assert outcome(verdict(make_result(unrelated), metric="roc_auc", margin=margin)) == PASSED

    times = -(-check.rows_needed // 400)
    old, new = (make_result(np.tile(scores, times), np.tile(LABELS, times)) for scores in (GOOD, unrelated))
    assert verdict(new, old, "roc_auc").verdict != "cannot tell"


def test_more_checks_make_it_harder_to_be_called_worse_and_no_easier_to_pass():
    new = make_result(GOOD + 0.9 * scores_with(0, seed=4))
    p_value = verdict(new, metric="roc_auc").checks[0].p_value
    most = int(0.025 / p_value)
    assert 1 < most < 1e6
    verdicts = [verdict(new, metric="roc_auc", cases=cases).verdict for cases in (most, most + 1, 10**9)]
    assert verdicts == ["worse", "cannot tell", "cannot tell"]


def test_a_failure_explains_itself_in_about_ten_lines():
    spoilt = scores_with(0.5)
    spoilt[np.argmax(GOOD * LABELS)] = -9
    changed = {"weights": "other", "prompts": "p", "engine": "e", "provider": "x", "torch": "3"}
    old, new = make_result(GOOD), make_result(spoilt, provenance=changed)
    found = verdict(new, old, "roc_auc", commands=UpdateCommands(lambda spec: "pytest it --bench-update"))
    lines, (check,) = found.explanation.splitlines(), found.checks
    assert len(lines) <= 10
    assert lines[0] == f"worse: roc_auc went from {old.roc_auc:.4f} to {new.roc_auc:.4f} on 400 rows"
    assert f"{old.roc_auc - new.roc_auc:.4f} (95% interval {check.low:.4f} to {check.high:.4f})" in lines[1]
    assert lines[2] == "  weights changed: w -> other"
    assert all(name in found.explanation for name in changed)
    assert lines[-3].startswith(f"    row {np.argmax(GOOD * LABELS)} (class 1) 1 -> 0;")
    assert lines[-1] == "  pytest it --bench-update --bench-accept-loss"


def on_rows(rows, scores, provenance=None):
    return make_result(scores[:rows], LABELS[:rows], provenance=provenance)


@pytest.mark.parametrize("rows", [4, 30, 400])
@pytest.mark.parametrize("scores", [GOOD, np.sign(GOOD), np.ones(400)], ids=["scores", "decisions", "a constant"])
def test_the_same_model_passes_on_any_rows_even_with_no_margin(rows, scores):
    old, new = on_rows(rows, scores), on_rows(rows, scores + 1e-5 * scores_with(0, 1), {"torch": "another"})
    assert outcome(verdict(new, old, margin=0)) == PASSED


def test_weights_in_16_bits_may_jitter_more():
    def jittered(dtype):
        old, new = (on_rows(30, each, {"dtype": dtype}) for each in (GOOD, GOOD + 0.03 * scores_with(0, 1)))
        return outcome(verdict(new, old))

    assert (jittered("bfloat16"), jittered("float32")) == (PASSED, CANNOT_TELL)


def test_a_fit_may_enlarge_rounding_and_a_release_may_respell_a_baselines_parameters():
    def refitted(old, new):
        moved = GOOD + 0.01 * scores_with(0, 1)
        return outcome(
            verdict(on_rows(12, moved, {"parameters": "a"} | new), on_rows(12, GOOD, {"parameters": "a"} | old))
        )

    assert refitted({}, {}) == refitted({"tabgate": "0.1.0"}, {"parameters": "b"}) == PASSED
    assert refitted({}, {"parameters": "b"}) == refitted(*[{"training": "as given"}] * 2) == CANNOT_TELL
    assert refitted({"tabgate": "0.1.0", "code": "c"}, {"parameters": "b", "code": "c"}) == CANNOT_TELL


@pytest.mark.parametrize(("spread", "expected"), [(0.04, PASSED), (0.0004, CANNOT_TELL)])
def test_close_scores_may_be_rounded_as_any_others_while_that_leaves_their_order(spread, expected):
    scores = spread * GOOD / GOOD.std()
    rounded = scores + 1e-4 * np.sign(scores_with(0, 1))
    assert outcome(verdict(on_rows(30, rounded, RETRAINED), on_rows(30, scores))) == expected


def test_rounding_passes_under_another_fingerprint_though_it_flips_a_tie():
    scores = np.where(np.arange(400) == 3, 1e-7, GOOD)
    assert outcome(verdict(on_rows(30, scores - 1e-6, RETRAINED), on_rows(30, scores))) == PASSED


@pytest.mark.parametrize(
    ("rows", "scores", "provenance"),
    [(8, GOOD, RETRAINED), (30, np.sign(GOOD), RETRAINED), (30, np.sign(GOOD), {"endpoint": "a service"})],
    ids=["a handful of scores", "decisions", "a service's decisions"],
)
def test_identical_rows_do_not_prove_that_another_model_is_the_same(rows, scores, provenance):
    old = on_rows(rows, scores, provenance if "endpoint" in provenance else None)
    assert outcome(verdict(on_rows(rows, scores, provenance), old)) == CANNOT_TELL


def test_small_scores_are_not_the_same_for_being_close():
    old, new = make_result(1e-6 * GOOD), make_result(1e-6 * scores_with(0), provenance=RETRAINED)
    assert outcome(verdict(new, old)) == WORSE


def deciding(scores, labels, threshold):
    result = make_result(scores, labels)
    return replace(result, predictions=Predictions((scores > threshold) * 1.0, scores))


@pytest.mark.parametrize("positives", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("threshold", [-np.inf, np.inf], ids=["yes to all", "no to all"])
def test_the_same_scores_with_one_answer_for_everyone_fail_by_default(positives, threshold):
    labels = (np.random.RandomState(0).random_sample(2000) < positives).astype(int)
    scores = 1.8 * scores_with(1.8, 1, labels) + np.log(positives / (1 - positives))
    assert outcome(verdict(deciding(scores, labels, threshold), deciding(scores, labels, 0))) == WORSE


@pytest.mark.parametrize(("positives", "skill"), [(0.5, 1.5), (0.05, 1.5), (0.5, 3.3)])
def test_ruined_probabilities_fail_by_default(positives, skill):
    labels = (np.random.RandomState(0).random_sample(3000) < positives).astype(int)
    scores = skill * scores_with(skill, 1, labels) + np.log(positives / (1 - positives))
    found = verdict(make_result(10 * scores, labels), make_result(scores, labels))
    assert {check.check: check.verdict for check in found.checks if check.fails} == {"clipped_log_loss": "worse"}


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_an_error_is_judged_as_a_share_in_any_unit(scale):
    labels = np.tile(LABELS, 5)
    target, noise = scale * (1e4 + np.arange(2000.0)), scale * scores_with(0, labels=labels)
    old, close, worse, better = (make_result(target + times * noise, target) for times in (1, 1.02, 1.12, 0.9))
    assert [outcome(verdict(new, old)) for new in (old, close, worse, better)] == [PASSED, PASSED, WORSE, PASSED]
    assert verdict(make_result(target * 0, target), old).fails


def test_a_model_that_lost_its_robustness_fails_on_delta():
    def shifted(intact):
        return make_result(scores_with(1), extras={"intact_score": intact, "intact_prediction": (intact > 0) * 1.0})

    old, new = shifted(scores_with(1.1)), shifted(scores_with(2))
    assert outcome(verdict(new, old, "roc_auc")) == PASSED
    assert {verdict(new, old, name).verdict for name in ("delta", "delta_roc_auc", "degradation")} == {"worse"}
    assert verdict(new, make_result(scores_with(1)), "delta").soundness == "stale"


def test_a_score_that_is_only_a_bound_cannot_hide_a_loss():
    # Each of these positive rows may have any probability under its bound.
    bounded = (LABELS == 1) & (GOOD < 0.3) & (GOOD > -0.5)
    scores = GOOD + 0.01 * scores_with(0, 1)
    exact = make_result(scores)
    censored = make_result(scores, extras={"censored_labels": np.column_stack([bounded & False, bounded])})
    assert [verdict(new, metric="roc_auc").verdict for new in (exact, censored)] == ["passed", "cannot tell"]
    assert censored.roc_auc == exact.roc_auc
    assert censored.metrics["roc_auc"].low < make_result(np.where(bounded, -99, scores)).roc_auc


@pytest.mark.parametrize("where", [{"sex": "f"}, {"age": range(60)}, "age < 60", {"sex": ["F", "X"], "age": range(99)}])
def test_a_loss_in_a_subgroup_shows_when_that_subgroup_is_checked(where):
    new = make_result(np.where(PEOPLE.sex == "F", scores_with(0.5), scores_with(1.8)), features=PEOPLE)
    assert not verdict(new, metric="roc_auc").fails
    found = verdict(new, None, "roc_auc", where)
    assert outcome(found) == WORSE
    assert "on 60 rows" in found.explanation


def with_regions(scores, labels, west):
    regions = np.where(np.arange(len(labels)) < west, "west", "east")
    result = make_result(scores, labels, features=pd.DataFrame({"region": regions}))
    return replace(result, findings={"subgroups": ["region"]}, exhibits={"group region": regions})


@pytest.mark.parametrize(
    ("west", "noise", "expected"), [(60, 0.2, PASSED), (60, -9, WORSE), (2000, 0.2, PASSED), (2000, 0.75, WORSE)]
)
def test_a_declared_subgroup_blocks_unless_it_is_too_small_to_judge(west, noise, expected):
    labels = np.tile(LABELS, 50)
    good, other = scores_with(1.5, 0, labels), scores_with(0, 1, labels)
    changed = -good if noise < 0 else good + noise * other
    old, new = (with_regions(each, labels, west) for each in (good, np.where(np.arange(20_000) < west, changed, good)))
    found = verdict(new, old)
    assert outcome(found) == expected
    if (west, expected) == (60, PASSED):
        assert {check.check.split()[-1] for check in found.checks if not check.required} == {"region=west"}
        assert outcome(verdict(new, old, None, {"region": "west"})) == CANNOT_TELL


def test_noise_does_not_make_a_subgroup_too_small():
    labels = np.tile(LABELS, 50)
    good = scores_with(1.5, 0, labels)
    unrelated = np.where(np.arange(20_000) < 1000, scores_with(1.38, 5, labels), good)
    found = verdict(with_regions(unrelated, labels, 1000), with_regions(good, labels, 1000))
    assert (outcome(found), all(check.required for check in found.checks)) == (CANNOT_TELL, True)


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
    assert verdict(make_result(GOOD, features=PEOPLE), None, "roc_auc", {"age": [0, 2]}).soundness == "invalid"
    holed = make_result(np.where(np.arange(400) < 6, np.nan, GOOD), features=PEOPLE)
    found = [verdict_on(holed, holed, "roc_auc", where).soundness for where in (None, {"sex": "F"})]
    assert found == ["sound", "invalid"]


def test_a_case_with_no_golden_fails_only_if_its_model_is_gated():
    assert outcome(verdict_on(make_result(GOOD), None, gated=False)) == ("measured", "sound", False)
    assert outcome(verdict_on(make_result(GOOD), None)) == ("cannot tell", "no golden", True)


@pytest.mark.parametrize("key", ["data", "test_rows"])
def test_other_rows_are_stale(key):
    assert outcome(verdict(make_result(GOOD, provenance={key: "other"}))) == ("cannot tell", "stale", True)


@pytest.mark.parametrize("rules", [{}, {"gated": False}, {"update": True, "accept_loss": True}])
@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (make_result(np.where(np.arange(400) < 120, np.nan, GOOD)), "30.0% of the replies cannot be read"),
        (make_result(GOOD, extras={"label_mass": np.full(400, 0.01)}), "label mass is 1.0%"),
        (make_result(GOOD, labels=LABELS * 0), "roc_auc is not defined"),
    ],
)
def test_an_invalid_result_fails_even_where_losses_are_accepted(result, reason, rules):
    found = verdict(result, **rules)
    assert (found.soundness, found.fails) == ("invalid", True)
    assert reason in found.explanation


@pytest.mark.parametrize(
    "new",
    [
        make_result(scores_with(0.9)),
        make_result(scores_with(1.5, seed=3)),
        make_result(np.zeros(400)),
        make_result(GOOD, provenance={"data": "other"} | RETRAINED),
    ],
    ids=["worse", "cannot tell", "a constant", "another model on other rows"],
)
def test_an_update_stores_what_does_not_pass_only_on_a_deliberate_word(new):
    refused, accepted = (verdict(new, update=True, accept_loss=word) for word in (False, True))
    assert (refused.fails, accepted.fails) == (True, False)
    assert "--bench-accept-loss" in refused.explanation
    assert accepted.notes[0].startswith("accepted ")


def test_a_metric_that_the_task_lacks_is_a_usage_error():
    with pytest.raises(UsageError, match="has no rmse, since its task is binary"):
        verdict(make_result(GOOD), metric="rmse")


@pytest.mark.parametrize("where", ["smoker == True", "sex == 0", {"smoker": True}, {"sex": {0}}])
def test_categories_are_matched_as_people_write_them(where):
    people = pd.DataFrame({"smoker": ["true"] * 60 + ["false"] * 340, "sex": ["0"] * 60 + ["1"] * 340})
    assert verdict(make_result(GOOD, features=people), None, "roc_auc", where).checks[0].rows == 60
