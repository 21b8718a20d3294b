"""Weighted metric multidimensional scaling. scikit-learn's takes no weights."""

import numpy as np
from scipy.spatial.distance import cdist

from tabgate.stats.sample import Floats

STEPS = 150


def weighted_mds(distances: Floats, weights: Floats, dimensions: int = 2) -> Floats:
    """Points whose distances have the least weighted squared error: SMACOF, started from classical scaling."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-centring @ np.square(distances) @ centring / 2)
    points: Floats = vectors[:, ::-1][:, :dimensions] * np.sqrt(values[::-1][:dimensions].clip(0))
    inverse = np.linalg.pinv(_laplacian(weights), 1e-10, hermitian=True)
    for _ in range(STEPS):
        drawn = cdist(points, points)
        pulls = np.divide(weights * distances, drawn, out=np.zeros_like(drawn), where=drawn > 1e-12)
        points = inverse @ (_laplacian(pulls) @ points)
    return points


def _laplacian(weights: Floats) -> Floats:
    matrix: Floats = np.diag(weights.sum(axis=1)) - weights
    return matrix
