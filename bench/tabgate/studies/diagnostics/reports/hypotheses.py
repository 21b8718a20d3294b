"""The five hypotheses: for each model a trend of the normalised score, and a verdict that follows from it.

- H1, the classes overlap: `separation:1` to `5` moves class 1 along the line to the centroid of class 0, from equal
  centroids to no overlap on that line. Other classes stay. H1 predicts that the score rises, and reaches 0.9 at step 5.
- H2, the model cannot read a column: `haystack` puts the target among the features. H2 predicts that the score falls
  with the width, or stays under 0.9 of the way from the majority to every row right.
- H3, the numbers are too long: `round:1`, `round:4` and `round:8` set their decimals. H3 predicts that the score falls
  with more.
- H4, there are too many test rows: `prompts=1`, `2` and `4` spread them. H4 predicts that the score falls with more
  rows in a prompt.
- H5, there are too many columns: `project:D` multiplies by a seeded matrix, uniform in -1 to 1, and keeps six decimals.
  Plain `project` is each power of two and the table's width. H5 predicts that the score falls with D.

A point is one table in one condition. The slope and r compare each table only with itself, except for H2, where a table
has one width. The *pooled* slope beside them is the paper's, through all points. The interval is a bootstrap over
tables, widened by Student's t, and needs three tables.

The trend is no effect when the interval of the change over the whole range lies inside ±0.1. Otherwise it rises or
falls if the interval excludes 0, and is inconclusive if not. A hypothesis is supported when its prediction holds, and
rejected when the intervals rule it out. If over a tenth of the splits of any condition failed, both are inconclusive.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabgate import Record, Section
from tabgate.studies.diagnostics.interventions import STEPS
from tabgate.studies.diagnostics.reports.normalised_accuracy import SCALE
from tabgate.studies.diagnostics.reports.result_groups import (
    Block,
    Reference,
    accuracy,
    answered,
    failures,
    group_into_blocks,
)
from tabgate.studies.diagnostics.reports.trends import MIN_TABLES, Trend, fit_trend, mean_over_tables
from tabgate.study_api.cases import Estimate, ResultReader
from tabgate.study_api.common import join_words
from tabgate.study_api.reports import (
    GUIDE_LINE,
    SCATTER,
    Entry,
    Line,
    OptionalFigure,
    add_legend,
    display_name,
    format_interval,
    format_score,
    group_by_axes,
    line_style,
    link_cells,
    new_figure,
    records_of,
    wrap_label,
)
from tabgate.study_api.tables import NO_SHIFT

MAX_TICKS, MAX_TABLES = 8, 20
LINE_POINTS = 50
# In normalised score, over the whole range that was tried.
MARGIN = 0.1
LEAST_ANSWERED = 0.9
METHOD = (
    f'{SCALE} Intervals are from resampling tables, and need {MIN_TABLES}. "No effect" needs the interval of the '
    f"change over the whole range inside ±{MARGIN}. The pooled slope ignores which table a point is from."
)


def trend_figure(points: Mapping[str, pd.DataFrame], hypothesis: "Hypothesis") -> OptionalFigure:
    """A mark for each table and condition, and the fitted line. That has no marks, since its ends are no data."""
    from matplotlib.lines import Line2D

    if not any(map(len, points.values())):
        return None
    figure, ((panel,),) = new_figure(1, 1, 2.0)
    handles = {}
    for model, own in points.items():
        if not len(own):
            continue
        style = line_style(model)
        panel.plot(own["x"], own["score"], label=model, **style | SCATTER)
        handles[model] = Line2D([], [], **style)
        if own["x"].nunique() > 1:
            means = own.groupby("table")[["x", "score"]].transform("mean") if hypothesis.within else 0
            centred = own[["x", "score"]] - means
            slope = np.polyfit(centred["x"], centred["score"], 1)[0]
            spaced = np.geomspace if hypothesis.logarithmic else np.linspace
            x = spaced(own["x"].min(), own["x"].max(), LINE_POINTS)
            panel.plot(x, own["score"].mean() + slope * (x - own["x"].mean()), label=model, **style | {"marker": ""})
    for level in (0, 1):
        panel.axhline(level, **GUIDE_LINE)
    if hypothesis.logarithmic:
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
    levels = sorted({x for own in points.values() for x in own["x"]})
    if len(levels) <= MAX_TICKS and not hypothesis.logarithmic:
        panel.set_xticks(levels, [f"{level:.3g}" for level in levels])
    panel.set(xlabel=hypothesis.axis, ylabel="normalised score")
    add_legend(figure, handles)
    return figure


def components_figure(entries: Sequence[Entry], stored: ResultReader) -> OptionalFigure:
    firsts = group_by_axes((entry for entry in entries if entry.case.fold == 0), "dataset", "shift")
    exhibits = {key: stored.store.result(own[0].record).exhibits for key, own in firsts.items()}
    tables = list(dict.fromkeys(key[0] for key in exhibits if "points" in exhibits[key]))[:MAX_TABLES]
    if not tables:
        return None
    # One panel for each table, with the steps side by side, draws several times faster than one for each step.
    figure, panels = new_figure(len(tables), 1, 0.55)
    for table, (panel,) in zip(tables, panels, strict=True):
        steps = {int(shift.partition(":")[2]): each for (name, shift), each in exhibits.items() if name == table}
        everything = np.vstack([each["points"] for each in steps.values()])
        low = everything.min(axis=0)
        span = np.ptp(everything, axis=0) + 1e-12
        for step, each in steps.items():
            x, y = ((each["points"] - low) / span).T
            colours = np.array(["C0", "C3", "0.75"])[np.minimum(each["point labels"], 2)]
            panel.scatter(step + 0.88 * (x - 0.5), y, s=1.5, c=colours.tolist(), linewidths=0, alpha=0.7)
        panel.vlines(np.arange(1.5, STEPS), 0, 1, color="0.85", linewidth=0.8)
        panel.set(xlim=(0.5, STEPS + 0.5), xticks=[], yticks=[])
        panel.set_ylabel(wrap_label(table, 12), rotation=0, ha="right", va="center", fontsize="small")
    panels[-1, 0].set_xticks(range(1, STEPS + 1), [f"step {step}" for step in range(1, STEPS + 1)])
    figure.suptitle("class 0 in blue, class 1 in red, others in grey")
    return figure


@dataclass(frozen=True)
class Hypothesis:
    """`x` gives a result's place on the axis, or None for a result of another study. `easy` picks the scores
    that should be near 1."""

    title: str
    axis: str
    x: Callable[[Record], float | None]
    predicts: str
    within: bool = True
    easy: Callable[[pd.DataFrame], "pd.Series[float]"] | None = None
    logarithmic: bool = False


def _argument(name: str, record: Record) -> float | None:
    shift, _, argument = record.case.shift.partition(":")
    return float(argument) if shift == name and argument.isdecimal() and record.case.prompts == 1 else None


def _width(raised: bool, record: Record) -> float | None:
    width = _argument("project", record)
    return width if width and (width > record.findings["native"]) == raised else None


def _haystack_width(record: Record) -> float | None:
    return record.findings["native"] if (record.case.shift, record.case.prompts) == ("haystack", 1) else None


def _load(record: Record) -> float | None:
    case = record.case
    return record.n_test / case.prompts if (case.shift, case.protocol) == (NO_SHIFT, "table") else None


HYPOTHESES = {
    "separation": Hypothesis(
        "H1: overlapping classes defeat it",
        "separation step",
        lambda record: _argument("separation", record),
        "rises",
        easy=lambda points: points["score"][points["x"] == STEPS],
    ),
    "haystack": Hypothesis(
        "H2: it cannot read a column",
        "columns beside the target",
        _haystack_width,
        "falls",
        within=False,
        # With the target in sight, the mark to reach is every row right, and not the baselines.
        easy=lambda points: points["of perfect"],
        logarithmic=True,
    ),
    "precision": Hypothesis("H3: long numbers hurt it", "decimals", lambda record: _argument("round", record), "falls"),
    "batching": Hypothesis("H4: many test rows in a prompt hurt it", "test rows in a prompt", _load, "falls"),
    "projection": Hypothesis(
        "H5: many columns defeat it", "dimensions", lambda record: _width(False, record), "falls", logarithmic=True
    ),
    "raising": Hypothesis(
        "H5, on narrow tasks raised to more columns",
        "dimensions",
        lambda record: _width(True, record),
        "falls",
        logarithmic=True,
    ),
}


def sections(stored: ResultReader) -> list[Section]:
    measured = [each for each in stored.records if "reference" in each.findings and each.case.probe == "none"]
    found: list[Section] = []
    for name, hypothesis in HYPOTHESES.items():
        for block in group_into_blocks((each for each in measured if hypothesis.x(each) is not None), ["prompts"]):
            found += _sections(name, hypothesis, block, stored)
    judged = [section for section in found if section.lines]
    if len(judged) < 2:
        return found
    lines = [
        {"hypothesis": section.title, "model": line["model"], "verdict": line["verdict"]}
        for section in judged
        for line in section.lines
    ]
    return [
        Section("hypotheses", "Verdicts on the hypotheses", "", lines, conclusion=_over_all(lines), shareable=True),
        *found,
    ]


def _over_all(lines: Sequence[Line]) -> str:
    supported: dict[str, list[str]] = defaultdict(list)
    for line in lines:
        if line["verdict"] == "supported":
            supported[line["hypothesis"]].append(display_name(line["model"]))
    claims = [f'"{title}" is supported for {join_words(dict.fromkeys(models))}' for title, models in supported.items()]
    undecided = sum(line["verdict"] == "inconclusive" for line in lines)
    rest = f"; {undecided:,} of {len(lines):,} verdicts are inconclusive" if undecided else ""
    return f"{'; '.join(claims) or 'No hypothesis is supported for any model'}{rest}."


def _conclusion(hypothesis: Hypothesis, lines: Sequence[Line]) -> str:
    by_verdict = {
        word: [display_name(line["model"]) for line in lines if line["verdict"] == word]
        for word in ("supported", "rejected", "inconclusive")
    }
    claims = [f"{word} for {join_words(models)}" for word, models in by_verdict.items() if models]
    return f'"{hypothesis.title}" is {"; ".join(claims)}.' if claims else ""


def _sections(name: str, hypothesis: Hypothesis, block: Block, stored: ResultReader) -> Iterator[Section]:
    lines = []
    points = {}
    left_out = set[str]()
    for (model,), own in group_by_axes(block.entries, "model").items():
        swept = [
            entry for table in group_by_axes(own, "dataset").values() if _swept(hypothesis, table) for entry in table
        ]
        if swept:
            points[model] = trend_points(hypothesis, swept)
            left_out |= {
                dataset
                for (dataset,), table in group_by_axes(swept, "dataset").items()
                if not Reference.of(table).learnable
            }
            figures = _line(hypothesis, points[model], _complete(swept)) | {"failed splits": failures(swept)}
            lines.append(link_cells({"model": model, "verdict": ""} | figures, records_of(swept)))
    about = f"With {block.setting}. {METHOD}"
    if left_out:
        about += f" Left out, with nothing to learn: {', '.join(sorted(left_out))}."
    about += " Marks are measured, and lines are fitted."
    if hypothesis.logarithmic:
        about += " The fit is straight, and bends only on this logarithmic axis."
    section = Section(name + block.suffix, hypothesis.title, about, lines, trend_figure(points, hypothesis))
    yield replace(section, conclusion=_conclusion(hypothesis, lines), shareable=True)
    if name == "separation":
        about = "The training rows of the first fold, in the first two principal components of all five steps."
        figure = components_figure(block.entries, stored)
        yield Section(f"separation_pca{block.suffix}", "What separation does to the tables", about, [], figure)


def _swept(hypothesis: Hypothesis, table: Sequence[Entry]) -> bool:
    return not hypothesis.within or len(group_by_axes(table, "shift", "prompts")) > 1


def trend_points(hypothesis: Hypothesis, entries: Sequence[Entry]) -> pd.DataFrame:
    """A point for each table and condition, over the splits that all of that table's conditions were run on."""
    rows = []
    for (dataset,), table in group_by_axes(entries, "dataset").items():
        conditions = list(group_by_axes(table, "shift", "prompts").values())
        common = set.intersection(*({(entry.case.fold, entry.case.seed) for entry in own} for own in conditions))
        for own in conditions if common else ():
            own = [entry for entry in own if (entry.case.fold, entry.case.seed) in common]
            x = np.mean([hypothesis.x(entry.record) or 0 for entry in own])
            reference = Reference.of(own)
            value = accuracy(own)
            rows.append((dataset, x, reference.normalised(value), reference.of_perfect(value)))
    points = pd.DataFrame(rows, columns=["table", "x", "score", "of perfect"]).dropna()
    return points[points.duplicated("table", keep=False)] if hypothesis.within else points


def _complete(entries: Sequence[Entry]) -> bool:
    """Whether the trend is of all conditions. One whose splits fail may be the very effect that is looked for."""
    return all(
        len(answered(own)) >= LEAST_ANSWERED * len(own) for own in group_by_axes(entries, "shift", "prompts").values()
    )


def _line(hypothesis: Hypothesis, points: pd.DataFrame, complete: bool) -> Line:
    trend = pooled = Trend(Estimate(np.nan, np.nan, np.nan), np.nan, np.nan, 0)
    if len(points):
        columns = points["table"].to_numpy(dtype=str), points["x"].to_numpy(), points["score"].to_numpy()
        trend, pooled = (fit_trend(*columns, within) for within in (hypothesis.within, False))
    easy = np.array(hypothesis.easy(points) if hypothesis.easy else [], dtype=np.float64)
    level = mean_over_tables(easy) if len(easy) else Estimate(np.nan, np.nan, np.nan)
    return {
        "tables": str(trend.tables),
        "slope": format_score(trend.slope.value, "+.4f"),
        "95% interval": format_interval(*trend.slope[1:], "+.4f"),
        "r": format_score(trend.r, "+.2f"),
        "pooled slope (r)": f"{format_score(pooled.slope.value, '+.4f')} ({format_score(pooled.r, '+.2f')})"
        if hypothesis.within
        else "",
        "score where it is easy": f"{format_score(level.value, '.2f')} {format_interval(*level[1:], '.2f')}"
        if len(easy)
        else "",
        "trend": trend.verdict(MARGIN) if complete else "inconclusive",
        "verdict": verdict(hypothesis, trend.verdict(MARGIN), level) if complete else "inconclusive",
    }


def verdict(hypothesis: Hypothesis, trend: str, level: Estimate) -> str:
    by_trend = "supported" if trend == hypothesis.predicts else trend if trend == "inconclusive" else "rejected"
    if not hypothesis.easy:
        return by_trend
    reaches = level.low >= 1 - MARGIN
    falls_short = level.high < 1 - MARGIN
    if hypothesis.predicts == "rises":
        # Separation has to rescue the model, and not merely help it.
        return "rejected" if falls_short else "inconclusive" if by_trend == "supported" and not reaches else by_trend
    return "rejected" if reaches else "supported" if falls_short or by_trend == "supported" else "inconclusive"
