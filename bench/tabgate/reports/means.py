"""A mean over cases, with its spread over seeds and its uncertainty over test rows kept apart."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tabgate.reports.entries import Entry, shared
from tabgate.reports.measures import Traits, traits_of
from tabgate.stats.intervals import Z
from tabgate.stats.sample import Floats
from tabgate.store.reader import Stored

# What makes one question of a table, whichever model and serializer it is put to.
UNIT = ("dataset", "shots", "seed", "fold")
SKEWED = ("rmse", "brier", "log_loss")


@dataclass(frozen=True, eq=False)
class Mean:
    """Each table counts once. An invalid or undefined case is not skipped, and leaves the mean undefined.

    `stored` gives the rows for an interval or a test, which are read only if one is asked for.
    """

    entries: Sequence[Entry]
    metric: str
    stored: Stored | None = None

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.metric, self.entries[0]["summary"]["task"])

    @cached_property
    def tables(self) -> Counter[str]:
        return Counter(entry["dataset"] for entry in self.entries)

    @cached_property
    def weights(self) -> list[float]:
        return [1 / (len(self.tables) * self.tables[entry["dataset"]]) for entry in self.entries]

    @cached_property
    def invalid(self) -> bool:
        return bool(self.traits.sign) and any(entry["summary"]["verdict"] == "invalid" for entry in self.entries)

    @cached_property
    def value(self) -> float:
        values = [entry["values"][self.metric] for entry in self.entries]
        if None in values or self.invalid:
            return math.nan
        return math.fsum(value * weight for value, weight in zip(values, self.weights, strict=True))

    @cached_property
    def by_seed(self) -> dict[int, float]:
        """Empty unless every seed has the same cases."""
        seeds: dict[int, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            seeds[entry["seed"]].append(entry)
        kinds = {
            frozenset((each["dataset"], each["shots"], each["serializer"]) for each in own) for own in seeds.values()
        }
        if len(seeds) < 2 or len(kinds) > 1 or math.isnan(self.value):
            return {}
        return {seed: Mean(own, self.metric).value for seed, own in seeds.items()}

    @property
    def spread(self) -> float:
        return statistics.stdev(self.by_seed.values()) if self.by_seed else math.nan

    @cached_property
    def influence(self) -> dict[str, Floats] | None:
        """By table, each row's part in the error. Cases on one table share its rows, so theirs add up."""
        if not self.stored or math.isnan(self.value):
            return None
        summed: dict[str, Floats] = {}
        for entry, weight in zip(self.entries, self.weights, strict=True):
            if not (found := self.stored.influence(entry["summary"], self.metric)):
                return None
            summed[entry["dataset"]] = _added(
                summed.get(entry["dataset"]), np.bincount(*found).astype(np.float64) * weight
            )
        return summed

    @property
    def interval(self) -> tuple[float, float]:
        """Over the sampling of test rows. One case keeps its own, as do perfect scores, which have no variance."""
        if self.influence is None:
            return math.nan, math.nan
        ends = np.array([entry["summary"]["metrics"][self.metric][1:] for entry in self.entries], dtype=float)
        low, high = (float(end) for end in np.array(self.weights) @ ends)
        error = _norm(self.influence)
        if len(self.entries) == 1 or not error:
            return low, high
        if self.metric not in SKEWED:
            return max(self.value - Z * error, self.traits.least), min(self.value + Z * error, self.traits.most)
        # The cases' own intervals keep their skew, and narrow as much as the cases' errors cancel.
        alone = [_norm(Mean([entry], self.metric, self.stored).influence or {}) for entry in self.entries]
        narrowing = error / float(np.dot(self.weights, alone))
        return self.value - narrowing * (self.value - low), self.value + narrowing * (high - self.value)

    def error_against(self, other: "Mean") -> float:
        """Of the difference, paired on the test rows and on the seeds, whose luck counts too."""
        if self.influence is None or other.influence is None:
            return math.nan
        variance = _norm({name: _added(own, -other.influence[name]) for name, own in self.influence.items()}) ** 2
        if self.by_seed and self.by_seed.keys() == other.by_seed.keys():
            spreads = [[value - other.by_seed[seed] for seed, value in self.by_seed.items()]]
        else:
            spreads = [list(each.by_seed.values()) for each in (self, other) if each.by_seed]
        return math.sqrt(variance + sum(statistics.variance(values) / len(values) for values in spreads))


def _added(one: Floats | None, other: Floats) -> Floats:
    if one is None:
        return other
    longer, shorter = (one, other) if len(one) > len(other) else (other, one)
    return np.concatenate([longer[: len(shorter)] + shorter, longer[len(shorter) :]])


def _norm(influence: Mapping[str, Floats]) -> float:
    return math.sqrt(sum(float(each @ each) for each in influence.values()))


@dataclass(frozen=True)
class Contest:
    """Rivals on the cases that they share. One that shares too few has no mean. `left_out` counts the other cases."""

    means: dict[Any, Mean | None]
    left_out: int

    @cached_property
    def ranked(self) -> list[Any]:
        known = {rival: mean for rival, mean in self.means.items() if mean and math.isfinite(mean.value)}
        return sorted(known, key=lambda rival: -known[rival].traits.sign * known[rival].value)

    @cached_property
    def leaders(self) -> set[Any]:
        """The best, and those that a two-sided paired test at 5% cannot tell from it. Nobody, with no test."""
        first, *others = [self.means[rival] for rival in self.ranked] or [None]
        if not (first and others and first.traits.sign and first.influence is not None):
            return set()
        return {
            rival
            for rival in self.ranked
            if (mean := self.means[rival]) and not abs(first.value - mean.value) > Z * first.error_against(mean) + 1e-12
        }


def _has_serializer(entry: Entry) -> bool:
    return bool(entry["serializer"]) and entry["protocol"] == "row"


def contest(
    rivals: Mapping[Any, Sequence[Entry]], metric: str, stored: Stored | None, of_models: bool = True
) -> Contest:
    """Language models also keep to the serializers that they share. An estimator has none, nor has a whole table."""

    def unit(entry: Entry) -> tuple[Any, ...]:
        return tuple(entry[axis] for axis in UNIT)

    def case(entry: Entry) -> tuple[Any, ...]:
        return *unit(entry), entry["serializer"] if of_models else entry["model"]

    writers = {rival: set(map(case, own)) for rival, own in rivals.items() if _has_serializer(own[0]) or not of_models}
    cases = shared(writers) if writers else set()
    kept = {
        rival: [entry for entry in own if rival not in writers or case(entry) in cases] for rival, own in rivals.items()
    }
    units = {rival: set(map(unit, own)) if writers.get(rival, cases) >= cases else set() for rival, own in kept.items()}
    common = shared({rival: own for rival, own in units.items() if own})
    means = {
        rival: Mean([entry for entry in own if unit(entry) in common], metric, stored)
        if units[rival] >= common
        else None
        for rival, own in kept.items()
    }
    return Contest(means, sum(map(len, rivals.values())) - sum(len(mean.entries) for mean in means.values() if mean))
