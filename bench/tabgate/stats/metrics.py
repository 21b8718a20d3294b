"""The metrics, each with its direction, its interval and its paired test.

Each metric has a 95% interval.

- `roc_auc`: From the scores, never flipped. For more classes, the mean of each against the rest. Its interval is
  DeLong's, on the logit scale. At exactly 0 or 1, it is Wilson's on the size of the rarest class.
- `f1`: Of class 1, or the mean over the classes. Its interval is Wilson's, through F1 = 2J / (1 + J). For more classes,
  it is Wilson's on the delta method's error.
- `accuracy`: Of the likeliest label, with Wilson's interval.
- `unseen_recall`: Accuracy where all test rows are of one class, as in the memorisation probe. Lower is better.
- `rmse`: For a regression. Its interval is on the log scale, and the upper end allows for one more large error than
  these rows hold.
- `brier`, `log_loss`: As in scikit-learn, with intervals like that of `rmse`.
- `ece`: The expected calibration error over ten equal bins: of class 1, or of the likeliest of several. It is above 0
  by chance alone on few rows. Its interval is normal, with each bin's sign held fixed. The lower end also takes off the
  gaps that chance opens.
- `delta`: Under a shift, Δ = (shifted - intact) / intact, of accuracy or of RMSE. It is undefined where the intact
  value is 0. Its interval is paired, by the delta method.
- `delta_roc_auc`: The same of ROC-AUC.
- `degradation`, `degradation_roc_auc`: Those two, signed so that they are positive when the model got worse.

A metric of your own gets a seeded bootstrap, with 1,000 draws of whole test rows. Under a split by groups, all
intervals count groups. Metrics are over the valid predictions, and `invalid_rate` is the share that they leave out; the
gate counts those as wrong. A model with no probabilities (`logprobs=False`, or an estimator without `predict_proba`)
has no `brier`, `log_loss` or `ece`. For Δ, a shifted case also asks the model about its intact rows. The call cache
shares those calls with the case that has no shift.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tabgate.core.registry import Registry, unknown
from tabgate.errors import UsageError
from tabgate.stats import auc, intervals, losses, paired
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Floats, Sample, influence_on_mean, jackknife

Compute = Callable[[Sample], float]
F = TypeVar("F", bound=Compute)

CLASSIFICATION = ("binary", "multiclass")
REGRESSION = ("regression",)


class Estimate(NamedTuple):
    """A metric's value, and its 95% interval over the sampling of test rows."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Metric:
    """Only `compute` is needed. The jackknife stands in for `influence`, a permutation for `test`, and the bootstrap
    for `interval`.

    A metric that is not `bounded` is in units of its own, so the gate takes a loss as a share of the old value.
    """

    compute: Compute
    tasks: tuple[str, ...] = CLASSIFICATION
    higher_is_better: bool = True
    interval: Callable[[Sample, float], intervals.Interval] | None = None
    influence: Callable[[Sample], Floats] | None = None
    test: paired.Test | None = None
    needs: Literal["probabilities", "a shift", "test rows of one class", None] = None
    bounded: bool = True

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def suits(self, sample: Sample) -> bool:
        if self.needs == "test rows of one class":
            return not np.ptp(sample.labels)
        return {"probabilities": sample.probabilistic, "a shift": sample.intact is not None, None: True}[self.needs]

    def usable(self, sample: Sample) -> NDArray[np.bool_]:
        """Which entries hold all that this metric reads."""
        return sample.valid & sample.intact.valid if self.needs == "a shift" and sample.intact else sample.valid

    def value(self, sample: Sample) -> float:
        return float(self.compute(sample)) if len(sample) else math.nan

    def estimate(self, sample: Sample) -> Estimate:
        sample = sample.take(self.usable(sample))
        value = self.value(sample)
        if not math.isfinite(value):
            return Estimate(value, math.nan, math.nan)
        ends = self.interval(sample, value) if self.interval else intervals.bootstrap(self.compute, sample, value)
        return Estimate(value, *ends)

    def influence_of(self, sample: Sample) -> Floats:
        return self.influence(sample) if self.influence else jackknife(self.compute, sample)

    def influence_on_drop(self, old: Sample, new: Sample) -> Floats:
        """Each entry's influence on the drop from old to new."""
        return self.sign * (self.influence_of(old) - self.influence_of(new))

    def p_value(self, old: Sample, new: Sample, drop: Drop) -> float:
        """One-sided, in the direction of the change: for a gain, it is the p-value of that gain."""
        if not drop.size:
            return 1.0
        test = self.test or paired.permutation(lambda sample: self.sign * self.compute(sample))
        return test(old, new, drop) if drop.size > 0 else test(new, old, replace(drop, size=-drop.size))


METRICS = Registry[tuple[Metric, ...]]("metric")
BUILT_IN: list[str] = []


def register_metric(
    name: str, *, tasks: str | Iterable[str] = CLASSIFICATION, higher_is_better: bool = True
) -> Callable[[F], F]:
    """Add a metric, called as `compute(sample)`. It gets a bootstrap interval, and a permutation test in the gate.

    Args:
        name: Its attribute on a result, its column in reports, and what `golden.check` takes.
        tasks: One or more of `binary`, `multiclass` and `regression`. `classification` stands for the first two.
        higher_is_better: Which way a loss goes.

    >>> import tabgate
    >>> @register_metric("recall", tasks="binary")
    ... def recall(sample):
    ...     return (sample.predictions[sample.labels == 1] == 1).mean()
    >>> tabgate.evaluate("breast_cancer", "naive_argmax").recall
    0.0
    """
    tasks = _read_tasks(name, tasks)

    def register(compute: F) -> F:
        forms = (Metric(compute, (task,), higher_is_better, bounded=task in CLASSIFICATION) for task in tasks)
        METRICS.add(name, tuple(forms))
        return compute

    return register


def _read_tasks(metric: str, tasks: str | Iterable[str]) -> tuple[str, ...]:
    known = {task: (task,) for task in (*CLASSIFICATION, *REGRESSION)} | {"classification": CLASSIFICATION}
    names = [str(task).strip().lower() for task in (tasks.split(",") if isinstance(tasks, str) else tasks)]
    for name in names:
        if name not in known:
            raise UsageError(f"the metric {metric}: {unknown('task', name, known)}")
    if not names:
        raise UsageError(f"the metric {metric} has no task; choose from {', '.join(known)}")
    return tuple(dict.fromkeys(task for name in names for task in known[name]))


def add_metric(name: str, *forms: Metric) -> None:
    """One that brings its own interval and test. Its stored values stand, where reports compute a user's anew."""
    METRICS.add(name, forms)
    BUILT_IN.append(name)


def metric_for(name: str, task: str) -> Metric | None:
    """A name may stand for one metric in classification and another in regression."""
    return next((metric for metric in METRICS[name] if task in metric.tasks), None)


def measure(task: str, sample: Sample) -> dict[str, Estimate]:
    found = {name: metric_for(name, task) for name in METRICS}
    return {name: metric.estimate(sample) for name, metric in found.items() if metric and metric.suits(sample)}


def _mean_of(values: Callable[[Sample], Floats]) -> Metric:
    return Metric(
        lambda sample: float(values(sample).mean()), influence=lambda sample: influence_on_mean(values(sample))
    )


def _calibration(loss: Callable[[Sample], Floats], interval: Callable[[Sample, float], intervals.Interval]) -> Metric:
    test = paired.differences(loss)
    return replace(_mean_of(loss), higher_is_better=False, interval=interval, test=test, needs="probabilities")


def _delta(base: Metric, sign: int = 1) -> Metric:
    """Δ of a metric, or with a sign of -1 its negative."""
    base_influence = base.influence
    assert base_influence

    def influence(sample: Sample) -> Floats:
        return sign * losses.relative_gap_influence(base.compute, base_influence, sample)

    return Metric(
        lambda sample: sign * losses.relative_gap(base.compute, sample) + 0.0,
        base.tasks,
        higher_is_better=sign * base.sign > 0,
        interval=partial(intervals.linearised, influence),
        influence=influence,
        test=paired.linearised,
        needs="a shift",
    )


ROC_AUC = Metric(auc.roc_auc, interval=intervals.auc_interval, influence=auc.influence, test=paired.delong)
ACCURACY = replace(_mean_of(losses.hits), interval=intervals.accuracy_interval, test=paired.mcnemar)
RMSE = Metric(
    losses.rmse,
    REGRESSION,
    higher_is_better=False,
    interval=intervals.rmse_interval,
    influence=losses.rmse_influence,
    test=paired.differences(losses.squared_errors),
    bounded=False,
)


add_metric("roc_auc", ROC_AUC)
add_metric("f1", Metric(losses.f1, interval=intervals.f1_interval, influence=losses.f1_influence))
add_metric("accuracy", ACCURACY)
add_metric("rmse", RMSE)
add_metric("brier", _calibration(losses.brier_losses, intervals.brier_interval))
add_metric("log_loss", replace(_calibration(losses.log_losses, intervals.log_loss_interval), bounded=False))
# The signs of its bins come from the same rows, which makes a t-test on them far too cautious.
add_metric("ece", replace(_calibration(losses.calibration_gaps, intervals.ece_interval), test=None))
add_metric("delta", _delta(ACCURACY), _delta(RMSE))
add_metric("delta_roc_auc", _delta(ROC_AUC))
add_metric("degradation", _delta(ACCURACY, -1), _delta(RMSE))
add_metric("degradation_roc_auc", _delta(ROC_AUC, -1))
