"""A table with any axes down and across, in which models meet only on the cases that they share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tabgate.core.wording import counted, sentences
from tabgate.reports.entries import Entry, by, grouped, in_order
from tabgate.reports.figures import Drawing
from tabgate.reports.means import Contest, Mean, contest
from tabgate.reports.measures import FLIPPED, TITLES
from tabgate.reports.section import Bold, Line, Section, Title
from tabgate.running.case import axis_named
from tabgate.store.results import VOTE, Stored

MISSING, NOT_SHARED = "-", "not shared"
FLIPPED_NOTE = (
    "A flipped column is the mean of max(AUC, 1 - AUC), as some papers report it. It flatters a model that ranks rows "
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
    with_counts: bool = True

    @property
    def axes(self) -> list[str]:
        return [axis for axis in (*self.rows, *self.columns) if axis != "model"]

    @property
    def legend(self) -> str:
        title = TITLES.get(self.metric, self.metric)
        parts = [f"{title}, with {self.setting}:" if self.setting else f"{title}:"]
        if not self._counts_tables:
            parts.append("mean ± standard deviation over seeds.")
        else:
            parts.append("mean ± standard deviation over seeds, and in brackets the number of tables.")
        parts.append(self._about_marks())
        left_out = sum(each.left_out for each in self.contests.values())
        if left_out:
            results = counted(left_out, "result")
            parts.append(f"Models meet only on the cases that they share, which leaves out {results}.")
        if set(self.columns) - {"model", "setting", "family"} and not {"dataset", "shots"} <= set(self.axes):
            parts.append("Only cells that differ in nothing but the model are certain to be over the same cases.")
        means = (mean for found in self.contests.values() for mean in found.means.values() if mean)
        return sentences(*parts, about_votes(mean.entries[0] for mean in means))

    def lines(self, flipped: bool = False) -> list[Line]:
        cells: dict[tuple[Any, ...], dict[tuple[Any, ...], str]] = defaultdict(dict)
        for key, found in self.contests.items():
            for model, mean in found.means.items():
                values = dict(zip(self.axes, key, strict=True)) | {"model": model}
                row, column = (tuple(values[axis] for axis in axes) for axes in (self.rows, self.columns))
                cells[row][*column, 0] = self._marked(self._cell(mean), key, model)
                if flipped and self.metric == "roc_auc":
                    cells[row][*column, 1] = self._cell(mean and Mean(mean.entries, FLIPPED))
        columns = sorted({column for own in cells.values() for column in own}, key=in_order)
        return [
            {axis: MISSING if value is None else str(value) for axis, value in zip(self.rows, row, strict=True)}
            | {self._title(column): cells[row].get(column, MISSING) for column in columns}
            for row in sorted(cells, key=in_order)
        ]

    def _cell(self, mean: Mean | None) -> str:
        if not mean:
            return NOT_SHARED
        return f"{mean.text()} ({mean.tables})" if self._counts_tables else mean.text()

    @property
    def _counts_tables(self) -> bool:
        return self.with_counts and "dataset" not in self.axes

    def _marked(self, text: str, key: tuple[Any, ...], model: str) -> str:
        return Bold(text) if model in self.contests[key].leaders else text

    def _about_marks(self) -> str:
        if not any(each.leaders for each in self.contests.values()):
            return ""
        return "Bold marks the best model, and those that a paired test cannot tell from it."

    def _title(self, column: tuple[Any, ...]) -> str:
        *values, flipped = column
        words = [_heading(axis, value) for axis, value in zip(self.columns, values, strict=True)]
        first, *rest = words or [TITLES.get(self.metric, self.metric)]
        if flipped:
            rest.append("flipped")
        return Title(first, ", ".join(rest)) if rest else first


def about_votes(entries: Iterable[Entry]) -> str:
    if not any(entry.case.model.resolved == VOTE for entry in entries):
        return ""
    return "A vote is no model: it predicts each row from the labels of the examples that the method showed for it."


def _heading(name: str, value: Any) -> str:
    """A word speaks for itself, and a number needs its axis."""
    if value is None:
        return f"no {name}"
    if name == "shots" or not (isinstance(value, str) or axis_named(name).caption):
        return axis_named(name).in_words(value)
    return str(value)


def pivot_section(
    name: str, title: str, table: Pivot, flipped: bool = False, figure: Drawing = None, more: str = ""
) -> Section:
    note = FLIPPED_NOTE if flipped and table.metric == "roc_auc" else ""
    return Section(name, title, sentences(table.legend, more, note), table.lines(flipped), figure)


def pivot(
    entries: Sequence[Entry], rows: Sequence[str], columns: Sequence[str], metric: str, stored: Stored | None
) -> Pivot:
    """What may never be pooled becomes an axis by itself: the model, the setting, and for an RMSE the table."""
    entries = [entry for entry in entries if metric in entry.values]
    rows, columns = list(rows), list(columns)
    if "model" not in rows + columns:
        columns.insert(0, "model")
    if metric == "rmse" and "dataset" not in rows + columns:
        rows.insert(0, "dataset")
    settings = {entry.setting for entry in entries}
    if len(settings) > 1 and "setting" not in rows + columns:
        (columns if "model" in rows else rows).append("setting")
    axes = [axis for axis in rows + columns if axis != "model"]
    contests = {key: contest(by(own, "model"), metric, stored) for key, own in grouped(entries, *axes).items()}
    return Pivot(rows, columns, metric, contests, settings.pop() if len(settings) == 1 else "")
