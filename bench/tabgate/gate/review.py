"""What is said of a case once its test has made all its checks: what they did not look at, and the plain limits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tabgate.core.settings import Thresholds
from tabgate.gate.checks import Check, applies, listed_metrics, make_check, subgroup_checks
from tabgate.gate.comparison import same_answers, values
from tabgate.gate.explanations import figure
from tabgate.gate.history import best_values
from tabgate.gate.snapshot import Golden
from tabgate.gate.unanswered import at_its_worst
from tabgate.gate.verdicts import Verdict
from tabgate.running.record import Caveat
from tabgate.running.result import Result
from tabgate.stats.metrics import METRICS, metric_for
from tabgate.stats.sample import count_rows

# These are Δ under another sign.
REPEATED = ("degradation", "degradation_roc_auc")
MOST_NAMED = 6
RETRAINED = "the training data changed since the golden; the test rows are the same, so they are compared as usual"


@dataclass(frozen=True)
class Review:
    """`losses` are in what is not gated. `best` is what a golden of this result would remember."""

    losses: list[str] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    best: dict[str, float] = field(default_factory=dict)


def review(result: Result, golden: Golden | None, verdicts: Sequence[Verdict], limits: Thresholds) -> Review:
    """Of a test that ran to its end, and passed."""
    model = result.case.model.name
    made = [verdict.check.name for verdict in verdicts if verdict.check]
    lacking = [name for name in listed_metrics(result, limits) if name not in result.metrics]
    said = [f"it gives no probabilities, so {name} is not checked" for name in lacking]
    if golden is None:
        return Review(caveats=[Caveat(model, f"gate {text}", text) for text in said])

    dropped = [name for name in golden.checks if name not in made]
    if dropped:
        names = ", ".join(dropped[:MOST_NAMED])
        more = f" and {len(dropped) - MOST_NAMED:,} more" if len(dropped) > MOST_NAMED else ""
        said.append(f"the golden records checks that the test no longer makes: {names}{more}")
    caveats = [Caveat(model, f"gate {text}", text) for text in said]
    fresh = Golden.of(result)
    if golden.retrained(fresh):
        caveats.append(Caveat(result.case.dataset, "note gate retrained", RETRAINED))

    old = {name: value for name, value in golden.metrics.items() if value is not None}
    new = {name: value for name, value in fresh.metrics.items() if value is not None}
    for verdict in verdicts:
        if verdict.check and verdict.check.where and verdict.values:
            old[verdict.check.name], new[verdict.check.name] = verdict.values
    losses = list(_ungated_losses(result, golden, fresh, made, limits))
    return Review(losses, caveats, best_values(golden, result.task, old, new))


def _ungated_losses(
    result: Result, golden: Golden, fresh: Golden, made: Sequence[str], limits: Thresholds
) -> Iterator[str]:
    """Beyond the ceiling, in any metric or declared subgroup, since the golden or since its best."""
    if result.case.holds_class_out or result.unanswered or golden.unanswered:
        return
    paired = not golden.obstacle(fresh)
    old, new = golden.sample(result), fresh.sample(result)
    for name, value in golden.metrics.items():
        if name in METRICS and name not in (*result.metrics, *REPEATED) and value is not None:
            yield f"{name} was {value:.3f}, and this result has none"
    if paired and same_answers(old, new) and not golden.best:
        return

    checks = {name: make_check(result, limits, name) for name in result.metrics if name not in REPEATED}
    in_groups = [checks[name] for name in dict.fromkeys([result.main_metric, "f1"]) if name in checks]
    for check in [*checks.values(), *(subgroup_checks(result, in_groups) if paired else ())]:
        if check.name in made:
            continue
        if paired and check.metric.suits(old):
            before, after = values(old, new, check)
        else:
            before = _known(golden.metrics.get(check.name))
            after = result.metrics[check.metric_name].value
        best = golden.best.get(check.name, before)
        if _is_large(check, before, after):
            yield _loss(result, check, f"{before:.3f}", after, paired)
        elif _is_large(check, best, after):
            yield _loss(result, check, f"its best accepted value, {best:.3f},", after, paired)


def _known(value: float | None) -> float:
    return math.nan if value is None else value


def _is_large(check: Check, before: float, after: float) -> bool:
    if math.isfinite(before) and not math.isfinite(after):
        return True
    return check.metric.sign * (before - after) > check.limits.ceiling * check.unit(before)


def _loss(result: Result, check: Check, before: str, after: float, paired: bool) -> str:
    moved = "fell" if check.metric.higher_is_better else "rose"
    now = f"{after:.3f}" if math.isfinite(after) else "no value"
    rows = f" on {count_rows(result.rows[check.members]):,} rows" if check.where else ""
    return f"{check.name} {moved} from {before} to {now}{rows if paired else ' on other rows'}, and is not gated"


def broken_limits(result: Result, limits: Thresholds) -> list[str]:
    """A line for each. A limit that cannot be checked is broken too."""
    return [*_of_metrics(result, limits), *_of_cost(result, limits), *_of_time(result, limits)]


def _of_metrics(result: Result, limits: Thresholds) -> Iterator[str]:
    for key, side, sign, bounds in (("min", "under", 1, limits.min), ("max", "over", -1, limits.max)):
        for written, bound in bounds.items():
            name = METRICS.canonical(written)
            setting = f"gate.{key}.{written} = {bound:g}"
            metric = metric_for(name, result.task)
            if not metric or not applies(name, result) or (result.case.holds_class_out and name != result.main_metric):
                continue
            if name not in result.metrics:
                yield f"{setting} cannot be checked: {result.lacks(name)}"
                continue
            sample = result.sample
            value = metric.value(at_its_worst(metric, sample, sample))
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
