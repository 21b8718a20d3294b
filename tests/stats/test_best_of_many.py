import numpy as np
import pytest

from support.results import LABELS, make_result, scores_with, stored
from tabgate.reports.aggregate.entries import to_entries
from tabgate.reports.aggregate.pivots import build_pivot
from tabgate.reports.chapters.leaderboard import build_rankings, leaderboard_section
from tabgate.stats.averages import Average
from tabgate.stats.best_of_many import best_after_the_choice
from tabgate.stats.sample import SamplingUnits, influence_on_mean


def rivals_of(random, truths, rows=200):
    """Each has a value for each row, half of whose variance the rivals share."""
    shared = random.normal(size=rows)
    rivals = []
    for truth in truths:
        values = truth + (shared + random.normal(size=rows)) / np.sqrt(2)
        rivals.append(Average())
        rivals[-1].add("table", values.mean())
        rivals[-1].add_influence("table", SamplingUnits(np.arange(rows)), influence_on_mean(values))
    return rivals


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_of_twelve_equal_rivals_is_lucky_and_its_corrected_value_is_not(sign):
    draws = [rivals_of(np.random.RandomState(seed), np.zeros(12)) for seed in range(150)]
    assert np.mean([max(sign * rival.value for rival in rivals) for rivals in draws]) > 0.06
    assert np.mean([best_after_the_choice(rivals, sign) for rivals in draws]) == pytest.approx(0, abs=0.015)


def test_a_leader_that_is_far_ahead_keeps_its_value():
    rivals = rivals_of(np.random.RandomState(0), [0, 0, 1])
    assert best_after_the_choice(rivals, 1) == pytest.approx(rivals[2].value)


@pytest.mark.parametrize(("best_skill", "is_corrected"), [(1.0, True), (3.0, False)])
def test_the_leaderboard_says_what_is_left_of_a_lucky_lead(tmp_path, best_skill, is_corrected):
    skills = [best_skill, *[1.0] * 7]
    results = [
        make_result(scores_with(skill, seed), LABELS, model=f"m{seed}=logreg") for seed, skill in enumerate(skills)
    ]
    reader = stored(tmp_path, results)
    first, *others = leaderboard_section(list(build_rankings(to_entries(reader.records), reader))).lines
    assert ("best of 8" in first["note"]) == is_corrected
    assert not any(line["note"] for line in others)


def test_a_table_of_one_models_prompts_says_what_is_left_of_its_best_cell(tmp_path):
    serializers = ["csv", "json", "html", "markdown", "latex", "dict"]
    results = [
        make_result(scores_with(1.0, seed), LABELS, model="qwen3-8b", serializer=name)
        for seed, name in enumerate(serializers)
    ]
    reader = stored(tmp_path, results)
    conclusion = build_pivot(to_entries(reader.records), ["serializer"], [], "roc_auc", reader).conclusion
    corrected = float(conclusion.rpartition("best of 6, the best cell has ")[2].rstrip("."))
    scores = [result.roc_auc for result in results]
    assert min(scores) < corrected < max(scores) - 0.005
