"""What a table can show of a result: its metrics, and a few figures that follow from them or from its usage."""

import math
from typing import NamedTuple

from tabgate.stats.metrics import METRICS, metric_for
from tabgate.store.results import Summary

FLIPPED = "roc_auc_flipped"
COSTS = {"seconds_per_1000_rows": "seconds", "tokens_per_1000_rows": "tokens", "cost_per_1000_rows": "cost"}
SHARES = ("invalid_rate", "label_mass")
TITLES = {
    "roc_auc": "ROC-AUC",
    "f1": "F1",
    "rmse": "RMSE",
    "delta": "Δ",
    "brier": "Brier score",
    "log_loss": "log loss",
    "ece": "calibration error",
    FLIPPED: "flipped AUC",
}


class Traits(NamedTuple):
    """`sign` is 0 for a figure by which models are not ranked."""

    sign: int
    least: float = -math.inf
    most: float = math.inf


def traits_of(name: str, task: str) -> Traits:
    if name not in METRICS or not (metric := metric_for(name, task)):
        return Traits(0)
    least = 0 if name in ("rmse", "brier", "log_loss", "ece") else -math.inf
    return Traits(metric.sign, 0, 1) if name in ("roc_auc", "f1", "accuracy") else Traits(metric.sign, least)


def values_of(summary: Summary) -> dict[str, float | None]:
    """None for a figure that the result should have, and that is not defined."""
    values = {name: estimate[0] for name, estimate in summary["metrics"].items()}
    if "roc_auc" in values:
        values[FLIPPED] = None if (area := values["roc_auc"]) is None else max(area, 1 - area)
    usage = summary["usage"]
    totals = {"seconds": summary["seconds"], "cost": usage.get("cost")}
    totals["tokens"] = usage["prompt_tokens"] + usage["completion_tokens"] if "prompt_tokens" in usage else None
    values |= {
        name: totals[of] * 1000 / summary["n_predictions"] for name, of in COSTS.items() if totals[of] is not None
    }
    return values | {name: summary[name] for name in SHARES if summary[name] is not None}
