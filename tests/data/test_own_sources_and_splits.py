"""A source and a split of the user's."""

import hashlib

import numpy as np
import pandas as pd
import pytest

import tabgate
from support import make_case
from tabgate.errors import CannotRun, DataError, DataUnavailable, UsageError


def halves(labels, seed):
    return np.array_split(np.random.default_rng(seed).permutation(len(labels)), 2)


def test_a_source_finds_its_file_or_says_where_to_put_it(evaluator, tmp_path):
    @tabgate.register_source("lines")
    def lines(location, files):
        path = files.get(f"logs/{location}", url="http://127.0.0.1:9/log", sha256=hashlib.sha256().hexdigest())
        return pd.read_json(path, lines=True)

    for name in ("here", "gone", "broken"):
        tabgate.register_dataset(name, source=f"lines:{name}.jsonl", target="late")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/here.jsonl").write_text('{"size": 1, "late": true}\n{"size": 2, "late": false}\n')
    (tmp_path / "logs/broken.jsonl").write_text("{")
    assert evaluator.tables.load("here").target.tolist() == [1, 0]
    with pytest.raises(DataUnavailable, match=r"gone: TABGATE_OFFLINE .*logs/gone\.jsonl"):
        evaluator.tables.load("gone")
    with pytest.raises(DataError, match=r"cannot read lines:broken\.jsonl: ValueError"):
        evaluator.tables.load("broken")


def test_the_seed_chooses_the_test_rows_even_at_0_shots_and_every_model_gets_the_same(evaluator):
    tabgate.register_split("halves", halves, examples=lambda labels, shots, seed: np.arange(shots))
    tabgate.register_dataset("own", like="iris", split="halves")
    for axes in ({"dataset": "own"}, {"dataset": "iris", "split": "halves"}):
        for model, shots, seed in [("smollm2-135m", 0, 1), ("smollm2-135m", 0, 2), ("logreg", 5, 2)]:
            split = evaluator.set_up(make_case(model, shots=shots, seed=seed, **axes)).split
            train, test = halves(range(150), seed)
            assert split.test.features.index.tolist() == test.tolist()
            assert split.examples.features.index.tolist() == train[:shots].tolist()
    assert tabgate.evaluate("own", "logreg-plain").provenance["split"] == "halves, by the seed"
    with pytest.raises(CannotRun, match="has no folds"):
        tabgate.evaluate("own", "logreg-plain", fold=1)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (([0, 1, 2], [2, 3]), "for both training and testing"),
        (([0, 1], [-1]), "from 0 to 149"),
        (([0], []), "positions"),
    ],
)
def test_a_split_that_leaks_or_names_no_rows_is_refused(parts, message):
    tabgate.register_split("wrong", lambda labels, seed: parts)
    with pytest.raises(UsageError, match=message):
        tabgate.evaluate("iris", "logreg-plain", split="wrong")


def test_a_splitter_gives_each_fold_its_own_rows(evaluator):
    def every_tenth_row(table, fold):
        is_test = np.arange(len(table.target)) % 10 == fold
        return np.flatnonzero(~is_test), np.flatnonzero(is_test)

    tabgate.register_splitter("tenth", tabgate.Splitter(every_tenth_row, method=lambda table: "every tenth row"))
    for fold in (0, 3):
        result = evaluator.evaluate(make_case("logreg-plain", dataset="iris", split="tenth", fold=fold))
        assert result.rows.tolist() == list(range(fold, 150, 10))


@pytest.mark.parametrize(("test", "fact"), [(np.arange(90, 150), "training and testing"), ([-51], "positions of rows")])
def test_a_splitter_that_leaks_or_names_no_rows_is_refused(evaluator, test, fact):
    splitter = tabgate.Splitter(lambda table, fold: (np.arange(100), test), method=lambda table: "mine")
    tabgate.register_splitter("mine", splitter)
    with pytest.raises(UsageError, match=fact):
        evaluator.evaluate(make_case("logreg-plain", dataset="iris", split="mine"))
