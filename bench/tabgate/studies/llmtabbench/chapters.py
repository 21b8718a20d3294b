"""LLMTabBench's chapters: its headline table over families of tables, and its smaller studies.

The reports give the mean ROC-AUC of each model and number of shots over each family, with the number of tables behind
each cell. The terminal shows it when a run spans several families.

- Real: All that are in no other family.
- New: Those whose `published` date is after the model's `cutoff`. For a baseline, after that of every language model in
  the report.
- MLP-synthetic: `mlp1_1` to `mlp7_5`.
- LLM-synthetic: Those with a recipe.

Only cases with no shift and the default ratio, order, task text, split and protocol count, under the rules of every
mean.

No table of the catalog is new to a current model, so declare your own with `published`. A model's cut-off is an option
of its spec, as in `hf:./checkpoint,cutoff=2026-03`. The aliases carry the month of their release, but `gpt-4o-mini` its
stated cut-off, October 2023. A model with no cut-off has no New tables.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from tabulate import tabulate

from tabgate import Record, Report, Section
from tabgate.studies.llmtabbench.mlp_datasets import LEVELS
from tabgate.study_api.cases import ResultReader
from tabgate.study_api.reports import (
    GUIDE_LINE,
    Entry,
    Mean,
    OptionalFigure,
    Pivot,
    add_legend,
    build_pivot,
    compare_on_shared_cases,
    group_by_axes,
    group_by_axis,
    group_by_key,
    has_default_settings,
    line_style,
    panel_grid,
    pivot_section,
    to_entries,
    with_configured_reference,
    with_families,
    with_marks_in_names,
    wrap_label,
)
from tabgate.study_api.tables import NO_SHIFT

HEADLINE_SHOTS = 16
EVERY_STUDY = "It covers the unshifted cases of every study, so a score can differ from that on the leaderboard."
HEADLINE = f"Language models have no examples, and the others {HEADLINE_SHOTS}. {EVERY_STUDY}"
COMPLEXITY = (
    "On the MLP-synthetic tables: mean ± standard deviation over a level's copies. Levels 1 to 7 have "
    f"{', '.join(str(depth) for depth, *_ in LEVELS)} hidden layers."
)
# The axis that each of the smaller studies varies.
VARIED = {
    "class_ratio": "ratio",
    "example_order": "order",
    "task_text": "task_text",
    "stated_rule": "task_text",
    "transforms": "shift",
    "units": "shift",
}


def chapters(report: Report) -> dict[str, list[Section]]:
    plain = report.verdicts.marked(plain_entries(report.records))
    headline = with_configured_reference(headline_table(plain, report.stored))
    families = with_configured_reference(family_table(plain, report.stored))
    sections = [
        pivot_section("llmtabbench_headline", "LLMTabBench's headline table", headline, report.flipped, more=HEADLINE),
        pivot_section("families", "Families, by model and shots", families, report.flipped, more=EVERY_STUDY),
        Section(
            "complexity", "ROC-AUC against complexity", COMPLEXITY, figure=complexity_figure(plain), shareable=True
        ),
    ]
    return {"Families of tables": sections, "Prompts and transforms": list(_smaller_studies(report))}


def headline_table(entries: Sequence[Entry], stored: ResultReader) -> Pivot:
    """The families against the models: language models with no examples, beside the others with a few."""
    writers = [entry for entry in entries if entry.reads_text and entry.case.shots == 0]
    others = [entry for entry in entries if not entry.reads_text and entry.case.shots == HEADLINE_SHOTS]
    if not writers:
        others = []
    # With its shots ignored, each meets its rivals on the same tables and seeds.
    named = [replace(entry, model=f"{entry.model}, {entry.case.shots} shots") for entry in (*writers, *others)]
    return build_pivot([replace(entry, ignored={"shots"}) for entry in named], ["family"], ["model"], "roc_auc", stored)


def families_for_the_terminal(records: Sequence[Record]) -> str:
    entries = plain_entries(records)
    if len({entry.family for entry in entries}) < 2:
        return ""
    table = family_table(entries)
    return f"{tabulate(table.lines(), headers='keys', disable_numparse=True)}\n{table.legend}"


def plain_entries(records: Sequence[Record]) -> list[Entry]:
    """The results that were asked in the usual way, with nothing shifted."""
    return with_families(
        to_entries(each for each in records if has_default_settings(each.case) and each.case.shift == NO_SHIFT)
    )


def family_table(entries: Sequence[Entry], stored: ResultReader | None = None) -> Pivot:
    """The mean ROC-AUC of each model over each family of tables."""
    return build_pivot(entries, ["model", "shots"], ["family"], "roc_auc", stored)


def complexity_figure(entries: Sequence[Entry]) -> OptionalFigure:
    """ROC-AUC against the depth of the network that labelled a table, with a panel for each number of shots."""
    leveled = [entry for entry in entries if entry.record.background.level and "roc_auc" in entry.values]
    if not leveled:
        return None
    leveled = with_marks_in_names(leveled)
    groups = group_by_axes(leveled, "setting", "shots")
    models = sorted({entry.model for entry in leveled})
    figure, panels = panel_grid(len(groups), sharey=True)
    handles = {}
    for panel, ((setting, shots), own) in zip(panels, groups.items(), strict=True):
        levels = group_by_key(own, lambda entry: (entry.record.background.level,))
        contests = {
            level: compare_on_shared_cases(group_by_axis(each, "model"), "roc_auc", None)
            for (level,), each in levels.items()
        }
        for model in models:
            of_the_model = {level: found.means.get(model) for level, found in contests.items()}
            means = {level: mean for level, mean in of_the_model.items() if mean}
            if means:
                areas = [mean.value for mean in means.values()]
                spreads = [_spread_over_copies(mean) for mean in means.values()]
                handles[model] = panel.errorbar(list(means), areas, spreads, elinewidth=0.6, **line_style(model))
        panel.axhline(0.5, **GUIDE_LINE)
        panel.set_xticks(list(contests))
        panel.set_title(wrap_label(f"{shots} shots, {setting}"))
    figure.supxlabel("level of complexity")
    figure.supylabel("ROC-AUC")
    add_legend(figure, handles)
    return figure


def _spread_over_copies(mean: Mean) -> float:
    areas = [Mean(own, "roc_auc").value for own in group_by_axis(mean.entries, "dataset").values()]
    return float(np.std(areas, ddof=1)) if len(areas) > 1 else 0


def _smaller_studies(report: Report) -> Iterator[Section]:
    for study, axis in VARIED.items():
        records = [record for record in report.records if record.case.study == study]
        title = study.replace("_", " ").capitalize()
        for metric in sorted({record.main_metric for record in records}):
            name = study if metric == "roc_auc" else f"{study}_{metric}"
            yield report.table(name, title, records, rows=["shots", axis], metric=metric)
