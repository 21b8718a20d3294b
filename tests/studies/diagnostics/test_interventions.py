import numpy as np
import pytest

from support import make_case
from tabgate.errors import UsageError
from tabgate.models.specs import resolve_model
from tabgate.running.axes import expand_grid
from tabgate.studies.diagnostics.reference_baselines import REFERENCE_BASELINES


@pytest.fixture
def shifted(evaluator):
    def split(shift, dataset="breast_cancer", **axes):
        return evaluator.set_up(make_case(dataset=dataset, split="cv", shots="all", shift=shift, **axes)).shifted[0]

    return split


def test_separation_moves_only_class_one_from_equal_centroids_to_touching(shifted):
    plain, steps = shifted("none"), [shifted(f"separation:{step}") for step in range(1, 6)]
    zeros, ones = (plain.train.features.to_numpy()[plain.train.target == label] for label in (0, 1))
    direction = (gap := ones.mean(axis=0) - zeros.mean(axis=0)) / np.linalg.norm(gap)
    moved = [step.train.features.to_numpy()[plain.train.target == 1] for step in steps]
    np.testing.assert_allclose(moved[0].mean(axis=0), zeros.mean(axis=0), atol=1e-5)
    assert (moved[4] @ direction).min() == pytest.approx((zeros @ direction).max(), abs=1e-4)
    np.testing.assert_allclose(moved[2], (moved[0] + moved[4]) / 2, atol=1e-5)
    change = (steps[3].test.features - plain.test.features).to_numpy()
    np.testing.assert_allclose(change, np.outer(plain.test.target, (moved[3] - ones)[0]), atol=1e-8)


def test_the_haystack_holds_the_target_at_a_place_that_the_seed_chooses(shifted):
    splits = [shifted("haystack", seed=seed) for seed in range(4)]
    assert len({list(split.test.features).index("extra") for split in splits}) > 1
    for part in (splits[0].examples, splits[0].test):
        assert (part.features.shape[1], part.features["extra"].tolist()) == (31, part.target.tolist())


def test_rounding_keeps_that_many_decimals(shifted):
    np.testing.assert_array_equal(
        shifted("round:1").test.features, np.round(shifted("none").test.features.to_numpy(), 1)
    )


def test_a_projection_is_one_linear_map_for_all_rows_and_folds(shifted):
    def matrix(part, fold):
        before, after = (getattr(shifted(shift, "iris", fold=fold), part).features for shift in ("none", "project:8"))
        return np.linalg.lstsq(before, after)[0]

    np.testing.assert_allclose(matrix("train", 0), matrix("test", 3), atol=1e-4)
    assert matrix("train", 0).shape == (4, 8)


def test_plain_project_is_each_power_of_two_and_the_tables_width():
    cases = expand_grid("s", {"dataset": ["wine", "iris"], "shots": 4, "shift": "project"}, [resolve_model("knn1")])
    assert [int(case.shift.partition(":")[2]) for case in cases] == [1, 2, 4, 8, 13, 1, 2, 4]


@pytest.mark.parametrize("shift", ["separation:6", "round:-1", "project:0", "scaling+unseen_class"])
def test_a_wrong_argument_is_refused(shift):
    with pytest.raises(UsageError):
        make_case(shift=shift)


@pytest.mark.parametrize("dataset", ["iris", "moons_clean"])
def test_no_baseline_ever_predicts_the_class_that_was_held_out(evaluator, dataset):
    for model in [*REFERENCE_BASELINES, "logreg"]:
        result = evaluator.evaluate(make_case(model, dataset=dataset, shift="unseen_class", shots="all", fold=1))
        table = evaluator.tables.load(dataset)
        assert result.rows.tolist() == np.flatnonzero(table.target == 1).tolist()
        assert (result.accuracy, result.invalid_rate, result.n_examples) == (0, 0, (table.target != 1).sum())
