"""How good a model once was, so that small losses, each under the margin, cannot add up unseen.

A golden remembers the best value that each check ever had in it. A changed model that is further from that than the
margin is `worse`, under `--bench-update` too. The values are compared as they are, with no interval. A subgroup that is
too small to judge is left out.

`--bench-update --bench-reset-best` makes the present values the best, and so does `--bench-accept-loss`. When the same
model is recorded on new test rows, its best values move as much as its own did. With `gate.fail_on_drift = false`, a
drift only gets a line in the summary.
"""

import math

from tabgate.compare.checks import Check
from tabgate.compare.rendering import figure
from tabgate.gate.snapshot import readable


def drift(best: float, check: Check, value: float) -> str:
    """Says so if the value is further from the best accepted one than the margin."""
    if not check.is_beyond_the_margin(best, value):
        return ""
    return f"{check.name} has drifted to {figure(value)} from its best accepted value, {figure(best)}"


def best_value(check: Check, best: float | None, old: float | None, new: float, paired: bool) -> float | None:
    """What the next golden remembers of a check, or None if its own value is the best."""
    if old is None or not math.isfinite(old + new):
        return best
    best = old if best is None else best
    if not paired:
        best += new - old
    best, now = readable(best) or 0.0, readable(new) or 0.0
    return best if check.metric.sign * (best - now) > 0 else None
