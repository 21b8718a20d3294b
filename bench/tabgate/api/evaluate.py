"""`tabgate.evaluate`, which runs one case, and `tabgate.load_results`, which reads the store as one table."""

from pathlib import Path
from typing import Any

import pandas as pd

from tabgate.api.arguments import cases_for_model, parse_axes
from tabgate.api.results import opened_store
from tabgate.api.shared_backends import run_scope
from tabgate.errors import UsageError
from tabgate.models.specs import resolve_model
from tabgate.project import open_project
from tabgate.reports.render.result_files import results_frame
from tabgate.results.reader import ResultReader
from tabgate.results.result import Result
from tabgate.running.axes import MAIN_STUDY
from tabgate.running.evaluation import Evaluator


def evaluate(dataset: str | Path | pd.DataFrame, model: str = "logreg", **settings: Any) -> Result:
    """Run one case, through the call cache. Nothing is added to the result store.

    Args:
        dataset: A name in the catalog, the path of a file, or a DataFrame.
        model: A spec, as for `--model`.
        settings: A grid's axes, with one value each. Also fields of a table's declaration, such as `target`.
            Without `shots`, a language model gets no example, and an estimator all the training rows.

    >>> evaluate("breast_cancer", "logreg-plain", shots=16).roc_auc > 0.9
    True
    """
    project = open_project()
    cases = cases_for_model(MAIN_STUDY, parse_axes(dataset, settings), resolve_model(model))
    if not cases:
        raise UsageError(f"{model} is an estimator: it needs 1 shot or more, and skips shifts that only change text")
    if len(cases) > 1:
        raise UsageError(f"evaluate runs one case, and these arguments make {len(cases)}")
    with run_scope(project) as backends:
        return Evaluator(project, backends=backends).evaluate(cases[0])


def load_results(folder: str | Path | None = None) -> pd.DataFrame:
    """The result store as `results.csv` would hold it, with a row for each case.

    Args:
        folder: A `--bench-dir`. Default: the project's `reports`.

    >>> load_results("no-such-folder")
    Traceback (most recent call last):
    tabgate.errors.UsageError: no-such-folder holds no results; run some cases first, as in: pytest cases/
    """
    with opened_store(folder) as store:
        return results_frame(ResultReader(store).records)
