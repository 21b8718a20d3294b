"""`Measurements`: what a study measures of a case beyond its predictions."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tabgate.errors import UsageError, first_line


@dataclass(frozen=True)
class Measurements:
    """What a study has measured of a case beyond its predictions. Both are stored with the result.

    Attributes:
        findings: Small values that JSON can hold. Every `Record` holds them.
        exhibits: Arrays, or larger values that JSON can hold. They are read with a result's rows.
    """

    findings: Mapping[str, Any] = field(default_factory=dict)
    exhibits: Mapping[str, Any] = field(default_factory=dict)


def validate_measurements(study: str, measured: Measurements | None) -> Measurements:
    """Refuse what could not be stored. NumPy's numbers become Python's."""
    if measured is None:
        return Measurements()
    if not isinstance(measured, Measurements):
        raise UsageError(f"the study {study}: measure has to return tabgate.Measurements, or None")
    arrays = {name: value for name, value in measured.exhibits.items() if isinstance(value, np.ndarray)}
    others = {name: value for name, value in measured.exhibits.items() if name not in arrays}
    try:
        findings, others = json.loads(json.dumps([dict(measured.findings), others], default=_plain))
    except (TypeError, ValueError) as error:
        raise UsageError(f"the study {study}: what it measures cannot be stored: {first_line(error)}") from None
    if any(array.dtype.hasobject for array in arrays.values()):
        raise UsageError(f"the study {study}: an array among its exhibits has to hold numbers or strings")
    return Measurements(findings, others | arrays)


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")
