"""Step 4, decide: turns a loss and a margin into `passed`, `worse` or `cannot tell`, and estimates the rows needed."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from scipy.special import ndtri

from tabgate.compare.checks import Check
from tabgate.compare.estimation import Loss, expected_retraining_loss, mean_loss
from tabgate.results.record import CheckRecord
from tabgate.results.statuses import CANNOT_TELL, PASSED, WORSE
from tabgate.stats.differences import Difference
from tabgate.stats.sample import Sample

# How often an equally good retrained model should pass one check, so that it passes four in 19 builds of 20.
POWER = 0.99
# Numbers of rows are tried in steps of 5%, up to about 20,000 times the present one.
GROWTH_PER_STEP, MAX_STEPS = 1.05, 200


class ErrorRates(NamedTuple):
    """The one-sided error rates of the two claims.

    A run passes only if every check does, which is an intersection-union test and needs no correction. Any one check
    can call a run worse, so that claim gets a Bonferroni correction.
    """

    to_pass: float
    to_fail: float

    @classmethod
    def of(cls, alpha: float, checks: int = 1) -> "ErrorRates":
        return cls(alpha / 2, alpha / 2 / max(checks, 1))


def decide(loss: Difference, margin: float, levels: ErrorRates) -> str:
    if loss.upper(levels.to_pass) <= margin:
        return PASSED
    if loss.lower(levels.to_fail) > 0:
        return WORSE
    return CANNOT_TELL


def check_outcome(
    name: str, loss: Difference, margin: float, levels: ErrorRates, rows: int = 0, slack_shrinks: bool = False
) -> CheckRecord:
    """Return the verdict, with the figures that it rests on."""
    verdict = decide(loss, margin, levels)
    needed = None
    if verdict == CANNOT_TELL and rows:
        needed = _least_rows(
            rows, lambda times: decide(_with_more_rows(loss, times, slack_shrinks), margin, levels) != CANNOT_TELL
        )
    return CheckRecord(
        check=name,
        verdict=verdict,
        margin=margin,
        drop=loss.size,
        low=loss.lower(levels.to_pass),
        high=loss.upper(levels.to_pass),
        confidence=1 - 2 * levels.to_pass,
        p_value=loss.p_value / 2 if loss.size else 1.0,
        rows=rows,
        rows_needed=needed,
    )


def judge_losses(seeds: Sequence[Loss], levels: ErrorRates, reference: Sample | None = None) -> CheckRecord:
    """Return the outcome of one check, on one case or over its seeds.

    A declared subgroup need not pass if it is too small for a retrained model to pass. That is decided from the old
    predictions in `reference`, so noise in the new ones cannot excuse a group.
    """
    first = seeds[0]
    check = first.check
    before = statistics.fmean(loss.before for loss in seeds)
    record = replace(
        check_outcome(
            check.name, mean_loss(seeds), check.margin_from(before), levels, first.new.n_rows, any(first.widening)
        ),
        old=before,
        new=statistics.fmean(loss.after for loss in seeds),
        relative=not check.metric.bounded,
        missing=max(loss.missing for loss in seeds),
        seeds=len(seeds),
    )
    if not check.metric.gains_from_rows:
        record = replace(record, rows_needed=None)
    if check.declared and record.verdict == CANNOT_TELL:
        needed = rows_for_retraining(check, first.old if reference is None else reference)
        if needed is not None:
            return replace(record, required=False, rows_needed=needed or None)
    return record


def rows_for_retraining(check: Check, sample: Sample) -> int | None:
    """How many rows like these an equally good retrained model needs to pass 99 times in 100.

    None if these are enough, and 0 if no number is.
    """
    expected = expected_retraining_loss(check.metric, sample)
    margin = check.margin_from(check.metric.value(sample.take(check.metric.usable(sample))))

    def is_enough(times: float) -> bool:
        typical = _with_more_rows(expected, times)
        unlucky = replace(typical, size=float(ndtri(POWER)) * typical.standard_error)
        return unlucky.upper(check.alpha / 2) <= margin

    if is_enough(1):
        return None
    return (_least_rows(sample.n_rows, is_enough) or 0) if check.metric.gains_from_rows else 0


def _with_more_rows(loss: Difference, times: float, slack_shrinks: bool = False) -> Difference:
    """Project the difference to `times` as many rows. The error over seeds does not shrink."""
    errors = list(loss.errors)
    if errors:
        errors[0] = errors[0]._replace(
            size=errors[0].size / math.sqrt(times), degrees_of_freedom=errors[0].degrees_of_freedom * times
        )
    down, up = (each / (math.sqrt(times) if slack_shrinks else 1) for each in loss.slack)
    return replace(loss, errors=tuple(errors), unseen=loss.unseen / times, slack=(down, up))


def _least_rows(rows: int, is_enough: Callable[[float], bool]) -> int | None:
    """Return the fewest rows that are enough, rounded up to two significant digits."""
    times = next(filter(is_enough, (GROWTH_PER_STEP**step for step in range(1, MAX_STEPS))), None)
    if times is None:
        return None
    unit = 10 ** max(int(math.log10(max(rows, 1) * times)) - 1, 0)
    return int(math.ceil(rows * times / unit) * unit)
