"""ROC-AUC and its variance, after DeLong, DeLong and Clarke-Pearson (1988)."""

import math

import numpy as np
from numpy.typing import NDArray

from tabgate.stats.sample import Floats, Sample, influence_on_share


def placements(positive: NDArray[np.bool_], scores: Floats, weights: Floats) -> Floats:
    """Return DeLong's placement values: for each row, the share of the other class that it is ranked correctly against.

    A tie counts half.
    """
    values, rank = np.unique(scores, return_inverse=True)
    ones, zeros = (np.bincount(rank, weights * members, len(values)) for members in (positive, ~positive))
    zeros_under = (zeros.cumsum() - zeros / 2) / zeros.sum()
    ones_over = (ones.sum() - ones.cumsum() + ones / 2) / ones.sum()
    shares: Floats = np.where(positive, zeros_under[rank], ones_over[rank])
    return shares


def binary_problems(sample: Sample) -> list[tuple[NDArray[np.bool_], Floats]]:
    """Return the (is positive, score) pairs to average over: class 1 against 0, or each class against the rest."""
    if sample.scores is None:
        return []
    present = np.flatnonzero(np.bincount(sample.labels))
    if len(present) < 2:
        return []
    if sample.binary:
        return [(sample.labels == 1, sample.scores)]
    return [(sample.labels == label, sample.scores[:, label]) for label in present]


def roc_auc(sample: Sample) -> float:
    areas = [_area(positive, scores, sample.weights) for positive, scores in binary_problems(sample)]
    return sum(areas) / len(areas) if areas else math.nan


def _area(positive: NDArray[np.bool_], scores: Floats, weights: Floats | None) -> float:
    if weights is not None:
        return float(np.average(placements(positive, scores, weights)[positive], weights=weights[positive]))
    ones, zeros = np.sort(scores[positive]), np.sort(scores[~positive])
    wins = zeros.searchsorted(ones, "left").sum() + zeros.searchsorted(ones, "right").sum()
    return int(wins) / (2 * len(ones) * len(zeros))


def influence(sample: Sample) -> Floats:
    """Return each entry's influence on the AUC. The squares add up to DeLong's variance."""
    contests = binary_problems(sample)
    total = np.zeros(len(sample))
    for positive, scores in contests:
        shares = placements(positive, scores, sample.entry_weights)
        total += influence_on_share(sample, shares, positive) + influence_on_share(sample, shares, ~positive)
    return total / max(len(contests), 1)


def mean_placements(sample: Sample) -> Floats:
    """Return each entry's placement value, averaged over the one-against-rest problems."""
    shares: Floats = np.mean(
        [placements(*contest, sample.entry_weights) for contest in binary_problems(sample)], axis=0
    )
    return shares
