"""LightGBM, XGBoost and CatBoost: their native models, and the category dtypes that they record.

A library is never imported here unless a model of it is already loaded, or its file is named.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from scipy.special import expit, softmax

from tabgate.data.raw_table import quote_names
from tabgate.errors import ModelError
from tabgate.models.estimators.recorded_categories import category_codes

# The library whose own format a file has, by its suffix.
NATIVE_FORMATS = {".json": "xgboost", ".ubj": "xgboost", ".txt": "lightgbm", ".cbm": "catboost"}
# Among this many cells, some have to be categories that the model knows.
MIN_CELLS_TO_MATCH = 20
LIGHTGBM_CLASSIFIERS = ("binary", "multiclass", "multiclassova", "cross_entropy")
CATBOOST_CLASSIFIERS = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll")


def library_of(model: Any) -> str:
    """Return `lightgbm`, `xgboost` or `catboost` for one of their models, and else an empty string."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next((name for name in NATIVE_FORMATS.values() if name in packages and hasattr(type(model), "predict")), "")


def is_native(model: Any) -> bool:
    """Whether it is a booster without scikit-learn's interface, as `lightgbm.train` and `xgboost.train` return."""
    return bool(library_of(model)) and type(model).__name__ in ("Booster", "CatBoost")


def is_trained(model: Any) -> bool:
    if library_of(model) == "catboost":
        return bool(model.is_fitted())
    return is_native(model) or bool(model.__sklearn_is_fitted__())


def load_native(path: Path) -> Any:
    """Load what a booster's `save_model` wrote."""
    library = NATIVE_FORMATS[path.suffix.lower()]
    if library == "lightgbm":
        import lightgbm

        return lightgbm.Booster(model_file=path)
    if library == "catboost":
        import catboost

        return catboost.CatBoost().load_model(str(path))
    import xgboost

    return xgboost.Booster(model_file=path)


def feature_names(model: Any) -> list[str] | None:
    """Return the names of the columns that a booster was trained on, or None if it was trained on an array."""
    library = library_of(model)
    if library == "xgboost":
        return _core(model).feature_names  # type: ignore[no-any-return]
    names = list(_core(model).feature_name() if library == "lightgbm" else model.feature_names_)
    made_up = "Column_{}" if library == "lightgbm" else "{}"
    return None if names == [made_up.format(place) for place in range(len(names))] else names


def feature_count(model: Any) -> int:
    library = library_of(model)
    if library == "catboost":
        return len(model.feature_names_)
    return int(_core(model).num_feature() if library == "lightgbm" else _core(model).num_features())


def with_recorded_categories(model: Any, rows: Any) -> Any:
    """Cast the columns that a booster was trained on as categories. One that it does not know becomes missing."""
    if not isinstance(rows, pd.DataFrame) or rows.shape[1] != feature_count(model):
        return rows
    library = library_of(model)
    if library == "catboost":
        return rows
    recorded = _lightgbm_categories(model, rows) if library == "lightgbm" else _xgboost_categories(model, rows)
    rows = rows.copy(deep=False)
    for place, categories in recorded.items():
        cells = rows.iloc[:, place]
        codes = category_codes(cells, categories)
        if len(categories) and cells.count() >= MIN_CELLS_TO_MATCH and (codes < 0).all():
            raise ModelError(
                f"it knows none of the values of {cells.name}, such as {str(cells.dropna().iloc[0])!r}; "
                f"its categories are {quote_names(list(map(str, categories)))}"
            )
        rows.isetitem(place, pd.Categorical.from_codes(codes, pd.Index(categories)))
    return rows


def _lightgbm_categories(model: Any, rows: pd.DataFrame) -> dict[int, list[Any]]:
    """LightGBM keeps a list of categories for each such column, and does not say which columns those were."""
    booster = _core(model)
    lists = booster.pandas_categorical or []
    texts = {place for place, dtype in enumerate(rows.dtypes) if not is_numeric_dtype(dtype)}
    listed = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    for places in (texts, texts | {each for each in listed if isinstance(each, int)}):
        if len(places) == len(lists):
            return dict(zip(sorted(places), lists, strict=True))
    if not lists:
        return {}
    raise ModelError(
        f"it was trained on {len(lists)} category columns, and does not record which of these they are; "
        "give the table as Parquet with those dtypes, or put the cast into a pipeline"
    )


def _xgboost_categories(model: Any, rows: pd.DataFrame) -> dict[int, list[Any]]:
    booster = _core(model)
    places = [place for place, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    stored = booster.get_categories(export_to_arrow=True) if hasattr(booster, "get_categories") else None
    if stored is not None and not stored.empty():
        lists = [values for _, values in stored.to_arrow()]
        return {place: lists[place].to_pylist() for place in places}
    # Codes that are made from the test rows alone would stand for other categories.
    uncast = [rows.columns[place] for place in places if rows.dtypes.iloc[place] != "category"]
    if uncast and booster.feature_names:
        raise ModelError(
            f"it takes {uncast[0]!r} as a category, and does not record the categories; "
            "train it on pandas categories with XGBoost 3.1 or later, or put the cast into a pipeline"
        )
    return {}


def _core(model: Any) -> Any:
    """Return the native booster inside a LightGBM or XGBoost estimator."""
    if is_native(model):
        return model
    return model.booster_ if library_of(model) == "lightgbm" else model.get_booster()


def with_sklearn_interface(booster: Any, has_classes: bool) -> Any:
    """Wrap a native booster. One that was trained to classify gets `predict_proba`."""
    objective = _objective(booster)
    is_classifier = objective.startswith(("binary:", "multi:", "reg:logistic"))
    is_classifier |= objective in (*LIGHTGBM_CLASSIFIERS, *CATBOOST_CLASSIFIERS)
    return NativeClassifier(booster) if is_classifier and has_classes else NativeRegressor(booster)


def _objective(booster: Any) -> str:
    library = library_of(booster)
    if library == "xgboost":
        return str(json.loads(booster.save_config())["learner"]["objective"]["name"])
    if library == "lightgbm":
        return str(booster.dump_model(num_iteration=1).get("objective", "")).partition(" ")[0]
    return str(booster.get_all_params()["loss_function"]).partition(":")[0]


class NativeRegressor:
    def __init__(self, booster: Any) -> None:
        self.booster = booster

    def predict(self, rows: pd.DataFrame) -> Any:
        return _predict(self.booster, rows)


class NativeClassifier:
    """It predicts the likeliest class, since a native booster has no threshold of its own."""

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        named = getattr(booster, "classes_", None)
        if named is not None and len(named):
            self.classes_ = np.asarray(named)

    def predict(self, rows: pd.DataFrame) -> NDArray[Any]:
        likeliest: NDArray[Any] = self.predict_proba(rows).argmax(axis=1)
        return self.classes_[likeliest] if hasattr(self, "classes_") else likeliest

    def predict_proba(self, rows: pd.DataFrame) -> NDArray[np.float64]:
        booster = self.booster
        objective = _objective(booster)
        if library_of(booster) == "catboost":
            found = _predict(booster, rows, prediction_type="Probability")
        elif objective == "multi:softmax":
            found = softmax(_predict(booster, rows, output_margin=True), axis=1)
        elif objective == "binary:logitraw":
            found = expit(_predict(booster, rows))
        else:
            found = _predict(booster, rows)
        found = np.asarray(found, dtype=np.float64)
        return np.column_stack([1 - found, found]) if found.ndim == 1 else found


def _predict(booster: Any, rows: pd.DataFrame, **options: Any) -> Any:
    if library_of(booster) != "xgboost":
        return booster.predict(rows, **options)
    import xgboost

    # Saved through scikit-learn's interface, it stops at its best iteration, as it did there.
    if booster.attr("scikit_learn") and booster.attr("best_iteration"):
        options["iteration_range"] = (0, booster.best_iteration + 1)
    given = rows.to_numpy(dtype=np.float64) if booster.feature_names is None else rows
    return booster.predict(xgboost.DMatrix(given, enable_categorical=True), **options)
