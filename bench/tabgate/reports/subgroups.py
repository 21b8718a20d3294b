"""Scores within the groups that a table declares, such as by race and sex on compas."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tabgate.reports.entries import Entry, grouped
from tabgate.reports.section import Line, Section, interval, number
from tabgate.stats import losses
from tabgate.stats.averages import Average
from tabgate.stats.metrics import ROC_AUC
from tabgate.stats.sample import Sample
from tabgate.store.stored import Stored

TITLES = ("ROC-AUC", "error rate", "false positive rate", "false negative rate", "RMSE")
ABOUT = (
    "Means over seeds and serializers, with the 95% interval over test rows. Error rates are those "
    "of the likeliest label. Compare the groups of one model."
)


def subgroup_section(entries: Sequence[Entry], stored: Stored) -> Section:
    declared = [each for each in entries if each.record.findings.get("subgroups") and each.record.verdict != "invalid"]
    several = len({entry.setting for entry in declared}) > 1
    lines = []
    for (dataset, setting, model, shots), own in grouped(declared, "dataset", "setting", "model", "shots").items():
        samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)
        for result in stored.results(entry.record for entry in own):
            sample = result.sample
            for column in result.findings["subgroups"]:
                groups = result.exhibits[f"group {column}"]
                for group in np.unique(groups[sample.valid]).tolist():
                    samples[column, group].append(sample.take(sample.valid & (groups == group)))
        names = {"table": dataset, "setting": setting if several else "", "model": model, "shots": str(shots)}
        for (column, group), alike in samples.items():
            lines.append(names | {"column": column, "group": group} | _cells(alike, own[0].record.task))
    return Section("subgroups", "Subgroups", ABOUT, lines)


def _cells(samples: Sequence[Sample], task: str) -> Line:
    """Of one group's rows in each case."""

    def mean(compute: Callable[[Sample], float]) -> Average:
        average = Average()
        for sample in samples:
            average.add("", compute(sample))
        return average

    cells = {"rows": f"{mean(len).value:.0f}", **dict.fromkeys(TITLES, "")}
    if task == "regression":
        return cells | {"RMSE": number(mean(losses.rmse).value)}
    cells["ROC-AUC"] = _area_text(samples)
    cells["error rate"] = number(mean(_error_rate).value)
    if task == "binary":
        cells["false positive rate"] = number(mean(partial(_error_rate, label=0)).value)
        cells["false negative rate"] = number(mean(partial(_error_rate, label=1)).value)
    return cells


def _area_text(samples: Sequence[Sample]) -> str:
    area = Average()
    for sample in samples:
        value, low, high = ROC_AUC.estimate(sample)
        if not math.isfinite(value):
            return number(value)
        area.add("", value)
        area.add_influence("", sample.rows, ROC_AUC.influence_of(sample), ends=(low, high))
    return f"{number(area.value)} {interval(*area.interval(), '.2f')}"


def _error_rate(sample: Sample, label: int | None = None) -> float:
    wrong = sample.predictions != sample.labels
    wrong = wrong if label is None else wrong[sample.labels == label]
    return float(wrong.mean()) if len(wrong) else math.nan
