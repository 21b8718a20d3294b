"""A table with a line for each model and number of shots, and a column for each of several metrics."""

from collections.abc import Mapping, Sequence

from tabgate.reports.aggregate.entries import Entry, group_by_axes, group_by_axis
from tabgate.reports.aggregate.means import Mean, compare_on_shared_cases
from tabgate.reports.aggregate.pivots import MISSING, NOT_SHARED
from tabgate.reports.section import Cell, Line

SHARED_CASES_NOTE = "Each is the mean over the cases that the models share"


def metric_lines(entries: Sequence[Entry], titles: Mapping[str, str]) -> list[Line]:
    several = len({entry.setting for entry in entries}) > 1
    lines = []
    for (setting, shots), own in group_by_axes(entries, "setting", "shots").items():
        for model, mean in compare_on_shared_cases(group_by_axis(own, "model"), "", None).means.items():
            line = {
                "setting": setting if several else "",
                "shots": str(shots),
                "model": model,
                "tables": str(mean.tables) if mean else NOT_SHARED,
            }
            for metric, title in titles.items():
                known = mean and all(metric in entry.values for entry in mean.entries)
                line[title] = Cell(Mean(mean.entries, metric).text(), mean.records) if mean and known else MISSING
            lines.append(line)
    filled = {title for line in lines for title, cell in line.items() if cell != MISSING}
    return [{title: cell for title, cell in line.items() if title in filled} for line in lines]
