"""TabFSBench's tables: Δ, ranks and correlations under feature removal. No figure is a mean over degrees."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from tabgate.reports.entries import by_model, entries_of, grouped, is_plain
from tabgate.reports.means import contest
from tabgate.reports.section import Line
from tabgate.shifts import parse_shift
from tabgate.store.results import Summary

SCENARIOS = ("most", "least", "random", "single")
FIGURES = ("delta", "degradation", "importance", "intact", "shifted")
FEWEST_POINTS = 3


def removal_points(summaries: Sequence[Summary]) -> pd.DataFrame:
    """A row for each model, table and shift. `intact` and `shifted` are accuracy, or RMSE over the target's spread."""
    described = {id(each): about for each in summaries if each["verdict"] != "invalid" and (about := _describe(each))}
    entries = entries_of((each for each in summaries if id(each) in described), ["shift"])
    largest = [
        entry | {"values": described[id(entry["summary"])]}
        for own in grouped(entries, "model", "shots", "dataset", "shift").values()
        # Of a model's runs with different row caps, the one with the most rows counts.
        for entry in max(grouped(own, "setting").values(), key=lambda run: run[0]["summary"]["n_test"])
    ]
    points = pd.DataFrame(
        {**mean.entries[0]["values"], "model": model, "shots": shots, "dataset": dataset, "shift": shift}
        | {name: replace(mean, metric=name).value for name in FIGURES}
        for (dataset, shift, shots, _), own in grouped(largest, "dataset", "shift", "shots", "setting").items()
        for model, mean in contest(by_model(own), "", None).means.items()
        if mean
    )
    if points.empty:
        return points
    several = points["shots"].nunique() > 1
    names = (
        model + f", {shots} shots" * several + ", omitted" * omit
        for model, shots, omit in zip(points["model"], points["shots"], points["omit"], strict=True)
    )
    return points.assign(model=list(names))


def _describe(summary: Summary) -> dict[str, Any] | None:
    try:
        first, *rest = parse_shift(summary["case"]["shift"])
    except ValueError:  # No shift, or one that only another project knows.
        return None
    if (
        first.name not in SCENARIOS
        or [step.name for step in rest] not in ([], ["omit"])
        or "delta" not in summary["metrics"]
        or not is_plain(summary)
    ):
        return None
    metric = "rmse" if summary["task"] == "regression" else "accuracy"
    unit = summary["spread"] or 1
    values = {"intact": summary["intact"][metric], "shifted": summary["metrics"][metric][0]}
    return {
        "task": summary["task"],
        "cap": summary["case"]["rows"] or 0,
        "scenario": first.name,
        "degree": math.nan if first.name == "single" else first.arguments[0],
        "omit": bool(rest),
        "importance": summary["background"]["importance"] or 0.0,
        **{name: summary["metrics"][name][0] for name in ("delta", "degradation")},
        **{name: None if value is None else value / unit for name, value in values.items()},
    }


def shared_points(points: pd.DataFrame) -> pd.DataFrame:
    """For each task, row cap and scenario, the tables that have the most models and degrees, and the same ones.

    So a mean is over the same tables along a line and down a column. `block` names the task, and the cap if it varies.
    """
    graded = points.dropna(subset="degree")
    caps = (f", at most {cap} rows" * bool(cap and graded["cap"].nunique() > 1) for cap in graded["cap"])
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
    shared, lines = shared_points(points), []
    for keys, own in shared.groupby(["block", "scenario", "model"]):
        cells = {degree: _percent(each["delta"]) for degree, each in own.groupby("degree")}
        line = dict(zip(("task", "scenario", "model"), map(str, keys), strict=True)) | _by_degree(cells, shared)
        lines.append(line | {"r with the degree": _correlation_text(own["degree"], own["degradation"])})
    return lines


def rank_lines(points: pd.DataFrame) -> list[Line]:
    shared, lines = shared_points(points), []
    errors = shared["shifted"].where(shared["task"] == "regression", -shared["shifted"]).round(10)
    ranked = shared.assign(
        rank=errors.groupby([shared[name] for name in ("block", "scenario", "degree", "dataset")]).rank()
    )
    for keys, own in ranked.groupby(["block", "scenario", "model"]):
        cells = {degree: f"{each['rank'].mean():.2f} ({len(each)})" for degree, each in own.groupby("degree")}
        lines.append(dict(zip(("task", "scenario", "model"), map(str, keys), strict=True)) | _by_degree(cells, shared))
    return lines


def single_lines(points: pd.DataFrame) -> list[Line]:
    singles = points[points["scenario"] == "single"].sort_values(["dataset", "importance"], ascending=[True, False])
    lines = []
    for (dataset, feature), own in singles.groupby(["dataset", singles["shift"].str.removesuffix("+omit")], sort=False):
        cells = {model: _percent(each["delta"], counted=False) for model, each in own.groupby("model")}
        line = {"table": str(dataset), "feature": str(feature).partition(":")[2]}
        line["importance"] = f"{own['importance'].iloc[0]:.3f}"
        lines.append(line | {model: cells.get(model, "-") for model in sorted(singles["model"].unique())})
    return lines


def importance_lines(points: pd.DataFrame) -> list[Line]:
    points = distinct_points(points)
    groups = [("all", points), *points.groupby("task")]
    return [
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


def intact_lines(points: pd.DataFrame) -> list[Line]:
    graded, lines = points.dropna(subset="degree"), []
    for (measure, scenario), own in graded.groupby([measures(graded), "scenario"]):
        cells = {
            degree: f"{_correlation_text(each['intact'], each['shifted'])} ({len(each)})"
            for degree, each in own.groupby("degree")
        }
        lines.append({"measure": str(measure), "scenario": str(scenario)} | _by_degree(cells, graded))
    return lines


def measures(points: pd.DataFrame) -> "pd.Series[str]":
    return points["task"].map(lambda task: "RMSE / std" if task == "regression" else "accuracy")


def correlation(one: "pd.Series[Any]", other: "pd.Series[Any]") -> float:
    pairs = pd.concat([one, other], axis=1).dropna().round(10)
    if len(pairs) < FEWEST_POINTS or (pairs.nunique() < 2).any():
        return math.nan
    return float(pairs.iloc[:, 0].corr(pairs.iloc[:, 1]))


def _correlation_text(one: "pd.Series[Any]", other: "pd.Series[Any]") -> str:
    return _text(correlation(one, other))


def _text(value: float) -> str:
    return "n/a" if pd.isna(value) else f"{value:.2f}"


def _percent(deltas: "pd.Series[Any]", counted: bool = True) -> str:
    mean = deltas.mean(skipna=False)
    return ("n/a" if pd.isna(mean) else f"{mean:+.1%}") + f" ({len(deltas)})" * counted


def _by_degree(cells: dict[Any, str], points: pd.DataFrame) -> Line:
    return {f"{degree:.0f}%": cells.get(degree, "-") for degree in sorted(points["degree"].unique())}
