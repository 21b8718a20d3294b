"""Results as one table, with a row for each case."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tabgate.reports.diagnostics.memory import table_verdicts, verdict_of
from tabgate.reports.measures import COSTS, FLIPPED, values_of
from tabgate.shifts import NONE
from tabgate.stats.metrics import BUILT_IN
from tabgate.store.results import Summary

FIGURES = ("task", "n_examples", "n_test", "invalid_rate", "label_mass", "seconds", "verdict")
OF_A_SHIFT = ("intact_accuracy", "intact_roc_auc", "intact_rmse", "importance")
USAGE = ("prompt_tokens", "completion_tokens", "cost", "requests", "unreadable")
PROVENANCE = ("data", "weights", "engine", "dtype", "scores", "provider", "fingerprint", "adapted")
FORMULA = re.compile(r"(?![-+]?[0-9.]+%?$|-$)\s*[=+\-@]|[\t\r]")


def results_frame(summaries: Sequence[Summary], flipped: bool = False) -> pd.DataFrame:
    memory, ordered = table_verdicts(summaries), sorted(summaries, key=reading_order)
    frame = pd.DataFrame(
        [_row(summary) | {"table_verdict": verdict_of(memory, summary) or None} for summary in ordered]
    )
    metrics = dict.fromkeys([*BUILT_IN, *(name for summary in summaries for name in summary["metrics"])])
    numbers = [
        *(f"{name}{end}" for name in metrics for end in ("", "_low", "_high")),
        *[FLIPPED] * flipped,
        *OF_A_SHIFT,
        *COSTS,
    ]
    axes = [name for name in summaries[0]["case"] if name != "renamed"]
    frame = frame.reindex(columns=[*axes, *FIGURES, "table_verdict", *numbers, *USAGE, "split_method", *PROVENANCE])
    whole = dict.fromkeys(["seed", "rows", "prompt_tokens", "completion_tokens", "requests", "unreadable"], "Int64")
    return frame.astype(whole | dict.fromkeys([*numbers, "label_mass", "cost"], "float64"))


def as_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    texts = {str(name): column.map(inert) for name, column in frame.select_dtypes(exclude="number").items()}
    return frame.assign(**texts).to_csv(index=False)


def reading_order(summary: Summary) -> tuple[Any, ...]:
    """By table, then shift from none on, then model, then more and more shots."""
    case = summary["case"]
    names = [case[name] or "" for name in ("study", "dataset", "shift", "model", "target", "serializer")]
    names[2] = "" if names[2] == NONE else re.sub(r"\d+", lambda number: number[0].zfill(6), names[2])
    shots = float("inf") if case["shots"] == "all" else case["shots"]
    return (*names, shots, case["case_id"])


def _row(summary: Summary) -> dict[str, Any]:
    row = summary["case"] | values_of(summary) | {name: summary[name] for name in FIGURES}
    for name, (value, low, high) in summary["metrics"].items():
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    row |= {f"intact_{name}": value for name, value in summary["intact"].items()}
    row["split_method"] = summary["provenance"]["split"]
    row["importance"] = summary["background"]["importance"]
    row |= {name: summary["usage"].get(name) for name in USAGE}
    return dict(row | {name: summary["provenance"].get(name) for name in PROVENANCE})
