import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.model_selection import StratifiedKFold

from support import make_case
from tabgate import suite
from tabgate.data.sources.catalog import DATASETS
from tabgate.errors import CannotRun
from tabgate.studies.diagnostics.datasets import generated_table


def test_the_suites_have_the_papers_sizes():
    assert [len(set(suite(name))) for name in ("why_llms_fail", "retained", "planes")] == [19, 11, 20]


@pytest.mark.parametrize("name", suite("uci"))
def test_the_uci_tables_match_their_declarations(tables, name):
    assert tables.load(name).features.shape == DATASETS[name].shape


def test_linear_and_sin_follow_their_definitions():
    np.random.seed(42)
    points, direction = np.random.uniform(-1, 1, (150, 32)), np.random.randn(32)
    votes = [sum(row[-1] > np.sin(np.pi * value) / 2 for value in row[:-1]) for row in points]
    for name, labels in {"linear": points @ direction > 0, "sin": np.array(votes) % 2}.items():
        np.testing.assert_allclose(generated_table(name), np.column_stack([points, labels]), atol=1e-15)


def test_the_planes_take_their_draws_from_one_stream():
    random = np.random.default_rng(17)
    seeds = [random.integers(10**9) for _ in range(11)]
    moons = make_moons(200, noise=0.25, random_state=seeds[1])
    np.testing.assert_allclose(generated_table("moons_noisy"), np.column_stack(moons), atol=1e-10)
    points = random.uniform(-1, 1, (200, 2))
    xor = np.column_stack([points + 0.05 * random.standard_normal((200, 2)), points.prod(axis=1) < 0])
    np.testing.assert_allclose(generated_table("xor_clean"), xor, atol=1e-10)


def test_the_folds_are_the_papers_and_gaps_get_the_training_mean(evaluator, shared):
    table = evaluator.tables.load("dermatology")
    train, test = list(StratifiedKFold(5, shuffle=True, random_state=3).split(table.target, table.target))[2]
    split = evaluator.set_up(make_case(dataset="dermatology", split="cv", fold=17, shots="all")).shifted[0]
    assert (split.train.features.index.tolist(), split.test.features.index.tolist()) == (train.tolist(), test.tolist())
    ages = table.features["Age"]
    filled = split.test.features["Age"][ages[test].isna()]
    assert len(filled) > 0
    assert filled.tolist() == pytest.approx([ages[train].mean()] * len(filled))
    assert split.test.features["scaling"].tolist() == table.features["scaling"][test].astype(float).tolist()


def test_the_grid_spans_its_sixty_examples(evaluator):
    split = evaluator.set_up(make_case(dataset="spirals", split="grid", shots="all")).shifted[0]
    examples, grid = split.examples.features, split.test.features
    assert (len(examples), len(grid.drop_duplicates()), grid.nunique().tolist()) == (60, 400, [20, 20])
    assert grid.agg(["min", "max"]).equals(examples.agg(["min", "max"]))
    with pytest.raises(CannotRun, match="two complete"):
        evaluator.set_up(make_case(dataset="iris", split="grid"))


def test_the_papers_own_tables_are_coded_under_its_split_and_a_note_says_so(evaluator, shared):
    coded, as_read = (evaluator.set_up(make_case(dataset="tic_tac_toe", split=split)) for split in ("cv", "own"))
    assert (set(coded.split.test.features.dtypes.map(str)), [caveat.kind for caveat in coded.caveats]) == (
        {"float64"},
        ["note coding"],
    )
    assert (set(as_read.split.test.features.iloc[:, 0]), as_read.caveats) == ({"b", "o", "x"}, ())
