"""A language model as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from tabgate.api.shared_backends import shared_backends
from tabgate.data.splits.rows import Rows
from tabgate.data.splits.shots import draw_shots
from tabgate.data.table import Description
from tabgate.errors import ModelError, UsageError
from tabgate.models.language.method_chain import protocol_with_methods
from tabgate.models.language.methods import parse_chain
from tabgate.models.language.protocols import ProblemWithProtocol
from tabgate.models.predictions import Predictions
from tabgate.models.specs import resolve_model
from tabgate.project import open_project
from tabgate.results.case_definition import parse_axis_values
from tabgate.stats.losses import probabilities
from tabgate.stats.sample import Floats, Sample


class LLMClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`fit` keeps the examples, and each row to predict becomes one prompt. Replies go through the call cache.

    A reply that cannot be read raises an error.

    Args:
        model: A spec, as for `--model`.
        task: What a row is, and what to predict.
        meanings: What each class stands for.
        serializer: How rows are written.
        shots: How many of the fitted rows are shown, drawn evenly from the classes.
        random_state: Draws them.
        template: The name of the prompt's template.
        method: As for the axis, such as `nearest`.

    >>> from sklearn.datasets import load_iris
    >>> flowers = load_iris(as_frame=True)
    >>> classifier = LLMClassifier("smollm2-135m", task="Each row is an iris. Predict its species.", shots=6)
    >>> len(classifier.fit(flowers.data, flowers.target).examples_)
    6
    """

    ASKS_A_MODEL = True

    def __init__(
        self,
        model: str = "smollm2-135m",
        *,
        task: str = "Each row is one record of a table. Predict its class.",
        meanings: Mapping[Any, str] | None = None,
        serializer: str = "feat_val",
        shots: int | str = "all",
        random_state: int = 864,
        template: str = "default",
        method: str = "default",
    ) -> None:
        self.model = model
        self.task = task
        self.meanings = meanings
        self.serializer = serializer
        self.shots = shots
        self.random_state = random_state
        self.template = template
        self.method = method

    def fit(self, X: Any, y: Any) -> Self:
        self.settings_ = open_project()
        self.spec_ = resolve_model(self.model)
        if not self.spec_.tags.reads_text:
            raise UsageError(f"{self.model} is not a language model")
        (self.serializer_,) = parse_axis_values("serializer", self.serializer)
        (shots,) = parse_axis_values("shots", self.shots)
        (self.seed_,) = parse_axis_values("seed", self.random_state)
        (self.template_,) = parse_axis_values("template", self.template)
        (self.method_,) = parse_axis_values("method", self.method)
        y = column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UsageError("y has one class only")
        meanings = tuple((self.meanings or {}).get(value, str(value)) for value in self.classes_.tolist())
        self.description_ = Description("binary" if len(meanings) == 2 else "multiclass", self.task, meanings, {})
        train = Rows(self._frame(X, reset=True), labels)
        self.examples_, _ = draw_shots(train, self.description_, shots, self.seed_)
        self.shots_ = len(train) if shots == "all" else shots
        self.train_ = train if parse_chain(self.method_) else None
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        answers = self._ask(X).values.astype(int)
        chosen: NDArray[Any] = self.classes_[answers]
        return chosen

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second class, or of each class against the rest."""
        scores = self._ask(X).scores
        assert scores is not None
        return scores

    def predict_proba(self, X: Any) -> Floats:
        """Among the classes. With `logprobs=False`, the answer gets it all."""
        asked = self._ask(X)
        if asked.provenance["scores"] == "answers":
            return np.eye(len(self.classes_)).take(asked.values.astype(int), axis=0)
        rows = np.arange(len(asked.values))
        return probabilities(Sample(rows, rows, asked.values, asked.scores))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags

    def _ask(self, X: Any) -> Predictions:
        check_is_fitted(self)
        test = self._frame(X, reset=False).set_axis(self.examples_.features.columns, axis=1)
        problem = ProblemWithProtocol(self.description_, self.examples_, test, self.seed_, self.serializer_)
        has_examples = self.shots_ and not self.spec_.tags.learns
        links = [link for link in parse_chain(self.method_) if has_examples or not link.method.picks_examples]
        problem = replace(problem, template=self.template_, shots=self.shots_, train=self.train_)
        if links:
            problem = replace(problem, protocol=protocol_with_methods(links))
        asked = shared_backends(self.settings_).predict(self.spec_, problem)
        unreadable = int((~asked.valid).sum())
        if unreadable:
            raise ModelError(f"{unreadable} of {len(test)} replies hold no answer; {asked.warnings.get('invalid', '')}")
        return asked

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Numbers as float64 and anything else as text, as in every table."""
        if np.ndim(X) != 2 or 0 in np.shape(X):
            raise UsageError("X must be a table with rows and columns")
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = pd.DataFrame(X).reset_index(drop=True).infer_objects()
        columns = {
            name if isinstance(name, str) else f"x{place}": (
                column.astype("str").astype("float64") if column.dtype.kind in "fiu" else column.astype("str")
            )
            for place, (name, column) in enumerate(frame.items(), 1)
        }
        return pd.DataFrame(columns)
