"""LLMTabBench's headline table: the mean ROC-AUC of each model over each family of tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tabgate.reports.runs import shots_text, table_means
from tabgate.reports.scores import Line
from tabgate.shifts import NONE
from tabgate.store import Summary

FAMILIES = {"real": "Real", "new": "New", "mlp": "MLP-synthetic", "llm": "LLM-synthetic"}
LEGEND = "mean ROC-AUC over tables (their number); cells over different tables do not compare"


def table_scores(summaries: Sequence[Summary]) -> pd.DataFrame:
    """A row for each model, number of shots and table: its ROC-AUC, as the mean over seeds and serializers."""
    latest = max((summary["background"]["cutoff"] or "" for summary in summaries), default="")

    def describe(summary: Summary) -> dict[str, Any] | None:
        if summary["case"]["shift"] != NONE or "roc_auc" not in summary["metrics"]:
            return None
        level, area = summary["background"]["level"], summary["metrics"]["roc_auc"][0]
        return {"family": _family(summary, latest), "level": level, "roc_auc": area}

    return table_means(summaries, describe, ["roc_auc"])


def family_lines(scores: pd.DataFrame) -> list[Line]:
    lines = []
    for (model, shots), own in scores.groupby(["model", "shots"]) if len(scores) else ():
        line = {"model": str(model), "shots": shots_text(shots)}
        for family, title in FAMILIES.items():
            areas = own["roc_auc"][own["family"] == family]
            line[title] = "-" if areas.empty else f"{areas.mean(skipna=False):.3f} ({len(areas)})".replace("nan", "n/a")
        lines.append(line)
    return lines


def _family(summary: Summary, latest: str) -> str:
    """A baseline has no cut-off, so it is shown on the tables that are new to every language model that has one."""
    about = summary["background"]
    cutoff = about["cutoff"] if summary["case"]["serializer"] else latest
    return "new" if about["family"] == "real" and cutoff and (about["published"] or "") > cutoff else about["family"]
