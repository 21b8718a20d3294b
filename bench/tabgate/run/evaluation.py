"""The one path of every case: load, split, draw shots, shift, predict, measure."""

import statistics
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.context import RunContext
from tabgate.core.installation import VERSION
from tabgate.core.settings import Settings
from tabgate.core.storage import short_digest
from tabgate.data.raw import folded
from tabgate.data.splits import CV, OWN, split_method
from tabgate.data.table import Table, array_digest, frame_digest
from tabgate.data.tables import Tables
from tabgate.engines.cached import Progress, no_progress
from tabgate.errors import AlreadyFailed, BudgetSpent, CannotRun, DataError, ModelUnavailable
from tabgate.findings import exhibits, memory, rules
from tabgate.findings.reference import References
from tabgate.models.backends import Backends
from tabgate.models.estimators.predicting import predict_with_estimator
from tabgate.models.language.by_row import predict_with_language_model
from tabgate.models.language.reply_warnings import ANSWERS_ONLY
from tabgate.models.predictions import Predictions, Problem, concatenate
from tabgate.run.case import Case
from tabgate.run.preparation import Setup, set_up
from tabgate.run.result import CACHED, Background, Caveat, Result, sample_of
from tabgate.shifts import NONE
from tabgate.stats.metrics import measure

OLD_REPLIES = (
    "replies came from the cache, so a change behind the model's name would not show; --bench-fresh asks again"
)


class Evaluator:
    """Turns cases into results. It holds what a run shares: the tables, and what answers for the models."""

    def __init__(self, settings: Settings, context: RunContext | None = None, backends: Backends | None = None) -> None:
        self.backends = backends or Backends(settings, context or RunContext())
        self.calls, self.context = self.backends.calls, self.backends.calls.context
        self.tables = Tables(settings, self.context.run_id)
        self.fits = self.backends.fits
        # A fit that has no digest for its key holds a user's own code, which may have changed since.
        for key in [key for key in self.fits if not isinstance(key[0], str)]:
            del self.fits[key]
        self._search_steps = settings.search_steps
        # From a script, backends serve many evaluators, and each of those may try again.
        self._attempt = uuid.uuid4().hex if backends else self.context.run_id
        self._references = References(self.calls)

    def set_up(self, case: Case) -> Setup:
        steps = getattr(self._search_steps, case.search) if case.search else 0
        return set_up(case, self.tables.load(case.dataset), steps)

    def evaluate(self, case: Case, progress: Progress = no_progress) -> Result:
        with self.failing_once(case), self.context.counting() as reuse:
            result = self._evaluate(case, progress)
        if reuse.from_a_service:
            result = replace(result, caveats=(*result.caveats, Caveat(case.model.name, CACHED, OLD_REPLIES)))
        return result

    @contextmanager
    def failing_once(self, case: Case) -> Iterator[None]:
        """A broken model or table is not tried again, by this worker or by another on this machine."""
        locks, run_id = self.calls.locks, self._attempt
        model, dataset = f"model {case.model.name} {case.model.resolved}", f"dataset {case.dataset}"
        failures = locks.failures(run_id)
        if reason := failures.get(model) or failures.get(dataset):
            raise AlreadyFailed(reason)
        try:
            yield
        except (ModelUnavailable, DataError, BudgetSpent) as error:
            # A spent budget bars no case, since a later one may be wholly in the cache.
            subject = "budget" if isinstance(error, BudgetSpent) else dataset if isinstance(error, DataError) else model
            if locks.tell_failure(run_id, subject, str(error)):
                raise
            raise AlreadyFailed(str(error)) from None

    def close(self) -> None:
        self.backends.close()

    def _evaluate(self, case: Case, progress: Progress) -> Result:
        setup = self.set_up(case)
        predictions = concatenate([self._predict(case, problem, progress) for problem in setup.problems])
        rows = np.concatenate([split.test.features.index for split in setup.splits])
        labels = np.concatenate([split.test.target for split in setup.splits])
        task = setup.splits[0].description.task
        if setup.intact:
            predictions = self._with_intact(case, predictions, setup.intact, rows, progress)
        sample = sample_of(rows, labels, predictions.arrays(), predictions.provenance)
        metrics = measure(task, sample)
        provenance = {
            "data": setup.table.fingerprint,
            "test_rows": short_digest([array_digest(rows), array_digest(labels), *_shifted_values(case, setup)]),
            "test_data": _test_data(setup.table, rows, labels),
            "examples": short_digest([array_digest(split.examples.features.index) for split in setup.splits]),
            "split": split_method(setup.table, case.split),
            "tabgate": VERSION,
            **predictions.provenance,
        }
        caveats = [*setup.caveats, *(Caveat(case.model.name, *warning) for warning in predictions.warnings.items())]
        if (case.protocol, case.split) == ("table", OWN):
            caveats.append(Caveat(case.model.name, "answers", ANSWERS_ONLY))
        return Result(
            case=case,
            task=task,
            n_examples=0 if "training" in predictions.provenance else len(setup.splits[0].examples),
            rows=rows,
            labels=labels,
            predictions=predictions,
            metrics=metrics,
            provenance=provenance,
            caveats=tuple(caveats),
            features=setup.table.features,
            background=_background(case, setup),
            findings=self._findings(case, setup, predictions, progress),
            exhibits=exhibits.exhibits(case, setup, sample, self.calls),
        )

    def _findings(self, case: Case, setup: Setup, predictions: Predictions, progress: Progress) -> dict[str, Any]:
        first = setup.splits[0]
        found: dict[str, Any] = {"width": first.train.features.shape[1], "native": setup.table.features.shape[1]}
        found["subgroups"] = list(setup.table.subgroups)
        if case.split == CV and first.description.classes and len(setup.plain.examples):
            found["reference"] = self._references.of(case, setup)
        if setup.controls:
            answers = {name: self._predict(case, problem, progress) for name, (problem, _) in setup.controls.items()}
            found["memory"] = memory.control_counts(setup, answers)
        if case.probe == "rule" and case.model.language:
            found["rule"] = rules.faithfulness(setup, predictions)
        return found

    def _with_intact(
        self, case: Case, shifted: Predictions, problem: Problem, rows: NDArray[np.int64], progress: Progress
    ) -> Predictions:
        try:
            intact = self._predict(case, problem, progress).arrays()
        except CannotRun as error:
            return replace(
                shifted, warnings={**shifted.warnings, "delta": f"there is no Δ: without the shift, {error}"}
            )
        places = problem.test.index.get_indexer(pd.Index(rows))
        extras = {f"intact_{name}": intact[name][places] for name in ("prediction", "score") if name in intact}
        return replace(shifted, extras={**shifted.extras, **extras})

    def _predict(self, case: Case, problem: Problem, progress: Progress) -> Predictions:
        if not (regime := case.model.language):
            return predict_with_estimator(case.model, problem, self.calls, self.fits)
        return predict_with_language_model(self.backends.engine_for(case.model), problem, regime, progress)


def _test_data(table: Table, rows: NDArray[np.int64], labels: NDArray[Any]) -> str:
    """The test rows by their content before any shift, wherever they stand in the table."""
    places, distinct = pd.factorize(rows)
    content = _content_of_rows(table, distinct.astype(np.int64).tobytes())
    return short_digest([content, array_digest(places), array_digest(labels)])


@lru_cache(maxsize=32)
def _content_of_rows(table: Table, rows: bytes) -> str:
    features = table.features.reindex(np.frombuffer(rows, dtype=np.int64))
    return frame_digest(features.rename(columns=folded).sort_index(axis=1))


def _shifted_values(case: Case, setup: Setup) -> list[str]:
    """In float32, since the last digits of what a shift computes may depend on the machine."""
    frames = (split.test.features for split in setup.splits if case.shift != NONE)
    return [frame_digest(frame.astype(dict.fromkeys(frame.select_dtypes("number"), "float32"))) for frame in frames]


def _background(case: Case, setup: Setup) -> Background:
    dataset, removed = setup.table.dataset, [split.removed for split in setup.splits]
    family, regime = "mlp" if dataset.network else "llm" if dataset.recipe else "real", case.model.language
    level = dataset.network[0] if dataset.network else None
    importance = statistics.fmean(sum(each.values()) for each in removed) if any(removed) else None
    return Background(family, level, dataset.published, regime.cutoff if regime else None, importance)
