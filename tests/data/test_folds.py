"""The folds beside scikit-learn's own."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold, RepeatedKFold, RepeatedStratifiedKFold, StratifiedKFold, train_test_split
from tabgate.data.folds import held_out, repeated_fold

TARGETS = st.lists(st.integers(0, 4), min_size=1, max_size=60).map(np.array)


def as_lists(fold):
    return fold and [rows.tolist() for rows in fold]


@pytest.mark.filterwarnings("ignore:The least populated class")
@settings(max_examples=200)
@given(TARGETS, st.booleans(), st.integers(2, 5), st.integers(0, 99))
def test_repeated_folds_are_scikit_learns(target, stratified, parts, seed):
    repeated, single = (RepeatedStratifiedKFold, StratifiedKFold) if stratified else (RepeatedKFold, KFold)
    found = [as_lists(repeated_fold(target, stratified, parts, seed, fold)) for fold in range(3 * parts)]
    try:
        expected = list(repeated(n_splits=parts, n_repeats=3, random_state=seed).split(target, target))
    except ValueError:
        assert found == [None] * 3 * parts
    else:
        assert found == list(map(as_lists, expected))
        assert found[:parts] == list(
            map(as_lists, single(parts, shuffle=True, random_state=seed).split(target, target))
        )


@given(st.integers(2, 500), st.integers(0, 99))
def test_held_out_rows_are_scikit_learns(rows, seed):
    expected = train_test_split(np.arange(rows), test_size=0.2, random_state=seed)
    assert as_lists(held_out(rows, 0.2, seed)) == as_lists(expected)
