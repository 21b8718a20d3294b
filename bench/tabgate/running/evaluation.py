"""`Evaluator`, which takes every case along the same path: table, split, examples, shift, predict, metrics."""

import statistics
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.cache_statistics import CacheStatistics
from tabgate.core.hashing import short_digest
from tabgate.core.hooks import Hooks
from tabgate.core.installation import VERSION
from tabgate.core.run_context import RunContext
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.data.raw_table import READING_NOTE, name_key
from tabgate.data.splits.custom import resolve_split_name
from tabgate.data.splits.rows import Rows
from tabgate.data.splits.train_test import SPLITS
from tabgate.data.table import Table, array_digest, frame_digest
from tabgate.engines.awaiting import map_before_waiting
from tabgate.engines.progress import Progress, no_progress
from tabgate.errors import AlreadyFailed, BudgetSpent, CannotRun, DataError, ModelUnavailable, UsageError
from tabgate.models.backends import Backends
from tabgate.models.predictions import THRESHOLD, Predictions, Problem, concatenate_predictions
from tabgate.results.case_definition import Case
from tabgate.results.declarations import DECLARATIONS, declarations_of
from tabgate.results.mistakes import MISTAKES, worst_mistakes
from tabgate.results.record import CACHED_REPLIES, STOPPED_EARLY, Caveat, TableBackground
from tabgate.results.result import TRANSCRIPT, Result, sample_from_arrays
from tabgate.results.transcript import pack_transcript
from tabgate.running.axes import gets_default_prompt
from tabgate.running.measurements import Measurements, validate_measurements
from tabgate.running.partial_cases import first_rows, restrict_to_rows
from tabgate.running.preparation import Setup, prepare_case
from tabgate.running.table_arrays import arrays_from_table, identity_arrays
from tabgate.running.thresholds import at_chosen_threshold, at_given_threshold, takes_the_threshold
from tabgate.shifts.registry import NO_SHIFT
from tabgate.stats.metrics import Estimates, estimate_all_metrics, metric_for

CACHED_REPLIES_WARNING = (
    "replies came from the cache, so a change to the model on the server would not show; --bench-fresh asks again"
)


@dataclass(frozen=True, eq=False)
class Trial:
    """A case that has been answered, as a study's `measure` is given it.

    Attributes:
        setup: What the model was given.
        predictions: What it answered, for the test rows of all of `setup.shifted`.
        controls: Its answers to `setup.controls`, by name.
        backends: `backends.predict(model, problem)` asks any further model, through the call cache.
    """

    setup: Setup
    predictions: Predictions
    controls: Mapping[str, Predictions]
    backends: Backends


MEASURE_HOOKS = Hooks[Callable[[Trial], Measurements]]()


class Evaluator:
    """Turns cases into results. It holds what a run shares: the loaded tables and the model backends.

    `keeps_first_prompt(case)` gives the reason, if there is one, to ask with the first version of the default prompt.
    """

    def __init__(
        self,
        settings: Settings,
        context: RunContext | None = None,
        backends: Backends | None = None,
        keeps_first_prompt: Callable[[Case], str] = lambda case: "",
    ) -> None:
        self._keeps_first_prompt = keeps_first_prompt
        self.backends = backends or Backends(settings, context or RunContext())
        self.calls = self.backends.calls
        self.context = self.calls.context
        self.tables = TableLoader(settings, self.context.run_id)
        self.backends.forget_own_fits()
        self._search_steps = settings.search_steps
        # From a script, backends serve many evaluators, and each of those may try again.
        self._attempt = uuid.uuid4().hex if backends else self.context.run_id

    def evaluate(
        self, case: Case, progress: Progress = no_progress, first: int | None = None, all_metrics: bool = True
    ) -> Result:
        """Run a case. With `first`, ask only about that many test rows, if that skips at least half of them.

        Without `all_metrics`, a metric is computed only when it is looked up.
        """
        with self.failing_once(case), self.context.counting() as reuse:
            setup = self.set_up(case)  # table -> split -> examples -> shift
            rows = first_rows(setup, first) if first else None
            trial = self._ask(setup if rows is None else restrict_to_rows(setup, rows), progress)  # -> Predictions
            result = _result_of(trial, all_metrics)  # metrics, provenance, and what the studies measure
        if CacheStatistics.API in reuse.tallies:
            result = replace(result, provenance={**result.provenance, "served": "by an API"})
        if reuse.has_cached_api_replies:
            result = replace(
                result, caveats=(*result.caveats, Caveat(case.model.name, CACHED_REPLIES, CACHED_REPLIES_WARNING))
            )
        return result if rows is None else _partial_result(setup, result)

    def set_up(self, case: Case) -> Setup:
        steps = getattr(self._search_steps, case.search) if case.search else 0
        reason = self._keeps_first_prompt(case) if gets_default_prompt(case) else ""
        return prepare_case(case, self.tables.load(case.dataset), steps, reason)

    @contextmanager
    def failing_once(self, case: Case) -> Iterator[None]:
        """Report a broken model or table once. Later cases, in any worker on this machine, raise `AlreadyFailed`."""
        model = f"model {case.model.name} {case.model.resolved}"
        dataset = f"dataset {case.dataset}"
        failures = self.calls.coordinator.failures(self._attempt)
        reason = failures.get(model) or failures.get(dataset)
        if reason:
            raise AlreadyFailed(reason)
        try:
            yield
        except (ModelUnavailable, DataError, BudgetSpent) as error:
            subject = dataset if isinstance(error, DataError) else model
            if isinstance(error, BudgetSpent):
                # Later cases are still tried, since their replies may all be cached.
                subject = "budget"
            if self.calls.coordinator.record_failure(self._attempt, subject, str(error)):
                raise
            raise AlreadyFailed(str(error)) from None

    def close(self) -> None:
        self.backends.close()

    def _ask(self, setup: Setup, progress: Progress) -> Trial:
        def predict(problem: Problem) -> Predictions:
            return self.backends.predict(setup.case.model, problem, progress)

        predictions = concatenate_predictions(list(map_before_waiting(predict, setup.problems)))
        if setup.intact:
            try:
                predictions = _with_intact(predictions, predict(setup.intact), setup)
            except CannotRun as error:
                warning = f"there is no Δ: without the shift, {error}"
                predictions = replace(predictions, warnings={**predictions.warnings, "delta": warning})
        predictions = _at_the_threshold(setup, predictions, predict)
        controls = {name: predict(problem) for name, problem in setup.controls.items()}
        return Trial(setup, predictions, controls, self.backends)


def _at_the_threshold(setup: Setup, predictions: Predictions, predict: Callable[[Problem], Predictions]) -> Predictions:
    threshold = setup.table.dataset.threshold
    if threshold is None or THRESHOLD in predictions.provenance or setup.shifted[0].description.task != "binary":
        return predictions
    if not takes_the_threshold(predictions, threshold):
        warning = "it gives no probabilities, so its own decisions are judged, and not those at the table's threshold"
        return replace(predictions, warnings={**predictions.warnings, "gate threshold": warning})
    if not isinstance(threshold, str):
        return at_given_threshold(predictions, threshold)
    held = [split.test for split in setup.validation]
    answers = [predict(setup.problem(split)) for split in setup.validation]
    return at_chosen_threshold(setup.case.model.name, predictions, setup.table, held, answers)


def _result_of(trial: Trial, all_metrics: bool) -> Result:
    setup, predictions = trial.setup, trial.predictions
    case, first = setup.case, setup.shifted[0]
    rows = _test_rows(setup)
    labels = _test_labels(setup)
    predictions = replace(predictions, extras={**predictions.extras, **_arrays_of_rows(setup, rows, labels)})
    sample = sample_from_arrays(rows, labels, predictions.arrays(), predictions.provenance)

    findings: dict[str, Any] = {"subgroups": list(setup.table.subgroups)}
    exhibits: dict[str, Any] = {
        MISTAKES: worst_mistakes(setup.shifted, sample, setup.table.ids),
        "classes": first.description.classes,
    }
    exhibits[DECLARATIONS] = declarations_of(setup.table.dataset, case.template)
    exhibits |= _subgroups(setup.table, rows)
    if any(predictions.prompts):
        exhibits[TRANSCRIPT] = pack_transcript(predictions.prompts, predictions.replies)
    for name, measure in MEASURE_HOOKS.in_order().items():
        measured = validate_measurements(name, measure(trial))
        findings |= measured.findings
        exhibits |= measured.exhibits
    of_the_model = [Caveat(case.model.name, kind, text) for kind, text in predictions.warnings.items()]
    result = Result(
        case=case,
        task=first.description.task,
        n_examples=_count_examples(predictions, first.examples),
        rows=rows,
        labels=labels,
        predictions=predictions,
        metrics=(estimate_all_metrics if all_metrics else Estimates)(first.description.task, sample),
        provenance=_provenance(setup, rows, labels) | _model_provenance(setup, predictions),
        caveats=(*setup.caveats, *of_the_model),
        features=setup.table.features,
        ids=setup.table.ids,
        background=_background(setup),
        findings=findings,
        exhibits=exhibits,
    )
    main_metric = metric_for(result.main_metric, result.task)
    if not (main_metric and main_metric.suits(sample)):
        raise UsageError(f"a study has chosen a main metric that does not suit: {result.lacks(result.main_metric)}")
    return result


def _partial_result(setup: Setup, part: Result) -> Result:
    """Mark a result on some of a case's rows as stopped early, and attach what the gate needs of all rows."""
    rows, labels = _test_rows(setup), _test_labels(setup)
    asked = np.isin(rows, part.rows)
    arrays = {}
    for name, array in part.predictions.arrays().items():
        arrays[name] = np.zeros((len(rows), *array.shape[1:]), dtype=array.dtype)
        arrays[name][asked] = array
    arrays |= _arrays_of_rows(setup, rows, labels)
    part = replace(part, provenance={**part.provenance, **_provenance(setup, rows, labels)})
    exhibits = _subgroups(setup.table, rows)
    whole = replace(part, rows=rows, labels=labels, predictions=Predictions.from_arrays(arrays), exhibits=exhibits)
    told = f"it stopped early, so its scores are those of {part.n_test:,} of the {whole.n_test:,} test rows"
    caveats = (*part.caveats, Caveat(part.case.model.name, STOPPED_EARLY, told))
    return replace(part, caveats=caveats, all_rows=whole.n_test, asked=asked, _whole=whole)


def _arrays_of_rows(setup: Setup, rows: NDArray[np.int64], labels: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return arrays_from_table(setup.table, rows, labels) | identity_arrays(setup.table, setup.shifted, rows, labels)


def _subgroups(table: Table, rows: NDArray[np.int64]) -> dict[str, Any]:
    return {f"group {name}": groups[rows] for name, groups in table.subgroups.items()}


def _count_examples(predictions: Predictions, drawn: Rows) -> int:
    """Count the examples that the model saw. A trained model sees none, and a method may pick its own."""
    if "training" in predictions.provenance:
        return 0
    return int(predictions.extras["n_examples"].max()) if "n_examples" in predictions.extras else len(drawn)


def _test_rows(setup: Setup) -> NDArray[np.int64]:
    return np.concatenate([split.test.features.index for split in setup.shifted])


def _test_labels(setup: Setup) -> NDArray[Any]:
    return np.concatenate([split.test.target for split in setup.shifted])


def _with_intact(shifted: Predictions, intact: Predictions, setup: Setup) -> Predictions:
    """Add to each shifted row the model's prediction for the same row without the shift."""
    places = setup.split.test.features.index.get_indexer(pd.Index(_test_rows(setup)))
    extras = {**shifted.extras, "intact_prediction": intact.values[places]}
    if intact.scores is not None:
        extras["intact_score"] = intact.scores[places]
    return replace(shifted, extras=extras)


def _provenance(setup: Setup, rows: NDArray[np.int64], labels: NDArray[Any]) -> dict[str, str]:
    readings = [text for kind, text in setup.table.notes.items() if kind.startswith(READING_NOTE)]
    return {
        **({"reading": "; ".join(readings)} if readings else {}),
        **(_layout_digests(setup.table) if setup.table.ids else {}),
        "data": setup.table.fingerprint,
        "test_rows": short_digest([array_digest(rows), array_digest(labels), *_shifted_values(setup)]),
        "test_data": _rows_digest(setup.table, rows, labels),
        "examples": short_digest([array_digest(split.examples.features.index) for split in setup.shifted]),
        "split": SPLITS[resolve_split_name(setup.case.split, setup.table.dataset)].method(setup.table),
        "tabgate": VERSION,
        **setup.provenance,
    }


def _layout_digests(table: Table) -> dict[str, str]:
    """Digest the classes in their order, and the names of the features. Words for yes and no are all the same."""
    classes = [name_key(table.description.names.get(meaning, meaning)) for meaning in table.description.classes]
    return {"classes": short_digest(classes), "features": short_digest(sorted(map(name_key, table.features.columns)))}


def _model_provenance(setup: Setup, predictions: Predictions) -> dict[str, str]:
    """Return the model's provenance, with digests of its examples and wording that do not depend on the test rows."""
    provenance = dict(predictions.provenance)
    if "prompts" in provenance:
        provenance["wording"] = predictions.variant
    if "training" not in provenance:
        taught = setup.problems[0].train or setup.split.examples
        provenance["example_data"] = _rows_digest(setup.table, taught.features.index.to_numpy(), taught.target)
    return provenance


def _rows_digest(table: Table, rows: NDArray[np.int64], labels: NDArray[Any]) -> str:
    """Digest rows by their content before any shift, whatever their position in the table."""
    places, distinct = pd.factorize(rows)
    content = _content_of_rows(table, distinct.astype(np.int64).tobytes())
    return short_digest([content, array_digest(places), array_digest(labels)])


@lru_cache(maxsize=32)
def _content_of_rows(table: Table, rows: bytes) -> str:
    features = table.features.reindex(np.frombuffer(rows, dtype=np.int64))
    return frame_digest(features.rename(columns=name_key).sort_index(axis=1))


def _shifted_values(setup: Setup) -> list[str]:
    """Digest the shifted rows in float32, since the last digits that a shift computes may depend on the machine."""
    if setup.case.shift == NO_SHIFT:
        return []
    frames = (split.test.features for split in setup.shifted)
    return [frame_digest(frame.astype(dict.fromkeys(frame.select_dtypes("number"), "float32"))) for frame in frames]


def _background(setup: Setup) -> TableBackground:
    table, regime = setup.table, setup.case.model.language
    removed = [split.removed for split in setup.shifted]
    return TableBackground(
        family=table.family,
        level=table.level,
        published=table.dataset.published,
        cutoff=regime.cutoff if regime else None,
        importance=statistics.fmean(sum(each.values()) for each in removed) if any(removed) else None,
    )
