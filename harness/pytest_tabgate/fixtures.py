"""The fixtures: `case`, `result`, `golden`, `engines` and `api_clients`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import pytest

from pytest_tabgate.collection import case_of
from pytest_tabgate.options import accept_command, options_of
from pytest_tabgate.outcomes import outcome_of
from pytest_tabgate.progress import showing_progress
from pytest_tabgate.workers import context_of, goldens_of
from tabgate.core.wording import printable
from tabgate.errors import AlreadyFailed, CannotRun, DatabaseError, TabgateError
from tabgate.gate.checks import Where, make_checks
from tabgate.gate.goldens import Goldens
from tabgate.gate.verdicts import Rules, Verdict, gravest, judge_all
from tabgate.models.backends import ApiClients, Engines
from tabgate.running.case import Case
from tabgate.running.evaluation import Evaluator
from tabgate.running.result import Result


@dataclass(frozen=True, repr=False)
class GoldenCheck:
    _goldens: Goldens
    _item: pytest.Item

    def check(
        self,
        result: Result,
        metric: str | None = None,
        *,
        where: Where | None = None,
        floor: float | None = None,
        tolerance: float | None = None,
    ) -> Verdict:
        """Fail if `result` is worse than its golden, and return the gravest verdict if it is not.

        Args:
            result: The fixture of that name.
            metric: Without it, the checks of the setting `gate.checks` are made, or else that of `result.main_metric`.
            where: Keeps to a subgroup of the test rows.
            floor: Replaces the project's.
            tolerance: Any larger drop fails, with no test of significance.

        >>> def test_release(result, golden):
        ...     golden.check(result, "ece", floor=0.03)
        ...     golden.check(result, "roc_auc", where={"sex": 0})
        ...     golden.check(result, "accuracy", where="age < 25", tolerance=0.02)
        """
        __tracebackhide__ = True
        options = options_of(self._item.config)
        outcome = outcome_of(self._item)
        limits = options.settings.gate
        try:
            checks = make_checks(result, limits, metric, where, floor=floor, tolerance=tolerance)
            rules = Rules(
                family=self._goldens.family(result.case.model.name),
                strict=options.strict,
                update=options.update,
                accept=accept_command(self._item, result.case),
                reset_best=options.reset_best,
            )
            verdicts = judge_all(result, self._goldens.get(result.case), checks, rules, listed=not metric)
        except TabgateError as error:
            verdicts = [Verdict("error", fails=True, explanation=f"error: {error}")]

        if not isinstance(result, Result):
            outcome.verdicts += verdicts
        elif result.case == case_of(self._item):
            outcome.result = outcome.result or result
            outcome.verdicts += verdicts
        else:
            outcome.other_verdicts += verdicts
        verdict = gravest(verdicts)
        if verdict.fails:
            pytest.fail(printable(verdict.explanation), pytrace=False)
        return verdict


@pytest.fixture(scope="session")
def _tabgate_evaluator(pytestconfig: pytest.Config) -> Iterator[Evaluator]:
    with closing(Evaluator(options_of(pytestconfig).settings, context_of(pytestconfig))) as evaluator:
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
    outcome = outcome_of(request.node)
    try:
        with showing_progress(request.config, case) as progress:
            outcome.result = _tabgate_evaluator.evaluate(case, progress)
    except TabgateError as error:
        outcome.gap = str(error)
        if isinstance(error, DatabaseError):
            request.session.shouldfail = "the call cache cannot be used"
        lenient = isinstance(error, CannotRun) and not options_of(request.config).strict
        if lenient or isinstance(error, AlreadyFailed):
            raise pytest.skip.Exception(outcome.gap) from None
        raise pytest.fail.Exception(outcome.gap, pytrace=False) from None
    return outcome.result


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> GoldenCheck:
    """The gate: `golden.check(result, "roc_auc")`."""
    return GoldenCheck(goldens_of(request.config), request.node)
