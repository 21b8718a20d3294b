"""Deep networks for tables, from pytabkit. It is imported, and with it torch, only for a fit that is not cached.

The extra `deep` brings pytabkit's networks, each for classes and for numbers: `mlp-rtdl`, `resnet`, `ft-transformer`
and `tabr`, which TabFSBench has in other implementations, and the newer `realmlp` and `tabm`. They keep pytabkit's
defaults, and an option is passed on, as in `realmlp,n_epochs=64`. They hold out a fifth of the examples to stop early,
so they need at least 16. A missing number becomes the examples' mean.
"""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from tabgate.errors import CannotRun
from tabgate.models.estimators.baselines import MAX_CATEGORIES

# They stop early on a fifth of the examples, which has to hold something.
MIN_EXAMPLES = 16
MISSING = "missing"


class DeepNetwork(BaseEstimator):  # type: ignore[misc]
    """A pytabkit network with its defaults. It takes no missing numbers, so those are filled with the mean."""

    LIBRARIES = ("pytabkit", "torch")

    def __init__(self, network: str, task: str, options: Mapping[str, Any], random_state: int | None = None) -> None:
        self.network = network
        self.task = task
        self.options = options
        self.random_state = random_state

    def fit(self, features: pd.DataFrame, target: Any) -> Self:
        if len(features) < MIN_EXAMPLES:
            raise CannotRun(f"a deep baseline needs {MIN_EXAMPLES} examples, since it holds some out to stop early")
        self.means_ = features.select_dtypes(include="number").mean().fillna(0)
        self.indicators_ = self._indicators(features) if self.network.startswith("TabR") else None
        with _quietly(), tempfile.TemporaryDirectory() as scratch:
            import pytabkit

            kind = getattr(pytabkit, f"{self.network}_{'Regressor' if self.task == 'regression' else 'Classifier'}")
            self.model_ = kind(**{"random_state": self.random_state, **self.options})
            with contextlib.chdir(scratch):
                self.model_.fit(self._filled(features), np.asarray(target))
        return self

    def predict(self, features: pd.DataFrame) -> Any:
        with _quietly():
            return self.model_.predict(self._filled(features))

    def predict_proba(self, features: pd.DataFrame) -> Any:
        with _quietly():
            return self.model_.predict_proba(self._filled(features))

    def _filled(self, features: pd.DataFrame) -> pd.DataFrame:
        others = features.columns.difference(self.means_.index)
        filled = features.fillna({**self.means_, **dict.fromkeys(others, MISSING)})
        if self.indicators_ is not None:
            flags = {f"{name}\n{value}": (filled[name] == value).astype("str") for name, value in self.indicators_}
            filled, others = filled.drop(columns=others).assign(**flags), pd.Index(list(flags))
        return filled.astype(dict.fromkeys(others, "category")).reset_index(drop=True)

    def _indicators(self, features: pd.DataFrame) -> list[tuple[str, str]]:
        """pytabkit's TabR fails on a column of over two categories. It would make indicators of them anyway."""
        indicators = []
        for name, column in features.select_dtypes(exclude="number").fillna(MISSING).items():
            commonest = column.value_counts().index[:MAX_CATEGORIES]
            if len(commonest) > 1:
                indicators += [(str(name), value) for value in sorted(commonest)]
        return indicators


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence Lightning and skorch, which would log the hardware and every epoch of every case."""
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
