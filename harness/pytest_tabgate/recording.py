"""The controller's part: it alone writes results, goldens and reports, and decides the exit status."""

from collections.abc import Generator

import pytest

from pytest_tabgate.completeness import Completeness
from pytest_tabgate.junit import report_pooled
from pytest_tabgate.options import Options, is_worker, options_of, selects_nothing
from pytest_tabgate.outcomes import REUSE, SPENDING, received
from pytest_tabgate.summary import MOST_LINES, Run, write_summary
from tabgate.compare.pooled import Pools, takes_part
from tabgate.compare.rendering import too_few_rows
from tabgate.core.storage import unpack_arrays
from tabgate.engines.api.budget import Receipt
from tabgate.errors import StorageError, TabgateError
from tabgate.gate.goldens import Goldens, Updates
from tabgate.reports.contents import pooled_over
from tabgate.reports.entries import TableVerdicts
from tabgate.reports.files import write_reports
from tabgate.reports.leaderboard import ranked_entries
from tabgate.reports.markdown import gate_summary, publish
from tabgate.reports.notes import conclude
from tabgate.reports.scores import score_table
from tabgate.reports.status import conclusion_over, latest_outcomes
from tabgate.reports.votes import vote_lines
from tabgate.reports.worth import worth_lines, worths
from tabgate.running.record import Gap, Record
from tabgate.running.study import studies
from tabgate.store.results import Store, Stored, case_key

STORE = pytest.StashKey[Store]()
RUN = pytest.StashKey[Run]()
UNFINISHED = "the latest run has not finished"


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    options = options_of(config)
    if is_worker(config) or config.option.bench_plan:
        return
    store = config.stash[STORE] = Store(options.reports_dir)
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
    def __init__(self, session: pytest.Session, options: Options, store: Store, only_report: bool) -> None:
        self._session = session
        self._options = options
        self._store = store
        self._only_report = only_report
        self._updates = Updates(Goldens(options.golden_dir))
        self._pools = Pools()
        self._places: dict[str, int] = {}
        self._has_stored = False
        self._completeness = Completeness(session, options)
        session.config.pluginmanager.register(self._completeness, "tabgate-completeness")
        self._run = session.config.stash[RUN] = Run(warnings=[*options.migrated.warnings] if options.migrated else [])

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        finished = yield
        self._run.shard = self._options.shard
        self._run.pooled = self._pools.judge(self._options.settings.gate, (self._options.shard or (1, 1))[1])
        report_pooled(session, self._run.pooled)
        return finished

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._run.receipt = self._run.receipt.plus(Receipt(*getattr(report, SPENDING, ())))
        self._run.reuse.add_record(getattr(report, REUSE, {}))
        outcome = received(report)
        try:
            if outcome and not self._has_stored:
                # It stands if the process is killed.
                self._store.put_latest_faults([UNFINISHED])
                self._has_stored = True
            if isinstance(outcome, Gap):
                self._add_gap(outcome)
            elif outcome:
                self._add_result(*outcome)
        except StorageError as error:
            self._run.errors.append(str(error))
            self._session.shouldfail = "results cannot be stored"

    def _add_result(self, record: Record, arrays: bytes) -> None:
        if not self._is_news(record):
            return
        if record.recorded:
            self._updates.add(record, arrays)
        # An update that would store a small loss in every case needs the same word as one that stores a large one.
        if takes_part(record):
            self._pools.add(record, unpack_arrays(arrays))
        self._store.put(record, arrays)

    def _add_gap(self, gap: Gap) -> None:
        """A skipped case with no golden is pytest's own affair."""
        if gap.skipped and not gap.has_golden:
            self._run.skipped.append(gap)
            return
        self._run.gaps.append(gap)
        self._store.put_gap(gap)

    def _is_news(self, record: Record) -> bool:
        """A parametrized test meets one case several times. That is one result, which fails if any of them does."""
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
            run.small_tables = too_few_rows(run.records)
            if self._options.migrated:
                run.layout = self._options.migrated.layout
                run.exports = self._options.migrated.export(self._store, run.records)
            if self._only_report:
                run.records = self._store.records()
                run.gaps = self._store.gaps()
                run.pooled = pooled_over(self._store, run.records, limits)
                cases = latest_outcomes(run.records, run.gaps)
                run.conclusion = conclusion_over(cases, run.pooled, self._store.latest_faults())
                session.exitstatus = pytest.ExitCode.OK
            elif not given.collectonly:
                self._remember_the_run()
            self._tabulate(session.config)
            if self._options.report and not given.collectonly and self._store.has_outcomes():
                style = self._options.settings.report
                run.reports = write_reports(self._store, limits, given.bench_flipped, style, not given.bench_no_values)
        except TabgateError as error:
            run.errors.append(str(error))
        if run.records and not self._options.update and not self._options.golden_dir.is_dir():
            run.missing_folder = self._options.golden_dir if session.config.option.bench_golden else None
        if not (self._only_report or session.config.option.collectonly):
            self._conclude(session)
        if run.errors and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _faults(self) -> list[str]:
        """What fails the run, apart from the verdicts of its cases."""
        run, completeness = self._run, self._completeness
        return list(dict.fromkeys([*run.errors, *completeness.errors(run), *completeness.other_failures(run)]))

    def _remember_the_run(self) -> None:
        """What the reports have to say of it, and cannot tell from its cases."""
        faults = self._faults()
        is_of_the_gate = self._has_stored or self._completeness.errors(self._run) or self._completeness.broke
        if is_of_the_gate and self._store.exists:
            self._store.put_latest_faults(faults)

    def _tabulate(self, config: pytest.Config) -> None:
        run = self._run
        if not run.records:
            return
        stored = Stored(self._store, run.records)
        run.verdicts = TableVerdicts(run.records)
        most_lines = MOST_LINES if config.get_verbosity() < 1 else None
        run.scores = score_table(run.records, stored, run.verdicts, most_lines=most_lines)
        run.worth = worth_lines(list(worths(ranked_entries(run.records), stored)))
        run.votes = vote_lines([record for record in run.records if record.vote], stored)
        run.remarks = [study.terminal(run.records) for study in studies() if study.terminal]

    def _conclude(self, session: pytest.Session) -> None:
        run, completeness = self._run, self._completeness
        faults = self._faults()
        run.errors += completeness.errors(run)
        idle = completeness.models_with_no_case(run)
        # A run of the project's other tests is none of the gate's. One that broke must not leave an old summary.
        of_the_gate = run.records or run.gaps or run.skipped or run.errors or completeness.other_checks
        if not of_the_gate and not (completeness.broke and (self._store.folder / "summary.md").exists()):
            return
        run.warnings += idle
        run.conclusion = conclude(run.records, run.gaps, run.pooled, faults, len(completeness.other_checks))
        remarks = [*idle, *run.small_tables, *run.unused, *filter(None, [run.reuse.line()])]
        text = gate_summary(run.conclusion, run.records, run.gaps, run.pooled, faults=faults, remarks=remarks)
        try:
            publish(self._store.folder, text)
        except StorageError as error:
            run.errors.append(str(error))
            run.conclusion = conclude(run.records, run.gaps, run.pooled, run.errors)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        write_summary(terminalreporter, self._run, stored=self._only_report)
