"""Turns grids into pytest items: which cases a command selects, and in what order.

`-k` matches substrings of an item's id, as in `compas-csv-shots4-seed864-smollm2-135m-none-rows256`. The axis options
select exactly.

- `--bench-dataset` and `--bench-config` run only `test_few_shot`, unless you name a study file.
- Another axis option leaves out the studies that fix that axis.
- `pytest --bench-report` with no other selection runs nothing if the store has results. If it has none, it runs
  `test_few_shot` first.
- An estimator gets one case for all serializers, no zero-shot case, and no shift that only changes the text. A trained
  one also runs in a grid that has no shots.
- A zero-shot case has no seed unless its replies are sampled. With no shots or all of them, there is no ratio or order.

A grid holds at most 1,000,000 cases. A case has one golden and one verdict, so several checks go in one test:
`parametrize` on a study that takes `golden` is refused.
"""

from collections.abc import Generator
from typing import Any

import pytest

from pytest_tabgate.grids import MARKER, Grid
from pytest_tabgate.options import is_worker, options_of, selects_nothing
from tabgate.core.registry import unknown_name_error
from tabgate.errors import UnknownColumn, UsageError
from tabgate.gate.goldens.unused import CollectedGrids
from tabgate.results.case_definition import AXES, Case, parse_axis_values
from tabgate.running.axes import MAIN_STUDY, expand_grid
from tabgate.shifts.expansion import check_shift_columns

STUDIES = pytest.StashKey[dict[str, str]]()
GRIDS = pytest.StashKey[CollectedGrids]()
COLUMN_FAULTS = pytest.StashKey[dict[str, str]]()
BAD_GRID = pytest.StashKey[bool]()
EMPTY_STUDIES = pytest.StashKey[list[str]]()
WORKERS_FAULT = pytest.StashKey[str]()
OUTPUT = "tabgate_column_fault"


def case_of(item: pytest.Item) -> Case | None:
    case = item.callspec.params.get("case") if hasattr(item, "callspec") else None
    return case if isinstance(case, Case) else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker(MARKER)
    if marker:
        try:
            cases = _cases(metafunc, marker.args[0])
        except UsageError as error:
            metafunc.config.stash[BAD_GRID] = True
            raise pytest.Collector.CollectError(f"{metafunc.definition.name}: {error}") from None
        metafunc.parametrize("case", cases, ids=[case.id for case in cases], indirect=True)


def _cases(metafunc: pytest.Metafunc, grid: Grid) -> list[Case]:
    options = options_of(metafunc.config)
    function = metafunc.definition
    study = function.name.removeprefix("test_")
    first = metafunc.config.stash.setdefault(STUDIES, {}).setdefault(study, function.nodeid)
    if first != function.nodeid:
        raise UsageError(f"{first} has the same name, and the two would share their goldens; rename one")
    if "case" not in metafunc.fixturenames:
        raise UsageError("a study takes at least one of the fixtures case and result")
    if "golden" in metafunc.fixturenames and function.get_closest_marker("parametrize"):
        raise UsageError("a case has one golden and one verdict; in place of parametrize, call golden.check in a loop")
    for name in sorted({*grid.full, *grid.for_estimators, *grid.fixed} - set(AXES)):
        raise unknown_name_error("axis", name, AXES, "Models are chosen with --model." if name == "model" else "")
    metafunc.config.stash.setdefault(GRIDS, CollectedGrids()).grids[study] = grid.axes
    if grid.fixed & set(options.axes):
        return []
    cases = []
    for model in options.models:
        axes = {**grid.axes(options.profile, model), **options.axes}
        if "shift" in options.axes and "dataset" in axes:
            # A column on the command line is meant for the studies whose tables have it.
            tables = parse_axis_values("dataset", axes["dataset"])
            axes["shift"] = [shift for shift in axes["shift"] if _applies(metafunc.config, tables, shift)]
        cases += expand_grid(study, axes, [model])
    if not cases:
        metafunc.config.stash.setdefault(EMPTY_STUDIES, []).append(study)
    return cases


def _applies(config: pytest.Config, tables: list[str], shift: str) -> bool:
    faults = config.stash.setdefault(COLUMN_FAULTS, {})
    try:
        check_shift_columns(tables, [shift])
    except UnknownColumn as error:
        faults.setdefault(shift, str(error))
        return False
    faults[shift] = ""
    return True


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    options = options_of(config)
    studies = config.stash.get(STUDIES, {})
    faults = list(filter(None, config.stash.get(COLUMN_FAULTS, {}).values()))
    if faults and not is_worker(config):
        raise pytest.UsageError(faults[0])
    if faults:
        # The controller collects nothing, so it has to be told.
        getattr(config, "workeroutput", {})[OUTPUT] = faults[0]
        items.clear()
    file_named = any((config.invocation_params.dir / arg.partition("::")[0]).is_file() for arg in config.args)
    only_main = ("dataset" in options.axes and not file_named) or (options.report and selects_nothing(config))

    def selected(item: pytest.Item) -> bool:
        if not item.get_closest_marker(MARKER):
            return True
        case = case_of(item)
        return case is not None and (not only_main or MAIN_STUDY not in studies or case.study == MAIN_STUDY)

    left_out = [item for item in items if not selected(item)]
    if left_out:
        config.hook.pytest_deselected(items=left_out)
        items[:] = filter(selected, items)

    # Model by model, so that each is loaded once. Other tests keep their places.
    turn = {model: number for number, model in enumerate(options.models)}
    cases = {place: case for place, case in enumerate(map(case_of, items)) if case}
    ordered = [items[place] for place in sorted(cases, key=lambda place: turn.get(cases[place].model, 0))]
    for place, item in zip(cases, ordered, strict=True):
        items[place] = item


def pytest_report_collectionfinish(config: pytest.Config, items: list[pytest.Item]) -> str | list[str]:
    if items or not config.stash.get(EMPTY_STUDIES, []):
        return []
    return (
        "tabgate: no case is left. An estimator needs shots, and skips shifts that only change the text; try --model."
    )


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    fault = getattr(node, "workeroutput", {}).get(OUTPUT)
    if fault:
        node.config.stash[WORKERS_FAULT] = fault


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    outcome = yield
    if WORKERS_FAULT in session.config.stash:
        raise pytest.UsageError(session.config.stash[WORKERS_FAULT])
    return outcome


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    if session.config.stash.get(BAD_GRID, False):
        session.exitstatus = pytest.ExitCode.USAGE_ERROR
