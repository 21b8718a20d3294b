"""The 252 configured classifiers that a model's predictions are compared with.

The families, their counts and their ranges are those of the paper's Table 5. Where that says "selected", the choice
is ours.

`split="grid"` takes 60 fixed rows of a table with two columns as examples, rounded to three decimals, and a grid of 20
by 20 over their bounding box. Under `table`, the reply has a line for each point. A grid point has no true label. For
the gate and the MDS map, it takes that of the table's nearest row.

`probe="library"` also runs 252 classifiers on the case's rows, on all cores and through the call cache. They have the
families and counts of the paper's Table 5, and `LIBRARY` lists them. One that cannot fit a split is judged on the
others, and ranked after those that fitted all. The sweep takes up to 2,000 examples.

- Ranking: Agreement with the model, as the mean over tables. `tables/agreement*.csv` holds all 252.
- Decision maps: The model's majority vote, with a cross where the closest classifier differs.
- Noise model: The classifier gives the majority class with the probability sigmoid(a × columns + b). The gain is the
  most that any a and b add to agreement. That maximum is always a step, so the a and b shown are those of maximum
  likelihood.
- MDS map: In two dimensions, of the mean absolute difference in accuracy over splits. Pairs with the model weigh 25.

Up to four models get figures, language models first, with up to 40 maps in each.

`probe="rule"` asks for predictions, an explanation and a NumPy expression in one JSON object. Row by row, the rule is a
request of its own. The report gives how often the rule agrees with the model's predictions and with the truth, and
draws it. The rule is read by the restricted evaluator, and never run as Python. An estimator states no rule.
"""

import math
import warnings
from collections.abc import Iterable
from importlib import metadata
from itertools import product
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tabgate import Problem
from tabgate.errors import CannotRun
from tabgate.studies.diagnostics.reference_baselines import (
    ADABOOST,
    BOOSTING,
    FOREST,
    KNN,
    LOGISTIC,
    PROCESS,
    STANDARD,
    Classifier,
)
from tabgate.study_api.cases import Floats
from tabgate.study_api.common import pack_arrays, unpack_arrays
from tabgate.study_api.models import CallCache
from tabgate.study_api.tables import array_digest, frame_digest

DECADES = (1e-3, 1e-2, 0.1, 1, 10, 100)
Settings = list[dict[str, Any]]
NO_FIT = -1
MAX_EXAMPLES = 2000
# Part of the cache key. Raise it with any change to how the classifiers are fitted.
METHOD = 1


def _each(names: str, values: Iterable[Any], **fixed: Any) -> Settings:
    """With several names, each value is a tuple."""
    keys = names.split()
    return [dict(zip(keys, value if len(keys) > 1 else [value], strict=True)) | fixed for value in values]


LOSSES = ("hinge", "log_loss", "modified_huber", "perceptron", "squared_hinge")
TREES, RATES, LEAVES = "n_estimators max_depth", "n_estimators learning_rate", "max_iter learning_rate max_leaf_nodes"

# fmt: off
FAMILIES: dict[str, tuple[str, str, Settings]] = {
    "logistic regression": (LOGISTIC, STANDARD, [
        *_each("C", [*DECADES, math.inf]),
        *_each("C l1_ratio", [(0.1, 1), (1, 1), (1, 0.5)], solver="saga"),
        {"max_iter": 1000},
    ]),
    "ridge": ("linear_model.RidgeClassifier", STANDARD, _each("alpha", [1e-3, 1e-2, 0.1, 0.5, 1, 2, 5, 10, 50, 500])),
    "SGD": ("linear_model.SGDClassifier", STANDARD, [
        *_each("loss", LOSSES),
        *_each("loss alpha", [("hinge", 1e-2), ("log_loss", 1e-2), ("log_loss", 1e-3)]),
        *_each("loss", LOSSES[:2], penalty="l1"),
    ]),
    "perceptron": ("linear_model.Perceptron", STANDARD, [
        {}, *_each("penalty alpha", product(["l1", "l2", "elasticnet"], [1e-4, 1e-3, 1e-2])),
    ]),
    # As scikit-learn now spells it: pa1 is the hinge, pa2 the squared hinge, and eta0 is C.
    "passive-aggressive": ("linear_model.SGDClassifier", STANDARD, _each(
        "learning_rate eta0", product(["pa1", "pa2"], DECADES[1:]), penalty=None,
    )),
    "linear SVC": ("svm.LinearSVC", STANDARD, [
        *_each("C", DECADES), *_each("C", [0.1, 1], loss="hinge"), *_each("C", [0.1, 1], penalty="l1"),
    ]),
    "SVC": ("svm.SVC", STANDARD, [
        *_each("C", [0.1, 1, 10]), *_each("gamma", [0.01, 0.1, 10]),
        *_each("kernel", ["linear", "sigmoid"]), *_each("degree", [2, 3], kernel="poly"),
    ]),
    "k-NN": (KNN, "", [
        *_each("n_neighbors", [1, 2, 3, 5, 7, 10, 15, 25]),
        *_each("n_neighbors", [3, 5, 10, 15, 25], weights="distance"),
    ]),
    "nearest centroid": ("neighbors.NearestCentroid", "", _each(
        "metric shrink_threshold", product(["euclidean", "manhattan"], [None, 0.1, 0.5, 1, 2]),
    )),
    "Gaussian process": (PROCESS, STANDARD, [
        *_each("kernel", product(["RBF"], [0.01, 0.1, 0.3, 0.5, 1, 2, 5, 10, 100]), optimizer=None),
        *_each("kernel", product(["Matern"], [1, 3], ["fixed"], [0.5, 1.5, 2.5]), optimizer=None),
        *_each("amplitude", [4, 10, 100], kernel=("RBF", 1), optimizer=None),
        *_each("kernel", [("RBF", 1), ("RBF", 100)]),
        {"kernel": ("RBF", 1), "optimizer": None, "multi_class": "one_vs_one"},
    ]),
    "decision tree": ("tree.DecisionTreeClassifier", "", [
        *_each("max_depth", [1, 2, 3, 5, 10, None]), *_each("max_depth", [2, 3, 5, None], criterion="entropy"),
    ]),
    "extra tree": ("tree.ExtraTreeClassifier", "", [
        *_each("max_depth", [1, 3, 5, 10, None]),
        *_each("max_depth", [3, 5, None], criterion="entropy"), *_each("max_depth", [2, 10], criterion="log_loss"),
    ]),
    "random forest": (FOREST, "", _each(TREES, [
        (10, 3), (10, None), (50, 2), (50, 4), (50, 16), (100, 2), (100, 3), (100, 8), (100, None),
        (200, 4), (500, None),
    ])),
    "AdaBoost": (ADABOOST, "", _each(RATES, [
        (10, 1), (10, 0.5), (25, 1), (25, 2), (50, 0.1), (50, 0.5), (50, 1), (100, 0.1), (100, 1),
        (200, 0.5), (500, 0.1),
    ])),
    "gradient boosting": (BOOSTING, "", [{}, *_each(f"{RATES} max_depth", [
        (10, 0.1, 3), (10, 1, 1), (25, 0.5, 2), (25, 0.1, 5), (50, 0.01, 3),
        (50, 0.1, 1), (50, 0.1, 3), (50, 1, 3), (100, 0.5, 1), (200, 0.05, 2),
    ])]),
    "histogram boosting": ("ensemble.HistGradientBoostingClassifier", "", _each(LEAVES, [
        (50, 0.01, 31), (50, 0.1, 3), (50, 0.1, 31), (50, 0.5, 7), (50, 1, 31),
        (100, 0.01, 7), (100, 0.1, 31), (100, 0.5, 3), (200, 0.1, 7), (500, 0.01, 3),
    ])),
    "bagging": ("ensemble.BaggingClassifier", "", _each("n_estimators max_samples", [
        *product([10, 50], [0.3, 0.5, 0.7, 1.0]), (100, 1.0), (200, 0.5),
    ])),
    "MLP": ("neural_network.MLPClassifier", STANDARD, [
        *_each("hidden_layer_sizes", [(8,), (32,), (100,), (32, 32), (64, 32)]),
        *_each("alpha", [1e-2, 1], hidden_layer_sizes=(32,)),
        *_each("hidden_layer_sizes learning_rate_init", [((32,), 0.01), ((32,), 0.1), ((32, 32), 0.01)]),
    ]),
    "Gaussian NB": ("naive_bayes.GaussianNB", "", _each(
        "var_smoothing", [1e-12, 1e-10, 1e-9, 1e-7, 1e-5, 1e-3, 0.1, 1, 10, 100],
    )),
    "Bernoulli NB": ("naive_bayes.BernoulliNB", "", _each("alpha binarize", [
        *product([0.01, 0.1, 0.5, 1, 10], [0]), *product([1], [0.5, 1, 2]), (0.1, 0.5), (10, 1),
    ])),
    "multinomial NB": ("naive_bayes.MultinomialNB", "MinMaxScaler", _each(
        "alpha", [1e-3, 1e-2, 0.1, 0.5, 1, 2, 5, 10, 50, 100],
    )),
    "LDA": ("discriminant_analysis.LinearDiscriminantAnalysis", "", [
        {}, *_each("shrinkage", [None, "auto", 0.1, 0.3, 0.5, 0.9], solver="lsqr"),
        *_each("shrinkage", ["auto", 0.2, 0.7], solver="eigen"),
    ]),
    "QDA": ("discriminant_analysis.QuadraticDiscriminantAnalysis", "", _each(
        "reg_param", [0, 0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9],
    )),
    "dummy": ("dummy.DummyClassifier", "", _each("strategy", ["most_frequent", "prior", "uniform", "stratified"])),
}
# fmt: on

# By family, a colon, and its settings.
LIBRARY = {
    f"{family}: {', '.join(f'{key}={value}' for key, value in each.items()) or 'defaults'}": Classifier(
        path, each, scaler
    )
    for family, (path, scaler, settings) in FAMILIES.items()
    for each in settings
}


def predict_with_library(problem: Problem, calls: CallCache) -> NDArray[np.int8]:
    """A row of predictions for each classifier, or of NO_FIT for one that cannot fit these examples."""
    examples = problem.examples
    if not problem.description.classes or not 0 < len(examples) <= MAX_EXAMPLES:
        raise CannotRun(f"probe=library needs a target with classes, and from 1 to {MAX_EXAMPLES:,} examples")
    if list(problem.test.columns) != list(examples.features.columns):
        raise CannotRun("probe=library needs every feature in the test rows")

    def compute() -> bytes:
        from tabgate.study_api.estimators import PlainEncoder

        encoder = PlainEncoder().fit(examples.features)
        data = encoder.transform(examples.features), examples.target, encoder.transform(problem.test)
        jobs = (joblib.delayed(_predict)(classifier, *data, problem.seed) for classifier in LIBRARY.values())
        return pack_arrays({"predictions": joblib.Parallel(calls.context.threads or -1, batch_size=4)(jobs)})

    rows = [frame_digest(examples.features), array_digest(examples.target), frame_digest(problem.test)]
    request = [METHOD, repr(LIBRARY), metadata.version("scikit-learn"), problem.seed, *rows]
    return calls.get_or_compute(request, compute, unpack_arrays)["predictions"]


def _predict(classifier: Classifier, train: Floats, target: NDArray[Any], test: Floats, seed: int) -> NDArray[np.int8]:
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(*classifier.steps())
    if "random_state" in model[-1].get_params():
        model[-1].set_params(random_state=seed)
    try:
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            return np.asarray(model.fit(train, target).predict(test), dtype=np.int8)
    except Exception:  # Such as more neighbours than examples, or a covariance from a class of one row.
        return np.full(len(test), NO_FIT, dtype=np.int8)
