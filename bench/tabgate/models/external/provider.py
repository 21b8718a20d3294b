"""`ExternalProvider`: what a file of predictions, a function and an endpoint have in common."""

import time
from dataclasses import replace
from typing import ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.settings import validate_declaration
from tabgate.data.row_ids import describe_rows
from tabgate.data.splits.training_overlap import unknown_training_rows_error
from tabgate.engines.progress import Progress
from tabgate.errors import CannotRun, ModelError, ModelUnavailable
from tabgate.models.backends import Backends, Provider
from tabgate.models.external.options import OutputOptions
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.specs import ModelSpec, Tags

Options = TypeVar("Options", bound=OutputOptions)


class ExternalProvider(Provider, Generic[Options]):
    """Its models come trained, so they are judged only on rows that are known to be new to them."""

    engine: ClassVar[str]
    options_type: type[Options]

    def tags(self, model: ModelSpec) -> Tags:
        return Tags(needs_examples=False, trained=True)

    def check(self, model: ModelSpec) -> None:
        self.options_of(model)

    def transport_options(self) -> frozenset[str]:
        return self.options_type.TRANSPORT

    def options_of(self, model: ModelSpec) -> Options:
        return validate_declaration(self.options_type, model.options, "its options")

    def answer(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        raise NotImplementedError

    def predict(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        if not problem.source.is_held_out:
            raise unknown_training_rows_error(model.name, problem.source.dataset)
        started = time.perf_counter()
        try:
            predictions = self.answer(model, problem, backends, progress)
        except ModelUnavailable:
            raise
        except ModelError as error:
            raise ModelError(f"{model.name}: {error}") from error.__cause__
        provenance = {"engine": self.engine, "training": "as given", **predictions.provenance}
        return replace(predictions, seconds=time.perf_counter() - started, provenance=provenance)


def input_rows(model: ModelSpec, problem: Problem) -> pd.DataFrame:
    """Return the features as the table's owner has them, indexed from 0."""
    if problem.test.columns.empty:
        raise CannotRun(f"{model.name} needs features, and {problem.source.dataset} has only ids and labels")
    original = problem.source.original
    rows = original.like(problem.test) if original else problem.test
    # A saved index that is a feature becomes a column, since no request has a place for an index.
    return rows.reset_index(drop=not any(rows.index.names))


def describe_table_rows(problem: Problem, positions: NDArray[np.intp]) -> str:
    ids = problem.source.ids
    return f"the table's {describe_rows(problem.test.index.to_numpy()[positions], ids.texts if ids else None)}"
