"""The figures that a table can show for a result, with their titles, directions and ranges."""

import math
from typing import NamedTuple

from tabgate.results.record import Record
from tabgate.stats.metrics import METRICS, metric_for

FLIPPED = "roc_auc_flipped"
COST_COLUMNS = {"seconds_per_1000_rows": "seconds", "tokens_per_1000_rows": "tokens", "cost_per_1000_rows": "cost"}
METRIC_TITLES = {
    "roc_auc": "ROC-AUC",
    "f1": "F1",
    "rmse": "RMSE",
    "delta": "Δ",
    "brier": "Brier score",
    "log_loss": "log loss",
    "clipped_log_loss": "clipped log loss",
    "balanced_accuracy": "balanced accuracy",
    "ece": "calibration error",
    "average_precision": "average precision",
    "expected_cost": "expected cost",
    "mcc": "MCC",
    "mae": "MAE",
    "mape": "MAPE",
    "r2": "R²",
    FLIPPED: "flipped AUC",
}


class MetricTraits(NamedTuple):
    """A metric's direction and range. `sign` is 1 if higher is better, -1 if lower is, and 0 if it ranks nothing."""

    sign: int
    least: float = -math.inf
    most: float = math.inf


def metric_traits(name: str, task: str) -> MetricTraits:
    metric = metric_for(name, task) if name in METRICS else None
    if metric is None:
        return MetricTraits(0)
    return MetricTraits(metric.sign, *metric.limits)


def describe_direction(sign: int) -> str:
    """Say in words whether higher or lower is better."""
    return {1: "higher is better", -1: "lower is better", 0: ""}[sign]


def metric_values(record: Record) -> dict[str, float]:
    """Return a record's metrics and its costs for 1,000 rows, by name. An undefined one is NaN."""
    values = {name: estimate.value for name, estimate in record.metrics.items()}
    if "roc_auc" in values:
        values[FLIPPED] = max(values["roc_auc"], 1 - values["roc_auc"])
    usage = record.usage
    totals = {"seconds": record.seconds}
    if "prompt_tokens" in usage:
        totals["tokens"] = usage["prompt_tokens"] + usage.get("completion_tokens", 0)
    if "cost" in usage:
        totals["cost"] = usage["cost"]
    values |= {name: totals[of] * 1000 / record.n_predictions for name, of in COST_COLUMNS.items() if of in totals}
    values["invalid_rate"] = record.invalid_rate
    if record.label_mass is not None:
        values["label_mass"] = record.label_mass
    return values
