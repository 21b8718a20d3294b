"""The classical baselines. Each is fitted on a case's examples alone, preprocessing included.
A builder takes the task and the options of a model's spec.

Each baseline is fitted on the case's examples alone. Numbers are filled with their mean and standardised. Categories
are one-hot as fitted, and those beyond a column's 63 commonest share one indicator.

- `logreg`: Logistic regression, or ridge for a regression. The search covers C from 0.001 to 10, or alpha from 0.01 to
  1,000.
- `knn`: Nearest neighbours. The search covers k up to 20 or half the examples, and uniform or distance weights.
- `rf`: A random forest of 400 trees, or 40 during the search. That covers depths of 3 to 15, the features for each
  split, and the smallest leaf and split.
- `gboost`: Histogram boosting with early stopping. The search covers depths of 3 to 15, rates of 0.01 to 1, L2, the
  leaves, the features for each split, and the smallest leaf.
- `naive_argmax`: The commonest class among the examples, or their mean.
- `logreg-plain`: LLMTabBench's `LogisticRegression()` on unscaled numbers and integer category codes, or least squares.
- `xgboost`, `lightgbm`, `catboost`: With their own defaults, eased under 100 examples so that those can be split. They
  need the extra `trees`.
- `mlp`: scikit-learn's, with two layers of 128 units, early stopping from 500 examples on, and a standardised target.
- `mlp-rtdl`, `resnet`, `ft-transformer`, `tabr`, `realmlp`, `tabm`: Deep networks from pytabkit, with its defaults.
  They need the extra `deep`.
- `logreg-tabllm`: TabLLM's logistic regression. The search covers L1 or L2, and C from 0.00001 to 100.
- `eight-baselines`: Stands for the eight fixed classifiers of the diagnostics.
- `sklearn:PATH`: That class with the options as its arguments, behind the same preprocessing.
- `tabpfn`, `tabicl`: The packages' own estimators, with the options as their arguments. Each needs the extra of its
  name.

The search is scikit-optimize's `BayesSearchCV`, seeded by the case, on at most 2,000 of the examples. It tries 8
settings in the `quick` profile and 25 in `full`; `search_steps.quick` and `search_steps.full` under `[tool.tabgate]`
change that. It scores by Brier's score or squared error, since AUC on a fold of two rows would tie nearly every
setting. There are four folds, or as many as the second largest class has examples: two at 4 shots, and no search at 2.
A leaf may be required to hold at most a sixth of a fit's rows, so that few examples can still be split. Boosting stops
on a held-out fifth once the rarest class has 20 examples, and on its training loss before. An option fixes a setting,
as in `rf,max_depth=4`, and `search_steps=0` turns the search off.
"""

import importlib
from collections.abc import Mapping
from typing import Any

import pandas as pd

Options = Mapping[str, Any]

# The rarer categories of a column share one indicator, or an id would need one for each row.
MAX_CATEGORIES = 64
TREE_LIBRARIES: dict[str, tuple[str, dict[str, Any]]] = {
    "xgboost": ("XGB", {}),
    "lightgbm": ("LGBM", {"verbose": -1}),
    "catboost": ("CatBoost", {"verbose": False, "allow_writing_files": False}),
}


def logreg(task: str, options: Options) -> Any:
    """Logistic regression or, for a regression, ridge."""
    from sklearn.linear_model import Ridge

    from tabgate.models.estimators.preprocessing import Logistic

    if task == "regression":
        return _tuned("ridge", Ridge(), options)
    return _tuned("logreg", Logistic(max_iter=1000), options, sparse=True)


def knn(task: str, options: Options) -> Any:
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

    return _tuned("knn", KNeighborsRegressor() if task == "regression" else KNeighborsClassifier(), options)


def rf(task: str, options: Options) -> Any:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    return _tuned("rf", RandomForestRegressor() if task == "regression" else RandomForestClassifier(), options)


def gboost(task: str, options: Options) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingRegressor if task == "regression" else HistGradientBoostingClassifier
    return _tuned("gboost", kind(), options)


def boosted_trees(library: str, task: str, options: Options) -> Any:
    """XGBoost, LightGBM or CatBoost with the library's own defaults, as in TabFSBench."""
    stem, quiet = TREE_LIBRARIES[library]
    kind = getattr(importlib.import_module(library), stem + ("Regressor" if task == "regression" else "Classifier"))
    return _tuned(library, kind(**quiet), {"search_steps": 0, **options})


def mlp(task: str, options: Options) -> Any:
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.preprocessing import StandardScaler

    network = (MLPRegressor if task == "regression" else MLPClassifier)(hidden_layer_sizes=(128, 128))
    pipeline = _tuned("mlp", network, {"search_steps": 0, **options})
    if task == "regression":
        pipeline.steps[-1] = ("scaled", TransformedTargetRegressor(pipeline[-1], transformer=StandardScaler()))
    return pipeline


def logreg_plain(task: str, options: Options) -> Any:
    """LLMTabBench's baseline: scikit-learn's defaults on unscaled numbers and integer category codes."""
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline

    from tabgate.models.estimators.preprocessing import Logistic, PlainEncoder

    model = LinearRegression() if task == "regression" else Logistic()
    return make_pipeline(PlainEncoder(), model.set_params(**options))


def naive_argmax(task: str, options: Options) -> Any:
    """The commonest class among the examples, or their mean."""
    from sklearn.dummy import DummyClassifier, DummyRegressor

    return (DummyRegressor() if task == "regression" else DummyClassifier(strategy="prior")).set_params(**options)


def with_preprocessing(estimator: Any, sparse: bool = False) -> Any:
    """Numbers are filled with their mean and standardised. Categories are one-hot, with missing as one of them."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(copy=False))
    categories = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_CATEGORIES)
    columns = make_column_transformer((numbers, _numeric), (categories, _categorical), sparse_threshold=0.3 * sparse)
    return make_pipeline(columns, estimator)


def _tuned(name: str, model: Any, options: Options, sparse: bool = False) -> Any:
    from tabgate.models.estimators import search_spaces
    from tabgate.models.estimators.tuning import Tuned

    fixed = dict(options)
    steps = fixed.pop("search_steps", None)
    if steps is not None and (not isinstance(steps, int) or steps < 0):
        raise ValueError("search_steps must be a whole number of 0 or more")
    tuned = Tuned(model.set_params(**fixed), getattr(search_spaces, name), tuple(sorted(fixed)), steps)
    return with_preprocessing(tuned, sparse)


def _numeric(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(include="number").columns)


def _categorical(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(exclude="number").columns)
