"""Every classifier of the library on one problem, in parallel and through the call cache."""

import warnings
from importlib import metadata
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tabgate.core.storage import pack_arrays, unpack_arrays
from tabgate.data.table import array_digest, frame_digest
from tabgate.engines.cache import CallCache
from tabgate.errors import CannotRun
from tabgate.models.predictions import Problem
from tabgate.stats.sample import Floats
from tabgate.studies.diagnostics.eight import Classifier
from tabgate.studies.diagnostics.library import LIBRARY

NO_FIT = -1
MOST_EXAMPLES = 2000
# Part of the cache key. Raise it with any change to how the classifiers are fitted.
METHOD = 1


def sweep(problem: Problem, calls: CallCache) -> NDArray[np.int8]:
    """A row of predictions for each classifier, or of NO_FIT for one that cannot fit these examples."""
    examples = problem.examples
    if not problem.description.classes or not 0 < len(examples) <= MOST_EXAMPLES:
        raise CannotRun(f"the library needs classes, and from 1 to {MOST_EXAMPLES:,} examples")
    if list(problem.test.columns) != list(examples.features.columns):
        raise CannotRun("the library needs every feature in the test rows")

    def compute() -> bytes:
        from tabgate.models.estimators.plain_encoder import PlainEncoder

        encoder = PlainEncoder().fit(examples.features)
        data = encoder.transform(examples.features), examples.target, encoder.transform(problem.test)
        jobs = (joblib.delayed(_predict)(classifier, *data, problem.seed) for classifier in LIBRARY.values())
        return pack_arrays({"predictions": joblib.Parallel(calls.context.threads or -1, batch_size=4)(jobs)})

    rows = [frame_digest(examples.features), array_digest(examples.target), frame_digest(problem.test)]
    request = [METHOD, repr(LIBRARY), metadata.version("scikit-learn"), problem.seed, *rows]
    return calls.remember(request, compute, unpack_arrays)["predictions"]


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
