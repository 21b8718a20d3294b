"""The store as reports read it: every record at hand, and the rows of one result at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tabgate.run.record import Record
from tabgate.run.result import Result, sample_of
from tabgate.stats.metrics import BUILT_IN, METRICS, metric_for
from tabgate.stats.sample import Sample
from tabgate.store.results import Store

# How many rows' influence is kept, since several tables ask for the same.
ROWS_KEPT = 25_000_000
SAMPLES_KEPT = 32

RowInfluence = tuple[NDArray[np.int64], NDArray[np.float32]]


class Stored:
    """Without `records`, all of the store's, with the metrics that the project has registered since."""

    def __init__(self, store: Store, records: list[Record] | None = None) -> None:
        self.store = store
        self._room = ROWS_KEPT if records is None else 0
        self._influence: dict[tuple[Record, str], RowInfluence] = {}
        self._rows: dict[bytes, NDArray[np.int64]] = {}
        self._latest: dict[Record, Sample] = {}
        self.records = [self._measured(record) for record in store.records()] if records is None else records

    def results(self, among: Iterable[Record]) -> Iterator[Result]:
        return map(self.store.result, among)

    def sample(self, record: Record) -> Sample:
        """The last few are kept, since one mean after another reads the same cases."""
        if record not in self._latest:
            arrays = self.store.arrays(record)
            self._latest[record] = sample_of(arrays["row"], arrays["label"], arrays, record.provenance)
            if len(self._latest) > SAMPLES_KEPT:
                del self._latest[next(iter(self._latest))]
        return self._latest[record]

    def influence(self, record: Record, name: str) -> RowInfluence | None:
        """The test rows, and each one's influence on a metric. None for a figure that is no metric."""
        if (record, name) in self._influence:
            return self._influence[record, name]
        metric = metric_for(name, record.task) if name in METRICS else None
        if metric is None:
            return None
        sample = self.sample(record)
        usable = metric.usable(sample)
        influence = np.zeros(len(sample), dtype=np.float32)
        influence[usable] = metric.influence_of(sample if usable.all() else sample.take(usable))
        if self._room >= len(influence):
            self._room -= len(influence)
            self._influence[record, name] = self._rows.setdefault(sample.rows.tobytes(), sample.rows), influence
        return sample.rows, influence

    def _measured(self, record: Record) -> Record:
        """With the user's metrics computed anew, since a metric's code may have changed under its name."""
        metrics = {}
        for name in METRICS:
            metric = None if name in BUILT_IN else metric_for(name, record.task)
            if metric and metric.suits(self.sample(record)):
                metrics[name] = metric.estimate(self.sample(record))
        return replace(record, metrics={**record.metrics, **metrics}) if metrics else record
