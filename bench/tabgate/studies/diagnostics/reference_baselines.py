"""The paper's eight fixed baselines, none of them tuned, and the reference accuracies that they give.

The normalised score is (accuracy - majority) / (best - majority). *Majority* always predicts the training fold's
commonest class. *Best* is the highest mean of the eight baselines on the unmodified table, over the same splits, failed
ones included. Every `cv` case fits them, through the call cache, so they need no run of their own. `--model
eight-baselines` runs them as models.

- `knn1`, `knn5`, `knn10`: Unscaled
- `rf-depth8`: 100 trees of depth 8. The paper says only that the depth is limited.
- `logreg-l2`: Standardised, with 1,000 iterations
- `adaboost`, `gbt`: 100 estimators
- `gp`: Standardised. An RBF kernel, whose length scale is optimised from 100. It is no part of the reference beyond
  2,000 examples.

A table on which *best* is not 0.05 above *majority* has nothing to learn. It is named, and left out of means and
trends, where its small denominator would swamp the rest.
"""

import importlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tabgate import Backends, EstimatorProvider, ModelSpec, Problem, Setup, Split, register_model, register_model_group
from tabgate.errors import CannotRun, ModelError
from tabgate.studies.diagnostics.datasets import paper_coding
from tabgate.study_api.cases import split_with_examples, train_test_rows
from tabgate.study_api.tables import Table

MAJORITY = "majority"
# The Gaussian process takes cubic time.
MAX_EXAMPLES = 2000

# All models and shifts of one split share them. A run loads its tables anew.
_KNOWN: WeakKeyDictionary[Table, dict[tuple[Any, ...], dict[str, float]]] = WeakKeyDictionary()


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

REFERENCE_BASELINES = {
    **{f"knn{count}": Classifier(KNN, {"n_neighbors": count}) for count in (1, 5, 10)},
    "rf-depth8": Classifier(FOREST, {"max_depth": 8}),
    "logreg-l2": Classifier(LOGISTIC, {"max_iter": 1000}, STANDARD),
    "adaboost": Classifier(ADABOOST, {"n_estimators": 100}),
    "gbt": Classifier(BOOSTING, {}),
    "gp": Classifier(PROCESS, {"kernel": ("RBF", 100.0)}, STANDARD),
}


class ReferenceBaseline(EstimatorProvider):
    encodes_text = True

    def estimator(self, model: ModelSpec, task: str) -> Any:
        return build_reference_baseline(model.location, task, model.options)


def register_baselines() -> None:
    for name in REFERENCE_BASELINES:
        register_model(name, ReferenceBaseline())
    register_model_group("eight-baselines", REFERENCE_BASELINES)


def build_reference_baseline(name: str, task: str, options: Mapping[str, Any]) -> Any:
    from sklearn.pipeline import make_pipeline

    from tabgate.study_api.estimators import PlainEncoder

    if task == "regression":
        raise ValueError("it is a classifier")
    *scalers, model = REFERENCE_BASELINES[name].steps()
    return make_pipeline(PlainEncoder(), *scalers, model.set_params(**options))


def _of_sklearn(path: str) -> Any:
    if path == LOGISTIC:
        from tabgate.study_api.estimators import Logistic

        return Logistic
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"sklearn.{module}"), name)


def reference_accuracies(setup: Setup, backends: Backends) -> dict[str, float]:
    """Return each baseline's accuracy, leaving out any that cannot fit these examples."""
    case, table = setup.case, setup.table
    known = _KNOWN.setdefault(table, {})
    key = (case.fold, case.rows, case.shots, case.seed, case.ratio, case.order)
    if key not in known:
        train, test = train_test_rows(case, table)
        split, _ = split_with_examples(case, table, train, test)
        known[key] = _accuracies(paper_coding(setup, split), setup.seed, backends)
    return known[key]


def _accuracies(split: Split, seed: int, backends: Backends) -> dict[str, float]:
    problem = Problem(split.description, split.examples, split.test.features, seed)
    answers = {MAJORITY: np.full(len(split.test), float(np.bincount(split.train.target).argmax()))}
    for name in REFERENCE_BASELINES:
        if name != "gp" or len(split.examples) <= MAX_EXAMPLES:
            with suppress(ModelError, CannotRun):
                answers[name] = backends.predict(ModelSpec(name, "", name), problem).values
    return {name: float((values == split.test.target).mean()) for name, values in answers.items()}
