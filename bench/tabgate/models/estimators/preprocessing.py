"""The pipeline steps of the logistic baselines. They subclass scikit-learn, so they are imported only for a fit."""

import math
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression

from tabgate.stats.sample import Floats


class PlainEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """An ordinal encoder. A category that `fit` did not see gets the next free code.

    LLMTabBench drops rows with missing values. Here they stay, and a missing number becomes the examples' mean.
    """

    def fit(self, frame: pd.DataFrame, target: Any = None) -> Self:
        self.means_ = frame.select_dtypes(include="number").mean().fillna(0)
        texts = frame.select_dtypes(exclude="number")
        self.levels_ = {name: pd.Index(sorted(column.dropna().unique())) for name, column in texts.items()}
        return self

    def transform(self, frame: pd.DataFrame) -> Floats:
        encoded = frame.fillna(self.means_)
        for name, levels in self.levels_.items():
            codes = levels.get_indexer(pd.Index(frame[name]))
            encoded[name] = np.where(codes < 0, len(levels), codes)
        return encoded.to_numpy(dtype=np.float64)


class Logistic(LogisticRegression):  # type: ignore[misc]
    """`LogisticRegression` that still takes `C` from scikit-learn 1.10 on, where it became `alpha` = 1 / C."""

    def set_params(self, **params: Any) -> Any:
        if "C" in params and hasattr(self, "alpha"):
            inverse = params.pop("C")
            params["alpha"] = 1 / inverse if inverse else math.inf
        return super().set_params(**params)
