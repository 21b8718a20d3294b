import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import MinMaxScaler

from support import make_case, prompts_of
from tabgate import register_dataset
from tabgate.errors import CannotRun
from tabgate.prompts.default_prompt import number_in_words


def splits(evaluator, shift, dataset="loan_default", **axes):
    cases = (make_case("qwen3-8b", dataset=dataset, shift=each, **axes) for each in ("none", shift))
    return [evaluator.set_up(case).shifted[0] for case in cases]


@pytest.mark.parametrize("shift", ["scaling", "words", "shuffling", "change_units", "change_units+scaling+words"])
def test_a_transform_keeps_the_rows_and_their_labels(evaluator, shift):
    intact, shifted = splits(evaluator, shift)
    for part in ("train", "examples", "test"):
        before, after = getattr(intact, part), getattr(shifted, part)
        assert (after.features.index.equals(before.features.index), after.features.shape) == (
            True,
            before.features.shape,
        )
        np.testing.assert_array_equal(after.target, before.target)
    assert intact.test.features.equals(splits(evaluator, "none")[0].test.features)


def test_scaling_is_fitted_without_the_test_rows(evaluator):
    intact, shifted = splits(evaluator, "scaling", "breast_cancer")
    scaler = MinMaxScaler().fit(intact.train.features)
    for part in ("examples", "test"):
        np.testing.assert_allclose(
            getattr(shifted, part).features, scaler.transform(getattr(intact, part).features), atol=1e-6
        )
    assert shifted.test.features.max().max() > 1


@pytest.mark.slow
def test_words_leave_no_digit_in_a_row_but_its_label(evaluator):
    prompt = prompts_of(evaluator, make_case("qwen3-8b", dataset="iris", shift="words", serializer="table", shots=1))[0]
    example, query = (line for line in prompt.user.splitlines() if line.startswith("|"))
    assert query == "| five point one | three point five | one point four | zero point two |"
    assert [letter for letter in example if letter.isdigit()] == ["0"]
    assert [number_in_words(number) for number in (-1205, 0.05, 1e-5)] == [
        "minus one thousand two hundred five",
        "zero point zero five",
        "zero point zero zero zero zero one",
    ]


def test_shuffling_moves_whole_columns_by_the_seed(evaluator):
    orders = set()
    for seed in range(12):
        intact, shifted = splits(evaluator, "shuffling", "iris", seed=seed)
        assert shifted.test.features[intact.test.features.columns].equals(intact.test.features)
        assert list(shifted.examples.features) == list(shifted.test.features) != list(intact.test.features)
        orders.add(tuple(shifted.test.features))
    assert len(orders) > 4


def test_units_change_as_the_catalog_declares(evaluator, shared):
    register_dataset("transfusion", split="kfold")
    register_dataset("credit", split="kfold")
    before, after = (split.test.features for split in splits(evaluator, "change_units", "transfusion"))
    np.testing.assert_allclose(after.YearsSinceLastDonation * 12, before.MonthsSinceLastDonation, atol=1e-4)
    np.testing.assert_allclose(after.LitresOfBloodDonated * 1000, before.TotalBloodDonated)
    before, after = (split.test.features for split in splits(evaluator, "change_units", "credit"))
    assert (after.age_months == before.age_years * 12).all()
    with pytest.raises(CannotRun, match="declares `units`"):
        splits(evaluator, "change_units", "iris")


def test_a_narrative_never_shows_the_querys_label(evaluator, tmp_path):
    rows = [
        (f"Aged {age}. {ending}", age % 2)
        for age, ending in zip(
            range(20, 38),
            ["Answer is {}.0.", "The label: {}", "", "Class: {}", "Output - {}.", "The answer is yes."] * 3,
            strict=True,
        )
    ]
    pd.DataFrame(
        [(text.format(label), label) for text, label in rows], columns=["Natural_Language_Data", "label"]
    ).to_csv(tmp_path / "told.csv")
    register_dataset("told")
    for prompt in prompts_of(evaluator, make_case("qwen3-8b", dataset="told", serializer="natural_language", shots=2)):
        query = prompt.user.partition("Row to label:\n")[2]
        assert query == f"{query[:7]}.\n\nIs the answer 0 or 1?"


def test_other_values_from_a_shift_make_a_golden_stale(project, monkeypatch):
    project.study(axes='dataset="iris", shots=6, shift="scaling"')
    project.run("--model", "logreg", "--bench-update")
    monkeypatch.setattr("tabgate.studies.llmtabbench.transforms.SHIFT_DECIMALS", 1)
    assert "1 stale" in project.run("--model", "logreg").text
