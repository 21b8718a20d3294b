"""Which model is best, at each number of shots."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tabgate.reports.entries import Entry, by_model, entries_of, grouped
from tabgate.reports.figures import panel_grid, undrawn
from tabgate.reports.means import Contest, contest
from tabgate.reports.measures import TITLES
from tabgate.reports.notes import counted
from tabgate.reports.pivots import MISSING, NOT_SHARED, value_text
from tabgate.reports.section import Bold, Line, Section, interval, number
from tabgate.run.case import MAIN_STUDY
from tabgate.run.result import main_metric_of
from tabgate.shifts import NONE
from tabgate.store.reader import Stored
from tabgate.store.results import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 12
ABOUT = (
    "Models are ranked on the cases that they share, with each table counted once. The interval is for the choice of "
    "test rows, and the deviation for the choice of examples. Bold marks the best, and those that a paired test cannot "
    "tell from it."
)


def main_entries(summaries: Sequence[Summary]) -> list[Entry]:
    """Of the main study if it has run, and else of all. None is shifted."""
    unshifted = [each for each in summaries if (each["case"]["shift"], each["case"]["probe"]) == (NONE, "none")]
    return entries_of([each for each in unshifted if each["case"]["study"] == MAIN_STUDY] or unshifted)


def _contests(entries: Sequence[Entry], stored: Stored) -> Iterator[tuple[Line, Contest]]:
    keyed = []
    for own in grouped(entries, "setting", "shots").values():
        # A model that only answers is judged by accuracy, and meets the others on that.
        also = {"accuracy"} & set(map(_metric, own))
        for entry in own:
            for metric in {_metric(entry), *(also & entry["values"].keys())}:
                # An RMSE is in the units of its table.
                keyed.append(entry | {"metric": metric, "table": entry["dataset"] * (metric == "rmse")})
    for (metric, table, setting, shots), own in grouped(keyed, "metric", "table", "setting", "shots").items():
        rivals = by_model(own)
        about = {
            "metric": TITLES.get(metric, metric) + f" on {table}" * bool(table),
            "setting": setting,
            "shots": str(shots),
        }
        yield about, contest(rivals, metric, stored)


def _metric(entry: Entry) -> str:
    return main_metric_of(entry, entry["summary"]["task"])


def leaderboard(entries: Sequence[Entry], stored: Stored) -> Section:
    contests, lines = list(_contests(entries, stored)), []
    same = {
        title: value
        for title in ("metric", "setting")
        for value in {about[title] for about, _ in contests}
        if all(about[title] == value for about, _ in contests)
    }
    for about, found in contests:
        for model in dict.fromkeys([*found.ranked, *found.means]):
            mean, mark = found.means[model], Bold if model in found.leaders else str
            values = [each.value for rival in found.ranked if (each := found.means[rival])]
            rank = values.index(mean.value) + 1 if mean and model in found.ranked and len(values) > 1 else MISSING
            lines.append(
                {title: text for title, text in about.items() if title not in same}
                | {
                    "rank": str(rank),
                    "model": mark(model),
                    same.get("metric", "score"): mark(value_text(mean)) if mean else NOT_SHARED,
                    "95% interval over test rows": interval(*mean.interval) if mean else MISSING,
                    "std over seeds": number(mean.spread) if mean and mean.spread > 1e-12 else MISSING,
                    "tables": str(len(mean.tables)) if mean else MISSING,
                    "cases": str(len(mean.entries)) if mean else MISSING,
                }
            )
    studies = ", ".join(sorted({entry["summary"]["case"]["study"] for entry in entries}))
    text = f"From the unshifted cases of {studies}" + f", with {same.get('setting')}" * ("setting" in same)
    text += f". {ABOUT}"
    if left_out := sum(found.left_out for _, found in contests):
        text += f" Keeping to shared cases leaves out {counted(left_out, 'result')}."
    return Section(
        "leaderboard", "Leaderboard", text, lines, _figure([each for each in contests if each[1].ranked], same)
    )


def _figure(contests: Sequence[tuple[Line, Contest]], same: Line) -> "Figure | None":
    more = undrawn(len(contests), MOST_PANELS)
    if not (contests := contests[:MOST_PANELS]):
        return None
    height = 0.5 + 0.2 * max(len(found.ranked) for _, found in contests)
    figure, panels = panel_grid(len(contests), 3, height=height, sharex="metric" in same)
    for panel, (about, found) in zip(panels, contests, strict=True):
        for place, model in enumerate(found.ranked):
            if mean := found.means[model]:
                colour = "black" if mean.entries[0]["serializer"] else "0.55"
                panel.plot(np.array(mean.interval), [place] * 2, color=colour)
                panel.plot(
                    mean.value, place, "o", color=colour, markerfacecolor=colour if model in found.leaders else "white"
                )
        panel.set_yticks(range(len(found.ranked)), [model[:36] for model in found.ranked], fontsize=8)
        panel.set_ylim(len(found.ranked) - 0.4, -0.6)
        panel.tick_params(labelbottom=True)
        panel.grid(axis="x", color="0.92")
        tables = max(len(mean.tables) for mean in found.means.values() if mean)
        panel.set_title(
            "\n".join(
                [
                    f"{about['shots']} shots, {counted(tables, 'table')}",
                    *(about[title] for title in ("metric", "setting") if title not in same),
                ]
            )
        )
    caption = f"{same.get('metric', 'score')} with its 95% interval; filled: the leaders; grey: classical"
    figure.supxlabel(caption + more, fontsize=10)
    return figure
