"""The eight fixed baselines of "Why Large Language Models Fail at Tabular Prediction". None is tuned."""

import importlib
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from tabgate.models.catalog import register_model
from tabgate.models.estimators.providers import Baseline
from tabgate.models.specs import GROUPS


class Classifier(NamedTuple):
    """A class of scikit-learn with its settings, and the scaler before it. `kernel` holds a class and its arguments."""

    path: str
    settings: Mapping[str, Any]
    scaler: str = ""

    def steps(self) -> list[Any]:
        settings = dict(self.settings)
        kernel = settings.get("kernel")
        if isinstance(kernel, tuple):
            kind, *arguments = kernel
            settings["kernel"] = _of_sklearn(f"gaussian_process.kernels.{kind}")(*arguments)
        if "amplitude" in settings:
            settings["kernel"] *= settings.pop("amplitude")
        scalers = [_of_sklearn(f"preprocessing.{self.scaler}")()] if self.scaler else []
        return [*scalers, _of_sklearn(self.path)().set_params(**settings)]


STANDARD = "StandardScaler"
KNN, FOREST = "neighbors.KNeighborsClassifier", "ensemble.RandomForestClassifier"
LOGISTIC, PROCESS = "linear_model.LogisticRegression", "gaussian_process.GaussianProcessClassifier"
ADABOOST, BOOSTING = "ensemble.AdaBoostClassifier", "ensemble.GradientBoostingClassifier"

EIGHT = {
    **{f"knn{count}": Classifier(KNN, {"n_neighbors": count}) for count in (1, 5, 10)},
    "rf-depth8": Classifier(FOREST, {"max_depth": 8}),
    "logreg-l2": Classifier(LOGISTIC, {"max_iter": 1000}, STANDARD),
    "adaboost": Classifier(ADABOOST, {"n_estimators": 100}),
    "gbt": Classifier(BOOSTING, {}),
    "gp": Classifier(PROCESS, {"kernel": ("RBF", 100.0)}, STANDARD),
}


def register_baselines() -> None:
    for name in EIGHT:
        register_model(name, Baseline(partial(one_of_eight, name)))
    GROUPS["eight-baselines"] = tuple(EIGHT)


def one_of_eight(name: str, task: str, options: Mapping[str, Any]) -> Any:
    from sklearn.pipeline import make_pipeline

    from tabgate.models.estimators.plain_encoder import PlainEncoder

    if task == "regression":
        raise ValueError("it is a classifier")
    *scalers, model = EIGHT[name].steps()
    return make_pipeline(PlainEncoder(), *scalers, model.set_params(**options))


def _of_sklearn(path: str) -> Any:
    if path == LOGISTIC:
        from tabgate.models.estimators.logistic import Logistic

        return Logistic
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"sklearn.{module}"), name)
