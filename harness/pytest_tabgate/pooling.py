"""A pooled test that fails becomes a test of its own, so that the terminal, JUnit and the exit status all show it."""

from collections.abc import Iterable

import pytest

from pytest_tabgate.commands import accept_all_command
from pytest_tabgate.junit import add_to_suite, pooled_properties
from tabgate.gate.pooled import Pooled


def report_pooled(session: pytest.Session, pooled: Iterable[Pooled]) -> None:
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
        failure = found.explanation(accept_all_command(config))
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for report in (
            pytest.TestReport(nodeid, location, {}, "failed", failure, "call"),
            pytest.TestReport(nodeid, location, {}, "passed", None, "teardown", user_properties=properties),
        ):
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
