"""Figures, drawn without pyplot so that they need no screen and leave no state behind."""

import io
from typing import TYPE_CHECKING

import pandas as pd

from tabgate.data.networks import LEVELS
from tabgate.reports.families import shots_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS_ACROSS = 3
MARKERS = "osD^vP"


def complexity_figure(scores: pd.DataFrame) -> "Figure | None":
    """ROC-AUC against the level of the MLP-synthetic tables, with a panel for each number of shots."""
    if scores.empty or (scores := scores[scores["family"] == "mlp"]).empty:
        return None
    from matplotlib.figure import Figure

    models, counts, levels = (sorted(scores[name].unique()) for name in ("model", "shots", "level"))
    across, down = min(len(counts), PANELS_ACROSS), -(-len(counts) // PANELS_ACROSS)
    figure = Figure(figsize=(max(4 * across, 6), 3.1 * down + 1), layout="constrained")
    panels, handles = figure.subplots(down, across, sharey=True, squeeze=False).ravel(), {}
    for panel, shots in zip(panels, counts, strict=False):
        panel.axhline(0.5, color="0.6", linestyle=":", linewidth=1)
        for model, own in scores[scores["shots"] == shots].groupby("model"):
            areas, number = own.groupby("level")["roc_auc"].agg(["mean", "std"]), models.index(model)
            style = {
                "color": f"C{number % 10}",
                "marker": MARKERS[number % len(MARKERS)],
                "markersize": 4,
                "capsize": 2,
            }
            handles[str(model)] = panel.errorbar(areas.index, areas["mean"], areas["std"].fillna(0), **style)
        ticks = [f"{level:.0f}\n{LEVELS[int(level) - 1][0]}/{LEVELS[int(level) - 1][1]}" for level in levels]
        panel.set_xticks(levels, ticks, fontsize=8)
        panel.set_title(f"{shots_text(shots)} shots".replace("all shots", "whole training set"))
        panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[len(counts) :]:
        panel.remove()
    figure.supxlabel("level, with its hidden layers / features", fontsize=10)
    figure.supylabel("ROC-AUC (mean ± std over copies)", fontsize=10)
    legend = figure.legend(
        handles.values(), handles, loc="outside upper center", ncols=min(len(handles), 4), frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def as_png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()
