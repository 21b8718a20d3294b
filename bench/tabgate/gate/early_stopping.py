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
so does a case with no golden, with the whole table in one prompt, or with a check on a gap or on the top k. `result`
holds the rows that have been asked about so far, so put assertions of your own after `golden.check`.
"""

import math
from collections.abc import Iterator, Sequence

from scipy.special import bdtrc

from tabgate.compare.decision import ErrorRates
from tabgate.core.settings import GateSettings
from tabgate.gate.verdicts import Verdict
from tabgate.results.result import Result
from tabgate.results.statuses import CACHED, INVALID, PASSED, STALE, WORSE
from tabgate.stats.metrics import METRICS, metric_for

FIRST_LOOK = 250
# The error rates of all interim looks together, as fractions of those of the final look.
EARLY_PASS_SHARE, EARLY_FAIL_SHARE = 0.8, 0.1
# Stop for unreadable replies once a binomial test against the allowed rate has a p-value below this.
INVALID_RATE_P_VALUE = 1e-4


def interim_sizes(rows: int) -> Iterator[int]:
    """Yield the numbers of rows after which the gate takes an interim look."""
    size = FIRST_LOOK
    while size <= rows / 2:
        yield size
        size *= 2


def early_levels(levels: ErrorRates, rows: int) -> ErrorRates:
    count = max(len(list(interim_sizes(rows))), 1)
    return ErrorRates(EARLY_PASS_SHARE * levels.to_pass / count, EARLY_FAIL_SHARE * levels.to_fail / count)


def is_settled(verdicts: Sequence[Verdict], result: Result, limits: GateSettings) -> bool:
    """Whether the outcome of a test with these verdicts is final, so that more rows could not change it."""
    if any(verdict.soundness in (STALE, CACHED) for verdict in verdicts):
        return True
    if any(loss.check.metric.needs_all_rows for verdict in verdicts for loss in verdict.losses):
        return False
    # A loss that may be under the margin would pass on more rows.
    checks = [check for verdict in verdicts for check in verdict.checks]
    if any(check.verdict == WORSE and (check.low or 0) > (check.margin or 0) for check in checks):
        return True
    if any(verdict.soundness == INVALID for verdict in verdicts):
        unreadable = round(result.invalid_rate * result.n_test)
        return bool(unreadable and bdtrc(unreadable - 1, result.n_test, limits.max_invalid_rate) < INVALID_RATE_P_VALUE)
    return all(verdict.verdict == PASSED for verdict in verdicts) and _clears_the_limits(result, limits)


def _clears_the_limits(result: Result, limits: GateSettings) -> bool:
    """Whether each metric clears its limit by twice its interval's half-width, to allow for repeated looks."""
    for key, name, bound in limits.metric_limits:
        metric = metric_for(name, result.task)
        if metric and metric.suits(result.sample):
            estimate = result.metrics[METRICS.canonical(name)]
            sign, nearer_end = (1, estimate.low) if key == "min" else (-1, estimate.high)
            room = sign * (2 * nearer_end - estimate.value - bound)
            if metric.needs_all_rows or math.isnan(room) or room < 0:
                return False
    return True
