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
    longer = sample.take(np.append(np.arange(len(sample)), 0))
    is_new = np.arange(len(longer)) == len(sample)
    units = sample.rows if sample.groups is None else sample.groups
    effects = []
    for label in _labels_to_try(sample):
        labelled = replace(longer, labels=np.where(is_new, label, longer.labels))
        right, *wrong = (
            _with_answer(labelled, answers, is_new) for answers in _right_and_wrong(labelled, sample, other)
        )
        alike = units[sample.labels == label] if sample.scores is not None else units
        sizes = np.bincount(alike) if len(alike) else np.ones(1)
        entries = float(np.square(sizes).sum() / sizes.sum())
        with np.errstate(all="ignore"):
            best = compute(right)
            effects += [entries * abs(compute(each) - best) for each in wrong]
    return max(filter(math.isfinite, effects), default=math.inf)


def _labels_to_try(sample: Sample) -> list[float]:
    """Return the labels to try for the added row: both of two classes, the rarest and commonest, or the median."""
    if sample.scores is None:
        return [float(np.median(sample.labels))]
    if sample.binary:
        return [0, 1]
    classes, counts = np.unique(sample.labels, return_counts=True)
    return list({int(classes[counts.argmin()]), int(classes[counts.argmax()])})


def _right_and_wrong(labelled: Sample, seen: Sample, other: Sample | None) -> list[Sample]:
    if seen.scores is not None:
        return [
            _synthetic_answers(labelled, right, max(_largest_magnitude(seen), CONFIDENT_LOG_ODDS))
            for right in (True, False)
        ]
    gaps = squared_errors(seen) - (0 if other is None else squared_errors(other))
    error = max(UNSEEN_ERROR_IN_RMSES * rmse(seen), math.sqrt(np.abs(gaps).max()))
    return [Sample(labelled.rows, labelled.labels, labelled.labels + each) for each in (0.0, error, -error)]


def _with_answer(sample: Sample, answers: Sample, chosen: np.ndarray) -> Sample:
    """Replace the chosen entries' answers. Their intact counterparts are answered correctly."""
    answered = sample.mixed(answers, chosen)
    if sample.intact is None:
        return answered
    intact = replace(sample.intact, labels=sample.labels)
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
        return Sample(sample.rows, labels, labels + (0.0 if right else errors))
    classes = 2 if sample.binary else sample.scores.shape[1]
    scores = sign * margin * (2 * np.eye(classes)[labels] - 1)
    predictions = (labels if right else (labels + 1) % classes).astype(np.float64)
    return Sample(sample.rows, labels, predictions, scores[:, 1] if sample.binary else scores, sample.probabilistic)
