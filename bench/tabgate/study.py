"""`Study` and `register_study`: what a study adds to the running of a case, to the gate and to reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tabgate.core.hooks import Hook
from tabgate.core.registry import Registry
from tabgate.errors import UsageError
from tabgate.gate.watched import WATCH_HOOKS, Watched
from tabgate.reports.aggregate.table_verdicts import TABLE_VERDICT_HOOKS, FindVerdicts
from tabgate.reports.chapters.leaderboard import STUDY_TESTS
from tabgate.reports.contents import CHAPTER_HOOKS, WriteChapters
from tabgate.results.case_definition import LAST_PLACE, Case
from tabgate.results.main_metric import MAIN_METRIC_HOOKS
from tabgate.results.record import Record
from tabgate.results.result import Result
from tabgate.results.store import ResultStore
from tabgate.running.evaluation import MEASURE_HOOKS, Trial
from tabgate.running.measurements import Measurements
from tabgate.running.preparation import PREPARE_HOOKS, Setup


@dataclass(frozen=True)
class Configuration:
    """What a study's `read_config` returns for a file that is given to `--bench-config`.

    Attributes:
        models: Specs, as for `--model`.
        axes: The values of each axis that the file sets.
        gpus: A value for CUDA_VISIBLE_DEVICES, or an empty string.
        warnings: Lines for the summary.
        layout: What the summary calls the files that `export` writes.
        export: `export(store, records)` is called after the run, and returns the folders that it wrote.
        keeps_first_prompt: Whether language models get the template `default_v1` in place of `default`.
    """

    models: list[str]
    axes: dict[str, list[Any]]
    gpus: str
    warnings: list[str]
    layout: str
    export: Callable[[ResultStore, Sequence[Record]], list[Path]]
    keeps_first_prompt: bool = False


@dataclass(frozen=True)
class Study:
    """The code behind one or more grids. Every field is optional.

    The functions are called for every case or report, so each has to check whether the case is one of its own.

    Attributes:
        tests: The names of its test functions, less `test_`. Its chapters present their results, which then get no
            standard tables, and leave the leaderboard to the main study when that has run.
        prepare: `prepare(setup)` gives the `Setup` to go on with, after the examples are drawn and before the shift.
        measure: `measure(trial)` gives `Measurements`, after the model has answered.
        main_metric: `main_metric(case, task)` names the metric that a bare `golden.check` looks at, or gives None.
        watch: `watch(result)` gives further figures for the gate.
        chapters: `chapters(report)` gives lists of `Section`s, by the chapter's title.
        table_verdicts: `table_verdicts(records)` gives a `TableVerdict` by `(record.model_identity, dataset)`.
        terminal: `terminal(records)` gives a text to print under the scores.
        read_config: `read_config(path, with_datasets)` reads the file of `--bench-config` into a `Configuration`.
        export: `export(store, folder, tag)` is `tabgate export --layout NAME`, and gives the lines to print.
        place: Its place among the studies, and so in reports. Those that have none come last, by name.
    """

    tests: Sequence[str] = ()
    prepare: Callable[[Setup], Setup] | None = None
    measure: Callable[[Trial], Measurements] | None = None
    main_metric: Callable[[Case, str], str | None] | None = None
    watch: Callable[[Result], Sequence[Watched]] | None = None
    chapters: WriteChapters | None = None
    table_verdicts: FindVerdicts | None = None
    terminal: Callable[[Sequence[Record]], str] | None = None
    read_config: Callable[[Path, bool], Configuration] | None = None
    export: Callable[[ResultStore, Path, str | None], list[str]] | None = None
    place: int = LAST_PLACE


STUDIES = Registry[Study]("study")


def register_study(name: str, study: Study) -> None:
    """Add a study's code. A grid needs none: without it, its results get the leaderboard and the standard tables.

    >>> import tabgate
    >>> def measure(trial):
    ...     return Measurements(findings={"positives": int(trial.setup.split.examples.target.sum())})
    >>> register_study("balance", Study(measure=measure))
    >>> tabgate.evaluate("breast_cancer", "logreg-plain", shots=8, ratio="25/75").findings["positives"]
    6
    """
    if not isinstance(study, Study):
        raise UsageError(f"the study {name} must be a tabgate.Study")
    if isinstance(study.tests, str):
        study = replace(study, tests=[study.tests])
    STUDIES.add(name, study)
    STUDIES.entries = dict(sorted(STUDIES.entries.items(), key=lambda entry: (entry[1].place, entry[0])))
    PREPARE_HOOKS.add(name, Hook(study.place, study.prepare))
    MEASURE_HOOKS.add(name, Hook(study.place, study.measure))
    MAIN_METRIC_HOOKS.add(name, Hook(study.place, study.main_metric))
    WATCH_HOOKS.add(name, Hook(study.place, study.watch))
    STUDY_TESTS.add(name, Hook(study.place, study.tests))
    TABLE_VERDICT_HOOKS.add(name, Hook(study.place, study.table_verdicts))
    CHAPTER_HOOKS.add(name, Hook(study.place, study.chapters))


def studies() -> list[Study]:
    return list(STUDIES.entries.values())
