"""A Bayesian search over a baseline's settings, with folds and ranges that fit the number of examples."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils.metaestimators import available_if
from threadpoolctl import threadpool_limits

MAX_FOLDS, MAX_SEARCHED_ROWS, FEW_ROWS = 4, 2000, 10_000


class SampleSizes(NamedTuple):
    """The number of examples, the size of the search's smallest training fold, and its rarest class's count."""

    examples: int
    fitted: int
    rarest: int
    seed: int | None


@dataclass(frozen=True)
class SearchSpace:
    """What to search and what to set.

    Attributes:
        ranges: The searched ranges, in scikit-optimize's notation.
        start: Values for the parameters that are not searched.
        final: Values for the last fit only.
    """

    ranges: dict[str, Any]
    start: dict[str, Any] = field(default_factory=dict)
    final: dict[str, Any] = field(default_factory=dict)


def _offers(method: str) -> Any:
    return available_if(lambda tuned: hasattr(tuned.model, method))


class Tuned(BaseEstimator):  # type: ignore[misc]
    """`model` with the settings that cross-validate best by squared error. Those named in `fixed` are left alone."""

    LIBRARIES = ("scikit-optimize",)

    def __init__(
        self,
        model: Any,
        space: Callable[[SampleSizes], SearchSpace],
        fixed: tuple[str, ...] = (),
        search_steps: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.model = model
        self.space = space
        self.fixed = fixed
        self.search_steps = search_steps
        self.random_state = random_state

    def fit(self, features: Any, target: NDArray[Any]) -> Self:
        searched = np.random.RandomState(self.random_state).permutation(len(target))[:MAX_SEARCHED_ROWS]
        folds = self._folds(target[searched]) if self.search_steps else []
        fits = [target[searched[train]] for train, _ in folds] or [target]
        classes = is_classifier(self.model)
        counts = [np.bincount(each, minlength=target.max() + 1).min() if classes else len(each) for each in fits]
        space = self.space(SampleSizes(len(target), min(map(len, fits)), int(min(counts)), self.random_state))

        model = clone(self.model).set_params(**self._free(space.start))
        ranges = {name: span for name, span in self._free(space.ranges).items() if span[0] != span[1]}
        with _threads(len(target)):
            self.best_params_ = self._search(model, ranges, features[searched], target[searched], folds)
            self.model_ = model.set_params(**self.best_params_, **self._free(space.final)).fit(features, target)
        if classes:
            self.classes_ = self.model_.classes_
        return self

    def predict(self, features: Any) -> Any:
        return self.model_.predict(features)

    @_offers("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, features: Any) -> Any:
        return self.model_.predict_proba(features)

    @_offers("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, features: Any) -> Any:
        return self.model_.decision_function(features)

    def _free(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if name not in self.fixed}

    def _folds(self, target: NDArray[Any]) -> list[Any]:
        """Return the cross-validation folds, or none if some fit would see only one class or value."""
        classes = is_classifier(self.model)
        count = min(MAX_FOLDS, sorted([0, *np.bincount(target)])[-2] if classes else len(target) // 2)
        if count < 2:
            return []
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            splitter = (StratifiedKFold if classes else KFold)(count, shuffle=True, random_state=self.random_state)
            return list(splitter.split(target, target))

    def _search(
        self, model: Any, ranges: dict[str, Any], features: Any, target: NDArray[Any], folds: list[Any]
    ) -> dict[str, Any]:
        if not (folds and ranges and self.search_steps):
            return {}
        from skopt import BayesSearchCV
        from skopt.utils import cook_estimator, dimensions_aslist

        # Left to build this Gaussian process itself, scikit-optimize gives it an `n_jobs`, which fails from
        # scikit-learn 1.10 on. The seed is drawn as it would draw it.
        random = np.random.RandomState(self.random_state)
        seed = random.randint(0, np.iinfo(np.int32).max)
        surrogate = cook_estimator("GP", dimensions_aslist(ranges), random_state=seed)
        # The next setting is the best of seeded random ones. An optimiser's last digits would depend on the machine.
        optimiser = {
            "base_estimator": surrogate,
            "n_initial_points": min(10, self.search_steps * 3 // 4) or 1,
            "acq_optimizer": "sampling",
            "acq_optimizer_kwargs": {"n_points": 1000},
        }
        search = BayesSearchCV(
            model,
            ranges,
            optimizer_kwargs=optimiser,
            n_iter=self.search_steps,
            scoring=_negative_squared_error,
            cv=folds,
            refit=False,
            random_state=random,
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The objective has been evaluated")
            return dict(search.fit(features, target).best_params_)


def _negative_squared_error(model: Any, features: Any, target: NDArray[Any]) -> float:
    """Score by Brier's score or squared error. On a fold of two rows, AUC and accuracy would nearly always tie."""
    if not is_classifier(model):
        return -float(np.square(model.predict(features) - target).mean())
    gaps = model.predict_proba(features) - (model.classes_ == target[:, None])
    return -round(float(np.square(gaps).sum(axis=1).mean()), 10)


def _threads(rows: int) -> AbstractContextManager[Any]:
    """Limit a fit on few rows to one thread, where more would only slow it down."""
    return threadpool_limits(1) if rows < FEW_ROWS else nullcontext()
