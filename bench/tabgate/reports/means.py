"""A mean over cases, with its spread over seeds and its uncertainty over test rows kept apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from tabgate.compare.pairing import questions
from tabgate.models.language.protocols import PROTOCOLS
from tabgate.reports.entries import Entry, by, records_of, shared, with_its_mark
from tabgate.reports.measures import COSTS, Traits, traits_of
from tabgate.reports.section import number
from tabgate.running.case import axes_with
from tabgate.running.outcomes import INVALID
from tabgate.running.record import STOPPED_EARLY, Record
from tabgate.stats.averages import Average
from tabgate.stats.differences import Difference, holm
from tabgate.store.results import Stored

K = TypeVar("K")

SKEWED = ("rmse", "brier", "log_loss", "clipped_log_loss")
# Seeds that change nothing show no spread, since ± 0 would be taken for certainty.
LEAST_SPREAD = 1e-12
LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Mean:
    """The `Average` of one figure over entries. An invalid or undefined case is not skipped, and leaves it undefined.

    `stored` gives the rows for an interval or a test, which are read only if one is asked for.
    """

    entries: Sequence[Entry]
    metric: str
    stored: Stored | None = None

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.metric, self.entries[0].record.task)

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
        """Empty unless every seed has the same cases."""
        seeds = by(self.entries, "seed")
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
        """Whether the influence of each case's rows is known. Finding that out hands it to the average."""
        if not self.stored or math.isnan(self.value):
            return False
        for entry in self.entries:
            found = self.stored.influence(entry.record, self.metric)
            if found is None or self.metric not in entry.record.metrics:
                return False
            case = entry.case
            value, low, high = entry.record.metrics[self.metric]
            self._average.add_influence(case.dataset, *found, ends=(low, high))
            doubt = self.stored.doubt(entry.record, self.metric)
            if any(doubt):
                self._average.allow_for(case.dataset, doubt)
            self._average.add_seed(case.dataset, case.but_for_the_seed, case.seed, value)
        return True

    @cached_property
    def interval(self) -> tuple[float, float]:
        """Over the sampling of test rows. That of one case is its own."""
        own = self.entries[0].record.metrics.get(self.metric)
        if own and len(self.entries) == 1 and math.isfinite(self.value):
            return own.low, own.high
        if not self.can_be_tested:
            return math.nan, math.nan
        return self._average.interval(self.traits.least, self.traits.most, skewed=self.metric in SKEWED)

    def against(self, other: "Mean") -> Difference:
        """The one comparison of two means. It is paired on the test rows and on the seeds, whose luck counts too."""
        if not (self.can_be_tested and other.can_be_tested):
            return Difference(self.value - other.value)
        return self._average.against(other._average)

    @property
    def records(self) -> tuple[Record, ...]:
        return records_of(self.entries)

    @property
    def marks(self) -> list[str]:
        """The words of warning of its tables and its cases."""
        stopped = {STOPPED_EARLY for entry in self.entries if entry.record.stopped_early}
        return sorted({entry.mark for entry in self.entries} - {""} | stopped)

    def text(self, with_spread: bool = True, but_for: str = "") -> str:
        """For a cell: the value, or why there is none, and its marks `but_for` one."""
        if self.metric in COSTS:
            return with_its_mark(number(self.value, ",.0f" if self.value >= 100 else ".3g"), self.records)
        failed = sum(entry.record.unanswered for entry in self.entries)
        if failed and math.isnan(self.value):
            return f"failed splits: {failed} of {len(self.entries)}"
        if self.invalid:
            return "invalid"
        text = number(self.value)
        if with_spread and self.spread > LEAST_SPREAD:
            text += f" ± {number(self.spread)}"
        return ", ".join([text, *(mark for mark in self.marks if mark != but_for)])


@dataclass(frozen=True)
class Contest:
    """Rivals on the cases that they share. One that shares too few has no mean. `left_out` counts the other cases."""

    means: dict[Any, Mean | None]
    left_out: int

    @cached_property
    def ranked(self) -> dict[Any, Mean]:
        """Those that have a value, from the best on."""
        known = [(rival, mean) for rival, mean in self.means.items() if mean and math.isfinite(mean.value)]
        return dict(sorted(known, key=lambda pair: -pair[1].traits.sign * pair[1].value))

    @cached_property
    def leader(self) -> Any:
        """The one with the best value, if it has a rival and the metric has a better end. A tie has none."""
        if len(self.ranked) < 2:
            return None
        (first, best), (_, second), *_ = self.ranked.items()
        return first if best.traits.sign and abs(best.value - second.value) > LEAST_SPREAD else None

    @cached_property
    def doubt(self) -> float:
        """The p-value of the claim that the leader is better than every rival: the largest of its two-sided tests.

        Once one of them is over the level, the others are not made. It is NaN where no test can be made.
        """
        if len(self.ranked) < 2:
            return math.nan
        best, *rivals = self.ranked.values()
        largest = 0.0
        for rival in rivals:
            p_value = best.against(rival).p_value
            if not p_value < LEVEL:
                return p_value
            largest = max(largest, p_value)
        return largest


def with_a_clear_leader(contests: Mapping[K, Contest]) -> set[K]:
    """Those whose leader is ahead of every rival beyond noise, with Holm's correction over all of them."""
    doubts = {key: found.doubt for key, found in contests.items() if math.isfinite(found.doubt)}
    return {key for key, doubt in holm(doubts).items() if doubt < LEVEL and contests[key].leader is not None}


Unit = tuple[Any, ...]


def contest(
    rivals: Mapping[Any, Sequence[Entry]], metric: str, stored: Stored | None, of_models: bool = True
) -> Contest:
    """Language models also keep to the serializers that they share. An estimator has none to choose from.

    Unless the rivals are models, they are serializers, and keep to the models that they share.
    """
    everyone = [entry for own in rivals.values() for entry in own]
    units = _units(everyone)

    def cases(entry: Entry) -> set[tuple[Unit, str]]:
        return {(unit, entry.case.serializer if of_models else entry.model) for unit in units[entry]}

    writers = {
        rival: set().union(*map(cases, own)) for rival, own in rivals.items() if not of_models or _has_choice(own[0])
    }
    written = shared(writers) if writers else set()
    kept = {rival: list(own) for rival, own in rivals.items() if rival not in writers}
    covered = {rival: set().union(*(units[entry] for entry in own)) for rival, own in kept.items()}
    for rival in writers:
        if writers[rival] >= written:
            kept[rival] = [entry for entry in rivals[rival] if cases(entry) & written]
            covered[rival] = {unit for unit, _ in written}
    common = shared({rival: covered[rival] for rival in rivals if rival in covered})

    means: dict[Any, Mean | None] = dict.fromkeys(rivals)
    for rival, own in kept.items():
        if covered[rival] >= common:
            means[rival] = Mean([entry for entry in own if units[entry] & common], metric, stored)
    return Contest(means, len(everyone) - sum(len(mean.entries) for mean in means.values() if mean))


def _has_choice(entry: Entry) -> bool:
    """Of a serializer, which some protocols fix."""
    protocol = PROTOCOLS.entries.get(entry.case.protocol)
    return entry.reads_text and not (protocol and protocol.serializer)


def _units(entries: Sequence[Entry]) -> dict[Entry, set[Unit]]:
    """The questions that each entry answers, whichever model and serializer they are put to."""
    others = [axis.name for axis in axes_with("averaged") if axis.name != "seed"]
    places = [(entry.case.seed, *map(entry.on, ("dataset", "shots", *others))) for entry in entries]
    loose = [[0] if entry.case.seed is None else [] for entry in entries]
    return dict(zip(entries, questions(places, loose), strict=True))
