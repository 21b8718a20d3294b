"""What a normalised score is measured against: the majority class and the eight baselines, on the unshifted rows."""

from contextlib import suppress
from typing import Any

import numpy as np

from tabgate.engines.cache import CallCache
from tabgate.errors import ModelError
from tabgate.models.classical import EIGHT
from tabgate.models.estimators.predicting import predict_with_estimator
from tabgate.models.predictions import Problem
from tabgate.models.specs import ModelSpec
from tabgate.run.case import Case
from tabgate.run.preparation import Setup

MAJORITY = "majority"
# The Gaussian process takes cubic time.
MOST_EXAMPLES = 2000


class References:
    """Accuracies by baseline. All models and shifts of one split share them."""

    def __init__(self, calls: CallCache) -> None:
        self._calls = calls
        self._known: dict[tuple[Any, ...], dict[str, float]] = {}

    def of(self, case: Case, setup: Setup) -> dict[str, float]:
        """Without a baseline that cannot fit these examples."""
        key = (setup.table, case.fold, case.rows, case.shots, case.seed, case.ratio, case.order)
        if key not in self._known:
            split = setup.plain
            problem = Problem(split.description, split.examples, split.test.features, case.seed or 0)
            answers = {MAJORITY: np.full(len(split.test), float(np.bincount(split.train.target).argmax()))}
            for name in (name for name in EIGHT if name != "gp" or len(split.examples) <= MOST_EXAMPLES):
                with suppress(ModelError):
                    answers[name] = predict_with_estimator(ModelSpec(name, "", name), problem, self._calls, {}).values
            self._known[key] = {name: float((values == split.test.target).mean()) for name, values in answers.items()}
        return self._known[key]
