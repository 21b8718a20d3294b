import numpy as np
import pandas as pd
import pytest

from support import make_case
from tabgate import register_dataset, suite

SEEDS = [864, 460, 142, 629, 761]


@pytest.mark.parametrize("shots", [4, 8, 16, 32, 64])
@pytest.mark.parametrize(("dataset", "tolerance"), [("compas", 0.001), ("kc1", 0.005)])
def test_logreg_plain_reproduces_llmtabbenchs_published_means(evaluator, shared, dataset, tolerance, shots):
    figures = pd.read_csv(shared / "spec" / "llmtabbench_figures.csv")
    (published,) = figures.query(
        "model == 'logreg' and dataset == @dataset and shots == @shots and source_file.str.endswith('prompt1.csv')"
    )["mean"]
    cases = [make_case("logreg-plain", dataset=dataset, shots=shots, seed=seed, rows="all") for seed in SEEDS]
    areas = np.array([evaluator.evaluate(case).roc_auc for case in cases])
    assert np.maximum(areas, 1 - areas).mean() == pytest.approx(published, abs=tolerance)


def test_roc_auc_is_never_flipped(evaluator, shared):
    cases = [make_case("logreg-plain", dataset="compas", shots=4, seed=seed) for seed in SEEDS]
    assert np.mean([evaluator.evaluate(case).roc_auc for case in cases]) == pytest.approx(0.602, abs=0.001)


@pytest.mark.slow
@pytest.mark.parametrize("dataset", suite("llmtabbench"))
def test_every_baseline_answers_for_every_row_of_every_table(evaluator, shared, dataset):
    register_dataset(dataset, split="kfold")
    models = ["logreg", "logreg-plain", "naive_argmax"]
    results = [evaluator.evaluate(make_case(model, dataset=dataset, shots=2)) for model in models]
    assert {result.invalid_rate for result in results} == {0}
    assert len({result.provenance["test_rows"] for result in results}) == 1
    assert results[-1].roc_auc == 0.5
