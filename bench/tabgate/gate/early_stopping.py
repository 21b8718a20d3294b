"""`--bench-until-sure`: ask about the test rows in a seeded order, and stop a case once its outcome is settled.

The gate looks after 250 rows, then after 500, 1,000 and so on, as long as that is half of the case at most. It stops
when a loss is shown to be over its margin, or when every check has passed and each limit is well clear of its metric's
interval. Otherwise the case runs to its end, and gets the verdict that it would get without the option.

This is a Haybittle-Peto design. The early looks share an error rate of 0.4 `alpha` for passing, beside the 0.5 `alpha`
of the last look. So a model that lost the margin still passes with a probability under `alpha`. For `worse`, they share
a tenth of the usual level.

A model with the golden's fingerprint and scores stops at the first look. A model behind an API has no fingerprint, so
its rows have to prove it: an unchanged one takes 500 to 1,000, and more with a rare class or subgroups.

A case that stopped early says so in every table. `--bench-update` asks about every row, whatever this option says, and
so does a case with no golden or with the whole table in one prompt. `result` holds the rows that have been asked about
so far, so put assertions of your own after `golden.check`.
"""

import math
from collections.abc import Iterator, Sequence

from scipy.special import bdtrc

from tabgate.compare.decision import Levels
from tabgate.core.settings import Thresholds
from tabgate.gate.verdicts import Verdict
from tabgate.running.outcomes import CACHED, INVALID, PASSED, STALE, WORSE
from tabgate.running.result import Result
from tabgate.stats.metrics import METRICS

FIRST_LOOK = 250
# Of the last look's levels, what all the early ones get together.
TO_PASS_EARLY, TO_FAIL_EARLY = 0.8, 0.1
# The chance of so many unreadable replies in the first rows, if their share in all rows were within the limit.
BEYOND_DOUBT = 1e-4


def looks(rows: int) -> Iterator[int]:
    """After how many of a case's rows the gate looks, before the end."""
    size = FIRST_LOOK
    while size <= rows / 2:
        yield size
        size *= 2


def early_levels(levels: Levels, rows: int) -> Levels:
    count = max(len(list(looks(rows))), 1)
    return Levels(TO_PASS_EARLY * levels.to_pass / count, TO_FAIL_EARLY * levels.to_fail / count)


def is_settled(verdicts: Sequence[Verdict], result: Result, limits: Thresholds) -> bool:
    """Whether more rows could still change what becomes of a test that has made these checks."""
    if any(verdict.soundness in (STALE, CACHED) for verdict in verdicts):
        return True
    # A loss that may be under the margin would pass on more rows.
    checks = [check for verdict in verdicts for check in verdict.checks]
    if any(check.verdict == WORSE and (check.low or 0) > (check.margin or 0) for check in checks):
        return True
    if any(verdict.soundness == INVALID for verdict in verdicts):
        unreadable = round(result.invalid_rate * result.n_test)
        return bool(unreadable and bdtrc(unreadable - 1, result.n_test, limits.max_invalid_rate) < BEYOND_DOUBT)
    return all(verdict.verdict == PASSED for verdict in verdicts) and _clears_the_limits(result, limits)


def _clears_the_limits(result: Result, limits: Thresholds) -> bool:
    """By twice the reach of each metric's 95% interval, since the limits are looked at again and again."""
    for sign, bounds in ((1, limits.min), (-1, limits.max)):
        for name, bound in bounds.items():
            estimate = result.metrics.get(METRICS.canonical(name))
            if estimate:
                nearer_end = estimate.low if sign > 0 else estimate.high
                room = sign * (2 * nearer_end - estimate.value - bound)
                if math.isnan(room) or room < 0:
                    return False
    return True
