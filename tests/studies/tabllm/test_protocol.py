"""TabLLM's tables, shots, texts and baseline."""

import ast

import numpy as np
import pytest

import tabgate
from support import ROOT, make_case, prompts_of

SEEDS, SHOTS = (42, 1024, 0, 1, 32), (4, 8, 16, 32, 64)
# Mean ROC-AUC over the seeds, from an independent script that follows TabLLM's code.
CHECK_FIGURES = {
    "bank": (0.5521, 0.6584, 0.7462, 0.8063, 0.8406),
    "blood": (0.5380, 0.5912, 0.7224, 0.6960, 0.7441),
    "heart": (0.6852, 0.7517, 0.8203, 0.8696, 0.9056),
    "income": (0.6765, 0.7213, 0.8024, 0.8187, 0.8261),
}
SHAPES = {
    "bank": (45211, 16),
    "blood": (748, 4),
    "calhousing": (20640, 8),
    "car": (1728, 6),
    "creditg": (1000, 20),
    "diabetes": (768, 8),
    "heart": (918, 11),
    "income": (48842, 12),
    "jungle": (44819, 6),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name if name == "blood" else pytest.param(name, marks=pytest.mark.slow) for name in CHECK_FIGURES]
)
def test_the_logistic_regression_matches_the_check_figures(shared, evaluator, name):
    def auc(shots, seed):
        return evaluator.evaluate(make_case("logreg-tabllm", dataset=f"tabllm_{name}", shots=shots, seed=seed)).roc_auc

    means = [np.mean([auc(shots, seed) for seed in SEEDS]) for shots in SHOTS]
    assert means == pytest.approx(CHECK_FIGURES[name], abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_each_table_has_its_rows_and_equal_shots_of_each_class(shared, evaluator, name):
    setup = evaluator.set_up(make_case("logreg-tabllm", dataset=f"tabllm_{name}", shots=512, seed=42))
    split = setup.split
    assert setup.table.features.shape == SHAPES[name]
    assert len(split.test) == np.ceil(SHAPES[name][0] / 5)
    assert set(np.bincount(split.examples.target)) == {128 if name == "car" else 256}
    assert not set(split.examples.features.index) & set(split.test.features.index)


def test_rows_are_written_as_sentences_or_a_list_and_a_missing_value_is_blank(evaluator, tmp_path):
    """On a table of the user's."""
    (tmp_path / "own.csv").write_text("age,job,label\n" + "41,,no\n41,,yes\n" * 5)
    tabgate.register_dataset("own", file=tmp_path / "own.csv", task="Will they pay?")
    ending = "\n\nWill they pay? Choose from: no, yes.\nAnswer:"
    texts = {"tabllm_text": "The age is 41. The job is .", "tabllm_list": "- age: 41\n- job:", "tabllm_values": "41"}
    for serializer, text in texts.items():
        case = make_case(
            "smollm2-135m", dataset="own", shots=0, serializer=serializer, template="tabllm", split="tabllm"
        )
        assert [prompt.user for prompt in prompts_of(evaluator, case)] == [text + ending] * 2


def test_the_ablations_leave_no_name_or_value_in_its_place_and_treat_all_rows_alike(shared, evaluator):
    def set_up(shift):
        return evaluator.set_up(make_case("smollm2-135m", dataset="tabllm_heart", shots=64, seed=42, shift=shift))

    intact, (renamed,), (swapped,) = (
        set_up("none").split,
        set_up("permuted_names").shifted,
        set_up("permuted_values").shifted,
    )
    before = intact.test.features
    assert sorted(renamed.test.features) == sorted(before)
    assert not (renamed.test.features.columns == before.columns).any()
    assert renamed.examples.features.columns.equals(renamed.test.features.columns)
    assert not (swapped.test.features == before).any(axis=None)
    assert swapped.test.features["age"].nunique() == 10
    for name in ("age", "kind of chest pain"):
        parts = [(intact.test, swapped.test), (intact.examples, swapped.examples)]
        pairs = {pair for old, new in parts for pair in zip(old.features[name], new.features[name], strict=True)}
        assert len(pairs) == len(dict(pairs))


def test_the_study_uses_public_names_only():
    for path in (ROOT / "bench/tabgate/studies/tabllm").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tabgate."):
                assert node.module.startswith(("tabgate.errors", "tabgate.studies.tabllm"))
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "tabgate":
                assert node.attr in tabgate.__all__
