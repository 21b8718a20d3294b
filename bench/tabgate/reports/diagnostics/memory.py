"""The memorisation probe's verdict on each model and table."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabgate.reports.diagnostics.blocks import LEAST_GAIN, Reference, accuracy, blocks, failures
from tabgate.reports.entries import Entry, grouped, model_of
from tabgate.reports.section import Section, interval, number
from tabgate.stats.intervals import Z
from tabgate.store import Summary

MEMORISED, NOTHING, RETAINED, UNKNOWN = VERDICTS = ("memorised", "nothing to learn", "retained", "not known")
LEAST_MEMORY = 0.2
SIGNS = {"real own": 1, "real other": -1, "disguised own": -1, "disguised other": 1}
ABOUT = (
    "Recall is the accuracy on a class that had no example. In the control, its rows are mixed with rows of the other "
    "classes: fallback is how often those get the unseen label too. Memory is how much more often the right rows get "
    "it, less the same on a disguised copy of the table, where only their novelty can show. A table is memorised when "
    f"memory is at least {LEAST_MEMORY} and its interval is above 0. It has nothing to learn when no baseline beats "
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
    recalls, rates, variances = [], [], []
    held_out = [entry | {"class": entry["summary"]["findings"]["memory"]["class"]} for entry in entries]
    for own in grouped(held_out, "class").values():
        recalls.append(accuracy(own))
        counts = np.array([[entry["summary"]["findings"]["memory"][name] for name in SIGNS] for entry in own])
        hits, rows = counts.sum(axis=0).T
        if rows.all():
            # Folds repeat the same rows, so they add no precision. One hit and one miss keep a rate of 0 uncertain.
            distinct = counts[..., 1].max(axis=0)
            eased = (hits / rows * distinct + 1) / (distinct + 2)
            rates.append(hits / rows)
            variances.append((eased * (1 - eased) / (distinct + 2)).sum())
    fallback = memory = error = math.nan
    if rates:
        means, error = np.mean(rates, axis=0), math.sqrt(sum(variances)) / len(rates)
        fallback, memory = means[1], means @ list(SIGNS.values())
    measured = [entry for entry in entries if "reference" in entry["summary"]["findings"]]
    if memory >= LEAST_MEMORY and memory > Z * error:
        verdict = MEMORISED
    elif measured and not Reference.of(measured).learnable:
        verdict = NOTHING
    else:
        verdict = RETAINED if memory < LEAST_MEMORY else UNKNOWN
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
