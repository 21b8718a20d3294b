"""TabPFN and TabICL. Their packages, and with them torch, are imported only when a fit is not in the call cache."""

import importlib
from collections.abc import Mapping
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator

from tabgate.errors import ModelError, ModelUnavailable

LONGEST_MESSAGE = 1500

# The start of the classes' names, and the attribute that shows that the weights were loaded.
PACKAGES = {"tabpfn": ("TabPFN", "models_"), "tabicl": ("TabICL", "model_")}


class TabularFoundationModel(BaseEstimator):  # type: ignore[misc]
    def __init__(self, package: str, task: str, options: Mapping[str, Any], random_state: int | None = None) -> None:
        self.package = package
        self.task = task
        self.options = options
        self.random_state = random_state

    @property
    def LIBRARIES(self) -> tuple[str, ...]:
        return self.package, "torch"

    def fit(self, features: pd.DataFrame, target: Any) -> Self:
        stem, loaded = PACKAGES[self.package]
        model = None
        try:
            kind = getattr(
                importlib.import_module(self.package),
                stem + ("Regressor" if self.task == "regression" else "Classifier"),
            )
            model = kind(**{"random_state": self.random_state, **self.options})
            self.model_ = model.fit(_categorised(features), target)
        except Exception as error:
            # What to do about a licence or a large table comes several lines down.
            reason = " ".join(str(error).split())[:LONGEST_MESSAGE] or type(error).__name__
            if hasattr(model, loaded):
                raise ModelError(f"{self.package} cannot be fitted: {reason}") from error
            raise ModelUnavailable(f"cannot load {self.package}: {reason}") from error
        return self

    def predict(self, features: pd.DataFrame) -> Any:
        return self.model_.predict(_categorised(features))

    def predict_proba(self, features: pd.DataFrame) -> Any:
        return self.model_.predict_proba(_categorised(features))


def _categorised(features: pd.DataFrame) -> pd.DataFrame:
    """Convert text columns to categories. Both packages would otherwise treat them as free text."""
    return features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
