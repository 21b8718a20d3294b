import numpy as np
import pytest

from support.results import judged, make_result, scores_with, verdict_on
from tabgate.compare.pooled_over_cases import PooledCheck, with_pooled_loss
from tabgate.core.settings import GateSettings


def pooled(pairs, shards=1, **limits):
    pools, verdicts = PooledCheck(), []
    for old, new in pairs:
        verdicts.append(verdict := verdict_on(new, old, new.main_metric, margin=0.2, cases=len(pairs)))
        record, arrays = with_pooled_loss(judged(new), verdict.losses[0])
        pools.add(record, new.arrays() | arrays)
    return pools.judge(GateSettings(**limits), shards), verdicts


def churned(number, loss=0.0, table=None):
    old = scores_with(1, number)
    new = 0.9 * scores_with(0, number) + 0.436 * scores_with((1 - loss) / 0.436, 1000 + number)
    return [make_result(each, provenance={"data": str(number if table is None else table)}) for each in (old, new)]


def test_a_small_loss_everywhere_fails_though_every_case_passes():
    (found,), verdicts = pooled([churned(number, loss=0.06) for number in range(30)])
    assert {verdict.verdict for verdict in verdicts} == {"passed"}
    assert (found.outcome.verdict, found.fails) == ("worse", True)
    assert found.outcome.drop == pytest.approx(np.mean([verdict.checks[0].drop for verdict in verdicts]))
    assert found.outcome.drop < 0.02
    assert "over 30 cases on 30 tables" in found.finding


@pytest.mark.parametrize("loss", [0, -0.1])
def test_noise_and_gains_pass(loss):
    assert pooled([churned(number, loss) for number in range(30)])[0][0].outcome.verdict == "passed"


def test_what_two_cases_cannot_tell_fails_only_under_a_margin_that_the_user_set():
    pairs = [churned(number) for number in range(2)]
    for settings, fails in [({}, False), ({"pooled_margin": 0.01}, True)]:
        (found,), _ = pooled(pairs, **settings)
        assert (found.outcome.verdict, found.fails) == ("cannot tell", fails)
    assert not pooled(pairs, shards=2, pooled_margin=0.01)[0][0].fails


def test_cases_that_share_their_rows_are_no_new_evidence():
    (shared,), (single, *_) = pooled([churned(1, table=0)] * 16)
    (apart,), _ = pooled([churned(1, table=table) for table in range(16)])
    own = single.checks[0]
    assert (shared.outcome.low, shared.outcome.high) == pytest.approx((own.low, own.high), rel=0.02)
    assert apart.outcome.high - own.drop < (own.high - own.drop) / 4


def test_a_certain_loss_under_the_pooled_margin_passes():
    pairs = [
        [make_result(scores_with(skill, seed), provenance={"data": str(seed)}) for skill in (1, 0.985)]
        for seed in range(30)
    ]
    (found,), _ = pooled(pairs)
    assert (found.outcome.verdict, found.outcome.low > 0) == ("passed", True)


def test_errors_are_pooled_as_shares_whatever_their_units():
    def pair(scale, times):
        target = scale * np.arange(400.0)
        return [make_result(target + each * scale * scores_with(0), target) for each in (1, times)]

    assert pooled([pair(1e6, 1.1), pair(1e-3, 0.9)])[0][0].outcome.drop == pytest.approx(0, abs=1e-9)


def test_each_model_has_a_check_of_its_own():
    pairs = [
        (make_result(scores_with(1)), make_result(scores_with(skill), model=model))
        for model, skill in [("logreg", 1), ("naive_argmax", 0.5)]
    ]
    verdicts = {found.model: found.outcome.verdict for found in pooled(pairs * 2)[0]}
    assert verdicts == {"logreg": "passed", "naive_argmax": "worse"}
