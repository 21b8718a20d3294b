"""LLMTabBench's chapters: its headline table over families of tables, and its smaller studies."""

from collections.abc import Iterator, Sequence

import numpy as np
from tabulate import tabulate

from tabgate import Record, Report, Section
from tabgate.reports.entries import Entry, by, entries_of, grouped, grouped_by, is_plain, with_families
from tabgate.reports.figures import Drawing, add_legend, panel_grid, style_of
from tabgate.reports.means import Mean, contest
from tabgate.reports.pivots import Pivot, pivot, pivot_section
from tabgate.shifts.registry import NONE
from tabgate.store.results import Stored
from tabgate.studies.llmtabbench.networks import LEVELS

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
    families = pivot_section("families", "Families", family_table(plain, report.stored), report.flipped)
    complexity = Section(
        "complexity", "ROC-AUC against complexity", "On the MLP-synthetic tables.", figure=complexity_figure(plain)
    )
    return {"Families of tables": [families, complexity], "Prompts and transforms": list(_smaller_studies(report))}


def families_for_the_terminal(records: Sequence[Record]) -> str:
    entries = plain_entries(records)
    if len({entry.family for entry in entries}) < 2:
        return ""
    table = family_table(entries)
    return f"{tabulate(table.lines(), headers='keys', disable_numparse=True)}\n{table.legend}"


def plain_entries(records: Sequence[Record]) -> list[Entry]:
    """The results that were asked in the usual way, with nothing shifted."""
    return with_families(entries_of(each for each in records if is_plain(each.case) and each.case.shift == NONE))


def family_table(entries: Sequence[Entry], stored: Stored | None = None) -> Pivot:
    """The mean ROC-AUC of each model over each family of tables."""
    return pivot(entries, ["model", "shots"], ["family"], "roc_auc", stored)


def complexity_figure(entries: Sequence[Entry]) -> Drawing:
    """ROC-AUC against the depth of the network that labelled a table, with a panel for each number of shots."""
    leveled = [entry for entry in entries if entry.record.background.level and "roc_auc" in entry.values]
    if not leveled:
        return None
    groups = grouped(leveled, "setting", "shots")
    models = sorted({entry.model for entry in leveled})
    figure, panels = panel_grid(len(groups), across=3, sharey=True)
    handles = {}
    for panel, ((setting, shots), own) in zip(panels, groups.items(), strict=True):
        levels = grouped_by(own, lambda entry: (entry.record.background.level,))
        contests = {level: contest(by(each, "model"), "roc_auc", None) for (level,), each in levels.items()}
        for turn, model in enumerate(models):
            of_the_model = {level: found.means.get(model) for level, found in contests.items()}
            means = {level: mean for level, mean in of_the_model.items() if mean}
            if means:
                areas = [mean.value for mean in means.values()]
                spreads = [_spread_over_copies(mean) for mean in means.values()]
                handles[model] = panel.errorbar(list(means), areas, spreads, capsize=2, **style_of(turn))
        panel.axhline(0.5, color="0.6", linestyle=":", linewidth=1)
        ticks = {level: "{}\n{}/{}".format(level, *LEVELS[level - 1]) for level in contests}
        panel.set_xticks(list(ticks), ticks.values(), fontsize=8)
        panel.set_title(f"{shots} shots, {setting}")
    figure.supxlabel("level, with its hidden layers / features", fontsize=10)
    figure.supylabel("ROC-AUC (mean ± std over copies)", fontsize=10)
    add_legend(figure, handles)
    return figure


def _spread_over_copies(mean: Mean) -> float:
    areas = [Mean(own, "roc_auc").value for own in by(mean.entries, "dataset").values()]
    return float(np.std(areas, ddof=1)) if len(areas) > 1 else 0


def _smaller_studies(report: Report) -> Iterator[Section]:
    for study, axis in VARIED.items():
        records = [record for record in report.records if record.case.study == study]
        title = study.replace("_", " ").capitalize()
        for metric in sorted({record.main_metric for record in records}):
            name = study if metric == "roc_auc" else f"{study}_{metric}"
            yield report.table(name, title, records, rows=["shots", axis], metric=metric)
