"""The metrics, each with its direction, its interval and its default margin in the gate.

Each metric has a 95% interval. The page on statistical methods has the methods that are not named here.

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
- `average_precision`: As in scikit-learn. For more classes, the mean of each against the rest.
- `precision`, `recall`: Of the decisions for class 1. With no such decision, the precision is 0.
- `mcc`: Matthews's correlation coefficient.
- `expected_cost`: The mean cost of a row, where the table declares `costs`.
- `selection_rate_gap`, `recall_gap`, `fpr_gap`: The largest difference between two of the table's `subgroups` in the
  share of positive decisions, in the recall, and in the false-positive rate. With several columns it is the largest of
  all, and `recall_gap@sex` keeps to one.
- `NAME@0.3`: Any metric of decisions, such as `precision`, `f1`, `expected_cost` or a gap, with class 1 decided for
  where its probability is 0.3 or more.
- `recall_at_precision@0.9`, `recall_at_fpr@0.01`: The highest recall on the curve at which the precision is 0.9 or
  more, or the false-positive rate 0.01 or less. Like ROC-AUC, they describe the ranking, and set no threshold. To judge
  decisions at a threshold that is chosen for such a goal, declare the table's `threshold`.
- `precision_at_top@100`: Among the 100 highest scores. Rows that tie for the last place share it.
- `mae`, `r2`, `mape`, `pinball@0.9`: For a regression, as in scikit-learn.
- `delta`: Under a shift, Δ = (shifted - intact) / intact, of accuracy or of RMSE. It is undefined where the intact
  value is 0. Its interval is paired, by the delta method.
- `delta_roc_auc`: The same of ROC-AUC.
- `degradation`, `degradation_roc_auc`: Those two, signed so that they are positive when the model got worse.

Every result has the metrics that take no argument, but for `precision` and `recall`. The others are computed when
they are named: in a check, in `tabgate report --metric`, or as `result.metrics["recall@0.3"]`. All apply the table's
`weight`. A model that gives only labels has the metrics of decisions, and is judged by `balanced_accuracy`.

A metric of your own gets a seeded bootstrap, with 1,000 draws of whole test rows. Where rows come in groups, all
intervals count groups. Metrics are over the valid predictions, and `invalid_rate` is the share that they leave out; the
gate counts those as wrong. Where a service gave only a bound for a label's probability, the interval covers all that
the bound allows. A model with no probabilities (`logprobs=False`, or an estimator without `predict_proba`) has no
`brier`, log loss or `ece`. For Δ, a shifted case also asks the model about its intact rows. The call cache shares those
calls with the case that has no shift.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar, get_args

from tabgate.core.registry import Registry, unknown_name_error
from tabgate.errors import UsageError
from tabgate.stats import curve_metrics, decision_metrics, group_gaps, intervals, losses, regression_metrics, roc_auc
from tabgate.stats.metric import CLASSIFICATION, REGRESSION, Compute, Estimate, Metric, Needs, mean_of
from tabgate.stats.metric_arguments import COUNT, PRECISION, QUANTILE, RATE, THRESHOLD, THRESHOLD_OR_COLUMN, Argument
from tabgate.stats.sample import Floats, Sample

F = TypeVar("F", bound=Compute)
Forms = tuple[Metric, ...]

SHARE = (0.0, 1.0)
NOT_NEGATIVE = (0.0, math.inf)


class MetricRegistry(Registry[Forms]):
    """It lists the metrics that every result gets. It also knows those that are computed on request, as `f1@0.3` is."""

    def __contains__(self, name: str) -> bool:
        stem, at, _ = name.casefold().partition("@")
        return super().__contains__(name) or stem.strip() in (WITH_ARGUMENT if at else ON_REQUEST)

    def canonical(self, name: str) -> str:
        if super().__contains__(name):
            return super().canonical(name)
        if name in self:
            return _on_request(name)[0]
        examples = [f"{stem}@{argument.example}" for stem, (argument, _) in WITH_ARGUMENT.items() if stem not in self]
        if name.casefold() in WITH_ARGUMENT:
            raise UsageError(
                f"the metric {name} takes a value, as in {name}@{WITH_ARGUMENT[name.casefold()][0].example}"
            )
        raise unknown_name_error(self.noun, name, [*self.entries, *ON_REQUEST, *examples])

    def __getitem__(self, name: str) -> Forms:
        name = self.canonical(name)
        return self.entries.get(name) or (_on_request(name)[1],)


METRICS = MetricRegistry("metric")
_BUILT_IN: dict[str, Forms] = {}


def register_metric(
    name: str, *, tasks: str | Iterable[str] = CLASSIFICATION, higher_is_better: bool = True, weighted: bool = False
) -> Callable[[F], F]:
    """Add a metric, called as `compute(sample)`. It gets a bootstrap interval, and a jackknife one in the gate.

    Args:
        name: Its attribute on a result, its column in reports, and what `golden.check` takes.
        tasks: One or more of `binary`, `multiclass` and `regression`. `classification` stands for the first two.
        higher_is_better: Which way a loss goes.
        weighted: Whether it applies `sample.weights`. If not, a table with a `weight` does not get it.

    >>> import tabgate
    >>> @register_metric("specificity", tasks="binary")
    ... def specificity(sample):
    ...     return (sample.predictions[sample.labels == 0] == 0).mean()
    >>> tabgate.evaluate("breast_cancer", "naive_argmax").specificity
    1.0
    """
    tasks = _read_tasks(name, tasks)

    def register(compute: F) -> F:
        needs: Needs = None if weighted else "equal weights"
        forms = (
            Metric(compute, (task,), higher_is_better, needs=needs, bounded=task in CLASSIFICATION) for task in tasks
        )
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
    forms = (
        replace(
            form, higher_is_better=higher_is_better, needs=needs or form.needs, also_needs=form.also_needs or form.needs
        )
        for form in METRICS[like]
    )
    METRICS.add(name, tuple(forms))


def mark_metrics_as_builtin() -> None:
    """Mark every metric that is registered so far as built in. Reports use its stored values, and recompute others."""
    _BUILT_IN.update(METRICS.entries)


def built_in_metrics() -> list[str]:
    """Name the built-in metrics that every result gets, less any that a user has replaced."""
    return [name for name, forms in METRICS.entries.items() if _BUILT_IN.get(name) is forms]


def _add(name: str, *forms: Metric) -> None:
    METRICS.add(name, forms)


def metric_for(name: str, task: str) -> Metric | None:
    """Return the form of a metric for that task. One name may mean different things for classes and numbers."""
    return next((metric for metric in METRICS[name] if task in metric.tasks), None)


class Estimates(dict[str, Estimate]):
    """A sample's metrics by name. One that it does not hold yet is computed when it is looked up, and then kept."""

    def __init__(self, task: str, sample: Sample, known: Iterable[tuple[str, Estimate]] = ()) -> None:
        super().__init__(known)
        self._task = task
        self._sample = sample

    def __missing__(self, name: str) -> Estimate:
        metric = metric_for(name, self._task) if name in METRICS else None
        if not (metric and metric.suits(self._sample)):
            raise KeyError(name)
        name = METRICS.canonical(name)
        if name not in self:
            self[name] = metric.estimate(self._sample)
        return self[name]


def estimate_all_metrics(task: str, sample: Sample) -> Estimates:
    found = {name: metric_for(name, task) for name in METRICS}
    suited = {name: metric for name, metric in found.items() if metric and metric.suits(sample)}
    return Estimates(task, sample, ((name, metric.estimate(sample)) for name, metric in suited.items()))


def _calibration(
    loss: Callable[[Sample], Floats], interval: Callable[[Sample, float], intervals.Interval], margin: float
) -> Metric:
    return replace(
        mean_of(loss),
        higher_is_better=False,
        interval=interval,
        needs="probabilities",
        margin=margin,
        correlation=0.86,
        limits=NOT_NEGATIVE,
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
        also_needs=base.needs,
        margin=0.1,
    )


# Each margin is about the smallest that lets an equally good model pass on 1,000 rows. See perf/gate.py.
ROC_AUC = Metric(
    roc_auc.roc_auc,
    interval=intervals.auc_interval,
    influence=roc_auc.influence,
    needs="a ranking",
    margin=0.05,
    correlation=0.87,
    limits=SHARE,
)
ACCURACY = replace(mean_of(losses.is_correct), interval=intervals.accuracy_interval, margin=0.06, limits=SHARE)
BALANCED_ACCURACY = Metric(
    losses.balanced_accuracy,
    interval=intervals.balanced_accuracy_interval,
    influence=losses.balanced_accuracy_influence,
    margin=0.07,
    limits=SHARE,
)
F1 = Metric(losses.f1, interval=intervals.f1_interval, influence=losses.f1_influence, margin=0.1, limits=SHARE)
RMSE = Metric(
    losses.rmse,
    REGRESSION,
    higher_is_better=False,
    interval=intervals.rmse_interval,
    influence=losses.rmse_influence,
    bounded=False,
    margin=0.1,
    correlation=0.81,
    limits=NOT_NEGATIVE,
)
ECE = _calibration(losses.calibration_gaps, intervals.ece_interval, margin=0.1)

_add("roc_auc", ROC_AUC)
_add("f1", F1)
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
_add("average_precision", curve_metrics.AVERAGE_PRECISION)
_add("mcc", decision_metrics.MCC)
_add("expected_cost", decision_metrics.EXPECTED_COST)
_add("mae", regression_metrics.MAE)
_add("r2", regression_metrics.R2)
_add("mape", regression_metrics.MAPE)
for _name, _rate in group_gaps.RATES.items():
    _add(_name, group_gaps.gap_metric(_rate))

ON_REQUEST = {"precision": decision_metrics.PRECISION, "recall": decision_metrics.RECALL}
OF_DECISIONS = ON_REQUEST | {
    "f1": F1,
    "accuracy": ACCURACY,
    "balanced_accuracy": BALANCED_ACCURACY,
    "mcc": decision_metrics.MCC,
    "expected_cost": decision_metrics.EXPECTED_COST,
}


def _gap(rate: group_gaps.Rate, argument: float | str) -> Metric:
    if isinstance(argument, str):
        return group_gaps.gap_metric(rate, column=argument)
    return decision_metrics.at_threshold(group_gaps.gap_metric(rate), argument)


WITH_ARGUMENT: dict[str, tuple[Argument, Callable[[Any], Metric]]] = {
    **{name: (THRESHOLD, partial(decision_metrics.at_threshold, metric)) for name, metric in OF_DECISIONS.items()},
    **{name: (THRESHOLD_OR_COLUMN, partial(_gap, rate)) for name, rate in group_gaps.RATES.items()},
    "recall_at_precision": (PRECISION, curve_metrics.recall_at_precision),
    "recall_at_fpr": (RATE, curve_metrics.recall_at_fpr),
    "precision_at_top": (COUNT, curve_metrics.precision_at_top),
    "pinball": (QUANTILE, regression_metrics.pinball),
}


@lru_cache(maxsize=1024)
def _on_request(name: str) -> tuple[str, Metric]:
    """Return the canonical name and the metric."""
    stem, at, text = (part.strip() for part in name.casefold().partition("@"))
    if not at:
        return stem, ON_REQUEST[stem]
    argument, make = WITH_ARGUMENT[stem]
    value = argument.read(stem, text)
    return f"{stem}@{value}", make(value)
