"""The memorisation probe's verdict on each model and table."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabgate.findings.memory import LEAST_MEMORY, memory_of
from tabgate.reports.diagnostics.blocks import LEAST_GAIN, Reference, accuracy, blocks, failures
from tabgate.reports.entries import Entry, grouped, model_of
from tabgate.reports.section import Section, interval, number
from tabgate.stats.intervals import Z
from tabgate.store.results import Summary

MEMORISED, NOTHING, RETAINED, UNKNOWN = VERDICTS = ("memorised", "nothing to learn", "retained", "not known")
ABOUT = (
    "Recall is the accuracy on a class that had no example. In the control, its rows are mixed with rows of the other "
    "classes: fallback is how often those get the unseen label too. Memory is how much more often the right rows get "
    "it, less the same on a disguised copy of the table, where only their novelty can show. A table is memorised when "
    f"memory is at least {LEAST_MEMORY} and its interval is above 0, and retained when the "
    f"interval is under {LEAST_MEMORY}. It has nothing to learn when no baseline beats "
    f"the majority class by {LEAST_GAIN}."
)

Verdicts = dict[tuple[tuple[str, ...], str], str]


class Probe(NamedTuple):
    """Means over the classes that were held out."""

    recall: float
    fallback: float
    memory: float
    error: float
    verdict: str


def judge(entries: Sequence[Entry]) -> Probe:
    held_out = [entry | {"class": entry["summary"]["findings"]["memory"]["class"]} for entry in entries]
    classes = list(grouped(held_out, "class").values())
    recalls = [accuracy(own) for own in classes]
    fallback, memory, error = memory_of([[entry["summary"]["findings"]["memory"] for entry in own] for own in classes])
    measured = [entry for entry in entries if "reference" in entry["summary"]["findings"]]
    if memory >= LEAST_MEMORY and memory > Z * error:
        verdict = MEMORISED
    elif measured and not Reference.of(measured).learnable:
        verdict = NOTHING
    else:
        verdict = RETAINED if memory + Z * error < LEAST_MEMORY else UNKNOWN
    known = [recall for recall in recalls if math.isfinite(recall)]
    return Probe(float(np.mean(known)) if known else math.nan, fallback, memory, error, verdict)


def _probes(summaries: Iterable[Summary]) -> Iterator[tuple[str, list[Entry], Probe]]:
    for block in blocks(each for each in summaries if "memory" in each["findings"]):
        for own in grouped(block.entries, "model", "dataset", "shift").values():
            yield block.setting, own, judge(own)


def table_verdicts(summaries: Iterable[Summary]) -> Verdicts:
    """By model and table. Any probe that finds memory decides, and otherwise the one with the most examples."""
    found: Verdicts = {}
    for _, own, probe in _probes(summaries):
        key = model_of(own[0]["summary"]), own[0]["dataset"]
        if probe.verdict == MEMORISED or found.get(key, UNKNOWN) == UNKNOWN:
            found[key] = probe.verdict
    return found


def verdict_of(verdicts: Verdicts, summary: Summary) -> str:
    return verdicts.get((model_of(summary), summary["case"]["dataset"]), "")


def memory_warnings(verdicts: Verdicts) -> list[str]:
    return [
        f"{model[0]} has memorised {dataset}, so its scores on that table do not show learning"
        for (model, dataset), verdict in verdicts.items()
        if verdict == MEMORISED
    ]


def sections(summaries: Sequence[Summary]) -> list[Section]:
    lines = [
        {
            "model": own[0]["model"],
            "table": own[0]["dataset"],
            "setting": setting + own[0]["shift"].removeprefix("unseen_class").replace("+", ", "),
            "recall": number(probe.recall, ".2f"),
            "fallback": number(probe.fallback, ".2f"),
            "memory": number(probe.memory, ".2f"),
            "95% interval": interval(probe.memory - Z * probe.error, probe.memory + Z * probe.error, ".2f"),
            "failed splits": failures(own),
            "verdict": probe.verdict,
        }
        for setting, own, probe in _probes(summaries)
    ]
    lines.sort(key=lambda line: VERDICTS.index(line["verdict"]))
    return [Section("memorisation", "Memorisation", ABOUT, lines)]
