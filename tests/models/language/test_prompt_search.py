import numpy as np
import pytest
from scipy.special import ndtr

import tabgate
from support import make_case
from support.planted_prompts import FEATURE, planted, searched, table
from tabgate.errors import CannotRun
from tabgate.models.specs import resolve_model
from tabgate.running.axes import expand_grid
from tabgate.running.planning import plan_run
from tabgate.stats.metrics import ROC_AUC
from tabgate.stats.racing import race
from tabgate.stats.sample import Sample

pytestmark = pytest.mark.usefixtures("folder")

TEXT = {"categorical": "reading", "keep": "reading"}


def test_it_chooses_on_the_cases_own_shots_and_asks_only_the_winner_about_test_rows():
    result, engine, _ = searched(world=0, shots=128, test_rows=30)
    readings = result.features.reading
    test_rows = set(readings[result.rows])
    of_the_test = {wording for wording, row in engine.asked if row in test_rows}
    assert (len({wording for wording, _ in engine.asked}), len(of_the_test)) == (24, 1)
    assert all(row in test_rows for _, row in engine.asked[-30:])

    # Every labelled row that it saw is one of the 128 that a baseline gets, and none is both shown and scored.
    shown = {row for wording, _ in engine.asked for row in FEATURE.findall(wording)}
    scored = {row for _, row in engine.asked[:-30]}
    assert not shown & scored
    assert (len(shown | scored) <= 128, result.n_examples) == (True, 128)
    baseline = tabgate.evaluate(table(282), "naive_argmax", shots=128, rows=30, **TEXT)
    assert baseline.provenance["examples"] == result.provenance["examples"]
    assert len(engine.asked) <= 24 * 128 / 4
    assert "of 24 candidates" in result.provenance["choice"]


def test_it_tries_the_projects_templates_that_suit_and_a_search_of_ones_own_tries_what_it_names():
    tabgate.register_template("mine", "Mine. {{ table }} {{ row }}")
    tabgate.register_template("no_examples", "Other. {{ row }}")
    tabgate.register_template("other_table", "Other. {{ table }} {{ cells.income }}")
    _, engine, _ = searched(world=1, shots=64, test_rows=10)
    assert {wording[:5] for wording, _ in engine.asked} == {"You l", "Mine."}

    tabgate.register_search("wordings", templates=["mine", "no_examples"], serializers="csv", examples=0)
    result, engine, behind = searched(world=2, shots=400, spread=0.15, test_rows=10, method="wordings")
    assert (len({wording for wording, _ in engine.asked}), behind) == (2, 0)
    assert result.n_examples == 400


def test_seeds_that_choose_differently_are_still_averaged_and_the_wordings_axes_are_collapsed():
    planted(0)
    axes = {"shots": 40, "seed": [1, 2, 3], "serializer": ["csv", "json"], "rows": 20, "method": "search"}
    results = tabgate.run(table(200), "moody:it", **axes, **TEXT)
    assert len(results.records) == 3
    assert len({record.provenance["choice"] for record in results.records}) > 1
    assert len({record.variant for record in results.records}) == 1


def test_too_few_shots_are_refused_and_a_plan_counts_the_first_round(evaluator, api, loans):
    with pytest.raises(CannotRun, match="32 shots or more"):
        searched(world=0, shots=16)
    (case,) = expand_grid("few_shot", {"dataset": "loans", "shots": 0, "method": "search"}, [resolve_model("moody:it")])
    assert case.method == "default"
    (planned,) = plan_run(evaluator, [make_case(api.spec(), dataset="loans", shots=64, rows=6, method="search")])
    assert (planned.requests >= 24 * 3, len(planned.open_ended), api.requests) == (True, 1, [])


def raced(seed, rows, spread, candidates=24):
    random = np.random.RandomState(seed)
    labels = np.arange(rows) % 2
    skills = 1 + spread * random.normal(size=candidates)
    scores = skills[:, None] * labels + (random.normal(size=rows) + random.normal(size=(candidates, rows))) / np.sqrt(2)

    def answers(numbers, count):
        return [Sample(np.arange(count), labels[:count], 1.0 * (own > 0), own) for own in scores[numbers, :count]]

    return race(candidates, rows, answers, ROC_AUC), skills


@pytest.mark.parametrize("candidates", [2, 5, 24, 100])
def test_a_race_keeps_to_its_budget_and_ends_early_where_one_candidate_is_far_ahead(candidates):
    close, _ = raced(0, 2000, 0.0, candidates)
    assert close.questions <= 2000 * max(candidates / 5, min(candidates, 4.8))
    clear, skills = raced(0, 2000, 1.0, candidates)
    true_areas = ndtr(skills / np.sqrt(2))
    assert true_areas[clear.winner] >= true_areas.max() - 0.01
    assert clear.questions <= close.questions


def test_a_candidate_gains_nothing_from_the_rows_that_it_does_not_answer():
    labels = np.arange(200) % 2
    honest = labels + np.random.RandomState(0).normal(size=200)
    choosy = np.where(np.arange(200) % 10 < 2, 4.0 * labels - 2, np.nan)

    def answers(numbers, count):
        scores = [[choosy, honest][number][:count] for number in numbers]
        return [Sample(np.arange(count), labels[:count], np.where(np.isnan(own), own, own > 0), own) for own in scores]

    assert race(2, 200, answers, ROC_AUC).winner == 1
