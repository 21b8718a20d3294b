import re
import shutil

import pytest

import tabgate
from support import ROOT, mentions, released, runs
from tabgate.cli import main

CASE = "churn-feat_val-shots4-seed1-remote-none"


@pytest.fixture
def rows(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main(["rows", *arguments])
        return status, "".join(capsys.readouterr())

    return run


def numbers(output):
    return list(map(int, re.findall(r"^=== row (\d+) ===", output, re.M)))


def test_every_wrong_row_has_its_whole_prompt_and_reply_and_the_surest_comes_first(team, api, rows):
    runs.wide_table(team)
    api.answer = runs.reading_usage(-1)
    tabgate.run("churn", api.spec(), serializer="feat_val", shots=4, seed=1, progress=False)
    status, output = rows(f"cases/test_few_shot.py::test_few_shot[{CASE}]")
    wrong = tabgate.open_results().rows.query("case_id == @CASE and label != prediction")
    assert (status, numbers(output)) == (
        0,
        wrong.sort_values("score", key=lambda s: -s.abs(), kind="stable").row.tolist(),
    )
    assert all(f"{row.prompt}\n[reply]\n{row.reply}\n" in output for row in wrong.itertuples())
    assert len(re.search("^cells: (.*)", output, re.M)[1].split(", ")) == runs.COLUMNS


@pytest.mark.slow
def test_changed_rows_stand_beside_the_goldens_in_the_order_that_the_failure_gave(team, api, rows):
    runs.regression(team, api, runs.ONE_CASE)
    output = rows(CASE, "--changed")[1]
    (record,) = [record for record in tabgate.open_results().records if record.case.id == CASE]
    named = re.findall(r"row (\d+) \(class", record.explanation)
    assert numbers(output)[:3] == list(map(int, named))
    usage = abs(team.test.usage[numbers(output)[0] - len(team.train)])
    golden, now = map(float, re.findall(r"([\d.]+)% sure", output)[:2])
    assert (golden, now) == pytest.approx([100 / (1 + 2.718282 ** -(weight * usage)) for weight in (2, 1)], abs=0.06)
    assert "0 of 120 answers changed" in rows("churn-shots4-seed1-logreg-none", "--changed")[1]


@pytest.mark.slow
def test_another_answer_is_counted_apart_from_another_probability(team, api, rows):
    runs.wide_table(team, runs.ONE_CASE)
    api.answer = runs.reading_usage(2)
    team.accept(model=api.spec())
    assert "no comparison of its rows" in rows(CASE, "--changed")[1]
    api.answer = runs.reading_usage(0.5)
    team.run(model=api.spec())
    assert mentions(rows(CASE, "--changed")[1], " 0 of 120 answers changed", "120 of the others")
    api.answer = runs.reading_usage(-2)
    team.fails(model=api.spec())
    assert "120 of 120 answers changed" in rows(CASE, "--changed")[1]


def test_an_id_stands_for_its_latest_target_and_a_wrong_name_or_row_gets_one_line(folder, rows):
    assert rows("x")[0] == 4
    for target in ("logreg", "naive_argmax"):
        tabgate.run("iris", f"prod={target}", shots=6, rows=9, progress=False)
    status, output = rows("iris-shots6-seed864-prod-none-rows9")
    assert (status, len(numbers(output)), "this is naive_argmax, which ran last" in output) == (0, 6, True)
    address = re.search(r"an earlier one is (\S+)", output)[1]
    assert len(numbers(rows(address)[1])) < 6
    assert len(numbers(rows(address, "--all")[1])) == 9
    assert "no test row" in rows(address, "--row=100000")[1]
    assert "Did you mean iris-shots6" in rows("iris-shots7-seed864-prod-none-rows9")[1]


def test_the_store_of_the_first_release_shows_the_cells_that_it_has(folder, rows):
    released.write_project(folder)
    shutil.copytree(ROOT / "tests/released/90500e8/reports", folder / "reports")
    status, output = rows("churn-shots8-seed864-logreg-plain-none-rows20")
    row = released.made_up_tables()["churn"].iloc[numbers(output)[0]]
    assert (status, f"months = {row.months}" in output.split("===")[2]) == (0, True)
