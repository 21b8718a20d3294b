"""report.md."""

import itertools
from collections.abc import Sequence

from tabgate.data.catalog import DATASETS
from tabgate.gate.pooled import Pooled
from tabgate.reports.frames import reading_order
from tabgate.reports.markup import bullet_section, escaped, table
from tabgate.reports.notes import caveat_lines, gap_lines, gate_lines, verdict_line
from tabgate.reports.scores import Line, score_lines
from tabgate.reports.sections import Section
from tabgate.store import Summary

LEGEND = (
    "A cell reads *mean ± standard deviation over seeds [95% interval]*. The deviation shows how much the choice of "
    "examples matters. The interval is for the sampling of test rows, averaged over the seeds. ROC-AUC is never "
    "flipped: under 0.5, a model ranks the rows the wrong way round. *Mass* is the probability that a language model "
    "gives to the labels, as against any other reply."
)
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


def figure_path(section: Section) -> str:
    return f"figures/{section.name}.png"


def markdown_report(
    summaries: Sequence[Summary], gaps: Sequence[Summary], pooled: Sequence[Pooled], sections: Sequence[Section]
) -> str:
    parts = ["# tabgate report", verdict_line(summaries)]
    for section in sections:
        figure = f"![{section.title}]({figure_path(section)})" if section.figure else ""
        parts += filter(
            None, [f"## {section.title}", section.about, table(section.lines) if section.lines else "", figure]
        )
    parts += bullet_section("Pooled over each model's stored cases", [found.line for found in pooled])
    parts += bullet_section("Warnings", [*gate_lines(summaries), *caveat_lines(summaries)])
    parts += bullet_section("No result in their latest run", gap_lines(gaps))
    parts += bullet_section("How the tables were read", caveat_lines(summaries, notes=True))
    parts += ["## Scores", LEGEND]
    ordered = sorted(summaries, key=reading_order)
    for study, in_study in itertools.groupby(ordered, key=lambda summary: summary["case"]["study"]):
        parts.append(f"## {escaped(study)}")
        for dataset, cases in itertools.groupby(in_study, key=lambda summary: summary["case"]["dataset"]):
            lines = score_lines(list(cases), all_intervals=True)
            parts += [f"### {escaped(dataset)}", table(lines, without=("study", "dataset"))]
    parts += ["## Models", table(_models(ordered)), "## Data", table(_data(ordered))]
    return "\n\n".join(parts) + "\n"


def _models(summaries: Sequence[Summary]) -> list[Line]:
    return [
        {"model": summary["case"]["model"], "target": summary["case"]["target"]}
        | {name: summary["provenance"].get(name, "") for name in DETAILS}
        for summary in summaries
    ]


def _data(summaries: Sequence[Summary]) -> list[Line]:
    lines = []
    for summary in summaries:
        name, provenance = summary["case"]["dataset"], summary["provenance"]
        credit = DATASETS[name].credit if name in DATASETS else ""
        lines.append(
            {"dataset": name, "fingerprint": provenance["data"], "split": provenance["split"], "credit": credit}
        )
    return lines
