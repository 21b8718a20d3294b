"""Corrects the best of several scores for the winner's curse: it is partly the luckiest."""

import itertools
from collections.abc import Sequence

import numpy as np

from tabgate.stats.averages import Average

DRAWS = 2000
# The choice is made on two thirds of the information, and scored on the other third.
NOISE_OF_THE_CHOICE = 0.5**0.5


def best_after_the_choice(rivals: Sequence[Average], sign: int) -> float:
    """Estimate the true value of the rival that looks best, as if it were chosen on some rows and scored on the others.

    This is data fission. Noise with the rivals' own covariance is added to their values for the choice, and taken from
    them for the score, in proportions that make the two independent. The choice has less to go on than the real one, so
    the estimate is a little low.
    """
    values = np.array([rival.value for rival in rivals])
    covariance = np.zeros((len(rivals), len(rivals)))
    for row, column in itertools.combinations_with_replacement(range(len(rivals)), 2):
        covariance[row, column] = covariance[column, row] = rivals[row].covariance(rivals[column])
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(variances.clip(min=0)) @ axes.T
    noise = np.random.RandomState(0).normal(size=(DRAWS, len(rivals))) @ root
    # With both signs, the noise cancels exactly where the choice is never in doubt.
    noise = np.concatenate([noise, -noise])
    chosen = (sign * (values + NOISE_OF_THE_CHOICE * noise)).argmax(axis=1)
    scored = values - noise / NOISE_OF_THE_CHOICE
    return float(scored[np.arange(len(noise)), chosen].mean())
