"""How `alpha` is split between a model's tests, and how many test rows it then takes to tell a drop from chance."""

import math
from collections.abc import Callable, Iterable

from scipy.special import ndtri

from tabgate.gate.checks import Check
from tabgate.running.record import Precision, Record
from tabgate.running.result import Result
from tabgate.stats.intervals import reach_of
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Z


def case_level(alpha: float, checks: int) -> float:
    """Bonferroni's, which unlike Holm's needs no other case's result."""
    return alpha / 2 / max(checks, 1)


def pooled_level(alpha: float, shards: int = 1) -> float:
    """One quarter for the test over a whole run, and the other for those that its shards make on their own."""
    return alpha / 4 / shards


def rows_needed(rows: int, error: float, ceiling: float, level: float) -> int:
    """For a drop of the ceiling to show four times in five, if `rows` give this standard error. To two digits."""
    needed = max(rows * (Drop(0, error).detectable(level) / ceiling) ** 2, 2 * rows)
    step = 10 ** max(int(math.log10(needed)) - 1, 0)
    return int(math.ceil(needed / step) * step)


def precision_of(result: Result, check: Check) -> Precision | None:
    """What an update records of a check, so that `too_few_rows` can be told once all goldens are counted.

    The next model is not known yet. One whose errors are half correlated with this one's gives a drop whose standard
    error is that of the metric itself.
    """
    limits, metric = check.limits, check.metric
    if check.declared or limits.tolerance is not None or result.unanswered:
        return None
    sample = result.sample.take(check.members & metric.usable(result.sample))
    value, low, high = metric.estimate(sample) if check.where else result.metrics[check.name]
    if metric.higher_is_better or metric.influence is None:
        # A score near its top has little variance, yet can fall far.
        error = abs((low if metric.higher_is_better else high) - value) / Z
    else:
        error = reach_of(sample, metric.influence(sample)) / Z
    ceiling = limits.ceiling * check.unit(value)
    if not (ceiling and math.isfinite(error)):
        return None
    return Precision(rows=sample.n_rows, error=error, ceiling=ceiling, alpha=limits.alpha)


def too_few_rows(records: Iterable[Record], family: Callable[[str], int]) -> list[str]:
    """A line for each model and table on which chance alone can pass the ceiling. `family` counts a model's checks."""
    most: dict[tuple[str, str], tuple[int, int, str]] = {}
    for record in records:
        model, dataset = record.case.model.name, record.case.dataset
        for check in record.checks if record.verdict == "updated" else ():
            known = check.precision
            if known is None:
                continue
            level = case_level(known.alpha, family(model))
            if -ndtri(level) * known.error > known.ceiling:
                needed = rows_needed(known.rows, known.error, known.ceiling, level)
                found = (needed, known.rows, check.check)
                most[model, dataset] = max(most.get((model, dataset), found), found)
    return [
        f"{model} on {dataset}: too few rows: with {rows:,}, --bench-strict can fail a changed model that is no worse "
        f"in {name}; about {needed:,} test rows would do"
        for (model, dataset), (needed, rows, name) in sorted(most.items())
    ]
