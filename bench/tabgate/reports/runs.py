"""Results as rows to aggregate, such that runs on other rows or other data are never averaged together."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from tabgate.case import DEFAULTS
from tabgate.reports.entries import model_labels, model_of
from tabgate.store import Summary

PLAIN = ("ratio", "order", "task_text", "fold", "split", "protocol")


def table_means(
    summaries: Sequence[Summary], describe: Callable[[Summary], Mapping[str, Any] | None], figures: Sequence[str]
) -> pd.DataFrame:
    """A row for each model, number of shots, table and shift, with the mean of `figures` over seeds and serializers.

    `describe` gives a result's further columns, or None to leave it out. Only valid, plain cases count.
    """
    names = model_labels(summaries)
    rows = [
        {
            "model": names[model_of(summary)],
            "shots": float("inf") if case["shots"] == "all" else case["shots"],
            **{name: case[name] for name in ("dataset", "shift")},
            "case": (case["serializer"], case["seed"]),
            "run": (summary["n_test"], case["search"] == "full"),
            "data": summary["provenance"]["data"],
            "when": summary["when"],
            **described,
        }
        for summary in summaries
        if (case := summary["case"]) and all(case[axis] == DEFAULTS[axis] for axis in PLAIN)
        if summary["verdict"] not in ("outdated", "invalid") and (described := describe(summary))
    ]
    if not rows:
        return pd.DataFrame()
    frame = pd.DataFrame(rows).astype(dict.fromkeys(figures, float)).sort_values("when")
    # Of a table's runs, the one on its latest data with the most test rows counts.
    table = ["model", "shots", "dataset", "shift"]
    frame = frame[frame["data"] == frame.groupby(table)["data"].transform("last")]
    frame = frame[frame["run"] == frame.groupby(table)["run"].transform(lambda runs: [max(runs)] * len(runs))]
    groups = frame.drop_duplicates([*table, "case"], keep="last").drop(columns=["case", "when"]).groupby(table)
    return groups.last().assign(**{name: groups[name].mean(skipna=False) for name in figures}).reset_index()


def shots_text(shots: object) -> str:
    return f"{shots:.0f}".replace("inf", "all")
