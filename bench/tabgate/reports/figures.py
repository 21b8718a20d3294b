"""Figures, drawn without pyplot so that they need no screen and leave no state behind."""

import io
from typing import TYPE_CHECKING, Any

import pandas as pd

from tabgate.data.networks import LEVELS
from tabgate.reports.runs import shots_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS_ACROSS = 3
MARKERS = "osD^vP"


def complexity_figure(scores: pd.DataFrame) -> "Figure | None":
    """ROC-AUC against the level of the MLP-synthetic tables, with a panel for each number of shots."""
    if scores.empty or (scores := scores[scores["family"] == "mlp"]).empty:
        return None
    models, counts, levels = (sorted(scores[name].unique()) for name in ("model", "shots", "level"))
    across, down = min(len(counts), PANELS_ACROSS), -(-len(counts) // PANELS_ACROSS)
    (figure, grid), handles = new_figure(down, across, sharey=True), {}
    panels = grid.ravel()
    for panel, shots in zip(panels, counts, strict=False):
        panel.axhline(0.5, color="0.6", linestyle=":", linewidth=1)
        for model, own in scores[scores["shots"] == shots].groupby("model"):
            areas, style = own.groupby("level")["roc_auc"].agg(["mean", "std"]), style_of(models.index(model))
            handles[str(model)] = panel.errorbar(areas.index, areas["mean"], areas["std"].fillna(0), capsize=2, **style)
        ticks = [f"{level:.0f}\n{LEVELS[int(level) - 1][0]}/{LEVELS[int(level) - 1][1]}" for level in levels]
        panel.set_xticks(levels, ticks, fontsize=8)
        panel.set_title(f"{shots_text(shots)} shots".replace("all shots", "whole training set"))
    for panel in panels[len(counts) :]:
        panel.remove()
    figure.supxlabel("level, with its hidden layers / features", fontsize=10)
    figure.supylabel("ROC-AUC (mean ± std over copies)", fontsize=10)
    add_legend(figure, handles)
    return figure


def new_figure(down: int, across: int, width: float = 3.8, **sharing: Any) -> tuple["Figure", Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(max(width * across, 7), 2.7 * down + 1.2), layout="constrained")
    panels = figure.subplots(down, across, squeeze=False, **sharing)
    for panel in panels.ravel():
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def style_of(number: int) -> dict[str, Any]:
    """Marks differ as well as colours, for print and for colour-blind readers."""
    return {"color": f"C{number % 10}", "marker": MARKERS[number % len(MARKERS)], "markersize": 4}


def add_legend(figure: "Figure", handles: dict[str, Any]) -> None:
    across = min(len(handles), 3)
    legend = figure.legend(handles.values(), handles, loc="outside upper center", ncols=across, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def as_png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()
