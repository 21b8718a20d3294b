import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tabgate
from support import make_case
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.data.sources.catalog import suite
from tabgate.data.sources.user_tables import register_frame
from tabgate.data.splits.train_test import split_table
from tabgate.errors import CannotRun, DataError, UsageError
from tabgate.stats.differences import Difference, SamplingError
from tabgate.stats.metrics import ACCURACY, ROC_AUC
from tabgate.stats.sample import Sample, influence_on_mean

DAYS = pd.Series(pd.date_range("2023-11-20", periods=40, freq="3D")).sample(frac=1, random_state=0)


def table_of(keys, kind, **fields):
    frame = pd.DataFrame({"key": list(keys), "x": np.arange(len(keys)) * 0.5, "label": np.arange(len(keys)) % 2})
    return TableLoader(Settings()).load(register_frame(frame, None, {"split_by": {kind: "key"}, **fields}))


def folds(table):
    for fold in range(100):
        try:
            yield [part.features.index for part in split_table(table, fold)]
        except CannotRun:
            return


@given(st.lists(st.integers(0, 12), min_size=4, max_size=60).filter(lambda keys: len(set(keys)) > 1))
def test_no_group_is_on_both_sides_and_no_training_row_is_as_late_as_a_test_row(keys):
    keys = np.array(keys)
    by_group, by_time = list(folds(table_of(keys, "group"))), list(folds(table_of(keys, "time")))
    assert by_time
    for train, test in by_group:
        assert len(train) * len(test) > 0
        assert not set(keys[train]) & set(keys[test])
    assert sorted(np.concatenate([test for _, test in by_group[: len(by_group) // 10]])) == list(range(len(keys)))
    for train, test in by_time:
        assert keys[train].max() < keys[test].min()
        assert list(keys[train]) == sorted(keys[keys < keys[test].min()])
    assert keys[by_time[0][1]].max() == keys.max()
    tested = np.concatenate([test for _, test in by_time])
    assert len(set(tested)) == len(tested)


@pytest.mark.parametrize(
    "written",
    [
        *(DAYS.dt.strftime(form) for form in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y%m%d")),
        DAYS.dt.strftime("%Y-%m-%dT%H:%M:%S.%f+02:00"),
        DAYS.dt.tz_localize("UTC"),
        DAYS.dt.date,
        DAYS.astype("int64"),
    ],
)
def test_any_spelling_of_the_dates_gives_the_same_split(written):
    train, test = next(folds(table_of(written, "time", drop="key")))
    assert set(test) == set(np.argsort(DAYS.to_numpy())[-8:])
    assert list(train) == list(np.argsort(DAYS.to_numpy())[:-8])


def test_groups_are_one_whatever_their_case_and_spacing():
    table = table_of(["P1", " p1", "P2", "p2 ", "3", "3.0"], "group", drop="key")
    assert list(table.groups) == [0, 0, 1, 1, 2, 2]
    assert list(table.features) == ["x"]


@pytest.mark.parametrize(
    ("keys", "kind", "message"),
    [
        (["01/02/2024", "03/01/2024"] * 2, "time", "day and month"),
        (["spring", "autumn"] * 2, "time", "numbers or dates, but data row 1 has 'spring'"),
        (["2024-01-01", None, "N/A", "2024-01-02"], "time", "missing in 2 rows, from data row 2"),
        (["a", "b", "", "c"], "group", "missing in 1 row"),
    ],
)
def test_keys_that_give_no_sure_split_are_refused(keys, kind, message):
    with pytest.raises(DataError, match=message):
        table_of(keys, kind)


def test_a_wrong_declaration_is_refused(evaluator, tmp_path):
    for split_by in ({"time": "a", "group": "b"}, {"tiem": "a"}, "opened"):
        with pytest.raises(UsageError, match="name one column"):
            tabgate.register_dataset("bad", split_by=split_by)
    with pytest.raises(DataError, match="split_by names 'nope'"):
        tabgate.evaluate("iris", split_by={"group": "nope"})
    with pytest.raises(CannotRun, match=r"split_by.*split=cv"):
        tabgate.evaluate("iris", split_by="group:sepal width (cm)", split="cv")
    frame = pd.DataFrame({"who": list("aabbccdd"), "x": range(8), "label": [0, 1] * 4})
    frame[:5].to_csv(tmp_path / "train.csv", index=False)
    frame[5:].to_csv(tmp_path / "test.csv", index=False)
    tabgate.register_dataset("two", file="train.csv", test_file="test.csv", split_by={"group": "who"}, drop="who")
    with pytest.raises(DataError, match="who = c, which is among the training rows too"):
        evaluator.tables.load("two")


def test_a_table_of_the_catalog_is_split_anew_under_its_own_name_or_another(project, evaluator):
    tabgate.register_dataset("by_width", like="iris", split_by={"group": "sepal width (cm)"})
    assert "by_width" not in suite("sklearn")
    split = evaluator.set_up(make_case(dataset="by_width")).split
    assert not set(split.train.features["sepal width (cm)"]) & set(split.test.features["sepal width (cm)"])
    options = ["--model=logreg-plain", "--bench-dataset=iris", "--bench-seeds=1", "--bench-report"]
    project.run(*options, "--bench-declare=split_by.group=sepal width (cm)")
    project.settings('datasets.iris.split_by = { group = "sepal width (cm)" }')
    project.run(*options)
    found = project.results()
    assert list(found.dataset) == ["iris", "iris_by_sepal_width_cm_"]
    assert (found.roc_auc.nunique(), set(found.n_test)) == (1, {len(split.test)})


def test_a_random_split_flatters_a_model_on_real_patients(shared):
    frame = pd.read_csv(shared / "data/structured/parkinsons_updrs.csv.gz")
    about = {"model": "sklearn:sklearn.ensemble.ExtraTreesRegressor,n_estimators=10", "target": "total_UPDRS"}
    about["drop"] = ["subject#", "motor_UPDRS"]
    mixed, apart = (tabgate.evaluate(frame, **about, **more) for more in ({}, {"split_by": {"group": "subject#"}}))
    assert frame["subject#"][apart.rows].nunique() == 14
    assert mixed.metrics["rmse"].high < 0.5 * apart.metrics["rmse"].low
    assert apart.metrics["rmse"].high / apart.metrics["rmse"].low > 1.5


def test_real_examples_are_earlier_than_every_test_row(evaluator, shared):
    tabgate.register_dataset(
        "days", file=shared / "data/structured/weather.csv", target="weather", split_by="time:date"
    )
    for fold in range(4):
        split = evaluator.set_up(make_case(dataset="days", fold=fold, shots=20)).split
        assert split.examples.features.date.max() <= split.train.features.date.max() < split.test.features.date.min()


def test_equal_groups_give_the_t_test_on_their_means_with_room_to_spare():
    groups = np.repeat(np.arange(12), 30)
    random = np.random.RandomState(0)
    change = 0.5 + random.normal(size=12)[groups] + random.normal(size=360)
    units = Sample(np.arange(360), groups, change, groups=groups).units
    means = change.reshape(12, 30).mean(axis=1)
    drop = Difference(
        change.mean(), (SamplingError(units.standard_error(influence_on_mean(change)), units.degrees_of_freedom),)
    )
    assert drop.standard_error == pytest.approx(stats.sem(means) * np.sqrt(12 / 11), rel=0.01)
    assert drop.p_value == pytest.approx(2 * stats.t.sf(drop.size / drop.standard_error, 11))


@pytest.mark.parametrize("metric", [ROC_AUC, ACCURACY], ids=["roc_auc", "accuracy"])
def test_intervals_cover_the_truth_where_rows_of_a_group_are_alike(metric):
    def sample(random, count, size):
        groups = np.repeat(np.arange(count), size)
        labels = (random.normal(size=count)[groups] + random.normal(size=len(groups)) > 0).astype(int)
        scores = labels - 0.5 + random.normal(size=count)[groups] + random.normal(0, 0.5, len(groups))
        return Sample(np.arange(len(groups)), labels, (scores > 0) * 1.0, scores, groups=groups)

    random = np.random.RandomState(0)
    truth = metric.value(sample(random, 200_000, 1))
    samples = [sample(random, 20, 25) for _ in range(200)]
    unaware = [Sample(each.rows, each.labels, each.predictions, each.scores) for each in samples]
    covered = [
        np.mean([low <= truth <= high for _, low, high in map(metric.estimate, own)]) for own in (samples, unaware)
    ]
    assert covered[0] >= 0.92
    assert covered[1] < 0.75


def test_the_gate_counts_groups_and_not_rows(team):
    """A loss in two of the twelve test groups may be chance. As 100 of 600 independent rows, it could not be."""
    sites = {"train": np.arange(300) % 12, "test": 100 + np.arange(600) % 12}
    team.tables(team.train.assign(site=sites["train"]), team.test.assign(site=sites["test"]))
    team.study(axes='dataset="churn", shots="all"')
    for split_by, verdict in [("", "worse"), (', split_by.group = "site"', "cannot tell")]:
        table = f'datasets.churn = {{ file = "train.csv", test_file = "test.csv", target = "churned"{split_by} }}'
        team.project.settings(table)
        team.scorer()
        team.accept("--bench-accept-loss")
        team.scorer("(2 * X.usage + X.calls) * np.where(X.site > 109, -1, 1)")
        outcome = team.run()
        assert f"1 case: 1 {verdict}." in outcome.text
    team.scorer("X.noise")
    assert "1 case: 1 worse." in team.run().text


@pytest.mark.parametrize(("dataset", "shots", "counts"), [("breast_cancer", 16, [10, 6]), ("wine", 10, [3, 4, 3])])
def test_natural_shots_have_the_training_rows_proportions(evaluator, dataset, shots, counts):
    case = make_case(dataset=dataset, shots=shots, ratio="Natural")
    assert list(np.bincount(evaluator.set_up(case).split.examples.target)) == counts
    assert case.id.endswith("-ratio:natural")
