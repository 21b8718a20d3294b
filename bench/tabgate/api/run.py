"""`tabgate.run`: runs a whole grid from Python, into the same result store that pytest uses."""

import math
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from tabgate.api.arguments import cases_for_model, parse_axes, parse_models
from tabgate.api.results import Results
from tabgate.api.shared_backends import run_scope
from tabgate.core.formatting import escape_control_characters, pluralize
from tabgate.core.storage import pack_arrays
from tabgate.engines.api.budget import take_receipt
from tabgate.engines.progress import Progress
from tabgate.errors import BudgetSpent, StorageError, TabgateError, UsageError
from tabgate.models.catalog import DEFAULT_MODELS
from tabgate.project import REPORTS_FOLDER, open_project
from tabgate.reports.chapters.conclusion import caveat_lines, missing_result_lines
from tabgate.results.case_definition import Case
from tabgate.results.record import MissingResult
from tabgate.results.store import MemoryStore, ResultStore
from tabgate.running.axes import MAIN_STUDY, PROFILES, choice_parser, profile_defaults
from tabgate.running.evaluation import Evaluator
from tabgate.running.planning import default_budget_refusal


def run(
    tables: Any,
    models: Any = DEFAULT_MODELS,
    *,
    budget: float | None = None,
    folder: str | Path | None = None,
    study: str = MAIN_STUDY,
    profile: str = "quick",
    fresh: bool = False,
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Results:
    """Run every combination of the axes for every model, and store the results. No golden is read or written.

    A case that cannot run gives a warning, and the others go on. After an interrupt, the finished cases are returned.
    Either way, the same call resumes from the call cache.

    Args:
        tables: A DataFrame, a path or a name in the catalog, or a list of them. A dict names its DataFrames.
        models: A spec as for `--model`, or an estimator, or a list of them. A dict names them.
        budget: The most US dollars to spend on APIs. Without it, a run that would cost over $5 is refused.
        folder: Of the result store. Default: the project's `reports`.
        study: The name that the results are stored under.
        profile: `quick` or `full`, as for `--bench-profile`.
        fresh: Do not read the call cache.
        resume: Use the earlier replies of a server of your own, which is otherwise asked again.
        progress: Show a bar, and at the end what the summary of pytest would note.
        settings: A grid's axes, each with a value or a list. Also fields of a table's declaration, such as `target`.
            Without `shots`, a language model gets no example, and an estimator all the training rows.

    >>> import tempfile
    >>> from sklearn.datasets import load_wine
    >>> frame = load_wine(as_frame=True).frame
    >>> results = run(frame, ["logreg-plain"], shots=[6, 30], seed=[1, 2], folder=tempfile.mkdtemp(), progress=False)
    >>> len(results.cases), len(results.rows)
    (4, 240)
    """
    project = open_project()
    if budget is not None and not (isinstance(budget, Real) and 0 <= budget < math.inf):
        raise UsageError(f"budget takes US dollars, such as 2.50, not {budget!r}")
    axes = profile_defaults(choice_parser("profile", PROFILES)(profile)) | parse_axes(tables, settings)
    by_model = {model.name: cases_for_model(study, axes, model) for model in parse_models(models)}
    for name in (name for name, cases in by_model.items() if not cases):
        reason = f"{name} has no case to run: an estimator needs 1 shot or more, and skips shifts that only change text"
        if not any(by_model.values()):
            raise UsageError(reason)
        warnings.warn(reason, stacklevel=2)
    # Model by model, so that each is loaded once.
    cases = [case for own in by_model.values() for case in own]

    store = ResultStore(Path(folder).expanduser() if folder else project.root / REPORTS_FOLDER)
    with (
        closing(store),
        run_scope(project, budget, fresh, resume) as backends,
        backends.calls.context.counting() as reuse,
    ):
        evaluator = Evaluator(project, backends=backends)
        refusal = "" if backends.budget.is_given else default_budget_refusal(evaluator, cases)
        if refusal:
            raise BudgetSpent(f"{refusal}; from Python, give budget=USD")
        runner = _Runner(evaluator, store)
        runner.run(cases, progress)
        receipt = take_receipt(backends.calls.context) if progress else None
    results = Results(runner.finished, runner.gaps, unfinished=runner.unfinished(cases))

    if receipt:
        notes = [f"note: {line}" for line in caveat_lines(results.records, notes=True)]
        notes += [f"warning: {line}" for line in caveat_lines(results.records)]
        for line in filter(None, [*notes, receipt.line(), reuse.line()]):
            print(escape_control_characters(line), file=sys.stderr)
    if runner.errors and not results.records:
        raise runner.errors[0]
    for line in missing_result_lines(runner.gaps):
        warnings.warn(f"no result for {escape_control_characters(line)}", stacklevel=2)
    if results.unfinished:
        kept = f"{len(results.records):,} of {pluralize(len(cases), 'case')} are finished and stored"
        warnings.warn(f"interrupted: {kept}; the same call resumes from there", stacklevel=2)
    return results


class _Runner:
    """Stores each case as it ends."""

    def __init__(self, evaluator: Evaluator, store: ResultStore) -> None:
        self.finished = MemoryStore(store.folder)
        self.gaps: list[MissingResult] = []
        self.errors: list[TabgateError] = []
        self._evaluator = evaluator
        self._store = store

    def run(self, cases: Sequence[Case], shown: bool) -> None:
        from tqdm import tqdm

        # A store that cannot be written should show before a model has run for an hour.
        self._store.open()
        with tqdm(total=len(cases), unit="case", disable=not shown, mininterval=0.5, miniters=0, smoothing=0) as bar:

            def within_a_case(done: int, total: int, unit: str = "prompts") -> None:
                bar.set_postfix_str(f"{done:,}/{total:,} {unit}", refresh=False)
                bar.update(0)

            try:
                for case in cases:
                    bar.set_description_str(case.model.name[:40], refresh=False)
                    self._run_case(case, within_a_case)
                    bar.set_postfix_str("", refresh=False)
                    bar.update()
            except KeyboardInterrupt:
                pass

    def unfinished(self, cases: Sequence[Case]) -> list[Case]:
        ended = {record.case for record in self.finished.records()} | {gap.case for gap in self.gaps}
        return [case for case in cases if case not in ended]

    def _run_case(self, case: Case, progress: Progress) -> None:
        try:
            with self._evaluator.context.counting() as reuse:
                result = self._evaluator.evaluate(case, progress)
        except StorageError:
            raise
        except TabgateError as error:
            gap = MissingResult(case, str(error), when=time.time())
            self._store.put_gap(gap)
            self.gaps.append(gap)
            self.errors.append(error)
            return
        record = replace(result.record(), when=time.time(), reuse=reuse.record())
        arrays = pack_arrays(result.stored_arrays())
        self._store.put(record, arrays)
        self.finished.put(record, arrays)
