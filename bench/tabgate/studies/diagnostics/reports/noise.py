"""The model of a classifier that gives the majority class instead, with the probability sigmoid(a * width + b)."""

import numpy as np
from scipy.special import expit

from tabgate.stats.sample import Floats

STEPS = 50
# Of a row, on either side, so that a and b stay finite where every row goes the same way.
PRIOR = 1e-3


def fit_noise(widths: Floats, replaced: Floats, kept: Floats) -> tuple[Floats, Floats]:
    """a and b by maximum likelihood, for each row of the counts, which have a column for each width.

    They count the test rows on which classifier and majority differ, by which of the two the model follows.
    """
    design = np.column_stack([(widths - widths.mean()) / widths.std(), np.ones(len(widths))])
    replaced, total, found = replaced + PRIOR, replaced + kept + 2 * PRIOR, np.zeros((len(kept), 2))
    for _ in range(STEPS):
        share = expit(found @ design.T)
        curvature = np.einsum("cw,wi,wj->cij", total * share * (1 - share), design, design) + 1e-9 * np.eye(2)
        step = np.linalg.solve(curvature, ((replaced - total * share) @ design)[..., None])[..., 0]
        found += step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    slopes = found[:, 0] / widths.std()
    return slopes, found[:, 1] - slopes * widths.mean()


def best_agreement(widths: Floats, with_classifier: Floats, with_majority: Floats) -> Floats:
    """The most that any a and b give each classifier, from its agreement on each table.

    Agreement is linear in the probability, so its maximum is at a step from 0 to 1, upwards or downwards.
    """
    cuts = [widths >= width for width in np.unique(widths)]
    mixed = (np.where(cut, with_majority, with_classifier) for each in cuts for cut in (each, ~each))
    best: Floats = np.max([np.nanmean(np.where(np.isnan(with_classifier), np.nan, each), axis=1) for each in mixed], 0)
    return best
