"""tabgate from a script or a notebook."""

import atexit
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from tabgate.core.context import RunContext
from tabgate.core.registry import unknown
from tabgate.core.settings import Settings
from tabgate.data.catalog import Dataset
from tabgate.data.own import declare_paths
from tabgate.errors import UsageError
from tabgate.models.backends import Backends
from tabgate.models.specs import resolve_model
from tabgate.project import REPORTS_FOLDER, open_project
from tabgate.reports.frames import results_frame
from tabgate.running.axes import MAIN_STUDY, expand
from tabgate.running.case import AXES
from tabgate.running.evaluation import Evaluator
from tabgate.running.result import Result
from tabgate.store.results import Store, Stored

_BACKENDS: dict[tuple[Path, Path, str], Backends] = {}
_RUNS: list[RunContext] = []


def shared_backends(settings: Settings) -> Backends:
    """One for the process, so that weights stay loaded from one call to the next, or one for the run that it is in."""
    key = (settings.root, settings.cache_dir, _RUNS[-1].run_id if _RUNS else "")
    if key not in _BACKENDS:
        _BACKENDS[key] = Backends(settings, _RUNS[-1] if _RUNS else RunContext())
        atexit.register(_BACKENDS[key].close)
    return _BACKENDS[key]


@contextmanager
def within_run(context: RunContext) -> Iterator[None]:
    """Meanwhile, `evaluate` and every `LLMClassifier` keep to this run's rules for the cache, and to its budget."""
    _RUNS.append(context)
    try:
        yield
    finally:
        _RUNS.pop()


def end_run(context: RunContext) -> None:
    """Close what was opened within this run."""
    for key in [key for key in _BACKENDS if key[2] == context.run_id]:
        backends = _BACKENDS.pop(key)
        atexit.unregister(backends.close)
        backends.close()


def evaluate(dataset: str | Path, model: str = "logreg", **settings: Any) -> Result:
    """Run one case, through the call cache. Nothing is added to the result store.

    Args:
        dataset: A name in the catalog, or the path of a file.
        model: A spec, as for `--model`.
        settings: A grid's axes, with one value each. For a file, also fields of its declaration, such as `target`.
            Without `shots`, a language model gets no example, and an estimator all the training rows.

    >>> evaluate("breast_cancer", "logreg-plain", shots=16).roc_auc > 0.9
    True
    """
    project = open_project()
    for name in settings:
        if name not in (*AXES, *Dataset.model_fields):
            raise unknown("argument", name, [*AXES, *Dataset.model_fields])
    if not isinstance(dataset, str | Path):
        raise UsageError("a dataset is a name or a path; save a DataFrame first, as with to_parquet")
    spec = resolve_model(model)
    axes = {} if spec.tags.reads_text else {"shots": "all"}
    axes |= {name: value for name, value in settings.items() if name in AXES}
    declaration = {name: value for name, value in settings.items() if name not in AXES}
    names = declare_paths([str(dataset)], Path.cwd(), declaration)
    cases = expand(MAIN_STUDY, {"dataset": names, **axes}, [spec])
    if not cases:
        raise UsageError(f"{model} is an estimator: it needs shots, and takes no shift that only changes the text")
    if len(cases) > 1:
        raise UsageError(f"evaluate runs one case, and these arguments make {len(cases)}")
    backends = shared_backends(project)
    if not _RUNS:
        # Each call is a run of its own: an earlier one's replies count as cached, and a model's file is read again.
        backends.calls.context = RunContext()
    return Evaluator(project, backends=backends).evaluate(cases[0])


def load_results(folder: str | Path | None = None) -> pd.DataFrame:
    """The result store as `results.csv` would hold it, with a row for each case.

    Args:
        folder: A `--bench-dir`. Default: the project's `reports`.

    >>> load_results("no-such-folder")
    Traceback (most recent call last):
    tabgate.errors.UsageError: no-such-folder holds no results; run some cases first, as in: pytest cases/
    """
    root = open_project().root
    with closing(Store(Path(folder) if folder else root / REPORTS_FOLDER)) as store:
        if store.is_empty():
            raise UsageError(f"{store.folder} holds no results; run some cases first, as in: pytest cases/")
        return results_frame(Stored(store).records)
