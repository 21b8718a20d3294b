"""One test for each model over all its cases, for a loss that is too small to show in any of them.

The pooled test takes the mean drop over the cases of a model that ran, if there are two or more, with each table
counted once. Cases on one table share its rows, so each row's influence on them is added up before the variance is
taken. Each case enters with its first check that has no `where`, and allows no more than the project's floor. An RMSE
enters as a share of the larger of its two values. The level is a quarter of `alpha`. A failure is a test of its own,
`tabgate::pooled[MODEL]`.

`tabgate merge` runs it over all shards. Each shard also tests its own cases, and the shards divide the last quarter of
`alpha` for that.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.core.settings import Thresholds
from tabgate.core.wording import counted, listed
from tabgate.gate import explanations
from tabgate.gate.comparison import Comparison
from tabgate.gate.power import pooled_level
from tabgate.gate.verdicts import GRAVITY, Verdict
from tabgate.running.record import Record
from tabgate.running.result import GROUP
from tabgate.stats.averages import Average
from tabgate.stats.differences import DropOverSeeds
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Floats, Units

FEWEST_CASES = 2
# A smaller change would be written as 0.0000.
LEAST_CHANGE = 5e-5
# The names of the stored arrays: on the rows that either run answered, and on those that both did.
INFLUENCE, INFLUENCE_ANSWERED = "pooled_part", "pooled_part_answered"


def with_verdicts(record: Record, verdicts: Sequence[Verdict]) -> tuple[Record, dict[str, Floats]]:
    """The record with its checks and its share of the pooled test, and the arrays that go with that share.

    The share is that of the first check that takes part.
    """
    record = replace(record, checks=tuple(verdict.stored() for verdict in verdicts))
    for verdict in verdicts:
        if verdict.check and verdict.check.pooled and verdict.comparisons:
            as_share = not verdict.check.metric.bounded
            drop, influence = _share(verdict.comparisons[0], as_share)
            record = replace(
                record, pooled_metric=verdict.check.metric_name, pooled_as_share=as_share, pooled_drop=drop
            )
            arrays = {INFLUENCE: influence}
            if len(verdict.comparisons) > 1:
                drop, arrays[INFLUENCE_ANSWERED] = _share(verdict.comparisons[1], as_share)
                record = replace(record, pooled_drop_answered=drop)
            return record, arrays
    return record, {}


def _share(comparison: Comparison, as_share: bool) -> tuple[float, Floats]:
    """As a share of the larger value, a loss and a gain of the same ratio cancel."""
    unit = 1.0
    if as_share:
        unit = max(abs(comparison.before), abs(comparison.after)) or 1.0
    influence = np.zeros(len(comparison.paired))
    influence[comparison.paired] = comparison.influence / unit
    return comparison.drop.size / unit, influence


def takes_part(record: Record) -> bool:
    """A loss that an update has accepted no longer counts."""
    return record.pooled_drop is not None and record.verdict not in ("updated", "outdated")


@dataclass(frozen=True)
class Pooled:
    """The verdict on one model. `model` tells it from any other of its `name`. `worst` has the largest drop."""

    model: str
    name: str
    target: str
    verdict: str
    cases: int
    tables: int
    worse: int
    drop: Drop
    level: float
    floor: float
    worst: tuple[float, str]
    shares: bool
    metrics: tuple[str, ...] = ()

    @property
    def fails(self) -> bool:
        return self.verdict == "regressed"

    @property
    def finding(self) -> str:
        """In a sentence or two."""
        if max(map(abs, self.drop.interval)) < 2 * LEAST_CHANGE and abs(self.drop.size) < LEAST_CHANGE:
            return f"No change over {self.cases:,} cases."
        scope = f"{self.cases:,} cases on {counted(self.tables, 'table')}"
        if self.metrics:
            scope += f", judged by {listed(self.metrics)}"
        if self.shares:
            scope += ", with each change in an error as a share of the larger of its two values"
        direction = "Better" if self.drop.size < 0 else "Worse"
        size = explanations.with_interval(replace(self.drop, size=abs(self.drop.size)))
        change = f"{direction} by {size} on average, over {scope}."
        if self.verdict == "inconclusive":
            return f"{change} That may be chance: {explanations.reach(self.drop, self.level)}."
        if self.verdict == "ok" and self.drop.size > 0:
            return f"{change} That is under the floor of {self.floor:g}."
        return change

    def explanation(self, accept: str = "") -> str:
        lines = [
            f"{self.model}: failed. {self.finding}",
            f"  over the pooled floor of {self.floor:g}, and p = {self.drop.p_value:.2g} is under {self.level:.2g}",
            f"  {self.worse:,} of the cases got worse, most of all {self.worst[1]}, by {self.worst[0]:.4f}",
            explanations.accept(accept),
        ]
        return "\n".join(filter(None, lines))


@dataclass
class _Totals:
    average: Average = field(default_factory=Average)
    drops: list[tuple[float, str]] = field(default_factory=list)
    shares: bool = False
    metrics: set[str] = field(default_factory=set)

    def add(self, record: Record, drop: float, units: Units, influence: Floats) -> None:
        self.average.add(record.data, drop)
        self.average.add_influence(record.data, units, influence)
        self.average.add_seed(record.data, record.case.but_for_the_seed, record.case.seed, drop)
        self.drops.append((drop, f"{record.case.study}[{record.case.id}]"))
        self.shares |= record.pooled_as_share
        self.metrics.add(record.pooled_metric)

    def drop(self, over_seeds: bool) -> Drop:
        if over_seeds:
            return DropOverSeeds.of(self.average.value, self.average.chances_against(Average()))
        error, freedom = self.average.error_against(Average())
        return Drop(round(self.average.value, 12), round(error, 12), freedom)

    def judge(self, model: str, name: str, target: str, drop: Drop, floor: float, level: float) -> Pooled:
        return Pooled(
            model=model,
            name=name,
            target=target,
            verdict=_verdict(drop, floor, level),
            cases=len(self.drops),
            tables=self.average.tables,
            worse=sum(size > 0 for size, _ in self.drops),
            drop=drop,
            level=level,
            floor=floor,
            worst=max(self.drops),
            shares=self.shares,
            # An older result does not name its own.
            metrics=() if "" in self.metrics else tuple(sorted(self.metrics)),
        )


class Pools:
    """Takes one case at a time, and keeps a number for each row of each table, for each of a case's comparisons."""

    def __init__(self) -> None:
        self._totals: dict[tuple[str, ...], tuple[_Totals, _Totals]] = defaultdict(lambda: (_Totals(), _Totals()))

    def add(self, record: Record, arrays: Mapping[str, NDArray[Any]]) -> None:
        """From a result as it is stored."""
        if record.pooled_drop is None or not takes_part(record):
            return
        units = Units.of(arrays["row"], arrays.get(GROUP))
        # The name, the target and the weights.
        on_all_rows, on_answered_rows = self._totals[record.model_identity[:3]]
        on_all_rows.add(record, record.pooled_drop, units, arrays[INFLUENCE])
        if record.pooled_drop_answered is None:
            on_answered_rows.add(record, record.pooled_drop, units, arrays[INFLUENCE])
        else:
            on_answered_rows.add(record, record.pooled_drop_answered, units, arrays[INFLUENCE_ANSWERED])

    def judge(self, limits: Thresholds, shards: int = 1, over_seeds: bool = False) -> list[Pooled]:
        """For each model, the graver of its two comparisons.

        The gate asks about these very seeds. With `over_seeds`, the question is about any seeds that might be drawn.
        """
        names = [name for name, *_ in self._totals]
        level = pooled_level(limits.alpha, shards)
        found = []
        for name, target, weights in sorted(self._totals):
            both = self._totals[name, target, weights]
            if len(both[0].drops) < FEWEST_CASES:
                continue
            label = f"{name} ({target})" if names.count(name) > 1 else name
            floor = limits.pooled_floor
            verdicts = [each.judge(label, name, target, each.drop(over_seeds), floor, level) for each in both]
            found.append(min(verdicts, key=lambda each: (GRAVITY.index(each.verdict), -each.drop.size)))
        return found


def _verdict(drop: Drop, floor: float, level: float) -> str:
    if drop.size > floor:
        return "regressed" if drop.p_value < level else "inconclusive"
    return "improved" if drop.size < -floor and 1 - drop.p_value < level else "ok"
