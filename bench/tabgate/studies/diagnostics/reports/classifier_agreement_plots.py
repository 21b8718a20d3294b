"""Figures on which classifiers a model behaves like: decision maps, a ranking, and multidimensional scaling."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from tabgate import Result
from tabgate.studies.diagnostics.grid_split import SIDE
from tabgate.study_api.cases import Floats
from tabgate.study_api.reports import COLOURS, MARKERS, OptionalFigure, add_legend, line_style, panel_grid, wrap_label

TOP, MAX_MAPS = 15, 40
# Of each pair that holds the model, against 1 for a pair of classifiers.
WEIGHT = 25
STEPS = 150


def draw_label_grid(panel: Any, labels: Floats, low: Floats, high: Floats) -> None:
    """A square grid of labels as the background. Its outermost points lie on `low` and `high`."""
    half = (high - low) / (2 * len(labels) - 2) + 1e-9
    extent = np.column_stack([low - half, high + half]).ravel()
    panel.imshow(
        labels % 10, origin="lower", extent=extent, aspect="auto", alpha=0.3, **colours(), interpolation="nearest"
    )
    panel.set(xticks=[], yticks=[], xlim=extent[:2], ylim=extent[2:])


def colours() -> dict[str, Any]:
    return {"cmap": "tab10", "vmin": -0.5, "vmax": 9.5}


def maps_figure(results: Sequence[Result], closest: str) -> OptionalFigure:
    first = {result.case.dataset: result for result in results if "test points" in result.exhibits}
    drawn = [first[name] for name in sorted(first) if len(first[name].rows) == SIDE**2][:MAX_MAPS]
    if not drawn:
        return None
    figure, panels = panel_grid(len(drawn), height=1.6)
    for panel, result in zip(panels, drawn, strict=True):
        shown, own = result.exhibits, result.predictions.values
        grid = shown["test points"]
        other = shown["library"][shown["library names"].index(closest)]
        draw_label_grid(panel, own.reshape(SIDE, SIDE), grid.min(axis=0), grid.max(axis=0))
        panel.scatter(
            *shown["points"].T, c=shown["point labels"] % 10, s=8, edgecolors="white", linewidths=0.4, **colours()
        )
        panel.plot(*grid[own != other].T, "x", color="0.15", markersize=2, markeredgewidth=0.5)
        panel.set_title(f"{wrap_label(result.case.dataset)}: {(own == other).mean():.0%}", fontsize="small")
    return figure


def ranking_figure(rankings: Mapping[str, pd.DataFrame]) -> OptionalFigure:
    if not rankings:
        return None
    figure, panels = panel_grid(len(rankings), height=2.3, in_a_column=1)
    for panel, (model, ranking) in zip(panels, rankings.items(), strict=True):
        top = ranking[:TOP]
        panel.barh(range(len(top)), top["agreement"] * 100, color=line_style(model)["color"])
        if "noisy" in top:
            gains = (top["noisy"] - top["agreement"]) * 100
            panel.barh(
                range(len(top)), gains, left=top["agreement"] * 100, color="white", edgecolor="0.2", hatch="////"
            )
        caption = "agreement (%)\nhatched: gain with noise" if "noisy" in top else "agreement (%)"
        panel.set_yticks(
            range(len(top)), [textwrap.shorten(name, 40, placeholder="...") for name in top.index], fontsize="x-small"
        )
        panel.set(title=wrap_label(model), xlabel=caption, xlim=(0, 100))
        panel.set_ylim(len(top) - 0.4, -0.6)
    return figure


def mds_figure(profiles: Mapping[str, tuple[Sequence[str], Floats]]) -> OptionalFigure:
    """Of the classifiers that fitted every split, by the mean absolute difference of their accuracies."""
    if not profiles:
        return None
    (figure, panels) = panel_grid(len(profiles), height=2.3, in_a_column=1)
    handles = {}
    for panel, (model, (names, accuracies)) in zip(panels, profiles.items(), strict=True):
        complete = np.asarray(np.isfinite(accuracies).all(axis=1))
        kept = accuracies[complete]
        weights = np.ones((complete.sum(),) * 2)
        weights[-1] = weights[:, -1] = WEIGHT
        points = weighted_mds(_distances(kept, "cityblock") / accuracies.shape[1], weights)
        families = np.array([name.partition(":")[0] for name in names])
        for number, family in enumerate(dict.fromkeys(families.tolist())):
            own = points[:-1][families[complete[:-1]] == family]
            style = {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}
            (handles[family],) = panel.plot(*own.T, linestyle="", alpha=0.6, markeredgewidth=0, **style)
        (handles["the model"],) = panel.plot(*points[-1], "*", color="black", markersize=9)
        panel.set(title=wrap_label(model), xlabel="difference in accuracy")
        panel.set_aspect("equal", adjustable="datalim")
    add_legend(figure, handles)
    return figure


def weighted_mds(distances: Floats, weights: Floats, dimensions: int = 2) -> Floats:
    """Points whose distances have the least weighted squared error: SMACOF, started from classical scaling."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-centring @ np.square(distances) @ centring / 2)
    points: Floats = vectors[:, ::-1][:, :dimensions] * np.sqrt(values[::-1][:dimensions].clip(0))
    inverse = np.linalg.pinv(_laplacian(weights), 1e-10, hermitian=True)
    for _ in range(STEPS):
        drawn = _distances(points, "euclidean")
        pulls = np.divide(weights * distances, drawn, out=np.zeros_like(drawn), where=drawn > 1e-12)
        points = inverse @ (_laplacian(pulls) @ points)
    return points


def _distances(points: Floats, metric: Literal["cityblock", "euclidean"]) -> Floats:
    from scipy.spatial.distance import cdist  # Slow to import, and most runs draw no map.

    return np.asarray(cdist(points, points, metric))


def _laplacian(weights: Floats) -> Floats:
    matrix: Floats = np.diag(weights.sum(axis=1)) - weights
    return matrix
