"""Results with planted predictions."""

from dataclasses import replace

import numpy as np

from support import make_case
from tabgate.compare.checks import make_checks
from tabgate.compare.decision import Levels
from tabgate.core.settings import Thresholds
from tabgate.core.storage import pack_arrays
from tabgate.gate.snapshot import Golden
from tabgate.gate.verdicts import Rules, judge
from tabgate.models.predictions import Predictions
from tabgate.running.result import Result, sample_of
from tabgate.stats.metrics import measure
from tabgate.store.results import Store, Stored

LABELS = np.arange(400) % 2


def scores_with(skill, seed=0, labels=LABELS):
    return skill * (labels - 0.5) + np.random.RandomState(seed).normal(size=len(labels))


def make_result(scores, labels=LABELS, extras=None, provenance=None, caveats=(), features=None, **case):
    """Of a regression where the labels are floats."""
    regression, rows = labels.dtype.kind == "f", np.arange(len(labels))
    values = scores if regression else np.where(np.isnan(scores), np.nan, scores > 0)
    predictions, task = (
        Predictions(values, None if regression else scores, extras or {}),
        "regression" if regression else "binary",
    )
    provenance = {"data": "d", "test_rows": "t", "split": "s", "weights": "w"} | (provenance or {})
    metrics = measure(task, sample_of(rows, labels, predictions.arrays(), provenance))
    return Result(make_case(**case), task, 8, rows, labels, predictions, metrics, provenance, caveats, features)


def judged(result, **fields):
    """Its record as the plugin stores it."""
    return replace(result.record(), **{"verdict": "passed"} | fields)


def stored(folder, results):
    store = Store(folder)
    for when, result in enumerate(results):
        store.put(judged(result, when=when), pack_arrays(result.stored_arrays()))
    return Stored(store)


def verdict_on(new, old, metric=None, where=None, limits=None, margin=None, cases=1, **rules):
    """`old` is a result or a golden."""
    limits = limits or Thresholds()
    checks = make_checks(new, limits, metric, where, margin)
    golden = Golden.of(old) if isinstance(old, Result) else old
    return judge(new, golden, checks, Rules(limits, Levels.of(limits.alpha, cases * len(checks)), **rules), not metric)
