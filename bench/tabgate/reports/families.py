"""LLMTabBench's headline table: the mean ROC-AUC of each model over each family of tables."""

from collections.abc import Sequence

import pandas as pd

from tabgate.case import DEFAULTS
from tabgate.reports.scores import Line, model_labels, model_of
from tabgate.store import Summary

FAMILIES = {"real": "Real", "new": "New", "mlp": "MLP-synthetic", "llm": "LLM-synthetic"}
PLAIN = ("shift", "ratio", "order", "task_text", "fold")
LEGEND = "mean ROC-AUC over tables (their number); cells over different tables do not compare"


def table_scores(summaries: Sequence[Summary]) -> pd.DataFrame:
    """A row for each model, number of shots and table: its ROC-AUC, as the mean over seeds and serializers."""
    names = model_labels(summaries)
    latest = max((summary["background"]["cutoff"] or "" for summary in summaries), default="")
    rows = [
        {
            "model": names[model_of(summary)],
            "shots": float("inf") if case["shots"] == "all" else case["shots"],
            "dataset": case["dataset"],
            "case": (case["serializer"], case["seed"]),
            "run": (summary["n_test"], case["search"] == "full"),
            "data": summary["provenance"]["data"],
            "when": summary["when"],
            "family": _family(summary, latest),
            "level": summary["background"]["level"],
            "roc_auc": summary["metrics"]["roc_auc"][0],
        }
        for summary in summaries
        if (case := summary["case"]) and all(case[axis] == DEFAULTS[axis] for axis in PLAIN)
        if "roc_auc" in summary["metrics"] and summary["verdict"] not in ("outdated", "invalid")
    ]
    if not rows:
        return pd.DataFrame()
    frame, table = pd.DataFrame(rows).astype({"roc_auc": float}).sort_values("when"), ["model", "shots", "dataset"]
    # Runs on other rows are never averaged: of a table's, that on its latest data with the most test rows counts.
    frame = frame[frame["data"] == frame.groupby(table)["data"].transform("last")]
    frame = frame[frame["run"] == frame.groupby(table)["run"].transform(lambda runs: [max(runs)] * len(runs))]
    groups = frame.drop_duplicates([*table, "case"], keep="last").groupby(table)
    return groups[["family", "level"]].last().assign(roc_auc=groups["roc_auc"].mean(skipna=False)).reset_index()


def family_lines(scores: pd.DataFrame) -> list[Line]:
    lines = []
    for (model, shots), own in scores.groupby(["model", "shots"]) if len(scores) else ():
        line = {"model": str(model), "shots": shots_text(shots)}
        for family, title in FAMILIES.items():
            areas = own["roc_auc"][own["family"] == family]
            line[title] = "-" if areas.empty else f"{areas.mean(skipna=False):.3f} ({len(areas)})".replace("nan", "n/a")
        lines.append(line)
    return lines


def shots_text(shots: object) -> str:
    return f"{shots:.0f}".replace("inf", "all")


def _family(summary: Summary, latest: str) -> str:
    """A baseline has no cut-off, so it is shown on the tables that are new to every language model that has one."""
    about = summary["background"]
    cutoff = about["cutoff"] if summary["case"]["serializer"] else latest
    return "new" if about["family"] == "real" and cutoff and (about["published"] or "") > cutoff else about["family"]
