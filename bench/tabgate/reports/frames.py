"""Results as one table, with a row for each case."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tabgate.reports.entries import reading_order
from tabgate.reports.measures import COSTS, FLIPPED, values_of
from tabgate.reports.table_verdicts import TableVerdicts
from tabgate.run.record import Record
from tabgate.stats.metrics import BUILT_IN

FIGURES = ("task", "n_examples", "n_test", "invalid_rate", "label_mass", "seconds", "verdict")
OF_A_SHIFT = ("intact_accuracy", "intact_roc_auc", "intact_rmse", "importance")
USAGE = ("prompt_tokens", "completion_tokens", "cost", "requests", "unreadable")
PROVENANCE = ("data", "weights", "engine", "dtype", "scores", "provider", "fingerprint", "adapted")
FORMULA = re.compile(r"(?![-+]?[0-9.]+%?$|-$)\s*[=+\-@]|[\t\r]")


def results_frame(
    records: Sequence[Record], flipped: bool = False, verdicts: TableVerdicts | None = None
) -> pd.DataFrame:
    verdicts = verdicts or TableVerdicts(records)
    records = sorted(records, key=reading_order)
    cases = [record.case.columns() for record in records]
    frame = pd.DataFrame([case | _figures(record, verdicts) for case, record in zip(cases, records, strict=True)])
    axes = dict.fromkeys(name for case in cases for name in case if name != "renamed")
    metrics = dict.fromkeys([*BUILT_IN, *(name for record in records for name in record.metrics)])
    numbers = [f"{name}{end}" for name in metrics for end in ("", "_low", "_high")]
    if flipped:
        numbers.append(FLIPPED)
    numbers += [*OF_A_SHIFT, *COSTS]
    frame = frame.reindex(columns=[*axes, *FIGURES, "table_verdict", *numbers, *USAGE, "split_method", *PROVENANCE])
    whole = dict.fromkeys(["seed", "rows", "prompt_tokens", "completion_tokens", "requests", "unreadable"], "Int64")
    return frame.astype(whole | dict.fromkeys([*numbers, "label_mass", "cost"], "float64"))


def as_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    texts = {str(name): column.map(inert) for name, column in frame.select_dtypes(exclude="number").items()}
    return frame.assign(**texts).to_csv(index=False)


def _figures(record: Record, verdicts: TableVerdicts) -> dict[str, Any]:
    row: dict[str, Any] = values_of(record) | {name: getattr(record, name) for name in FIGURES}
    for name, (value, low, high) in record.metrics.items():
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    row |= {f"intact_{name}": value for name, value in record.intact.items()}
    row["table_verdict"] = verdicts.word(record) or None
    row["split_method"] = record.provenance.get("split")
    row["importance"] = record.background.importance
    row |= {name: record.usage.get(name) for name in USAGE}
    return row | {name: record.provenance.get(name) for name in PROVENANCE}
