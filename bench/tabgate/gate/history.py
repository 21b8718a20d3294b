"""How good a model once was, so that many small accepted losses cannot add up unseen.

A golden remembers the best value that each metric and check ever had in it. A check that is worse than that by more
than the floor gets a line, on the update and on every later run.

In a declared subgroup, and in a metric that is not gated, it takes the ceiling. With `fail_on_drift`, a check's drift
fails, under `--bench-update` too. No test of significance is made, so set the floor above the swing between two equally
good builds. `--bench-update --bench-reset-best` makes the present values the best.
"""

import math
from collections.abc import Mapping

from tabgate.gate.checks import Check
from tabgate.gate.explanations import figure
from tabgate.gate.snapshot import Golden, readable
from tabgate.stats.metrics import METRICS, metric_for


def drift(golden: Golden, check: Check, before: float, after: float) -> str:
    """Says so if `after` is worse than the best accepted value by more than the floor. `before` is the golden's.

    The best of a small group is mostly luck, so in a declared subgroup it takes the ceiling.
    """
    best = golden.best.get(check.name, before)
    least = check.limits.ceiling * check.unit(best) if check.declared else check.least(best)
    # The best value is stored rounded.
    if check.metric.sign * (best - (readable(after) or after)) <= least * (1 + 1e-9):
        return ""
    return f"{check.name} has drifted to {figure(after)} from its best accepted value, {figure(best)}"


def best_values(golden: Golden, task: str, old: Mapping[str, float], new: Mapping[str, float]) -> dict[str, float]:
    """What the next golden remembers. `old` and `new` hold the value of each metric and check, where it is known."""
    remembered = {}
    for name, value in ({**old, **golden.best}).items():
        metric = metric_for(name.partition(" where ")[0], task) if _is_metric(name) else None
        best = readable(value)
        now = readable(new.get(name, math.nan))
        if best is None:
            continue
        if now is None or metric is None:
            # Nothing is forgotten because one update did not measure it.
            if name in golden.best:
                remembered[name] = best
        elif metric.sign * (best - now) > 0:
            remembered[name] = best
    return dict(sorted(remembered.items()))


def _is_metric(name: str) -> bool:
    return name.partition(" where ")[0] in METRICS
