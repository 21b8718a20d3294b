"""Absolute limits on a metric, on cost and on time. They need no golden."""

import math
from collections.abc import Iterator

from tabgate.compare.rendering import format_number
from tabgate.core.settings import GateSettings
from tabgate.results.result import Result
from tabgate.stats.metric import NEEDS_OF_A_MODEL, NEEDS_OF_A_PROJECT
from tabgate.stats.metrics import METRICS, metric_for


def broken_limits(result: Result, limits: GateSettings) -> list[str]:
    """Return a message for each limit that is broken, or that cannot be checked."""
    return [*_metric_violations(result, limits), *_cost_violations(result, limits), *_time_violations(result, limits)]


def _metric_violations(result: Result, limits: GateSettings) -> Iterator[str]:
    for key, written, bound in limits.metric_limits:
        side, sign = ("under", 1) if key == "min" else ("over", -1)
        name = METRICS.canonical(written)
        setting = f"gate.{key}.{written} = {bound:g}"
        metric = metric_for(name, result.task)
        if not metric or (result.case.holds_class_out and name != result.main_metric):
            continue
        sample = result.sample
        need = metric.unmet_need(sample)
        # A model does not escape a limit by giving no probabilities.
        if need in (*NEEDS_OF_A_MODEL, *NEEDS_OF_A_PROJECT):
            yield f"{setting} cannot be checked: {result.lacks(name)}"
        if need:
            continue
        value = metric.value(metric.impute_worst_case(sample, sample))
        counted = ", with each missing answer as a wrong one" if not metric.usable(sample).all() else ""
        if not math.isfinite(value):
            yield f"{setting} cannot be checked: {name} is not defined on these rows and predictions"
        elif sign * (value - bound) < 0:
            yield f"{name} is {format_number(value)}{counted}, {side} the limit {setting}"


def _cost_violations(result: Result, limits: GateSettings) -> Iterator[str]:
    if limits.max_cost_per_row is None or not result.case.model.tags.remote:
        return
    setting = f"gate.max_cost_per_row = {limits.max_cost_per_row:g}"
    if "cost" not in result.predictions.usage:
        yield f"{setting} cannot be checked: the service states no cost; give the model price_in and price_out"
        return
    cost = result.predictions.usage["cost"] / len(result.rows)
    if cost > limits.max_cost_per_row:
        yield f"a row costs ${cost:.3g}, over the limit {setting}"


def _time_violations(result: Result, limits: GateSettings) -> Iterator[str]:
    if limits.max_seconds_per_row is None:
        return
    seconds = result.seconds / len(result.rows)
    if math.isnan(seconds):
        yield "gate.max_seconds_per_row cannot be checked: replies from a batch have no time; use --bench-fresh"
    elif seconds > limits.max_seconds_per_row:
        yield f"a row takes {seconds:.3g} s, over the limit gate.max_seconds_per_row = {limits.max_seconds_per_row:g}"
