"""What a table can show of a result: its metrics, and a few figures that follow from them or from its usage."""

import math
from typing import NamedTuple

from tabgate.running.record import Record
from tabgate.stats.metrics import METRICS, metric_for

FLIPPED = "roc_auc_flipped"
COSTS = {"seconds_per_1000_rows": "seconds", "tokens_per_1000_rows": "tokens", "cost_per_1000_rows": "cost"}
TITLES = {
    "roc_auc": "ROC-AUC",
    "f1": "F1",
    "rmse": "RMSE",
    "delta": "Δ",
    "brier": "Brier score",
    "log_loss": "log loss",
    "clipped_log_loss": "clipped log loss",
    "balanced_accuracy": "balanced accuracy",
    "ece": "calibration error",
    FLIPPED: "flipped AUC",
}


class Traits(NamedTuple):
    """`sign` is 0 for a figure by which models are not ranked."""

    sign: int
    least: float = -math.inf
    most: float = math.inf


def traits_of(name: str, task: str) -> Traits:
    metric = metric_for(name, task) if name in METRICS else None
    if metric is None:
        return Traits(0)
    least = 0 if name in ("rmse", "brier", "log_loss", "clipped_log_loss", "ece") else -math.inf
    is_a_share = name in ("roc_auc", "f1", "accuracy", "balanced_accuracy")
    return Traits(metric.sign, 0, 1) if is_a_share else Traits(metric.sign, least)


def direction(sign: int) -> str:
    """For a reader who does not know the metric."""
    return {1: "higher is better", -1: "lower is better", 0: ""}[sign]


def values_of(record: Record) -> dict[str, float]:
    """NaN for a figure that the result should have, and that is not defined."""
    values = {name: estimate.value for name, estimate in record.metrics.items()}
    if "roc_auc" in values:
        values[FLIPPED] = max(values["roc_auc"], 1 - values["roc_auc"])
    usage = record.usage
    totals = {"seconds": record.seconds}
    if "prompt_tokens" in usage:
        totals["tokens"] = usage["prompt_tokens"] + usage.get("completion_tokens", 0)
    if "cost" in usage:
        totals["cost"] = usage["cost"]
    values |= {name: totals[of] * 1000 / record.n_predictions for name, of in COSTS.items() if of in totals}
    values["invalid_rate"] = record.invalid_rate
    if record.label_mass is not None:
        values["label_mass"] = record.label_mass
    return values
