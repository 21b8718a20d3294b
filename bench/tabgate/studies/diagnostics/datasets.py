"""The paper's tables. Those that are generated have its seeds and its order of draws."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate import (
    Caveat,
    Files,
    Setup,
    Split,
    register_dataset,
    register_published_datasets,
    register_source,
    register_suite,
)
from tabgate.errors import DataError
from tabgate.study_api.tables import CV_SPLIT, as_numbers

Points = tuple[NDArray[np.float64], NDArray[Any]]
Task = Callable[[np.random.Generator], Points]

WIDE = ("linear", "sin")
WIDE_SHAPE, WIDE_SEED = (150, 32), 42
POINTS, PLANE_SEED = 200, 17
# The last digits of a sine depend on the machine, and a table's fingerprint must not.
DECIMALS = 10
# The paper's 11 retained tables, and the 8 that it discards.
RETAINED = [*"ionosphere australian sonar parkinsons vertebral glass ecoli dermatology balance_scale".split(), *WIDE]  # noqa: SIM905
DISCARDED = ["breast_cancer", "iris", "wine", "banknote", "heart_disease", "haberman", "blood", "tic_tac_toe"]
CODED = "under split=cv, its categories are coded as numbers and its gaps are filled with the mean, as in the paper"


def register_tables() -> None:
    register_published_datasets(Path(__file__).with_name("uci.toml"))
    register_suite("retained", RETAINED)
    register_suite("why_llms_fail", RETAINED + DISCARDED)
    classes = dict.fromkeys(WIDE, 2) | {name: count for name, (_, count) in PLANES.items()}
    for name, count in classes.items():
        register_dataset(
            name,
            source=f"generated:{name}",
            suite="wide" if name in WIDE else "planes",
            target="label",
            classes=[{"values": label, "meaning": f"class {label}"} for label in range(count)],
            shape=WIDE_SHAPE if name in WIDE else (POINTS, 2),
            task="Each row holds the coordinates of a point. Predict its class.",
            credit="after Marta Garnelo and Wojciech M. Czarnecki (2026)",
        )


def paper_coding(setup: Setup, split: Split) -> Split:
    """The paper gives its own tables as numbers. Any other table stays as it is."""
    is_the_papers = setup.table.dataset.suite == "uci" and setup.case.split == CV_SPLIT
    return as_numbers(split) if is_the_papers else split


def coded_as_in_the_paper(setup: Setup) -> Setup:
    if setup.case.split != CV_SPLIT or as_numbers(setup.split) is setup.split:
        return setup
    split = paper_coding(setup, setup.split)
    if split is setup.split:
        # A golden that lacks this was made on the coded table, and the gate then names the difference.
        return replace(setup, provenance={**setup.provenance, "coding": "as read"})
    return replace(setup, split=split, caveats=(*setup.caveats, Caveat(setup.case.dataset, "note coding", CODED)))


@register_source("generated")
def _read_generated(name: str, files: Files) -> pd.DataFrame:
    if name not in (*WIDE, *PLANES):
        raise DataError(f"there is no generated table {name}; choose from {', '.join([*WIDE, *PLANES])}")
    return generated_table(name)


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
