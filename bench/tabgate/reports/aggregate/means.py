"""Means over cases, and the comparison of models on the cases that they share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from tabgate.compare.pairing import comparison_keys
from tabgate.models.language.protocols import PROTOCOLS
from tabgate.models.predictions import CHOICE, REASONING
from tabgate.reports.aggregate.entries import Entry, group_by_axis, mark_if_stopped_early, records_of, shared_cases
from tabgate.reports.aggregate.metric_columns import COST_COLUMNS, MetricTraits, metric_traits
from tabgate.reports.section import format_score
from tabgate.results.case_definition import axes_with_role
from tabgate.results.reader import ResultReader
from tabgate.results.record import STOPPED_EARLY, Record
from tabgate.results.statuses import INVALID
from tabgate.stats.averages import Average
from tabgate.stats.best_of_many import best_after_the_choice
from tabgate.stats.differences import Difference, holm_correction

K = TypeVar("K")

SKEWED_METRICS = ("rmse", "mae", "mape", "pinball", "expected_cost", "brier", "log_loss", "clipped_log_loss")
# Seeds that change nothing show no spread, since ± 0 would be taken for certainty.
MIN_SPREAD = 1e-12
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Mean:
    """The mean of one metric over entries, with equal weight for each table. One invalid case makes it NaN.

    `stored` supplies the rows for an interval or a test. They are read only if one is asked for.
    """

    entries: Sequence[Entry]
    metric: str
    stored: ResultReader | None = None

    @cached_property
    def traits(self) -> MetricTraits:
        return metric_traits(self.metric, self.entries[0].record.task)

    @cached_property
    def _average(self) -> Average:
        average = Average()
        for entry in self.entries:
            average.add(entry.case.dataset, entry.values.get(self.metric, math.nan))
        return average

    @property
    def tables(self) -> int:
        return self._average.tables

    @cached_property
    def invalid(self) -> bool:
        return bool(self.traits.sign) and any(entry.record.soundness == INVALID for entry in self.entries)

    @cached_property
    def value(self) -> float:
        return math.nan if self.invalid else self._average.value

    @cached_property
    def by_seed(self) -> dict[int, float]:
        """The mean for each seed. It is empty unless every seed has the same cases."""
        seeds = group_by_axis(self.entries, "seed")
        if len(seeds) < 2 or math.isnan(self.value):
            return {}
        kinds = {
            frozenset((entry.case.dataset, entry.case.shots, entry.case.serializer) for entry in own)
            for own in seeds.values()
        }
        return {seed: Mean(own, self.metric).value for seed, own in seeds.items()} if len(kinds) == 1 else {}

    @cached_property
    def spread(self) -> float:
        """The standard deviation over seeds."""
        return float(np.std(list(self.by_seed.values()), ddof=1)) if self.by_seed else math.nan

    @cached_property
    def can_be_tested(self) -> bool:
        """Whether each case's row influences are available. As a side effect, it loads them into the average."""
        if not self.stored or math.isnan(self.value):
            return False
        for entry in self.entries:
            found = self.stored.influence(entry.record, self.metric)
            if found is None or self.metric not in entry.record.metrics:
                return False
            case = entry.case
            value, low, high = entry.record.metrics[self.metric]
            self._average.add_influence(case.dataset, *found, ends=(low, high))
            slack = self.stored.slack(entry.record, self.metric)
            if any(slack):
                self._average.add_allowances(case.dataset, slack)
            self._average.add_seed(case.dataset, case.but_for_the_seed, case.seed, value)
        return True

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval, over the sampling of test rows."""
        own = self.entries[0].record.metrics.get(self.metric)
        if own and len(self.entries) == 1 and math.isfinite(self.value):
            return own.low, own.high
        if not self.can_be_tested:
            return math.nan, math.nan
        is_skewed = self.metric.partition("@")[0] in SKEWED_METRICS
        return self._average.interval(self.traits.least, self.traits.most, is_skewed)

    def against(self, other: "Mean") -> Difference:
        """Return this mean minus the other, paired on the test rows and on the seeds."""
        if not (self.can_be_tested and other.can_be_tested):
            return Difference(self.value - other.value)
        return self._average.against(other._average)

    @property
    def records(self) -> tuple[Record, ...]:
        return records_of(self.entries)

    @property
    def marks(self) -> list[str]:
        """The warning words that apply to its tables and cases, such as `stopped early`."""
        stopped = {STOPPED_EARLY for entry in self.entries if entry.record.stopped_early}
        reasoned = {REASONING for entry in self.entries if REASONING in entry.record.provenance}
        of_scores = {mark for entry in self.entries for mark in entry.record.score_marks}
        return sorted({entry.mark for entry in self.entries} - {""} | stopped | reasoned | of_scores)

    def text(self, with_spread: bool = True, but_for: str = "") -> str:
        """Format it for a cell: the value or why there is none, and its marks other than `but_for`."""
        if self.metric in COST_COLUMNS:
            return mark_if_stopped_early(format_score(self.value, ",.0f" if self.value >= 100 else ".3g"), self.records)
        failed = sum(entry.record.unanswered for entry in self.entries)
        if failed and math.isnan(self.value):
            return f"failed splits: {failed} of {len(self.entries)}"
        if self.invalid:
            return "invalid"
        text = format_score(self.value)
        if with_spread and self.spread > MIN_SPREAD:
            text += f" ± {format_score(self.spread)}"
        return ", ".join([text, *(mark for mark in self.marks if mark != but_for)])


@dataclass(frozen=True)
class ModelComparison:
    """The rivals' means on the cases that they share. One that lacks some has None. `left_out` counts other cases."""

    means: dict[Any, Mean | None]
    left_out: int

    @cached_property
    def ranked(self) -> dict[Any, Mean]:
        """The rivals that have a value, best first."""
        known = [(rival, mean) for rival, mean in self.means.items() if mean and math.isfinite(mean.value)]
        return dict(sorted(known, key=lambda pair: -pair[1].traits.sign * pair[1].value))

    @cached_property
    def leader(self) -> Any:
        """The rival with the best value. None for a tie, a single rival, or a metric with no direction."""
        if len(self.ranked) < 2:
            return None
        (first, best), (_, second), *_ = self.ranked.items()
        return first if best.traits.sign and abs(best.value - second.value) > MIN_SPREAD else None

    @cached_property
    def leader_after_the_choice(self) -> float:
        """The leader's value, corrected for having been chosen as the best. NaN where that cannot be worked out."""
        means = list(self.ranked.values())
        if len(means) < 2 or not means[0].traits.sign or not all(mean.can_be_tested for mean in means):
            return math.nan
        return best_after_the_choice([mean._average for mean in means], means[0].traits.sign)

    @cached_property
    def leader_p_value(self) -> float:
        """The p-value of the claim that the leader is better than every rival: the largest of its two-sided tests.

        Once one of them is over the level, the others are not made. It is NaN where no test can be made.
        """
        if len(self.ranked) < 2:
            return math.nan
        best, *rivals = self.ranked.values()
        largest = 0.0
        for rival in rivals:
            p_value = best.against(rival).p_value
            if not p_value < SIGNIFICANCE_LEVEL:
                return p_value
            largest = max(largest, p_value)
        return largest


def significant_leaders(contests: Mapping[K, ModelComparison]) -> set[K]:
    """Return the keys whose leader is significantly ahead of every rival, after Holm's correction."""
    p_values = {key: found.leader_p_value for key, found in contests.items() if math.isfinite(found.leader_p_value)}
    return {
        key
        for key, p_value in holm_correction(p_values).items()
        if p_value < SIGNIFICANCE_LEVEL and contests[key].leader is not None
    }


Unit = tuple[Any, ...]


def compare_on_shared_cases(
    rivals: Mapping[Any, Sequence[Entry]], metric: str, stored: ResultReader | None, of_models: bool = True
) -> ModelComparison:
    """Average each rival over the cases that all share. Language models must also share their serializers.

    If not `of_models`, the rivals are serializers, which must share their models.
    """
    everyone = [entry for own in rivals.values() for entry in own]
    units = _units(everyone)

    def cases(entry: Entry) -> set[tuple[Unit, str]]:
        return {(unit, entry.case.serializer if of_models else entry.model) for unit in units[entry]}

    writers = {
        rival: set().union(*map(cases, own)) for rival, own in rivals.items() if not of_models or _has_choice(own[0])
    }
    written = shared_cases(writers) if writers else set()
    kept = {rival: list(own) for rival, own in rivals.items() if rival not in writers}
    covered = {rival: set().union(*(units[entry] for entry in own)) for rival, own in kept.items()}
    for rival in writers:
        if writers[rival] >= written:
            kept[rival] = [entry for entry in rivals[rival] if cases(entry) & written]
            covered[rival] = {unit for unit, _ in written}
    common = shared_cases({rival: covered[rival] for rival in rivals if rival in covered})

    means: dict[Any, Mean | None] = dict.fromkeys(rivals)
    for rival, own in kept.items():
        if covered[rival] >= common:
            means[rival] = Mean([entry for entry in own if units[entry] & common], metric, stored)
    return ModelComparison(means, len(everyone) - sum(len(mean.entries) for mean in means.values() if mean))


def _has_choice(entry: Entry) -> bool:
    """Whether the entry's serializer was chosen, and not by its protocol or its method."""
    protocol = PROTOCOLS.entries.get(entry.case.protocol)
    return entry.reads_text and not (protocol and protocol.serializer) and CHOICE not in entry.record.provenance


def _units(entries: Sequence[Entry]) -> dict[Entry, set[Unit]]:
    """Return each entry's comparison keys, ignoring its model and serializer."""
    others = [axis.name for axis in axes_with_role("averaged") if axis.name != "seed"]
    places = [(entry.case.seed, *map(entry.value_on, ("dataset", "shots", *others))) for entry in entries]
    loose = [[0] if entry.case.seed is None or "seed" in entry.record.idle_axes else [] for entry in entries]
    return dict(zip(entries, comparison_keys(places, loose), strict=True))
