"""The pooled check: one more check for each model over all its cases, to find a loss too small to show in any one.

The pooled check takes the mean loss over the cases of a model that ran, if there are two or more, with each table
counted once. The variance allows for the rows that cases on one table share.
 Each case contributes its first whole-table check whose margin is no looser than the project's.

Its margin is 0.01. Every case has to pass by itself, so the pooled check fails a run only when it is `worse`. If you
set `gate.pooled_margin`, it has to pass too. A failure is a test of its own, `tabgate::pooled[MODEL]`.

`tabgate merge` makes it over all shards. Each shard also looks for `worse` in its own cases. The significance
level for that claim is a quarter of `alpha` for the whole run, and another quarter divided among the shards.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.compare import rendering
from tabgate.compare.decision import ErrorRates, check_outcome
from tabgate.compare.estimation import Loss
from tabgate.core.formatting import join_words, pluralize
from tabgate.core.settings import GateSettings
from tabgate.results.record import CheckRecord, Record
from tabgate.results.result import GROUP
from tabgate.results.statuses import CANNOT_TELL, OUTDATED, PASSED
from tabgate.stats.averages import Average
from tabgate.stats.sample import Floats, SamplingUnits

DEFAULT_MARGIN = 0.01
MIN_CASES = 2
# The name of the stored array with each row's influence.
INFLUENCE = "pooled_part"


def with_pooled_loss(record: Record, loss: Loss | None) -> tuple[Record, dict[str, Floats]]:
    """Return the record with its contribution to the pooled check, and the array of influences to store with it."""
    if loss is None or not math.isfinite(loss.size + loss.unseen):
        return record, {}
    influence = np.zeros(len(loss.paired))
    influence[loss.paired] = loss.influence
    record = replace(
        record,
        pooled_metric=loss.check.metric_name,
        pooled_as_share=not loss.check.metric.bounded,
        pooled_drop=loss.size,
        pooled_allowances=(loss.unseen, *loss.allowance),
    )
    return record, {INFLUENCE: influence}


def is_pooled(record: Record) -> bool:
    return record.pooled_drop is not None and record.soundness != OUTDATED


@dataclass(frozen=True)
class PooledOutcome:
    """The pooled check's outcome for one model.

    `model` is its `name`, with its target if another model has that name. `worst` is the largest loss and its case.
    """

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
        """The outcome in a sentence or two."""
        outcome = self.outcome
        if outcome.drop == outcome.high == 0:
            return f"No change over {self.cases:,} cases."
        scope = f"{self.cases:,} cases on {pluralize(self.tables, 'table')}"
        if self.metrics:
            scope += f", in {join_words(self.metrics)}"
        if self.shares:
            scope += ", with each change in an error as a share of its old value"
        sentence = f"The mean loss is {rendering.format_loss_with_interval(outcome)} over {scope}."
        if outcome.verdict == PASSED or not self.fails:
            return sentence
        return f"{sentence} That is not shown to be under the pooled margin of {rendering.format_margin(outcome)}."

    def explanation(self, advice: str) -> str:
        lines = [f"{self.model}: {self.outcome.verdict} over its cases as a whole. {self.finding}"]
        if self.outcome.verdict == CANNOT_TELL:
            ways = ["more cases", *rendering.ways_to_settle(self.outcome)]
            lines.append(f"  to reach a verdict, it needs {', or '.join(ways)}")
        lines.append(f"  the largest loss is {rendering.format_number(self.worst[0])}, in {self.worst[1]}")
        return "\n".join([*lines, "If this is intended, accept it:", f"  {advice}"])


@dataclass
class _Totals:
    average: Average = field(default_factory=Average)
    losses: list[tuple[float, str]] = field(default_factory=list)
    shares: bool = False
    metrics: set[str] = field(default_factory=set)


class PooledCheck:
    """Accumulates cases one at a time, keeping one influence for each row of each table.

    The gate treats the seeds as fixed. With `over_seeds`, they count as a random sample.
    """

    def __init__(self, over_seeds: bool = False) -> None:
        self._over_seeds = over_seeds
        self._totals: dict[tuple[str, ...], _Totals] = defaultdict(_Totals)

    def add(self, record: Record, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Add a stored result."""
        if record.pooled_drop is None or not is_pooled(record):
            return
        case, table, size = record.case, record.data, record.pooled_drop
        # The name, the target and the weights.
        totals = self._totals[record.model_identity[:3]]
        unseen, down, up = record.pooled_allowances
        totals.average.add(table, size)
        totals.average.add_influence(table, SamplingUnits.of(arrays["row"], arrays.get(GROUP)), arrays[INFLUENCE])
        totals.average.add_allowances(table, (down, up), unseen)
        if self._over_seeds:
            totals.average.add_seed(table, case.but_for_the_seed, case.seed, size)
        totals.losses.append((size, f"{case.study}[{case.id}]"))
        totals.shares |= record.pooled_as_share
        totals.metrics.add(record.pooled_metric)

    def judge(self, limits: GateSettings, shards: int = 1) -> list[PooledOutcome]:
        names = [name for name, *_ in self._totals]
        levels = ErrorRates(limits.alpha / 2, limits.alpha / 4 / shards)
        margin = DEFAULT_MARGIN if limits.pooled_margin is None else limits.pooled_margin
        required = limits.pooled_margin is not None and shards == 1
        found = []
        for (name, target, _), totals in sorted(self._totals.items()):
            if len(totals.losses) < MIN_CASES:
                continue
            with np.errstate(all="ignore"):
                outcome = check_outcome("pooled", totals.average.against(), margin, levels)
            pooled = PooledOutcome(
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
