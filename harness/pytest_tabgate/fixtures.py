"""The fixtures: `case`, `result`, `golden`, `engines` and `api_clients`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pytest

from pytest_tabgate.collection import case_of
from pytest_tabgate.gating import evaluator_of, has_golden, is_gated
from pytest_tabgate.item_outcomes import CheckArguments, ItemOutcome, outcome_of
from pytest_tabgate.options import options_of, update_command
from pytest_tabgate.plan import check_default_budget
from pytest_tabgate.progress import showing_progress
from pytest_tabgate.workers import goldens_of
from tabgate.compare.checks import Where, make_checks
from tabgate.compare.decision import ErrorRates
from tabgate.compare.soundness import Fault
from tabgate.core.formatting import escape_control_characters
from tabgate.errors import AlreadyFailed, CannotRun, DatabaseError, TabgateError, UsageError
from tabgate.gate.early_stopping import FIRST_LOOK, early_levels, is_settled
from tabgate.gate.failure_messages import UpdateCommands
from tabgate.gate.verdicts import GateRules, Verdict, judge
from tabgate.models.backends import ApiClients, Engines
from tabgate.results.case_definition import Case
from tabgate.results.result import Result
from tabgate.results.statuses import ERROR, PASSED
from tabgate.running.evaluation import Evaluator

REPLACED = ("floor", "tolerance")


@dataclass(frozen=True, repr=False)
class GoldenCheck:
    _item: pytest.Item

    def check(
        self,
        result: Result,
        metric: str | None = None,
        *,
        where: Where | None = None,
        margin: float | None = None,
        **others: object,
    ) -> Verdict:
        """Fail unless `result` is shown to be no worse than its golden.

        It returns what it found, with `verdict`, `soundness` and `checks`. A model that has no goldens is `measured`.

        Args:
            result: The fixture of that name.
            metric: Without it, the checks of the setting `gate.checks` are made.
            where: Checks only a subgroup of the test rows, which then has to pass however small it is.
            margin: The loss that you accept, in place of the project's.

        >>> def test_release(result, golden):
        ...     golden.check(result)
        ...     golden.check(result, "roc_auc", where={"sex": 0})
        ...     golden.check(result, "accuracy", where="age < 25", margin=0.1)
        """
        __tracebackhide__ = True
        outcome = outcome_of(self._item)
        is_own = not isinstance(result, Result) or result.case == case_of(self._item)
        try:
            _check_arguments(result, metric, others)
            if is_own:
                outcome.result = outcome.result or result
            verdict = self._until_sure(result, CheckArguments(metric, where, margin), outcome)
        except TabgateError as error:
            verdict = Verdict.of_fault(Fault(ERROR, str(error)))
        (outcome.verdicts if is_own else outcome.other_verdicts).append(verdict)
        if not is_own and verdict.verdict == PASSED:
            outcome.other_models.append(result.case.model.name)
        failed = verdict if verdict.fails else outcome.overturned
        if failed:
            pytest.fail(escape_control_characters(failed.explanation), pytrace=False)
        return verdict

    def _until_sure(self, result: Result, call: CheckArguments, outcome: ItemOutcome) -> Verdict:
        """Judge the result. While that is not settled, ask about more rows and repeat the test's earlier checks too."""
        limits = options_of(self._item.config).settings.gate
        verdict = self._judged(result, call)
        earlier = outcome.verdicts
        while result.stopped_early and outcome.ask_more and not is_settled([*earlier, verdict], result, limits):
            # The test holds this very object.
            vars(result).update(vars(outcome.ask_more(2 * outcome.look)))
            outcome.look *= 2
            *earlier, verdict = (self._judged(result, each) for each in [*outcome.calls, call])
            outcome.verdicts[:] = earlier
            outcome.overturned = next((each for each in earlier if each.fails), None)
        if result is outcome.result:
            outcome.calls.append(call)
        return verdict

    def _judged(self, result: Result, call: CheckArguments) -> Verdict:
        config = self._item.config
        options, goldens = options_of(config), goldens_of(config)
        limits, model = options.settings.gate, result.case.model
        checks = make_checks(result.whole, limits, *call)
        golden = None if options.measure_only else goldens.get(result.case)
        # The Bonferroni correction counts all of the model's goldens, so a verdict does not depend on the selection.
        of_a_case = max(len(checks), len(golden.checks) if golden else 0)
        levels = ErrorRates.of(limits.alpha, goldens.count(model.name) * of_a_case)
        rules = GateRules(
            limits=limits,
            levels=early_levels(levels, result.all_rows) if result.all_rows else levels,
            gated=is_gated(config, model),
            update=options.update,
            accept_loss=options.accept_loss,
            reset_best=options.reset_best,
            commands=UpdateCommands(partial(update_command, self._item, result.case)),
        )
        return judge(result, golden, checks, rules, listed=not call.metric)


def _check_arguments(result: object, metric: object, others: dict[str, object]) -> None:
    if not isinstance(result, Result) or not isinstance(metric, str | None):
        raise UsageError('golden.check takes the result and one metric, as in golden.check(result, "roc_auc")')
    for name in others:
        if name in REPLACED:
            raise UsageError(f"golden.check no longer takes {name}=; give margin=, the loss that you accept")
        raise UsageError(f"golden.check takes where= and margin=, and no {name}=")


@pytest.fixture(scope="session")
def _tabgate_evaluator(pytestconfig: pytest.Config) -> Iterator[Evaluator]:
    with closing(evaluator_of(pytestconfig)) as evaluator:
        yield evaluator


@pytest.fixture(scope="session")
def engines(_tabgate_evaluator: Evaluator) -> Engines:
    """The run's local engines by model spec, each loaded on first use: `engines["smollm2-135m"].score(...)`."""
    return _tabgate_evaluator.backends.engines


@pytest.fixture(scope="session")
def api_clients(_tabgate_evaluator: Evaluator) -> ApiClients:
    """The run's API engines by model spec, within its budget: `api_clients["gpt-4o-mini"].generate(...)`."""
    return _tabgate_evaluator.backends.api_clients


@pytest.fixture
def case(request: pytest.FixtureRequest) -> Case:
    """This item's point of the grid."""
    point = getattr(request, "param", None)
    if not isinstance(point, Case):
        pytest.fail("the fixtures case and result need @grid(...) on the test", pytrace=False)
    return point


@pytest.fixture
def result(case: Case, request: pytest.FixtureRequest, _tabgate_evaluator: Evaluator) -> Result:
    """The predictions and metrics of this item's case."""
    config, outcome = request.config, outcome_of(request.node)
    options = options_of(config)
    is_checked = "golden" in request.fixturenames

    def evaluate(first: int | None) -> Result:
        with showing_progress(config, case) as progress:
            return _tabgate_evaluator.evaluate(case, progress, first)

    if options.until_sure and is_checked and not options.update and has_golden(config, case):
        outcome.ask_more, outcome.look = evaluate, FIRST_LOOK
    try:
        check_default_budget(request.session, _tabgate_evaluator, case)
        outcome.result = evaluate(outcome.look or None)
    except TabgateError as error:
        outcome.gap = str(error)
        if isinstance(error, DatabaseError):
            request.session.shouldfail = "the call cache cannot be used"
        is_due = options.strict or (is_checked and is_gated(config, case.model))
        is_due = has_golden(config, case) or (is_due and not options.update)
        if isinstance(error, AlreadyFailed) or (isinstance(error, CannotRun) and not is_due):
            raise pytest.skip.Exception(outcome.gap) from None
        raise pytest.fail.Exception(outcome.gap, pytrace=False) from None
    return outcome.result


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> GoldenCheck:
    """The gate: `golden.check(result)`."""
    return GoldenCheck(request.node)
