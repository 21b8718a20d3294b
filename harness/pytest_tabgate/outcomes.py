"""What came of an item, sent on its test report so that it reaches the controller from any worker."""

import json
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

import pytest

from pytest_tabgate.collection import GRIDS, case_of
from pytest_tabgate.junit import case_properties
from pytest_tabgate.options import options_of
from pytest_tabgate.workers import context_of, goldens_of
from tabgate.api.process import within_run
from tabgate.core.context import Reuse
from tabgate.core.storage import pack_arrays
from tabgate.core.wording import printable
from tabgate.engines.api.budget import take_receipt
from tabgate.errors import StorageError, TabgateError
from tabgate.gate.changes import may_have_changed, with_changes
from tabgate.gate.pooled import with_verdicts
from tabgate.gate.review import Review, broken_limits, review
from tabgate.gate.verdicts import Verdict, gravest
from tabgate.running.case import Case
from tabgate.running.record import Gap, Record
from tabgate.running.result import Result

ATTRIBUTE, SPENDING, REUSE, JUDGED = "tabgate_outcome", "tabgate_spending", "tabgate_reuse", "tabgate_judged"
STRICT = "--bench-strict does not pass a case that has a golden and was not judged; deselect it with -k or --deselect"
SUPPRESSED = "the test let this failure pass, and --bench-strict does not"


@dataclass
class Outcome:
    """`verdicts` are on the item's own case, and `other_verdicts` on any result that the test made itself.

    While the test function is `running`, a report is one of a subtest.
    """

    result: Result | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    other_verdicts: list[Verdict] = field(default_factory=list)
    gap: str = ""
    review: Review = field(default_factory=Review)
    reuse: Reuse = field(default_factory=Reuse)
    running: bool = False


OUTCOME = pytest.StashKey[Outcome]()


def outcome_of(item: pytest.Item) -> Outcome:
    return item.stash.setdefault(OUTCOME, Outcome())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    with _watching(item):
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    with _watching(item):
        yield
    outcome = outcome_of(item)
    verdict = _after_the_checks(item.config, outcome, outcome.result) if outcome.result else None
    if verdict:
        outcome.verdicts.append(verdict)
        pytest.fail(printable(verdict.explanation), pytrace=False)


@contextmanager
def _watching(item: pytest.Item) -> Iterator[None]:
    """Count the calls of models. In a test of the gate, those of the user's own code keep to the run's rules."""
    __tracebackhide__ = True
    outcome = outcome_of(item)
    context = context_of(item.config)
    with ExitStack() as stack:
        if case_of(item) or "golden" in getattr(item, "fixturenames", ()):
            stack.enter_context(within_run(context))
        reuse = stack.enter_context(context.counting())
        outcome.running = True
        try:
            yield
        finally:
            outcome.running = False
            outcome.reuse.add_record(reuse.record())


def _after_the_checks(config: pytest.Config, outcome: Outcome, result: Result) -> Verdict | None:
    """Review the case of a test that passed. Returns a verdict if it fails after all."""
    limits = options_of(config).settings.gate
    try:
        broken = broken_limits(result, limits)
        if broken:
            return Verdict("failed", fails=True, explanation="\n".join(f"failed: {line}" for line in broken))
        # A test that makes no check has no use for its golden, even a damaged one.
        if outcome.verdicts:
            outcome.review = review(result, goldens_of(config).get(result.case), outcome.verdicts, limits)
    except TabgateError as error:
        return Verdict("error", fails=True, explanation=f"error: {error}")
    return None


# The outermost wrapper, so that it sees what xfail has made of a report.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    receipt = take_receipt(context_of(item.config))
    if any(receipt):
        setattr(report, SPENDING, list(receipt))
    outcome = item.stash.get(OUTCOME, None)
    if outcome is None or outcome.running or (report.when == "setup" and report.passed):
        return report
    del item.stash[OUTCOME]

    case = case_of(item)
    has_golden = case is not None and _has_golden(item.config, case)
    skip_reason = _skip_reason(report)
    verdict = _verdict(outcome.verdicts, report)
    if options_of(item.config).strict and report.when != "teardown":
        _fail_if_unjudged(report, outcome, has_golden)
    if outcome.reuse.tallies:
        setattr(report, REUSE, outcome.reuse.record())
    if report.passed and outcome.other_verdicts:
        setattr(report, JUDGED, gravest(outcome.other_verdicts).name in ("ok", "improved", "inconclusive"))
    if case is None:
        return report

    arrays = None
    stored: Record | Gap
    if outcome.result:
        stored, influence = with_verdicts(_record(item, outcome, outcome.result, verdict), outcome.verdicts)
        result = _with_changes(item.config, outcome.result, outcome.verdicts)
        arrays = pack_arrays(result.stored_arrays() | influence)
    elif outcome.gap:
        stored = Gap(case, outcome.gap)
    elif skip_reason or has_golden:
        stored = Gap(case, skip_reason or "its test ended without a result", skipped=verdict == "unchecked")
    else:
        return report
    stored = replace(stored, failed=report.failed, has_golden=has_golden, when=report.stop)
    # As text and bytes, since xdist cannot send NumPy's types.
    setattr(report, ATTRIBUTE, (json.dumps(stored.to_json()), arrays))
    # JUnit reads them off the teardown's report, which is yet to be made.
    item.user_properties += case_properties(stored)
    return report


def _with_changes(config: pytest.Config, result: Result, verdicts: list[Verdict]) -> Result:
    golden = None
    if may_have_changed(verdicts):
        with suppress(StorageError):
            golden = goldens_of(config).get(result.case)
    return with_changes(result, golden, verdicts) if golden else result


def _has_golden(config: pytest.Config, case: Case) -> bool:
    with suppress(StorageError):
        return goldens_of(config).get(case) is not None
    return True


def _skip_reason(report: pytest.TestReport) -> str:
    if not report.skipped:
        return ""
    if hasattr(report, "wasxfail"):
        return f"xfail: {report.wasxfail}".removesuffix(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return f"skipped: {reason.removeprefix('Skipped').removeprefix(': ')}".removesuffix(": ")


def _fail_if_unjudged(report: pytest.TestReport, outcome: Outcome, has_golden: bool) -> None:
    if report.failed:
        return
    failing = [verdict for verdict in (*outcome.verdicts, *outcome.other_verdicts) if verdict.fails]
    # The further cases of a broken model are skipped, so that its one error stands out. The session fails for them.
    told_already = outcome.gap and not hasattr(report, "wasxfail")
    if failing:
        text = f"{gravest(failing).explanation}\n{SUPPRESSED}"
    elif has_golden and not told_already and not (report.passed and outcome.verdicts):
        reason = outcome.gap or _skip_reason(report) or "its test does not call golden.check on its result"
        text = f"not checked: {reason}\n{STRICT}"
    else:
        return
    report.outcome = "failed"
    report.longrepr = printable(text)
    vars(report).pop("wasxfail", None)


def _verdict(verdicts: list[Verdict], report: pytest.TestReport) -> str:
    failing = [verdict for verdict in verdicts if verdict.fails]
    if failing:
        return gravest(failing).name
    if report.failed:
        return "failed"
    return gravest(verdicts).name if verdicts and report.passed else "unchecked"


def _record(item: pytest.Item, outcome: Outcome, result: Result, verdict: str) -> Record:
    options = options_of(item.config)
    grids = item.config.stash[GRIDS]
    notes = [*(note for each in outcome.verdicts for note in each.notes), *outcome.review.losses]
    # Beside a failure, the losses that would have passed only distract.
    if any(each.fails for each in outcome.verdicts):
        notes = []
    return replace(
        result.record(),
        verdict=verdict,
        caveats=(*result.caveats, *outcome.review.caveats),
        notes=tuple(dict.fromkeys(notes)),
        best={} if options.reset_best else outcome.review.best,
        reuse=outcome.reuse.record(),
        strict=options.strict,
        options=grids.options_beyond(result.case, options.axes, options.profile) if options.update else {},
        test_file=item.nodeid.partition("::")[0],
    )


def received(report: pytest.TestReport) -> tuple[Record, bytes] | Gap | None:
    """Take a result with its arrays, or a gap, off a report. pytest keeps its reports to the end."""
    if ATTRIBUTE not in vars(report):
        return None
    text, arrays = vars(report).pop(ATTRIBUTE)
    stored = json.loads(text)
    return (Record.from_json(stored), arrays) if arrays else Gap.from_json(stored)
