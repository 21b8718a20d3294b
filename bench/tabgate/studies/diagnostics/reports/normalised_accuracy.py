"""Accuracy on whole tables, scaled from the majority class to the best of the eight baselines."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tabgate import Report, Section
from tabgate.studies.diagnostics.reports.memorisation_verdicts import NOTHING
from tabgate.studies.diagnostics.reports.result_groups import Block, Reference, accuracy, failures, group_into_blocks
from tabgate.study_api.common import join_words, pluralize
from tabgate.study_api.reports import (
    GUIDE_LINE,
    Entry,
    Line,
    OptionalFigure,
    TableVerdicts,
    display_name,
    format_score,
    group_by_axes,
    line_style,
    link_cells,
    new_figure,
    records_of,
    shared_cases,
    wrap_label,
)
from tabgate.study_api.tables import NO_SHIFT

SCALE = "0 is the majority class, and 1 the best of the eight baselines on the unmodified table."


def sections(report: Report) -> Iterator[Section]:
    plain = (
        each
        for each in report.records
        if "reference" in each.findings
        and (each.case.shift, each.case.probe, each.case.prompts) == (NO_SHIFT, "none", 1)
    )
    for block in group_into_blocks(plain):
        yield _overall(block)
        about = f"With {block.setting}. Accuracy is the mean over the splits that were answered."
        lines = _by_table(block, report.verdicts)
        yield Section(f"whole_tables{block.suffix}", "Accuracy on each table", about, lines, shareable=True)


def _split_of(entry: Entry) -> tuple[object, ...]:
    return entry.case.dataset, entry.case.fold, entry.case.seed


def _overall(block: Block) -> Section:
    models = group_by_axes(block.entries, "model")
    common = shared_cases({model: list(map(_split_of, own)) for model, own in models.items()})
    tables = group_by_axes((entry for entry in block.entries if _split_of(entry) in common), "dataset")
    references = {name: Reference.of(own) for (name,), own in tables.items()}
    kept = {name: reference for name, reference in references.items() if reference.learnable}
    scores = {
        baseline: [each.normalised(each.baselines.get(baseline, np.nan)) for each in kept.values()]
        for baseline in dict.fromkeys(name for each in kept.values() for name in each.baselines)
    }
    baselines = set(scores) - {model for (model,) in models}
    failed = {}
    for (model,), own in models.items():
        on_common_splits = [entry for entry in own if _split_of(entry) in common]
        by_table = group_by_axes(on_common_splits, "dataset")
        complete = len(on_common_splits) == len(common)
        failed[model] = failures(own)
        scores[model] = [
            each.normalised(accuracy(by_table[name,])) if complete else np.nan for name, each in kept.items()
        ]
    bars = {model: _mean_and_error(values) for model, values in scores.items()}
    # A mean over fewer tables is shown, and not ranked among the others.
    bars = dict(sorted(bars.items(), key=lambda bar: (-bar[1][2], -np.nan_to_num(bar[1][0]))))
    lines = [
        {
            "model": model,
            "normalised score": format_score(mean),
            "standard error": format_score(error),
            "tables": f"{count} of {len(kept)}",
            "failed splits": failed.get(model, ""),
        }
        for model, (mean, error, count) in bars.items()
    ]
    lines = [link_cells(line, records_of(models.get((line["model"],), ()))) for line in lines]
    left_out = ", ".join(name for name in references if name not in kept)
    about = f"With {block.setting}, over the splits that the models share. {SCALE} Errors are over tables."
    if left_out:
        about += f" Left out, with nothing to learn: {left_out}."
    figure = _bars(bars, baselines, len(kept)) if kept else None
    conclusion = _conclusion({model: bars[model][0] for model in bars if (model,) in models}, len(kept))
    name = f"normalised{block.suffix}"
    return Section(name, "Normalised score", about, lines, figure, conclusion=conclusion, shareable=True)


def _conclusion(scores: Mapping[str, float], tables: int) -> str:
    if not tables:
        return "None of these tables has anything to learn, so there is no normalised score."
    told = [
        f"{display_name(model)} has {format_score(score, '.2f') if np.isfinite(score) else 'no score'}"
        for model, score in scores.items()
    ]
    return f"Where always guessing the commonest class is 0 and the best baseline 1, {join_words(told, most=4)}."


def _mean_and_error(values: Sequence[float]) -> tuple[float, float, int]:
    known = np.array([value for value in values if np.isfinite(value)])
    error = known.std(ddof=1) / np.sqrt(len(known)) if len(known) > 1 else np.nan
    return known.mean() if len(known) else np.nan, error, len(known)


def _bars(bars: Mapping[str, tuple[float, float, int]], baselines: set[str], tables: int) -> OptionalFigure:
    figure, ((panel,),) = new_figure(1, 1, 0.17 * len(bars) + 0.3)
    means, errors, counts = np.array(list(bars.values())).T
    colours = ["0.72" if model in baselines else line_style(model)["color"] for model in bars]
    panel.barh(range(len(bars)), np.nan_to_num(means), xerr=np.nan_to_num(errors), color=colours, ecolor="0.25")
    for place in np.flatnonzero(counts < tables):
        note = f" answered on {counts[place]:.0f} of {tables} tables" if counts[place] else " no score"
        panel.annotate(note, (0, place), va="center", fontsize="x-small")
    panel.set_yticks(range(len(bars)), map(wrap_label, bars))
    panel.invert_yaxis()
    for level in (0, 1):
        panel.axvline(level, **GUIDE_LINE)
    figure.supxlabel(f"normalised score ± standard error, {pluralize(tables, 'table')}")
    return figure


def _by_table(block: Block, verdicts: TableVerdicts) -> list[Line]:
    lines = []
    for (dataset, model), own in group_by_axes(block.entries, "dataset", "model").items():
        reference = Reference.of(own)
        value = accuracy(own)
        best = max(reference.baselines, key=reference.baselines.__getitem__, default="none")
        usage = [entry.record.usage for entry in own if "requests" in entry.record.usage]
        unreadable, requests = (sum(each[name] for each in usage) for name in ("unreadable", "requests"))
        line = {
            "table": dataset,
            "model": model,
            "splits": str(len(own)),
            "accuracy": format_score(value),
            "majority": format_score(reference.majority),
            "best baseline": f"{format_score(reference.best)} ({best})",
            "normalised": format_score(reference.normalised(value), ".2f"),
            "failed splits": failures(own),
            "unreadable replies": f"{unreadable} of {requests}" if usage else "",
            "verdict": verdicts.shown(own[0].record) or ("" if reference.learnable else NOTHING),
        }
        lines.append(link_cells(line, records_of(own)))
    return lines
