"""The limits that need no golden: on a metric, on cost and on time."""

import math
from collections.abc import Iterator

from tabgate.compare.rendering import figure
from tabgate.core.settings import Thresholds
from tabgate.running.result import Result
from tabgate.stats.metrics import METRICS, metric_for


def broken_limits(result: Result, limits: Thresholds) -> list[str]:
    """A line for each. A limit that cannot be checked is broken too."""
    return [*_of_metrics(result, limits), *_of_cost(result, limits), *_of_time(result, limits)]


def _of_metrics(result: Result, limits: Thresholds) -> Iterator[str]:
    for key, side, sign, bounds in (("min", "under", 1, limits.min), ("max", "over", -1, limits.max)):
        for written, bound in bounds.items():
            name = METRICS.canonical(written)
            setting = f"gate.{key}.{written} = {bound:g}"
            metric = metric_for(name, result.task)
            # A model does not escape a limit by giving no probabilities.
            applies = metric is not None and (name in result.metrics or metric.needs == "probabilities")
            if not (metric and applies) or (result.case.holds_class_out and name != result.main_metric):
                continue
            if name not in result.metrics:
                yield f"{setting} cannot be checked: {result.lacks(name)}"
                continue
            sample = result.sample
            value = metric.value(metric.at_its_worst(sample, sample))
            counted = ", with each missing answer as a wrong one" if not metric.usable(sample).all() else ""
            if not math.isfinite(value):
                yield f"{setting} cannot be checked: {name} is not defined on these rows and predictions"
            elif sign * (value - bound) < 0:
                yield f"{name} is {figure(value)}{counted}, {side} the limit {setting}"


def _of_cost(result: Result, limits: Thresholds) -> Iterator[str]:
    if limits.max_cost_per_row is None or not result.case.model.tags.remote:
        return
    setting = f"gate.max_cost_per_row = {limits.max_cost_per_row:g}"
    if "cost" not in result.predictions.usage:
        yield f"{setting} cannot be checked: the service states no cost; give the model price_in and price_out"
        return
    cost = result.predictions.usage["cost"] / len(result.rows)
    if cost > limits.max_cost_per_row:
        yield f"a row costs ${cost:.3g}, over the limit {setting}"


def _of_time(result: Result, limits: Thresholds) -> Iterator[str]:
    seconds = result.seconds / len(result.rows)
    if limits.max_seconds_per_row is not None and seconds > limits.max_seconds_per_row:
        yield f"a row takes {seconds:.3g} s, over the limit gate.max_seconds_per_row = {limits.max_seconds_per_row:g}"
