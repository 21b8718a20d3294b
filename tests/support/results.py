"""Results with planted predictions."""

from dataclasses import replace

import numpy as np

from support import make_case
from tabgate.compare.checks import make_checks
from tabgate.compare.decision import ErrorRates
from tabgate.core.settings import GateSettings
from tabgate.core.storage import pack_arrays
from tabgate.gate.goldens.golden import Golden
from tabgate.gate.verdicts import GateRules, judge
from tabgate.models.predictions import Predictions
from tabgate.results.reader import ResultReader
from tabgate.results.result import Result, sample_from_arrays
from tabgate.results.store import ResultStore
from tabgate.stats.metrics import estimate_all_metrics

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
    metrics = estimate_all_metrics(task, sample_from_arrays(rows, labels, predictions.arrays(), provenance))
    return Result(make_case(**case), task, 8, rows, labels, predictions, metrics, provenance, caveats, features)


def judged(result, **fields):
    """Its record as the plugin stores it."""
    return replace(result.record(), **{"verdict": "passed"} | fields)


def stored(folder, results):
    store = ResultStore(folder)
    for when, result in enumerate(results):
        store.put(judged(result, when=when), pack_arrays(result.stored_arrays()))
    return ResultReader(store)


def verdict_on(new, old, metric=None, where=None, limits=None, margin=None, cases=1, **rules):
    """`old` is a result or a golden."""
    limits = limits or GateSettings()
    checks = make_checks(new, limits, metric, where, margin)
    golden = Golden.of(old) if isinstance(old, Result) else old
    return judge(
        new, golden, checks, GateRules(limits, ErrorRates.of(limits.alpha, cases * len(checks)), **rules), not metric
    )
