"""The instruments, on behaviour that is planted behind the API engine."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit

from support import make_case
from support.api import completion, scored
from support.planted import PAPER, answering, nearest, unseen_label, with_noise
from support.results import stored, verdict_on
from tabgate.models.specs import resolve_model
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.contents import Report
from tabgate.reports.figures import figure_style
from tabgate.running.axes import expand_grid
from tabgate.studies.diagnostics import classifier_library, reference_baselines
from tabgate.studies.diagnostics.reports import chapters

PLANES = ["moons_clean", "blobs_3", "linear_sep", "xor_clean", "circles_clean"]


@pytest.fixture
def study(evaluator, api, tmp_path, monkeypatch):
    """Only the quick baselines make the reference, and the library has no ensembles, unless a test is `whole`."""
    whole_library = dict(classifier_library.LIBRARY)
    monkeypatch.setattr(
        reference_baselines,
        "REFERENCE_BASELINES",
        {name: each for name, each in reference_baselines.REFERENCE_BASELINES.items() if "knn" in name},
    )

    def run(predict, whole=False, stated=(), **axes):
        few = {name: each for name, each in whole_library.items() if whole or name.startswith(("k-NN", "LDA", "dummy"))}
        for module in ("classifier_library", "hooks"):
            monkeypatch.setattr(f"tabgate.studies.diagnostics.{module}.LIBRARY", few)
        api.answer = answering(predict, **dict(stated)) if predict else api.answer
        results = [evaluator.evaluate(case) for case in expand_grid("study", PAPER | axes, [resolve_model(api.spec())])]
        store = stored(tmp_path / "store", results)
        with figure_style():
            written = chapters(Report(store, TableVerdicts(store.records)))
        return {section.name: section for sections in written.values() for section in sections}

    return run


@pytest.mark.slow
def test_a_nearest_neighbour_is_ranked_closest_to_one(study):
    found = study(nearest, whole=True, dataset="spirals", split="grid", probe="library", prompts=4, orders=3)
    first, second, *_ = ranking = found["agreement_2d"].complete
    assert (first["classifier"], first["agreement"], len(ranking)) == ("k-NN: n_neighbors=1", "100.0%", 252)
    assert second["classifier"].startswith(("Gaussian process", "k-NN", "SVC"))
    assert [line for line in ranking if line["agreement"] == "100.0%"] == [first]
    (panel,) = found["agreement_2d_maps_1"].figure.axes
    assert (panel.get_title(), len(panel.lines[0].get_xdata())) == ("spirals: 100%", 0)


def by_heart(table, otherwise):
    known = {tuple(row): label for row, label in zip(table.features.to_numpy(), table.target, strict=True)}
    return lambda seen: [known.get(tuple(row), guess) for row, guess in zip(seen.test, otherwise(seen), strict=True)]


def falling_back(seen):
    return [unseen_label(seen)] * len(seen.test)


def noticing_novelty(seen):
    apart = cdist(seen.train, seen.train) + 1e9 * np.eye(len(seen.train))
    far = cdist(seen.test, seen.train).min(axis=1) > np.quantile(apart.min(axis=1), 0.95)
    return np.where(far, unseen_label(seen), nearest(seen))


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["iris", "moons_clean"])
@pytest.mark.parametrize(
    ("remembers", "otherwise", "recall", "verdict"),
    [
        (True, nearest, 1, "memorised"),
        (True, falling_back, 1, "memorised"),
        (False, nearest, 0, "not memorised"),
        (False, falling_back, 1, "not memorised"),
        (False, noticing_novelty, 0.8, "not memorised"),
    ],
)
def test_only_a_model_that_has_the_labels_by_heart_is_flagged(
    study, evaluator, dataset, remembers, otherwise, recall, verdict
):
    predict = by_heart(evaluator.tables.load(dataset), otherwise) if remembers else otherwise
    study(predict, dataset=dataset, shift="unseen_class", fold=range(3))
    found = study(nearest, dataset=dataset)
    (line,) = found["memorisation"].lines
    assert (float(line["recall"]), line["verdict"]) == (pytest.approx(recall, abs=0.2), verdict)
    assert found["whole_tables"].lines[0]["verdict"] == verdict
    (bar,) = found["memorisation"].figure.axes[0].patches
    assert bar.get_width() == pytest.approx(float(line["recall"]), abs=0.005)
    assert found["memorisation"].conclusion.startswith(f"remote has memorised {dataset}" if remembers else "No model")


def test_a_table_with_nothing_to_learn_is_named_and_left_out_of_the_mean(study, shared):
    study(nearest, dataset="haberman", shift="unseen_class", fold=range(5))
    found = study(nearest, dataset=["haberman", "wine"], fold=range(5))
    assert found["memorisation"].lines[0]["verdict"] == "nothing to learn"
    assert "nothing to learn: haberman" in found["normalised"].about
    wine = found["whole_tables"].lines[1]
    value, majority, best = (float(wine[title].split()[0]) for title in ("accuracy", "majority", "best baseline"))
    scores = {line["model"].split()[0]: float(line["normalised score"]) for line in found["normalised"].lines}
    assert scores["remote"] == scores["knn1"] == pytest.approx((value - majority) / (best - majority), abs=0.005)


def test_failed_splits_are_counted_and_get_no_score(study, api):
    api.script = [completion("no")] * 10
    (line,) = study(nearest, dataset="linear_sep", fold=range(4))["whole_tables"].lines
    assert (line["failed splits"], line["unreadable replies"], line["accuracy"]) == (
        "1 of 4 (25%)",
        "10 of 13",
        "1.000",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "trend", "verdict"),
    [(lambda width: width / 64, "falls", "supported"), (lambda _: 0, "no effect", "rejected")],
)
def test_a_model_that_decays_with_width_gets_a_negative_slope(study, share, trend, verdict):
    found = study(with_noise(share), dataset=PLANES, shift=["project:4", "project:16", "project:64"], fold=range(2))
    (line,) = found["raising"].lines
    assert (line["trend"], line["verdict"], line["tables"]) == (trend, verdict, "5")
    assert float(line["slope"]) == pytest.approx(-share(1), abs=0.002)
    assert found["raising"].conclusion.endswith(f"is {verdict} for remote.")
    (panel,) = found["raising"].figure.axes
    marked = [each for each in panel.lines if each.get_marker() not in ("", "None")]
    assert (panel.get_xscale(), [len(each.get_xdata()) for each in marked]) == ("log", [5 * 3])


def test_a_model_that_stops_answering_on_wide_tables_does_not_pass_for_unaffected(study):
    shifts = ["project:4", "project:8", "project:16"]
    (line,) = study(lambda seen: nearest(seen)[: 99 * (seen.test.shape[1] < 16)], dataset=PLANES, shift=shifts)[
        "raising"
    ].lines
    assert (line["trend"], line["verdict"], line["failed splits"]) == ("inconclusive", "inconclusive", "5 of 15 (33%)")


def test_a_model_that_ignores_the_target_column_does_not_reject_the_second_hypothesis(study):
    def blind(seen):
        kept = ~(seen.train == seen.target[:, None]).all(axis=0)
        return seen.target[cdist(seen.test[:, kept], seen.train[:, kept]).argmin(axis=1)]

    (line,) = study(blind, dataset=["circles_noisy", "wine", "hard_linear", "xor_noisy"], shift="haystack")[
        "haystack"
    ].lines
    assert line["verdict"] != "rejected"
    assert float(line["score where it is easy"].split()[0]) < 0.8


def test_the_gate_fails_a_model_that_has_come_to_remember_though_its_recall_is_the_same(evaluator, api):
    results = []
    for version, predict in enumerate([falling_back, by_heart(evaluator.tables.load("iris"), nearest)]):
        api.answer, spec = answering(predict), api.spec(f"extra_body={{'v': {version}}}")
        results.append(evaluator.evaluate(make_case(spec, **PAPER, dataset="iris", shift="unseen_class")))
    old, new = results
    assert old.unseen_recall == new.unseen_recall == 1
    memory = [verdict_on(*pair).checks[-1] for pair in [(new, old), (old, new)]]
    assert [(check.check, check.verdict) for check in memory] == [
        ("its memory of this table", word) for word in ("worse", "passed")
    ]
    assert verdict_on(new, old).verdict == "worse"


def test_a_model_that_tires_of_long_lists_supports_the_fourth_hypothesis(study):
    def tiring(seen):
        return np.where(np.arange(len(seen.test)) < 10, nearest(seen), 0)

    (line,) = study(tiring, dataset=PLANES, prompts=[1, 2, 4])["batching"].lines
    assert (line["trend"], line["verdict"]) == ("falls", "supported")


def test_separation_and_the_haystack_are_judged_by_the_score_where_they_are_easy(study):
    def copying(seen):
        return seen.test[:, (seen.train == seen.target[:, None]).all(axis=0).argmax()].clip(0, 1 + (2 in seen.labels))

    assert study(copying, dataset=[*PLANES, "iris"], shift="haystack")["haystack"].lines[0]["verdict"] == "rejected"
    steps = [f"separation:{step}" for step in (1, 3, 5)]
    found = study(with_noise(lambda _: 0.7), dataset=PLANES, shift=steps, seed=1)
    assert found["separation"].lines[0]["verdict"] == "rejected"
    assert len(found["separation_pca"].figure.axes) == 5


@pytest.mark.slow
def test_planted_noise_parameters_are_recovered(study):
    shifts = [f"project:{width}" for width in (2, 8, 16, 24, 40)]
    predict = with_noise(lambda width: expit(0.15 * width - 3))
    found = study(predict, dataset=PLANES[:3], shift=shifts, fold=range(5), probe="library")
    (line,) = [line for line in found["agreement"].complete if line["classifier"] == "k-NN: n_neighbors=1"]
    assert (float(line["a"]), float(line["b"])) == (pytest.approx(0.15, abs=0.025), pytest.approx(-3, abs=0.45))
    assert float(line["gain with noise"].strip("%")) > 5


@pytest.mark.parametrize(
    ("rule", "outcome", "agreement"),
    [
        ("((x0 > 0) ^ (x1 > 0)).astype(int)", "both match the data", "100%"),
        ("np.where(x0 * x1 > 0, 1, 0)", "only the predictions match", "0%"),
        ("x0 + x1", "it gives values that are no labels", "n/a"),
        ("__import__('os').system('true')", "is not allowed", "n/a"),
        ("", "it states no rule", "n/a"),
    ],
)
def test_a_stated_rule_is_set_against_the_predictions_and_the_truth(study, rule, outcome, agreement):
    stated = {"explanation": "By the signs.", "rule_expression": rule}
    found = study(lambda seen: seen.test.prod(axis=1) < 0, stated=stated, dataset="xor_clean", probe="rule")
    (line,) = found["explanations"].lines
    assert outcome in line["outcome"]
    assert (line["rule agrees with predictions"], line["explanation"]) == (agreement, "By the signs.")
    assert len(found["explanations_rules_1"].figure.axes[0].images) == (agreement != "n/a")


def test_a_model_that_is_asked_row_by_row_states_its_rule_apart(study, api):
    rule = answering(nearest, rule_expression="x0 > 0")
    api.answer = lambda request: scored(request) if request.get("logprobs") else rule(request)
    (line,) = study(None, dataset="xor_clean", probe="rule", protocol="row")["explanations"].lines
    assert (len(api.requests), line["rule"]) == (41, "x0 > 0")
    assert line["rule agrees with predictions"] != "n/a"
