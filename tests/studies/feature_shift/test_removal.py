import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr

from support import make_case, prompts_of
from tabgate.data.splits.rows import Rows, Split
from tabgate.data.table import Description
from tabgate.errors import CannotRun, UsageError
from tabgate.models.specs import resolve_model
from tabgate.running.axes import expand_grid
from tabgate.shifts.registry import apply_shift
from tabgate.studies.feature_shift.removal import importances

DEGREES = st.integers(0, 100)


def random_split(seed, width):
    random = np.random.RandomState(seed)
    frame = pd.DataFrame(
        {
            f"f{place}": random.choice([*"abc"], 40) if place % 3 == 2 else random.normal(size=40)
            for place in range(width)
        }
    )
    rows = Rows(frame.mask(random.rand(40, width) < 0.1).set_axis(random.permutation(40)), random.randint(2, size=40))
    train = rows.take(np.arange(30))
    return Split(
        Description("binary", "", ("a", "b"), {}), train, train.take(np.arange(4)), rows.take(np.arange(30, 40))
    )


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from(["most", "least", "random"]), DEGREES)
def test_a_removal_changes_only_the_removed_columns_of_the_test_rows(seed, width, scenario, degree):
    split, untouched = random_split(seed, width), random_split(seed, width)
    for shifted in apply_shift(f"{scenario}:{degree}", split, seed):
        assert len(shifted.removed) == math.ceil(degree * width / 100)
        for part in ("train", "examples"):
            assert getattr(shifted, part).features.equals(getattr(untouched, part).features)
            np.testing.assert_array_equal(getattr(shifted, part).target, getattr(untouched, part).target)
        np.testing.assert_array_equal(shifted.test.target, untouched.test.target)
        expected = untouched.test.features.copy()
        for name in shifted.removed:
            column = untouched.train.features[name]
            expected.loc[:, name] = column.mean() if column.dtype.kind == "f" else column.mode()[0]
        pd.testing.assert_frame_equal(shifted.test.features, expected)
    assert split.test.features.equals(untouched.test.features)


@given(st.integers(0, 999), st.integers(1, 12), DEGREES, DEGREES)
def test_most_and_least_are_nested_and_follow_the_importance(seed, width, one, other):
    split, (low, high) = random_split(seed, width), sorted([one, other])
    scores = importances(split.train)
    for scenario, sign in (("most", 1), ("least", -1)):
        few, many = (set(apply_shift(f"{scenario}:{degree}", split, 0)[0].removed) for degree in (low, high))
        assert few <= many
        assert all(sign * scores[gone] >= sign * scores[kept] for gone in few for kept in set(scores) - few)


def test_importance_is_pearsons_on_the_training_rows_alone():
    split = random_split(0, 3)
    for name, column in split.train.features.items():
        known = column.notna().to_numpy()
        values = column[known].map({"a": 0, "b": 1, "c": 2}) if name == "f2" else column[known]
        (shifted,) = apply_shift(f"single:{name}", split, 0)
        assert shifted.removed == {name: pytest.approx(abs(pearsonr(values, split.train.target[known])[0]))}


def test_random_takes_all_subsets_where_they_are_few_and_a_seeded_sample_otherwise():
    def subsets(width, seed):
        return [tuple(split.removed) for split in apply_shift("random:40", random_split(0, width), seed)]

    assert len(set(subsets(5, 1))) == math.comb(5, 2)
    assert subsets(5, 1) == subsets(5, 2)
    assert len(set(subsets(10, 1))) == len(set(subsets(60, 1))) == 20
    assert subsets(60, 1) == subsets(60, 1) != subsets(60, 2)


@pytest.mark.parametrize("model", ["logreg", "logreg-plain", "knn", "mlp"])
@pytest.mark.parametrize(
    "dataset",
    [pytest.param("loan_default", marks=pytest.mark.needs_studies("llmtabbench")), "wine", "diabetes_progression"],
)
def test_with_every_feature_removed_an_estimator_predicts_a_constant(evaluator, model, dataset):
    result = evaluator.evaluate(make_case(model, dataset=dataset, shots=12, shift="random:100"))
    assert all(
        len(np.unique(array, axis=0)) == 1
        for name, array in result.predictions.arrays().items()
        if "intact" not in name
    )
    assert result.task == "regression" or result.roc_auc == 0.5


def test_subsets_that_share_a_row_do_not_narrow_the_interval(evaluator):
    intact, shifted = (
        evaluator.evaluate(make_case("naive_argmax", dataset="wine", shift=shift)) for shift in ("none", "random:40")
    )
    assert (len(shifted.rows), shifted.n_test) == (20 * intact.n_test, intact.n_test)
    for name in ("accuracy", "f1"):
        assert shifted.metrics[name] == pytest.approx(intact.metrics[name], abs=0.005)


def test_a_language_model_sees_whole_examples_and_a_filled_or_shorter_query(evaluator):
    def parts(shift, serializer="list"):
        case = make_case("qwen3-8b", dataset="iris", shots=3, serializer=serializer, shift=shift)
        return prompts_of(evaluator, case)[0].user.split("Row to label:")

    (start, whole), filled, omitted = (parts(shift) for shift in ("none", "single:Petal length (cm)", "most:40+omit"))
    assert start == filled[0] == omitted[0]
    assert "- petal length (cm) : 3.7" in filled[1]
    assert omitted[1] == "".join(line for line in whole.splitlines(keepends=True) if "petal" not in line)
    assert parts("most:100+omit")[1].strip() == "Is the answer 0, 1 or 2?"
    with pytest.raises(CannotRun, match=r"feat_val_masked.*position"):
        parts("most:40+omit", "feat_val_masked")


@pytest.mark.needs_studies("llmtabbench")
def test_single_stands_for_each_feature_of_each_table(tmp_path, monkeypatch):
    def shifts(datasets, shift):
        return [
            (case.dataset, case.shift)
            for case in expand_grid("s", {"dataset": datasets, "shots": 4, "shift": shift}, [resolve_model("knn")])
        ]

    assert shifts("mlp1_1", "single") == [("mlp1_1", f"single:x{number}") for number in range(1, 6)]
    assert shifts(["iris", "abalone"], "scaling+single:shell_weight") == [("abalone", "scaling+single:Shell weight")]


@pytest.mark.parametrize(
    ("shift", "message"),
    [
        ("most:101", "from 0 to 100"),
        ("least:-1", "from 0 to 100"),
        ("random:0.4", "whole percentage"),
        ("most", "needs an argument"),
        ("single:mean radus", "Did you mean mean radius"),
    ],
)
def test_a_wrong_degree_or_column_is_a_usage_error(shift, message):
    with pytest.raises(UsageError, match=message):
        make_case(shift=shift)
