"""The metrics, each with its direction, its interval and its default margin in the gate.

Each metric has a 95% interval.

- `roc_auc`: From the scores, never flipped. For more classes, the mean of each against the rest. Its interval is
  DeLong's, on the logit scale. At exactly 0 or 1, it is Wilson's on the size of the rarest class.
- `f1`: Of class 1, or the mean over the classes. Its interval is Wilson's, through F1 = 2J / (1 + J). For more classes,
  it is Wilson's on the delta method's error.
- `accuracy`: Of the likeliest label, with Wilson's interval.
- `balanced_accuracy`: The mean of the classes' recalls, with an interval that joins their Wilson intervals.
- `unseen_recall`: Accuracy where all test rows are of one class, as in the memorisation probe. Lower is better.
- `rmse`: For a regression. Its interval is on the log scale, and the upper end allows for one more large error than
  these rows hold.
- `brier`, `log_loss`: As in scikit-learn, with intervals like that of `rmse`.
- `clipped_log_loss`: Log loss with each probability raised to 0.001 at least, so that no single row decides it.
- `ece`: The expected calibration error over ten equal bins: of class 1, or of the likeliest of several. It is above 0
  by chance alone on few rows. Its interval is normal, with each bin's sign held fixed. The lower end also takes off the
  gaps that chance opens.
- `delta`: Under a shift, Δ = (shifted - intact) / intact, of accuracy or of RMSE. It is undefined where the intact
  value is 0. Its interval is paired, by the delta method.
- `delta_roc_auc`: The same of ROC-AUC.
- `degradation`, `degradation_roc_auc`: Those two, signed so that they are positive when the model got worse.

A metric of your own gets a seeded bootstrap, with 1,000 draws of whole test rows. Under a split by groups, all
intervals count groups. Metrics are over the valid predictions, and `invalid_rate` is the share that they leave out; the
gate counts those as wrong. Where a service gave only a bound for a label's probability, the interval covers all that
the bound allows. A model with no probabilities (`logprobs=False`, or an estimator without `predict_proba`) has no
`brier`, log loss or `ece`. For Δ, a shifted case also asks the model about its intact rows. The call cache shares those
calls with the case that has no shift.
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
from tabgate.stats import auc, extremes, intervals, losses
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
    """Only `compute` is needed. The jackknife stands in for `influence`, and the bootstrap for `interval`.

    Attributes:
        bounded: If not, it is in units of its own, and the gate takes a loss as a share of the golden's value.
        margin: The loss that the gate accepts by default. With none, it is a tenth of the golden's value.
        bias: How much chance alone adds to its value on a sample.
        correlation: That of a row's influence on it, between two models whose scores are correlated by 0.9.
    """

    compute: Compute
    tasks: tuple[str, ...] = CLASSIFICATION
    higher_is_better: bool = True
    interval: Callable[[Sample, float], intervals.Interval] | None = None
    influence: Callable[[Sample], Floats] | None = None
    needs: Literal["probabilities", "a shift", "test rows of one class", None] = None
    bounded: bool = True
    margin: float | None = None
    bias: Compute | None = None
    correlation: float = 0.68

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
        low, high = self._interval(sample, value)
        for end in extremes.uncensored(sample):
            own_low, own_high = self._interval(end, self.value(end))
            low, high = min(low, own_low), max(high, own_high)
        return Estimate(value, low, high)

    def _interval(self, sample: Sample, value: float) -> intervals.Interval:
        return self.interval(sample, value) if self.interval else intervals.bootstrap(self.compute, sample, value)

    def influence_of(self, sample: Sample) -> Floats:
        return self.influence(sample) if self.influence else jackknife(self.compute, sample)

    def doubt(self, sample: Sample) -> tuple[float, float]:
        """How much lower and higher its value could be, where some scores are only bounds."""
        ends = extremes.uncensored(sample)
        if not ends:
            return 0.0, 0.0
        value = self.value(sample)
        changes = [0.0, *(self.value(end) - value for end in ends)]
        return -min(changes), max(changes)

    def at_its_worst(self, sample: Sample, other: Sample) -> Sample:
        """With each missing answer counted as the worst one. `other` has another model's answers to the same rows."""
        if self.usable(sample).all():
            return sample

        def goodness(filled: Sample) -> float:
            value = self.value(filled)
            return self.sign * value if math.isfinite(value) else math.inf

        return min(extremes.fillings(sample, other, of_the_intact_too=self.needs == "a shift"), key=goodness)


METRICS = Registry[tuple[Metric, ...]]("metric")
BUILT_IN: list[str] = []


def register_metric(
    name: str, *, tasks: str | Iterable[str] = CLASSIFICATION, higher_is_better: bool = True
) -> Callable[[F], F]:
    """Add a metric, called as `compute(sample)`. It gets a bootstrap interval, and a jackknife one in the gate.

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
    """One that brings its own interval and influence. Its stored values stand, where reports compute a user's anew."""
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


def _calibration(
    loss: Callable[[Sample], Floats], interval: Callable[[Sample, float], intervals.Interval], margin: float
) -> Metric:
    return replace(
        _mean_of(loss),
        higher_is_better=False,
        interval=interval,
        needs="probabilities",
        margin=margin,
        correlation=0.86,
    )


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
        needs="a shift",
        margin=0.1,
    )


# The margins are about the least that let an equally good model pass on 1,000 rows. perf/gate.py measures that.
ROC_AUC = Metric(auc.roc_auc, interval=intervals.auc_interval, influence=auc.influence, margin=0.05, correlation=0.87)
ACCURACY = replace(_mean_of(losses.hits), interval=intervals.accuracy_interval, margin=0.06)
BALANCED_ACCURACY = Metric(
    losses.balanced_accuracy,
    interval=intervals.balanced_accuracy_interval,
    influence=losses.balanced_accuracy_influence,
    margin=0.07,
)
RMSE = Metric(
    losses.rmse,
    REGRESSION,
    higher_is_better=False,
    interval=intervals.rmse_interval,
    influence=losses.rmse_influence,
    bounded=False,
    margin=0.1,
    correlation=0.81,
)
ECE = _calibration(losses.calibration_gaps, intervals.ece_interval, margin=0.1)

add_metric("roc_auc", ROC_AUC)
add_metric("f1", Metric(losses.f1, interval=intervals.f1_interval, influence=losses.f1_influence, margin=0.1))
add_metric("accuracy", ACCURACY)
add_metric("balanced_accuracy", BALANCED_ACCURACY)
add_metric("rmse", RMSE)
add_metric("brier", _calibration(losses.brier_losses, intervals.brier_interval, margin=0.02))
add_metric("log_loss", _calibration(losses.log_losses, intervals.log_loss_interval, margin=0.08))
add_metric(
    "clipped_log_loss", _calibration(losses.clipped_log_losses, intervals.clipped_log_loss_interval, margin=0.07)
)
add_metric("ece", replace(ECE, bias=intervals.ece_bias))
add_metric("delta", _delta(ACCURACY), _delta(RMSE))
add_metric("delta_roc_auc", _delta(ROC_AUC))
add_metric("degradation", _delta(ACCURACY, -1), _delta(RMSE))
add_metric("degradation_roc_auc", _delta(ROC_AUC, -1))
