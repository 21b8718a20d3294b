import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from support.results import judged, make_result, scores_with, stored
from tabgate.core.settings import GateSettings
from tabgate.core.storage import pack_arrays
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.chapters.score_table import score_table
from tabgate.reports.writing import write_reports
from tabgate.results.record import Caveat
from tabgate.results.store import ResultStore


@pytest.fixture
def score_lines(tmp_path):
    def lines(*results):
        found = stored(tmp_path, results)
        return score_table(found.records, found, TableVerdicts()).lines

    return lines


@pytest.fixture
def report(tmp_path):
    def write(*results):
        store = ResultStore(tmp_path)
        for result in results:
            store.put(judged(result), pack_arrays(result.arrays()))
        write_reports(store, GateSettings())
        store.close()
        return tmp_path

    return write


def test_seeds_are_summed_up_by_their_mean_and_sample_deviation(score_lines):
    results = [make_result(scores_with(seed / 2), seed=seed) for seed in (1, 2, 3)]
    areas = [result.roc_auc for result in results]
    (line,) = score_lines(*results)
    assert line["ROC-AUC"].startswith(f"{np.mean(areas):.3f} ± {np.std(areas, ddof=1):.3f} [")
    assert line["seeds"] == "3"


def test_one_seed_shows_an_interval_and_no_deviation(score_lines):
    result = make_result(scores_with(1))
    assert score_lines(result)[0]["ROC-AUC"] == "{:.3f} [{:.2f}, {:.2f}]".format(*result.metrics["roc_auc"])


def test_a_mean_does_not_skip_a_seed_with_no_value(score_lines):
    results = make_result(scores_with(1), seed=1), make_result(np.full(400, np.nan), seed=2)
    assert score_lines(*results)[0]["ROC-AUC"] == "n/a"


def test_results_of_different_weights_are_never_averaged(score_lines):
    results = [make_result(scores_with(1), seed=seed, provenance={"weights": f"v{seed}"}) for seed in (1, 2)]
    assert [line["model"] for line in score_lines(*results)] == ["logreg (v1)", "logreg (v2)"]


def test_a_renamed_model_shows_its_target_and_replaces_no_result(report):
    folder = report(make_result(scores_with(1)), make_result(scores_with(0), model="logreg=naive_argmax"))
    assert sorted(pd.read_csv(folder / "results.csv").target) == ["logreg", "naive_argmax"]
    assert "logreg (naive_argmax)" in (folder / "report.md").read_text()


def test_invalid_rows_stay_in_the_predictions(report):
    folder = report(make_result(np.where(np.arange(400) < 4, np.nan, scores_with(1))))
    predictions = pd.read_parquet(folder / "predictions.parquet")
    assert (len(predictions), predictions.prediction.isna().sum(), predictions.score.isna().sum()) == (400, 4, 4)
    assert pd.read_csv(folder / "results.csv").invalid_rate.tolist() == [0.01]


def test_names_and_tokens_stay_text_in_markdown(report):
    name, token = "<b>|*x*|[a](b)", "<script>`_y_`"
    result = make_result(scores_with(1), model=f"{name}=logreg", caveats=(Caveat("m", "kind", token),))
    page = MarkdownIt().enable("table").render((report(result) / "report.md").read_text())
    assert "<td>&lt;b&gt;|*x*|[a](b)</td>" in page
    assert "&lt;script&gt;`_y_`" in page
