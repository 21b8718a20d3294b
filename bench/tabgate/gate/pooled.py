"""One test for each model over all its cases, for a loss that is too small to show in any of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.gate import explanations
from tabgate.gate.levels import pooled_level
from tabgate.gate.verdicts import Verdict
from tabgate.settings import Thresholds
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Floats

FEWEST_CASES = 2


def share_of(verdicts: Iterable[Verdict]) -> tuple[dict[str, Any], dict[str, Floats]]:
    """What a result's summary and its arrays gain for the pooled test, from the first check that takes part."""
    for verdict in verdicts:
        if verdict.check and verdict.check.pooled and (found := verdict.comparison):
            # As a share of the larger value, a loss and a gain of the same ratio cancel.
            unit = 1.0 if verdict.check.metric.bounded else max(abs(found.before), abs(found.after)) or 1.0
            parts = np.zeros(len(found.paired))
            parts[found.paired] = found.parts / unit
            return {"pooled_drop": found.drop.size / unit, "pooled_as_share": not verdict.check.metric.bounded}, {
                "pooled_part": parts
            }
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
    parts: dict[str, Floats] = field(default_factory=dict)
    shares: bool = False


class Pools:
    """Takes one case at a time, and keeps one number for each row of each table."""

    def __init__(self, stored: Iterable[tuple[Mapping[str, Any], Mapping[str, NDArray[Any]]]] = ()) -> None:
        self._totals: dict[tuple[str, ...], _Totals] = {}
        for summary, arrays in stored:
            self.add(summary, arrays)

    def add(self, summary: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        """From a result as it is stored."""
        if not takes_part(summary):
            return
        case, provenance = summary["case"], summary["provenance"]
        totals = self._totals.setdefault((case["model"], case["target"], provenance.get("weights", "")), _Totals())
        totals.drops.append((summary["pooled_drop"], f"{case['study']}[{case['case_id']}]"))
        totals.shares |= summary["pooled_as_share"]
        # Cases on one table share its rows, so their parts add up before the variance is taken.
        earlier = totals.parts.get(provenance["data"], np.empty(0))
        summed = np.bincount(arrays["row"], weights=arrays["pooled_part"], minlength=len(earlier)).astype(np.float64)
        summed[: len(earlier)] += earlier
        totals.parts[provenance["data"]] = summed

    def judge(self, limits: Thresholds, shards: int = 1) -> list[Pooled]:
        names, level, found = [name for name, *_ in self._totals], pooled_level(limits.alpha, shards), []
        for (name, target, _), totals in sorted(self._totals.items()):
            if (count := len(totals.drops)) < FEWEST_CASES:
                continue
            error = np.sqrt(sum(np.square(parts).sum() for parts in totals.parts.values())) / count
            drop = Drop(round(sum(size for size, _ in sorted(totals.drops)) / count, 12), round(float(error), 12))
            label = f"{name} ({target})" if names.count(name) > 1 else name
            worse, verdict = sum(size > 0 for size, _ in totals.drops), _verdict(drop, limits.pooled_floor, level)
            found.append(
                Pooled(
                    label,
                    verdict,
                    count,
                    len(totals.parts),
                    worse,
                    drop,
                    level,
                    limits.pooled_floor,
                    max(totals.drops),
                    totals.shares,
                )
            )
        return found


def _verdict(drop: Drop, floor: float, level: float) -> str:
    if drop.size > floor:
        return "regressed" if drop.p_value < level else "inconclusive"
    return "improved" if drop.size < -floor and 1 - drop.p_value < level else "ok"
