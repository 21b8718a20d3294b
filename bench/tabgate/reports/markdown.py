"""report.md, and each table as a file of its own."""

import itertools

from tabgate.reports.contents import Contents
from tabgate.reports.entries import reading_order
from tabgate.reports.markup import bullet_section, escaped, table
from tabgate.reports.notes import verdict_line
from tabgate.reports.scores import score_table
from tabgate.reports.section import Section

LEGEND = (
    "A cell reads *mean ± standard deviation over seeds [95% interval]*. The deviation shows how much the choice of "
    "examples matters. The interval is that of the mean, for the sampling of test rows. ROC-AUC is never "
    "flipped: under 0.5, a model ranks the rows the wrong way round. *Mass* is the probability that a language model "
    "gives to the labels, as against any other reply."
)


def markdown_table(section: Section) -> str:
    return f"{table(section.lines)}\n\n{escaped(section.about)}\n"


def markdown_report(contents: Contents) -> str:
    records = contents.stored.records
    parts = ["# tabgate report", verdict_line(records)]
    parts += [part for section in contents.answers for part in _section(section, 2)]
    parts += bullet_section("Pooled over each model's stored cases", [found.line for found in contents.pooled])
    for title, lines in contents.notes.items():
        parts += bullet_section(title, lines)
    for title, sections in contents.chapters.items():
        parts += [f"## {escaped(title)}", *(part for section in sections for part in _section(section, 3))]
    parts += ["## Scores", LEGEND]
    ordered = sorted(records, key=reading_order)
    for (study, dataset), own in itertools.groupby(ordered, lambda each: (each.case.study, each.case.dataset)):
        scores = score_table(list(own), contents.stored, contents.verdicts, all_intervals=True).lines
        parts += [f"### {escaped(study)}: {escaped(dataset)}", table(scores, without=("study", "dataset"))]
    parts += [part for section in contents.sources for part in _section(section, 2)]
    return "\n\n".join(parts) + "\n"


def _section(section: Section, level: int) -> list[str]:
    figure = f"![{section.name.replace('_', ' ')}](figures/{section.name}.png)" if section.figure else ""
    parts = [
        f"{'#' * level} {escaped(section.title)}",
        escaped(section.about),
        figure,
        section.lines and table(section.lines),
    ]
    return [str(part) for part in parts if part]
