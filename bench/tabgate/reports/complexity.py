"""ROC-AUC against the depth of the network that labelled a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tabgate.data.networks import LEVELS
from tabgate.reports.entries import Entry, grouped
from tabgate.reports.figures import add_legend, panel_grid, style_of
from tabgate.reports.means import Mean
from tabgate.reports.pivots import pivot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def complexity_figure(entries: Sequence[Entry]) -> "Figure | None":
    """With a panel for each number of shots."""
    leveled = [entry | {"level": level} for entry in entries if (level := entry["summary"]["background"]["level"])]
    if not leveled:
        return None
    groups, models = grouped(leveled, "setting", "shots"), sorted({entry["model"] for entry in leveled})
    (figure, panels), handles = panel_grid(len(groups), 3, sharey=True), {}
    for panel, ((setting, shots), own) in zip(panels, groups.items(), strict=True):
        contests = pivot(own, ["level"], [], "roc_auc", None).contests
        for number, model in enumerate(models):
            means = {level: mean for (level,), found in contests.items() if (mean := found.means.get(model))}
            if means:
                copies = [
                    [Mean(each, "roc_auc").value for each in grouped(mean.entries, "dataset").values()]
                    for mean in means.values()
                ]
                spreads = [np.std(areas, ddof=1) if len(areas) > 1 else 0 for areas in copies]
                areas = [mean.value for mean in means.values()]
                handles[model] = panel.errorbar(list(means), areas, spreads, capsize=2, **style_of(number))
        panel.axhline(0.5, color="0.6", linestyle=":", linewidth=1)
        ticks = {level: "{}\n{}/{}".format(level, *LEVELS[level - 1]) for (level,) in contests}
        panel.set_xticks(list(ticks), ticks.values(), fontsize=8)
        panel.set_title(f"{shots} shots, {setting}")
    figure.supxlabel("level, with its hidden layers / features", fontsize=10)
    figure.supylabel("ROC-AUC (mean ± std over copies)", fontsize=10)
    add_legend(figure, handles)
    return figure
