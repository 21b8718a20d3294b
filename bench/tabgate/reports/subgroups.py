"""Scores within the groups that a table declares, such as by race and sex on compas."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tabgate.reports.entries import Entry, grouped
from tabgate.reports.section import Section, interval, number
from tabgate.stats import losses
from tabgate.stats.metrics import ROC_AUC
from tabgate.stats.sample import Sample
from tabgate.store.reader import Stored

TITLES = ("ROC-AUC", "error rate", "false positive rate", "false negative rate", "RMSE")


def subgroup_section(entries: Sequence[Entry], stored: Stored) -> Section:
    declared = [
        each
        for each in entries
        if each["summary"]["findings"].get("subgroups") and each["summary"]["verdict"] != "invalid"
    ]
    lines, several = [], len({entry["setting"] for entry in declared}) > 1
    for (dataset, setting, model, shots), own in grouped(declared, "dataset", "setting", "model", "shots").items():
        found: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
        for result in stored.results(entry["summary"] for entry in own):
            sample = result.sample
            for column in result.findings["subgroups"]:
                groups = result.exhibits[f"group {column}"]
                for group in np.unique(groups[sample.valid]).tolist():
                    found[column, group].append(_figures(sample.take(sample.valid & (groups == group))))
        for (column, group), figures in found.items():
            rows, low, high, *means = np.mean(figures, axis=0)
            cells = {title: number(value) * _applies(title, own[0]) for title, value in zip(TITLES, means, strict=True)}
            cells["ROC-AUC"] += f" {interval(low, high, '.2f')}" * bool(np.isfinite(means[0]))
            names = {"table": dataset, "setting": setting * several, "model": model, "shots": str(shots)}
            lines.append(names | {"column": column, "group": group, "rows": f"{rows:.0f}"} | cells)
    about = (
        "Means over seeds and serializers, with the mean of their 95% intervals over test rows. Error rates are those "
        "of the likeliest label. Compare the groups of one model."
    )
    return Section("subgroups", "Subgroups", about, lines)


def _applies(title: str, entry: Entry) -> bool:
    task: str = entry["summary"]["task"]
    return task == "binary" if title.startswith("false") else (title == "RMSE") == (task == "regression")


def _figures(sample: Sample) -> list[float]:
    """The rows, the ends of the AUC's interval, and then those of TITLES."""
    if sample.scores is None:
        return [len(sample), *[np.nan] * 6, losses.rmse(sample)]
    area, low, high = ROC_AUC.estimate(sample)
    wrong = sample.predictions != sample.labels
    rates = [wrong[members].mean() if (members := sample.labels == label).any() else np.nan for label in (0, 1)]
    return [len(sample), low, high, area, wrong.mean(), *rates, np.nan]
