"""The five hypotheses: for each model a trend of the normalised score, and a verdict that follows from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabgate.reports.entries import Entry, grouped
from tabgate.reports.section import Line, Section, interval, number
from tabgate.run.record import Record
from tabgate.shifts.registry import NONE
from tabgate.stats.metrics import Estimate
from tabgate.store.stored import Stored
from tabgate.studies.diagnostics.interventions import STEPS
from tabgate.studies.diagnostics.reports.blocks import Block, Reference, accuracy, answered, blocks, failures
from tabgate.studies.diagnostics.reports.normalised import SCALE
from tabgate.studies.diagnostics.reports.trend_figures import components_figure, trend_figure
from tabgate.studies.diagnostics.reports.trends import FEWEST_TABLES, Trend, fit_trend, mean_over_tables

# In normalised score, over the whole range that was tried.
MARGIN = 0.1
LEAST_ANSWERED = 0.9
METHOD = (
    f'{SCALE} Intervals are from resampling tables, and need {FEWEST_TABLES}. "No effect" needs the interval of the '
    f"change over the whole range inside ±{MARGIN}. The pooled slope ignores which table a point is from."
)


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
    return record.n_test / case.prompts if (case.shift, case.protocol) == (NONE, "table") else None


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
    ),
    "precision": Hypothesis("H3: long numbers hurt it", "decimals", lambda record: _argument("round", record), "falls"),
    "batching": Hypothesis("H4: many test rows in a prompt hurt it", "test rows in a prompt", _load, "falls"),
    "projection": Hypothesis("H5: many columns defeat it", "dimensions", lambda record: _width(False, record), "falls"),
    "raising": Hypothesis(
        "H5, on narrow tasks raised to more columns", "dimensions", lambda record: _width(True, record), "falls"
    ),
}


def sections(stored: Stored) -> list[Section]:
    measured = [each for each in stored.records if "reference" in each.findings and each.case.probe == "none"]
    found: list[Section] = []
    for name, hypothesis in HYPOTHESES.items():
        for block in blocks((each for each in measured if hypothesis.x(each) is not None), ["prompts"]):
            found += _sections(name, hypothesis, block, stored)
    return found


def _sections(name: str, hypothesis: Hypothesis, block: Block, stored: Stored) -> Iterator[Section]:
    lines = []
    points = {}
    left_out = set[str]()
    for (model,), own in grouped(block.entries, "model").items():
        swept = [entry for table in grouped(own, "dataset").values() if _swept(hypothesis, table) for entry in table]
        if swept:
            points[model] = trend_points(hypothesis, swept)
            left_out |= {
                dataset for (dataset,), table in grouped(swept, "dataset").items() if not Reference.of(table).learnable
            }
            lines.append(
                {"model": model, **_line(hypothesis, points[model], _complete(swept)), "failed splits": failures(swept)}
            )
    about = f"With {block.setting}. {METHOD}"
    if left_out:
        about += f" Left out, with nothing to learn: {', '.join(sorted(left_out))}."
    yield Section(
        name + block.suffix, hypothesis.title, about, lines, trend_figure(points, hypothesis.axis, hypothesis.within)
    )
    if name == "separation":
        about = "The training rows of the first fold, in the first two principal components of all five steps."
        figure = components_figure(block.entries, stored)
        yield Section(f"separation_pca{block.suffix}", "What separation does to the tables", about, [], figure)


def _swept(hypothesis: Hypothesis, table: Sequence[Entry]) -> bool:
    return not hypothesis.within or len(grouped(table, "shift", "prompts")) > 1


def trend_points(hypothesis: Hypothesis, entries: Sequence[Entry]) -> pd.DataFrame:
    """A point for each table and condition, over the splits that all of that table's conditions were run on."""
    rows = []
    for (dataset,), table in grouped(entries, "dataset").items():
        conditions = list(grouped(table, "shift", "prompts").values())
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
    return all(len(answered(own)) >= LEAST_ANSWERED * len(own) for own in grouped(entries, "shift", "prompts").values())


def _line(hypothesis: Hypothesis, points: pd.DataFrame, complete: bool) -> Line:
    trend = pooled = Trend(Estimate(np.nan, np.nan, np.nan), np.nan, np.nan, 0)
    if len(points):
        columns = points["table"].to_numpy(dtype=str), points["x"].to_numpy(), points["score"].to_numpy()
        trend, pooled = (fit_trend(*columns, within) for within in (hypothesis.within, False))
    easy = np.array(hypothesis.easy(points) if hypothesis.easy else [], dtype=np.float64)
    level = mean_over_tables(easy) if len(easy) else Estimate(np.nan, np.nan, np.nan)
    return {
        "tables": str(trend.tables),
        "slope": number(trend.slope.value, "+.4f"),
        "95% interval": interval(*trend.slope[1:], "+.4f"),
        "r": number(trend.r, "+.2f"),
        "pooled slope (r)": f"{number(pooled.slope.value, '+.4f')} ({number(pooled.r, '+.2f')})"
        if hypothesis.within
        else "",
        "score where it is easy": f"{number(level.value, '.2f')} {interval(*level[1:], '.2f')}" if len(easy) else "",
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
