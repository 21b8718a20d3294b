"""The worst and the best that a row could be: one with no answer, one whose score is only a bound, one not yet seen."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import log_expit, logsumexp

from tabgate.stats.losses import rmse, squared_errors
from tabgate.stats.sample import Sample

Compute = Callable[[Sample], float]

# In log-odds. A probability this much smaller is as good as zero.
FAR = 50.0
# An unseen row is at least this sure of the wrong class, in log-odds: 999 to 1.
SURE = math.log(999)
# An unseen error is at least this many times the RMSE.
TIMES_THE_RMSE = 5.0


def fillings(sample: Sample, other: Sample, of_the_intact_too: bool) -> Iterator[Sample]:
    """With its unreadable entries filled in each way that a metric may like least: wrongly, rightly or as in `other`.

    A right answer is the worst one for `unseen_recall`, and for the intact rows that Δ is taken against.
    """
    intacts: list[Sample | None] = [sample.intact]
    if of_the_intact_too and sample.intact:
        intacts = [*_fillings(sample.intact, other.intact or sample.intact)]
    for filled, intact in itertools.product(_fillings(sample, other), intacts):
        yield replace(filled, intact=intact)


def all_right(sample: Sample) -> Sample:
    """The answers of a model that knows the labels, with or without a shift."""
    right = _answering(sample, right=True, margin=1.0)
    return replace(right, intact=sample.intact and right)


def uncensored(sample: Sample) -> list[Sample]:
    """The two ends of what bounded scores allow: the true class far below its bound, and all the other classes so.

    Empty if every score was measured.
    """
    if sample.censored is None or sample.scores is None or not sample.censored.any():
        return []
    is_true = np.eye(sample.censored.shape[1], dtype=bool)[sample.labels]
    ends = []
    for lowered in (sample.censored & is_true, sample.censored & ~is_true):
        if sample.binary:
            scores = sample.scores + FAR * lowered[:, 0] - FAR * lowered[:, 1]
        else:
            logprobs = log_expit(sample.scores) - FAR * lowered
            rest = [logsumexp(np.delete(logprobs, label, axis=1), axis=1) for label in range(logprobs.shape[1])]
            scores = np.where(lowered.any(axis=1, keepdims=True), logprobs - np.column_stack(rest), sample.scores)
        ends.append(replace(sample, scores=scores, censored=None))
    return ends


def effect_of_one_more_row(compute: Compute, sample: Sample, other: Sample | None) -> float:
    """The most that a metric differs by whether one more row is answered rightly or badly.

    A bad error is no less than the widest gap between this model's squared errors and the `other`'s, or a perfect
    one's. Under a split by groups, or a shift that repeats rows, it is that of one more group or of one row's repeats.
    """
    longer = sample.take(np.append(np.arange(len(sample)), 0))
    is_new = np.arange(len(longer)) == len(sample)
    units = sample.rows if sample.groups is None else sample.groups
    effects = []
    for label in _telling_labels(sample):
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


def _telling_labels(sample: Sample) -> list[float]:
    """Both of two classes, the rarest and the commonest of more, or a regression's median."""
    if sample.scores is None:
        return [float(np.median(sample.labels))]
    if sample.binary:
        return [0, 1]
    classes, counts = np.unique(sample.labels, return_counts=True)
    return list({int(classes[counts.argmin()]), int(classes[counts.argmax()])})


def _right_and_wrong(labelled: Sample, seen: Sample, other: Sample | None) -> list[Sample]:
    if seen.scores is not None:
        return [_answering(labelled, right, max(_extreme(seen), SURE)) for right in (True, False)]
    gaps = squared_errors(seen) - (0 if other is None else squared_errors(other))
    error = max(TIMES_THE_RMSE * rmse(seen), math.sqrt(np.abs(gaps).max()))
    return [Sample(labelled.rows, labelled.labels, labelled.labels + each) for each in (0.0, error, -error)]


def _with_answer(sample: Sample, answers: Sample, chosen: np.ndarray) -> Sample:
    """Without the shift, the chosen entries are answered rightly."""
    answered = sample.mixed(answers, chosen)
    if sample.intact is None:
        return answered
    intact = replace(sample.intact, labels=sample.labels)
    return replace(answered, intact=intact.mixed(all_right(intact), chosen))


def _fillings(sample: Sample, other: Sample) -> Iterator[Sample]:
    missing = ~sample.valid
    margin = max(_extreme(sample), _extreme(other))
    for answers in (_answering(sample, False, margin), _answering(sample, True, margin)):
        yield sample.mixed(answers, missing)
    if other.valid[missing].all():
        yield sample.mixed(replace(other, intact=None), missing)


def _extreme(sample: Sample) -> float:
    """The largest error of a regression, or a score beyond all the others."""
    read = sample.take(sample.valid)
    if read.scores is None:
        return float(np.abs(read.predictions - read.labels).max(initial=0))
    return float(np.abs(read.scores).max(initial=0)) + 1


def _answering(sample: Sample, right: bool, margin: float) -> Sample:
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
