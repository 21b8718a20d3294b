"""A table with any axes down and across, in which models meet only on the cases that they share."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tabgate.reports.entries import Entry, by_model, grouped, in_order
from tabgate.reports.means import Contest, Mean, contest
from tabgate.reports.measures import COSTS, FLIPPED, TITLES
from tabgate.reports.notes import counted
from tabgate.reports.section import Bold, Line, Title, number
from tabgate.store.reader import Stored

MISSING, NOT_SHARED = "-", "not shared"
CAPTIONS = {"shots": "{} shots", "seed": "seed {}", "fold": "fold {}"}
FLIPPED_NOTE = (
    "A flipped column is the mean of max(AUC, 1 - AUC), as LLMTabBench reports it. It flatters a model that ranks rows "
    "at random or the wrong way round, and is only for comparing with those figures."
)


@dataclass(frozen=True)
class Pivot:
    """`contests` are by the values of the `axes`, which are the rows and columns other than the model."""

    rows: list[str]
    columns: list[str]
    metric: str
    contests: dict[tuple[Any, ...], Contest]
    setting: str

    @property
    def axes(self) -> list[str]:
        return [axis for axis in (*self.rows, *self.columns) if axis != "model"]

    @property
    def legend(self) -> str:
        left_out = sum(each.left_out for each in self.contests.values())
        parts = [
            f"{TITLES.get(self.metric, self.metric)}{f', with {self.setting}' * bool(self.setting)}:",
            "mean ± standard deviation over seeds"
            + ", and in brackets the number of tables" * ("dataset" not in self.axes)
            + ".",
            "Bold marks the best model, and those that a paired test cannot tell from it."
            * any(each.leaders for each in self.contests.values()),
            f"Models meet only on the cases that they share, which leaves out {counted(left_out, 'result')}."
            * bool(left_out),
        ]
        if set(self.columns) - {"model", "setting", "family"} and not {"dataset", "shots"} <= set(self.axes):
            parts.append("Only cells that differ in nothing but the model are certain to be over the same cases.")
        return " ".join(filter(None, parts))

    def lines(self, flipped: bool = False) -> list[Line]:
        cells: dict[tuple[Any, ...], dict[tuple[Any, ...], str]] = defaultdict(dict)
        for key, found in self.contests.items():
            for model, mean in found.means.items():
                values = dict(zip(self.axes, key, strict=True)) | {"model": model}
                row, column = (tuple(values[axis] for axis in axes) for axes in (self.rows, self.columns))
                text = self._cell(mean)
                cells[row][*column, 0] = Bold(text) if model in found.leaders else text
                if flipped and self.metric == "roc_auc":
                    cells[row][*column, 1] = self._cell(mean and Mean(mean.entries, FLIPPED))
        columns = sorted({column for own in cells.values() for column in own}, key=in_order)
        return [
            {axis: MISSING if value is None else str(value) for axis, value in zip(self.rows, row, strict=True)}
            | {self._title(column): cells[row].get(column, MISSING) for column in columns}
            for row in sorted(cells, key=in_order)
        ]

    def _cell(self, mean: Mean | None) -> str:
        return cell_text(mean) + f" ({len(mean.tables)})" * ("dataset" not in self.axes) if mean else NOT_SHARED

    def _title(self, column: tuple[Any, ...]) -> str:
        *values, flipped = column
        words = [
            f"no {axis}" if value is None else CAPTIONS.get(axis, "{}").format(value)
            for axis, value in zip(self.columns, values, strict=True)
        ]
        first, *rest = [*(words or [TITLES.get(self.metric, self.metric)]), *["flipped"] * flipped]
        return Title(first, ", ".join(rest)) if rest else first


def cell_text(mean: Mean) -> str:
    """Seeds that change nothing show no spread, since ± 0 would be taken for certainty."""
    if mean.metric in COSTS:
        return number(mean.value, ",.0f" if mean.value >= 100 else ".3g")
    return value_text(mean, f" ± {mean.spread:.3f}" * (mean.spread > 1e-12))


def value_text(mean: Mean, spread: str = "") -> str:
    if math.isnan(mean.value) and (failed := sum(entry["summary"]["unanswered"] for entry in mean.entries)):
        return f"failed splits: {failed} of {len(mean.entries)}"
    memorised = ", memorised" * any(entry.get("memorised") for entry in mean.entries)
    return "invalid" if mean.invalid else number(mean.value) + spread + memorised


def pivot(
    entries: Sequence[Entry], rows: Sequence[str], columns: Sequence[str], metric: str, stored: Stored | None
) -> Pivot:
    """What may never be pooled becomes an axis by itself: the model, the setting, and for an RMSE the table."""
    entries, rows, columns = [entry for entry in entries if metric in entry["values"]], list(rows), list(columns)
    if "model" not in rows + columns:
        columns.insert(0, "model")
    if metric == "rmse" and "dataset" not in rows + columns:
        rows.insert(0, "dataset")
    if len(settings := {entry["setting"] for entry in entries}) > 1 and "setting" not in rows + columns:
        (columns if "model" in rows else rows).append("setting")
    axes = [axis for axis in rows + columns if axis != "model"]
    contests = {key: contest(by_model(own), metric, stored) for key, own in grouped(entries, *axes).items()}
    return Pivot(rows, columns, metric, contests, settings.pop() if len(settings) == 1 else "")
