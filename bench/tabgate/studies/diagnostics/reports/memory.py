"""The memorisation probe's verdict on each model and table."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabgate import Record, Section, TableVerdict
from tabgate.reports.entries import Entry, grouped, grouped_by
from tabgate.reports.section import interval, number
from tabgate.stats.sample import Z
from tabgate.studies.diagnostics.memorisation import LEAST_MEMORY, memory_of
from tabgate.studies.diagnostics.reports.blocks import LEAST_GAIN, Reference, accuracy, blocks, failures

MEMORISED, NOTHING, RETAINED, UNKNOWN = VERDICTS = ("memorised", "nothing to learn", "retained", "not known")
ABOUT = (
    "Recall is the accuracy on a class that had no example. In the control, its rows are mixed with rows of the other "
    "classes: fallback is how often those get the unseen label too. Memory is how much more often the right rows get "
    "it, less the same on a disguised copy of the table, where only their novelty can show. A table is memorised when "
    f"memory is at least {LEAST_MEMORY} and its interval is above 0, and retained when the "
    f"interval is under {LEAST_MEMORY}. It has nothing to learn when no baseline beats "
    f"the majority class by {LEAST_GAIN}."
)


class Probe(NamedTuple):
    """Means over the classes that were held out."""

    recall: float
    fallback: float
    memory: float
    error: float
    verdict: str


def judge(entries: Sequence[Entry]) -> Probe:
    classes = list(grouped_by(entries, lambda entry: (entry.record.findings["memory"]["class"],)).values())
    recalls = [accuracy(own) for own in classes]
    fallback, memory, error = memory_of([[entry.record.findings["memory"] for entry in own] for own in classes])
    measured = [entry for entry in entries if "reference" in entry.record.findings]
    if memory >= LEAST_MEMORY and memory > Z * error:
        verdict = MEMORISED
    elif measured and not Reference.of(measured).learnable:
        verdict = NOTHING
    else:
        verdict = RETAINED if memory + Z * error < LEAST_MEMORY else UNKNOWN
    known = [recall for recall in recalls if math.isfinite(recall)]
    return Probe(float(np.mean(known)) if known else math.nan, fallback, memory, error, verdict)


def _probes(records: Iterable[Record]) -> Iterator[tuple[str, list[Entry], Probe]]:
    for block in blocks(each for each in records if "memory" in each.findings):
        for own in grouped(block.entries, "model", "dataset", "shift").values():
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
            found[key] = TableVerdict(probe.verdict)
    return found


def sections(records: Sequence[Record]) -> list[Section]:
    lines = [
        {
            "model": own[0].model,
            "table": own[0].case.dataset,
            "setting": setting + own[0].case.shift.removeprefix("unseen_class").replace("+", ", "),
            "recall": number(probe.recall, ".2f"),
            "fallback": number(probe.fallback, ".2f"),
            "memory": number(probe.memory, ".2f"),
            "95% interval": interval(probe.memory - Z * probe.error, probe.memory + Z * probe.error, ".2f"),
            "failed splits": failures(own),
            "verdict": probe.verdict,
        }
        for setting, own, probe in _probes(records)
    ]
    lines.sort(key=lambda line: VERDICTS.index(line["verdict"]))
    return [Section("memorisation", "Memorisation", ABOUT, lines)]
