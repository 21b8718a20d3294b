"""How many labelled rows the best classical baseline needs to match a language model, on the same test rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabgate.core.formatting import pluralize
from tabgate.reports.aggregate.entries import Entry, group_by_axes, group_by_key
from tabgate.reports.aggregate.means import Mean
from tabgate.reports.aggregate.metric_columns import METRIC_TITLES
from tabgate.reports.aggregate.pivots import name_with_marks
from tabgate.reports.section import Cell, Section
from tabgate.reports.style import display_name
from tabgate.results.reader import ResultReader
from tabgate.results.record import Record

MIN_SHOT_COUNTS = 2
METRICS_WITH_A_CHANCE_LEVEL = ("roc_auc", "accuracy")
ABOUT = (
    "A model's worth is the number of examples at which the best classical baseline first matches it, on the same test "
    "rows. It is interpolated between the numbers that were run, on a log scale. The interval holds the numbers at "
    "which a paired test cannot tell the two apart. A model that is no better than chance is worth 0."
)


@dataclass(frozen=True)
class Worth:
    """A language model's worth in labelled `rows`, with an interval from `low` to `high`.

    `steps` are the numbers of shots that the baselines ran with. The worth is 0 at chance, below the first step if that
    already matches the model, and infinite if none does.
    """

    mean: Mean
    steps: Sequence[int]
    rows: float
    low: float
    high: float
    baseline: str
    baseline_records: Sequence[Record] = ()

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

    @property
    def sentence(self) -> str:
        case = self.first.case
        given = {0: "no examples", 1: "1 example", "all": "all the examples"}.get(case.shots, f"{case.shots} examples")
        model = name_with_marks(self.first.model, [self.mean])
        start, table = f"With {given}, {model}", display_name(case.dataset)
        if not self.rows:
            return f"{start} does no better than chance on {table}."
        # The interval's low end is 0 exactly where the score may be no better than chance.
        is_above_chance = self.low > 0 and self.mean.metric in METRICS_WITH_A_CHANCE_LEVEL
        return f"{start} {self._beside_baselines(table)}{', and is clearly above chance' if is_above_chance else ''}."

    def _beside_baselines(self, table: str) -> str:
        baseline = display_name(self.baseline)
        if math.isinf(self.rows) and math.isinf(self.low):
            return f"does better on {table} than any baseline with up to {self.steps[-1]} labelled rows"
        if math.isinf(self.rows):
            matched = f"{baseline} with {self.steps[-1]} labelled rows"
            return f"is not shown to be better on {table} than {matched} (no baseline scores higher)"
        amount = self.amount(self.rows)
        amount = f"about {amount}" if amount.isdecimal() else amount
        return f"does as well on {table} as {baseline} with {amount} labelled rows ({self.interval})"


def estimate_worths(entries: Sequence[Entry], stored: ResultReader) -> Iterator[Worth]:
    for own in group_by_axes(entries, "dataset", "setting").values():
        writers = group_by_axes((entry for entry in own if entry.reads_text), "model", "shots")
        # An estimator that came trained has no examples, whatever its case's shots.
        learners = [entry for entry in own if not entry.reads_text and entry.record.n_examples]
        baselines = [entry for entry in learners if entry.case.shots != "all"]
        for asked in writers.values():
            metric = asked[0].record.main_metric
            folds = {entry.case.fold for entry in asked}
            alike = group_by_axes((entry for entry in baselines if entry.case.fold in folds), "shots", "model")
            best: dict[int, Mean] = {}
            for (shots, _), each in alike.items():
                mean = Mean(each, metric, stored)
                complete = {entry.case.fold for entry in each} == folds and math.isfinite(mean.value)
                if complete and (shots not in best or mean.traits.sign * (mean.value - best[shots].value) > 0):
                    best[shots] = mean
            mean = Mean(asked, metric, stored)
            if len(best) >= MIN_SHOT_COUNTS and math.isfinite(mean.value):
                yield _worth(mean, best)


def _worth(mean: Mean, best: dict[int, Mean]) -> Worth:
    steps = list(best)
    gaps = np.array([mean.traits.sign * (each.value - mean.value) for each in best.values()])
    ends = np.sort([mean.traits.sign * np.array(each.against(mean).interval) for each in best.values()])
    amounts = [_first_crossing(steps, each) for each in (gaps, ends[:, 1], ends[:, 0])]
    if mean.metric in METRICS_WITH_A_CHANCE_LEVEL:
        chance = 0.5 if mean.metric == "roc_auc" else _majority(mean)
        values = [mean.value, *mean.interval]
        amounts = [amount if value > chance + 1e-9 else 0 for amount, value in zip(amounts, values, strict=True)]
    matching = next((shots for shots in steps if shots >= amounts[0]), steps[-1])
    rows, low, high = amounts
    baseline = best[matching]
    name = baseline.entries[0].model
    return Worth(mean, steps, rows=rows, low=low, high=high, baseline=name, baseline_records=baseline.records)


def _majority(mean: Mean) -> float:
    assert mean.stored
    labels = mean.stored.sample(mean.entries[0].record).labels
    return float(np.bincount(labels).max() / len(labels))


def _first_crossing(steps: Sequence[int], gaps: Sequence[float] | np.ndarray) -> float:
    """Return the number of shots at which the gap first reaches zero, interpolated on a log scale."""
    for place, gap in enumerate(gaps):
        if gap >= 0:
            if not place:
                return steps[0] / 2
            share = gaps[place - 1] / (gaps[place - 1] - gap)
            return float(steps[place - 1] * (steps[place] / steps[place - 1]) ** share)
    return math.inf


def worth_section(found: Sequence[Worth]) -> Section:
    several = len({worth.first.setting for worth in found}) > 1
    lines = []
    for worth in found:
        records = worth.mean.records
        score = f"{worth.mean.text(with_spread=False)} {METRIC_TITLES.get(worth.mean.metric, worth.mean.metric)}"
        lines.append(
            {
                "table": worth.first.case.dataset,
                "setting": worth.first.setting if several else "",
                "model": worth.first.model,
                "shots": str(worth.first.case.shots),
                "score on this table": Cell(score, records),
                "worth, in rows": Cell(worth.amount(worth.rows), [*records, *worth.baseline_records]),
                "95% interval": worth.interval,
                "baseline": worth.baseline if worth.rows else "",
            }
        )
    return Section(
        "worth", "Worth in labelled rows, by table", ABOUT, lines, conclusion=_conclusion(found), shareable=True
    )


def _conclusion(found: Sequence[Worth]) -> str:
    if not found:
        return ""
    ahead = sum(
        worth.first.case.shots != "all" and worth.low > max(worth.first.case.shots, worth.steps[0]) for worth in found
    )
    best = max(found, key=lambda worth: (worth.rows, worth.low))
    if not best.rows:
        return "No language model does better than chance, so none is worth any labelled rows."
    claim = "No language model is clearly worth more labelled rows than it was shown."
    if ahead:
        scope = f"In {ahead:,} of {pluralize(len(found), 'comparison')}"
        claim = f"{scope}, a language model is clearly worth more labelled rows than it was shown."
    return f"{claim} At best, {best.sentence[0].lower()}{best.sentence[1:]}"


def worth_lines(found: Sequence[Worth]) -> list[str]:
    """Return a sentence for each worth, for the terminal."""
    ordered = group_by_key(found, lambda worth: (worth.first.case.dataset, worth.first.model, worth.first.setting))
    return [worth.sentence for own in ordered.values() for worth in own]
