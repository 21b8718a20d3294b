"""The one path of every case: load, split, draw shots, shift, predict, measure."""

import itertools
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import metadata

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.case import Case
from tabgate.context import RunContext
from tabgate.data.shots import draw_shots
from tabgate.data.splits import Split, split_method, split_table
from tabgate.data.table import Table, array_digest, frame_digest
from tabgate.data.tables import Tables
from tabgate.engines.cached import Progress, no_progress
from tabgate.errors import AlreadyFailed, BudgetSpent, CannotRun, DataError, ModelUnavailable
from tabgate.models.estimators import predict_with_estimator
from tabgate.models.language import predict_with_language_model
from tabgate.models.pool import Backends
from tabgate.models.predictions import Predictions, Problem, concatenate
from tabgate.result import Background, Caveat, Result, sample_of
from tabgate.settings import Settings
from tabgate.shifts import NONE, apply_shift
from tabgate.stats.metrics import measure
from tabgate.storage import short_digest

VERSION = metadata.version("tabgate")


@dataclass(frozen=True, eq=False)
class Setup:
    """The rows of a case, ready for its model. A shifted case is also asked about its `intact` rows, for Δ."""

    table: Table
    splits: list[Split]
    problems: list[Problem]
    intact: Problem | None
    caveats: list[Caveat]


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
        self._failures: dict[str, str] = {}

    def set_up(self, case: Case) -> Setup:
        table, seed = self.tables.load(case.dataset), case.seed or 0
        train, test = split_table(table, case.fold, case.rows)
        examples, shortfall = draw_shots(train, table.description, case.shots, seed, case.ratio, case.order)
        intact = Split(table.description, train, examples, test)
        splits = apply_shift(case.shift, intact, seed)

        steps = getattr(self._search_steps, case.search) if case.search else 0

        def problem(*alike: Split) -> Problem:
            first, test = alike[0], pd.concat([split.test.features for split in alike])
            return Problem(first.description, first.examples, test, seed, case.serializer, case.task_text, steps)

        # Splits that differ only in their test rows are asked together.
        groups = itertools.groupby(
            splits, lambda split: (id(split.description), split.examples, [*split.test.features])
        )
        problems = [problem(*alike) for _, alike in groups]
        paired = case.shift != NONE and all(_same_questions(split, intact) for split in splits)
        caveats = _data_caveats(table, shortfall)
        return Setup(table, splits, problems, problem(intact) if paired else None, caveats)

    def evaluate(self, case: Case, progress: Progress = no_progress) -> Result:
        with self.failing_once(case):
            return self._evaluate(case, progress)

    @contextmanager
    def failing_once(self, case: Case) -> Iterator[None]:
        """A broken model or table is not tried again, by this worker or by another on this machine."""
        neighbours, run_id, alone = self.calls.neighbours, self.context.run_id, self.context.workers == 1
        model, dataset = f"model {case.model.name} {case.model.resolved}", f"dataset {case.dataset}"
        failures = self._failures if alone else neighbours.failures(run_id)
        if reason := failures.get(model) or failures.get(dataset):
            raise AlreadyFailed(reason)
        try:
            yield
        except (ModelUnavailable, DataError, BudgetSpent) as error:
            # A spent budget bars no case, since a later one may be wholly in the cache.
            subject = "budget" if isinstance(error, BudgetSpent) else dataset if isinstance(error, DataError) else model
            first = subject not in failures and (alone or neighbours.tell_failure(run_id, subject, str(error)))
            self._failures[subject] = str(error)
            if first:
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
        metrics = measure(task, sample_of(rows, labels, predictions.arrays(), predictions.provenance))
        provenance = {
            "data": setup.table.fingerprint,
            "test_rows": short_digest([array_digest(rows), array_digest(labels), *_shifted_values(case, setup)]),
            "examples": short_digest([array_digest(split.examples.features.index) for split in setup.splits]),
            "split": split_method(setup.table),
            "tabgate": VERSION,
            **predictions.provenance,
        }
        caveats = [*setup.caveats, *(Caveat(case.model.name, *warning) for warning in predictions.warnings.items())]
        examples, about = len(setup.splits[0].examples), (setup.table.features, _background(case, setup))
        return Result(case, task, examples, rows, labels, predictions, metrics, provenance, tuple(caveats), *about)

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


def _same_questions(shifted: Split, intact: Split) -> bool:
    """Whether a shift has kept to the intact test rows and their labels."""
    places = intact.test.features.index.get_indexer(shifted.test.features.index)
    kept = shifted.description.task == intact.description.task and (places >= 0).all()
    return bool(kept and np.array_equal(intact.test.target[places], shifted.test.target))


def _data_caveats(table: Table, shortfall: str) -> list[Caveat]:
    dataset, notes = table.dataset, dict(table.notes)
    if shortfall:
        notes[shortfall] = shortfall
    if dataset.leaks:
        names = ", ".join(dataset.rename.get(name, name) for name in dataset.leaks)
        notes["known leak"] = (
            f"the target can be read off {names}"
            + ", kept so that figures compare with published ones" * bool(dataset.suite)
        )
    if dataset.source.startswith("openml-task") and not table.folds:
        notes["split"] = f"{table.origin} comes without the OpenML task's folds, so other rows are tested"
    return [Caveat(dataset.name, kind, text) for kind, text in notes.items()]
