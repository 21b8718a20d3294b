"""What a model is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

from tabgate.data.splits import Rows
from tabgate.data.table import Description

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Asking:
    """How a language model is asked. docs/diagnostics.md describes each field."""

    protocol: str = "row"
    prompts: int = 1
    orders: int = 1
    effort: str = "full"
    by_index: bool = False
    for_rule: bool = False


@dataclass(frozen=True)
class Source:
    """The table as its file has it, for a model that was trained on that: each class's values, and renamed columns."""

    spellings: tuple[tuple[str, ...], ...] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)
    has_test_file: bool = False


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that a model may see. The test labels are not part of it."""

    description: Description
    examples: Rows
    test: pd.DataFrame
    seed: int = 0
    serializer: str | None = None
    task_text: str = "context"
    search_steps: int = 0
    asking: Asking = field(default_factory=Asking)
    source: Source = field(default_factory=Source)


@dataclass(frozen=True, eq=False)
class Predictions:
    """A class index or a value for each test row, or NaN where the model gave none that could be read.

    `scores` are log-odds: of class 1 for two classes, and one column of each class against the rest for more.
    `extras` holds further values for each row, such as `label_mass`, and `usage` counts tokens and dollars.
    `variant` stands for the prompt's wording or the estimator's code: results that differ in it are not averaged.
    `texts` are for a reader: a `prompt`, and perhaps a `reply`, an `explanation` and a `rule`.
    """

    values: Floats
    scores: Floats | None = None
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    seconds: float = 0.0
    usage: Mapping[str, float] = field(default_factory=dict)
    variant: str = ""
    provenance: Mapping[str, str] = field(default_factory=dict)
    warnings: Mapping[str, str] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)

    @property
    def valid(self) -> NDArray[np.bool_]:
        readable = np.isfinite(self.values)
        if self.scores is None:
            return readable
        return readable & np.isfinite(self.scores).reshape(len(readable), -1).all(axis=1)

    def arrays(self) -> dict[str, NDArray[Any]]:
        scores = {} if self.scores is None else {"score": self.scores}
        return {"prediction": self.values, **scores, **self.extras}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], **details: Any) -> "Predictions":
        extras = dict(arrays)
        return cls(extras.pop("prediction"), extras.pop("score", None), extras, **details)


def log_odds(logprobs: Floats) -> Floats:
    """From the log-probabilities of the classes, which need not add up to one. No probability is ever formed."""
    classes = logprobs.shape[1]
    if classes == 2:
        return logprobs[:, 1] - logprobs[:, 0]
    rest = [logsumexp(np.delete(logprobs, label, axis=1), axis=1) for label in range(classes)]
    # Rounded, so that the order of a sum does not break a tie.
    return np.round(logprobs - np.column_stack(rest), 10)


def concatenate(parts: list[Predictions]) -> Predictions:
    """The predictions for several splits of one case, one after the other."""
    if len(parts) == 1:
        return parts[0]
    arrays = [part.arrays() for part in parts]
    return Predictions.from_arrays(
        {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]},
        seconds=sum(part.seconds for part in parts),
        usage={name: sum(part.usage.get(name, 0) for part in parts) for name in parts[0].usage},
        variant=parts[0].variant,
        provenance=parts[0].provenance,
        texts=parts[0].texts,
        warnings={kind: text for part in parts for kind, text in part.warnings.items()},
    )
