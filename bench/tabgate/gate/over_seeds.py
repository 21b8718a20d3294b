"""One verdict on a check over all the seeds of a case, for the question whether one model is worse than another.

The gate asks whether the same seed gives a worse result than before. Two equally good models fail that all the time,
since a draw of examples can suit one of them. So here the mean drop has to stand out from its swing over seeds too.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tabgate.gate import explanations
from tabgate.gate.checks import Check
from tabgate.gate.comparison import Comparison
from tabgate.gate.power import case_level
from tabgate.gate.verdicts import GRAVITY, Rules, Verdict, against_the_ceiling, against_the_floor
from tabgate.stats.averages import Average
from tabgate.stats.differences import DropOverSeeds


@dataclass(frozen=True)
class OverSeeds:
    """`before` and `after` are means. `verdicts` are the seeds' own, each with this verdict in place of the gate's."""

    name: str
    before: float
    after: float
    drop: DropOverSeeds
    verdicts: list[Verdict]

    @property
    def p_value(self) -> float:
        return _in_its_direction(self.drop)


def judge_over_seeds(verdicts: Sequence[Verdict], rules: Rules) -> OverSeeds:
    """From the gate's verdicts on one check, one for each seed. Each has compared its rows."""
    check = verdicts[0].check
    assert check
    level = case_level(check.limits.alpha, rules.family)
    # On the rows that either model answered, and on those that both did.
    ways = [_judged([each.comparisons[way] for each in verdicts], check, level) for way in (0, -1)]
    found = min(ways, key=lambda each: (GRAVITY.index(each.name), -each.drop.size))

    name = found.name
    if name == "inconclusive" and all(_is_ruined(verdict, level) for verdict in verdicts):
        name = "regressed"
    ceiling = check.limits.ceiling * check.unit(found.before)
    rows = verdicts[0].comparisons[0].new.n_rows
    name, needed = against_the_ceiling(name, check, found.drop, ceiling, rows, level)
    fails = name == "regressed" or (rules.strict and needed is not None)
    notes: tuple[str, ...] = ()
    if name == "inconclusive" and not fails:
        notes = (f"{check.name} is worse by {explanations.with_interval(found.drop)}, which may be chance",)
    alike = [
        replace(each, name=name, fails=fails, explanation="", notes=notes, rows_needed=needed) for each in verdicts
    ]
    return replace(found, name=name, verdicts=alike)


def _judged(comparisons: Sequence[Comparison], check: Check, level: float) -> OverSeeds:
    average = Average()
    for seed, comparison in enumerate(comparisons):
        average.add("", comparison.drop.size)
        average.add_influence("", comparison.new.units, comparison.influence)
        average.add_seed("", None, seed, comparison.drop.size)
    drop = DropOverSeeds.of(average.value, average.chances_against(Average()))
    before = statistics.fmean(comparison.before for comparison in comparisons)
    after = statistics.fmean(comparison.after for comparison in comparisons)
    name = against_the_floor(check, before, drop.size, is_significant=_in_its_direction(drop) < level)
    return OverSeeds(name, before, after, drop, verdicts=[])


def _in_its_direction(drop: DropOverSeeds) -> float:
    """The one-sided p-value of a loss or of a gain, whichever it is."""
    return min(drop.p_value, 1 - drop.p_value)


def _is_ruined(verdict: Verdict, level: float) -> bool:
    """Whether it regressed by a loss in a few rows, which no paired test confirms."""
    return verdict.name == "regressed" and verdict.comparison is not None and verdict.comparison.p_value >= level
