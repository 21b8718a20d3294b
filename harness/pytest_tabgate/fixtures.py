"""The fixtures: `case`, `result`, `golden`, `engines` and `api_clients`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import pytest

from pytest_tabgate.commands import accept_command
from pytest_tabgate.options import options_of
from pytest_tabgate.outcomes import WALLET, outcome_of
from pytest_tabgate.progress import showing_progress
from pytest_tabgate.workers import context_of, golden_copies
from tabgate.case import Case
from tabgate.errors import AlreadyFailed, CannotRun, DatabaseError, TabgateError
from tabgate.evaluation import Evaluator
from tabgate.gate.checks import Where, make_check
from tabgate.gate.goldens import Goldens
from tabgate.gate.verdicts import Rules, Verdict, judge
from tabgate.models.pool import ApiClients, Engines
from tabgate.reports.notes import printable
from tabgate.result import Result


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
        """Fail if `result` is worse than its golden. The default metric is `result.main_metric`.

        `where` keeps to a subgroup of the test rows. `floor` replaces the project's, and with a `tolerance` any larger
        drop fails, with no test of significance.

        >>> golden.check(result, "ece", floor=0.03)
        >>> golden.check(result, "roc_auc", where={"sex": 0})
        >>> golden.check(result, "accuracy", where="age < 25", tolerance=0.02)
        """
        __tracebackhide__ = True
        options, case = options_of(self._item.config), result.case
        try:
            check = make_check(result, options.settings.gate, metric, where, floor=floor, tolerance=tolerance)
            family, command = self._goldens.family(case.model.name), accept_command(self._item, case)
            rules = Rules(family, options.strict, options.update, command)
            verdict = judge(result, self._goldens.get(case), check, rules)
        except TabgateError as error:
            verdict = Verdict("error", fails=True, explanation=f"error: {error}")
        outcome_of(self._item).verdicts.append(verdict)
        if verdict.fails:
            pytest.fail(printable(verdict.explanation), pytrace=False)
        return verdict


@pytest.fixture(scope="session")
def _tabgate_evaluator(pytestconfig: pytest.Config) -> Iterator[Evaluator]:
    with closing(Evaluator(options_of(pytestconfig).settings, context_of(pytestconfig))) as evaluator:
        pytestconfig.stash[WALLET] = evaluator.backends.api_clients.wallet
        yield evaluator


@pytest.fixture(scope="session")
def _tabgate_goldens(pytestconfig: pytest.Config) -> Goldens:
    return Goldens(options_of(pytestconfig).golden_dir, golden_copies(pytestconfig))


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
    if not isinstance(point := getattr(request, "param", None), Case):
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
def golden(request: pytest.FixtureRequest, _tabgate_goldens: Goldens) -> GoldenCheck:
    """The gate: `golden.check(result, "roc_auc")`."""
    return GoldenCheck(_tabgate_goldens, request.node)
