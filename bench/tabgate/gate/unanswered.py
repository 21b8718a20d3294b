"""What a row counts as when a model gave no answer for it.

A row that the golden answered and the new run did not counts as answered in the worst way for the metric: the wrong
class, ranked last, or an error as large as the largest. The golden's missing answers count against it likewise. So that
they cannot hide a loss, the two runs are also compared on the rows that both answered, and the graver verdict stands.
JUnit's `.golden` is always the golden's own value.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tabgate.stats.metrics import Metric
from tabgate.stats.sample import Sample


def at_its_worst(metric: Metric, sample: Sample, other: Sample) -> Sample:
    """With its unreadable entries filled in whichever way the metric likes least: wrongly, rightly or as in `other`.

    A right answer is the worst one for `unseen_recall`, and for the intact rows that Δ is taken against.
    """
    if metric.usable(sample).all():
        return sample
    intacts: list[Sample | None] = [sample.intact]
    if metric.needs == "a shift" and sample.intact:
        intacts = [*_fillings(sample.intact, other.intact or sample.intact)]
    filled = [replace(each, intact=intact) for each, intact in itertools.product(_fillings(sample, other), intacts)]

    def goodness(each: Sample) -> float:
        value = metric.value(each)
        return metric.sign * value if math.isfinite(value) else math.inf

    return min(filled, key=goodness)


def all_right(sample: Sample) -> Sample:
    """The answers of a model that knows the labels."""
    return _answering(sample, right=True, margin=1.0)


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
