"""Pivot tables over any axes, in which models are compared only on the cases that they share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tabgate.core.formatting import join_sentences, join_words, pluralize
from tabgate.reports.aggregate.entries import Entry, group_by_axes, group_by_axis, sort_key
from tabgate.reports.aggregate.means import (
    SIGNIFICANCE_LEVEL,
    Mean,
    ModelComparison,
    compare_on_shared_cases,
    significant_leaders,
)
from tabgate.reports.aggregate.metric_columns import FLIPPED, METRIC_TITLES, describe_direction
from tabgate.reports.figures import OptionalFigure
from tabgate.reports.section import Bold, Cell, ColumnTitle, Line, Section, format_interval, format_score
from tabgate.reports.style import display_name, order_index
from tabgate.results.case_definition import axis_named
from tabgate.results.reader import VOTE, ResultReader

# A cell's values on the pivot's axes, and its model.
CellKey = tuple[tuple[Any, ...], str]

MISSING, NOT_SHARED = "-", "not shared"
INTERVAL, DIFFERENCE = "95% interval", "Δ"
# The mean itself comes first.
FURTHER_COLUMNS = ("", INTERVAL, DIFFERENCE, "flipped")
FLIPPED_NOTE = (
    "A flipped column is the mean of max(AUC, 1 - AUC), as some papers report it. It flatters a model that ranks rows "
    "at random or the wrong way round, and is only for comparing with those figures."
)

# The correction takes a covariance for each pair of cells.
MOST_CELLS_CORRECTED = 100


@dataclass(frozen=True)
class Pivot:
    """A pivot table.

    Attributes:
        contests: A comparison of the models for each combination of values on the other `axes`.
        elsewhere: The models of the report that this table leaves out.
        for_a_paper: Whether what would stand in brackets goes into a column of its own, or into the legend.
    """

    rows: list[str]
    columns: list[str]
    metric: str
    contests: dict[tuple[Any, ...], ModelComparison]
    setting: str
    with_counts: bool = True
    with_intervals: bool = False
    elsewhere: Sequence[str] = ()
    for_a_paper: bool = False

    @property
    def axes(self) -> list[str]:
        return [axis for axis in (*self.rows, *self.columns) if axis != "model"]

    @cached_property
    def means(self) -> dict[CellKey, Mean]:
        contests = self.contests.items()
        return {(key, model): mean for key, found in contests for model, mean in found.means.items() if mean}

    @property
    def legend(self) -> str:
        means = list(self.means.values())
        what = [display_name(self.metric_title), self.setting and f"with {self.setting}"]
        cell = "mean ± standard deviation over seeds"
        if self.with_intervals:
            cell += ", with the 95% interval over test rows"
        if self._counts_tables:
            cell += ", and in brackets the number of tables"
        elif self._common_count:
            cell += f", on {pluralize(self._common_count, 'table')}"
        better = describe_direction(means[0].traits.sign) if means else ""
        parts = [f"{', '.join(filter(None, what))}: {cell}.", better and f"{better.capitalize()}.", self._about_marks()]
        left_out = sum(each.left_out for each in self.contests.values())
        if left_out:
            results = pluralize(left_out, "result")
            parts.append(f"Models are compared only on the cases that they share, which leaves out {results}.")
        if set(self.columns) - {"model", "setting", "family"} and not {"dataset", "shots"} <= set(self.axes):
            parts.append("Only cells that differ in nothing but the model are certain to be over the same cases.")
        return join_sentences(*parts, vote_note(mean.entries[0] for mean in means))

    @property
    def conclusion(self) -> str:
        """Which model is best most often, and which models it has not met. With no rivals, the range of values."""
        unmet = self._unmet_models
        if not unmet:
            return self._who_leads()
        verb = "is" if len(unmet) == 1 else "are"
        return (
            f"Leaving out {join_words(map(display_name, unmet))}, which {verb} not compared here: {self._who_leads()}"
        )

    @property
    def _unmet_models(self) -> list[str]:
        """The models that are in none of the comparisons which the conclusion counts."""
        if all(found.leader is None for found in self.contests.values()):
            return []
        leads = Counter(found.leader for found in self.contests.values() if found.leader is not None)
        best = {model for model, count in leads.items() if count == max(leads.values())}
        met = {model for found in self.contests.values() if best & found.ranked.keys() for model in found.ranked}
        listed = {model for found in self.contests.values() for model in found.means}
        return sorted({*listed, *self.elsewhere} - met)

    def _who_leads(self) -> str:
        compared = [key for key, found in self.contests.items() if len(found.ranked) > 1]
        leads = Counter(self.contests[key].leader for key in compared if self.contests[key].leader is not None)
        if not leads:
            return self._range()
        most = max(leads.values())
        best = [model for model, count in leads.items() if count == most]
        clear = sum(self.contests[key].leader in best for key in self._clear)
        names = join_words(
            name_with_marks(model, (mean for (_, own), mean in self.means.items() if own == model)) for model in best
        )
        claim = f"{names} {'has' if len(best) == 1 else 'each have'} the best {display_name(self.metric_title)}"
        if len(compared) == 1:
            return f"{claim}, {'beyond' if clear else 'but not beyond'} noise."
        claim += " in every comparison" if most == len(compared) else f" in {most:,} of {len(compared):,} comparisons"
        if clear == most * len(best):
            return f"{claim}, beyond noise each time."
        return f"{claim}; the lead is beyond noise in {clear:,}." if clear else f"{claim}, but never beyond noise."

    def as_for_a_paper(self) -> "Pivot":
        paper = replace(self, for_a_paper=True)
        vars(paper)["_clear"] = self._clear
        return paper

    def lines(self, flipped: bool = False) -> list[Line]:
        cells: dict[tuple[Any, ...], dict[tuple[Any, ...], str]] = defaultdict(dict)
        for key, found in self.contests.items():
            for model, mean in found.means.items():
                values = dict(zip(self.axes, key, strict=True)) | {"model": model}
                row, column = (tuple(values[axis] for axis in axes) for axes in (self.rows, self.columns))
                cells[row][*column, 0] = self._marked(self._cell(mean), key, model)
                for title, cell in self._further_cells(mean, key, model, flipped).items():
                    cells[row][*column, FURTHER_COLUMNS.index(title)] = cell
        columns = sorted({column for own in cells.values() for column in own}, key=_in_the_users_order)
        titles = {column: self._title(column) for column in columns}
        return [
            {axis: MISSING if value is None else str(value) for axis, value in zip(self.rows, row, strict=True)}
            | {title: cells[row].get(column, MISSING) for column, title in titles.items()}
            for row in sorted(cells, key=_in_the_users_order)
        ]

    def _range(self) -> str:
        known = {place: mean for place, mean in self.means.items() if math.isfinite(mean.value)}
        if not known:
            return f"No case has a usable {display_name(self.metric_title)}."
        low, high = (end(known, key=lambda place: known[place].value) for end in (min, max))
        if format_score(known[low].value) == format_score(known[high].value):
            models = join_words(dict.fromkeys(display_name(model) for _, model in known))
            return f"The {display_name(self.metric_title)} of {models} is {format_score(known[low].value)}."
        ends = [f"{known[place].text(with_spread=False)} ({self._in_words(place)})" for place in (low, high)]
        ranges = f"The {display_name(self.metric_title)} ranges from {ends[0]} to {ends[1]}."
        return join_sentences(ranges, _choice_among_cells(known))

    def _in_words(self, place: CellKey) -> str:
        key, model = place
        values = (_heading(axis, value) for axis, value in zip(self.axes, key, strict=True) if value is not None)
        return display_name(", ".join([model, *values]))

    def _cell(self, mean: Mean | None) -> Cell:
        if not mean:
            return Cell(NOT_SHARED)
        text = mean.text()
        if self.with_intervals and not self.for_a_paper and math.isfinite(mean.interval[0]):
            text += f" {format_interval(*mean.interval)}"
        return Cell(f"{text} ({mean.tables})" if self._counts_tables else text, mean.records)

    def _further_cells(self, mean: Mean | None, key: tuple[Any, ...], model: str, flipped: bool) -> dict[str, Cell]:
        """The cells that stand to the right of a mean, by their title among `FURTHER_COLUMNS`."""
        cells = {}
        if mean and self.with_intervals and self.for_a_paper:
            cells[INTERVAL] = Cell(format_interval(*mean.interval), mean.records)
        if flipped and self.metric == "roc_auc":
            cells["flipped"] = self._cell(mean and Mean(mean.entries, FLIPPED))
        return cells

    @property
    def metric_title(self) -> str:
        return METRIC_TITLES.get(self.metric, self.metric)

    @property
    def _counts_tables(self) -> bool:
        return self.with_counts and "dataset" not in self.axes and not self._common_count

    @cached_property
    def _common_count(self) -> int:
        """For a paper, the number of tables behind every cell. It is 0 if that varies, or is plain to see."""
        counts = {mean.tables for mean in self.means.values()}
        is_due = self.for_a_paper and self.with_counts and "dataset" not in self.axes
        return counts.pop() if is_due and len(counts) == 1 else 0

    @cached_property
    def _clear(self) -> set[tuple[Any, ...]]:
        return significant_leaders(self.contests)

    def _marked(self, cell: Cell, key: tuple[Any, ...], model: str) -> Cell:
        return Bold(cell, cell.records) if key in self._clear and self.contests[key].leader == model else cell

    def _about_marks(self) -> str:
        if not any(math.isfinite(found.leader_p_value) for found in self.contests.values()):
            return ""
        claim = "Bold marks a model that is" if self._clear else "No model is"
        return f"{claim} ahead of all its rivals beyond noise ({describe_test(self.means.values())})."

    def _title(self, column: tuple[Any, ...]) -> str:
        *values, further = column
        words = [_heading(axis, value) for axis, value in zip(self.columns, values, strict=True)]
        first, *rest = words or [self.metric_title]
        if further:
            rest.append(FURTHER_COLUMNS[further])
        return ColumnTitle(first, ", ".join(rest)) if rest else first


def choice_note(found: ModelComparison, subject: str = "it") -> str:
    """The best of several scores is partly the luckiest. Say what is left of it, if that shows in its decimals."""
    corrected = found.leader_after_the_choice
    if not math.isfinite(corrected) or format_score(corrected) == format_score(next(iter(found.ranked.values())).value):
        return ""
    return f"Corrected for being picked as the best of {len(found.ranked)}, {subject} has {format_score(corrected)}."


def _choice_among_cells(means: dict[CellKey, Mean]) -> str:
    """Cells are rivals only if they are about the same tables, as one model's prompts are."""
    tables = {frozenset(entry.case.dataset for entry in mean.entries) for mean in means.values()}
    if len(tables) > 1 or len(means) > MOST_CELLS_CORRECTED:
        return ""
    return choice_note(ModelComparison(dict(means), 0), "the best cell")


def name_with_marks(model: str, means: Iterable[Mean]) -> str:
    """Return a model's name with its warning words, as in `m (memorised)`."""
    marks = sorted({mark for mean in means for mark in mean.marks})
    return display_name(model) + "".join(f" ({mark})" for mark in marks)


def describe_test(means: Iterable[Mean], family: str = "the table") -> str:
    """Describe the significance test behind a table's marks."""
    has_seeds = any(len({entry.case.seed for entry in mean.entries} - {None}) > 1 for mean in means)
    allows = "test rows and seeds" if has_seeds else "test rows only, as one seed ran"
    return f"p < {SIGNIFICANCE_LEVEL} in two-sided paired tests over {allows}, with Holm's correction over {family}"


def _in_the_users_order(key: tuple[Any, ...]) -> list[tuple[int, tuple[int, Any]]]:
    return list(zip(map(order_index, key), sort_key(key), strict=True))


def vote_note(entries: Iterable[Entry]) -> str:
    if not any(entry.case.model.resolved == VOTE for entry in entries):
        return ""
    return "A vote is not a model: it predicts each row from the labels of the examples that the method showed for it."


def _heading(name: str, value: Any) -> str:
    """Return a column heading. A number gets its axis's name, and a word stands alone."""
    if value is None:
        return f"no {name}"
    if name == "shots" or not (isinstance(value, str) or axis_named(name).caption):
        return axis_named(name).in_words(value)
    return str(value)


def pivot_section(
    name: str, title: str, table: Pivot, flipped: bool = False, figure: OptionalFigure = None, more: str = ""
) -> Section:
    """Return a pivot table as a section of a report, with its legend and its conclusion."""
    note = FLIPPED_NOTE if flipped and table.metric == "roc_auc" else ""
    about = join_sentences(table.legend, more, note)
    section = Section(name, title, about, table.lines(flipped), figure, conclusion=table.conclusion, shareable=True)
    paper = table.as_for_a_paper()
    return replace(
        section, for_a_paper=Section(name, title, join_sentences(paper.legend, more, note), paper.lines(flipped))
    )


def build_pivot(
    entries: Sequence[Entry], rows: Sequence[str], columns: Sequence[str], metric: str, stored: ResultReader | None
) -> Pivot:
    """Build a pivot table. What must not be averaged becomes an axis: the model, the setting, an RMSE's table."""
    models = {entry.model for entry in entries}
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
    contests = {
        key: compare_on_shared_cases(group_by_axis(own, "model"), metric, stored)
        for key, own in group_by_axes(entries, *axes).items()
    }
    setting = settings.pop() if len(settings) == 1 else ""
    return Pivot(rows, columns, metric, contests, setting, elsewhere=sorted(models - {each.model for each in entries}))
