"""Verdicts and metrics in `--junitxml`. A pooled check that fails becomes a test of its own, there and everywhere.

- `--junitxml=PATH`: On each case, the properties `verdict`, `soundness`, each metric, `n_test`, `invalid_rate`,
  `label_mass` and, if so, `stopped_early`. For each check, `CHECK.verdict`, `.golden`, `.drop`, `.low`, `.high`,
  `.margin` and `.p_value`. On the suite, `pooled[MODEL].verdict`, `.cases`, `.drop` and `.p_value`.
- `reports/summary.md`: The outcome of the latest run or merge, short enough for a comment on a pull request. It is also
  appended to the file that `GITHUB_STEP_SUMMARY` names.

A run starts by removing the earlier run's JUnit file, `report.html`, `report.md`, `results.csv` and `no-values/`, and
`summary.md` says "failed" until the run has finished. So a run that is killed or refused leaves no pass behind. A run
of only your other tests leaves the reports as they were.

A p-value is one-sided, and that of the change that was seen, be it a drop or a gain.
"""

import math
from collections.abc import Iterable

import pytest

from pytest_tabgate.options import update_all_command
from tabgate.compare.pooled_over_cases import PooledOutcome
from tabgate.results.record import MissingResult, Record
from tabgate.results.statuses import CANNOT_TELL, ERROR

Properties = list[tuple[str, object]]


def case_properties(stored: Record | MissingResult) -> Properties:
    if isinstance(stored, MissingResult):
        return [("verdict", CANNOT_TELL if stored.failed else "skipped"), *[("soundness", ERROR)] * stored.failed]
    figures: dict[str, object] = {name: value for name, (value, *_) in stored.metrics.items() if math.isfinite(value)}
    figures |= {"n_test": stored.n_test, "invalid_rate": stored.invalid_rate, "label_mass": stored.label_mass}
    figures["stopped_early"] = stored.stopped_early or None
    for check in stored.checks:
        own = {"verdict": check.verdict, "golden": check.old}
        own |= {title: getattr(check, title) for title in ("drop", "low", "high", "margin", "p_value")}
        figures |= {f"{check.check}.{title}": value for title, value in own.items()}
    known = [(name, value) for name, value in figures.items() if value is not None]
    return [("verdict", stored.verdict), ("soundness", stored.reported_soundness), *known]


def pooled_properties(found: PooledOutcome) -> Properties:
    outcome = found.outcome
    return [("verdict", outcome.verdict), ("cases", found.cases), ("drop", outcome.drop), ("p_value", outcome.p_value)]


def add_to_suite(config: pytest.Config, properties: Iterable[tuple[str, object]]) -> None:
    """As `record_testsuite_property` does, which only a test can ask for."""
    writers = [plugin for plugin in config.pluginmanager.get_plugins() if hasattr(plugin, "add_global_property")]
    for name, value in properties:
        for writer in writers:
            writer.add_global_property(name, value)


def report_pooled(session: pytest.Session, pooled: Iterable[PooledOutcome]) -> None:
    config, hook = session.config, session.config.hook
    for found in pooled:
        name = f"pooled[{found.model}]"
        properties = pooled_properties(found)
        nodeid, location = f"tabgate::{name}", ("tabgate", None, name)
        add_to_suite(config, ((f"{name}.{key}", value) for key, value in properties))
        if not found.fails:
            # No passing report will ever take it off the list that --lf reads.
            getattr(config.pluginmanager.get_plugin("lfplugin"), "lastfailed", {}).pop(nodeid, None)
            continue
        session.testscollected += 1
        failure = found.explanation(f"{update_all_command(config)} --bench-accept-loss")
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for report in (
            pytest.TestReport(nodeid, location, {}, "failed", failure, "call"),
            pytest.TestReport(nodeid, location, {}, "passed", None, "teardown", user_properties=properties),
        ):
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
