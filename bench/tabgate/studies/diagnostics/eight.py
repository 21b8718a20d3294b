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
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tabgate import Backends, ModelSpec, Problem, Setup, register_model
from tabgate.data.splits import Split
from tabgate.data.table import Table
from tabgate.errors import CannotRun, ModelError
from tabgate.models.estimators.providers import Baseline
from tabgate.models.specs import GROUPS
from tabgate.running.preparation import split_for, with_examples
from tabgate.studies.diagnostics.tables import paper_coding

MAJORITY = "majority"
# The Gaussian process takes cubic time.
MOST_EXAMPLES = 2000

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

    from tabgate.models.estimators.steps import PlainEncoder

    if task == "regression":
        raise ValueError("it is a classifier")
    *scalers, model = EIGHT[name].steps()
    return make_pipeline(PlainEncoder(), *scalers, model.set_params(**options))


def _of_sklearn(path: str) -> Any:
    if path == LOGISTIC:
        from tabgate.models.estimators.steps import Logistic

        return Logistic
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"sklearn.{module}"), name)


def reference_accuracies(setup: Setup, backends: Backends) -> dict[str, float]:
    """By baseline, without one that cannot fit these examples."""
    case, table = setup.case, setup.table
    known = _KNOWN.setdefault(table, {})
    key = (case.fold, case.rows, case.shots, case.seed, case.ratio, case.order)
    if key not in known:
        train, test = split_for(case, table)
        split, _ = with_examples(case, table, train, test)
        known[key] = _accuracies(paper_coding(setup, split), setup.seed, backends)
    return known[key]


def _accuracies(split: Split, seed: int, backends: Backends) -> dict[str, float]:
    problem = Problem(split.description, split.examples, split.test.features, seed)
    answers = {MAJORITY: np.full(len(split.test), float(np.bincount(split.train.target).argmax()))}
    for name in EIGHT:
        if name != "gp" or len(split.examples) <= MOST_EXAMPLES:
            with suppress(ModelError, CannotRun):
                answers[name] = backends.predict(ModelSpec(name, "", name), problem).values
    return {name: float((values == split.test.target).mean()) for name, values in answers.items()}
