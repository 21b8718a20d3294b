"""Removes the earlier run's summary, reports and JUnit file before anything in this run can fail."""

from contextlib import suppress
from pathlib import Path

import pytest

from pytest_tabgate.options import is_worker
from tabgate.core.settings import project_root
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.stale_files import EarlierReports

EARLIER_REPORTS = pytest.StashKey[EarlierReports]()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    given, here = config.option, config.invocation_params.dir
    only_informs = (
        "help",
        "markers",
        "showfixtures",
        "show_fixtures_per_test",
        "cacheshow",
        "collectonly",
        "bench_plan",
    )
    if is_worker(config) or any(getattr(given, name, False) for name in only_informs):
        return
    usual = project_root(config.rootpath) / REPORTS_FOLDER
    earlier = EarlierReports(here / Path(given.bench_dir).expanduser() if given.bench_dir else usual)
    earlier.hide()
    config.stash[EARLIER_REPORTS] = earlier
    config.add_cleanup(earlier.discard)
    if getattr(given, "xmlpath", None):
        junit = here / Path(given.xmlpath).expanduser()
        with suppress(OSError):
            if junit.is_file():
                junit.unlink()


def keep_earlier_reports(config: pytest.Config) -> None:
    """Call this after a run that has changed no result, such as one of the project's other tests."""
    if EARLIER_REPORTS in config.stash:
        config.stash[EARLIER_REPORTS].restore()
