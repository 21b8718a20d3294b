"""What one call of the gate looks at: a metric, on all test rows or on a subgroup."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.errors import UsageError, first_line
from tabgate.registry import unknown
from tabgate.result import Result
from tabgate.settings import Thresholds, declare
from tabgate.stats.metrics import METRICS, Metric, metric_for

Where = Mapping[str, Any] | str


@dataclass(frozen=True, eq=False)
class Check:
    """`members` marks the result's entries that count. One on all rows is `pooled`, unless it allows a larger loss."""

    name: str
    metric: Metric
    members: NDArray[np.bool_]
    limits: Thresholds
    pooled: bool


def make_check(
    result: Result, limits: Thresholds, metric: str | None = None, where: Where | None = None, **own: float | None
) -> Check:
    """`own` holds the thresholds that replace the project's, where they are not None."""
    if not isinstance(result, Result) or not isinstance(metric, str | None):
        raise UsageError('golden.check takes the result and one metric, as in golden.check(result, "roc_auc")')
    name, floor = METRICS.canonical(metric or result.main_metric), limits.floor
    pooled = not where and limits.tolerance is None
    if not (rule := metric_for(name, result.task)) or name not in result.metrics:
        raise UsageError(result.lacks(name))
    if own := {key: value for key, value in own.items() if value is not None}:
        limits = declare(Thresholds, limits.model_dump() | {"tolerance": None} | own, "golden.check")
    members = np.ones(len(result.rows), dtype=bool)
    if where:
        members = _members(result, where)
        spelt = where if isinstance(where, str) else ", ".join(f"{key}={value}" for key, value in where.items())
        name += f" where {spelt}"
        if not members.any():
            raise UsageError(f"there is no test row where {spelt}")
    return Check(name, rule, members, limits, pooled and all(value <= floor for value in own.values() if value))


def _members(result: Result, where: Where) -> NDArray[np.bool_]:
    assert result.features is not None
    rows = result.features.iloc[result.rows]
    if not isinstance(where, str):
        return np.all([_among(rows, column, values) for column, values in where.items()], axis=0)  # type: ignore[no-any-return]
    try:
        chosen = np.asarray(rows.apply(_as_written).eval(where))
    except Exception as error:  # pandas lets the errors of Python's own parser and operators through.
        raise UsageError(f"cannot read where={where!r}: {first_line(error)}") from None
    if chosen.dtype != bool or chosen.shape != (len(rows),):
        raise UsageError(f"where={where!r} is not a condition on the rows, such as 'age < 25'")
    return chosen


def _as_written(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Categories are held as text, yet `sex == 0` and `smoker == True` are what people write."""
    numbers = pd.to_numeric(column.replace({"true": "1", "false": "0", "True": "1", "False": "0"}), errors="coerce")
    return numbers if numbers.count() == column.count() else column


def _among(rows: pd.DataFrame, column: str, values: Any) -> NDArray[np.bool_]:
    if column not in rows:
        raise unknown("column", column, rows.columns)
    wanted = [str(value) for value in (values if isinstance(values, list | tuple | range | set) else [values])]
    if rows[column].dtype.kind == "f":
        return rows[column].isin(pd.to_numeric(pd.Series(wanted), errors="coerce").dropna()).to_numpy()
    return rows[column].str.casefold().isin([value.casefold() for value in wanted]).to_numpy()
