"""What a study can add to the path of a case, and to reports. No layer below `studies/` knows one by name."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tabgate.core.registry import Registry
from tabgate.errors import UsageError, first_line
from tabgate.running.case import LAST, Case
from tabgate.stats.metrics import METRICS

if TYPE_CHECKING:
    from tabgate.reports.contents import Report
    from tabgate.reports.section import Section
    from tabgate.running.evaluation import Trial
    from tabgate.running.preparation import Setup
    from tabgate.running.record import Record
    from tabgate.running.result import Result
    from tabgate.store.results import Store


@dataclass(frozen=True)
class Measurements:
    """What a study has measured of a case beyond its predictions. Both are stored with the result.

    Attributes:
        findings: Small values that JSON can hold. They are at hand in every `Record`.
        exhibits: Arrays, or larger values that JSON can hold. They are read with a result's rows.
    """

    findings: Mapping[str, Any] = field(default_factory=dict)
    exhibits: Mapping[str, Any] = field(default_factory=dict)


class Watched(NamedTuple):
    """A figure that goldens keep. The gate checks it too: a rise is a loss, and `least_rise` is its margin."""

    name: str
    title: str
    value: float
    standard_error: float
    least_rise: float


class TableVerdict(NamedTuple):
    """What a study has found of one model on one table.

    Attributes:
        word: The value of `table_verdict` in `results.csv`.
        warning: With one, the word stands beside every mean over that table.
        shown: What readers see in place of the word.
    """

    word: str
    warning: str = ""
    shown: str = ""


@dataclass(frozen=True)
class Configuration:
    """What a file given to `--bench-config` stands for. `gpus` is for CUDA_VISIBLE_DEVICES.

    `export(store, records)` is called after the run, and gives the folders that it wrote, which are in `layout`.
    """

    models: list[str]
    axes: dict[str, list[Any]]
    gpus: str
    warnings: list[str]
    layout: str
    export: Callable[["Store", Sequence["Record"]], list[Path]]


@dataclass(frozen=True)
class Study:
    """The code behind one or more grids. Every field is optional.

    The functions are called for every case or report, so each first looks whether it is concerned, as by an axis.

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
        read_config: `read_config(path, with_datasets)` reads the file of `--bench-config`.
        export: `export(store, folder, tag)` is `tabgate export --layout NAME`, and gives the lines to print.
        place: Its place among the studies, and so in reports. Those that have none come last, by name.
    """

    tests: Sequence[str] = ()
    prepare: Callable[["Setup"], "Setup"] | None = None
    measure: Callable[["Trial"], Measurements] | None = None
    main_metric: Callable[[Case, str], str | None] | None = None
    watch: Callable[["Result"], Sequence[Watched]] | None = None
    chapters: Callable[["Report"], Mapping[str, Sequence["Section"]]] | None = None
    table_verdicts: Callable[[Sequence["Record"]], Mapping[tuple[tuple[str, ...], str], TableVerdict]] | None = None
    terminal: Callable[[Sequence["Record"]], str] | None = None
    read_config: Callable[[Path, bool], Configuration] | None = None
    export: Callable[["Store", Path, str | None], list[str]] | None = None
    place: int = LAST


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
    STUDIES.add(name, replace(study, tests=[study.tests]) if isinstance(study.tests, str) else study)
    STUDIES.entries = dict(sorted(STUDIES.entries.items(), key=lambda entry: (entry[1].place, entry[0])))


def studies() -> list[Study]:
    return list(STUDIES.entries.values())


def main_metric_of(case: Case, task: str) -> str:
    """What a case is judged by, unless its test names a metric. A later study's choice goes before an earlier one's."""
    for study in reversed(studies()):
        chosen = study.main_metric(case, task) if study.main_metric else None
        if chosen:
            return METRICS.canonical(chosen)
    return "rmse" if task == "regression" else "roc_auc"


def watched_figures(result: "Result") -> list[Watched]:
    return [figure for study in studies() if study.watch for figure in study.watch(result)]


def checked_measurements(study: str, measured: Measurements | None) -> Measurements:
    """Refuse what could not be stored. NumPy's numbers become Python's."""
    if measured is None:
        return Measurements()
    if not isinstance(measured, Measurements):
        raise UsageError(f"the study {study}: measure has to give tabgate.Measurements, or None")
    arrays = {name: value for name, value in measured.exhibits.items() if isinstance(value, np.ndarray)}
    others = {name: value for name, value in measured.exhibits.items() if name not in arrays}
    try:
        findings, others = json.loads(json.dumps([dict(measured.findings), others], default=_plain))
    except (TypeError, ValueError) as error:
        raise UsageError(f"the study {study}: what it measures cannot be stored: {first_line(error)}") from None
    if any(array.dtype.hasobject for array in arrays.values()):
        raise UsageError(f"the study {study}: an array among its exhibits has to hold numbers or strings")
    return Measurements(findings, others | arrays)


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")
