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

from tabgate.core.formatting import escape_control_characters, pluralize
from tabgate.core.registry import unknown_name_error
from tabgate.core.settings import ReportStyle, load_settings
from tabgate.errors import UsageError
from tabgate.project import REPORTS_FOLDER, open_project
from tabgate.reports.aggregate.custom_tables import custom_pivots, custom_section, with_reference
from tabgate.reports.aggregate.entries import language_model_flags
from tabgate.reports.aggregate.pivots import Pivot
from tabgate.reports.aggregate.reference_tests import TestedPivot
from tabgate.reports.aggregate.selection import parse_pivot_axes
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.chapters.shots_and_serializers import dot_plot, learning_curves
from tabgate.reports.contents import Report, build_chapters
from tabgate.reports.figures import figure_style
from tabgate.reports.render.latex import latex_table
from tabgate.reports.render.markdown import markdown_table
from tabgate.reports.render.result_files import results_frame, rows_frame
from tabgate.reports.section import Bold, Section, safe_file_name, with_display_names
from tabgate.reports.style import report_style
from tabgate.results.case_definition import Case
from tabgate.results.reader import ResultReader
from tabgate.results.record import MissingResult, Record
from tabgate.results.store import MemoryStore, ResultStore

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Axes = str | Sequence[str]


@dataclass(frozen=True, repr=False)
class Table:
    """What `Results.table` gives. It displays in a notebook, and prints as text."""

    _pivots: Sequence[Pivot]
    _style: ReportStyle

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Its numbers, with a row for each cell. `p_value` is two-sided, and `p_holm` has Holm's correction.

        With several metrics, it also has the column `metric`.
        """
        frames = [_numbers(table) for table in self._pivots]
        if len(frames) == 1:
            return frames[0]
        named = (frame.assign(metric=table.metric) for frame, table in zip(frames, self._pivots, strict=True))
        return pd.concat(named, ignore_index=True)

    def to_latex(self, title: str = "Results", label: str = "results", caption: str | None = None) -> str:
        """With booktabs.

        Args:
            title: It opens the caption, which then says what the cells hold.
            label: For references. One with no colon gets `tab:` before it.
            caption: In place of the title. The legend follows it.
        """
        name = self._section.name
        whole_label = (
            ":".join(map(safe_file_name, label.split(":"))) if ":" in label else f"tab:{safe_file_name(label)}"
        )
        style = self._style.changed(labels={name: whole_label}, captions=caption and {name: caption})
        with report_style(style, {}):
            return latex_table(replace(self._section, title=title))

    def to_markdown(self, caption: str | None = None) -> str:
        """With any `caption` and the legend under it."""
        with report_style(self._style.changed(captions=caption and {self._section.name: caption}), {}):
            return markdown_table(self._section)

    def __repr__(self) -> str:
        text = tabulate(self._section.lines, headers="keys", disable_numparse=True)
        return escape_control_characters(f"{text}\n{self._section.about}")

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
        with report_style(self._style, {}):
            return with_display_names(custom_section("results", self._pivots))


def _numbers(table: Pivot) -> pd.DataFrame:
    lines = []
    for key, found in table.contests.items():
        for model, mean in found.means.items():
            line = {**dict(zip(table.axes, key, strict=True)), "model": model}
            if mean:
                low, high = mean.interval
                line |= {"value": mean.value, "std": mean.spread, "low": low, "high": high}
            if isinstance(table, TestedPivot) and (key, model) in table.differences:
                difference = table.differences[key, model]
                line |= {"difference": difference.size, "standard_error": difference.standard_error}
                line |= {"p_value": difference.p_value, "p_holm": table.adjusted.get((key, model))}
            lines.append(line)
    return pd.DataFrame(lines)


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

    def __init__(
        self, snapshot: MemoryStore, gaps: Sequence[MissingResult] = (), unfinished: Sequence[Case] = ()
    ) -> None:
        self._stored = ResultReader(snapshot)
        self._style = load_settings().report
        self.records: list[Record] = self._stored.records
        self.gaps = list(gaps)
        self.unfinished = list(unfinished)

    @cached_property
    def cases(self) -> pd.DataFrame:
        """A row for each case, with the columns of `results.csv`."""
        return results_frame(self._some_results.records)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """A row for each test row of each case, with the columns of `predictions.parquet`, `prompt` and `reply`."""
        return rows_frame(ResultReader(self._stored.store, self._some_results.records))

    def table(
        self,
        rows: Axes = "model",
        columns: Axes = "shots",
        *,
        metric: str | Sequence[str] | None = None,
        against: Any = None,
        intervals: bool = False,
        where: Mapping[str, Any] | None = None,
        names: Mapping[str, str] | None = None,
        order: Sequence[Any] | None = None,
        decimals: int | None = None,
    ) -> Table:
        """Means, averaged as in the reports. What may not be averaged, such as the model, gets its own rows or columns.

        Args:
            rows: One or more axes, or `model`, `study` or `family`.
            columns: As for `rows`.
            metric: One, or a list. Default: ROC-AUC, or RMSE for a regression.
            against: The reference that each other cell is tested against: a value among the rows or the columns, such
                as `"default"` or a model's name. Where several axes have it, `{"method": "default"}` names one.
            intervals: Adds each mean's 95% interval over test rows.
            where: Keeps only these values of some axes.
            names: Display names, as in `{"rf": "Random forest"}`.
            order: Values that come first among the rows and columns, in this order.
            decimals: Of the scores.
        """
        style = self._style.changed(names=names, order=order, decimals=decimals)
        down, across = parse_pivot_axes(rows, columns)
        tables = custom_pivots(self._some_results, down, across, metric, where or {}, intervals)
        with report_style(style, {}):
            return Table(with_reference(tables, against), style)

    def plot(self, *, metric: str | None = None, where: Mapping[str, Any] | None = None, **style: Any) -> "Figure":
        """Each model, template and method against the shots, with a panel for each table.

        Args:
            metric: As for `table`, but only one.
            where: As for `table`.
            style: As for `figure`.
        """
        (table,) = custom_pivots(self._some_results, ["dataset", "shots"], ["model"], metric and [metric], where or {})
        with self._drawing(**style):
            figure = learning_curves(table) or dot_plot(table)
            if figure is None:
                raise UsageError(f"no case has a value of {table.metric} to draw")
            return _for_a_notebook(figure)

    def figure(
        self,
        name: str,
        *,
        names: Mapping[str, str] | None = None,
        order: Sequence[Any] | None = None,
        colours: Mapping[str, str] | None = None,
        rc: Mapping[str, Any] | None = None,
    ) -> "Figure":
        """Any figure of the reports, redrawn as a matplotlib figure. Each line's label is its model.

        Args:
            name: That of its file in `figures/`, such as `"leaderboard"` or `"shots"`.
            names: Display names, as for `table`.
            order: Of the legend.
            colours: By model.
            rc: matplotlib's settings, such as `{"font.family": "serif", "font.size": 9}`.
        """
        report = Report(self._stored, TableVerdicts(self._some_results.records))
        with self._drawing(names=names, order=order, colours=colours, rc=rc):
            sections = (section for chapter in build_chapters(report, self.gaps) for section in chapter.sections)
            figures = {section.name: section.figure for section in sections if section.figure}
            if name not in figures:
                raise unknown_name_error("figure", name, figures)
            return _for_a_notebook(figures[name])

    @contextmanager
    def _drawing(self, rc: Mapping[str, Any] | None = None, **style: Any) -> Iterator[None]:
        with report_style(self._style.changed(**style), language_model_flags(self.records)), figure_style(rc):
            yield

    def __repr__(self) -> str:
        lacking = {"with no result": len(self.gaps), "not run": len(self.unfinished)}
        remarks = "".join(f", {count:,} {what}" for what, count in lacking.items() if count)
        return f"<Results of {pluralize(len(self.records), 'case')}{remarks}: see .cases, .rows, .table() and .plot()>"

    @property
    def _some_results(self) -> ResultReader:
        if not self.records:
            raise UsageError("no case has finished")
        return self._stored


def open_results(folder: str | Path | None = None) -> Results:
    """All that a result store holds, be it from pytest or from `run`.

    Args:
        folder: A `--bench-dir`. Default: the project's `reports`.

    >>> open_results("no-such-folder")
    Traceback (most recent call last):
    tabgate.errors.UsageError: no-such-folder holds no results; run some cases first, as in: pytest cases/
    """
    with opened_store(folder) as store:
        return Results(MemoryStore.of(store), store.gaps())


@contextmanager
def opened_store(folder: str | Path | None) -> Iterator[ResultStore]:
    root = open_project().root
    with closing(ResultStore(Path(folder).expanduser() if folder else root / REPORTS_FOLDER)) as store:
        if store.is_empty():
            raise store.no_results()
        yield store


def _for_a_notebook(figure: "Figure") -> "Figure":
    """Let a notebook display the figure, even if pyplot was never imported."""
    # Ticks take their style when they are first drawn, which would be too late.
    figure.draw_without_rendering()
    figure._repr_png_ = partial(_png, figure)  # type: ignore[attr-defined]
    return figure


def _png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    with figure_style():
        figure.savefig(buffer, format="png", dpi=170)
    return buffer.getvalue()
