"""Reads stored results for reports, and caches the predictions and influences that several tables need."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabgate.models.specs import ModelSpec
from tabgate.prompts.templates import DEFAULT
from tabgate.results.main_metric import main_metric_of
from tabgate.results.record import Record
from tabgate.results.result import EXHIBIT, Result, sample_from_arrays, vote_sample
from tabgate.results.statuses import OUTDATED, SOUND
from tabgate.results.store import ResultStore
from tabgate.stats.metrics import METRICS, built_in_metrics, metric_for
from tabgate.stats.sample import Sample, SamplingUnits

# How many rows' influence is kept, since several tables ask for the same.
MAX_CACHED_ROWS = 25_000_000
# Likewise for the predictions themselves, which take 32 bytes a row or more.
MAX_CACHED_BYTES = 150_000_000
# The target of the model that stands for a vote.
VOTE = "vote"
RowInfluence = tuple[SamplingUnits, NDArray[np.float32]]


class _LoadedPredictions(NamedTuple):
    arrays: dict[str, NDArray[Any]]
    sample: Sample
    size: int


def _vote_record(record: Record) -> Record:
    """Return the vote of a record's examples as a record of its own, so that it can be ranked like a model."""
    method = record.case.method.partition("+")[0]
    model = ModelSpec.restore(f"vote of {method}", VOTE)
    case = replace(record.case, model=model)
    case = case.changed(serializer=None, template=DEFAULT, task_text="context", method=method)
    return Record(
        case=case,
        task=record.task,
        n_test=record.n_test,
        n_predictions=record.n_predictions,
        metrics=record.vote,
        main_metric=record.main_metric if record.main_metric in record.vote else main_metric_of(case, record.task),
        provenance={"data": record.data},
        background=record.background,
        all_rows=record.all_rows,
        soundness=OUTDATED if record.soundness == OUTDATED else SOUND,
        when=record.when,
    )


class ResultReader:
    """Reads `records` from a store. By default it reads all, and adds the metrics that the project has registered."""

    def __init__(self, store: ResultStore, records: list[Record] | None = None) -> None:
        self.store = store
        self._room = MAX_CACHED_ROWS if records is None else 0
        self._influence: dict[tuple[Record, str], RowInfluence] = {}
        self._units: dict[tuple[bytes, bool], SamplingUnits] = {}
        self._latest: dict[Record, _LoadedPredictions] = {}
        self._latest_bytes = 0
        self._most_bytes = MAX_CACHED_BYTES if records is None else MAX_CACHED_BYTES // 100
        self._voters: dict[Record, Record] = {}
        self.records = [self._with_user_metrics(record) for record in store.records()] if records is None else records

    def results(self, among: Iterable[Record]) -> Iterator[Result]:
        return map(self.store.result, among)

    def with_votes(self, records: Sequence[Record]) -> list[Record]:
        """Return the records, and an extra one for each vote of examples among them."""
        votes = {_vote_record(record): record for record in records if record.vote}
        self._voters |= votes
        return [*records, *votes]

    def behind(self, record: Record) -> Record:
        """Return the stored record that a vote came from, or the record itself if it is not a vote."""
        return self._voters.get(record, record)

    def sample(self, record: Record) -> Sample:
        return self._predicted(record).sample

    def predictions(self, record: Record) -> dict[str, NDArray[Any]]:
        """Its stored arrays, without the exhibits."""
        return self._predicted(record).arrays

    def _predicted(self, record: Record) -> _LoadedPredictions:
        """Load a record's predictions. Recent ones are cached, since successive means read the same cases."""
        if record not in self._latest:
            stored = self.store.arrays(self.behind(record))
            arrays = {name: array for name, array in stored.items() if not name.startswith(EXHIBIT)}
            vote = vote_sample(arrays["row"], arrays["label"], arrays) if record in self._voters else None
            sample = vote or sample_from_arrays(arrays["row"], arrays["label"], arrays, record.provenance)
            self._latest[record] = _LoadedPredictions(
                arrays, sample, size=sum(array.nbytes for array in arrays.values())
            )
            self._latest_bytes += self._latest[record].size
            while self._latest_bytes > self._most_bytes and len(self._latest) > 1:
                self._latest_bytes -= self._latest.pop(next(iter(self._latest))).size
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
        units = sample.units
        if self._room >= len(influence):
            self._room -= len(influence)
            units = self._units.setdefault((units.numbers.tobytes(), units.grouped), units)
            self._influence[record, name] = units, influence
        return units, influence

    def slack(self, record: Record, name: str) -> tuple[float, float]:
        """How much lower and higher a metric could be, where a service gave only bounds for some scores."""
        metric = metric_for(name, record.task)
        if metric is None or not any(caveat.kind == "censored" for caveat in record.caveats):
            return 0.0, 0.0
        sample = self.sample(record)
        return metric.slack(sample.take(metric.usable(sample)))

    def _with_user_metrics(self, record: Record) -> Record:
        """Recompute the user's metrics, since their code may have changed since the run."""
        built_in = built_in_metrics()
        return self.with_metrics(record, [name for name in METRICS if name not in built_in])

    def with_metrics(self, record: Record, names: Iterable[str]) -> Record:
        """Return the record with those of these metrics that suit it, computed from its stored rows."""
        metrics = {}
        for name in names:
            metric = metric_for(name, record.task)
            if metric and metric.suits(self.sample(record)):
                metrics[name] = metric.estimate(self.sample(record))
        return replace(record, metrics={**record.metrics, **metrics}) if metrics else record
