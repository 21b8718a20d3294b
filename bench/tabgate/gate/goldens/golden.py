"""`Golden`: the predictions and provenance of an accepted result. It holds no id, label or feature value as it is."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.compare.pairing import Pair, provenance_of
from tabgate.compare.row_overlap import KEPT_BITS
from tabgate.gate.watched import watched_figures
from tabgate.models.predictions import CENSORED
from tabgate.results.case_definition import Case
from tabgate.results.record import Record
from tabgate.results.result import CELLS_CHECK, LABEL_CHECK, ROW_ID, Result

Arrays = dict[str, NDArray[Any]]

STORED_ARRAYS = ("prediction", "score", "intact_prediction", "intact_score")
# What another CPU, or another order of batches, does to the scores of the same weights in float32.
JITTER = 1e-4
DIGESTS_OF_ORDER = ("data", "test_rows", "test_data", "examples", "prompts", "file")


@dataclass(frozen=True, eq=False)
class Golden:
    """An accepted result, with which later results are compared.

    Attributes:
        checks: The names of the checks that its test made.
        options: The axis values that the command line set outside the grid.
        best: By check, any better value that an earlier golden had.
    """

    metrics: Mapping[str, float | None]
    n_test: int
    provenance: Mapping[str, str]
    arrays: Arrays
    checks: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    test_file: str = ""
    best: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Result, checks: Iterable[str] = ()) -> "Golden":
        figures = {name: estimate.value for name, estimate in result.metrics.items()}
        figures |= {"invalid_rate": result.invalid_rate}
        if result.label_mass is not None:
            figures["label_mass"] = result.label_mass
        figures |= {watched.name: watched.value for watched in watched_figures(result)}
        # A float32 holds neither a timestamp nor a large price to the last digit.
        kind = np.float64 if result.task == "regression" else np.float32
        arrays = {
            name: array.astype(kind) for name, array in result.predictions.arrays().items() if name in STORED_ARRAYS
        }
        if result.predictions.extras.get(CENSORED, np.empty(0)).any():
            arrays[CENSORED] = result.predictions.extras[CENSORED]
        arrays = _by_id(arrays, result.predictions.extras)
        return cls(
            metrics={name: round_for_golden(value) for name, value in figures.items()},
            n_test=result.n_test,
            provenance=provenance_of(result),
            arrays=arrays,
            checks=tuple(dict.fromkeys(checks)),
        )

    @classmethod
    def accepted(cls, record: Record, arrays: Arrays) -> tuple[Case, "Golden"]:
        """Build a golden from a stored result."""
        golden = cls.of(Result.restore(record, arrays), (check.check for check in record.checks))
        remembered = {check.check: check.recorded for check in record.checks if check.check in record.best}
        values = {name: round_for_golden(value) for name, value in remembered.items() if value is not None}
        golden = replace(golden, metrics=values | dict(golden.metrics))
        return record.case, replace(golden, options=record.options, test_file=record.test_file, best=record.best)

    @classmethod
    def from_entry(cls, entry: Mapping[str, Any], arrays: Arrays) -> "Golden":
        return cls(
            metrics=dict(entry["metrics"]),
            n_test=entry["n_test"],
            provenance=dict(entry["provenance"]),
            arrays=arrays,
            checks=tuple(entry["checks"]),
            options=dict(entry["options"]),
            test_file=entry["test_file"],
            best={name: float(value) for name, value in entry.get("best", {}).items()},
        )

    def entry(self) -> dict[str, Any]:
        names = ("metrics", "best", "n_test", "checks", "test_file", "options", "provenance")
        return {name: getattr(self, name) for name in names if name != "best" or self.best}

    def paired_with(self, result: Result) -> Pair:
        """Pair the golden with a result, on the rows that the result was asked about."""
        return Pair.of(result, self.arrays, self.provenance)

    @property
    def unanswered(self) -> bool:
        return bool(np.isnan(self.arrays["prediction"]).all())

    def equals_up_to_rounding(self, old: "Golden | None") -> bool:
        """Whether nothing but rounding tells the two apart."""
        if old is None or self._facts() != old._facts() or not set(old.best) <= set(self.best):
            return False
        one, other = (np.array([golden.metrics[name] for name in self.metrics], dtype=float) for golden in (self, old))
        return np.allclose(one, other, rtol=10 * JITTER, atol=10 * JITTER, equal_nan=True) and all(
            np.allclose(array, old.arrays[name], JITTER / 100, JITTER if "score" in name else 0, equal_nan=True)
            if array.dtype.kind == "f"
            else np.array_equal(array, old.arrays[name])
            for name, array in self.arrays.items()
        )

    def _facts(self) -> list[object]:
        shapes = {name: array.shape for name, array in self.arrays.items()}
        # Where rows go by id, the arrays show any change, and these digests also change with the rows' order.
        of_order = DIGESTS_OF_ORDER if ROW_ID in self.arrays else ()
        provenance = {key: value for key, value in self.provenance.items() if key not in of_order}
        return [provenance, self.checks, self.options, self.test_file, set(self.metrics), shapes]


def _by_id(answers: Arrays, extras: Mapping[str, NDArray[Any]]) -> Arrays:
    """In a table with ids, add what identifies each entry, and sort the entries by it."""
    if ROW_ID not in extras:
        return answers
    order = np.argsort(extras[ROW_ID], kind="stable")
    checks = {name: extras[name] for name in (CELLS_CHECK, LABEL_CHECK) if name in extras}
    arrays = answers | checks | {ROW_ID: extras[ROW_ID] & KEPT_BITS}
    return {name: array[order] for name, array in arrays.items()}


def round_for_golden(value: float) -> float | None:
    """Round to four decimals, or to three significant digits for a small value."""
    if not math.isfinite(value):
        return None
    return round(value, 4) if abs(value) >= 0.01 else float(f"{value:.3g}")
