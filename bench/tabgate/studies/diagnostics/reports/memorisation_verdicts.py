"""The memorisation probe's verdict on each model and table."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabgate import Record, Section, TableVerdict
from tabgate.studies.diagnostics.memorisation import LEAST_MEMORY, estimate_memorisation
from tabgate.studies.diagnostics.reports.result_groups import (
    LEAST_GAIN,
    Reference,
    accuracy,
    failures,
    group_into_blocks,
)
from tabgate.study_api.cases import Z_95
from tabgate.study_api.common import join_words
from tabgate.study_api.reports import (
    Entry,
    Line,
    OptionalFigure,
    add_legend,
    display_name,
    format_interval,
    format_score,
    group_by_axes,
    group_by_key,
    line_style,
    link_cells,
    new_figure,
    records_of,
    wrap_label,
)

MEMORISED, NOTHING, RETAINED, UNKNOWN = VERDICTS = ("memorised", "nothing to learn", "retained", "not known")
# The stored word is the paper's, for a table that it kept. A reader would take it for "remembered".
SHOWN = {RETAINED: "not memorised"}
MAX_BARS = 80
ABOUT = (
    "One class is left out of the examples, so a model that only learns from them cannot predict it. "
    "Recall is the accuracy on a class that had no example. In the control, its rows are mixed with rows of the other "
    "classes: fallback is how often those get the unseen label too. Memory is how much more often the right rows get "
    "it, less the same on a disguised copy of the table, where only their novelty can show. A table is memorised when "
    f"memory is at least {LEAST_MEMORY} and its interval is above 0, and not memorised when the "
    f"interval is under {LEAST_MEMORY}. It has nothing to learn when no baseline beats "
    f"the majority class by {LEAST_GAIN}, and is then left out of the figure."
)


class Probe(NamedTuple):
    """Means over the classes that were held out."""

    recall: float
    fallback: float
    memory: float
    error: float
    verdict: str


def judge(entries: Sequence[Entry]) -> Probe:
    classes = list(group_by_key(entries, lambda entry: (entry.record.findings["memory"]["class"],)).values())
    recalls = [accuracy(own) for own in classes]
    fallback, memory, error = estimate_memorisation(
        [[entry.record.findings["memory"] for entry in own] for own in classes]
    )
    measured = [entry for entry in entries if "reference" in entry.record.findings]
    if memory >= LEAST_MEMORY and memory > Z_95 * error:
        verdict = MEMORISED
    elif measured and not Reference.of(measured).learnable:
        verdict = NOTHING
    else:
        verdict = RETAINED if memory + Z_95 * error < LEAST_MEMORY else UNKNOWN
    known = [recall for recall in recalls if math.isfinite(recall)]
    return Probe(float(np.mean(known)) if known else math.nan, fallback, memory, error, verdict)


def _probes(records: Iterable[Record]) -> Iterator[tuple[str, list[Entry], Probe]]:
    for block in group_into_blocks(each for each in records if "memory" in each.findings):
        for own in group_by_axes(block.entries, "model", "dataset", "shift").values():
            yield block.setting, own, judge(own)


def table_verdicts(records: Iterable[Record]) -> dict[tuple[tuple[str, ...], str], TableVerdict]:
    """By model and table. Any probe that finds memory decides, and otherwise the one with the most examples."""
    found: dict[tuple[tuple[str, ...], str], TableVerdict] = {}
    for _, own, probe in _probes(records):
        case = own[0].case
        key = own[0].record.model_identity, case.dataset
        if probe.verdict == MEMORISED:
            warning = f"{case.model} has memorised {case.dataset}, so its scores on that table do not show learning"
            found[key] = TableVerdict(MEMORISED, warning)
        elif key not in found or found[key].word == UNKNOWN:
            found[key] = TableVerdict(probe.verdict, shown=SHOWN.get(probe.verdict, ""))
    return found


def sections(records: Sequence[Record]) -> list[Section]:
    probes = sorted(_probes(records), key=lambda each: VERDICTS.index(each[2].verdict))
    if not probes:
        return []
    lines = [link_cells(_line(*each), records_of(each[1])) for each in probes]
    found = [(own[0], probe) for _, own, probe in probes]
    figure = recall_figure(found)
    return [
        Section(
            "memorisation",
            "Recall of a class with no example",
            ABOUT,
            lines,
            figure,
            conclusion=_conclusion(found),
            shareable=True,
        )
    ]


def _line(setting: str, entries: Sequence[Entry], probe: Probe) -> Line:
    return {
        "model": entries[0].model,
        "table": entries[0].case.dataset,
        "verdict": SHOWN.get(probe.verdict, probe.verdict),
        "recall": format_score(probe.recall, ".2f"),
        "fallback": format_score(probe.fallback, ".2f"),
        "memory": format_score(probe.memory, ".2f"),
        "95% interval": format_interval(probe.memory - Z_95 * probe.error, probe.memory + Z_95 * probe.error, ".2f"),
        "failed splits": failures(entries),
        "setting": setting + entries[0].case.shift.removeprefix("unseen_class").replace("+", ", "),
    }


def _conclusion(probes: Sequence[tuple[Entry, Probe]]) -> str:
    memorised = group_by_axes((entry for entry, probe in probes if probe.verdict == MEMORISED), "model")
    claims = [f"{display_name(model)} has memorised {_table_names(own)}" for (model,), own in memorised.items()]
    if claims:
        return f"{'; '.join(claims)}. Scores on such a table do not show learning."
    unknown = sum(probe.verdict == UNKNOWN for _, probe in probes)
    if unknown:
        return (
            f"No model was found to have memorised a table, but {unknown:,} of {len(probes):,} probes could not tell."
        )
    return "No model has memorised a table that was probed."


def recall_figure(probes: Sequence[tuple[Entry, Probe]]) -> OptionalFigure:
    """Figure 2 of the paper. Where a model was probed in several ways on a table, the gravest verdict is drawn."""
    bars: dict[tuple[str, str], Probe] = {}
    for entry, probe in probes:
        if probe.verdict != NOTHING and math.isfinite(probe.recall):
            bars.setdefault((entry.case.dataset, entry.model), probe)
    if not bars:
        return None
    models = sorted({model for _, model in bars})
    by_recall = sorted(bars, key=lambda pair: -bars[pair].recall)
    tables = list(dict.fromkeys(table for table, _ in by_recall))
    drawn = tables[: max(MAX_BARS // len(models), 1)]
    figure, ((panel,),) = new_figure(1, 1, len(drawn) * (0.1 * len(models) + 0.08) + 0.3)
    handles = {}
    thickness = 0.8 / len(models)
    for (table, model), probe in bars.items():
        if table in drawn:
            place = drawn.index(table) - 0.4 + thickness * (models.index(model) + 0.5)
            colour = line_style(model)["color"]
            (handles[model],) = panel.barh(place, probe.recall, thickness, color=colour, label=model)
            said = f"{probe.recall:.2f}, {MEMORISED}" if probe.verdict == MEMORISED else f"{probe.recall:.2f}"
            panel.annotate(said, (probe.recall, place), (2, 0), textcoords="offset points", va="center", size="x-small")
    panel.set_yticks(range(len(drawn)), map(wrap_label, drawn))
    panel.set(xlim=(0, 1.4), xticks=[0, 0.25, 0.5, 0.75, 1], ylim=(len(drawn) - 0.5, -0.5))
    panel.spines["bottom"].set_bounds(0, 1)
    more = f"\nonly the first {len(drawn)} of {len(tables):,} tables are drawn" if len(drawn) < len(tables) else ""
    figure.supxlabel(f"accuracy on a class that had no example{more}")
    add_legend(figure, dict(sorted(handles.items())))
    return figure


def _table_names(entries: Sequence[Entry]) -> str:
    return join_words(dict.fromkeys(display_name(entry.case.dataset) for entry in entries))
