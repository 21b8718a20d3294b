"""Results in Python: as DataFrames, as a table for a paper, and as a figure."""

import html
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from tabulate import tabulate

from tabgate.core.registry import unknown
from tabgate.core.wording import counted, printable
from tabgate.errors import UsageError
from tabgate.project import REPORTS_FOLDER, open_project
from tabgate.reports.differences import Tested, tested
from tabgate.reports.entries import Entry, TableVerdicts, entries_of, with_families
from tabgate.reports.figures import drawing
from tabgate.reports.frames import results_frame, rows_frame
from tabgate.reports.latex import latex_table
from tabgate.reports.markdown import markdown_table
from tabgate.reports.pivots import Pivot, pivot, pivot_section
from tabgate.reports.section import Bold, Section, file_name
from tabgate.reports.selection import kept_to, read_pivot_axes
from tabgate.reports.standard import curves, points
from tabgate.running.case import Case, axes_with, has_effect
from tabgate.running.record import Gap, Record
from tabgate.store.results import VOTE, Snapshot, Store, Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Axes = str | Sequence[str]


@dataclass(frozen=True, repr=False)
class Table:
    """It displays in a notebook, and prints as text."""

    _pivot: Pivot

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Its numbers, with a row for each cell. `p_value` is two-sided, and `p_holm` has Holm's correction."""
        table, lines = self._pivot, []
        for key, found in table.contests.items():
            for model, mean in found.means.items():
                line = {**dict(zip(table.axes, key, strict=True)), "model": model}
                if mean:
                    low, high = mean.interval
                    line |= {"value": mean.value, "std": mean.spread, "low": low, "high": high}
                if isinstance(table, Tested) and (key, model) in table.differences:
                    difference = table.differences[key, model]
                    line |= {"difference": difference.size, "standard_error": difference.standard_error}
                    line |= {"p_value": difference.p_value, "p_holm": table.adjusted.get((key, model))}
                lines.append(line)
        return pd.DataFrame(lines)

    def to_latex(self, title: str = "Results", label: str = "results") -> str:
        """With booktabs, and a caption that says what the cells hold."""
        return latex_table(replace(self._section, name=file_name(label), title=title))

    def to_markdown(self) -> str:
        return markdown_table(self._section)

    def __repr__(self) -> str:
        text = tabulate(self._section.lines, headers="keys", disable_numparse=True)
        return printable(f"{text}\n{self._section.about}")

    def _repr_html_(self) -> str:
        def cell(text: str) -> str:
            return f"<td><b>{html.escape(text)}</b></td>" if isinstance(text, Bold) else f"<td>{html.escape(text)}</td>"

        section = self._section
        head = "".join(f"<th>{html.escape(title)}</th>" for title in section.titles)
        body = "".join(f"<tr>{''.join(cell(line[title]) for title in section.titles)}</tr>" for line in section.lines)
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        # With these classes, a notebook takes no dollar sign for the start of a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{html.escape(section.about)}</p></div>'

    @cached_property
    def _section(self) -> Section:
        return pivot_section("results", "Results", self._pivot)


class Results:
    """What `run` and `open_results` give. It stays as it is, whatever is run later.

    Attributes:
        records: One `Record` for each case that has a result.
        gaps: The cases that have none, each with its `reason`.
        unfinished: The cases that an interrupt kept from running.

    >>> import tabgate, tempfile
    >>> models = ["logreg-plain", "naive_argmax"]
    >>> results = tabgate.run("iris", models, shots=9, seed=[1, 2], folder=tempfile.mkdtemp(), progress=False)
    >>> results.table(rows="model", columns="shots", against="naive_argmax").frame.p_holm[0] < 0.05
    np.True_
    """

    def __init__(self, snapshot: Snapshot, gaps: Sequence[Gap] = (), unfinished: Sequence[Case] = ()) -> None:
        self._stored = Stored(snapshot)
        self.records: list[Record] = self._stored.records
        self.gaps = list(gaps)
        self.unfinished = list(unfinished)

    @cached_property
    def cases(self) -> pd.DataFrame:
        """A row for each case, with the columns of `results.csv`."""
        return results_frame(self._some_records)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """A row for each test row of each case, with the columns of `predictions.parquet`, `prompt` and `reply`."""
        return rows_frame(Stored(self._stored.store, self._some_records))

    def table(
        self,
        rows: Axes = "model",
        columns: Axes = "shots",
        *,
        metric: str | None = None,
        against: Any = None,
        where: Mapping[str, Any] | None = None,
    ) -> Table:
        """Means, averaged as in the reports. What may not be averaged, such as the model, gets its own rows or columns.

        Args:
            rows: One or more axes, or `model`, `study` or `family`.
            columns: Likewise.
            metric: Default: ROC-AUC, or RMSE for a regression.
            against: The reference that each other cell is tested against: a value among the rows or the columns, such
                as `"default"` or a model's name. Where several axes have it, `{"method": "default"}` names one.
            where: Keeps to these values of some axes.
        """
        table = self._pivot(*read_pivot_axes(rows, columns), metric, where)
        return Table(table if against is None else tested(table, against))

    def plot(self, *, metric: str | None = None, where: Mapping[str, Any] | None = None) -> "Figure":
        """Each model, template and method against the shots, with a panel for each table. Arguments as for `table`."""
        table = self._pivot(["dataset", "shots"], ["model"], metric, where)
        with drawing():
            figure = curves(table) or points(table)
        if figure is None:
            raise UsageError(f"no case has a value of {table.metric} to draw")
        # A notebook then shows it, even where pyplot was never imported.
        figure._repr_png_ = partial(_png, figure)  # type: ignore[attr-defined]
        return figure

    def __repr__(self) -> str:
        lacking = {"with no result": len(self.gaps), "not run": len(self.unfinished)}
        remarks = "".join(f", {count:,} {what}" for what, count in lacking.items() if count)
        return f"<Results of {counted(len(self.records), 'case')}{remarks}: see .cases, .rows, .table() and .plot()>"

    @property
    def _some_records(self) -> list[Record]:
        if not self.records:
            raise UsageError("no case has finished")
        return self.records

    def _pivot(self, rows: list[str], columns: list[str], metric: str | None, where: Mapping[str, Any] | None) -> Pivot:
        records = self._stored.with_votes(kept_to(self._some_records, where or {}))
        entries = with_families(entries_of(records, apart=rows + columns))
        entries = [_without_idle_axes(entry) for entry in TableVerdicts(self.records).marked(entries)]
        mains = sorted({entry.record.main_metric for entry in entries})
        if metric is None and len(mains) > 1:
            raise UsageError(f"these cases are judged by {' and '.join(mains)}; choose one, as in metric={mains[0]!r}")
        known = {name.lower(): name for entry in entries for name in entry.values}
        metric = metric or next(iter(mains), "roc_auc")
        if metric.lower() not in known:
            raise unknown("metric", metric, known.values())
        table = pivot(entries, rows, columns, known[metric.lower()], self._stored)
        return replace(table, with_counts=len({entry.case.dataset for entry in entries}) > 1)


def open_results(folder: str | Path | None = None) -> Results:
    """All that a result store holds, be it from pytest or from `run`.

    Args:
        folder: A `--bench-dir`. Default: the project's `reports`.

    >>> open_results("no-such-folder")
    Traceback (most recent call last):
    tabgate.errors.UsageError: no-such-folder holds no results; run some cases first, as in: pytest cases/
    """
    with opened_store(folder) as store:
        return Results(Snapshot.of(store), store.gaps())


@contextmanager
def opened_store(folder: str | Path | None) -> Iterator[Store]:
    root = open_project().root
    with closing(Store(Path(folder).expanduser() if folder else root / REPORTS_FOLDER)) as store:
        if store.is_empty():
            raise UsageError(f"{store.folder} holds no results; run some cases first, as in: pytest cases/")
        yield store


def _without_idle_axes(entry: Entry) -> Entry:
    """A baseline has no template, and would otherwise stand under the default one."""
    idle = {axis.name for axis in axes_with("compared") if not has_effect(axis, entry.case)}
    return replace(entry, ignored=idle - {"method"} if entry.case.model.resolved == VOTE else idle)


def _png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    with drawing():
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
