import numpy as np
import pytest
from tabgate.gate.pooled import Pools, with_verdicts

from support.results import judged, make_result, scores_with, verdict_on
from tabgate.core.settings import Thresholds


def pooled(pairs, shards=1, **check):
    pools, verdicts = Pools(), []
    for old, new in pairs:
        verdicts.append(verdict := verdict_on(new, old, family=len(pairs), **check))
        record, arrays = with_verdicts(judged(new, verdict=verdict.name), [verdict])
        pools.add(record, new.arrays() | arrays)
    return pools.judge(Thresholds(), shards), verdicts


def churned(number, loss=0.0, table=None):
    old = scores_with(1, number)
    new = 0.9 * scores_with(0, number) + 0.436 * scores_with((1 - loss) / 0.436, 1000 + number)
    return [make_result(each, provenance={"data": str(number if table is None else table)}) for each in (old, new)]


def test_a_small_loss_everywhere_fails_though_no_case_does():
    (found,), verdicts = pooled([churned(number, loss=0.04) for number in range(30)])
    assert not any(verdict.fails for verdict in verdicts)
    assert (found.verdict, found.fails) == ("regressed", True)
    assert found.drop.size == pytest.approx(np.mean([verdict.comparison.drop.size for verdict in verdicts]))
    assert "over 30 cases on 30 tables" in found.finding


@pytest.mark.parametrize(("loss", "name"), [(0, "ok"), (-0.1, "improved")])
def test_noise_and_gains_pass(loss, name):
    assert pooled([churned(number, loss) for number in range(30)])[0][0].verdict == name


def test_cases_that_share_their_rows_are_no_new_evidence():
    (shared,), (single, *_) = pooled([churned(1, table=0)] * 16)
    (apart,), _ = pooled([churned(1, table=table) for table in range(16)])
    assert shared.drop.standard_error == pytest.approx(single.comparison.drop.standard_error)
    assert apart.drop.standard_error == pytest.approx(shared.drop.standard_error / 4)


def test_a_certain_loss_under_the_pooled_floor_passes():
    (found,), _ = pooled(
        [(make_result(scores_with(1, seed)), make_result(scores_with(0.99, seed))) for seed in range(9)]
    )
    assert found.drop.p_value < 1e-6
    assert found.verdict == "ok"


def test_errors_are_pooled_as_shares_whatever_their_units():
    def pair(scale, times):
        target = scale * np.arange(400.0)
        return [make_result(target + each * scale * scores_with(0), target) for each in (1, times)]

    assert pooled([pair(1e6, 2), pair(1e-3, 0.5)])[0][0].drop.size == pytest.approx(0, abs=1e-9)


def test_each_model_has_a_test_of_its_own():
    pairs = [
        (make_result(scores_with(1)), make_result(scores_with(skill), model=model))
        for model, skill in [("logreg", 1), ("naive_argmax", 0.5)]
    ]
    assert [(found.model, found.verdict) for found in pooled(pairs * 2)[0]] == [
        ("logreg", "ok"),
        ("naive_argmax", "regressed"),
    ]


@pytest.mark.parametrize("check", [{"own": {"tolerance": 0.5}}, {"own": {"floor": 0.5}}, {"update": True}])
def test_a_loss_that_the_user_has_allowed_is_not_pooled(check):
    assert pooled([churned(number, loss=0.3) for number in range(3)], **check)[0] == []
