"""Where an estimator comes from: a baseline's builder, a class, an object of the user's, or a file."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from tabgate.core.installation import install_extra_hint
from tabgate.engines.progress import Progress
from tabgate.errors import UsageError, first_line
from tabgate.models.backends import Backends, Provider
from tabgate.models.estimators.baselines import with_preprocessing
from tabgate.models.estimators.prediction import predict_with_estimator
from tabgate.models.estimators.user_estimator import UserEstimator, load_estimator_file
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.specs import ModelSpec, Tags

# The training rows only serve to confirm the order of its classes.
TRAINED = Tags(needs_examples=False, trained=True, reads_train=True)


class EstimatorProvider(Provider):
    """Gives scikit-learn estimators. tabgate fits them on a case's examples, and reads their probabilities.

    Attributes:
        encodes_text: Whether free text, dates and durations are turned into numbers before the estimator sees them.
    """

    encodes_text = False

    def estimator(self, model: ModelSpec, task: str) -> Any:
        """A new, unfitted estimator that takes a DataFrame."""
        raise NotImplementedError(f"{type(self).__name__} has no method estimator")

    def given(self, model: ModelSpec, run_id: str) -> UserEstimator | None:
        """Return the user's own estimator, which may be trained already, or None."""
        return None

    def check(self, model: ModelSpec) -> None:
        if model.options:
            self.estimator(model, "binary")

    def predict(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        given = self.given(model, backends.calls.context.run_id)
        kinds = problem.description.kinds if self.encodes_text else {}
        return predict_with_estimator(model, given, problem, backends, kinds)


@dataclass(frozen=True)
class Baseline(EstimatorProvider):
    """A built-in baseline.

    Attributes:
        build: `build(task, options)` returns a new estimator.
        extra: The extra that installs its `package`, which by default has the model's name.
        encodes_text: If not, free text, dates and durations are treated as categories, as in a published protocol.
    """

    build: Callable[[str, Mapping[str, Any]], Any]
    tuned: bool = False
    extra: str = ""
    package: str = ""
    encodes_text: bool = True

    def estimator(self, model: ModelSpec, task: str) -> Any:
        return self.build(task, model.options)

    def tags(self, model: ModelSpec) -> Tags:
        return Tags(tuned=self.tuned and "search_steps" not in model.options)

    def check(self, model: ModelSpec) -> None:
        if self.extra and not find_spec(self.package or model.location):
            raise UsageError(f"the package for this model is not installed; {install_extra_hint(self.extra)}")
        super().check(model)


class ImportedClass(EstimatorProvider):
    """`sklearn:PATH`, behind the baselines' preprocessing."""

    encodes_text = True

    def estimator(self, model: ModelSpec, task: str) -> Any:
        path = model.location
        module, _, name = path.rpartition(".")
        try:
            kind = getattr(importlib.import_module(module or name), name)
        except (ImportError, AttributeError) as error:
            raise UsageError(f"cannot import {path} ({first_line(error)}); write it as sklearn.svm.SVC") from None
        if not (hasattr(kind, "fit") and hasattr(kind, "predict")):
            raise UsageError(f"{path} is not an estimator class with fit and predict")
        return with_preprocessing(kind(**model.options))

    def check(self, model: ModelSpec) -> None:
        self.estimator(model, "binary")


@dataclass(frozen=True)
class RegisteredEstimator(EstimatorProvider):
    """An estimator that was handed to `register_model`."""

    original: UserEstimator

    def estimator(self, model: ModelSpec, task: str) -> Any:
        return self.original.untrained(model.options)

    def given(self, model: ModelSpec, run_id: str) -> UserEstimator:
        return self.original

    def tags(self, model: ModelSpec) -> Tags:
        return TRAINED if self.original.trained else Tags()

    def check(self, model: ModelSpec) -> None:
        if model.options and self.original.trained:
            _refuse_parameters(model.options)
        super().check(model)


class SavedFile(EstimatorProvider):
    """`file:PATH`. The file is opened only when a case runs."""

    def estimator(self, model: ModelSpec, task: str) -> Any:
        return self.given(model, run_id="").untrained(model.options)

    def given(self, model: ModelSpec, run_id: str) -> UserEstimator:
        return load_estimator_file(model.location, bool(model.options.get("refit")), run_id)

    def tags(self, model: ModelSpec) -> Tags:
        return Tags() if model.options.get("refit") else TRAINED

    def check(self, model: ModelSpec) -> None:
        refit = model.options.get("refit", False)
        if not isinstance(refit, bool):
            raise UsageError(f"refit is True or False, not {refit!r}")
        parameters = [name for name in model.options if name != "refit"]
        if parameters and not refit:
            _refuse_parameters(parameters)


def _refuse_parameters(parameters: Iterable[str]) -> None:
    raise UsageError(f"it is already trained; remove the parameter {next(iter(parameters))!r}, or add refit=True")


def holds_a_language_model(model: ModelSpec) -> bool:
    """Whether a user's estimator has an `LLMClassifier` among its parts."""
    given = model.source.given(model, run_id="") if isinstance(model.source, EstimatorProvider) else None
    return given is not None and given.holds_llm_classifier
