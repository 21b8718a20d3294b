"""The terminal, the reports, `compare` and the pooled test average in one way."""

import re

import numpy as np
import pytest

from support.api import completion
from support.results import judged, make_result, scores_with, stored
from tabgate.cli import main
from tabgate.reports.aggregate.means import Mean
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.chapters.leaderboard import build_rankings, leaderboard_section, ranked_entries
from tabgate.reports.chapters.score_table import score_table


def board_of(found):
    return leaderboard_section(list(build_rankings(ranked_entries(found.records), found))).lines


def test_the_terminal_and_the_leaderboard_give_one_mean_deviation_and_interval(tmp_path):
    results = [
        make_result(scores_with(1, 9 * seed + fold), seed=seed, fold=fold) for seed in range(3) for fold in (0, 1)
    ]
    found = stored(tmp_path, results)
    (line,), (board,) = score_table(found.records, found, TableVerdicts()).lines, board_of(found)
    value, spread, *ends = map(float, re.findall(r"[\d.]+", line["ROC-AUC"]))
    by_seed = np.reshape([result.roc_auc for result in results], (3, 2)).mean(axis=1)
    assert (value, spread) == (round(by_seed.mean(), 3), round(by_seed.std(ddof=1), 3))
    assert (value, spread) == (float(board["ROC-AUC"]), float(board["std over seeds"]))
    assert ends == pytest.approx([*map(float, re.findall(r"[\d.]+", board["95% interval over test rows"]))], abs=0.0051)


def test_an_invalid_seed_takes_the_place_of_the_mean_in_both(tmp_path):
    found = stored(tmp_path, [])
    found.records = [
        judged(make_result(scores_with(1), seed=1)),
        judged(make_result(scores_with(9), seed=2), soundness="invalid"),
    ]
    (line,), (board,) = score_table(found.records, found, TableVerdicts()).lines, board_of(found)
    assert line["ROC-AUC"] == board["ROC-AUC"] == "invalid"


def test_the_mean_drop_of_compare_is_the_gap_in_the_leaderboard(tmp_path, capsys):
    # Three cases on one table and one on another, so that a mean over cases would be another number.
    results = [
        make_result(scores_with(skill, seed), model=model, dataset=dataset, seed=seed, provenance={"data": dataset})
        for model, skills in {"logreg": (1, 2), "knn": (0.95, 0.5)}.items()
        for dataset, seeds, skill in zip(["iris", "wine"], [3, 1], skills, strict=True)
        for seed in range(seeds)
    ]
    first, second = (float(line["ROC-AUC"]) for line in board_of(stored(tmp_path, results)))
    assert main(["compare", "logreg", "knn", f"--dir={tmp_path}"]) == 1
    drop = float(re.search(r"The mean loss is ([\d.]+)", capsys.readouterr().out)[1])
    assert drop == pytest.approx(first - second, abs=0.0011)


@pytest.mark.slow
def test_the_interval_of_a_mean_over_seeds_holds_the_truth_on_a_small_table(tmp_path):
    from scipy.special import ndtr

    labels, skill, hits = np.arange(48) % 2, 2.2, 0
    for build in range(150):
        noises = [
            (2 * scores_with(0, build, labels) + scores_with(0, 999 + 3 * build + seed, labels)) for seed in range(3)
        ]
        results = [
            make_result(skill * (labels - 0.5) + noise / np.sqrt(5), labels, seed=seed)
            for seed, noise in enumerate(noises)
        ]
        found = stored(tmp_path, results)
        low, high = Mean(ranked_entries(found.records), "roc_auc", found).interval
        hits += low <= ndtr(skill / np.sqrt(2)) <= high
        found.store.close()
    assert hits / 150 >= 0.9


def test_a_greedy_and_a_sampled_run_with_no_examples_can_be_compared(project, api, capsys):
    api.answer = lambda request: completion(str(len(request["messages"][-1]["content"]) % 2))
    greedy = api.spec("logprobs=False").replace("remote=", "greedy=")
    sampled = api.spec("logprobs=False,temperature=0.7").replace("remote=", "sampled=")
    project.study(axes='dataset="breast_cancer", shots=0, seed=[1, 2], rows=30')
    project.run("--model", greedy, "--model", sampled, "--bench-report").assert_outcomes(passed=3)
    board = (project.path / "reports/tables/leaderboard.md").read_text()
    assert "not shared" not in board
    assert board.count(f"{project.results().roc_auc[0]:.3f}") == 2
    for names in (["greedy", "sampled"], ["sampled", "greedy"]):
        assert main(["compare", *names]) == 1
        output = capsys.readouterr().out
        assert ("for the seeds" in output, "2 cases: 2 cannot tell" in output) == (True, True)


def test_a_users_study_is_ranked_beside_the_main_one_and_changes_none_of_its_figures(tmp_path):
    ours = [make_result(scores_with(1), model=model) for model in ("logreg", "knn")]
    theirs = [
        make_result(scores_with(skill), model=model, study="mine", dataset="iris")
        for model, skill in [("rf", 2), ("knn", 3)]
    ]
    apart = [board_of(stored(tmp_path / name, results)) for name, results in {"a": ours, "b": theirs}.items()]
    together = board_of(stored(tmp_path / "both", ours + theirs))
    assert [line.pop("setting").rpartition(" ")[2] for line in together] == ["few_shot"] * 2 + ["mine"] * 2
    assert together == apart[0] + apart[1]


def test_a_study_with_no_code_gets_the_standard_tables(project):
    project.study(name="mine", axes='dataset="wine", shots=[6, 12], rows=30')
    project.run("--model=logreg", "--bench-report")
    area = project.results().query("study == 'mine'").roc_auc.iloc[0]
    for name in ("leaderboard", "shots_of_mine"):
        assert f"{area:.3f}" in (project.path / f"reports/tables/{name}.md").read_text()
    assert "wine" not in (project.path / "reports/tables/shots.md").read_text()
