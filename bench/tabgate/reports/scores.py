"""Score tables for people: a line for each group of cases that differ only in their seed."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from tabgate.core.storage import short_digest
from tabgate.data.splits import CV
from tabgate.reports.diagnostics.memory import Verdicts, verdict_of
from tabgate.reports.entries import model_labels, model_of
from tabgate.reports.frames import reading_order
from tabgate.reports.measures import TITLES
from tabgate.reports.notes import count_verdicts
from tabgate.reports.section import Line
from tabgate.run.case import DEFAULTS, SETTINGS
from tabgate.run.result import main_metric_of
from tabgate.store.results import Summary

AXES = ("study", "dataset", "shift", "model", "serializer", "shots", *(name for name in SETTINGS if name != "rows"))
# In results.csv, and too many for a table that people read.
LEFT_OUT = ("brier", "log_loss", "ece", "delta_roc_auc", "degradation", "degradation_roc_auc")


def score_lines(
    summaries: Sequence[Summary], all_intervals: bool = False, memory: Verdicts | None = None
) -> list[Line]:
    """Cells as text by column title. Columns that would say nothing are left out."""
    groups: dict[tuple[object, ...], list[Summary]] = defaultdict(list)
    for summary in sorted(summaries, key=reading_order):
        case = _shown(summary["case"])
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
        lines.append(
            _axes(group, names)
            | {"version": version}
            | _figures(group, all_intervals)
            | {"table": verdict_of(memory or {}, group[0])}
        )
    titles = sorted(dict.fromkeys(title for line in lines for title in line), key=_column_rank)
    titles = [title for title in titles if _says_something(title, lines)]
    return [{title: line.get(title, "") for title in titles} for line in lines]


def _shown(case: Summary) -> Summary:
    """Without the axes that do not apply. The folds of a cross-validation are one line."""
    idle = [] if case["serializer"] else ["task_text", "protocol"]
    idle += ["prompts", "orders", "effort"] * (case["protocol"] == "row" and case["effort"] == "full")
    return case | dict.fromkeys([*idle, *["fold"] * (case["split"] == CV)])


def _axes(group: Sequence[Summary], names: dict[tuple[str, ...], str]) -> Line:
    first = group[0]
    case = _shown(first["case"])
    line = {axis: "" if case[axis] is None else str(case[axis]) for axis in AXES}
    line["model"] = names[model_of(first)]
    if first["n_examples"] and line["shots"] != str(first["n_examples"]):
        line["shots"] += f" ({first['n_examples']})"
    seeds, folds = (len({summary["case"][axis] for summary in group}) for axis in ("seed", "fold"))
    line |= {"seeds": "" if first["case"]["seed"] is None else str(seeds), "folds": str(folds) * (folds > 1)}
    return line | {"rows": str(first["n_test"])}


def _figures(group: Sequence[Summary], all_intervals: bool) -> Line:
    line, main_metric = {}, main_metric_of(group[0]["case"], group[0]["task"])
    # A failed split is counted among the invalid replies.
    answered = [summary for summary in group if not summary["unanswered"]] or group
    left_out = LEFT_OUT + {"accuracy": ("roc_auc", "f1"), "unseen_recall": ("roc_auc", "f1", "accuracy")}.get(
        main_metric, ()
    )
    for metric in (name for name in group[0]["metrics"] if name not in left_out):
        title = TITLES.get(metric, metric)
        values, lows, highs = zip(*(summary["metrics"].get(metric, [None] * 3) for summary in answered), strict=True)
        # A mean never skips a seed that has no value.
        line[title] = "n/a" if None in values else f"{statistics.fmean(values):.3f}"
        main = metric == main_metric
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
    return {"mass": 1, "invalid": 2, "table": 3, "verdict": 4}.get(title, 0)


def _says_something(title: str, lines: Sequence[Line]) -> bool:
    default = str(DEFAULTS[title]) if title in ("shift", *SETTINGS) else ""
    return any(line.get(title, "") not in ("", default) for line in lines)
