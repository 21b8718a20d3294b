"""Results as one table, with a row for each case."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tabgate.shifts import NONE
from tabgate.stats.metrics import BUILT_IN
from tabgate.store import Summary

FIGURES = ("task", "n_examples", "n_test", "invalid_rate", "label_mass", "seconds", "verdict")
OF_A_SHIFT = ("intact_accuracy", "intact_roc_auc", "intact_rmse", "importance")
USAGE = ("prompt_tokens", "completion_tokens", "cost", "requests", "unreadable")
PROVENANCE = ("data", "weights", "engine", "dtype", "scores", "provider", "fingerprint", "adapted")


def results_frame(summaries: Sequence[Summary]) -> pd.DataFrame:
    frame = pd.DataFrame([_row(summary) for summary in sorted(summaries, key=reading_order)])
    metrics = dict.fromkeys([*BUILT_IN, *(name for summary in summaries for name in summary["metrics"])])
    numbers = [*(f"{name}{end}" for name in metrics for end in ("", "_low", "_high")), *OF_A_SHIFT]
    axes = [name for name in summaries[0]["case"] if name != "renamed"]
    frame = frame.reindex(columns=[*axes, *FIGURES, *numbers, *USAGE, "split_method", *PROVENANCE])
    whole = dict.fromkeys(["seed", "rows", "prompt_tokens", "completion_tokens", "requests", "unreadable"], "Int64")
    return frame.astype(whole | dict.fromkeys([*numbers, "label_mass", "cost"], "float64"))


def reading_order(summary: Summary) -> tuple[Any, ...]:
    """By table, then shift from none on, then model, then more and more shots."""
    case = summary["case"]
    names = [case[name] or "" for name in ("study", "dataset", "shift", "model", "target", "serializer")]
    names[2] = "" if names[2] == NONE else re.sub(r"\d+", lambda number: number[0].zfill(6), names[2])
    shots = float("inf") if case["shots"] == "all" else case["shots"]
    return (*names, shots, case["case_id"])


def _row(summary: Summary) -> dict[str, Any]:
    row = summary["case"] | {name: summary[name] for name in FIGURES}
    for name, (value, low, high) in summary["metrics"].items():
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    row |= {f"intact_{name}": value for name, value in summary["intact"].items()}
    row["split_method"] = summary["provenance"]["split"]
    row["importance"] = summary["background"]["importance"]
    row |= {name: summary["usage"].get(name) for name in USAGE}
    return dict(row | {name: summary["provenance"].get(name) for name in PROVENANCE})
