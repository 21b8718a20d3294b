"""The subgroups section: each model's scores in each group that a table declares."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tabgate.reports.aggregate.entries import Entry, group_by_axes, mark_if_stopped_early, records_of, with_score_marks
from tabgate.reports.section import Line, Section, format_score, format_short_interval, link_cells
from tabgate.results.reader import ResultReader
from tabgate.results.statuses import INVALID
from tabgate.stats import losses
from tabgate.stats.averages import Average
from tabgate.stats.metrics import ROC_AUC
from tabgate.stats.sample import Sample

OF_A_SUBGROUP = ("ROC-AUC", "error rate", "false positive rate", "false negative rate", "RMSE")
ABOUT_SUBGROUPS = (
    "Means over seeds and serializers, with the 95% interval over test rows. Error rates are those "
    "of the likeliest label. Compare the groups of one model."
)


def subgroup_section(entries: Sequence[Entry], stored: ResultReader) -> Section:
    declared = [each for each in entries if each.record.findings.get("subgroups") and each.record.soundness != INVALID]
    several = len({entry.setting for entry in declared}) > 1
    lines = []
    for (dataset, setting, model, shots), own in group_by_axes(
        declared, "dataset", "setting", "model", "shots"
    ).items():
        samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)
        for result in stored.results(entry.record for entry in own):
            sample = result.sample
            for column in result.findings["subgroups"]:
                groups = result.exhibits[f"group {column}"]
                for group in np.unique(groups[sample.valid]).tolist():
                    samples[column, group].append(sample.take(sample.valid & (groups == group)))
        names = {"table": dataset, "setting": setting if several else "", "model": model, "shots": str(shots)}
        for (column, group), alike in samples.items():
            line = names | {"column": column, "group": group} | _cells(alike, own[0].record.task)
            line["rows"] = with_score_marks(mark_if_stopped_early(line["rows"], records_of(own)), records_of(own))
            lines.append(link_cells(line, records_of(own)))
    return Section("subgroups", "Subgroups", ABOUT_SUBGROUPS, lines)


def _cells(samples: Sequence[Sample], task: str) -> Line:
    """Return one subgroup's cells, from its rows in each case."""

    def mean(compute: Callable[[Sample], float]) -> Average:
        average = Average()
        for sample in samples:
            average.add("", compute(sample))
        return average

    cells = {"rows": f"{mean(len).value:.0f}", **dict.fromkeys(OF_A_SUBGROUP, "")}
    if task == "regression":
        return cells | {"RMSE": format_score(mean(losses.rmse).value)}
    cells["ROC-AUC"] = _auc_cell(samples) if ROC_AUC.suits(samples[0]) else ""
    cells["error rate"] = format_score(mean(_error_rate).value)
    if task == "binary":
        cells["false positive rate"] = format_score(mean(partial(_error_rate, label=0)).value)
        cells["false negative rate"] = format_score(mean(partial(_error_rate, label=1)).value)
    return cells


def _auc_cell(samples: Sequence[Sample]) -> str:
    area = Average()
    for sample in samples:
        value, low, high = ROC_AUC.estimate(sample)
        if not math.isfinite(value):
            return format_score(value)
        area.add("", value)
        area.add_influence("", sample.units, ROC_AUC.influence_of(sample), ends=(low, high))
    return f"{format_score(area.value)} {format_short_interval(*area.interval())}"


def _error_rate(sample: Sample, label: int | None = None) -> float:
    own = sample if label is None else sample.take(sample.labels == label)
    return own.mean(1 - losses.is_correct(own)) if len(own) else math.nan
