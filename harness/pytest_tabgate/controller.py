"""The controller's plugin. It alone writes results, goldens and reports, and decides the exit status."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

import pytest

from pytest_tabgate.completeness import Completeness
from pytest_tabgate.item_outcomes import REUSE, SPENDING, take_outcome
from pytest_tabgate.junit import report_pooled
from pytest_tabgate.options import Options, is_worker, options_of, selects_nothing
from pytest_tabgate.stale_reports import keep_earlier_reports
from pytest_tabgate.terminal_summary import MAX_LINES, RunSummary, write_summary
from tabgate.compare.pooled_over_cases import PooledCheck, is_pooled
from tabgate.compare.rendering import too_few_rows_warnings
from tabgate.core.storage import unpack_arrays
from tabgate.engines.api.budget import Receipt
from tabgate.errors import StorageError, TabgateError
from tabgate.gate.goldens.files import GoldenFiles
from tabgate.gate.goldens.updates import PendingUpdates
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.chapters.conclusion import conclude
from tabgate.reports.chapters.example_votes import vote_lines
from tabgate.reports.chapters.gate_status import conclude_for_store, latest_outcomes
from tabgate.reports.chapters.leaderboard import ranked_entries
from tabgate.reports.chapters.score_table import score_table
from tabgate.reports.chapters.worth_in_rows import estimate_worths, worth_lines
from tabgate.reports.contents import pooled_checks
from tabgate.reports.render.markdown import gate_summary, publish_summary
from tabgate.reports.stale_files import SUMMARY, UNFINISHED
from tabgate.reports.writing import write_reports
from tabgate.results.reader import ResultReader
from tabgate.results.record import MissingResult, Record
from tabgate.results.store import ResultStore, case_key
from tabgate.study import studies

STORE = pytest.StashKey[ResultStore]()
RUN = pytest.StashKey[RunSummary]()


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    options = options_of(config)
    if is_worker(config) or config.option.bench_plan:
        return
    store = config.stash[STORE] = ResultStore(options.reports_dir)
    config.add_cleanup(store.close)
    try:
        only_report = options.report and selects_nothing(config) and store.has_outcomes()
    except StorageError as error:
        pytest.exit(str(error), pytest.ExitCode.TESTS_FAILED)
    if only_report:
        config.pluginmanager.register(RunNothing(), "tabgate-run-nothing")
    config.pluginmanager.register(Recorder(session, options, store, only_report), "tabgate-recorder")


class RunNothing:
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        return True


class Recorder:
    def __init__(self, session: pytest.Session, options: Options, store: ResultStore, only_report: bool) -> None:
        self._session = session
        self._options = options
        self._store = store
        self._only_report = only_report
        self._updates = PendingUpdates(GoldenFiles(options.golden_dir))
        self._pools = PooledCheck()
        self._places: dict[str, int] = {}
        self._has_stored = False
        self._completeness = Completeness(session, options)
        session.config.pluginmanager.register(self._completeness, "tabgate-completeness")
        self._run = session.config.stash[RUN] = RunSummary(
            warnings=[*options.migrated.warnings] if options.migrated else []
        )

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if (
            self._options.written
            and self._store.exists
            and not (self._only_report or session.config.option.collectonly)
        ):
            with self._stopping_if_storage_fails():
                self._mark_as_unfinished()
        finished = yield
        self._run.shard = self._options.shard
        self._run.pooled = self._pools.judge(self._options.settings.gate, (self._options.shard or (1, 1))[1])
        report_pooled(session, self._run.pooled)
        return finished

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._run.receipt = self._run.receipt.plus(Receipt(*getattr(report, SPENDING, ())))
        self._run.reuse.add_record(getattr(report, REUSE, {}))
        outcome = take_outcome(report)
        with self._stopping_if_storage_fails():
            if outcome:
                self._mark_as_unfinished()
            if isinstance(outcome, MissingResult):
                self._add_gap(outcome)
            elif outcome:
                self._add_result(*outcome)

    @contextmanager
    def _stopping_if_storage_fails(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            self._run.errors.append(str(error))
            self._session.shouldfail = "results cannot be stored"

    def _mark_as_unfinished(self) -> None:
        """Store a fault that stands if the process is killed."""
        if not self._has_stored:
            self._store.put_latest_faults([UNFINISHED])
            self._has_stored = True

    def _add_result(self, record: Record, arrays: bytes) -> None:
        if not self._add_unless_repeated(record):
            return
        if record.recorded:
            self._updates.add(record, arrays)
        # Updates are pooled too, so a small loss in every case also needs --bench-accept-loss.
        if is_pooled(record):
            self._pools.add(record, unpack_arrays(arrays))
        self._store.put(record, arrays)

    def _add_gap(self, gap: MissingResult) -> None:
        """Record a case with no result. A skipped case with no golden is not stored."""
        if gap.skipped and not gap.has_golden:
            self._run.skipped.append(gap)
            return
        self._run.gaps.append(gap)
        self._store.put_gap(gap)

    def _add_unless_repeated(self, record: Record) -> bool:
        """Add the record unless its case has one already. A failing record replaces a passing one."""
        records = self._run.records
        place = self._places.setdefault(case_key(record.case), len(records))
        if place < len(records) and (records[place].failed or not record.failed):
            return False
        records[place : place + 1] = [record]
        return True

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        run, limits = self._run, self._options.settings.gate
        given = session.config.option
        try:
            run.goldens = self._updates.write(but_for={found.name for found in run.pooled if found.fails})
            run.small_tables = too_few_rows_warnings(run.records)
            if self._options.migrated:
                run.layout = self._options.migrated.layout
                run.exports = self._options.migrated.export(self._store, run.records)
            if self._only_report:
                run.records = self._store.records()
                run.gaps = self._store.gaps()
                run.pooled = pooled_checks(self._store, run.records, limits)
                cases = latest_outcomes(run.records, run.gaps)
                run.conclusion = conclude_for_store(cases, run.pooled, self._store.latest_faults())
                session.exitstatus = pytest.ExitCode.OK
            elif not given.collectonly:
                self._store_run_faults()
            self._tabulate(session.config)
            if self._options.report and not given.collectonly and self._store.has_outcomes():
                style = self._options.settings.report
                run.reports = write_reports(self._store, limits, given.bench_flipped, style, not given.bench_no_values)
        except TabgateError as error:
            run.errors.append(str(error))
        if run.records and not self._options.update and not self._options.golden_dir.is_dir():
            run.missing_folder = self._options.golden_dir if session.config.option.bench_golden else None
        if self._only_report:
            keep_earlier_reports(session.config)
        elif not given.collectonly:
            self._conclude(session)
        if run.errors and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _faults(self) -> list[str]:
        """What fails the run, apart from the verdicts of its cases."""
        run, completeness = self._run, self._completeness
        return list(dict.fromkeys([*run.errors, *completeness.errors(run), *completeness.other_failures(run)]))

    def _store_run_faults(self) -> None:
        """Store the run's own faults, which later reports could not tell from its cases."""
        faults = self._faults()
        is_of_the_gate = self._has_stored or self._completeness.errors(self._run) or self._completeness.broke
        if is_of_the_gate and self._store.exists:
            self._store.put_latest_faults(faults)

    def _tabulate(self, config: pytest.Config) -> None:
        run = self._run
        if not run.records:
            return
        stored = ResultReader(self._store, run.records)
        run.verdicts = TableVerdicts(run.records)
        most_lines = MAX_LINES if config.get_verbosity() < 1 else None
        run.scores = score_table(run.records, stored, run.verdicts, most_lines=most_lines)
        run.worth = worth_lines(list(estimate_worths(ranked_entries(run.records), stored)))
        run.votes = vote_lines([record for record in run.records if record.vote], stored)
        run.remarks = [study.terminal(run.records) for study in studies() if study.terminal]

    def _conclude(self, session: pytest.Session) -> None:
        run, completeness = self._run, self._completeness
        faults = self._faults()
        run.errors += completeness.errors(run)
        idle = completeness.models_with_no_case(run)
        # Write no summary for a run of the project's other tests, unless it broke and an old summary would remain.
        of_the_gate = run.records or run.gaps or run.skipped or run.errors or completeness.other_checks
        if not of_the_gate and not (completeness.broke and (self._store.folder / SUMMARY).exists()):
            keep_earlier_reports(session.config)
            return
        run.warnings += idle
        run.conclusion = conclude(run.records, run.gaps, run.pooled, faults, len(completeness.other_checks))
        remarks = [*idle, *run.small_tables, *run.unused, *filter(None, [run.reuse.line()])]
        text = gate_summary(run.conclusion, run.records, run.gaps, run.pooled, faults=faults, remarks=remarks)
        try:
            publish_summary(self._store.folder, text)
        except StorageError as error:
            run.errors.append(str(error))
            run.conclusion = conclude(run.records, run.gaps, run.pooled, run.errors)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        write_summary(terminalreporter, self._run, stored=self._only_report)
