"""`--bench-until-sure` asks about few rows where the verdict is clear, and changes no other verdict."""

import json
import re

import pandas as pd
import pytest

from support.runs import reading_usage
from support.team import GOOD, churn
from tabgate.cli import main

COUNTING = """
    import pathlib

    def counted(self, X, predict=Scorer.predict_proba):
        with pathlib.Path("asked.txt").open("a") as file:
            print(*X.index, file=file)
        return predict(self, X)

    Scorer.predict_proba = counted
"""
SURE = "--bench-until-sure"


@pytest.fixture
def gated(team):
    team.tables(team.train, churn(10_000, 2))
    team.scorer(more=COUNTING)
    team.accept()

    def asked():
        path = team.path / "asked.txt"
        rows = set(path.read_text().split())
        path.unlink()
        return len(rows)

    team.asked = asked
    assert asked() == 10_000
    return team


def test_an_unchanged_model_and_a_ruined_one_take_a_tenth_of_the_rows_at_most(gated):
    assert "250 of 10000" in gated.passes(SURE).text
    assert gated.asked() == 250
    gated.scorer("X.noise", more=COUNTING)
    assert "worse: roc_auc went from" in gated.fails(SURE).text
    assert gated.asked() == 250


def test_a_loss_that_shows_early_and_is_under_the_margin_passes(gated):
    gated.settings(gate='checks = ["roc_auc"]')
    gated.scorer(f"{GOOD} + 1.05 * X.noise")
    assert "loss: churn-" in gated.passes(SURE).text


@pytest.mark.slow
def test_a_service_proves_itself_in_a_tenth_of_the_calls(team, api):
    team.tables(team.train, churn(10_000, 2))
    team.project.settings('datasets.churn = { file = "train.csv", test_file = "test.csv", target = "churned" }')
    team.study(axes='dataset="churn", serializer="feat_val", shots=0')
    # Where two rows have one prompt, it is sent once.
    api.answer = reading_usage(2)
    team.accept(model=api.spec())
    whole = len(api.requests)
    for weight, run in ((2, team.passes), (-2, team.fails)):
        api.requests.clear()
        api.answer = reading_usage(weight)
        run(SURE, model=api.spec())
        assert 250 <= len(api.requests) <= whole / 10


def test_a_close_call_runs_to_the_end_and_gets_the_plain_verdict(gated):
    gated.settings(gate='checks = ["roc_auc"]')
    gated.scorer(f"{GOOD} + 1.15 * X.noise")
    outcomes = []
    for options in ([SURE], []):
        gated.run(*options, "--bench-report")
        outcomes.append(gated.project.results()[["verdict", "n_test", "roc_auc", "stopped_early"]])
    pd.testing.assert_frame_equal(*outcomes)


def test_a_later_check_asks_about_the_rows_that_it_needs(gated):
    body = "golden.check(result, 'accuracy')\nfirst = result.n_test\n"
    gated.study(f"{body}golden.check(result, 'roc_auc', margin=0.01)\nassert first < result.n_test < 10_000")
    gated.scorer(f"{GOOD} + 0.1 * X.noise")
    gated.passes(SURE)


def test_a_limit_that_the_first_rows_cannot_clear_takes_more(gated):
    gated.run("--bench-report")
    gated.settings(f"min.roc_auc = {gated.project.results().roc_auc[0] + 0.001}")
    assert "under the limit" in gated.fails(SURE).text


def test_it_is_marked_in_every_table_and_never_becomes_a_golden(gated, capsys):
    goldens = gated.project.goldens()
    outcome = gated.passes(SURE, "--bench-report", "--junitxml=junit.xml")
    assert "passed, stopped early" in outcome.text
    assert gated.project.results().stopped_early.tolist() == [True]
    assert pd.read_parquet(gated.path / "reports/predictions.parquet").stopped_early.all()
    assert 'name="stopped_early" value="True"' in (gated.path / "junit.xml").read_text()
    tables = list((gated.path / "reports/tables").glob("*.md"))
    assert len(tables) > 2
    assert [path.name for path in tables if "stopped early" not in path.read_text()] == []
    assert main(["compare", "reports", "reports"]) == 1
    assert "it stopped early" in capsys.readouterr().out

    assert main(["merge", "reports", "--dir=joined", "--update"]) == 0
    assert gated.project.goldens() == goldens
    gated.scorer(f"{GOOD} + 0.01 * X.noise")
    gated.accept(SURE)
    (entry,) = json.loads((gated.path / "golden/prod/few_shot/churn.json").read_text())["cases"].values()
    assert entry["n_test"] == 10_000


def test_a_shifted_case_and_one_in_groups_are_paired_on_their_first_rows(team):
    frame = churn(6000, 2).assign(household=lambda rows: rows.index // 3)
    frame.to_csv(team.path / "all.csv", index=False)
    table = 'file = "all.csv", target = "churned", split_by = { group = "household" }'
    team.project.settings(f"datasets.churn = {{ {table} }}")
    team.project.conftest(
        """
        from dataclasses import replace
        import tabgate

        @tabgate.register_shift("centred")
        def centred(split):
            rows = split.test.features
            return replace(split, test=replace(split.test, features=rows.assign(usage=rows.usage - rows.usage.mean())))
        """
    )
    team.study("golden.check(result)\ngolden.check(result, 'delta')", axes='dataset="churn", shots=64, shift="centred"')
    team.accept(model="prod=logreg-plain")
    asked = int(re.search(r"(\d+) of 2001", team.passes(SURE, model="prod=logreg-plain").text)[1])
    assert (asked, asked % 3) == (252, 0)
