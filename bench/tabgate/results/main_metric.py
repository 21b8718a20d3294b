"""The metric by which a case is judged, unless its test names another."""

from collections.abc import Callable

from tabgate.core.hooks import Hooks
from tabgate.results.case_definition import Case
from tabgate.stats.metrics import METRICS

MAIN_METRIC_HOOKS = Hooks[Callable[[Case, str], str | None]]()


def main_metric_of(case: Case, task: str) -> str:
    """Return ROC-AUC or RMSE, unless a study chooses another metric. A later study overrides an earlier one."""
    for choose in reversed(MAIN_METRIC_HOOKS.in_order().values()):
        chosen = choose(case, task)
        if chosen:
            return METRICS.canonical(chosen)
    return "rmse" if task == "regression" else "roc_auc"
