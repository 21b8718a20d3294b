"""The classical baselines. Each is fitted on a case's examples alone, preprocessing included.

A builder takes the task and the options of a model's spec.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from tabgate.errors import CannotRun

Options = Mapping[str, Any]

# The rarer categories of a column share one indicator, or an id would need one for each row.
MOST_CATEGORIES = 64


def logreg(task: str, options: Options) -> Any:
    from sklearn.linear_model import LogisticRegression

    _needs_classes("logreg", task)
    return _tuned("logreg", LogisticRegression(max_iter=1000), options, sparse=True)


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


def logreg_plain(task: str, options: Options) -> Any:
    """LLMTabBench's baseline: scikit-learn's defaults on unscaled numbers and integer category codes."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    from tabgate.models.plain_encoder import PlainEncoder

    _needs_classes("logreg-plain", task)
    return make_pipeline(PlainEncoder(), LogisticRegression().set_params(**options))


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
    categories = OneHotEncoder(handle_unknown="ignore", max_categories=MOST_CATEGORIES)
    columns = make_column_transformer((numbers, _numeric), (categories, _categorical), sparse_threshold=0.3 * sparse)
    return make_pipeline(columns, estimator)


def _tuned(name: str, model: Any, options: Options, sparse: bool = False) -> Any:
    from tabgate.models import spaces
    from tabgate.models.tuning import Tuned

    fixed = dict(options)
    steps = fixed.pop("search_steps", None)
    if steps is not None and (not isinstance(steps, int) or steps < 0):
        raise ValueError("search_steps must be a whole number from 0 on")
    tuned = Tuned(model.set_params(**fixed), getattr(spaces, name), tuple(sorted(fixed)), steps)
    return with_preprocessing(tuned, sparse)


def _numeric(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(include="number").columns)


def _categorical(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(exclude="number").columns)


def _needs_classes(name: str, task: str) -> None:
    if task == "regression":
        raise CannotRun(f"{name} predicts classes, and this target is a number")
