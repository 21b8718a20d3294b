"""What one call of the gate looks at: a metric, on all test rows or on a subgroup."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.registry import unknown
from tabgate.core.settings import Thresholds, declare
from tabgate.errors import UsageError, first_line
from tabgate.gate.unanswered import all_right
from tabgate.running.result import Result
from tabgate.stats.metrics import METRICS, Metric, metric_for

Where = Mapping[str, Any] | str

SUBGROUPS = "subgroups"


@dataclass(frozen=True, eq=False)
class Check:
    """`members` marks the result's entries that count. One on all rows is `pooled`, unless it allows a larger loss.

    A `declared` subgroup is one that the table names. Nobody chose its size, so it is not failed for being small.
    """

    metric_name: str
    metric: Metric
    members: NDArray[np.bool_]
    limits: Thresholds
    pooled: bool
    where: str = ""
    declared: bool = False

    @property
    def name(self) -> str:
        return f"{self.metric_name} where {self.where}" if self.where else self.metric_name

    def unit(self, old_value: float) -> float:
        """What floors, ceilings and tolerances are multiples of."""
        return 1.0 if self.metric.bounded else abs(old_value)

    def least(self, old_value: float) -> float:
        """The largest drop that does not matter."""
        return self.unit(old_value) * (self.limits.floor if self.limits.tolerance is None else self.limits.tolerance)


def check_settings(limits: Thresholds) -> None:
    """Refuse a name that is no metric, which would otherwise check nothing."""
    for key, names in {"checks": limits.checks, "min": limits.min, "max": limits.max}.items():
        choices = [*METRICS, SUBGROUPS] if key == "checks" else list(METRICS)
        for name in names:
            if name not in METRICS and name.casefold() not in choices:
                raise UsageError(f"gate.{key}: {unknown('metric', name, choices)}")


def make_check(
    result: Result, limits: Thresholds, metric: str | None = None, where: Where | None = None, **own: float | None
) -> Check:
    """`own` holds the thresholds that replace the project's, where they are not None."""
    _check_arguments(result, metric)
    name = METRICS.canonical(metric or result.main_metric)
    floor = limits.floor
    pooled = not where and limits.tolerance is None
    rule = metric_for(name, result.task)
    if not rule or name not in result.metrics:
        raise UsageError(result.lacks(name))
    own = {key: value for key, value in own.items() if value is not None}
    if own:
        limits = declare(Thresholds, limits.model_dump() | {"tolerance": None} | own, "golden.check")
    members = np.ones(len(result.rows), dtype=bool)
    spelt = ""
    if where:
        members = _members(result, where)
        spelt = where if isinstance(where, str) else ", ".join(f"{key}={value}" for key, value in where.items())
        if not members.any():
            raise UsageError(f"there is no test row where {spelt}")
    allows_more = any(value > floor for value in own.values() if value)
    return Check(name, rule, members, limits, pooled=pooled and not allows_more, where=spelt)


def make_checks(
    result: Result, limits: Thresholds, metric: str | None = None, where: Where | None = None, **own: float | None
) -> list[Check]:
    """Those of one `golden.check`. With no metric, they are the ones of `gate.checks` that suit this case."""
    _check_arguments(result, metric)
    if metric and not _means_subgroups(metric):
        return [make_check(result, limits, metric, where, **own)]
    names = [name for name in listed_metrics(result, limits) if name in result.metrics]
    listed = [make_check(result, limits, name, where, **own) for name in names]
    checks = [check for check in listed if _is_defined(result, check)]
    checks = checks or [make_check(result, limits, None, where, **own)]
    if metric:
        if where or not result.findings.get(SUBGROUPS):
            raise UsageError(f'golden.check(result, "{SUBGROUPS}") needs a table that declares some, and no where')
        return list(subgroup_checks(result, checks))
    if not where and any(map(_means_subgroups, limits.checks)):
        return [*checks, *subgroup_checks(result, checks)]
    return checks


def listed_metrics(result: Result, limits: Thresholds) -> list[str]:
    """The metrics of `gate.checks` that this case has, or would have if its model gave probabilities."""
    if result.case.holds_class_out:  # There, a right answer is the fault.
        return []
    names = dict.fromkeys(METRICS.canonical(name) for name in limits.checks if not _means_subgroups(name))
    return [name for name in names if applies(name, result)]


def applies(name: str, result: Result) -> bool:
    """Whether a metric suits the case, whatever its model."""
    metric = metric_for(name, result.task)
    return metric is not None and (name in result.metrics or metric.needs == "probabilities")


def subgroup_checks(result: Result, checks: Iterable[Check]) -> Iterator[Check]:
    """Each check on each subgroup that the table declares. A group that none of them suits is judged by accuracy."""
    checks = list(checks)
    for column in result.findings.get(SUBGROUPS, ()):
        groups = result.exhibits[f"group {column}"]
        for group in np.unique(groups).tolist():
            scope = {"members": groups == group, "where": f"{column}={group}", "pooled": False, "declared": True}
            own = [replace(check, **scope) for check in checks]
            own = [check for check in own if _is_defined(result, check)]
            if not own and "accuracy" in result.metrics:
                own = [replace(make_check(result, checks[0].limits, "accuracy"), **scope)]
            yield from own


def _is_defined(result: Result, check: Check) -> bool:
    """On these labels, as ROC-AUC is not on rows of one class. The model's own answers play no part."""
    if not check.where and math.isfinite(result.metrics[check.name].value):
        return True
    sample = result.sample.take(check.members)
    perfect = replace(all_right(sample), intact=sample.intact and all_right(sample.intact))
    try:
        with np.errstate(all="ignore"):
            return math.isfinite(check.metric.value(perfect))
    except (ValueError, ArithmeticError):  # As scikit-learn's metrics refuse rows of one class.
        return False


def _means_subgroups(name: str) -> bool:
    return name.casefold() == SUBGROUPS and name not in METRICS


def _check_arguments(result: Result, metric: str | None) -> None:
    if not isinstance(result, Result) or not isinstance(metric, str | None):
        raise UsageError('golden.check takes the result and one metric, as in golden.check(result, "roc_auc")')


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
