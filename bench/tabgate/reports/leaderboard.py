"""Which model is best, at each number of shots."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tabgate.core.wording import counted, sentences
from tabgate.reports.entries import Entry, by, entries_of, grouped, grouped_by
from tabgate.reports.figures import Drawing, panel_grid, undrawn
from tabgate.reports.means import LEAST_SPREAD, Contest, contest
from tabgate.reports.measures import TITLES
from tabgate.reports.pivots import MISSING, NOT_SHARED, about_votes
from tabgate.reports.section import Bold, Line, Section, interval, number
from tabgate.running.axes import MAIN_STUDY
from tabgate.running.case import AXES
from tabgate.running.record import Record
from tabgate.running.study import studies
from tabgate.store.results import Stored

MOST_PANELS = 12
ABOUT = (
    "Models are ranked on the cases that they share, with each table counted once. The interval is for the choice of "
    "test rows, and the deviation for the choice of examples. Bold marks the best, and those that a paired test cannot "
    "tell from it."
)


def is_ranked(record: Record) -> bool:
    """A shifted case, for one, says nothing of which model is best."""
    return all(axis.ranked or getattr(record.case, name) == axis.default for name, axis in AXES.entries.items())


def presented_studies() -> set[str]:
    """Those whose results have a chapter written for them."""
    return {test for study in studies() for test in study.tests}


def ranked_entries(records: Sequence[Record]) -> list[Entry]:
    """Those of the leaderboard.

    Once the main study has run, it stands for the studies that have chapters of their own. Any other study is ranked
    beside it and apart from it, so that neither changes the other's figures.
    """
    records = list(filter(is_ranked, records))
    main = [record for record in records if record.case.study == MAIN_STUDY]
    if not main:
        return entries_of(records)
    not_theirs = presented_studies() | {MAIN_STUDY}
    theirs = [record for record in records if record.case.study not in not_theirs]
    if not theirs:
        return entries_of(main)
    return [
        replace(entry, setting=f"{entry.setting}, in {names}")
        for group in (main, theirs)
        for names in [_study_names(group)]
        for entry in entries_of(group)
    ]


def leaderboard(entries: Sequence[Entry], stored: Stored) -> Section:
    contests = list(_contests(entries, stored))
    same: Line = {}
    for title in ("metric", "setting"):
        values = {about[title] for about, _ in contests}
        if len(values) == 1:
            same[title] = values.pop()
    lines = [
        {title: text for title, text in about.items() if title not in same} | _line(model, found, same)
        for about, found in contests
        for model in dict.fromkeys([*found.ranked, *found.means])
    ]
    scope = f"From the unshifted cases of {_study_names([entry.record for entry in entries])}"
    if "setting" in same:
        scope += f", with {same['setting']}"
    text = f"{scope}. {ABOUT}"
    left_out = sum(found.left_out for _, found in contests)
    if left_out:
        text += f" Keeping to shared cases leaves out {counted(left_out, 'result')}."
    text = sentences(text, about_votes(entries))
    figure = _figure([(about, found) for about, found in contests if found.ranked], same)
    return Section("leaderboard", "Leaderboard", text, lines, figure)


def _study_names(records: Sequence[Record]) -> str:
    return ", ".join(sorted({record.case.study for record in records}))


def _contests(entries: Sequence[Entry], stored: Stored) -> Iterator[tuple[Line, Contest]]:
    events: list[tuple[str, Entry]] = []
    for own in grouped(entries, "setting", "shots").values():
        # A model that only answers is judged by accuracy, and meets the others on that.
        also = {"accuracy"} & {entry.record.main_metric for entry in own}
        for entry in own:
            events += [(metric, entry) for metric in {entry.record.main_metric, *(also & entry.values.keys())}]

    def event_of(pair: tuple[str, Entry]) -> tuple[object, ...]:
        metric, entry = pair
        # An RMSE is in the units of its table.
        return metric, entry.case.dataset if metric == "rmse" else "", entry.setting, entry.case.shots

    for (metric, table, setting, shots), pairs in grouped_by(events, event_of).items():
        title = TITLES.get(metric, metric)
        about = {"metric": f"{title} on {table}" if table else title, "setting": setting, "shots": str(shots)}
        yield about, contest(by((entry for _, entry in pairs), "model"), metric, stored)


def _line(model: str, found: Contest, same: Line) -> Line:
    mean = found.means[model]
    mark = Bold if model in found.leaders else str
    values = [each.value for each in found.ranked.values()]
    has_rank = model in found.ranked and len(values) > 1
    return {
        "rank": str(values.index(found.ranked[model].value) + 1) if has_rank else MISSING,
        "model": mark(model),
        same.get("metric", "score"): mark(mean.text(with_spread=False)) if mean else NOT_SHARED,
        "95% interval over test rows": interval(*mean.interval) if mean else MISSING,
        "std over seeds": number(mean.spread) if mean and mean.spread > LEAST_SPREAD else MISSING,
        "tables": str(mean.tables) if mean else MISSING,
        "cases": str(len(mean.entries)) if mean else MISSING,
    }


def _figure(contests: Sequence[tuple[Line, Contest]], same: Line) -> Drawing:
    drawn = contests[:MOST_PANELS]
    if not drawn:
        return None
    height = 0.5 + 0.2 * max(len(found.ranked) for _, found in drawn)
    figure, panels = panel_grid(len(drawn), across=3, height=height, sharex="metric" in same)
    for panel, (about, found) in zip(panels, drawn, strict=True):
        for place, (model, mean) in enumerate(found.ranked.items()):
            colour = "black" if mean.entries[0].reads_text else "0.55"
            panel.plot(np.array(mean.interval), [place] * 2, color=colour)
            filling = colour if model in found.leaders else "white"
            panel.plot(mean.value, place, "o", color=colour, markerfacecolor=filling)
        panel.set_yticks(range(len(found.ranked)), [model[:36] for model in found.ranked], fontsize=8)
        panel.set_ylim(len(found.ranked) - 0.4, -0.6)
        panel.tick_params(labelbottom=True)
        panel.grid(axis="x", color="0.92")
        tables = max(mean.tables for mean in found.means.values() if mean)
        details = [about[title] for title in ("metric", "setting") if title not in same]
        panel.set_title("\n".join([f"{about['shots']} shots, {counted(tables, 'table')}", *details]))
    caption = f"{same.get('metric', 'score')} with its 95% interval; filled: the leaders; grey: classical"
    figure.supxlabel(caption + undrawn(len(contests), MOST_PANELS), fontsize=10)
    return figure
