"""Score tables for people: a line for each group of cases that differ only in their seed."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from tabgate.case import DEFAULTS, SETTINGS
from tabgate.reports.frames import reading_order
from tabgate.reports.notes import count_verdicts
from tabgate.result import main_metric_of
from tabgate.storage import short_digest
from tabgate.store import Summary

Line = dict[str, str]

AXES = ("study", "dataset", "shift", "model", "serializer", "shots", *(name for name in SETTINGS if name != "rows"))
TITLES = {"roc_auc": "ROC-AUC", "f1": "F1", "rmse": "RMSE", "delta": "Δ"}
# In results.csv, and too many for a table that people read.
LEFT_OUT = ("brier", "log_loss", "ece", "delta_roc_auc", "degradation", "degradation_roc_auc")


def score_lines(summaries: Sequence[Summary], all_intervals: bool = False) -> list[Line]:
    """Cells as text by column title. Columns that would say nothing are left out."""
    groups: dict[tuple[object, ...], list[Summary]] = defaultdict(list)
    for summary in sorted(summaries, key=reading_order):
        case = summary["case"]
        # Results from other weights, data, wording or code are never averaged, whatever their names.
        hidden = (case["rows"], summary["provenance"]["data"], summary["variant"])
        groups[*(case[axis] for axis in AXES), model_of(summary), hidden].append(summary)
    names, lines = model_labels(summaries), []
    caps: dict[object, list[object]] = defaultdict(list)
    for key, group in groups.items():
        caps[key[:-1], group[0]["n_test"]].append(group[0]["case"]["rows"])
    for key, group in groups.items():
        # Lines that would look alike say what tells them apart.
        cap, alike = group[0]["case"]["rows"], caps[key[:-1], group[0]["n_test"]]
        version = short_digest(key[-1])[:6] if alike.count(cap) > 1 else f"cap {cap or 'none'}" * (len(alike) > 1)
        lines.append(_axes(group, names) | {"version": version} | _figures(group, all_intervals))
    titles = sorted(dict.fromkeys(title for line in lines for title in line), key=_column_rank)
    return [{title: line.get(title, "") for title in titles if _says_something(title, lines)} for line in lines]


def model_labels(summaries: Sequence[Summary]) -> dict[tuple[str, ...], str]:
    """Each model's name, with its target if it was renamed, and with whatever else tells namesakes apart."""
    variants = {model_of(summary): summary["case"]["renamed"] for summary in summaries}
    labels = {}
    for variant, renamed in variants.items():
        namesakes = [other for other in variants if other[0] == variant[0]]
        shown = [value for part, value in enumerate(variant) if len({other[part] for other in namesakes}) > 1]
        if renamed or variant[1] in shown:
            shown = [variant[1], *(shown if variant[1] not in shown else [])]
        labels[variant] = f"{variant[0]} ({', '.join(shown)})" if shown else variant[0]
    return labels


def model_of(summary: Summary) -> tuple[str, ...]:
    """All that tells one model from another."""
    provenance = (summary["provenance"].get(name, "") for name in ("weights", "engine", "dtype"))
    return summary["case"]["model"], summary["case"]["target"], *provenance


def _axes(group: Sequence[Summary], names: dict[tuple[str, ...], str]) -> Line:
    first = group[0]
    line = {axis: "" if first["case"][axis] is None else str(first["case"][axis]) for axis in AXES}
    line["model"] = names[model_of(first)]
    if line["shots"] != str(first["n_examples"]):
        line["shots"] += f" ({first['n_examples']})"
    return line | {"seeds": "" if first["case"]["seed"] is None else str(len(group)), "rows": str(first["n_test"])}


def _figures(group: Sequence[Summary], all_intervals: bool) -> Line:
    line = {}
    for metric in (name for name in group[0]["metrics"] if name not in LEFT_OUT):
        title = TITLES.get(metric, metric)
        values, lows, highs = zip(*(summary["metrics"].get(metric, [None] * 3) for summary in group), strict=True)
        # A mean never skips a seed that has no value.
        line[title] = "n/a" if None in values else f"{statistics.fmean(values):.3f}"
        main = metric == main_metric_of(group[0]["case"], group[0]["task"])
        if None not in values and len(set(values)) > 1 and (main or all_intervals):
            line[title] += f" ± {statistics.stdev(values):.3f}"
        if None not in lows:
            interval = f"[{statistics.fmean(lows):.2f}, {statistics.fmean(highs):.2f}]"
            line[title] += f" {interval}" if main or all_intervals else ""
    if masses := [summary["label_mass"] for summary in group if summary["label_mass"] is not None]:
        line["mass"] = f"{statistics.fmean(masses):.0%}"
    if invalid := statistics.fmean(summary["invalid_rate"] for summary in group):
        line["invalid"] = f"{invalid:.1%}"
    verdicts = count_verdicts(group)
    gravest, count = next(iter(verdicts.items()))
    return line | {"verdict": gravest if count == len(group) else f"{gravest} {count}/{len(group)}"}


def _column_rank(title: str) -> int:
    return {"mass": 1, "invalid": 2, "verdict": 3}.get(title, 0)


def _says_something(title: str, lines: Sequence[Line]) -> bool:
    default = str(DEFAULTS[title]) if title in ("shift", *SETTINGS) else ""
    return any(line.get(title, "") not in ("", default) for line in lines)
