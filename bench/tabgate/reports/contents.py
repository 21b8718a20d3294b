"""What a report holds, whatever its format: first the answers, then a chapter for each study that has results."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tabgate.core.settings import Thresholds
from tabgate.data.catalog import DATASETS
from tabgate.gate.pooled import Pooled, Pools, takes_part
from tabgate.reports import beyond_auc, few_shot, shift_sections
from tabgate.reports.complexity import complexity_figure
from tabgate.reports.diagnostics import diagnostic_sections
from tabgate.reports.diagnostics.memory import MEMORISED, Verdicts, memory_warnings, table_verdicts, verdict_of
from tabgate.reports.entries import entries_of
from tabgate.reports.families import family_table, plain_entries
from tabgate.reports.leaderboard import leaderboard, main_entries
from tabgate.reports.notes import caveat_lines, gap_lines, gate_lines
from tabgate.reports.pivots import pivot
from tabgate.reports.section import Line, Section
from tabgate.reports.subgroups import subgroup_section
from tabgate.reports.worth import worth_section, worths
from tabgate.run.case import MAIN_STUDY
from tabgate.run.result import main_metric_of
from tabgate.store.reader import Stored
from tabgate.store.results import Store, Summary

DETAILS = (
    "weights",
    "engine",
    "dtype",
    "device",
    "scores",
    "provider",
    "transformers",
    "torch",
    "vllm",
    "scikit-learn",
)
# The axis that each of LLMTabBench's smaller studies varies.
VARIED = {
    "class_ratio": "ratio",
    "example_order": "order",
    "task_text": "task_text",
    "stated_rule": "task_text",
    "transforms": "shift",
    "units": "shift",
}


@dataclass(frozen=True)
class Contents:
    """`notes` are lists of sentences, by their title."""

    stored: Stored
    answers: list[Section]
    pooled: list[Pooled]
    notes: dict[str, list[str]]
    chapters: dict[str, list[Section]]
    sources: list[Section]
    memory: Verdicts

    @property
    def sections(self) -> list[Section]:
        return [*self.answers, *(section for own in self.chapters.values() for section in own)]


def pooled_over(store: Store, summaries: Iterable[Summary], limits: Thresholds) -> list[Pooled]:
    return Pools(store.entries(filter(takes_part, summaries))).judge(limits)


def contents_of(stored: Stored, limits: Thresholds, flipped: bool) -> Contents:
    summaries = stored.summaries
    main, plain, memory = main_entries(summaries), plain_entries(summaries), table_verdicts(summaries)
    for entry in (*main, *plain):
        entry["memorised"] = verdict_of(memory, entry["summary"]) == MEMORISED
    few = [entry for entry in main if entry["study"] == MAIN_STUDY]
    chapters = {
        "Few shots": list(few_shot.sections(few, stored, flipped)),
        "Beyond AUC": [*beyond_auc.sections(main, stored), subgroup_section(main, stored)],
        "Families of tables": [
            few_shot.pivot_section("families", "Families", family_table(plain, stored), flipped),
            Section(
                "complexity", "ROC-AUC against complexity", "On the MLP-synthetic tables.", [], complexity_figure(plain)
            ),
        ],
        "Prompts and transforms": list(_smaller_studies(stored)),
        "Feature shift": shift_sections.sections(summaries),
        **diagnostic_sections(stored),
    }
    notes = {
        "Warnings": [*memory_warnings(memory), *gate_lines(summaries), *caveat_lines(summaries)],
        "No result in their latest run": gap_lines(stored.store.gaps()),
        "How the tables were read": caveat_lines(summaries, notes=True),
    }
    return Contents(
        stored,
        _filled([leaderboard(main, stored), worth_section(list(worths(main, stored)))]),
        pooled_over(stored.store, summaries, limits),
        {title: lines for title, lines in notes.items() if lines},
        {title: _filled(own) for title, own in chapters.items() if _filled(own)},
        [
            Section("models", "Models", "", _distinct(map(_model, summaries))),
            Section("data", "Data", "", _distinct(map(_data, summaries))),
        ],
        memory,
    )


def _smaller_studies(stored: Stored) -> Iterator[Section]:
    for study, axis in VARIED.items():
        entries = entries_of((each for each in stored.summaries if each["case"]["study"] == study), [axis])
        for metric in sorted({main_metric_of(entry, entry["summary"]["task"]) for entry in entries}):
            table = pivot(entries, ["shots", axis], ["model"], metric, stored)
            name = study + f"_{metric}" * (metric != "roc_auc")
            yield few_shot.pivot_section(name, study.replace("_", " ").capitalize(), table, False)


def _filled(sections: Iterable[Section]) -> list[Section]:
    return [section for section in sections if section.lines or section.figure]


def _distinct(lines: Iterable[Line]) -> Sequence[Line]:
    return [dict(items) for items in sorted({tuple(line.items()) for line in lines})]


def _model(summary: Summary) -> Line:
    details = {name: summary["provenance"].get(name, "") for name in DETAILS}
    return {"model": summary["case"]["model"], "target": summary["case"]["target"], **details}


def _data(summary: Summary) -> Line:
    name, provenance = summary["case"]["dataset"], summary["provenance"]
    credit = DATASETS[name].credit if name in DATASETS else ""
    return {"dataset": name, "fingerprint": provenance["data"], "split": provenance["split"], "credit": credit}
