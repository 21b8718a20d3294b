"""How many labelled rows the best classical baseline needs to match a language model, on the same test rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabgate.reports.entries import Entry, grouped, grouped_by
from tabgate.reports.means import Mean
from tabgate.reports.measures import TITLES
from tabgate.reports.section import Section, number
from tabgate.store.results import Stored

FEWEST_STEPS = 2
ABOUT = (
    "The number of examples at which the best classical baseline first matches the model, on the same test rows. It is "
    "interpolated between the numbers that were run, on a log scale. The interval holds the numbers at which a paired "
    "test cannot tell the two apart. A model that is no better than chance is worth 0."
)


@dataclass(frozen=True)
class Worth:
    """An amount is 0 at chance, under the first of `steps` if that many already match, and infinite if none do."""

    mean: Mean
    steps: Sequence[int]
    rows: float
    low: float
    high: float
    baseline: str

    @property
    def first(self) -> Entry:
        return self.mean.entries[0]

    def amount(self, rows: float) -> str:
        if 0 < rows < self.steps[0]:
            return f"{self.steps[0]} or fewer"
        return f"more than {self.steps[-1]}" if math.isinf(rows) else f"{rows:.0f}"

    @property
    def interval(self) -> str:
        low = self.amount(0 if self.low < self.steps[0] else self.low)
        high = self.amount(self.high)
        return low if low == high else f"{low} to {high.removesuffix(' or fewer')}"


def worths(entries: Sequence[Entry], stored: Stored) -> Iterator[Worth]:
    for own in grouped(entries, "dataset", "setting").values():
        writers = grouped((entry for entry in own if entry.reads_text), "model", "shots")
        # An estimator that came trained has no examples, whatever its case's shots.
        learners = [entry for entry in own if not entry.reads_text and entry.record.n_examples]
        baselines = [entry for entry in learners if entry.case.shots != "all"]
        for asked in writers.values():
            metric = asked[0].record.main_metric
            folds = {entry.case.fold for entry in asked}
            alike = grouped((entry for entry in baselines if entry.case.fold in folds), "shots", "model")
            best: dict[int, Mean] = {}
            for (shots, _), each in alike.items():
                mean = Mean(each, metric, stored)
                complete = {entry.case.fold for entry in each} == folds and math.isfinite(mean.value)
                if complete and (shots not in best or mean.traits.sign * (mean.value - best[shots].value) > 0):
                    best[shots] = mean
            mean = Mean(asked, metric, stored)
            if len(best) >= FEWEST_STEPS and math.isfinite(mean.value):
                yield _worth(mean, best)


def _worth(mean: Mean, best: dict[int, Mean]) -> Worth:
    steps = list(best)
    gaps = np.array([mean.traits.sign * (each.value - mean.value) for each in best.values()])
    reaches = np.array([each.against(mean).reach for each in best.values()])
    amounts = [_crossing(steps, gaps + side * reaches) for side in (0, 1, -1)]
    if mean.metric in ("roc_auc", "accuracy"):
        chance = 0.5 if mean.metric == "roc_auc" else _majority(mean)
        values = [mean.value, *mean.interval]
        amounts = [amount if value > chance + 1e-9 else 0 for amount, value in zip(amounts, values, strict=True)]
    matching = next((shots for shots in steps if shots >= amounts[0]), steps[-1])
    rows, low, high = amounts
    return Worth(mean, steps, rows=rows, low=low, high=high, baseline=best[matching].entries[0].model)


def _majority(mean: Mean) -> float:
    assert mean.stored
    labels = mean.stored.sample(mean.entries[0].record).labels
    return float(np.bincount(labels).max() / len(labels))


def _crossing(steps: Sequence[int], gaps: Sequence[float] | np.ndarray) -> float:
    """Where the gap first reaches zero."""
    for place, gap in enumerate(gaps):
        if gap >= 0:
            if not place:
                return steps[0] / 2
            share = gaps[place - 1] / (gaps[place - 1] - gap)
            return float(steps[place - 1] * (steps[place] / steps[place - 1]) ** share)
    return math.inf


def worth_section(found: Sequence[Worth]) -> Section:
    several = len({worth.first.setting for worth in found}) > 1
    lines = [
        {
            "table": worth.first.case.dataset,
            "setting": worth.first.setting if several else "",
            "model": worth.first.model,
            "shots": str(worth.first.case.shots),
            "score": f"{number(worth.mean.value)} {TITLES.get(worth.mean.metric, worth.mean.metric)}",
            "worth, in rows": worth.amount(worth.rows),
            "95% interval": worth.interval,
            "baseline": worth.baseline if worth.rows else "",
        }
        for worth in found
    ]
    return Section("worth", "Worth in labelled rows", ABOUT, lines)


def worth_lines(found: Sequence[Worth]) -> list[str]:
    """For the terminal."""
    lines = []
    groups = grouped_by(found, lambda worth: (worth.first.case.dataset, worth.first.model, worth.first.setting))
    for (dataset, model, _), own in groups.items():
        amounts = (f"{worth.amount(worth.rows)} [{worth.interval}] at {worth.first.case.shots} shots" for worth in own)
        lines.append(f"{model} on {dataset}, in labelled rows: {'; '.join(amounts)}")
    return lines
