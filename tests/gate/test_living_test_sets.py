"""Goldens that keep their rows by id, and the gate on a team's own metrics."""

import io
import json
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import tabgate
from support import ROOT, fraud
from support.results import verdict_on
from tabgate.cli import main
from tabgate.core.settings import GateSettings
from tabgate.errors import UsageError
from tabgate.gate.goldens.files import GoldenFiles
from tabgate.gate.goldens.golden import Golden
from tabgate.gate.limits import broken_limits

ALL_ROWS = fraud.transactions(4000)
WEEK_ONE = ALL_ROWS[:3000]


def run(rows, noise=0.3, seed=1, options="", **fields):
    fraud.declare(rows, **fields)
    fraud.write("scores.csv", rows, score=fraud.scores(rows, noise, seed))
    return fraud.evaluate(f"prod=predictions:scores.csv,{options}")


def stored(result):
    """Its golden, by way of the files."""
    GoldenFiles(Path("golden")).update([(result.case, Golden.of(result))])
    return GoldenFiles(Path("golden")).get(result.case)


@pytest.fixture
def golden(folder):
    return stored(run(WEEK_ONE))


def test_reordering_changes_no_verdict_and_no_byte(golden):
    shuffled = WEEK_ONE.sample(frac=1, random_state=0)[WEEK_ONE.columns[::-1]]
    assert GoldenFiles(Path("golden")).update([(run(shuffled).case, Golden.of(run(shuffled)))]) == []
    as_it_was, reordered = (verdict_on(run(rows, seed=2), golden) for rows in (WEEK_ONE, shuffled))
    assert (reordered.verdict, reordered.overlap) == ("passed", "")
    assert [check.high for check in reordered.checks] == pytest.approx([check.high for check in as_it_was.checks])


def test_the_shared_rows_are_judged_with_todays_labels_and_the_rest_is_reported(golden):
    today = ALL_ROWS[200:].copy()
    today.loc[300:306, "fraud"] ^= 1
    today.loc[400:402, "amount"] += 1
    shared = today.loc[:2999].drop([400, 401, 402])
    for noise, expected in ((0.3, "passed"), (3.0, "worse")):
        verdict = verdict_on(run(today.sample(frac=1, random_state=0), noise, seed=2), golden)
        check = verdict.checks[0]
        assert (verdict.verdict, check.rows) == (expected, 2797)
        assert check.old == pytest.approx(roc_auc_score(shared.fraud, fraud.scores(shared)))
        assert check.new == pytest.approx(roc_auc_score(shared.fraud, fraud.scores(shared, noise, seed=2)))
        for fact in ("2,797 shared", "1,000 added", "200 removed", "3 with changed features", "7 corrected labels"):
            assert fact in verdict.overlap
    assert verdict.overlap in verdict.explanation


def test_the_same_model_passes_on_a_grown_table_whose_ids_a_spreadsheet_changed(golden):
    verdict = verdict_on(run(ALL_ROWS.assign(txn="00" + ALL_ROWS.txn.astype(str))), golden)
    assert (verdict.verdict, verdict.checks[0].high, verdict.checks[0].rows) == ("passed", 0, 3000)


@pytest.mark.parametrize(
    ("today", "cause"),
    [
        (ALL_ROWS[2000:], "33%, under 50%"),
        (ALL_ROWS[:100], "3%, under 50%"),
        (ALL_ROWS[3000:], "0 shared rows"),
        (WEEK_ONE.assign(txn=WEEK_ONE.txn.to_numpy()[::-1]), "3,000 with changed features"),
        (WEEK_ONE.assign(fraud=np.roll(WEEK_ONE.fraud, 1)), "have another label now"),
        (WEEK_ONE.assign(fraud=WEEK_ONE.fraud.map({0: "not bad", 1: "bad"})), "other classes"),
        (WEEK_ONE.assign(channel=WEEK_ONE.index % 3), "gained or lost a feature"),
        (WEEK_ONE.assign(amount=WEEK_ONE.amount + WEEK_ONE.fraud), "all of one class"),
    ],
    ids=[
        "moved on",
        "shrunk",
        "all new",
        "ids of other rows",
        "labels of other rows",
        "other classes",
        "a new column",
        "no positive",
    ],
)
def test_too_small_or_too_odd_an_overlap_cannot_be_told_even_for_the_same_model(golden, today, cause):
    verdict = verdict_on(run(today), golden)
    assert (verdict.verdict, verdict.soundness, verdict.fails) == ("cannot tell", "stale", True)
    assert cause in verdict.explanation
    assert "unchanged" not in verdict.explanation


def test_a_model_that_is_broken_on_just_the_rows_that_the_golden_lacks_neither_passes_nor_is_recorded(golden):
    fraud.declare(ALL_ROWS)
    fraud.write("scores.csv", ALL_ROWS, score=fraud.scores(ALL_ROWS, np.where(ALL_ROWS.index < 3000, 0.3, 20)))
    result = fraud.evaluate("prod=predictions:scores.csv")
    for update in (False, True):
        verdict = verdict_on(result, golden, update=update)
        assert (verdict.verdict, verdict.fails, "on the rest" in verdict.explanation) == ("cannot tell", True, True)
    assert not verdict_on(result, golden, update=True, accept_loss=True).fails


def test_the_very_file_that_made_a_golden_may_be_recorded_on_new_labels(golden):
    assert not verdict_on(run(WEEK_ONE.assign(fraud=np.roll(WEEK_ONE.fraud, 1))), golden, update=True).fails


def test_with_rare_positives_the_default_checks_catch_a_model_that_finds_fewer_of_them(folder):
    rows = fraud.transactions(40_000)
    rows = rows[(rows.fraud == 0) | (rows.index % 14 == 0)]
    verdict = verdict_on(run(rows, noise=0.9, seed=2), Golden.of(run(rows)))
    assert [check.check for check in verdict.checks if check.fails] == ["average_precision"]


def test_a_metric_of_ones_own_counts_on_a_weighted_table_only_if_it_applies_the_weights(folder):
    tabgate.register_metric("plain")(lambda sample: (sample.predictions == sample.labels).mean())
    tabgate.register_metric("mine", weighted=True)(lambda sample: sample.mean(sample.predictions == sample.labels))
    result = run(WEEK_ONE[:300], weight="amount")
    assert result.mine == result.accuracy
    with pytest.raises(UsageError, match="weighted=True"):
        verdict_on(result, result, limits=GateSettings(checks=["plain", "accuracy"]))


def test_the_least_overlap_is_a_setting_and_a_golden_by_id_is_never_paired_by_position(golden):
    assert verdict_on(run(ALL_ROWS[2000:]), golden, limits=GateSettings(min_overlap=0.3)).verdict == "passed"
    result = run(WEEK_ONE)
    extras = {name: array for name, array in result.predictions.extras.items() if name != "row_id"}
    without_ids = replace(result, predictions=replace(result.predictions, extras=extras))
    assert "keeps its rows by id" in verdict_on(without_ids, golden).explanation


def test_a_regressions_corrections_are_counted_and_a_new_unit_is_no_correction(folder):
    def predicted(rows):
        fraud.declare(rows.drop(columns="fraud"), target="amount")
        return fraud.evaluate(f"predictions:{fraud.write('guess.csv', rows, guess=60 + rows.risk)}")

    golden = stored(predicted(WEEK_ONE))
    assert (
        "2 corrected"
        in verdict_on(predicted(WEEK_ONE.assign(amount=WEEK_ONE.amount + (WEEK_ONE.index < 2))), golden).overlap
    )
    assert verdict_on(predicted(WEEK_ONE.assign(amount=100 * WEEK_ONE.amount)), golden).soundness == "stale"


def test_a_golden_shows_no_id_and_no_label_and_holds_its_ids_once_for_all_cases(folder):
    result = run(WEEK_ONE.assign(txn="secret-" + WEEK_ONE.txn.astype(str)))
    golden = stored(result)
    (rows,) = Path("golden").rglob("*.npz")
    archive = zipfile.ZipFile(io.BytesIO(rows.read_bytes()))
    assert not any(b"secret" in archive.read(name) for name in archive.namelist())
    assert roc_auc_score(golden.arrays["label_check"], golden.arrays["score"]) == pytest.approx(0.5, abs=0.04)

    size = rows.stat().st_size
    copies = [(result.case.changed(seed=seed), golden) for seed in range(5)]
    GoldenFiles(Path("golden")).update(copies)
    assert next(Path("golden").rglob("*.npz")).stat().st_size < 1.1 * size
    assert verdict_on(result, GoldenFiles(Path("golden")).get(copies[3][0])).verdict == "passed"


def test_a_golden_of_format_1_is_paired_by_position_until_an_update_gives_it_ids(team):
    """Release 694c67b recorded it on these two files, with `drop = "txn"`."""
    shutil.copytree(ROOT / "tests/released/694c67b/golden-before-ids", "golden")
    rows = fraud.transactions(900)
    fraud.write("train.csv", rows[:300])
    fraud.write("labels.csv", rows[300:800].sample(frac=1, random_state=0))
    team.project.settings(
        'datasets.fraud = { file = "train.csv", test_file = "labels.csv", target = "fraud", id = "txn" }'
    )
    team.study(axes='dataset="fraud", shots="all"')
    team.passes(model="logreg-plain")
    assert "worse" in team.fails("--bench-update", model="logreg-plain=naive_argmax").text

    team.accept(model="logreg-plain")
    assert json.loads(next(Path("golden").rglob("*.json")).read_text())["format"] == 2
    fraud.write("labels.csv", rows[350:])
    assert "450 shared rows" in team.passes(model="logreg-plain").text


@pytest.mark.slow
@pytest.mark.parametrize(
    "metric",
    ["average_precision", "f1@0.3", "mcc", "recall_at_fpr@0.1", "recall_at_precision@0.6", "expected_cost@0.1"],
)
def test_a_teams_metric_passes_an_equal_model_and_fails_a_worse_one(folder, metric):
    rows, costs = fraud.transactions(12_000), {"false_positive": 10, "false_negative": "amount"}
    golden = Golden.of(run(rows, costs=costs))
    verdicts = [verdict_on(run(rows, noise, seed=2, costs=costs), golden, metric).verdict for noise in (0.3, 2.0)]
    assert verdicts == ["passed", "worse"]


def test_declared_costs_are_checked_by_default_and_catch_a_model_that_misses_only_the_large_amounts(folder):
    rows, fields = fraud.transactions(8000), {"costs": {"false_positive": 1, "false_negative": "stake"}}
    rows["stake"] = np.where(rows.index % 50, 1, 500)
    golden = Golden.of(run(rows, **fields))
    fraud.write("scores.csv", rows, score=fraud.scores(rows).mask(rows.stake > 1, fraud.scores(rows).clip(upper=0.4)))
    verdict = verdict_on(fraud.evaluate("predictions:scores.csv"), golden)
    assert [check.check for check in verdict.checks if check.fails] == ["expected_cost"]


def test_a_gap_fails_a_model_that_is_harder_on_one_group(folder):
    rows = fraud.transactions(12_000)
    golden = Golden.of(run(rows, subgroups="region"))
    assert verdict_on(run(rows, seed=2, subgroups="region"), golden, "selection_rate_gap").verdict == "passed"
    fraud.write("scores.csv", rows, score=fraud.scores(rows) ** np.where(rows.region == "west", 0.3, 1))
    assert verdict_on(fraud.evaluate("predictions:scores.csv"), golden, "selection_rate_gap").verdict == "worse"


@pytest.mark.parametrize(("limit", "expected"), [(0.06, "passed"), (0.04, "cannot tell"), (0.01, "worse")])
def test_the_share_of_flipped_decisions_has_to_be_shown_to_be_under_its_limit(golden, limit, expected):
    verdict = verdict_on(run(WEEK_ONE, 0.7, seed=2), golden, limits=GateSettings(max={"flip_rate": limit}))
    flipped = (fraud.scores(WEEK_ONE) > 0.5) != (fraud.scores(WEEK_ONE, 0.7, seed=2) > 0.5)
    assert (verdict.checks[-1].check, verdict.checks[-1].new) == ("flip_rate", pytest.approx(flipped.mean()))
    assert verdict.checks[-1].verdict == verdict.verdict == expected


def test_no_model_escapes_a_listed_metric_by_giving_only_labels_or_by_a_missing_declaration(golden):
    fraud.write("scores.csv", WEEK_ONE, prediction=1 * (fraud.scores(WEEK_ONE) > 0.5))
    labels_only = fraud.evaluate("predictions:scores.csv")
    assert "gives only labels" in verdict_on(labels_only, golden).explanation
    for name, cause in (
        ("recall_at_precision@0.9", "only labels"),
        ("recall@0.3", "only labels"),
        ("expected_cost", "no costs"),
    ):
        with pytest.raises(UsageError, match=cause):
            verdict_on(labels_only, Golden.of(labels_only), limits=GateSettings(checks=[name]))
        assert cause in broken_limits(labels_only, GateSettings(min={name: 0}))[0]


def test_scores_of_the_other_class_never_become_a_golden(folder):
    fraud.declare(WEEK_ONE)
    fraud.write("scores.csv", WEEK_ONE, score=1 - fraud.scores(WEEK_ONE))
    verdict = verdict_on(fraud.evaluate("predictions:scores.csv"), None, update=True)
    assert (verdict.soundness, "positive=CLASS" in verdict.explanation) == ("invalid", True)
    assert not verdict_on(fraud.evaluate("predictions:scores.csv,positive=0"), None, update=True).fails


def test_a_team_gates_nightly_files_week_after_week_and_small_losses_still_add_up(team, capsys):
    table = 'datasets.fraud = { test_file = "labels.csv", id = "txn", target = "fraud", threshold = 0.3 }'
    margins = "margin = { average_precision = 0.04, recall_at_fpr = 0.2 }"
    gate = f'checks = ["average_precision", "recall_at_fpr@0.1"]\n{margins}'
    team.project.settings(f'{table}\nmodels.prod = "predictions:scores.csv"', gate=gate)
    team.study(axes='dataset="fraud", shots=[0, 4], shift=["none", "scaling"]')
    rows = fraud.transactions(16_000)

    def week(count, noise):
        fraud.write("labels.csv", rows[:count])
        fraud.write("scores.csv", rows[:count], score=fraud.scores(rows[:count], noise))

    week(12_000, 0.3)
    team.accept().assert_outcomes(passed=1)
    (entry,) = json.loads(next(Path("golden").rglob("*.json")).read_text())["cases"].values()
    assert (entry["provenance"]["threshold"], "recall_at_fpr@0.1" in entry["metrics"]) == ("0.3", True)

    week(14_000, 0.6)
    assert "12,000 shared rows, leaving out 2,000 added" in team.passes("--bench-report").text
    assert "2,000 added" in team.summary
    (line,) = pd.read_csv("reports/results.csv").to_dict("records")
    assert line["average_precision"] == pytest.approx(
        average_precision_score(rows.fraud[:14_000], fraud.scores(rows[:14_000], 0.6))
    )
    assert line["recall_at_fpr@0.1_low"] < line["recall_at_fpr@0.1"]
    team.accept()
    week(16_000, 0.85)
    assert "average_precision has drifted" in team.fails().text
    assert main(["rows", "fraud-shots4-seed864-prod-none", "--changed"]) == 0
    assert re.search(r"txn\W+\d{4,5}", capsys.readouterr().out)
