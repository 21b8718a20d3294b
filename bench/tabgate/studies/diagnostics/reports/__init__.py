"""The chapters of the diagnostics."""

from tabgate import Report, Section
from tabgate.studies.diagnostics.reports import (
    classifier_agreement,
    hypotheses,
    memorisation_verdicts,
    normalised_accuracy,
    stated_rules,
)


def chapters(report: Report) -> dict[str, list[Section]]:
    stored = report.stored
    return {
        "Memorisation": memorisation_verdicts.sections(report.records),
        "Whole tables": list(normalised_accuracy.sections(report)),
        "Five hypotheses": hypotheses.sections(stored),
        "Behaviour": [*classifier_agreement.sections(stored), *stated_rules.sections(stored)],
    }
