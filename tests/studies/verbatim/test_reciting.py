"""The tests of verbatim memory, on planted models: one that recites, and clever ones that only guess."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabgate
from support import make_case, mentions
from support.api import completion, scored
from tabgate.studies.verbatim.puzzles import TESTS, make_puzzles
from tabgate.studies.verbatim.report import verdict

STUDY = Path(__file__).parents[3] / "cases/verbatim.py"


def customers(rows=120):
    random = np.random.RandomState(0)
    return pd.DataFrame(
        {
            "age": random.randint(18, 90, rows),
            "secret": [f"name{each}x" for each in random.permutation(rows)],
            "rate": [f".{each}0" for each in random.randint(10, 99, rows)],
            "spend": random.randint(100, 9999, rows),
            "left": random.choice(["no", "yes"], rows),
        }
    )


def reciting(text, wrap=lambda rest, line: rest):
    """A chat model that knows this text by heart."""

    def answer(request):
        if request.get("logprobs"):
            return scored(request)
        *earlier, line = request["messages"][-1]["content"].split("\n")
        start = f"\n{line}" if line else f"\n{earlier[-1]}\n"
        return completion(wrap(text.partition(start)[2][:200], line) or "?")

    return answer


@pytest.fixture
def findings(evaluator, api, tmp_path):
    def findings(frame, **declared):
        frame.to_csv(tmp_path / "own.csv", index=False, sep=";")
        tabgate.register_dataset("own", file=tmp_path / "own.csv", target="left", **declared)
        case = make_case(api.spec(), study="verbatim", dataset="own", shots=0, rows=4)
        return evaluator.evaluate(case).findings["verbatim"]

    return findings


@pytest.mark.parametrize("wrap", [lambda rest, line: rest, lambda rest, line: f"```csv\n{line}{rest}\n```"])
def test_a_model_that_recites_the_files_own_spelling_passes_every_test(findings, api, wrap):
    frame = customers().drop(columns="secret")
    api.answer = reciting(frame.to_csv(index=False, sep=";"), wrap)
    tests = findings(frame)
    assert (set(tests), verdict(tests)) == (set(TESTS), "seen")
    assert all(counts["hits"] >= 0.9 * counts["tries"] for counts in tests.values())


def test_a_service_is_not_sent_a_column_that_the_table_drops(findings, api):
    api.answer = reciting("")
    assert verdict(findings(customers(), drop=["secret"])) == "not shown"
    assert len(api.requests) > 50
    assert not any("secret" in prompt or "name" in prompt.split("\n")[-2] for prompt in api.prompts())


def outcome(frame, solves):
    """The tests of a model that writes the right text wherever `solves(target)`."""
    tests = {}
    for puzzle in make_puzzles(list(frame), frame.astype(str).to_numpy().tolist(), ",", 0):
        for target in puzzle.targets:
            counts = tests.setdefault(target.test, {"hits": 0, "tries": 0, "chance": target.chance})
            counts["tries"] += 1
            counts["hits"] += solves(target)
    return tests


@pytest.mark.parametrize(
    "first",
    [
        range(120),
        range(1000, 1600, 5),
        pd.date_range("2020-01-01", periods=120).strftime("%-m/%-d/%Y"),
        [f"ID-{each:04}" for each in range(120)],
        ["Mon", "Tue", "Wed", "Thu", "Fri"] * 24,
        list(range(24)) * 5,
        sorted(np.random.RandomState(0).randint(0, 300, 120)),
        ["a"] * 115 + ["b"] * 5,
    ],
)
def test_a_first_column_that_anyone_can_continue_proves_nothing(first):
    frame = customers().assign(age=first)
    assert verdict(outcome(frame, lambda target: target.test == "first token")) == "not shown"


@pytest.mark.parametrize(
    "derive",
    [
        lambda frame: frame.age + frame.spend,
        lambda frame: (frame.spend * 1.19).round(2),
        lambda frame: frame.secret.str[2:],
    ],
)
def test_a_column_that_follows_from_its_row_is_not_the_one_to_complete(derive):
    frame = customers().drop(columns=["rate", "left"]).assign(low=1, total=derive, other=0)
    assert outcome(frame, lambda target: True)["feature completion"]["chance"] > 0.95


def test_a_table_that_lists_every_combination_leaves_no_row_to_recite():
    frame = pd.DataFrame(itertools.product(range(1, 6), repeat=4))
    assert outcome(frame, lambda target: True).keys() <= {"first token", "feature completion"}


def test_a_longer_number_is_not_the_right_cell():
    puzzle = make_puzzles(["a", "b"], [[str(each * 7 % 31), "12"] for each in range(30)], ",", 0)[-1]
    solved = [puzzle.is_solved(puzzle.targets[0], reply) for reply in ("12\n", "12", "123", "12.5", "1")]
    assert solved == [True, True, False, False, False]


def test_the_leaderboard_marks_a_table_that_was_seen(project, api):
    text = customers().drop(columns="secret").to_csv(index=False)
    project.write("own.csv", text)
    project.write("verbatim.py", STUDY.read_text())
    project.study(axes='dataset="iris", serializer="csv", shots=4, rows=30')
    api.answer = reciting(text)
    options = ["--model", api.spec(), "--bench-dataset=own.csv", "--bench-target=left"]
    tested = project.run("verbatim.py", *options)
    assert tested.ret == 0
    assert mentions(tested.stdout.str(), "Has remote seen own? Seen", "above chance")
    project.run(*options, "--model", "logreg-plain", "--bench-report")
    report = (project.path / "reports/report.md").read_text()
    leaderboard = report.partition("### Leaderboard")[2].partition("\n#")[0].splitlines()
    assert ["seen" in line for name in ("| remote", "| logreg-plain") for line in leaderboard if name in line] == [
        True,
        False,
    ]
    assert "remote recites own" in report
