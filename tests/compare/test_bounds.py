"""The gate's promises, on simulated builds. perf/gate.py makes the same checks on far more of them."""

import numpy as np
import pytest

from support.builds import World, passes, severity_for, until_sure, verdict_of
from tabgate.compare.checks import make_checks
from tabgate.compare.decision import rows_for_retraining
from tabgate.core.settings import GateSettings

RARE = (0.97, 0.03)


@pytest.fixture(autouse=True)
def small_population(monkeypatch):
    monkeypatch.setattr("support.builds.POPULATION", 60_000)


@pytest.mark.parametrize(
    ("name", "world"),
    [
        ("roc_auc", World(correlation=0.9)),
        ("roc_auc", World(RARE, 0.999, "ruined in the rare class")),
        ("accuracy", World(correlation=1.0, harm="ruined", answers_only=True)),
        ("balanced_accuracy", World((0.6, 0.35, 0.05), 0.0)),
        ("clipped_log_loss", World(correlation=0.999, harm="ruined")),
        ("ece", World(harm="overconfident")),
        ("rmse", World((), 0.999, "ruined")),
        ("rmse", World((), 0.0, errors="Student's t(3)")),
    ],
    ids=lambda each: each if isinstance(each, str) else each.harm,
)
def test_a_build_that_lost_the_margin_seldom_passes_however_few_the_rows(name, world):
    random, severity = np.random.default_rng(0), severity_for(world, name)
    for rows in (30, 150, 1000):
        assert sum(passes(world, name, rows, severity, random) for _ in range(120)) <= 6, rows


@pytest.mark.parametrize("world", [World(), World((0.8, 0.2)), World(())], ids=["even", "a fifth", "regression"])
def test_an_equally_good_build_passes_on_a_thousand_rows(world):
    random = np.random.default_rng(0)
    assert sum(verdict_of(*world.builds(random, 1000)).verdict == "passed" for _ in range(60)) >= 57


def test_the_build_of_which_52_cases_in_60_once_passed_passes_none():
    world, random = World(auc=0.845, correlation=0.7), np.random.default_rng(0)
    severity = severity_for(world, "roc_auc", (0.845 - 0.742) / 0.05)
    verdicts = {verdict_of(*world.builds(random, rows, severity)).verdict for rows in range(30, 210, 3)}
    assert verdicts == {"worse", "cannot tell"}


def test_the_rows_that_a_golden_is_said_to_need_are_enough_and_not_far_too_many():
    world, random = World((0.9, 0.1)), np.random.default_rng(0)
    golden, _ = world.builds(random, 400)
    rows = max(rows_for_retraining(check, golden.sample) or 0 for check in make_checks(golden, GateSettings()))

    def share_that_passes(size):
        return np.mean([verdict_of(*world.builds(random, size)).verdict == "passed" for _ in range(40)])

    assert share_that_passes(rows) >= 0.95
    assert share_that_passes(rows // 3) < 0.6


def test_looking_early_keeps_the_bound_and_saves_rows():
    world, random = World(), np.random.default_rng(0)
    at_the_margin, limits = severity_for(world, "roc_auc"), GateSettings(checks=["roc_auc"])
    verdicts = [until_sure(*world.builds(random, 4000, at_the_margin), limits)[0].verdict for _ in range(120)]
    assert verdicts.count("passed") <= 6
    verdict, part = until_sure(*world.builds(random, 10_000))
    assert (verdict.verdict, part.n_test < 5000) == ("passed", True)
