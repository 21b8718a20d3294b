"""The generated tables of "Why Large Language Models Fail at Tabular Prediction", with its seeds and order of draws."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Points = tuple[NDArray[np.float64], NDArray[Any]]
Task = Callable[[np.random.Generator], Points]

WIDE = ("linear", "sin")
WIDE_SHAPE, WIDE_SEED = (150, 32), 42
POINTS, PLANE_SEED = 200, 17
# The last digits of a sine depend on the machine, and a table's fingerprint must not.
DECIMALS = 10


def generated_table(name: str) -> pd.DataFrame:
    features, labels = _wide(name) if name in WIDE else _planes()[name]
    return pd.DataFrame(features).add_prefix("x").assign(label=labels.astype(np.int64))


def _wide(name: str) -> Points:
    random = np.random.RandomState(WIDE_SEED)
    features = 2 * random.random_sample(WIDE_SHAPE) - 1
    if name == "linear":
        return features, features @ random.standard_normal(WIDE_SHAPE[1]) > 0
    votes = np.sin(np.pi * features[:, :-1]) / 2 < features[:, [-1]]
    return features, np.count_nonzero(votes, axis=1) % 2


@cache
def _planes() -> dict[str, Points]:
    """All at once, since each takes its draws from where the one before left off."""
    random = np.random.default_rng(PLANE_SEED)
    drawn = {name: task(random) for name, (task, _) in PLANES.items()}
    return {name: (points.round(DECIMALS), labels) for name, (points, labels) in drawn.items()}


def _of_sklearn(maker: str, **options: Any) -> Task:
    def task(random: np.random.Generator) -> Points:
        from sklearn import datasets

        points, labels = getattr(datasets, maker)(n_samples=POINTS, random_state=int(random.integers(10**9)), **options)
        return points, labels

    return task


def _blurred(draw: Task, noise: float) -> Task:
    def task(random: np.random.Generator) -> Points:
        points, labels = draw(random)
        return points + random.normal(0, noise, points.shape), labels

    return task


def _on_square(rule: Callable[[Any, Any], Any], noise: float) -> Task:
    def draw(random: np.random.Generator) -> Points:
        points = random.uniform(-1, 1, (POINTS, 2))
        return points, rule(*points.T)

    return _blurred(draw, noise)


def _polar(radii: Any, angles: Any) -> Any:
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _spirals(random: np.random.Generator) -> Points:
    angles = 3.5 * np.pi * np.sqrt(random.random(POINTS // 2))
    arm = _polar(angles + np.pi, angles) / 10
    return np.concatenate([arm, -arm]), np.repeat([0, 1], len(arm))


def _rings(random: np.random.Generator) -> Points:
    counts = [POINTS // 3, POINTS // 3, POINTS - 2 * (POINTS // 3)]
    low, high = np.repeat([(0, 0.25), (0.45, 0.65), (0.85, 1)], counts, axis=0).T
    radii = random.uniform(low, high)
    return _polar(radii, random.uniform(0, 2 * np.pi, POINTS)), np.repeat([0, 1, 0], counts)


def _band(values: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Which of `count` equal parts of -1 to 1 each value is in."""
    return np.floor(count * (values + 1) / 2)


def _chequered(count: int, x: Any, y: Any) -> Any:
    return (_band(x, count) + _band(y, count)) % 2


def _opposite(x: Any, y: Any) -> Any:
    return (x > 0) != (y > 0)


_two_clusters = partial(_of_sklearn, "make_classification", n_features=2, n_redundant=0, n_clusters_per_class=1)

# Each with its number of classes.
PLANES: dict[str, tuple[Task, int]] = {
    "moons_clean": (_of_sklearn("make_moons", noise=0.05), 2),
    "moons_noisy": (_of_sklearn("make_moons", noise=0.25), 2),
    "circles_clean": (_of_sklearn("make_circles", noise=0.04, factor=0.55), 2),
    "circles_noisy": (_of_sklearn("make_circles", noise=0.18, factor=0.5), 2),
    "blobs_2": (_of_sklearn("make_blobs", centers=2, cluster_std=1.2), 2),
    "blobs_3": (_of_sklearn("make_blobs", centers=3, cluster_std=1.0), 3),
    "blobs_4": (_of_sklearn("make_blobs", centers=4, cluster_std=0.9), 4),
    "linear_sep": (_two_clusters(class_sep=2.0), 2),
    "hard_linear": (_two_clusters(class_sep=0.7), 2),
    "gauss_quant_2": (_of_sklearn("make_gaussian_quantiles", n_classes=2), 2),
    "gauss_quant_3": (_of_sklearn("make_gaussian_quantiles", n_classes=3), 3),
    "xor_clean": (_on_square(_opposite, 0.05), 2),
    "xor_noisy": (_on_square(_opposite, 0.18), 2),
    "spirals": (_blurred(_spirals, 0.04), 2),
    "checkerboard_3": (_on_square(partial(_chequered, 3), 0.03), 2),
    "checkerboard_4": (_on_square(partial(_chequered, 4), 0.03), 2),
    "stripes": (_on_square(lambda x, _: _band(x, 4) % 2, 0.03), 2),
    "ring_in_ring": (_blurred(_rings, 0.03), 2),
    "diag_band": (_on_square(lambda x, y: abs(x - y) < 0.5, 0.04), 2),
    "wedge": (_on_square(lambda x, y: abs(np.arctan2(y, x) - np.pi / 8) < 3 * np.pi / 8, 0.04), 2),
}
