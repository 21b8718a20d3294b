"""Builds the checks of a comparison. Each has a metric, the rows that it covers, and a margin."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.registry import unknown_name_error
from tabgate.core.settings import FLIP_RATE, GateSettings, validate_declaration
from tabgate.errors import UsageError, first_line
from tabgate.results.main_metric import main_metric_of
from tabgate.results.result import Result
from tabgate.stats.metric import NEEDS_OF_A_PROJECT, Metric
from tabgate.stats.metrics import METRICS, WITH_ARGUMENT, metric_for
from tabgate.stats.sample import Sample
from tabgate.stats.worst_case import perfect_answers

Where = Mapping[str, Any] | str

SUBGROUPS = "subgroups"
# Beside the case's main metric: the decisions, on all rows and in each class alike, the calibration, and any costs.
DEFAULT_CHECKS = ("accuracy", "balanced_accuracy", "clipped_log_loss", "expected_cost", SUBGROUPS)
# Where positives are rare, the usual metrics hardly move when a model finds far fewer of them.
RARE_SHARE, CHECKS_OF_A_RARE_CLASS = 0.05, ("average_precision", "f1")
# For average precision as a default check. A tenth of a weak model's low value would take some 200,000 rows to show.
MARGIN_OF_A_RARE_CLASS = 0.05
# Of the golden's value, for a metric that has no margin of its own.
DEFAULT_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Check:
    """One metric to compare, on all test rows or on a subgroup.

    Attributes:
        members: Marks the result's entries that it covers.
        pooled: Whether it may represent its case in the pooled check.
        declared: Whether its subgroup comes from the table's declaration. Such a group may be too small to judge.
    """

    metric_name: str
    metric: Metric
    members: NDArray[np.bool_]
    margin: float | None
    alpha: float
    pooled: bool
    where: str = ""
    declared: bool = False

    @property
    def name(self) -> str:
        return f"{self.metric_name} where {self.where}" if self.where else self.metric_name

    def margin_from(self, old_value: float) -> float:
        """Return the margin: in the metric's units or, for an unbounded metric, as a share of the old value."""
        if self.margin is not None:
            return self.margin
        return DEFAULT_SHARE * (abs(old_value) if self.metric.bounded else 1)

    def exceeds_margin(self, old: float, new: float) -> bool:
        """Whether the loss between two point values exceeds the margin. No interval is used."""
        unit = 1.0 if self.metric.bounded else abs(old)
        return not self.metric.sign * (old - new) <= unit * self.margin_from(old)

    def within(self, result: Result) -> "Check":
        """Restrict the check to the rows that were asked about, if the case stopped early."""
        return self if result.asked is None else replace(self, members=self.members[result.asked])


def validate_gate_settings(limits: GateSettings) -> None:
    """Refuse an unknown metric name in the gate's settings, which would otherwise check nothing."""
    margins = limits.margin if isinstance(limits.margin, dict) else {}
    named = [("checks", name) for name in limits.checks if not _means_subgroups(name)]
    named += [("margin", name) for name in margins]
    named += [(key, name) for key, name, _ in limits.metric_limits]
    for key, name in named:
        if name.casefold() == FLIP_RATE:
            raise UsageError(f"gate.{key}: {FLIP_RATE} is a limit; set it as gate.max.{FLIP_RATE}")
        if key == "margin" and name.casefold() in WITH_ARGUMENT:
            continue
        try:
            METRICS.canonical(name)
        except UsageError as error:
            raise UsageError(f"gate.{key}: {error}") from None
    if not 0 <= (limits.max_flip_rate or 0) <= 1:
        raise UsageError(f"gate.max.{FLIP_RATE} is a share from 0 to 1, as in 0.05")


def make_checks(
    result: Result,
    limits: GateSettings,
    metric: str | None = None,
    where: Where | None = None,
    margin: float | None = None,
) -> list[Check]:
    """Return the checks for one `golden.check`. With no metric, they are those of `gate.checks` that suit the case."""
    if metric and not _means_subgroups(metric):
        return [_make_check(result, limits, metric, where, margin)]
    sample = result.sample
    configured = configured_metrics(result, limits)
    names = [
        name
        for name, each in configured.items()
        if each.suits(sample) or (limits.checks and _has_to_suit(name, each, sample))
    ]
    listed = [_make_check(result, limits, name, where, margin) for name in names]
    if not limits.checks:
        listed = list(map(_as_a_default_check, listed))
    checks = [check for check in listed if check.metric.needs_all_rows or _is_defined(result, check)]
    main = _make_check(result, limits, result.main_metric, where, margin)
    # Where the main metric is not defined, the default checks fail with that reason, and do not go on without it.
    if not checks or (not limits.checks and main.name not in {check.name for check in checks}):
        checks = [main]
    if metric:
        if where or not result.findings.get(SUBGROUPS):
            raise UsageError(f'golden.check(result, "{SUBGROUPS}") needs a table that declares some, and no where')
        return list(_in_subgroups(result, checks, limits))
    if not where and any(map(_means_subgroups, limits.checks or DEFAULT_CHECKS)):
        return [*checks, *_in_subgroups(result, checks, limits)]
    return checks


def _as_a_default_check(check: Check) -> Check:
    is_for_a_rare_class = check.metric_name in CHECKS_OF_A_RARE_CLASS and check.margin is None
    return replace(check, margin=MARGIN_OF_A_RARE_CLASS) if is_for_a_rare_class else check


def _has_to_suit(name: str, metric: Metric, sample: Sample) -> bool:
    """Whether a listed metric fails a case that lacks it. Calibration and Δ are only left out."""
    need = metric.unmet_need(sample)
    return need in ("scores", *NEEDS_OF_A_PROJECT) or (need == "probabilities" and "@" in name)


def configured_metrics(result: Result, limits: GateSettings) -> dict[str, Metric]:
    """Return the metrics of `gate.checks`, or the default ones, that apply to this case's task."""
    if result.case.holds_class_out:  # There, a right answer is the fault.
        return {}
    defaults = (result.main_metric, main_metric_of(result.case, result.task), *DEFAULT_CHECKS)
    is_rare = result.task == "binary" and result.labels.mean() < RARE_SHARE
    names = limits.checks or (*defaults, *(CHECKS_OF_A_RARE_CLASS if is_rare else ()))
    names = tuple(METRICS.canonical(name) for name in names if not _means_subgroups(name))
    return {name: metric for name in names if (metric := metric_for(name, result.task))}


def lost_metrics(result: Result, reference: Sample, limits: GateSettings) -> list[str]:
    """Return the configured metrics that the reference has and the result lacks."""
    sample = result.sample
    listed = configured_metrics(result, limits)
    return [name for name, metric in listed.items() if metric.suits(reference) and not metric.suits(sample)]


def _make_check(result: Result, limits: GateSettings, name: str, where: Where | None, margin: float | None) -> Check:
    name = METRICS.canonical(name)
    metric = metric_for(name, result.task)
    if not metric or not metric.suits(result.sample):
        raise UsageError(result.lacks(name))
    usual = _margin_of(name, metric, limits)
    if margin is not None:
        validate_declaration(GateSettings, {"margin": margin}, "golden.check")
        margin = float(margin)
    members = np.ones(len(result.rows), dtype=bool)
    spelt = ""
    if where:
        members = _rows_where(result, where)
        spelt = where if isinstance(where, str) else ", ".join(f"{key}={value}" for key, value in where.items())
        if not members.any():
            raise UsageError(f"there is no test row where {spelt}")
    pooled = not where and (margin is None or margin <= (usual or 0))
    return Check(name, metric, members, usual if margin is None else margin, limits.alpha, pooled, where=spelt)


def _margin_of(name: str, metric: Metric, limits: GateSettings) -> float | None:
    if isinstance(limits.margin, dict):
        margins = {
            METRICS.canonical(written) if written in METRICS else written.casefold(): margin
            for written, margin in limits.margin.items()
        }
        return margins.get(name, margins.get(name.partition("@")[0], metric.margin))
    return limits.margin


def _in_subgroups(result: Result, checks: Iterable[Check], limits: GateSettings) -> Iterator[Check]:
    """Each check on each subgroup that the table declares. A group that none of them suits is judged by accuracy."""
    checks = [check for check in checks if not check.metric.needs_all_rows]
    for column in result.findings.get(SUBGROUPS, ()):
        groups = result.exhibits[f"group {column}"]
        for group in sorted(pd.unique(groups).tolist()):
            scope = {"members": groups == group, "where": f"{column}={group}", "pooled": False, "declared": True}
            own = [replace(check, **scope) for check in checks]
            own = [check for check in own if _is_defined(result, check)]
            if not own and result.task != "regression":
                own = [replace(_make_check(result, limits, "accuracy", None, None), **scope)]
            yield from own


def _is_defined(result: Result, check: Check) -> bool:
    """Whether the metric is defined on these labels. ROC-AUC, for one, needs two classes."""
    known = result.metrics.get(check.name)
    if known and math.isfinite(known.value):
        return True
    try:
        with np.errstate(all="ignore"):
            return math.isfinite(check.metric.value(perfect_answers(result.sample.take(check.members))))
    except (ValueError, ArithmeticError):  # As scikit-learn's metrics refuse rows of one class.
        return False


def _means_subgroups(name: str) -> bool:
    return name.casefold() == SUBGROUPS and name not in METRICS


def _rows_where(result: Result, where: Where) -> NDArray[np.bool_]:
    assert result.features is not None
    rows = result.features.iloc[result.rows]
    if not isinstance(where, str):
        return np.all([_rows_with_values(rows, column, values) for column, values in where.items()], axis=0)  # type: ignore[no-any-return]
    try:
        chosen = np.asarray(rows.apply(_numeric_if_possible).eval(where))
    except Exception as error:  # pandas lets the errors of Python's own parser and operators through.
        raise UsageError(f"cannot read where={where!r}: {first_line(error)}") from None
    if chosen.dtype != bool or chosen.shape != (len(rows),):
        raise UsageError(f"where={where!r} is not a condition on the rows, such as 'age < 25'")
    return chosen


def _numeric_if_possible(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Convert a text column of numbers or booleans to numbers, so that `sex == 0` and `smoker == True` work."""
    numbers = pd.to_numeric(column.replace({"true": "1", "false": "0", "True": "1", "False": "0"}), errors="coerce")
    return numbers if numbers.count() == column.count() else column


def _rows_with_values(rows: pd.DataFrame, column: str, values: Any) -> NDArray[np.bool_]:
    if column not in rows:
        raise unknown_name_error("column", column, rows.columns)
    wanted = [str(value) for value in (values if isinstance(values, list | tuple | range | set) else [values])]
    if rows[column].dtype.kind == "f":
        return rows[column].isin(pd.to_numeric(pd.Series(wanted), errors="coerce").dropna()).to_numpy()
    return rows[column].str.casefold().isin([value.casefold() for value in wanted]).to_numpy()
