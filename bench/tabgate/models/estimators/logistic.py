"""Logistic regression whose penalty is set by `C` under every version of scikit-learn."""

import math
from typing import Any

from sklearn.linear_model import LogisticRegression


class Logistic(LogisticRegression):  # type: ignore[misc]
    """From 1.10 on, scikit-learn wants `alpha` = 1 / C. Searches and specs keep to C, so results do not change."""

    def set_params(self, **params: Any) -> Any:
        if "C" in params and hasattr(self, "alpha"):
            inverse = params.pop("C")
            params["alpha"] = 1 / inverse if inverse else math.inf
        return super().set_params(**params)
