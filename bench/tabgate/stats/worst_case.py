"""Worst-case and best-case answers, for a row that has no answer, has a censored score, or is not in the sample."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import log_expit, logsumexp

from tabgate.stats.losses import rmse, squared_errors
from tabgate.stats.sample import Sample

Compute = Callable[[Sample], float]

# Lowering a log-probability by this much makes the probability negligible.
NEGLIGIBLE_LOG_ODDS = 50.0
# A wrong unseen row is taken to be at least this confident: 999 to 1.
CONFIDENT_LOG_ODDS = math.log(999)
# An unseen error is at least this many times the RMSE.
UNSEEN_ERROR_IN_RMSES = 5.0
# The effect of one more row is scaled down from a thinned sample that still has this many rows, and of each class.
THINNED_ROWS, THINNED_ROWS_OF_A_CLASS = 25_000, 300


def imputations(sample: Sample, other: Sample, include_intact: bool) -> Iterator[Sample]:
    """Yield the sample with its missing answers filled in three ways: wrong, right, and as in `other`.

    The caller picks the worst. That is the right answer for `unseen_recall`, and for the intact rows behind Δ.
    """
    intacts: list[Sample | None] = [sample.intact]
    if include_intact and sample.intact:
        intacts = [*_imputations(sample.intact, other.intact or sample.intact)]
    for filled, intact in itertools.product(_imputations(sample, other), intacts):
        yield replace(filled, intact=intact)


def perfect_answers(sample: Sample) -> Sample:
    """Return the answers of a model that knows every label, with and without a shift."""
    right = _synthetic_answers(sample, right=True, margin=1.0)
    return replace(right, intact=sample.intact and right)


def censoring_extremes(sample: Sample) -> list[Sample]:
    """Return the two extreme samples that the censored scores allow, or none if no score is censored.

    In one, the true class is far below its bound. In the other, all other classes are.
    """
    if sample.censored is None or sample.scores is None or not sample.censored.any():
        return []
    is_true = np.eye(sample.censored.shape[1], dtype=bool)[sample.labels]
    ends = []
    for lowered in (sample.censored & is_true, sample.censored & ~is_true):
        if sample.binary:
            scores = sample.scores + NEGLIGIBLE_LOG_ODDS * lowered[:, 0] - NEGLIGIBLE_LOG_ODDS * lowered[:, 1]
        else:
            logprobs = log_expit(sample.scores) - NEGLIGIBLE_LOG_ODDS * lowered
            rest = [logsumexp(np.delete(logprobs, label, axis=1), axis=1) for label in range(logprobs.shape[1])]
            scores = np.where(lowered.any(axis=1, keepdims=True), logprobs - np.column_stack(rest), sample.scores)
        ends.append(replace(sample, scores=scores, censored=None))
    return ends


def effect_of_one_more_row(compute: Compute, sample: Sample, other: Sample | None) -> float:
    """Return how much a metric can change if one more row is answered badly instead of correctly.

    For a regression, the bad error is at least the largest gap between this model's squared errors and those of
    `other`, or of a perfect model. Where rows are grouped or repeated, the effect is that of one more group.
    """
    size = _size_of_a_bad_answer(sample, other)
    thinned, step = _thinned(sample)
    longer = thinned.take(np.append(np.arange(len(thinned)), 0))
    is_new = np.arange(len(longer)) == len(thinned)
    units = sample.rows if sample.groups is None else sample.groups
    effects = []
    for label in _labels_to_try(sample):
        alike = np.ones(len(sample), dtype=bool) if sample.scores is None else sample.labels == label
        labelled = _with_typical_last_row(longer, label, sample, alike)
        right, *wrong = (_with_answer(labelled, answers, is_new) for answers in _right_and_wrong(labelled, size))
        entries = float(size_biased_mean(np.bincount(units[alike]))) or 1.0
        with np.errstate(all="ignore"):
            best = compute(right)
            effects += [entries * abs(compute(each) - best) / step for each in wrong]
    return max(filter(math.isfinite, effects), default=math.inf)


def size_biased_mean(sizes: np.ndarray) -> np.ndarray:
    """Return the mean in which each value counts by its own size, for each column. It is 0 if all are."""
    totals = sizes.sum(axis=0)
    return np.asarray(np.square(sizes).sum(axis=0) / np.where(totals, totals, 1))


def _thinned(sample: Sample) -> tuple[Sample, int]:
    """Return every nth entry of each class in the order of the answers, and n."""
    step = len(sample) // THINNED_ROWS
    if sample.scores is not None and step > 1:
        counts = np.bincount(sample.labels)
        step = min(step, int(counts[counts > 0].min()) // THINNED_ROWS_OF_A_CLASS)
    if step <= 1:
        return sample, 1
    answers = sample.scores if sample.binary and sample.scores is not None else sample.predictions
    order = np.argsort(answers)
    if sample.scores is not None:
        order = order[np.argsort(sample.labels[order].astype(np.int16), kind="stable")]
    return sample.take(order[step // 2 :: step]), step


def _with_typical_last_row(longer: Sample, label: float, sample: Sample, alike: np.ndarray) -> Sample:
    """Give the last entry this label, and the weight and costs that a loss among the `alike` entries typically has."""
    changed = {"labels": np.append(longer.labels[:-1], label)}
    for name in ("weights", "costs"):
        values = getattr(sample, name)
        if values is not None:
            typical = size_biased_mean(values[alike] if alike.any() else values)
            changed[name] = np.concatenate([getattr(longer, name)[:-1], [typical]])
    return replace(longer, **changed)  # type: ignore[arg-type]


def _labels_to_try(sample: Sample) -> list[float]:
    """Return the labels to try for the added row: both of two classes, the rarest and commonest, or the median."""
    if sample.scores is None:
        return [float(np.median(sample.labels))]
    if sample.binary:
        return [0, 1]
    classes, counts = np.unique(sample.labels, return_counts=True)
    return list({int(classes[counts.argmin()]), int(classes[counts.argmax()])})


def _size_of_a_bad_answer(sample: Sample, other: Sample | None) -> float:
    """Return the log-odds of a confident wrong answer, or the size of a regression's large error."""
    if sample.scores is not None:
        return max(_largest_magnitude(sample), CONFIDENT_LOG_ODDS)
    gaps = squared_errors(sample) - (0 if other is None else squared_errors(other))
    return max(UNSEEN_ERROR_IN_RMSES * rmse(sample), math.sqrt(np.abs(gaps).max()))


def _right_and_wrong(labelled: Sample, size: float) -> list[Sample]:
    if labelled.scores is not None:
        return [_synthetic_answers(labelled, right, size) for right in (True, False)]
    return [Sample(labelled.rows, labelled.labels, labelled.labels + each) for each in (0.0, size, -size)]


def _with_answer(sample: Sample, answers: Sample, chosen: np.ndarray) -> Sample:
    """Replace the chosen entries' answers. Their intact counterparts are answered correctly."""
    answered = sample.mixed(answers, chosen)
    if sample.intact is None:
        return answered
    intact = replace(sample.intact, labels=sample.labels, weights=sample.weights, costs=sample.costs)
    return replace(answered, intact=intact.mixed(perfect_answers(intact), chosen))


def _imputations(sample: Sample, other: Sample) -> Iterator[Sample]:
    missing = ~sample.valid
    margin = max(_largest_magnitude(sample), _largest_magnitude(other))
    for answers in (_synthetic_answers(sample, False, margin), _synthetic_answers(sample, True, margin)):
        yield sample.mixed(answers, missing)
    if other.valid[missing].all():
        yield sample.mixed(replace(other, intact=None), missing)


def _largest_magnitude(sample: Sample) -> float:
    """Return a regression's largest error, or a score larger than any in the sample."""
    read = sample.take(sample.valid)
    if read.scores is None:
        return float(np.abs(read.predictions - read.labels).max(initial=0))
    return float(np.abs(read.scores).max(initial=0)) + 1


def _synthetic_answers(sample: Sample, right: bool, margin: float) -> Sample:
    labels = sample.labels
    sign = 1 if right else -1
    if sample.scores is None:
        # A wrong number lies towards the mean, and no nearer to the truth than the mean does.
        to_mean = labels.mean() - labels
        errors = np.where(to_mean < 0, -1, 1) * np.maximum(np.abs(to_mean), margin)
        return replace(sample, predictions=labels + (0.0 if right else errors), intact=None)
    classes = 2 if sample.binary else sample.scores.shape[1]
    scores = sign * margin * (2 * np.eye(classes)[labels] - 1)
    predictions = (labels if right else (labels + 1) % classes).astype(np.float64)
    scores = scores[:, 1] if sample.binary else scores
    return replace(sample, predictions=predictions, scores=scores, intact=None, censored=None)
