"""The chapters of the diagnostics."""

from tabgate import Report, Section
from tabgate.studies.diagnostics.reports import agreement, explanations, hypotheses, memory, normalised


def chapters(report: Report) -> dict[str, list[Section]]:
    stored = report.stored
    return {
        "Memorisation": memory.sections(report.records),
        "Whole tables": list(normalised.sections(report)),
        "Five hypotheses": hypotheses.sections(stored),
        "Behaviour": [*agreement.sections(stored), *explanations.sections(stored)],
    }
