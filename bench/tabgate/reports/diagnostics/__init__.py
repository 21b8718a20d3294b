"""The sections of the studies from "Why Large Language Models Fail at Tabular Prediction"."""

from tabgate.reports.diagnostics import agreement, explanations, hypotheses, memory, normalised
from tabgate.reports.section import Section
from tabgate.store.reader import Stored


def diagnostic_sections(stored: Stored) -> dict[str, list[Section]]:
    """By chapter."""
    return {
        "Whole tables": [*normalised.sections(stored.summaries), *memory.sections(stored.summaries)],
        "Five hypotheses": hypotheses.sections(stored),
        "Behaviour": [*agreement.sections(stored), *explanations.sections(stored)],
    }
