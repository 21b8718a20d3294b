"""What the gate can say of the test rows that a golden lacks, where a table has ids."""

import math
from collections.abc import Sequence

from tabgate.compare.estimation import Loss
from tabgate.compare.pairing import Pair
from tabgate.compare.rendering import format_number
from tabgate.compare.soundness import Fault
from tabgate.results.result import Result
from tabgate.results.statuses import STALE


def describe_overlap(pair: Pair, losses: Sequence[Loss]) -> str:
    """Count the rows, and give the first check's value on those that are not shared."""
    sentence = f"the test rows have changed, so it is judged on {pair.overlap}"
    if not losses or losses[0].check.where or losses[0].check.metric.needs_all_rows:
        return sentence
    check = losses[0].check
    on_the_others = check.metric.value(pair.new.take(~pair.shared & check.metric.usable(pair.new)))
    if not math.isfinite(on_the_others):
        return sentence
    values = f"{format_number(losses[0].after)} there, and {format_number(on_the_others)} on the rest"
    return f"{sentence}; {check.name} is {values}"


def fall_on_other_rows(result: Result, losses: Sequence[Loss]) -> Fault | None:
    """Return a fault if a metric is clearly worse on all rows than on the shared ones, by more than its margin.

    Either the other rows are harder, or the model is broken on them. Only the old model's answers can tell.
    """
    for loss in losses:
        check = loss.check
        if check.where or check.metric.needs_all_rows:
            continue
        value, low, high = result.metrics[check.metric_name]
        at_best = high if check.metric.higher_is_better else low
        if math.isfinite(at_best) and check.exceeds_margin(loss.after, at_best):
            values = f"{format_number(loss.after)} on the shared rows, and {format_number(value)} on all"
            return Fault(STALE, f"{check.name} is {values}; the golden cannot show whether the other rows are harder")
    return None
