"""A model that comes trained gives the very probabilities that its owner gets from the same file."""

import importlib
import io
import pickle
from functools import cache

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.base
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC

import tabgate
from support import mentions
from tabgate.cli import main
from tabgate.errors import CannotRun, ModelError, ModelUnavailable

# The three values of a column, as a file has them.
SPELLINGS = [
    ("None", "Some", "Many"),
    ("NA", "EU", "null"),
    ("Gold", "gold", "GOLD"),
    (" Gold", "Gold", "Gold "),
    ("10%", "20%", "30%"),
    ("$1", "$2", "$3"),
    ("01/15/2024", "02/15/2024", "03/15/2024"),
    ("True", "False", "False"),
    ("True", "False", ""),
    ("007", "7", "8"),
    ("3", "1", "2"),
    ("?", "a", "b"),
    ("1,000", "2,000", "3,000"),
]
DECLARED = {"target": "churned", "keep": "plan"}

pytestmark = pytest.mark.usefixtures("folder")


def customers(rows, seed, values=("a", "b", "c"), among=(0, 1, 2), classes=2):
    random = np.random.RandomState(seed)
    plan, usage = random.choice(among, rows), random.normal(size=rows).round(6)
    risk = usage + 2 * (plan == 0) - (plan == 1) + random.logistic(size=rows)
    churned = np.digitize(risk, [0.3] if classes == 2 else [-0.5, 1])
    return pd.DataFrame({"usage": usage, "plan": np.array(values)[plan], "churned": churned})


def saved_and_read(train, test, **layout):
    """The two files as their owner reads them."""
    for name, frame in {"train.csv": train, "test.csv": test}.items():
        frame.to_csv(name, index=False, **layout)
    train, test = (pd.read_csv(name, **layout) for name in ("train.csv", "test.csv"))
    return train.drop(columns="churned"), train.churned, test.drop(columns="churned")


def judged(model, file="train.csv", **more):
    tabgate.register_model("prod", model)
    return tabgate.evaluate(file, "prod", **DECLARED | {"test_file": file.replace("train", "test")} | more)


def assert_same(result, own):
    own = np.column_stack([1 - own, own]) if own.ndim == 1 else own
    np.testing.assert_allclose(result.predictions.probabilities, own, atol=1e-6)


def library(name):
    return importlib.import_module(name)


def cast(rows, like=None):
    """As an owner casts the test rows: to the categories of the training rows."""
    return rows.astype({"plan": (rows if like is None else like).plan.astype("category").dtype})


def as_text(rows):
    return rows.assign(plan=rows.plan.astype(object).map(str))


def one_hot():
    encoder = make_pipeline(FunctionTransformer(as_text), OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(make_column_transformer((encoder, ["plan"]), remainder="passthrough"), LogisticRegression())


def xgboost_classifier():
    return library("xgboost").XGBClassifier(n_estimators=4, enable_categorical=True)


def lightgbm_classifier():
    return library("lightgbm").LGBMClassifier(n_estimators=4, min_data_per_group=5, cat_smooth=1, verbose=-1)


def catboost_options():
    return {"iterations": 4, "verbose": 0, "allow_writing_files": False}


def pipeline(train, labels, test):
    model = one_hot().fit(train, labels)
    return model, model.predict_proba(test)


def frozen(train, labels, test):
    model, own = pipeline(train, labels, test)
    return FrozenEstimator(model), own


def histogram_boosting(train, labels, test):
    model = HistGradientBoostingClassifier(max_iter=4).fit(cast(train), labels)
    return model, model.predict_proba(cast(test, train))


def on_categories(make):
    def owner(train, labels, test):
        model = make().fit(cast(train), labels)
        return model, model.predict_proba(cast(test, train))

    return owner


def lightgbm_native(train, labels, test):
    lightgbm, classes = library("lightgbm"), labels.nunique()
    task = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    options = task | {"verbose": -1, "min_data_per_group": 5, "cat_smooth": 1}
    booster = lightgbm.train(options, lightgbm.Dataset(cast(train), labels), 4)
    return booster, booster.predict(cast(test, train))


def xgboost_native(train, labels, test):
    xgboost, classes = library("xgboost"), labels.nunique()
    task = {"objective": "binary:logistic"} if classes == 2 else {"objective": "multi:softprob", "num_class": classes}
    booster = xgboost.train(task, xgboost.DMatrix(cast(train), labels, enable_categorical=True), 4)
    return booster, booster.predict(xgboost.DMatrix(cast(test, train), enable_categorical=True))


def catboost(train, labels, test):
    model = library("catboost").CatBoostClassifier(**catboost_options(), cat_features=["plan"]).fit(train, labels)
    return model, model.predict_proba(test)


def catboost_native(train, labels, test):
    loss = {"loss_function": "Logloss" if labels.nunique() == 2 else "MultiClass"}
    model = library("catboost").CatBoost(catboost_options() | loss).fit(train, labels, cat_features=["plan"])
    return model, model.predict(test, prediction_type="Probability")


OWNERS = {
    "pipeline": pipeline,
    "frozen": frozen,
    "histogram boosting": histogram_boosting,
    "lightgbm": on_categories(lightgbm_classifier),
    "xgboost": on_categories(xgboost_classifier),
    "lightgbm native": lightgbm_native,
    "xgboost native": xgboost_native,
    "catboost": catboost,
    "catboost native": catboost_native,
}


@cache
def suits(owner, values):
    """Whether the library itself takes such a column as a category."""
    plan = pd.read_csv(io.StringIO(customers(30, 1, values).to_csv(index=False))).plan
    if owner.startswith("catboost"):
        return plan.notna().all() and plan.dtype.kind != "b"
    return not owner.startswith("xgboost") or plan.dtype.kind == "i" or plan.dtype == "str"


@pytest.mark.parametrize("owner", OWNERS)
@settings(max_examples=7)
@given(
    data=st.data(),
    among=st.sampled_from([(1, 2), (0, 2), (0, 1, 2)]),
    classes=st.sampled_from([2, 3]),
    layout=st.sampled_from([{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "encoding": "utf-16"}]),
)
def test_the_probabilities_are_the_owners(owner, data, among, classes, layout):
    def read(values):
        return saved_and_read(
            customers(120, 1, values, classes=classes), customers(60, 2, values, among, classes), **layout
        )

    values = data.draw(st.sampled_from([each for each in SPELLINGS if suits(owner, each)]))
    train, labels, test = read(values)
    # The owner's own reading of the test file has to give the dtype that the model was trained on.
    if train.plan.dtype != test.plan.dtype:
        train, labels, test = saved_and_read(*(customers(120, seed, values, classes=classes) for seed in (1, 2)))
    model, own = OWNERS[owner](train, labels, test)
    assert_same(judged(model), own)


@pytest.mark.parametrize("values", SPELLINGS, ids=",".join)
def test_every_spelling_reaches_the_model_as_pandas_reads_it(values):
    class Spy:
        def predict(self, rows):
            seen.append(rows)
            return (rows.usage > 0).astype(int)

    seen = []
    *_, test = saved_and_read(customers(60, 1, values), customers(60, 2, values))
    judged(Spy())
    pd.testing.assert_frame_equal(seen[0], test)


def passing_on(booster):
    columns = make_column_transformer(("passthrough", ["plan", "usage"])).set_output(transform="pandas")
    return make_pipeline(columns, booster)


@pytest.mark.parametrize("make", [lightgbm_classifier, xgboost_classifier])
@pytest.mark.parametrize(
    "wrap",
    [
        passing_on,
        lambda booster: GridSearchCV(booster, {"max_depth": [2, 3]}, cv=2),
        lambda booster: CalibratedClassifierCV(booster, cv=2),
        lambda booster: VotingClassifier([("booster", booster), ("linear", one_hot())], voting="soft"),
    ],
    ids=["pipeline", "search", "calibrated", "vote"],
)
def test_categories_are_restored_inside_a_meta_estimator(make, wrap):
    train, labels, test = saved_and_read(customers(120, 1), customers(60, 2, among=(1, 2)))
    model, own = on_categories(lambda: wrap(make()))(train, labels, test)
    assert_same(judged(model), own)


def test_a_pipeline_that_respells_and_casts_is_left_to_do_so():
    train, labels, test = saved_and_read(*(customers(120, seed, ("None", "Gold", "Basic")) for seed in (1, 2)))
    respell = FunctionTransformer(lambda rows: cast(rows.assign(plan=rows.plan.str.lower())))
    model = make_pipeline(respell, xgboost_classifier()).fit(train, labels)
    assert_same(judged(model), model.predict_proba(test))


@pytest.mark.parametrize(
    ("owner", "file"),
    [("xgboost native", "m.json"), ("xgboost", "m.ubj"), ("lightgbm native", "m.txt"), ("catboost", "m.cbm")],
)
def test_a_boosters_own_file_is_loaded(owner, file):
    model, own = OWNERS[owner](*saved_and_read(customers(120, 1), customers(60, 2, among=(1, 2))))
    model.save_model(file)
    result = judged(f"file:./{file}")
    assert_same(result, own)
    assert "brier" in result.metrics


@pytest.mark.parametrize("values", [("a", "b", "c"), (30, 10, 20)])
def test_a_file_of_a_model_that_stopped_early_keeps_its_categories_and_its_best_iteration(values):
    train, labels, test = saved_and_read(customers(200, 1, values), customers(60, 2, values, among=(1, 2)))
    model = library("xgboost").XGBClassifier(enable_categorical=True, early_stopping_rounds=3)
    model.fit(cast(train)[:140], labels[:140], eval_set=[(cast(train)[140:], labels[140:])], verbose=False)
    model.save_model("m.json")
    assert_same(judged("file:./m.json"), model.predict_proba(cast(test, train)))


def encoding():
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough"), LogisticRegression()
    )


@pytest.mark.parametrize("make", [lightgbm_classifier, xgboost_classifier, encoding])
@pytest.mark.parametrize("values", [("01", "02", "10"), ("x", "2", "3"), ("True", "False", "False")], ids=",".join)
def test_codes_that_a_model_knows_as_text_are_given_to_it_as_text(make, values):
    train, test = customers(120, 1, values), customers(60, 2, values, among=(1, 2))
    saved_and_read(train, test)
    model, own = on_categories(make)(train.drop(columns="churned"), train.churned, test.drop(columns="churned"))
    assert_same(judged(model), own)


@pytest.mark.parametrize(
    ("values", "fact"), [(("01", "1", "2"), "as one number"), (("x", "y", "z"), "none of the values")]
)
def test_categories_that_cannot_be_matched_are_refused(values, fact):
    train = customers(120, 1, values)
    saved_and_read(*(customers(120, seed, ("01", "1", "2")) for seed in (1, 2)))
    with pytest.raises(ModelError, match=fact):
        judged(lightgbm_classifier().fit(cast(train.drop(columns="churned")), train.churned))


def test_numbered_classes_that_do_not_fit_the_sorted_order_are_refused_until_it_is_declared():
    train, labels, test = saved_and_read(customers(120, 1), customers(60, 2))
    model, own = pipeline(train, labels, test)

    def named(*names):
        saved_and_read(
            *(each.assign(churned=np.array(names)[each.churned]) for each in (customers(120, 1), customers(60, 2)))
        )

    for names in (("active", "churn"), (2, 10)):
        named(*names)
        assert_same(judged(model), own)
    named("stay", "churn")
    with pytest.raises(CannotRun, match="sorted order 'churn', 'stay'"):
        judged(model)
    assert_same(judged(model, classes=["stay", "churn"]), own)
    named(0, 1)
    assert_same(judged(model, positive="0"), own[:, ::-1])


def test_an_index_column_that_runs_on_into_the_test_file_is_no_feature():
    rows = customers(180, 1).reset_index()
    train, labels, test = saved_and_read(rows[:120], rows[120:])
    model, own = pipeline(train, labels, test)
    assert_same(judged(model), own)


def test_a_native_regressor_predicts_its_numbers():
    train, labels, test = saved_and_read(
        *(each.assign(churned=each.churned + each.usage / 7) for each in (customers(120, 1), customers(60, 2)))
    )
    lightgbm = library("lightgbm")
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(cast(train), labels), 4)
    np.testing.assert_allclose(judged(booster).predictions.values, booster.predict(cast(test, train)))


def test_margins_for_pairs_of_classes_are_not_taken_for_those_of_classes():
    train, labels, _ = saved_and_read(customers(120, 1, classes=3), customers(60, 2, classes=3))
    pairs, rest = (SVC(decision_function_shape=shape).fit(train[["usage"]], labels) for shape in ("ovo", "ovr"))
    assert judged(pairs).roc_auc == judged(rest).roc_auc > 0.6
    assert pairs.decision_function_shape == "ovo"
    fitted_here = (judged(SVC(decision_function_shape=shape), drop="plan", keep=()).roc_auc for shape in ("ovo", "ovr"))
    assert len(set(fitted_here)) == 1


def monthly(rows):
    return pd.DataFrame({"month": rows.opened.dt.month, "usage": rows.usage})


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_dates_keep_their_dtype(suffix):
    frames = {"train": customers(120, 1), "test": customers(60, 2)}
    for name, frame in frames.items():
        frame["opened"] = pd.to_datetime(frame.plan.map({"a": "2024-11-03", "b": "2024-01-20", "c": "2024-06-15"}))
        frame.to_parquet(f"{name}.parquet")
        frame.to_excel(f"{name}.xlsx", index=False, startrow=2, startcol=1)
    train, test = (frame.drop(columns="churned") for frame in frames.values())
    model = make_pipeline(FunctionTransformer(monthly), LogisticRegression()).fit(train, frames["train"].churned)
    assert_same(judged(model, f"train.{suffix}"), model.predict_proba(test))


def test_a_title_empty_rows_unlabelled_rows_and_another_column_order_change_nothing(folder):
    train, labels, test = saved_and_read(*(customers(60, seed, ("Gold", "gold", "None")) for seed in (1, 2)))
    model, own = pipeline(train, labels, test)
    header, *lines = (
        pd.read_csv("test.csv", keep_default_na=False)[["churned", "plan", "usage"]].to_csv(index=False).splitlines()
    )
    untidy = ["Export of 2026", "", header, *lines[:9], "", ",,", ",Gold,1.5", header, *lines[9:], ""]
    (folder / "test.csv").write_text("\r\n".join(untidy), encoding="utf-8-sig", newline="")
    assert_same(judged(model, drop_unlabelled=True, rename={"plan": "tariff"}), own)


def test_an_id_that_the_pipeline_drops_and_a_saved_index_need_no_change():
    train, test = (customers(60, seed).assign(ref=np.arange(60) + 100 * seed) for seed in (1, 2))
    train.to_csv("train.csv")
    test.to_csv("test.csv")
    rows, new = (pd.read_csv(name).drop(columns="churned") for name in ("train.csv", "test.csv"))
    columns = make_column_transformer((OneHotEncoder(), ["plan"]), ("passthrough", ["usage", "Unnamed: 0"]))
    model = make_pipeline(columns, LogisticRegression()).fit(rows, train.churned)
    assert_same(judged(model, drop="ref"), model.predict_proba(new))


def test_the_target_never_reaches_a_model_that_names_it():
    train, labels, _ = saved_and_read(customers(60, 1), customers(60, 2))
    with pytest.raises(CannotRun, match="'churned'"):
        judged(LogisticRegression().fit(train[["usage"]].assign(churned=labels), labels))


@pytest.mark.needs_studies("feature_shift")
def test_a_shift_changes_only_its_own_cells_and_spells_them_as_the_file_does():
    train, labels, test = saved_and_read(
        *(customers(90, seed, ("01/15/2024", "02/15/2024", "03/15/2024")) for seed in (1, 2))
    )
    model, _ = pipeline(train, labels, test)
    assert_same(judged(model, shift="single:plan"), model.predict_proba(test.assign(plan=train.plan.mode()[0])))
    assert_same(judged(model, shift="single:usage"), model.predict_proba(test.assign(usage=train.usage.mean())))

    model, _ = pipeline(*saved_and_read(*(customers(90, seed, ("10%", "20%", "45%")) for seed in (1, 2))))
    with pytest.raises(CannotRun, match=r"plan.*as numbers"):
        judged(model, shift="single:plan")


def test_an_encoder_that_knows_other_categories_is_named():
    train, labels, _ = saved_and_read(customers(60, 1), customers(60, 2))
    encoder = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    model = make_pipeline(make_column_transformer((encoder, ["plan"])), LogisticRegression())
    assert not [each for each in judged(model.fit(train, labels)).caveats if "encoder" in each.text]
    result = judged(model.fit(train.assign(plan=train.plan.str.upper()), labels))
    assert [each.text for each in result.caveats if "100% of the cells of plan" in each.text]


@pytest.mark.parametrize("make", [LogisticRegression, xgboost_classifier, lightgbm_classifier])
def test_a_model_that_takes_columns_by_position_says_so(make):
    train, labels, test = saved_and_read(*(customers(90, seed, (3, 1, 2)) for seed in (1, 2)))
    model = make().fit(train.to_numpy(), labels)
    result = judged(model)
    assert_same(result, model.predict_proba(test.to_numpy()))
    assert [each for each in result.caveats if "by position, in this order: 'usage', 'plan'" in each.text]
    with pytest.raises(CannotRun, match="2 columns by position"):
        judged(model, drop="plan", keep=())


def test_a_pickle_from_another_scikit_learn_is_refused(folder, monkeypatch):
    train, labels, _ = saved_and_read(customers(60, 1), customers(60, 2))
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.2")
        (folder / "old.pkl").write_bytes(pickle.dumps(LogisticRegression().fit(train[["usage"]], labels)))
    with pytest.raises(ModelUnavailable, match=r"scikit-learn==1\.2\.2"):
        judged("file:./old.pkl")


def test_a_trained_model_is_one_case_and_is_compared_with_every_case_of_a_baseline(capsys):
    train, labels, test = saved_and_read(customers(300, 1), customers(600, 2))
    joblib.dump(model := one_hot().fit(train, labels), "model.joblib")
    axes = {"shots": [4, 8, "all"], "seed": [1, 2, 3], "test_file": "test.csv", "progress": False}
    cases = tabgate.run("train.csv", ["prod=file:./model.joblib", "naive_argmax"], **DECLARED, **axes).cases
    (case,) = cases.query("model == 'prod'").itertuples()
    assert case.case_id == "train-shotsall-seed1-prod-none"
    assert case.roc_auc == pytest.approx(
        roc_auc_score(pd.read_csv("test.csv").churned, model.predict_proba(test)[:, 1])
    )
    assert main(["compare", "naive_argmax", "prod"]) == 0, capsys.readouterr()
    capsys.readouterr()
    assert main(["compare", "prod", "naive_argmax"]) == 1
    assert mentions(capsys.readouterr().out, "shots4-naive_argmax", "shots8-naive_argmax", "shotsall-naive_argmax")


@pytest.mark.needs_studies("feature_shift")
def test_a_seed_that_decides_the_shift_still_makes_cases():
    model, _ = pipeline(*saved_and_read(customers(60, 1), customers(60, 2)))
    axes = {"shots": [4, 8], "seed": [1, 2], "shift": "random:50", "test_file": "test.csv", "progress": False}
    cases = tabgate.run("train.csv", {"prod": model}, **DECLARED, **axes).cases
    assert cases[["shots", "seed"]].astype(int).values.tolist() == [[8, 1], [8, 2]]
