"""Which model is best at each number of shots, and whether that is beyond noise."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tabgate.core.wording import counted, listed, sentences
from tabgate.reports.entries import Entry, by, entries_of, grouped, grouped_by, records_of
from tabgate.reports.figures import Drawing, fitted, panel_grid, undrawn
from tabgate.reports.means import LEAST_SPREAD, Contest, Mean, contest, with_a_clear_leader
from tabgate.reports.measures import TITLES, direction, traits_of
from tabgate.reports.pivots import MISSING, NOT_SHARED, about_the_test, about_votes, with_marks
from tabgate.reports.section import Bold, Cell, Line, Section, decimals, interval, number
from tabgate.reports.style import shown, style_of
from tabgate.running.axes import MAIN_STUDY
from tabgate.running.case import AXES
from tabgate.running.outcomes import INVALID
from tabgate.running.record import Record
from tabgate.running.study import studies
from tabgate.store.results import Stored

MOST_PANELS = 12
MOST_LEADERS = 4
# With more metrics and settings, a sentence counts the leads and does not name them.
MOST_SCOPES_IN_WORDS = 2
ABOUT = (
    "A score is the mean over the cases that the models share, with each table counted once. So it can differ from "
    "the same model's score in a table that covers other cases. Its interval is for the choice of test rows. The "
    "interval of the gap allows for seeds too, and is not corrected for the number of comparisons."
)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The models that meet on one metric, setting and number of shots. `entries` include those that are not shared."""

    metric: str
    metric_name: str
    sign: int
    setting: str
    shots: int | str
    entries: dict[str, list[Entry]]
    contest: Contest

    @property
    def metric_explained(self) -> str:
        return f"{self.metric} ({direction(self.sign)})"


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


def rankings_of(entries: Sequence[Entry], stored: Stored) -> Iterator[Ranking]:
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
        title = shown(TITLES.get(metric, metric))
        rivals = by((entry for _, entry in pairs), "model")
        yield Ranking(
            metric=f"{title} on {shown(table)}" if table else title,
            metric_name=metric,
            sign=traits_of(metric, pairs[0][1].record.task).sign,
            setting=setting,
            shots=shots,
            entries=rivals,
            contest=contest(rivals, metric, stored),
        )


def places_in_words(some: Sequence[Ranking], among: Sequence[Ranking]) -> str:
    """As in `at 4 and 8 shots`, with the metric and the setting where those vary."""
    several_metrics = len({ranking.metric for ranking in among}) > 1
    several_settings = len({ranking.setting for ranking in among}) > 1
    shots: dict[str, list[str]] = defaultdict(list)
    for ranking in some:
        scope = f" by {ranking.metric}" if several_metrics else ""
        scope += f" ({ranking.setting})" if several_settings else ""
        shots[scope].append(str(ranking.shots))
    return listed((f"{_shots_in_words(steps)}{scope}" for scope, steps in shots.items()), most=2)


def _shots_in_words(steps: Sequence[str]) -> str:
    """`at all shots` would read as "at every number of shots"."""
    numbers = [step for step in steps if step != "all"]
    parts = [f"at {listed(numbers, most=8)} shots"] if numbers else []
    return " and ".join([*parts, "with all training rows"] if "all" in steps else parts)


def leaderboard_of(rankings: Sequence[Ranking]) -> Section:
    if not rankings:
        return Section("leaderboard", "Leaderboard")
    clear = _with_a_clear_leader(rankings)
    one_metric = len({ranking.metric for ranking in rankings}) == 1
    one_setting = len({ranking.setting for ranking in rankings}) == 1
    lines = []
    for ranking in rankings:
        scope = {} if one_metric else {"metric": ranking.metric_explained}
        scope |= {} if one_setting else {"setting": ranking.setting}
        scope["shots"] = str(ranking.shots)
        for model in dict.fromkeys([*ranking.contest.ranked, *ranking.contest.means]):
            lines.append(scope | _line(model, ranking, ranking in clear, ranking.metric if one_metric else "score"))

    entries = [entry for ranking in rankings for own in ranking.entries.values() for entry in own]
    means = [mean for ranking in rankings for mean in ranking.contest.ranked.values()]
    source = f"From the unshifted cases of {_study_names(records_of(entries))}"
    left_out = sum(ranking.contest.left_out for ranking in rankings)
    family = "the table" if len({ranking.metric_name for ranking in rankings}) == 1 else "each metric's lines"
    about = sentences(
        f"For {rankings[0].metric}, {direction(rankings[0].sign)}." if one_metric else "",
        f"{source}, with {rankings[0].setting}." if one_setting else f"{source}.",
        ABOUT,
        f"Bold marks a lead over all rivals beyond noise ({about_the_test(means, family)}).",
        f"Keeping to shared cases leaves out {counted(left_out, 'result')}." if left_out else "",
        about_votes(entries),
    )
    figure = _figure([ranking for ranking in rankings if ranking.contest.ranked], one_metric, one_setting)
    conclusion = _conclusion(rankings, clear)
    return Section("leaderboard", "Leaderboard", about, lines, figure, conclusion=conclusion, shareable=True)


def _with_a_clear_leader(rankings: Sequence[Ranking]) -> set[Ranking]:
    """Each metric is corrected apart, as in its own table, so that the same scores get the same verdict in both."""
    clear = set()
    for own in grouped_by(rankings, lambda ranking: (ranking.metric_name,)).values():
        clear |= with_a_clear_leader({ranking: ranking.contest for ranking in own})
    return clear


def _study_names(records: Sequence[Record]) -> str:
    return ", ".join(sorted({record.case.study for record in records}))


def _conclusion(rankings: Sequence[Ranking], clear: set[Ranking]) -> str:
    leads: dict[str, list[Ranking]] = defaultdict(list)
    for ranking in rankings:
        if ranking.contest.leader is not None:
            leads[ranking.contest.leader].append(ranking)
    if not leads:
        scored = {model for ranking in rankings for model in ranking.contest.ranked}
        if len(scored) == 1:
            return f"Only {shown(scored.pop())} has scores, so there is nothing to rank."
        has_rivals = any(len(ranking.contest.ranked) > 1 for ranking in rankings)
        return "No model leads: " + ("the best are tied." if has_rivals else "no two have scores on the same cases.")
    told = []
    for model, own in sorted(leads.items(), key=lambda pair: -len(pair[1]))[:MOST_LEADERS]:
        name = with_marks(model, (ranking.contest.ranked[model] for ranking in own))
        sure = [ranking for ranking in own if ranking in clear]
        claim = f"{name} leads {places_in_words(own, rankings)}"
        where_sure = places_in_words(sure, rankings)
        if len({(ranking.metric, ranking.setting) for ranking in rankings}) > MOST_SCOPES_IN_WORDS:
            claim = f"{name} leads in {len(own):,} of {len(rankings):,} rankings"
            where_sure = f"in {len(sure):,}"
        if len(sure) == len(own):
            told.append(f"{claim}, beyond noise.")
        elif sure:
            told.append(f"{claim}; beyond noise only {where_sure}.")
        else:
            told.append(f"{claim}, but not beyond noise.")
    return sentences(*told, "The table has the other leaders." if len(leads) > MOST_LEADERS else "")


def _line(model: str, ranking: Ranking, has_clear_leader: bool, title: str) -> Line:
    found = ranking.contest
    mean = found.means[model]
    kind = Bold if has_clear_leader and model == found.leader else Cell
    values = [each.value for each in found.ranked.values()]
    has_rank = model in found.ranked and len(values) > 1
    records = mean.records if mean else records_of(ranking.entries[model])
    return {
        "rank": str(values.index(found.ranked[model].value) + 1) if has_rank else MISSING,
        "model": kind(model),
        title: kind(mean.text(with_spread=False) if mean else NOT_SHARED, records),
        "95% interval over test rows": interval(*mean.interval) if mean else MISSING,
        "std over seeds": number(mean.spread) if mean and mean.spread > LEAST_SPREAD else MISSING,
        "gap to the first": _gap(model, found, has_clear_leader) if has_rank else "",
        "tables": str(mean.tables) if mean else MISSING,
        "cases": Cell(str(len(mean.entries)), records) if mean else MISSING,
        "note": _note(ranking.entries[model], mean),
    }


def _gap(model: str, found: Contest, has_clear_leader: bool) -> str:
    first, best = next(iter(found.ranked.items()))
    if model == first:
        if found.leader is None:
            return "tied"
        return "leads beyond noise" if has_clear_leader else "leads within noise"
    gap = found.ranked[model].against(best)
    form = decimals("+z")
    ends = interval(*gap.interval, form)
    return f"{number(gap.size, form)} {ends}".removesuffix(" n/a")


def _note(entries: Sequence[Entry], mean: Mean | None) -> str:
    """Why a model has no rank, or another score than over all its cases."""
    if mean is None:
        return "It lacks some of the tables, seeds or serializers that the others are ranked on."
    if mean.invalid:
        count = sum(entry.record.soundness == INVALID for entry in mean.entries)
        return f"{counted(count, 'case')} gave answers that cannot be used."
    if math.isnan(mean.value):
        return "Some of its cases have no score."
    if len(entries) > len(mean.entries):
        return f"Over all its {len(entries):,} cases, shared or not, it has {Mean(entries, mean.metric).text(False)}."
    return ""


def _names(found: Contest) -> list[str]:
    return [fitted(model, 28) for model in found.ranked]


def ranking_height(found: Contest) -> float:
    """Of its panel in inches, with room for the name that takes the most lines."""
    lines = max(name.count("\n") + 1 for name in _names(found))
    return 0.5 + (0.07 + 0.1 * lines) * len(found.ranked)


def draw_ranking(panel: Any, found: Contest) -> None:
    for place, (model, mean) in enumerate(found.ranked.items()):
        style = style_of(model)
        panel.plot(np.array(mean.interval), [place] * 2, color=style["color"])
        panel.plot(mean.value, place, label=model, **style | {"linestyle": "", "markersize": 4})
    panel.set_yticks(range(len(found.ranked)), _names(found), linespacing=0.85)
    panel.set_ylim(len(found.ranked) - 0.4, -0.6)
    panel.tick_params(labelbottom=True)
    panel.grid(axis="x", color="0.92")


def _figure(rankings: Sequence[Ranking], one_metric: bool, one_setting: bool) -> Drawing:
    drawn = rankings[:MOST_PANELS]
    if not drawn:
        return None
    height = max(ranking_height(ranking.contest) for ranking in drawn)
    figure, panels = panel_grid(len(drawn), height, in_a_column=1, sharex=one_metric)
    for panel, ranking in zip(panels, drawn, strict=True):
        draw_ranking(panel, ranking.contest)
        tables = max(mean.tables for mean in ranking.contest.ranked.values())
        titles = [f"{ranking.shots} shots, {counted(tables, 'table')}"]
        titles += [] if one_setting else [fitted(ranking.setting, 32)]
        panel.set_title("\n".join(titles))
        if not one_metric:
            panel.set_xlabel(fitted(ranking.metric_explained, 32))
    caption = f"{drawn[0].metric_explained if one_metric else 'score'}, with its 95% interval"
    figure.supxlabel(caption + undrawn(len(rankings), MOST_PANELS))
    return figure
