"""Collects each item's result and verdicts, and attaches them to its test report for the controller."""

import json
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pytest

from pytest_tabgate.collection import GRIDS, case_of
from pytest_tabgate.gating import has_golden, is_gated, must_ask_again
from pytest_tabgate.junit import case_properties
from pytest_tabgate.options import options_of
from pytest_tabgate.workers import context_of, goldens_of
from tabgate.api.shared_backends import within_run
from tabgate.compare.checks import Where
from tabgate.compare.estimation import Loss
from tabgate.compare.pooled_over_cases import with_pooled_loss
from tabgate.compare.soundness import Fault
from tabgate.core.cache_statistics import CacheStatistics
from tabgate.core.formatting import escape_control_characters, join_words
from tabgate.core.settings import GateSettings
from tabgate.core.storage import pack_arrays
from tabgate.engines.api.budget import take_receipt
from tabgate.errors import StorageError, TabgateError
from tabgate.gate.changed_rows import with_changed_rows
from tabgate.gate.goldens.golden import Golden
from tabgate.gate.limits import broken_limits
from tabgate.gate.verdicts import Verdict
from tabgate.results.record import OTHER_ROWS, Caveat, MissingResult, Record
from tabgate.results.result import Result
from tabgate.results.statuses import CANNOT_TELL, ERROR, FAILED, SOUND, UNCHECKED, most_severe

ATTRIBUTE, SPENDING, REUSE, JUDGED = "tabgate_outcome", "tabgate_spending", "tabgate_reuse", "tabgate_judged"
DESELECT = "A case that has a golden has to be compared with it. To leave it out, deselect it with -k or --deselect."
SUPPRESSED = "The test caught this failure or is marked xfail, but a failed check always fails the run."


class CheckArguments(NamedTuple):
    """The arguments of one `golden.check`."""

    metric: str | None
    where: Where | None
    margin: float | None


@dataclass
class ItemOutcome:
    """`verdicts` are on the item's own case, and `other_verdicts` on any result that the test made itself.

    While the test function is `running`, a report is one of a subtest. Under `--bench-until-sure`, `look` rows have
    been asked about, `ask_more` asks about more, and a check that passed on fewer may be `overturned`.
    """

    result: Result | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    other_verdicts: list[Verdict] = field(default_factory=list)
    other_models: list[str] = field(default_factory=list)
    gap: str = ""
    reuse: CacheStatistics = field(default_factory=CacheStatistics)
    running: bool = False
    calls: list[CheckArguments] = field(default_factory=list)
    look: int = 0
    ask_more: Callable[[int], Result] | None = None
    overturned: Verdict | None = None


OUTCOME = pytest.StashKey[ItemOutcome]()


def outcome_of(item: pytest.Item) -> ItemOutcome:
    return item.stash.setdefault(OUTCOME, ItemOutcome())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    with _within_item(item):
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    with _within_item(item):
        yield
    outcome = outcome_of(item)
    verdict = _limit_verdict(item.config, outcome.result) if outcome.result else None
    if verdict:
        outcome.verdicts.append(verdict)
        pytest.fail(escape_control_characters(verdict.explanation), pytrace=False)


@contextmanager
def _within_item(item: pytest.Item) -> Iterator[None]:
    """Count the item's model calls, and apply the run's budget and cache rules to calls from the user's own code."""
    __tracebackhide__ = True
    outcome = outcome_of(item)
    context = context_of(item.config)
    with ExitStack() as stack:
        if case_of(item) or "golden" in getattr(item, "fixturenames", ()):
            stack.enter_context(within_run(context))
            stack.enter_context(context.gating(must_ask_again(item.config, case_of(item))))
        reuse = stack.enter_context(context.counting())
        outcome.running = True
        try:
            yield
        finally:
            outcome.running = False
            outcome.reuse.add_record(reuse.record())


def _limit_verdict(config: pytest.Config, result: Result) -> Verdict | None:
    """Return a failing verdict if the result breaks an absolute limit."""
    try:
        broken = broken_limits(result, options_of(config).settings.gate)
    except TabgateError as error:
        return Verdict.of_fault(Fault(ERROR, str(error)))
    return Verdict.of_fault(Fault(FAILED, broken[0], tuple(broken[1:]))) if broken else None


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
    is_due = case is not None and has_golden(item.config, case)
    skip_reason = _skip_reason(report)
    if report.failed and not (outcome.gap or any(each.fails for each in outcome.verdicts)):
        outcome.verdicts.append(Verdict(CANNOT_TELL, FAILED))
    was_skipped = report.skipped and not any(each.fails for each in outcome.verdicts)
    if report.when != "teardown":
        _fail_if_unjudged(report, outcome, is_due)
    if outcome.reuse.tallies:
        setattr(report, REUSE, outcome.reuse.record())
    if report.passed and outcome.other_models:
        setattr(report, JUDGED, sorted(set(outcome.other_models)))
    if case is None:
        return report

    arrays = None
    stored: Record | MissingResult
    if outcome.result:
        golden = _golden_of(item.config, outcome) if is_due else None
        record = _record(item, outcome, outcome.result, golden, passed=report.passed)
        losses = [loss for verdict in outcome.verdicts for loss in verdict.losses]
        pooled = [loss for loss in losses if loss.check.pooled and not options_of(item.config).accept_loss]
        stored, influence = with_pooled_loss(record, next(iter(pooled), None))
        result = with_changed_rows(outcome.result, golden, _deciding(record, losses)) if golden else outcome.result
        arrays = pack_arrays(result.stored_arrays() | influence)
    elif outcome.gap:
        stored = MissingResult(case, outcome.gap)
    elif skip_reason or is_due:
        stored = MissingResult(case, skip_reason or "its test ended without a result", skipped=was_skipped)
    else:
        return report
    stored = replace(stored, failed=report.failed, has_golden=is_due, when=report.stop)
    # As text and bytes, since xdist cannot send NumPy's types.
    setattr(report, ATTRIBUTE, (json.dumps(stored.to_json()), arrays))
    # JUnit reads them off the teardown's report, which is yet to be made.
    item.user_properties += case_properties(stored)
    return report


def _golden_of(config: pytest.Config, outcome: ItemOutcome) -> Golden | None:
    """Return the case's golden, if the test made any check."""
    with suppress(StorageError):
        return goldens_of(config).get(outcome.result.case) if outcome.result and outcome.verdicts else None
    return None


def _deciding(record: Record, losses: list[Loss]) -> Loss | None:
    failing = [check.check for check in record.checks if check.fails]
    return min(losses, key=lambda loss: loss.check.name not in failing, default=None)


def _skip_reason(report: pytest.TestReport) -> str:
    if not report.skipped:
        return ""
    if hasattr(report, "wasxfail"):
        return f"xfail: {report.wasxfail}".removesuffix(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return f"skipped: {reason.removeprefix('Skipped').removeprefix(': ')}".removesuffix(": ")


def _fail_if_unjudged(report: pytest.TestReport, outcome: ItemOutcome, is_due: bool) -> None:
    if report.failed:
        return
    failing = [verdict for verdict in (*outcome.verdicts, *outcome.other_verdicts) if verdict.fails]
    # The further cases of a broken model are skipped, so that its one error stands out. The session fails for them.
    told_already = outcome.gap and not hasattr(report, "wasxfail")
    if failing:
        text = f"{failing[0].explanation}\n{SUPPRESSED}"
    elif is_due and not told_already and not (report.passed and outcome.verdicts):
        reason = outcome.gap or _skip_reason(report) or "its test does not call golden.check on its result"
        outcome.verdicts.append(Verdict.of_fault(Fault(UNCHECKED, reason), advice=[DESELECT]))
        text = outcome.verdicts[-1].explanation
    else:
        return
    report.outcome = "failed"
    report.longrepr = escape_control_characters(text)
    vars(report).pop("wasxfail", None)


def _record(item: pytest.Item, outcome: ItemOutcome, result: Result, golden: Golden | None, passed: bool) -> Record:
    options, verdicts = options_of(item.config), outcome.verdicts
    checks = tuple(check for verdict in verdicts for check in verdict.checks)
    best = dict(golden.best if golden else {}) | {name: value for each in verdicts for name, value in each.best.items()}
    grids = item.config.stash[GRIDS]
    _compute_checked_metrics(result, verdicts, options.settings.gate)
    return replace(
        result.record(),
        verdict=most_severe(verdict.verdict for verdict in verdicts),
        soundness=most_severe((verdict.soundness for verdict in verdicts if verdict.soundness != SOUND), default=SOUND),
        checks=checks,
        explanation="\n".join(verdict.explanation for verdict in verdicts if verdict.explanation),
        recorded=options.update and passed and bool(verdicts),
        caveats=(
            *result.caveats,
            *_overlap_caveats(result, verdicts),
            *(_checks_not_made(result, golden, [check.check for check in checks]) * passed),
        ),
        # Beside a failure, the losses that would have passed only distract.
        notes=tuple(dict.fromkeys(note for verdict in verdicts for note in verdict.notes if passed)),
        best={name: value for name, value in sorted(best.items()) if value is not None},
        reuse=outcome.reuse.record(),
        gated=is_gated(item.config, result.case.model),
        options=grids.options_beyond(result.case, options.axes, options.profile) if options.update else {},
        test_file=item.nodeid.partition("::")[0],
    )


def _compute_checked_metrics(result: Result, verdicts: list[Verdict], limits: GateSettings) -> None:
    """Look up each metric that a check or a limit names, so that its record and the reports hold it."""
    checked = [check.check.partition(" where ")[0] for verdict in verdicts for check in verdict.checks]
    for name in [*checked, *limits.checks, *(name for _, name, _ in limits.metric_limits)]:
        with suppress(KeyError):
            result.metrics[name]


def _overlap_caveats(result: Result, verdicts: list[Verdict]) -> list[Caveat]:
    overlaps = dict.fromkeys(verdict.overlap for verdict in verdicts if verdict.overlap)
    return [Caveat(result.case.dataset, f"{OTHER_ROWS} {text}", text) for text in overlaps]


def _checks_not_made(result: Result, golden: Golden | None, made: list[str]) -> list[Caveat]:
    said = []
    if made and result.task != "regression" and not result.sample.probabilistic:
        said.append("it gives no probabilities, so its calibration is not checked")
    if made and result.sample.score_kind == "labels":
        said = ["it gives only labels, so its decisions are checked, and not its ranking or calibration"]
    dropped = [name for name in golden.checks if name not in made] if golden else []
    if dropped:
        said.append(f"the golden records checks that the test does not make: {join_words(dropped)}")
    return [Caveat(result.case.model.name, f"gate {text}", text) for text in said]


def take_outcome(report: pytest.TestReport) -> tuple[Record, bytes] | MissingResult | None:
    """Remove a result or a gap from a report and return it. pytest keeps all reports, so this frees the memory."""
    if ATTRIBUTE not in vars(report):
        return None
    text, arrays = vars(report).pop(ATTRIBUTE)
    stored = json.loads(text)
    return (Record.from_json(stored), arrays) if arrays else MissingResult.from_json(stored)
