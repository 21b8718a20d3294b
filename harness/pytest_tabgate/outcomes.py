"""What came of an item, sent on its test report so that it reaches the controller from any worker."""

import base64
import json
from collections.abc import Generator
from dataclasses import dataclass, field

import pytest

from pytest_tabgate.collection import GRIDS, case_of
from pytest_tabgate.junit import case_properties
from pytest_tabgate.options import options_of
from tabgate.case import Case
from tabgate.engines.api.wallet import Wallet
from tabgate.gate.pooled import share_of
from tabgate.gate.verdicts import VERDICTS, Verdict
from tabgate.result import Result
from tabgate.storage import pack_arrays
from tabgate.store import Summary

ATTRIBUTE, SPENDING = "tabgate_outcome", "tabgate_spending"


@dataclass
class Outcome:
    result: Result | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    gap: str = ""


OUTCOME = pytest.StashKey[Outcome]()
WALLET = pytest.StashKey[Wallet]()


def outcome_of(item: pytest.Item) -> Outcome:
    return item.stash.setdefault(OUTCOME, Outcome())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if (wallet := item.config.stash.get(WALLET, None)) and (spending := wallet.take_receipt())[0]:
        setattr(report, SPENDING, list(spending))
    case = case_of(item)
    if case is None or OUTCOME not in item.stash or (report.when == "setup" and report.passed):
        return report
    outcome = item.stash[OUTCOME]
    del item.stash[OUTCOME]
    if outcome.result:
        pooled, parts = share_of(outcome.verdicts)
        summary = outcome.result.summary() | _judged(item, case, outcome.verdicts, report) | pooled
        arrays = base64.b64encode(pack_arrays(outcome.result.stored_arrays() | parts)).decode()
    elif outcome.gap:
        summary, arrays = {"case": case.columns(), "reason": outcome.gap, "failed": report.failed}, None
    else:
        return report
    # As one string, since xdist cannot send NumPy's types.
    setattr(report, ATTRIBUTE, json.dumps([summary | {"when": report.stop}, arrays]))
    # JUnit reads them off the teardown's report, which is yet to be made.
    item.user_properties += case_properties(summary)
    return report


def _judged(item: pytest.Item, case: Case, verdicts: list[Verdict], report: pytest.TestReport) -> Summary:
    options, studies = options_of(item.config), item.config.stash[GRIDS]
    return {
        "verdict": _verdict(verdicts, report),
        "failed": report.failed,
        "checks": [verdict.record() for verdict in verdicts],
        "notes": list(dict.fromkeys(note for verdict in verdicts for note in verdict.notes)),
        "options": studies.options_beyond(case, options.axes, options.profile) if options.update else {},
        "test_file": item.nodeid.partition("::")[0],
    }


def received(report: pytest.TestReport) -> tuple[Summary, bytes | None] | None:
    """Take a result's summary and arrays off a report, or a gap and None. pytest keeps its reports to the end."""
    if (sent := vars(report).pop(ATTRIBUTE, None)) is None:
        return None
    summary, arrays = json.loads(sent)
    return summary, arrays and base64.b64decode(arrays)


def _verdict(verdicts: list[Verdict], report: pytest.TestReport) -> str:
    if failing := [verdict.name for verdict in verdicts if verdict.fails]:
        return failing[0]
    if not report.passed:
        return "failed" if report.failed else "unchecked"
    return min((verdict.name for verdict in verdicts), key=VERDICTS.index, default="unchecked")
