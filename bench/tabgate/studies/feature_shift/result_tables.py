"""TabFSBench's tables: Δ, ranks and correlations under feature removal. No figure is a mean over degrees."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from tabgate import Cell, Record
from tabgate.study_api.reports import (
    Line,
    Mean,
    compare_on_shared_cases,
    group_by_axes,
    group_by_axis,
    has_default_settings,
    link_cells,
    to_entries,
    with_marks_in_names,
)
from tabgate.study_api.tables import parse_shift

SCENARIOS = ("most", "least", "random", "single")
FIGURES = ("delta", "degradation", "importance", "intact", "shifted")
MIN_POINTS = 3


def removal_points(records: Sequence[Record]) -> pd.DataFrame:
    """A row for each model, table and shift. `intact` and `shifted` are accuracy, or RMSE over the target's spread."""
    entries = with_marks_in_names(to_entries(filter(_is_a_removal, records), apart=["shift"]))
    largest = []
    for own in group_by_axes(entries, "model", "shots", "dataset", "shift").values():
        # Of a model's runs with different row caps, the one with the most rows counts.
        run = max(group_by_axis(own, "setting").values(), key=lambda run: run[0].record.n_test)
        largest += [replace(entry, more_values=_figures(entry.record)) for entry in run]
    points = pd.DataFrame(
        _point(mean)
        for own in group_by_axes(largest, "dataset", "shift", "shots", "setting").values()
        for mean in compare_on_shared_cases(group_by_axis(own, "model"), "", None).means.values()
        if mean
    )
    if points.empty:
        return points
    if points["shots"].nunique() > 1:
        points["model"] += points["shots"].map(", {} shots".format)
    points.loc[points["omit"], "model"] += ", omitted"
    return points


def _is_a_removal(record: Record) -> bool:
    try:
        first, *rest = (step.name for step in parse_shift(record.case.shift))
    except ValueError:  # No shift, or one that only another project knows.
        return False
    measured = record.soundness != "invalid" and "delta" in record.metrics
    return first in SCENARIOS and rest in ([], ["omit"]) and measured and has_default_settings(record.case)


def _figures(record: Record) -> dict[str, float]:
    metric = "rmse" if record.task == "regression" else "accuracy"
    unit = record.spread or 1
    intact = record.intact[metric]
    return {
        "importance": record.background.importance or 0.0,
        "intact": math.nan if intact is None else intact / unit,
        "shifted": record.metrics[metric].value / unit,
    }


def _point(mean: Mean) -> dict[str, Any]:
    entry = mean.entries[0]
    case = entry.case
    first, *rest = parse_shift(case.shift)
    return {
        "model": entry.model,
        "shots": case.shots,
        "dataset": case.dataset,
        "shift": case.shift,
        "task": entry.record.task,
        "cap": case.rows or 0,
        "scenario": first.name,
        "degree": math.nan if first.name == "single" else first.arguments[0],
        "omit": bool(rest),
        "records": mean.records,
        **{name: replace(mean, metric=name).value for name in FIGURES},
    }


def shared_points(points: pd.DataFrame) -> pd.DataFrame:
    """For each task, row cap and scenario, the tables that have the most models and degrees, and the same ones.

    So a mean is over the same tables along a line and down a column. `block` names the task, and the cap if it varies.
    """
    graded = points.dropna(subset="degree")
    several_caps = graded["cap"].nunique() > 1
    caps = (f", at most {cap} rows" if cap and several_caps else "" for cap in graded["cap"])
    graded = graded.assign(block=[task + cap for task, cap in zip(graded["task"], caps, strict=True)])
    kept = []
    for _, own in graded.groupby(["block", "scenario"]):
        alike = defaultdict(list)
        for _, table in own.groupby("dataset"):
            alike[frozenset(zip(table["model"], table["degree"], strict=True))].append(table)
        kept += max(alike.items(), key=lambda entry: (len(entry[0]), len(entry[1])))[1]
    return pd.concat(kept) if kept else graded


def distinct_points(points: pd.DataFrame) -> pd.DataFrame:
    """Shifts that remove the same features, as all do at 100%, are one experiment."""
    figures = points[["model", "dataset", "importance", "degradation"]].round(9)
    return points[~figures.duplicated()].dropna(subset="degradation")


def delta_lines(points: pd.DataFrame) -> list[Line]:
    shared = shared_points(points)
    lines = []
    for keys, own in shared.groupby(["block", "scenario", "model"]):
        cells = {degree: _cell(_percent(each["delta"]), each) for degree, each in own.groupby("degree")}
        line = dict(zip(("task", "scenario", "model"), map(str, keys), strict=True)) | _by_degree(cells, shared)
        lines.append(line | {"r of Δ and degree": _cell(_correlation_text(own["degree"], own["delta"]), own)})
    return lines


def rank_lines(points: pd.DataFrame) -> list[Line]:
    shared = shared_points(points)
    lines = []
    errors = shared["shifted"].where(shared["task"] == "regression", -shared["shifted"]).round(10)
    ranked = shared.assign(
        rank=errors.groupby([shared[name] for name in ("block", "scenario", "degree", "dataset")]).rank()
    )
    for keys, own in ranked.groupby(["block", "scenario", "model"]):
        cells = {
            degree: _cell(f"{each['rank'].mean():.2f} ({len(each)})", each) for degree, each in own.groupby("degree")
        }
        lines.append(dict(zip(("task", "scenario", "model"), map(str, keys), strict=True)) | _by_degree(cells, shared))
    return lines


def single_lines(points: pd.DataFrame) -> list[Line]:
    singles = points[points["scenario"] == "single"].sort_values(["dataset", "importance"], ascending=[True, False])
    lines = []
    for (dataset, feature), own in singles.groupby(["dataset", singles["shift"].str.removesuffix("+omit")], sort=False):
        cells = {model: _cell(_percent(each["delta"], counted=False), each) for model, each in own.groupby("model")}
        line = {"table": str(dataset), "feature": str(feature).partition(":")[2]}
        line["importance"] = f"{own['importance'].iloc[0]:.3f}"
        lines.append(line | {model: cells.get(model, "-") for model in sorted(singles["model"].unique())})
    return lines


def importance_lines(points: pd.DataFrame) -> list[Line]:
    points = distinct_points(points)
    groups = [("all", points), *points.groupby("task")]
    lines = [
        {
            "task": str(task),
            "points": str(own["degradation"].count()),
            "Pearson": _correlation_text(own["importance"], own["degradation"]),
            "Spearman": _correlation_text(own["importance"].rank(), own["degradation"].rank()),
            "median Pearson within a table": _text(
                pd.Series([correlation(each["importance"], each["degradation"]) for _, each in own.groupby("dataset")])
                .dropna()
                .median()
            ),
        }
        for task, own in groups
    ]
    return [link_cells(line, _records(own)) for line, (_, own) in zip(lines, groups, strict=True)]


def intact_lines(points: pd.DataFrame) -> list[Line]:
    graded = points.dropna(subset="degree")
    lines = []
    for (measure, scenario), own in graded.groupby([measures(graded), "scenario"]):
        cells = {
            degree: _cell(f"{_correlation_text(each['intact'], each['shifted'])} ({len(each)})", each)
            for degree, each in own.groupby("degree")
        }
        lines.append({"measure": str(measure), "scenario": str(scenario)} | _by_degree(cells, graded))
    return lines


def measures(points: pd.DataFrame) -> "pd.Series[str]":
    return points["task"].map(lambda task: "RMSE / std" if task == "regression" else "accuracy")


def correlation(one: "pd.Series[Any]", other: "pd.Series[Any]") -> float:
    pairs = pd.concat([one, other], axis=1).dropna().round(10)
    if len(pairs) < MIN_POINTS or (pairs.nunique() < 2).any():
        return math.nan
    return float(pairs.iloc[:, 0].corr(pairs.iloc[:, 1]))


def _correlation_text(one: "pd.Series[Any]", other: "pd.Series[Any]") -> str:
    return _text(correlation(one, other))


def _records(points: pd.DataFrame) -> list[Record]:
    return [record for own in points["records"] for record in own]


def _cell(text: str, points: pd.DataFrame) -> str:
    return Cell(text, _records(points))


def _text(value: float) -> str:
    return "n/a" if pd.isna(value) else f"{value:.2f}"


def _percent(deltas: "pd.Series[Any]", counted: bool = True) -> str:
    mean = deltas.mean(skipna=False)
    text = "n/a" if pd.isna(mean) else f"{mean:+.1%}"
    return f"{text} ({len(deltas)})" if counted else text


def _by_degree(cells: dict[Any, str], points: pd.DataFrame) -> Line:
    return {f"{degree:.0f}%": cells.get(degree, "-") for degree in sorted(points["degree"].unique())}
