"""One more check for each model, over all its cases, for a loss that is too small to show in any one of them.

The pooled check takes the mean loss over the cases of a model that ran, if there are two or more, with each table
counted once. Cases on one table share its rows, so each row's influence on them is added up before the variance is
taken. Each case contributes its first check on the whole table, unless the test gave that a wider margin of its own.

Its margin is 0.01. Every case has to pass by itself, so the pooled check fails a run only when it is `worse`. If you
set `gate.pooled_margin`, it has to pass too. A failure is a test of its own, `tabgate::pooled[MODEL]`.

`tabgate merge` makes it over all shards. Each shard also looks for `worse` in its own cases. For that claim the whole
run has a quarter of `alpha`, and its shards share another.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.compare import rendering
from tabgate.compare.decision import Levels, outcome_of
from tabgate.compare.estimation import Loss
from tabgate.core.settings import Thresholds
from tabgate.core.wording import counted, listed
from tabgate.running.outcomes import CANNOT_TELL, OUTDATED, PASSED
from tabgate.running.record import CheckRecord, Record
from tabgate.running.result import GROUP
from tabgate.stats.averages import Average
from tabgate.stats.sample import Floats, Units

DEFAULT_MARGIN = 0.01
FEWEST_CASES = 2
# The name of the stored array with each row's influence.
INFLUENCE = "pooled_part"


def with_contribution(record: Record, loss: Loss | None) -> tuple[Record, dict[str, Floats]]:
    """The record with what it adds to the pooled check, and the array to store with it."""
    if loss is None or not math.isfinite(loss.size + loss.unseen):
        return record, {}
    influence = np.zeros(len(loss.paired))
    influence[loss.paired] = loss.influence
    record = replace(
        record,
        pooled_metric=loss.check.metric_name,
        pooled_as_share=not loss.check.metric.bounded,
        pooled_drop=loss.size,
        pooled_allowances=(loss.unseen, *loss.doubt),
    )
    return record, {INFLUENCE: influence}


def takes_part(record: Record) -> bool:
    return record.pooled_drop is not None and record.soundness != OUTDATED


@dataclass(frozen=True)
class Pooled:
    """The outcome for one model. `model` tells it from any other of its `name`. `worst` has the largest loss."""

    model: str
    name: str
    target: str
    outcome: CheckRecord
    cases: int
    tables: int
    worst: tuple[float, str]
    shares: bool
    metrics: tuple[str, ...] = ()

    @property
    def fails(self) -> bool:
        return self.outcome.fails

    @property
    def finding(self) -> str:
        """In a sentence or two."""
        outcome = self.outcome
        if outcome.drop == outcome.high == 0:
            return f"No change over {self.cases:,} cases."
        scope = f"{self.cases:,} cases on {counted(self.tables, 'table')}"
        if self.metrics:
            scope += f", in {listed(self.metrics)}"
        if self.shares:
            scope += ", with each change in an error as a share of its old value"
        sentence = f"The mean loss is {rendering.with_interval(outcome)} over {scope}."
        if outcome.verdict == PASSED or not self.fails:
            return sentence
        return f"{sentence} That is not shown to be under the pooled margin of {rendering.margin_of(outcome)}."

    def explanation(self, advice: str) -> str:
        lines = [f"{self.model}: {self.outcome.verdict} over its cases as a whole. {self.finding}"]
        if self.outcome.verdict == CANNOT_TELL:
            ways = ["more cases", *rendering.ways_to_settle(self.outcome)]
            lines.append(f"  it would be settled by {', or by '.join(ways)}")
        lines.append(f"  the largest loss is {rendering.figure(self.worst[0])}, in {self.worst[1]}")
        return "\n".join([*lines, "If this is intended, accept it:", f"  {advice}"])


@dataclass
class _Totals:
    average: Average = field(default_factory=Average)
    losses: list[tuple[float, str]] = field(default_factory=list)
    shares: bool = False
    metrics: set[str] = field(default_factory=set)


class Pools:
    """Takes one case at a time, and keeps a number for each row of each table.

    The gate asks about these very seeds. With `over_seeds`, the question is about any seeds that might be drawn.
    """

    def __init__(self, over_seeds: bool = False) -> None:
        self._over_seeds = over_seeds
        self._totals: dict[tuple[str, ...], _Totals] = defaultdict(_Totals)

    def add(self, record: Record, arrays: Mapping[str, NDArray[Any]]) -> None:
        """From a result as it is stored."""
        if record.pooled_drop is None or not takes_part(record):
            return
        case, table, size = record.case, record.data, record.pooled_drop
        # The name, the target and the weights.
        totals = self._totals[record.model_identity[:3]]
        unseen, down, up = record.pooled_allowances
        totals.average.add(table, size)
        totals.average.add_influence(table, Units.of(arrays["row"], arrays.get(GROUP)), arrays[INFLUENCE])
        totals.average.allow_for(table, (down, up), unseen)
        if self._over_seeds:
            totals.average.add_seed(table, case.but_for_the_seed, case.seed, size)
        totals.losses.append((size, f"{case.study}[{case.id}]"))
        totals.shares |= record.pooled_as_share
        totals.metrics.add(record.pooled_metric)

    def judge(self, limits: Thresholds, shards: int = 1) -> list[Pooled]:
        names = [name for name, *_ in self._totals]
        levels = Levels(limits.alpha / 2, limits.alpha / 4 / shards)
        margin = DEFAULT_MARGIN if limits.pooled_margin is None else limits.pooled_margin
        required = limits.pooled_margin is not None and shards == 1
        found = []
        for (name, target, _), totals in sorted(self._totals.items()):
            if len(totals.losses) < FEWEST_CASES:
                continue
            with np.errstate(all="ignore"):
                outcome = outcome_of("pooled", totals.average.against(), margin, levels)
            pooled = Pooled(
                model=f"{name} ({target})" if names.count(name) > 1 else name,
                name=name,
                target=target,
                outcome=replace(outcome, required=required),
                cases=len(totals.losses),
                tables=totals.average.tables,
                worst=max(totals.losses),
                shares=totals.shares,
                # An older result does not name its own.
                metrics=() if "" in totals.metrics else tuple(sorted(totals.metrics)),
            )
            found.append(pooled)
        return found
