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
  by chance alone on few rows. Its interval is normal, with each bin's sign held fixed. The lower end also subtracts the
  bias from sampling noise.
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
from typing import Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from tabgate.core.registry import Registry, unknown_name_error
from tabgate.errors import UsageError
from tabgate.stats import intervals, losses, roc_auc, worst_case
from tabgate.stats.sample import Floats, Sample, influence_on_mean, jackknife

Compute = Callable[[Sample], float]
F = TypeVar("F", bound=Compute)

Needs = Literal["probabilities", "a shift", "test rows of one class", None]
CLASSIFICATION = ("binary", "multiclass")
REGRESSION = ("regression",)


class Estimate(NamedTuple):
    """A metric's value, and its 95% interval over the sampling of test rows."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Metric:
    """A metric. Only `compute` is required. `influence` defaults to the jackknife, and `interval` to the bootstrap.

    Attributes:
        bounded: If not, the metric has units, and the gate measures a loss relative to the golden's value.
        margin: The gate's default margin. None means a tenth of the golden's value.
        bias: The value that sampling noise alone adds to it.
        correlation: The correlation of a row's influence between two models whose scores correlate by 0.9. The gate
            uses it to estimate how many rows a retrained model needs.
    """

    compute: Compute
    tasks: tuple[str, ...] = CLASSIFICATION
    higher_is_better: bool = True
    interval: Callable[[Sample, float], intervals.Interval] | None = None
    influence: Callable[[Sample], Floats] | None = None
    needs: Needs = None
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
        """Mark the entries that have all the answers this metric needs."""
        return sample.valid & sample.intact.valid if self.needs == "a shift" and sample.intact else sample.valid

    def value(self, sample: Sample) -> float:
        return float(self.compute(sample)) if len(sample) else math.nan

    def estimate(self, sample: Sample) -> Estimate:
        sample = sample.take(self.usable(sample))
        value = self.value(sample)
        if not math.isfinite(value):
            return Estimate(value, math.nan, math.nan)
        low, high = self._interval(sample, value)
        for end in worst_case.censoring_extremes(sample):
            own_low, own_high = self._interval(end, self.value(end))
            low, high = min(low, own_low), max(high, own_high)
        return Estimate(value, low, high)

    def _interval(self, sample: Sample, value: float) -> intervals.Interval:
        return (
            self.interval(sample, value) if self.interval else intervals.bootstrap_interval(self.compute, sample, value)
        )

    def influence_of(self, sample: Sample) -> Floats:
        return self.influence(sample) if self.influence else jackknife(self.compute, sample)

    def slack(self, sample: Sample) -> tuple[float, float]:
        """Return how much lower and higher the value could be, given that some scores are censored."""
        ends = worst_case.censoring_extremes(sample)
        if not ends:
            return 0.0, 0.0
        value = self.value(sample)
        changes = [0.0, *(self.value(end) - value for end in ends)]
        return -min(changes), max(changes)

    def impute_worst_case(self, sample: Sample, other: Sample) -> Sample:
        """Fill in each missing answer so that the metric is worst. `other` holds another model's answers."""
        if self.usable(sample).all():
            return sample

        def goodness(filled: Sample) -> float:
            value = self.value(filled)
            return self.sign * value if math.isfinite(value) else math.inf

        return min(worst_case.imputations(sample, other, include_intact=self.needs == "a shift"), key=goodness)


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
            raise UsageError(f"the metric {metric}: {unknown_name_error('task', name, known)}")
    if not names:
        raise UsageError(f"the metric {metric} has no task; choose from {', '.join(known)}")
    return tuple(dict.fromkeys(task for name in names for task in known[name]))


def derive_metric(name: str, like: str, *, higher_is_better: bool, needs: Needs = None) -> None:
    """Add a metric that has another's value, interval and margin, but its own direction or its own conditions.

    Args:
        name: Its attribute on a result, its column in reports, and what `golden.check` takes.
        like: The metric that it is derived from.
        higher_is_better: Which way a loss goes.
        needs: `probabilities`, `a shift` or `test rows of one class`. A result without that does not get the metric.

    >>> import tabgate
    >>> derive_metric("shifted_auc", "roc_auc", higher_is_better=True, needs="a shift")
    >>> "shifted_auc" in tabgate.evaluate("iris", "logreg-plain").metrics
    False
    """
    if needs not in get_args(Needs):
        raise unknown_name_error("condition", str(needs), filter(None, get_args(Needs)))
    forms = (replace(form, higher_is_better=higher_is_better, needs=needs or form.needs) for form in METRICS[like])
    METRICS.add(name, tuple(forms))


def mark_metrics_as_builtin() -> None:
    """Mark every metric that is registered so far as built in. Reports use its stored values, and recompute others."""
    BUILT_IN[:] = METRICS


def _add(name: str, *forms: Metric) -> None:
    METRICS.add(name, forms)


def metric_for(name: str, task: str) -> Metric | None:
    """Return the form of a metric for that task. One name may mean different things for classes and numbers."""
    return next((metric for metric in METRICS[name] if task in metric.tasks), None)


def estimate_all_metrics(task: str, sample: Sample) -> dict[str, Estimate]:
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
        return sign * losses.relative_change_influence(base.compute, base_influence, sample)

    return Metric(
        lambda sample: sign * losses.relative_change(base.compute, sample) + 0.0,
        base.tasks,
        higher_is_better=sign * base.sign > 0,
        interval=partial(intervals.delta_method_interval, influence),
        influence=influence,
        needs="a shift",
        margin=0.1,
    )


# Each margin is about the smallest that lets an equally good model pass on 1,000 rows. See perf/gate.py.
ROC_AUC = Metric(
    roc_auc.roc_auc, interval=intervals.auc_interval, influence=roc_auc.influence, margin=0.05, correlation=0.87
)
ACCURACY = replace(_mean_of(losses.is_correct), interval=intervals.accuracy_interval, margin=0.06)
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

_add("roc_auc", ROC_AUC)
_add("f1", Metric(losses.f1, interval=intervals.f1_interval, influence=losses.f1_influence, margin=0.1))
_add("accuracy", ACCURACY)
_add("balanced_accuracy", BALANCED_ACCURACY)
_add("rmse", RMSE)
_add("brier", _calibration(losses.brier_losses, intervals.brier_interval, margin=0.02))
_add("log_loss", _calibration(losses.log_losses, intervals.log_loss_interval, margin=0.08))
_add("clipped_log_loss", _calibration(losses.clipped_log_losses, intervals.clipped_log_loss_interval, margin=0.07))
_add("ece", replace(ECE, bias=intervals.ece_bias))
_add("delta", _delta(ACCURACY), _delta(RMSE))
_add("delta_roc_auc", _delta(ROC_AUC))
_add("degradation", _delta(ACCURACY, -1), _delta(RMSE))
_add("degradation_roc_auc", _delta(ROC_AUC, -1))
