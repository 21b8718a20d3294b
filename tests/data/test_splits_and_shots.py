import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.data.splits.shots import ORDERS, canonical_order, canonical_ratio, draw_shots
from tabgate.data.splits.train_test import split_table
from tabgate.errors import UsageError

BUNDLED = TableLoader(Settings())
SEEDS = st.integers(0, 2**32 - 1)


def draw(name, shots, seed=864, **options):
    table = BUNDLED.load(name)
    return draw_shots(split_table(table)[0], table.description, shots, seed, **options)


@given(st.integers(2, 189))
def test_a_row_cap_is_stratified_and_lies_inside_a_larger_one(rows):
    table = BUNDLED.load("breast_cancer")
    capped, larger, whole = (split_table(table, rows=cap)[1] for cap in (rows, rows + 1, None))
    assert len(capped) == rows
    assert set(capped.features.index) < set(larger.features.index) <= set(whole.features.index)
    assert abs(capped.target.sum() - rows * whole.target.mean()) <= 1


@given(st.integers(0, 64), SEEDS, st.sampled_from([10, 25, 50, 75]))
def test_shots_are_those_that_pandas_would_sample(shots, seed, percent):
    train, _ = split_table(BUNDLED.load("breast_cancer"))
    counts = {0: shots * percent // 100, 1: shots * (100 - percent) // 100}
    parts = [train.features[train.target == label].sample(count, random_state=seed) for label, count in counts.items()]
    examples, _ = draw("breast_cancer", shots, seed, ratio=f"{percent}/{100 - percent}")
    assert examples.features.index.tolist() == pd.concat(parts).sample(frac=1, random_state=seed).index.tolist()


@given(
    st.sampled_from(["breast_cancer", "iris", "diabetes_progression"]),
    st.integers(0, 500),
    SEEDS,
    st.sampled_from(ORDERS),
)
def test_shots_never_come_from_test_rows_and_keep_their_labels(name, shots, seed, order):
    table = BUNDLED.load(name)
    examples, _ = draw(name, shots, seed, order=order)
    assert examples.features.index.is_unique
    assert not set(examples.features.index) & set(split_table(table)[1].features.index)
    assert (table.target[examples.features.index] == examples.target).all()


@pytest.mark.parametrize(
    ("order", "labels"),
    [
        ("halves: zeros_first", "00111111"),
        ("halves: ones_first", "11111100"),
        ("cycle: zeros_first", "01011111"),
        ("Cycle:ones_first", "10101111"),
    ],
)
def test_orders_arrange_the_same_rows(order, labels):
    examples, _ = draw("breast_cancer", 8, ratio="25/75", order=canonical_order(order))
    assert "".join(map(str, examples.target)) == labels
    assert set(examples.features.index) == set(draw("breast_cancer", 8, ratio="25/75")[0].features.index)


def test_multiclass_shots_go_round_the_classes():
    assert sorted(draw("iris", 7)[0].target) == [0, 0, 0, 1, 1, 2, 2]


def test_more_shots_than_a_class_has_is_said():
    examples, shortfall = draw("breast_cancer", 400)
    assert len(examples) == 341
    assert shortfall == "400 shots give 341 examples: class 1 has 141 training rows, not 200"
    assert draw("breast_cancer", 64)[1] == ""
    assert "rounds down" in draw("breast_cancer", 5)[1]


@pytest.mark.parametrize("ratio", ["60/60", "half", "50"])
def test_a_wrong_ratio_is_refused(ratio):
    with pytest.raises(UsageError, match="add up to 100"):
        canonical_ratio(ratio)
