"""Free text, dates and durations as numbers, for the baselines. The encoders are skrub's, fitted on the examples."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline

from tabgate.data.kinds import DATE, DURATION, TEXT, as_dates, as_seconds


class TextEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Each of the columns in `kinds` gives way to columns of numbers. The others stay as they are."""

    LIBRARIES = ("skrub",)

    def __init__(self, kinds: Mapping[str, str], random_state: int | None = None) -> None:
        self.kinds = kinds
        self.random_state = random_state

    def fit(self, frame: pd.DataFrame, target: Any = None) -> Self:
        from skrub import DatetimeEncoder, StringEncoder

        self.encoders_: dict[str, Any] = {}
        for name, kind in self.kinds.items():
            column = self._read(frame, name)
            # A column that is empty in every example says nothing, and is left out.
            if kind == DURATION or column.isna().all():
                continue
            encoder = DatetimeEncoder(add_weekday=True)
            if kind == TEXT:
                encoder = StringEncoder(random_state=self.random_state)
            with warnings.catch_warnings():
                # Few examples give fewer components than were asked for.
                warnings.filterwarnings("ignore", "The matrix shape is")
                self.encoders_[name] = encoder.fit(column)
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.reset_index(drop=True)
        numbers = [self._read(frame, name).to_frame() for name, kind in self.kinds.items() if kind == DURATION]
        for name, encoder in self.encoders_.items():
            encoded = encoder.transform(self._read(frame, name)).astype("float64")
            # No column of a table has a line break in its name.
            numbers.append(encoded.set_axis([f"{name}\n{place}" for place in range(encoded.shape[1])], axis=1))
        return pd.concat([frame.drop(columns=list(self.kinds)), *numbers], axis=1)

    def _read(self, frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
        kind, column = self.kinds[name], frame[name].astype("str").reset_index(drop=True)
        if kind == DATE:
            return as_dates(column)
        return as_seconds(column) if kind == DURATION else column


def with_text_encoder(estimator: Any, kinds: Mapping[str, str]) -> Any:
    return make_pipeline(TextEncoder(dict(kinds)), estimator)
