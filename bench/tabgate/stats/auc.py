"""ROC-AUC and its variance, after DeLong, DeLong and Clarke-Pearson (1988)."""

import math

import numpy as np
from numpy.typing import NDArray

from tabgate.stats.sample import Floats, Sample


def placements(positive: NDArray[np.bool_], scores: Floats) -> Floats:
    """For each row, the share of the other class that it is ranked correctly against. A tie counts half."""
    values, rank = np.unique(scores, return_inverse=True)
    ones, zeros = (np.bincount(rank[members], minlength=len(values)) for members in (positive, ~positive))
    zeros_under = (zeros.cumsum() - zeros / 2) / zeros.sum()
    ones_over = (ones.sum() - ones.cumsum() + ones / 2) / ones.sum()
    shares: Floats = np.where(positive, zeros_under[rank], ones_over[rank])
    return shares


def _contests(sample: Sample) -> list[tuple[NDArray[np.bool_], Floats]]:
    """Class 1 against class 0, or each class that is among the labels against the rest."""
    if sample.scores is None:
        return []
    present = np.flatnonzero(np.bincount(sample.labels))
    if len(present) < 2:
        return []
    if sample.binary:
        return [(sample.labels == 1, sample.scores)]
    return [(sample.labels == label, sample.scores[:, label]) for label in present]


def roc_auc(sample: Sample) -> float:
    areas = [_area(np.sort(scores[positive]), np.sort(scores[~positive])) for positive, scores in _contests(sample)]
    return sum(areas) / len(areas) if areas else math.nan


def _area(ones: Floats, zeros: Floats) -> float:
    wins = zeros.searchsorted(ones, "left").sum() + zeros.searchsorted(ones, "right").sum()
    return int(wins) / (2 * len(ones) * len(zeros))


def influence(sample: Sample) -> Floats:
    """Each entry's influence on the AUC."""
    contests = _contests(sample)
    total = np.zeros(len(sample))
    for positive, scores in contests:
        shares = placements(positive, scores)
        for members in (positive, ~positive):
            own = shares[members]
            count = len(own)
            total[members] += (own - own.sum() / count) / math.sqrt(count * max(count - 1, 1))
    return total / max(len(contests), 1)


def standings(sample: Sample) -> Floats:
    """For each entry, the share of its pairs that are ranked the right way round."""
    shares: Floats = np.mean([placements(*contest) for contest in _contests(sample)], axis=0)
    return shares
