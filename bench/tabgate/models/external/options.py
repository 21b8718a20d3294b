"""The options in the spec of a file of predictions, a function or an endpoint."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator

from tabgate.core.settings import Declaration


def _names(given: Any) -> Any:
    """`[stayed, churned]` needs no quotes in a spec."""
    return (
        [name.strip() for name in given.strip("[]()").split(",")] if isinstance(given, str) else list(map(str, given))
    )


Name = Annotated[str, BeforeValidator(str)]


class OutputOptions(Declaration):
    """These say how to read the output of a `predictions:`, `python:` or `endpoint:` model, where names do not.

    - `column`: The one column or output to read. An endpoint of the Open Inference Protocol is asked for that output,
      as in `column=predict_proba` for MLServer's scikit-learn runtime.
    - `positive`: The class that a lone column of scores is of. Default: the table's positive class.
    - `classes`: The class of each column of an array that has no names, as in `classes=[stayed,churned]`.
    - `scores` (default: `probabilities`): Or `log_odds`, or `margins` for scores that only rank the rows.
    - `threshold`: The probability from which on this model decides for the positive class.
    """

    # Options that cannot change a prediction, and so are no part of a model's name.
    TRANSPORT: ClassVar[frozenset[str]] = frozenset()

    column: Name = ""
    positive: Name = ""
    classes: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    scores: Literal["probabilities", "log_odds", "margins"] = "probabilities"
    threshold: float | None = Field(default=None, gt=0, lt=1)


class FileOptions(OutputOptions):
    """A file of predictions also takes:

    - `id`: Its column of ids, if that has another name than the table's.
    - `unknown_ids` (default: `refuse`): With `ignore`, it may hold rows that the table lacks.
    - `encoding`, `decimal`, `sheet`: As in a table's declaration.
    """

    id: Name = ""
    unknown_ids: Literal["refuse", "ignore"] = "refuse"
    encoding: str = ""
    decimal: Literal[".", ","] | None = None
    sheet: str = ""


class EndpointOptions(OutputOptions):
    """An endpoint also takes:

    - `batch_size` (default: 256): Rows in a request.
    - `concurrency`, `retries`, `timeout` (default: 4, 6, 120): As for an API model.
    - `api_key_env`: The variable that holds a bearer token.
    - `params`: MLflow's `params`, or the request's `parameters` in the Open Inference Protocol.
    """

    TRANSPORT = frozenset({"api_key_env", "batch_size", "concurrency", "retries", "timeout"})

    batch_size: int = Field(default=256, gt=0, le=1_000_000)
    concurrency: int = Field(default=4, gt=0, le=512)
    retries: int = Field(default=6, ge=0, le=100)
    timeout: float = Field(default=120.0, gt=0)
    api_key_env: str = ""
    params: dict[str, Any] = Field(default_factory=dict)

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str) -> str:
        if not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
            raise ValueError("it takes the name of a variable, such as MY_KEY, and not the key")
        return name
