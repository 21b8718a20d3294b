"""`--bench-plan`: what would run and what it would cost. With no budget given, a run makes that estimate first."""

from contextlib import closing
from functools import partial

import pytest
from tabulate import tabulate

from pytest_tabgate.collection import case_of
from pytest_tabgate.gating import evaluator_of, must_ask_again
from pytest_tabgate.options import options_of
from pytest_tabgate.terminal_summary import write_notes
from tabgate.core.formatting import pluralize
from tabgate.errors import AlreadyFailed, BudgetSpent
from tabgate.reports.chapters.conclusion import missing_result_lines
from tabgate.results.case_definition import Case
from tabgate.running.evaluation import Evaluator
from tabgate.running.planning import ModelPlan, default_budget_refusal, is_paid, plan_run

TITLES = ("model", "cases", "unique requests", "cached", "to ask", "prompt tokens", "overflowing cases", "cost")
REFUSAL = pytest.StashKey[str]()


def check_default_budget(session: pytest.Session, evaluator: Evaluator, case: Case) -> None:
    """Before the first paid case, refuse a run that would cost more than the default budget."""
    config = session.config
    if evaluator.backends.budget.is_given or not is_paid(evaluator, case):
        return
    if REFUSAL in config.stash:
        if config.stash[REFUSAL]:
            raise AlreadyFailed(config.stash[REFUSAL])
        return
    cases = filter(None, map(case_of, session.items))
    shard = options_of(config).shard or (1, 1)
    config.stash[REFUSAL] = default_budget_refusal(evaluator, cases, partial(must_ask_again, config), shard[1])
    if config.stash[REFUSAL]:
        raise BudgetSpent(config.stash[REFUSAL])


def pytest_configure(config: pytest.Config) -> None:
    if config.option.bench_plan:
        # Requests are counted across all cases, so one process does it, whatever -n says.
        config.option.dist = "no"
        config.option.tx = []
        config.pluginmanager.register(Planner(), "tabgate-planner")


class Planner:
    def __init__(self) -> None:
        self._plans: list[ModelPlan] = []
        self._cap = 0.0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.testsfailed:
            return None
        config = session.config
        with closing(evaluator_of(config)) as evaluator:
            self._plans = plan_run(
                evaluator, filter(None, map(case_of, session.items)), partial(must_ask_again, config)
            )
            self._cap = evaluator.backends.budget.cap
        return True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._plans:
            return
        terminal = terminalreporter
        terminal.section("tabgate: plan")
        alignment = ["left"] + ["right"] * (len(TITLES) - 1)
        terminal.line(tabulate(map(_row, self._plans), TITLES, disable_numparse=True, colalign=alignment))
        terminal.line("Tokens and cost are estimates for what is still to ask, with replies of full length.")
        for entry in self._plans:
            if entry.training.runs:
                terminal.line(_training_line(entry))
        write_notes(
            terminal,
            "overflow",
            missing_result_lines([gap for each in self._plans for gap in each.overflows]),
            "yellow",
        )
        write_notes(
            terminal,
            "cannot run",
            missing_result_lines([gap for each in self._plans for gap in each.obstacles]),
            "yellow",
        )
        open_ended = missing_result_lines([gap for each in self._plans for gap in each.open_ended])
        write_notes(terminal, "lower bound", open_ended, "yellow")
        cost = sum(entry.cost or 0 for entry in self._plans)
        if cost > self._cap:
            terminal.line(f"warning: about ${cost:,.4f} in all, over the budget of ${self._cap:g}", yellow=True)


def _training_line(entry: ModelPlan) -> str:
    training = entry.training
    line = f"training: {entry.name}: {pluralize(training.runs, 'fine-tuning')}, {training.cached:,} of them cached"
    if training.steps:
        line += f"; {pluralize(training.steps, 'step')} over {training.tokens:,} tokens are still to do"
    return line


def _row(entry: ModelPlan) -> list[str]:
    if entry.requests is None:
        return [entry.name, f"{entry.cases:,}", *[""] * (len(TITLES) - 2)]
    counts = [
        entry.cases,
        entry.requests,
        entry.cached,
        entry.requests - entry.cached,
        entry.tokens,
        len(entry.overflows),
    ]
    cost = "unknown" if entry.remote else ""
    if entry.cost is not None:
        cost = f"${entry.cost:,.4f}"
    cells = dict(zip(TITLES, [entry.name, *(f"{count:,.0f}" for count in counts), cost], strict=True))
    for title in ("unique requests", "to ask", "prompt tokens", "cost") if entry.open_ended else ():
        if cells[title] not in ("", "unknown"):
            cells[title] = f"at least {cells[title]}"
    return list(cells.values())
