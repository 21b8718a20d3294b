"""Precision, recall, MCC and expected cost, and any metric of decisions at a threshold on the probability."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from tabgate.stats import intervals, losses
from tabgate.stats.metric import BINARY, Metric, mean_of
from tabgate.stats.sample import Z_95, Floats, Sample, influence_on_share
from tabgate.stats.worst_case import effect_of_one_more_row

Mask = NDArray[np.bool_]


def decisions_at(scores: Floats, log_odds: float) -> Floats:
    """Decide for class 1 where the score reaches the threshold. A missing score stays missing."""
    # A golden rounds its scores to float32, and a score that was exactly the threshold has to stay positive.
    is_positive = (scores >= log_odds) | (scores == float(np.float32(log_odds)))
    return np.where(np.isnan(scores), np.nan, is_positive)


def at_threshold(metric: Metric, threshold: float) -> Metric:
    """Return the metric of the decisions that this threshold on the probability of class 1 makes."""
    log_odds = float(logit(threshold))

    def decided(sample: Sample) -> Sample:
        assert sample.scores is not None
        return replace(sample, predictions=decisions_at(sample.scores, log_odds))

    def on_decisions(function: Callable[..., Any] | None) -> Any:
        def wrapped(*arguments: Any) -> Any:
            assert function
            return function(*(decided(each) if isinstance(each, Sample) else each for each in arguments))

        return function and wrapped

    def one_more_row(sample: Sample) -> float:
        # Of the decisions themselves, since a synthetic score might not cross this threshold.
        return metric.effect_of_one_more_row(sample, None)

    return replace(
        metric,
        compute=on_decisions(metric.compute),
        interval=on_decisions(metric.interval),
        influence=on_decisions(metric.influence),
        one_more_row=on_decisions(one_more_row),
        paired_bounds=on_decisions(metric.paired_bounds),
        tasks=BINARY,
        needs="probabilities",
        also_needs=metric.needs,
    )


def _share_correct(among: Callable[[Sample], Mask], if_none: float) -> Metric:
    """Return the metric that is the share of correct decisions among some entries."""

    def compute(sample: Sample) -> float:
        members = among(sample)
        weights = sample.entry_weights[members]
        return float(weights @ losses.is_correct(sample)[members] / weights.sum()) if members.any() else if_none

    def influence(sample: Sample) -> Floats:
        return influence_on_share(sample, losses.is_correct(sample), among(sample))

    def interval(sample: Sample, value: float) -> intervals.Interval:
        count = sample.effective_units(among(sample))
        if not count:
            return 0.0, 1.0
        if sample.independent:
            return intervals.wilson_interval(value, count)
        return intervals.proportion_interval(sample, value, influence(sample), most=count)

    return Metric(compute, BINARY, interval=interval, influence=influence, limits=(0.0, 1.0))


def _mcc_parts(sample: Sample) -> tuple[float, Floats, Floats]:
    """Return the weighted share of correct decisions, and each class's share of the labels and of the decisions."""
    predictions = sample.predictions.astype(np.int64)
    classes = max(sample.labels.max(), predictions.max()) + 1
    weights = sample.entry_weights
    true, decided = (np.bincount(each, weights, classes) / weights.sum() for each in (sample.labels, predictions))
    return sample.mean(losses.is_correct(sample)), true, decided


def mcc(sample: Sample) -> float:
    correct, true, decided = _mcc_parts(sample)
    if np.count_nonzero(true) < 2:
        return math.nan
    if np.count_nonzero(decided) < 2:
        return 0.0
    return float((correct - true @ decided) / math.sqrt((1 - true @ true) * (1 - decided @ decided)))


def mcc_influence(sample: Sample) -> Floats:
    """By the delta method, from the three shares that MCC is made of."""
    _, true, decided = _mcc_parts(sample)
    if min(np.count_nonzero(true), np.count_nonzero(decided)) < 2:
        return np.zeros(len(sample))
    labels, predictions = sample.labels, sample.predictions.astype(np.int64)
    true_spread, decided_spread = 1 - true @ true, 1 - decided @ decided
    on_numerator = losses.is_correct(sample) - decided[labels] - true[predictions]
    on_denominator = true[labels] / true_spread + decided[predictions] / decided_spread
    slopes = on_numerator / math.sqrt(true_spread * decided_spread) + mcc(sample) * on_denominator
    weights = sample.entry_weights
    influence: Floats = weights * (slopes - sample.mean(slopes)) / weights.sum()
    return influence


def mcc_interval(sample: Sample, value: float) -> intervals.Interval:
    """A normal interval whose variance includes one more row, so that it keeps a width where no row is wrong."""
    unseen = Z_95 * effect_of_one_more_row(mcc, sample, None)
    half_width = math.hypot(intervals.half_width_of(sample, mcc_influence(sample)), unseen)
    return max(value - half_width, -1.0), min(value + half_width, 1.0)


def row_costs(sample: Sample) -> Floats:
    assert sample.costs is not None
    return sample.costs[np.arange(len(sample)), sample.predictions.astype(np.int64)]


def cost_interval(sample: Sample, value: float) -> intervals.Interval:
    """As for any mean loss, and up to the score bound for a mistake of typical cost."""
    low, high = intervals.mean_loss_interval(sample, row_costs(sample))
    shift = Z_95**2 * effect_of_one_more_row(EXPECTED_COST.compute, sample, None) / 2
    half_width = intervals.half_width_of(sample, EXPECTED_COST.influence_of(sample))
    return float(np.fmin(low, value)), float(np.fmax(high, value + shift + math.hypot(shift, half_width)))


PRECISION = _share_correct(lambda sample: sample.predictions == 1, if_none=0.0)
RECALL = _share_correct(lambda sample: sample.labels == 1, if_none=math.nan)
MCC = Metric(mcc, interval=mcc_interval, influence=mcc_influence, limits=(-1.0, 1.0))
EXPECTED_COST = replace(
    mean_of(row_costs),
    higher_is_better=False,
    interval=cost_interval,
    needs="costs",
    bounded=False,
    margin=0.1,
    limits=(0.0, math.inf),
)
