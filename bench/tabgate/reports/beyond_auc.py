"""The chapter beyond ROC-AUC: calibration, what a model costs, and the subgroups that a table declares."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from tabgate.reports.entries import Entry, by, grouped, records_of, with_its_mark
from tabgate.reports.figures import GUIDE, Drawing, add_legend, fitted, panel_grid, undrawn
from tabgate.reports.means import Mean, contest
from tabgate.reports.measures import COSTS, TITLES
from tabgate.reports.pivots import MISSING, NOT_SHARED, pivot
from tabgate.reports.section import Cell, Line, Section, linked, number, short_interval
from tabgate.reports.style import shown, style_of
from tabgate.running.outcomes import INVALID
from tabgate.stats import losses
from tabgate.stats.averages import Average
from tabgate.stats.losses import bins_of, forecasts
from tabgate.stats.metrics import ROC_AUC
from tabgate.stats.sample import Sample
from tabgate.store.results import Stored

MOST_PANELS, FEWEST_IN_BIN = 12, 5
SHARED = "Each is the mean over the cases that the models share"
OF_A_SUBGROUP = ("ROC-AUC", "error rate", "false positive rate", "false negative rate", "RMSE")
ABOUT_CALIBRATION = (
    "Whether a model's probabilities can be taken at their word. The figure shows those of class 1, or of the "
    "likeliest of several classes; a calibrated model lies on the dotted line. In the table, lower is better."
)
ABOUT_COSTS = (
    "For 1,000 test rows, as measured by the run that first asked the model. Seconds include a baseline's fit. Tokens "
    "count each distinct prompt in full, though a local engine computes a shared start only once."
)
ABOUT_SUBGROUPS = (
    "Means over seeds and serializers, with the 95% interval over test rows. Error rates are those "
    "of the likeliest label. Compare the groups of one model."
)


def sections(entries: Sequence[Entry], stored: Stored) -> Iterator[Section]:
    scored = [entry for entry in entries if "brier" in entry.values]
    yield Section(
        "calibration",
        "Calibration",
        f"{ABOUT_CALIBRATION} {SHARED}, ± the standard deviation over seeds.",
        _lines(scored, {name: TITLES[name] for name in ("brier", "log_loss", "ece")}),
        _reliability(scored, stored),
        conclusion=_best_at(scored, "brier", stored),
        shareable=True,
    )
    titles = dict(zip(COSTS, ("seconds", "tokens", "US dollars"), strict=True))
    lines = _lines(entries, titles)
    about = f"{ABOUT_COSTS} {SHARED}."
    yield Section("costs", "Time, tokens and cost", about, lines, conclusion=_time_taken(entries), shareable=True)
    yield subgroup_section(entries, stored)


def _best_at(entries: Sequence[Entry], metric: str, stored: Stored) -> str:
    return pivot(entries, ["shots"], ["model"], metric, stored).conclusion if entries else ""


def _time_taken(entries: Sequence[Entry]) -> str:
    seconds = {model: Mean(own, "seconds_per_1000_rows") for model, own in by(entries, "model").items()}
    ends = [end(seconds, key=lambda model: seconds[model].value) for end in (min, max) if seconds]
    told = [f"{shown(model)} takes {seconds[model].text()} s" for model in dict.fromkeys(ends)]
    return f"For 1,000 test rows, over all its cases, {' and '.join(told)}."


def _lines(entries: Sequence[Entry], titles: Mapping[str, str]) -> list[Line]:
    several = len({entry.setting for entry in entries}) > 1
    lines = []
    for (setting, shots), own in grouped(entries, "setting", "shots").items():
        for model, mean in contest(by(own, "model"), "", None).means.items():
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


def _reliability(entries: Sequence[Entry], stored: Stored) -> Drawing:
    """Each table at the most shots that a language model has, with its seeds and serializers together."""
    usable = grouped((entry for entry in entries if entry.record.soundness != INVALID), "dataset", "setting")
    tables = list(usable.items())[:MOST_PANELS]
    if not tables:
        return None
    figure, panels = panel_grid(len(tables), height=1.5, sharex=True, sharey=True)
    handles = {}
    for panel, ((dataset, _), own) in zip(panels, tables, strict=True):
        shots = list(by([entry for entry in own if entry.reads_text] or own, "shots"))[-1]
        for model, each in by((entry for entry in own if entry.case.shots == shots), "model").items():
            samples = (stored.sample(entry.record) for entry in each)
            forecast, outcome = np.hstack([forecasts(sample.take(sample.valid)) for sample in samples])
            bins = bins_of(forecast)
            sizes = np.bincount(bins)
            x, y = (
                np.bincount(bins, values)[sizes >= FEWEST_IN_BIN] / sizes[sizes >= FEWEST_IN_BIN]
                for values in (forecast, outcome)
            )
            (handles[model],) = panel.plot(x, y, label=model, **style_of(model))
        panel.axline((0, 0), slope=1, **GUIDE)
        panel.set(title=fitted(f"{dataset}, {shots} shots"), xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        panel.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    figure.supxlabel("forecast probability" + undrawn(len(usable), MOST_PANELS))
    figure.supylabel("how often it came true")
    add_legend(figure, dict(sorted(handles.items())))
    return figure


def subgroup_section(entries: Sequence[Entry], stored: Stored) -> Section:
    declared = [each for each in entries if each.record.findings.get("subgroups") and each.record.soundness != INVALID]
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
            line = names | {"column": column, "group": group} | _cells(alike, own[0].record.task)
            line["rows"] = with_its_mark(line["rows"], records_of(own))
            lines.append(linked(line, records_of(own)))
    return Section("subgroups", "Subgroups", ABOUT_SUBGROUPS, lines)


def _cells(samples: Sequence[Sample], task: str) -> Line:
    """Of one group's rows in each case."""

    def mean(compute: Callable[[Sample], float]) -> Average:
        average = Average()
        for sample in samples:
            average.add("", compute(sample))
        return average

    cells = {"rows": f"{mean(len).value:.0f}", **dict.fromkeys(OF_A_SUBGROUP, "")}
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
        area.add_influence("", sample.units, ROC_AUC.influence_of(sample), ends=(low, high))
    return f"{number(area.value)} {short_interval(*area.interval())}"


def _error_rate(sample: Sample, label: int | None = None) -> float:
    wrong = sample.predictions != sample.labels
    wrong = wrong if label is None else wrong[sample.labels == label]
    return float(wrong.mean()) if len(wrong) else math.nan
