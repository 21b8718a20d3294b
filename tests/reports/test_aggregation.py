import math
from dataclasses import replace

import numpy as np
import pytest

from support import make_case
from support.results import LABELS, judged, make_result, scores_with, stored
from support.samples import delong_covariance
from tabgate.reports.aggregate.entries import to_entries
from tabgate.reports.aggregate.pivots import build_pivot
from tabgate.reports.chapters.conclusion import caveat_lines
from tabgate.reports.chapters.leaderboard import build_rankings, leaderboard_section, ranked_entries
from tabgate.reports.chapters.subgroups import subgroup_section
from tabgate.reports.chapters.worth_in_rows import estimate_worths
from tabgate.reports.section import Bold
from tabgate.results.record import Caveat, Record

LLM = "smollm2-135m"


@pytest.fixture
def table(tmp_path):
    def lines(results, rows=("dataset",), metric="roc_auc", **options):
        found = stored(tmp_path, results)
        return build_pivot(to_entries(found.records, rows), rows, ["model"], metric, found).lines(**options)

    return lines


@pytest.mark.parametrize(("rivals", "expected"), [(["knn", "mlp"], {"logreg"}), (["knn", "rf", "mlp"], set())])
def test_the_best_is_bold_only_if_a_paired_test_tells_it_from_every_rival(table, rivals, expected):
    # knn is hardly worse on each row, and so is told apart. rf is further behind, but with noise of its own.
    scores = {"logreg": scores_with(1), "knn": scores_with(0.97), "rf": scores_with(0.95, 5), "mlp": scores_with(0)}
    best, *others = (make_result(scores[model], model=model) for model in ["logreg", *rivals])
    errors = [math.sqrt(np.array([1, -1]) @ delong_covariance(best.sample, each.sample) @ [1, -1]) for each in others]
    is_clear = all(best.roc_auc - each.roc_auc > 1.96 * error for each, error in zip(others, errors, strict=True))
    (line,) = table([best, *others])
    assert {model for model, cell in line.items() if isinstance(cell, Bold)} == expected
    assert is_clear == bool(expected)


def test_a_lower_loss_is_the_better_one(table):
    (line,) = table([make_result(scores_with(3), model="rf"), make_result(scores_with(0))], metric="brier")
    assert [model for model, cell in line.items() if isinstance(cell, Bold)] == ["rf"]


def test_a_model_gains_nothing_from_an_easy_table_that_its_rival_did_not_run(tmp_path):
    weak, strong = make_result(scores_with(0.5)), make_result(scores_with(1), model="rf")
    found = stored(tmp_path, [weak, make_result(scores_with(9), dataset="iris"), strong])
    board = leaderboard_section(list(build_rankings(ranked_entries(found.records), found)))
    assert [(line["model"], line["ROC-AUC"], line["tables"]) for line in board.lines] == [
        ("rf", f"{strong.roc_auc:.3f}", "1"),
        ("logreg", f"{weak.roc_auc:.3f}", "1"),
    ]
    assert "leaves out 1 result" in board.about


def test_a_figure_without_room_for_every_panel_says_so(tmp_path):
    found = stored(tmp_path, [make_result(scores_with(1), shots=shots) for shots in range(2, 16)])
    board = leaderboard_section(list(build_rankings(ranked_entries(found.records), found)))
    assert (len(board.lines), len(board.figure.axes)) == (14, 12)
    assert "only the first 12 of 14 panels" in board.figure.get_supxlabel()


def test_the_warning_of_low_label_mass_gives_the_lowest():
    records = [
        Record(make_case(), "binary", label_mass=mass, caveats=(Caveat(LLM, "label mass", f"{mass:.0%}"),))
        for mass in (0.4, 0.03, 0.2)
    ]
    assert caveat_lines(records) == [f"{LLM} (3 cases, at worst): 3%"]


def test_seeds_add_no_test_rows_and_tables_do(tmp_path):
    def half_width(folder, results):
        found = stored(tmp_path / folder, results)
        ((mean,),) = (
            each.means.values()
            for each in build_pivot(ranked_entries(found.records), [], [], "roc_auc", found).contests.values()
        )
        return np.ptp(mean.interval) / 2 / 1.96

    error = math.sqrt(delong_covariance(make_result(scores_with(1)).sample))
    alone = half_width("alone", [make_result(scores_with(1))])
    assert half_width("seeds", [make_result(scores_with(1), seed=seed) for seed in range(4)]) == pytest.approx(alone)
    tables = [make_result(scores_with(1), dataset=name) for name in ("iris", "wine", "digits", "breast_cancer")]
    assert half_width("tables", tables) == pytest.approx(error / 2, rel=1e-3)


def test_language_models_meet_on_shared_serializers_and_missing_cells_show(table):
    one = make_result(scores_with(1), model=LLM, serializer="csv")
    results = [one, make_result(scores_with(9), model=LLM, serializer="json")]
    results += [
        make_result(scores_with(2), model="qwen3-8b", serializer="csv"),
        make_result(scores_with(1), dataset="iris"),
    ]
    first, second = table(results)
    assert (first[LLM], first["logreg"], second[LLM]) == (f"{one.roc_auc:.3f}", "-", "-")


def test_other_row_caps_weights_and_data_are_never_pooled(table):
    old = make_result(scores_with(9), seed=1, provenance={"data": "old"})
    plain, capped = make_result(scores_with(1), seed=2), make_result(scores_with(2), seed=2, rows=400)
    other = make_result(scores_with(3), seed=2, model="logreg=rf")
    lines = table([old, plain, capped, other])
    assert [(line["setting"], line["logreg (logreg)"], line["logreg (rf)"]) for line in lines] == [
        ("all test rows", f"{plain.roc_auc:.3f}", f"{other.roc_auc:.3f}"),
        ("up to 400 test rows", f"{capped.roc_auc:.3f}", "-"),
    ]


def test_an_invalid_case_is_shown_and_not_skipped():
    records = [
        judged(make_result(scores_with(1), seed=1)),
        judged(make_result(scores_with(1), seed=2), soundness="invalid"),
    ]
    assert build_pivot(to_entries(records), ["dataset"], [], "roc_auc", None).lines()[0]["logreg"] == "invalid"


def test_the_flipped_column_flips_each_seed(table):
    results = [make_result(scores_with(skill), seed=seed) for seed, skill in enumerate([-1, 2])]
    areas = np.array([result.roc_auc for result in results])
    (line,) = table(results, flipped=True)
    assert line["logreg"] == f"{areas.mean():.3f} ± {areas.std(ddof=1):.3f}"
    assert line["logreg, flipped"].startswith(f"{np.maximum(areas, 1 - areas).mean():.3f}")


@pytest.mark.parametrize(("skill", "amount"), [(-0.5, "0"), (0.3, "4 or fewer"), (1.25, "23"), (3, "more than 64")])
def test_worth_is_where_the_best_baseline_first_matches(tmp_path, skill, amount):
    skills = {4: 0.5, 8: 0.7, 16: 1.0, 32: 1.5, 64: 2.0}
    results = [make_result(scores_with(each), shots=shots) for shots, each in skills.items()]
    results += [make_result(scores_with(0.2), model="knn", shots=shots) for shots in skills]
    results += [make_result(scores_with(9), shots=8, rows=50), make_result(scores_with(skill), model=LLM, shots=0)]
    found = stored(tmp_path, results)
    (worth,) = estimate_worths(ranked_entries(found.records), found)
    if skill == 1.25:
        below, above, own = (make_result(scores_with(each)).roc_auc for each in (1.0, 1.5, skill))
        assert worth.rows == pytest.approx(16 * 2 ** ((own - below) / (above - below)))
        assert 16 < worth.low < worth.rows < worth.high < 32
    assert (worth.amount(worth.rows), worth.baseline) == (amount, "logreg")


def test_subgroups_get_their_own_auc_and_error_rates(tmp_path):
    from sklearn.metrics import confusion_matrix, roc_auc_score

    groups, scores = np.where(np.arange(400) < 120, "a", "b"), scores_with(1)
    result = replace(make_result(scores), findings={"subgroups": ["sex"]}, exhibits={"group sex": groups})
    found = stored(tmp_path, [result])
    for line in subgroup_section(ranked_entries(found.records), found).lines:
        own = groups == line["group"]
        (_, false_positives), (false_negatives, _) = confusion_matrix(LABELS[own], scores[own] > 0, normalize="true")
        assert line["ROC-AUC"].startswith(f"{roc_auc_score(LABELS[own], scores[own]):.3f} [")
        assert (line["false positive rate"], line["false negative rate"]) == (
            f"{false_positives:.3f}",
            f"{false_negatives:.3f}",
        )
    assert line["rows"] == "280"
