"""One test for each model over all its cases, for a loss that is too small to show in any of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.core.settings import Thresholds
from tabgate.gate import explanations
from tabgate.gate.levels import pooled_level
from tabgate.gate.verdicts import GRAVITY, Verdict
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Floats

FEWEST_CASES = 2
VIEWS = ("", "_answered")


def share_of(verdicts: Iterable[Verdict]) -> tuple[dict[str, Any], dict[str, Floats]]:
    """What a result's summary and its arrays gain for the pooled test, from the first check that takes part.

    Where the two runs did not answer the same rows, the comparison on those that both did goes by `_answered`.
    """
    for verdict in verdicts:
        if verdict.check and verdict.check.pooled and verdict.comparisons:
            bounded = verdict.check.metric.bounded
            summary: dict[str, Any] = {"pooled_as_share": not bounded}
            arrays = {}
            for suffix, found in zip(VIEWS, verdict.comparisons, strict=False):
                # As a share of the larger value, a loss and a gain of the same ratio cancel.
                unit = 1.0 if bounded else max(abs(found.before), abs(found.after)) or 1.0
                influence = np.zeros(len(found.paired))
                influence[found.paired] = found.influence / unit
                summary[f"pooled_drop{suffix}"] = found.drop.size / unit
                arrays[f"pooled_part{suffix}"] = influence
            return summary, arrays
    return {}, {}


def takes_part(summary: Mapping[str, Any]) -> bool:
    """A loss that an update has accepted no longer counts."""
    return "pooled_drop" in summary and summary["verdict"] not in ("updated", "outdated")


@dataclass(frozen=True)
class Pooled:
    """The verdict on one model. `worst` names the case with the largest drop."""

    model: str
    verdict: str
    cases: int
    tables: int
    worse: int
    drop: Drop
    level: float
    floor: float
    worst: tuple[float, str]
    shares: bool

    @property
    def fails(self) -> bool:
        return self.verdict == "regressed"

    @property
    def line(self) -> str:
        scope = f"{self.cases:,} cases on {self.tables:,} table{'s' * (self.tables != 1)}"
        scope += ", with each error as a share of its value" * self.shares
        change = f"a mean drop of {explanations.with_interval(self.drop)}"
        if self.drop.size < 0:
            change = f"a mean gain of {explanations.with_interval(Drop(-self.drop.size, self.drop.standard_error))}"
        elif not (self.drop.size or self.drop.standard_error):
            change = "no change"
        reach = f"; {explanations.reach(self.drop, self.level)}" * (self.verdict == "inconclusive")
        return f"{self.model}: {self.verdict}: {change} over {scope}{reach}"

    def explanation(self, accept: str = "") -> str:
        lines = [
            self.line,
            f"  over the pooled floor of {self.floor:g}, and p = {self.drop.p_value:.2g} is under {self.level:.2g}",
            f"  {self.worse:,} of the cases got worse, most of all {self.worst[1]}, by {self.worst[0]:.4f}",
            explanations.accept(accept),
        ]
        return "\n".join(filter(None, lines))


@dataclass
class _Totals:
    drops: list[tuple[float, str]] = field(default_factory=list)
    influence: dict[str, Floats] = field(default_factory=dict)
    shares: bool = False

    def add(self, summary: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]], view: str) -> None:
        case, table = summary["case"], summary["provenance"]["data"]
        view = view if f"pooled_drop{view}" in summary else ""
        self.drops.append((summary[f"pooled_drop{view}"], f"{case['study']}[{case['case_id']}]"))
        self.shares |= summary["pooled_as_share"]
        # Cases on one table share its rows, so their influence add up before the variance is taken.
        earlier = self.influence.get(table, np.empty(0))
        summed = np.bincount(arrays["row"], arrays[f"pooled_part{view}"], minlength=len(earlier)).astype(np.float64)
        summed[: len(earlier)] += earlier
        self.influence[table] = summed

    def judge(self, model: str, floor: float, level: float) -> Pooled:
        count = len(self.drops)
        error = np.sqrt(sum(np.square(influence).sum() for influence in self.influence.values())) / count
        drop = Drop(round(sum(size for size, _ in sorted(self.drops)) / count, 12), round(float(error), 12))
        return Pooled(
            model=model,
            verdict=_verdict(drop, floor, level),
            cases=count,
            tables=len(self.influence),
            worse=sum(size > 0 for size, _ in self.drops),
            drop=drop,
            level=level,
            floor=floor,
            worst=max(self.drops),
            shares=self.shares,
        )


class Pools:
    """Takes one case at a time, and keeps a number for each row of each table, for each of a case's comparisons."""

    def __init__(self, stored: Iterable[tuple[Mapping[str, Any], Mapping[str, NDArray[Any]]]] = ()) -> None:
        self._totals: dict[tuple[str, ...], dict[str, _Totals]] = {}
        for summary, arrays in stored:
            self.add(summary, arrays)

    def add(self, summary: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        """From a result as it is stored."""
        if not takes_part(summary):
            return
        model = (summary["case"]["model"], summary["case"]["target"], summary["provenance"].get("weights", ""))
        for view, totals in self._totals.setdefault(model, {view: _Totals() for view in VIEWS}).items():
            totals.add(summary, arrays, view)

    def judge(self, limits: Thresholds, shards: int = 1) -> list[Pooled]:
        """For each model, the graver of its two comparisons."""
        names, level, found = [name for name, *_ in self._totals], pooled_level(limits.alpha, shards), []
        for (name, target, _), views in sorted(self._totals.items()):
            if len(views[""].drops) < FEWEST_CASES:
                continue
            label = f"{name} ({target})" if names.count(name) > 1 else name
            both = [totals.judge(label, limits.pooled_floor, level) for totals in views.values()]
            found.append(min(both, key=lambda each: (GRAVITY.index(each.verdict), -each.drop.size)))
        return found


def _verdict(drop: Drop, floor: float, level: float) -> str:
    if drop.size > floor:
        return "regressed" if drop.p_value < level else "inconclusive"
    return "improved" if drop.size < -floor and 1 - drop.p_value < level else "ok"
