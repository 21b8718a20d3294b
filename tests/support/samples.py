"""Samples of planted predictions."""

import numpy as np

from tabgate.stats.sample import Sample


def binary(seed, count=60, skill=1.0, decimals=1):
    labels = (np.arange(count) % 3 == 0).astype(int)
    scores = np.round(skill * (labels - 0.5) + np.random.RandomState(seed).normal(size=count), decimals)
    return Sample(np.arange(count), labels, (scores > 0).astype(float), scores)


def delong_covariance(*samples):
    """As in the 1988 paper, pair by pair."""
    wins = [(np.sign(each.scores[each.labels == 1, None] - each.scores[each.labels == 0]) + 1) / 2 for each in samples]
    positives, negatives = wins[0].shape
    return np.cov([each.mean(1) for each in wins]) / positives + np.cov([each.mean(0) for each in wins]) / negatives
