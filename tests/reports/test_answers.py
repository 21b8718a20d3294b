"""The sentences and marks that tell a reader what the numbers mean."""

import numpy as np
import pytest

import tabgate
from support import make_case, mentions
from support.results import LABELS, make_result, scores_with, stored
from tabgate.reports.aggregate.entries import to_entries
from tabgate.reports.aggregate.pivots import build_pivot
from tabgate.reports.chapters.leaderboard import build_rankings, leaderboard_section, ranked_entries
from tabgate.reports.chapters.unranked_models import unranked_section
from tabgate.reports.section import Bold
from tabgate.results.record import MissingResult

LLM = "smollm2-135m"


@pytest.fixture
def board(tmp_path):
    def of(*results):
        found = stored(tmp_path, results)
        return leaderboard_section(list(build_rankings(ranked_entries(found.records), found)))

    return of


def test_the_leaderboard_says_who_leads_and_whether_beyond_noise(board):
    found = board(
        make_result(scores_with(2), model="rf", shots=4),
        make_result(scores_with(0.5), shots=4),
        make_result(scores_with(1, 1), model="rf", shots=8),
        make_result(scores_with(1.2, 2), shots=8),
    )
    assert mentions(found.conclusion, "rf leads at 4 shots, beyond", "logreg leads at 8 shots, but not")
    assert [isinstance(line["model"], Bold) for line in found.lines] == [True, False, False, False]


def test_a_tie_and_a_lone_model_have_no_leader(board):
    assert "Only logreg has scores" in board(make_result(scores_with(1))).conclusion
    assert "tied" in board(make_result(scores_with(1), model="rf")).conclusion


def test_a_lower_rmse_leads_and_the_reader_is_told_so(board):
    target, noise = LABELS * 1.0, scores_with(0)
    found = board(make_result(target + noise, target), make_result(target + noise / 9, target, model="rf"))
    assert found.conclusion.startswith("rf is best overall")
    assert "lower is better" in found.about


def test_another_metric_on_the_leaderboard_changes_no_verdict(board, tmp_path):
    target = LABELS * 1.0
    errors = [
        make_result(target + scores_with(0, seed) * scale, target, model=model, dataset="iris")
        for model, seed, scale in [("logreg", 1, 1.2), ("rf", 2, 1)]
    ]
    found = stored(tmp_path / "alone", errors)
    (contest,) = build_pivot(to_entries(found.records), ["shots"], ["model"], "rmse", found).contests.values()
    assert 0.05 / 4 < contest.leader_p_value < 0.05
    ties = [make_result(scores_with(1), model=model, shots=shots) for model in ("rf", "knn") for shots in (4, 8, 16)]
    assert [line["model"] for line in board(*errors, *ties).lines if isinstance(line["model"], Bold)] == ["rf"]


def test_a_second_score_of_one_model_is_explained(board):
    own = [make_result(scores_with(0.5)), make_result(scores_with(9), dataset="iris")]
    _, line = board(*own, make_result(scores_with(1), model="rf")).lines
    assert mentions(line["note"], "2 cases", f"{np.mean([each.roc_auc for each in own]):.3f}")


def test_no_model_is_left_off_without_a_reason(tmp_path):
    tabgate.register_shift("same")(lambda split: split)
    results = [make_result(scores_with(1), model=LLM, shots=0), make_result(scores_with(1))]
    results.append(make_result(scores_with(1), model="knn", shift="same"))
    found = stored(tmp_path, results)
    gaps = [MissingResult(make_case("rf"), "no memory"), MissingResult(make_case(LLM), "too long")]
    rankings = list(build_rankings(ranked_entries(found.records), found))
    said = {
        line["model"]: (line["missing"], line["why"]) for line in unranked_section(rankings, found.records, gaps).lines
    }
    assert said.pop("rf") == ("everywhere", "No result: no memory")
    assert said.pop(LLM) == ("at 8 shots", "No result: too long")
    assert mentions(" ".join(said.pop("logreg")), "at 0 shots", "needs examples")
    assert "have a shift" in said.pop("knn")[1]
    assert said == {}


def marked(folder, results):
    found = stored(folder, results)
    lines = build_pivot(to_entries(found.records), ["shots"], ["model"], "roc_auc", found).lines()
    found.store.close()
    return [(line["shots"], title) for line in lines for title, cell in line.items() if isinstance(cell, Bold)]


def swinging(number, shots, loss=0.0, swing=0.3):
    random = np.random.RandomState(number)
    return [
        make_result(scores_with(1.5 - lost + swing * random.normal(), number), model=model, shots=each, seed=seed)
        for each in shots
        for model, lost in {"rf": 0, "knn": loss}.items()
        for seed in range(5)
    ]


@pytest.mark.slow
def test_a_table_of_equal_models_seldom_has_any_mark_and_a_real_lead_has_one(tmp_path):
    with_a_mark = [bool(marked(tmp_path / str(number), swinging(number, [4, 8, 16]))) for number in range(30)]
    assert sum(with_a_mark) <= 2
    assert marked(tmp_path / "real", swinging(0, [4, 8], loss=1, swing=0.1)) == [("4", "rf"), ("8", "rf")]
