"""The store as reports read it: every summary at hand, and the rows of one result at a time."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from tabgate.run.result import Result, sample_of
from tabgate.stats.metrics import BUILT_IN, METRICS, metric_for
from tabgate.stats.sample import Sample
from tabgate.store.results import Store, Summary

PARTS_KEPT = 25_000_000


class Stored:
    """Without `summaries`, all of the store's, with the metrics that the project has registered since."""

    def __init__(self, store: Store, summaries: list[Summary] | None = None) -> None:
        self.store = store
        self.summaries = store.summaries() if summaries is None else summaries
        self._room = PARTS_KEPT if summaries is None else 0
        self._parts: dict[tuple[int, str], tuple[NDArray[np.int64], NDArray[np.float32]]] = {}
        self._rows: dict[int, NDArray[np.int64]] = {}
        if summaries is None and (own := [name for name in METRICS if name not in BUILT_IN]):
            for summary in self.summaries:
                self._measure(summary, own)

    def results(self, among: Iterable[Summary]) -> Iterator[Result]:
        return map(self.store.result, among)

    def sample(self, summary: Summary) -> Sample:
        ((_, arrays),) = self.store.entries([summary])
        return sample_of(arrays["row"], arrays["label"], arrays, summary["provenance"])

    def influence(self, summary: Summary, name: str) -> tuple[NDArray[np.int64], NDArray[np.float32]] | None:
        """The test rows, and each one's part in the error of a metric. Several tables ask, so some are kept."""
        if name not in METRICS or not (metric := metric_for(name, summary["task"])):
            return None
        if found := self._parts.get(key := (id(summary), name)):
            return found
        usable = metric.usable(sample := self.sample(summary))
        influence = np.zeros(len(sample), dtype=np.float32)
        influence[usable] = metric.influence_of(sample.take(usable))
        if self._room >= len(influence):
            self._room -= len(influence)
            self._parts[key] = self._rows.setdefault(hash(sample.rows.tobytes()), sample.rows), influence
        return sample.rows, influence

    def _measure(self, summary: Summary, names: Iterable[str]) -> None:
        """Anew, since a metric's code may have changed under its name."""
        sample = self.sample(summary)
        for name in names:
            if (metric := metric_for(name, summary["task"])) and metric.suits(sample):
                summary["metrics"][name] = [each if math.isfinite(each) else None for each in metric.estimate(sample)]
