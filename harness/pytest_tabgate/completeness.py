"""Fails a run that left a gated model unchecked, for example because its cases were skipped.

A model that has goldens is *gated*. So is every model when `CI` is set, or under `--bench-strict`. Any other is only
*measured*, and so are all under `--bench-measure`. A gated model fails a run when:

- a case that calls `golden.check` does not pass, has no golden, or has no result;
- a case has a golden, and is skipped, is `xfail`, or never calls `golden.check`;
- a file that has goldens is skipped whole, or `pytest.exit` ends the run;
- a check fails, and the test catches that or is `xfail`;
- none of its cases was compared with a golden, though `--model` names it or some of them ran.

To leave a case out of a gate, deselect it with `-k` or `--deselect`.

The exit status is:

- 0: Every check of every gated model passed, and nothing else failed. A case of a measured model is skipped, with one
  line in the summary, if its table is unavailable, its prompt is over the context length, or the model does not suit
  it.
- 1: The gate or one of your assertions failed, no case at all could be evaluated, or a case ended in an error. It is an
  error if weights cannot be loaded, a service refuses a model, the budget is spent, or a file is not the declared
  table. Later cases with the same cause are skipped.
- 4: A name is unknown or a value is wrong. Nothing runs, and near matches are listed.
"""

import pytest

from pytest_tabgate.gating import is_gated
from pytest_tabgate.item_outcomes import JUDGED
from pytest_tabgate.options import Options, update_all_command
from pytest_tabgate.terminal_summary import RunSummary
from tabgate.core.formatting import pluralize
from tabgate.gate.goldens.files import GoldenFiles, GoldenSummary
from tabgate.reports.chapters.conclusion import NOTHING_EVALUATED, nothing_judged, was_judged

STOPPED = "the run stopped early"
REGULAR = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Completeness:
    """Runs on the controller. `other_checks` has the model of each result that a test made and judged itself."""

    def __init__(self, session: pytest.Session, options: Options) -> None:
        self.other_checks: list[str] = []
        self._session = session
        self._options = options
        # Before an update gives any of them goldens.
        self._gated = [model.name for model in options.models if is_gated(session.config, model)]
        self._finished: set[str] = set()
        self._skipped_files: set[str] = set()
        self._collection_failed = False
        self._worker_crashed = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collection_failed |= report.failed
        if report.skipped:
            self._skipped_files.add(str(report.nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.other_checks += getattr(report, JUDGED, [])

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._finished.add(nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self) -> None:
        self._worker_crashed = True

    @property
    def broke(self) -> bool:
        return self._collection_failed or self._worker_crashed or self._session.exitstatus not in REGULAR

    def errors(self, run: RunSummary) -> list[str]:
        """Return the reasons to fail a run that pytest itself would pass."""
        tried = run.records or any(not gap.skipped for gap in run.gaps)
        if tried and all(record.unanswered for record in run.records):
            return [NOTHING_EVALUATED]
        if self._session.exitstatus != pytest.ExitCode.OK:
            return []
        errors = []
        # As when a plugin runs a test again until it passes.
        failed = [record.case.id for record in run.records if record.failed]
        if failed:
            errors.append(f"{pluralize(len(failed), 'case')} failed and passed only on a retry, such as {failed[0]}")
        errors += self._skipped_with_goldens()
        judged = {record.case.id for record in run.records}
        lost = [gap for gap in run.gaps if gap.has_golden and gap.case.id not in judged]
        if lost:
            errors.append(f"{pluralize(len(lost), 'case')} with a golden had no result")
        # As after pytest.exit(returncode=0).
        if self._gated_models_in_run(run) and len(self._finished) < self._session.testscollected:
            errors.append(STOPPED)
        return errors or self._unjudged_models(run)

    def other_failures(self, run: RunSummary) -> list[str]:
        """Return the reasons why pytest fails the run, other than its cases and pooled checks."""
        session = self._session
        faults = []
        ours = sum(entry.failed for entry in run.outcomes) + sum(each.fails for each in run.pooled)
        if self._collection_failed:
            faults.append("some tests could not be collected")
        elif session.testsfailed > ours:
            faults.append(f"{pluralize(session.testsfailed - ours, 'other test')} failed")
        if session.shouldfail or session.exitstatus not in REGULAR:
            faults.append(STOPPED)
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and not self._options.shard:
            faults.append("no test was selected")
        if session.exitstatus == pytest.ExitCode.TESTS_FAILED and not (faults or ours):
            faults.append("pytest failed the run")
        return faults

    def models_with_no_case(self, run: RunSummary) -> list[str]:
        """Return a warning for each model that `--model` names and that no selected case is for."""
        ran = {entry.case.model.name for entry in (*run.outcomes, *run.skipped)}
        if not ran or self._options.shard or len(self._finished) < self._session.testscollected:
            return []
        return [f"no selected case is for the model {name}" for name in self._options.written if name not in ran]

    def _gated_models_in_run(self, run: RunSummary) -> list[str]:
        """The gated models that this run is about. A run of the project's other tests is about none."""
        ran = {entry.case.model.name for entry in (*run.outcomes, *run.skipped)}
        if self._options.written or (self._session.config.option.bench_strict and not ran):
            return self._gated
        return [name for name in self._gated if name in ran]

    def _unjudged_models(self, run: RunSummary) -> list[str]:
        if self._options.update or self._left_to_merge(run):
            return []
        judged = {record.case.model.name for record in run.records if was_judged(record)} | set(self.other_checks)
        if self.other_checks and not self._options.written:
            return []
        goldens = GoldenFiles(self._options.golden_dir)
        command = update_all_command(self._session.config)
        return [
            nothing_judged(name) + ("" if goldens.has(name) else f"; it has none, so record them with: {command}")
            for name in self._gated_models_in_run(run)
            if name not in judged
        ]

    def _skipped_with_goldens(self) -> list[str]:
        lines = []
        for file in sorted(self._skipped_files):
            places = (f"{file}::", f"{file}/")
            count = sum(f"{listed.test_file}::".startswith(places) for listed in self._listing())
            if count:
                lines.append(f"{file} was skipped, and has {pluralize(count, 'golden')}")
        return lines

    def _left_to_merge(self, run: RunSummary) -> bool:
        """Whether this is a shard that may hold no judged case, which only `tabgate merge` can decide."""
        if not self._options.shard or self._options.shard[1] == 1:
            return False
        return not (run.records or run.gaps or run.skipped) or bool(self._listing())

    def _listing(self) -> list[GoldenSummary]:
        goldens = GoldenFiles(self._options.golden_dir)
        return [listed for name in self._gated for listed in goldens.listing(name)]
