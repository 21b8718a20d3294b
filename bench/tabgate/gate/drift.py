"""The drift check, which stops small losses, each under the margin, from adding up over golden updates.

A golden remembers the best value that each check ever had in it. A changed model that is further from that than the
margin is `worse`, under `--bench-update` too. The values are compared as they are, with no interval. A subgroup that is
too small to judge is left out.

`--bench-update --bench-reset-best` makes the present values the best, and so does `--bench-accept-loss`. When the same
model is recorded on new test rows, its best values move as much as its own did. With `gate.fail_on_drift = false`, a
drift only gets a line in the summary.
"""

import math

from tabgate.compare.checks import Check
from tabgate.compare.rendering import format_number
from tabgate.gate.goldens.golden import round_for_golden


def drift_message(best: float, check: Check, value: float) -> str:
    """Return a message if the value is worse than the best accepted one by more than the margin."""
    if not check.exceeds_margin(best, value):
        return ""
    return f"{check.name} has drifted to {format_number(value)} from its best accepted value, {format_number(best)}"


def best_value(check: Check, best: float | None, old: float | None, new: float, paired: bool) -> float | None:
    """Return the best value for the next golden to remember, or None if its own value is the best."""
    if old is None or not math.isfinite(old + new):
        return best
    best = old if best is None else best
    if not paired:
        best += new - old
    best, now = round_for_golden(best) or 0.0, round_for_golden(new) or 0.0
    return best if check.metric.sign * (best - now) > 0 else None
