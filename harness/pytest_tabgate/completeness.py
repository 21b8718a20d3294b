"""What a run as a whole left unchecked. Under `--bench-strict` that is an error, and otherwise a warning.

A run that pytest passes is not checked, and fails under `--bench-strict`, when:

- a case has no golden, or no result;
- a case has a golden, and is skipped, is `xfail`, or never calls `golden.check`;
- a file that has goldens is skipped whole, or `pytest.exit` ends the run;
- a check fails, and the test catches that or is `xfail`;
- no case was compared with a golden;
- a drop is over the ceiling, on too few rows to confirm it.

It is also not checked when an API's replies came from the cache, which a strict run asks again; when a model that
`--model` names has no selected case; and under `--bench-update`, which accepts what it finds.

The exit status is:

- 0: Nothing failed. A case is skipped, with one line in the summary, if its table cannot be had, its prompt is over the
  context length, or the model does not suit its task.
- 1: The gate or one of your assertions failed, no case at all could be evaluated, or a case ended in an error. It is an
  error if weights cannot be loaded, a service refuses a model, the budget is spent, or a file is not the declared
  table. Later cases with the same cause are skipped. Under `--bench-strict`, the skips above are errors too.
- 4: A name is unknown or a value is wrong. Nothing runs, and near matches are listed.
"""

import pytest

from pytest_tabgate.options import Options
from pytest_tabgate.outcomes import JUDGED
from pytest_tabgate.summary import Run
from tabgate.core.wording import counted
from tabgate.gate.goldens import Goldens, Listing
from tabgate.reports.notes import NOTHING_EVALUATED, NOTHING_JUDGED, was_judged

STOPPED = "the run stopped early"
REGULAR = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Completeness:
    """On the controller. `other_checks` counts the tests that judged a result of their own making."""

    def __init__(self, session: pytest.Session, options: Options) -> None:
        self.other_checks = 0
        self._session = session
        self._options = options
        self._finished: set[str] = set()
        self._skipped_files: set[str] = set()
        self._collection_failed = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collection_failed |= report.failed
        if report.skipped:
            self._skipped_files.add(str(report.nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.other_checks += getattr(report, JUDGED, False)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._finished.add(nodeid)

    @property
    def broke(self) -> bool:
        return self._collection_failed or self._session.exitstatus not in REGULAR

    def errors(self, run: Run) -> list[str]:
        """What fails a run that pytest itself would pass."""
        tried = run.records or any(not gap.skipped for gap in run.gaps)
        if tried and all(record.unanswered for record in run.records):
            return [NOTHING_EVALUATED]
        if self._session.exitstatus != pytest.ExitCode.OK:
            return []
        errors = []
        # As when a plugin runs a test again until it passes.
        failed = [record.case.id for record in run.records if record.failed]
        if failed:
            errors.append(f"{counted(len(failed), 'case')} failed before passing, such as {failed[0]}")
        if self._options.strict:
            errors += self._left_out()
            judged = {record.case.id for record in run.records}
            lost = [gap for gap in run.gaps if gap.has_golden and gap.case.id not in judged]
            if lost:
                errors.append(f"{counted(len(lost), 'case')} with a golden had no result")
            if not (errors or self.other_checks or any(map(was_judged, run.records)) or self._left_to_merge(run)):
                errors.append(NOTHING_JUDGED)
        return errors

    def other_failures(self, run: Run) -> list[str]:
        """Why pytest fails the run, beyond its cases and pooled tests."""
        session = self._session
        faults = []
        ours = sum(entry.failed for entry in run.outcomes) + sum(each.fails for each in run.pooled)
        if self._collection_failed:
            faults.append("some tests could not be collected")
        elif session.testsfailed > ours:
            faults.append(f"{counted(session.testsfailed - ours, 'other test')} failed")
        if session.shouldfail or session.exitstatus not in REGULAR:
            faults.append(STOPPED)
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and not self._options.shard:
            faults.append("no test was selected")
        if session.exitstatus == pytest.ExitCode.TESTS_FAILED and not (faults or ours):
            faults.append("pytest failed the run")
        return faults

    def doubts(self, run: Run) -> list[str]:
        """Why the run does not count as checked, though it may pass."""
        doubts = [line for line in self._left_out() if line not in run.errors]
        ran = {entry.case.model.name for entry in (*run.outcomes, *run.skipped)}
        if ran and not self._options.shard and self._ran_all:
            doubts += [f"no selected case is for the model {name}" for name in self._options.written if name not in ran]
        return doubts

    @property
    def _ran_all(self) -> bool:
        return len(self._finished) >= self._session.testscollected

    def _left_out(self) -> list[str]:
        lines = []
        # As after pytest.exit(returncode=0).
        if self._session.exitstatus == pytest.ExitCode.OK and not self._ran_all:
            lines.append(STOPPED)
        for file in sorted(self._skipped_files):
            places = (f"{file}::", f"{file}/")
            count = sum(f"{listed.test_file}::".startswith(places) for listed in self._listing())
            if count:
                lines.append(f"{file} was skipped, and has {counted(count, 'golden')}")
        return lines

    def _left_to_merge(self, run: Run) -> bool:
        """A shard may hold none of the cases that are judged."""
        if not self._options.shard or self._options.shard[1] == 1:
            return False
        return not (run.records or run.gaps or run.skipped) or bool(self._listing())

    def _listing(self) -> list[Listing]:
        goldens = Goldens(self._options.golden_dir)
        return [listed for model in self._options.models for listed in goldens.listing(model.name)]
