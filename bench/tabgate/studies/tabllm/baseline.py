"""TabLLM's logistic regression."""

import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_expit

import tabgate
from tabgate.errors import CannotRun
from tabgate.studies.tabllm.datasets import codes_of

MAX_FOLDS = 4
# Among settings that tie, the first is taken: the larger C, and then L1.
STRENGTHS = [10.0**power for power in range(2, -6, -1)]
L1, L2 = 1.0, 0.0


class LogisticRegression(tabgate.Provider):
    """Its encoding is fitted on all the training rows, without their labels, and its weights on the shots."""

    def tags(self, model: tabgate.ModelSpec) -> tabgate.Tags:
        return tabgate.Tags(tasks=("binary", "multiclass"), reads_train=True)

    def check(self, model: tabgate.ModelSpec) -> None:
        if model.options:
            raise ValueError("it follows a published protocol, and takes no options")

    def predict(
        self, model: tabgate.ModelSpec, problem: tabgate.Problem, backends: tabgate.Backends, progress: object
    ) -> tabgate.Predictions:
        import sklearn

        assert problem.train is not None
        labels, classes = problem.examples.target, len(problem.description.classes)
        if len(np.unique(labels)) < classes:
            raise CannotRun(f"{model.name} needs an example of each of the {classes} classes")
        started = time.perf_counter()
        encoder = _encoder(problem.train.features, problem.axes.get("dataset", ""))
        fitted = _searched(encoder.transform(problem.examples.features), labels, problem.seed)
        # Rounded, so that equal rows tie on every machine.
        margins = fitted.decision_function(encoder.transform(problem.test)).round(10)
        logits = np.column_stack([np.zeros_like(margins), margins]) if classes == 2 else log_expit(margins)
        predictions = tabgate.Predictions.from_logprobs(logits)
        provenance = {"engine": "estimator", "scikit-learn": sklearn.__version__, "scores": "probabilities"}
        seconds = time.perf_counter() - started
        return tabgate.Predictions(predictions.values, predictions.scores, seconds=seconds, provenance=provenance)


def _in_order_of_codes(column: "pd.Series[Any]", dataset: str) -> list[Any]:
    """Where L1 has many equal solutions, the one that liblinear finds depends on the order of the columns."""
    codes = codes_of(dataset, str(column.name))
    missing = [np.nan] if column.isna().any() else []
    return [*sorted(column.dropna().unique(), key=lambda word: codes.get(word, word)), *missing]


def _encoder(train: pd.DataFrame, dataset: str) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = list(train.select_dtypes(include="number"))
    categories = list(train.select_dtypes(exclude="number"))
    levels = [_in_order_of_codes(train[name], dataset) for name in categories]
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()), numbers),
        (OneHotEncoder(categories=levels, handle_unknown="ignore", sparse_output=False), categories),
    )
    return columns.fit(train)


def _searched(features: Any, labels: Any, seed: int) -> Any:
    """With one example of some class, no fold could be scored, and the first setting is taken."""
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    candidates = [_model(strength, penalty, labels, seed) for strength in STRENGTHS for penalty in (L1, L2)]
    count = min(MAX_FOLDS, int(np.bincount(labels).min()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Liblinear failed to converge")
        best = 0
        if count > 1:
            folds = StratifiedKFold(count, shuffle=True, random_state=seed)
            scoring = "roc_auc" if labels.max() == 1 else "roc_auc_ovr"
            scores = [cross_val_score(each, features, labels, cv=folds, scoring=scoring).mean() for each in candidates]
            best = int(np.argmax(scores))
        return candidates[best].fit(features, labels)


def _model(strength: float, l1_ratio: float, labels: Any, seed: int) -> Any:
    from sklearn import linear_model
    from sklearn.multiclass import OneVsRestClassifier

    model = linear_model.LogisticRegression(
        solver="liblinear", l1_ratio=l1_ratio, class_weight="balanced", max_iter=200, random_state=seed
    )
    # From 1.10 on, scikit-learn wants alpha = 1 / C.
    model.set_params(**{"alpha": 1 / strength} if hasattr(model, "alpha") else {"C": strength})
    return model if labels.max() == 1 else OneVsRestClassifier(model)
