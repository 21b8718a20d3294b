"""Absolute limits, which need no golden."""

import time

import pytest

from support.gate import Scorer, true_log_odds

API_CASE = {"shots": 0, "rows": 20}


@pytest.mark.parametrize(
    ("limit", "log_odds", "setting"),
    [
        ({"min": {"roc_auc": 0.8}}, lambda rows: rows.calls, "gate.min.roc_auc = 0.8"),
        ({"max": {"log_loss": 0.6}}, lambda rows: 10 * true_log_odds(rows), "gate.max.log_loss = 0.6"),
    ],
)
def test_a_limit_on_a_metric_names_its_setting(gate, limit, log_odds, setting):
    gate.settings(**limit)
    (message,) = gate.broken_limits(Scorer(log_odds))
    assert setting in message
    assert gate.broken_limits(Scorer()) == []


def test_a_slow_model_breaks_the_limit_on_time(gate):
    def slow(rows):
        time.sleep(0.1)
        return true_log_odds(rows)

    gate.settings(max_seconds_per_row=0.0001)
    (message,) = gate.broken_limits(Scorer(slow))
    assert "gate.max_seconds_per_row" in message
    gate.settings(max_seconds_per_row=1)
    assert gate.broken_limits(Scorer(slow)) == []


def test_a_limit_on_cost_needs_a_price(gate, api):
    gate.settings(max_cost_per_row=0.001)
    assert "cannot be checked" in gate.broken_limits(api.spec(), **API_CASE)[0]
    assert gate.broken_limits(api.spec("price_in=1,price_out=1"), shots=2, rows=20) == []


def test_a_limit_on_cost_holds_for_cached_replies_too(gate, api):
    gate.settings(max_cost_per_row=0.001)
    for _ in range(2):
        assert "$0.01" in gate.broken_limits(api.spec("price_in=100,price_out=0"), **API_CASE)[0]
    assert len(api.requests) == 20
