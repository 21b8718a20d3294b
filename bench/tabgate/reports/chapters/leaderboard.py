"""The leaderboard: which model is best at each number of shots, and whether its lead is significant."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tabgate.core.formatting import join_sentences, join_words, pluralize
from tabgate.core.hooks import Hooks
from tabgate.reports.aggregate.entries import (
    Entry,
    group_by_axes,
    group_by_axis,
    group_by_key,
    records_of,
    to_entries,
    with_score_marks,
)
from tabgate.reports.aggregate.means import (
    MIN_SPREAD,
    Mean,
    ModelComparison,
    compare_on_shared_cases,
    significant_leaders,
)
from tabgate.reports.aggregate.metric_columns import METRIC_TITLES, describe_direction, metric_traits
from tabgate.reports.aggregate.pivots import MISSING, NOT_SHARED, choice_note, describe_test, name_with_marks, vote_note
from tabgate.reports.figures import OptionalFigure, omitted_panels_note, panel_grid, wrap_label
from tabgate.reports.section import Bold, Cell, Line, Section, format_interval, format_score, score_format
from tabgate.reports.style import display_name, line_style
from tabgate.results.case_definition import AXES
from tabgate.results.reader import ResultReader
from tabgate.results.record import Record
from tabgate.results.statuses import INVALID
from tabgate.running.axes import MAIN_STUDY

# By study, the names of the tests whose results its own chapters present.
STUDY_TESTS = Hooks[Sequence[str]]()
MAX_PANELS = 12
MAX_LEADERS = 4
# With more metrics and settings, a sentence counts the leads and does not name them.
MAX_SCOPES_IN_WORDS = 2
ABOUT = (
    "A score is the mean over the cases that the models share, with each table counted once. So it can differ from "
    "the same model's score in a table that covers other cases. Its interval is for the choice of test rows. The "
    "interval of the gap allows for seeds too, and is not corrected for the number of comparisons."
)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The models that are compared on one metric, setting and number of shots. `entries` includes unshared cases."""

    metric: str
    metric_name: str
    sign: int
    setting: str
    shots: int | str
    entries: dict[str, list[Entry]]
    contest: ModelComparison

    @property
    def metric_explained(self) -> str:
        return f"{self.metric} ({describe_direction(self.sign)})"


def is_ranked(record: Record) -> bool:
    """Whether the result belongs on the leaderboard. A shifted case, for one, does not."""
    return all(axis.ranked or getattr(record.case, name) == axis.default for name, axis in AXES.entries.items())


def studies_with_chapters() -> set[str]:
    """Return the names of the tests whose results a study's own chapters present."""
    return {test for tests in STUDY_TESTS.in_order().values() for test in tests}


def ranked_entries(records: Sequence[Record]) -> list[Entry]:
    """Return the entries of the leaderboard.

    Once the main study has run, it stands for the studies that have chapters of their own. Any other study is ranked
    beside it and apart from it, so that neither changes the other's figures.
    """
    records = list(filter(is_ranked, records))
    main = [record for record in records if record.case.study == MAIN_STUDY]
    if not main:
        return to_entries(records)
    not_theirs = studies_with_chapters() | {MAIN_STUDY}
    theirs = [record for record in records if record.case.study not in not_theirs]
    if not theirs:
        return to_entries(main)
    return [
        replace(entry, setting=f"{entry.setting}, in {names}")
        for group in (main, theirs)
        for names in [_study_names(group)]
        for entry in to_entries(group)
    ]


def build_rankings(entries: Sequence[Entry], stored: ResultReader) -> Iterator[Ranking]:
    events: list[tuple[str, Entry]] = []
    for own in group_by_axes(entries, "setting", "shots").values():
        # A model that only answers is judged by accuracy, and meets the others on that.
        also = {"accuracy"} & {entry.record.main_metric for entry in own}
        for entry in own:
            events += [(metric, entry) for metric in {entry.record.main_metric, *(also & entry.values.keys())}]

    def event_of(pair: tuple[str, Entry]) -> tuple[object, ...]:
        metric, entry = pair
        # An RMSE is in the units of its table.
        return metric, entry.case.dataset if metric == "rmse" else "", entry.setting, entry.case.shots

    for (metric, table, setting, shots), pairs in group_by_key(events, event_of).items():
        title = display_name(METRIC_TITLES.get(metric, metric))
        rivals = group_by_axis((entry for _, entry in pairs), "model")
        yield Ranking(
            metric=f"{title} on {display_name(table)}" if table else title,
            metric_name=metric,
            sign=metric_traits(metric, pairs[0][1].record.task).sign,
            setting=setting,
            shots=shots,
            entries=rivals,
            contest=compare_on_shared_cases(rivals, metric, stored),
        )


def describe_rankings(some: Sequence[Ranking], among: Sequence[Ranking]) -> str:
    """As in `at 4 and 8 shots`, with the metric and the setting where those vary."""
    several_metrics = len({ranking.metric for ranking in among}) > 1
    several_settings = len({ranking.setting for ranking in among}) > 1
    shots: dict[str, list[str]] = defaultdict(list)
    for ranking in some:
        scope = f" by {ranking.metric}" if several_metrics else ""
        scope += f" ({ranking.setting})" if several_settings else ""
        shots[scope].append(str(ranking.shots))
    return join_words((f"{_shots_in_words(steps)}{scope}" for scope, steps in shots.items()), most=2)


def _shots_in_words(steps: Sequence[str]) -> str:
    """Describe the shots. `all` is spelt out, since `at all shots` would read as "at every number of shots"."""
    numbers = [step for step in steps if step != "all"]
    parts = [f"at {join_words(numbers, most=8)} shots"] if numbers else []
    return " and ".join([*parts, "with all training rows"] if "all" in steps else parts)


def leaderboard_section(rankings: Sequence[Ranking]) -> Section:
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
    about = join_sentences(
        f"For {rankings[0].metric}, {describe_direction(rankings[0].sign)}." if one_metric else "",
        f"{source}, with {rankings[0].setting}." if one_setting else f"{source}.",
        ABOUT,
        f"Bold marks a lead over all rivals beyond noise ({describe_test(means, family)}).",
        f"Using only shared cases leaves out {pluralize(left_out, 'result')}." if left_out else "",
        vote_note(entries),
    )
    figure = _figure([ranking for ranking in rankings if ranking.contest.ranked], one_metric, one_setting)
    conclusion = _conclusion(rankings, clear)
    return Section("leaderboard", "Leaderboard", about, lines, figure, conclusion=conclusion, shareable=True)


def _with_a_clear_leader(rankings: Sequence[Ranking]) -> set[Ranking]:
    """Apply Holm's correction within each metric, as its own table does, so that both agree."""
    clear = set()
    for own in group_by_key(rankings, lambda ranking: (ranking.metric_name,)).values():
        clear |= significant_leaders({ranking: ranking.contest for ranking in own})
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
            return f"Only {display_name(scored.pop())} has scores, so there is nothing to rank."
        has_rivals = any(len(ranking.contest.ranked) > 1 for ranking in rankings)
        return "No model leads: " + ("the best are tied." if has_rivals else "no two have scores on the same cases.")
    told = [_overall_answer(rankings, clear)]
    for model, own in sorted(leads.items(), key=lambda pair: -len(pair[1]))[:MAX_LEADERS]:
        name = name_with_marks(model, (ranking.contest.ranked[model] for ranking in own))
        sure = [ranking for ranking in own if ranking in clear]
        claim = f"{name} leads {describe_rankings(own, rankings)}"
        where_sure = describe_rankings(sure, rankings)
        if len({(ranking.metric, ranking.setting) for ranking in rankings}) > MAX_SCOPES_IN_WORDS:
            claim = f"{name} leads in {len(own):,} of {len(rankings):,} rankings"
            where_sure = f"in {len(sure):,}"
        if len(sure) == len(own):
            told.append(f"{claim}, beyond noise.")
        elif sure:
            told.append(f"{claim}; beyond noise only {where_sure}.")
        else:
            told.append(f"{claim}, but not beyond noise.")
    return join_sentences(*told, "The table has the other leaders." if len(leads) > MAX_LEADERS else "")


def _overall_answer(rankings: Sequence[Ranking], clear: set[Ranking]) -> str:
    """Name a model as the best only if it has met every other one, and leads beyond noise wherever models meet."""
    contested = [ranking for ranking in rankings if len(ranking.contest.ranked) > 1]
    leaders = {ranking.contest.leader for ranking in clear}
    everyone = {model for ranking in rankings for model in ranking.entries}
    met = {model for ranking in clear for model in ranking.contest.ranked}
    if len(leaders) == 1 and len(clear) == len(contested) and met == everyone:
        (best,) = leaders
        return f"{name_with_marks(best, (ranking.contest.ranked[best] for ranking in contested))} is best overall."
    return "No model is shown to be best overall."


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
        "95% interval over test rows": format_interval(*mean.interval) if mean else MISSING,
        "std over seeds": format_score(mean.spread) if mean and mean.spread > MIN_SPREAD else MISSING,
        "gap to the first": _gap(model, found, has_clear_leader) if has_rank else "",
        "tables": str(mean.tables) if mean else MISSING,
        "cases": Cell(str(len(mean.entries)), records) if mean else MISSING,
        "note": join_sentences(
            _note(ranking.entries[model], mean), choice_note(found) if model == found.leader else ""
        ),
    }


def _gap(model: str, found: ModelComparison, has_clear_leader: bool) -> str:
    first, best = next(iter(found.ranked.items()))
    if model == first:
        if found.leader is None:
            return "tied"
        return "leads beyond noise" if has_clear_leader else "leads within noise"
    gap = found.ranked[model].against(best)
    form = score_format("+z")
    ends = format_interval(*gap.interval, form)
    return f"{format_score(gap.size, form)} {ends}".removesuffix(" n/a")


def _note(entries: Sequence[Entry], mean: Mean | None) -> str:
    """Explain why a model has no rank, or why its score here differs from that over all its cases."""
    if mean is None:
        return "It lacks some of the tables, seeds or serializers that the others are ranked on."
    if mean.invalid:
        count = sum(entry.record.soundness == INVALID for entry in mean.entries)
        return f"{pluralize(count, 'case')} gave answers that cannot be used."
    if math.isnan(mean.value):
        return "Some of its cases have no score."
    if len(entries) > len(mean.entries):
        return f"Over all its {len(entries):,} cases, shared or not, it has {Mean(entries, mean.metric).text(False)}."
    return ""


def _names(found: ModelComparison) -> list[str]:
    return [wrap_label(with_score_marks(model, mean.records), 28) for model, mean in found.ranked.items()]


def ranking_height(found: ModelComparison) -> float:
    """Return the height of a ranking's panel in inches."""
    lines = max(name.count("\n") + 1 for name in _names(found))
    return 0.5 + (0.07 + 0.1 * lines) * len(found.ranked)


def draw_ranking(panel: Any, found: ModelComparison) -> None:
    for place, (model, mean) in enumerate(found.ranked.items()):
        style = line_style(model)
        panel.plot(np.array(mean.interval), [place] * 2, color=style["color"])
        panel.plot(mean.value, place, label=model, **style | {"linestyle": "", "markersize": 4})
    panel.set_yticks(range(len(found.ranked)), _names(found), linespacing=0.85)
    panel.set_ylim(len(found.ranked) - 0.4, -0.6)
    panel.tick_params(labelbottom=True)
    panel.grid(axis="x", color="0.92")


def _figure(rankings: Sequence[Ranking], one_metric: bool, one_setting: bool) -> OptionalFigure:
    drawn = rankings[:MAX_PANELS]
    if not drawn:
        return None
    height = max(ranking_height(ranking.contest) for ranking in drawn)
    figure, panels = panel_grid(len(drawn), height, in_a_column=1, sharex=one_metric)
    for panel, ranking in zip(panels, drawn, strict=True):
        draw_ranking(panel, ranking.contest)
        tables = max(mean.tables for mean in ranking.contest.ranked.values())
        titles = [f"{ranking.shots} shots, {pluralize(tables, 'table')}"]
        titles += [] if one_setting else [wrap_label(ranking.setting, 32)]
        panel.set_title("\n".join(titles))
        if not one_metric:
            panel.set_xlabel(wrap_label(ranking.metric_explained, 32))
    caption = f"{drawn[0].metric_explained if one_metric else 'score'}, with its 95% interval"
    figure.supxlabel(caption + omitted_panels_note(len(rankings), MAX_PANELS))
    return figure
