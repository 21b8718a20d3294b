"""The diagnostics of "Why Large Language Models Fail at Tabular Prediction" (arXiv 2608.02412)."""

from tabgate import Study, derive_metric, register_axis, register_protocol, register_splitter, register_study
from tabgate.studies.diagnostics import datasets, hooks, interventions, memorisation, reference_baselines, whole_table
from tabgate.studies.diagnostics.grid_split import GRID, GRID_SPLIT
from tabgate.studies.diagnostics.reports import chapters
from tabgate.studies.diagnostics.reports.memorisation_verdicts import table_verdicts

__all__ = ["interventions"]

datasets.register_tables()
reference_baselines.register_baselines()
register_splitter(GRID, GRID_SPLIT)
derive_metric("unseen_recall", "accuracy", higher_is_better=False, needs="test rows of one class")
register_protocol(
    whole_table.TABLE, whole_table.questions, whole_table.predict, serializer="csv", samples=True, may_fail=True
)
for _axis in hooks.OWN_AXES:
    register_axis(_axis)
register_study(
    "diagnostics",
    Study(
        tests=hooks.TESTS,
        prepare=hooks.prepare,
        measure=hooks.measure,
        main_metric=hooks.main_metric,
        watch=memorisation.watch,
        chapters=chapters,
        table_verdicts=table_verdicts,
        place=3,
    ),
)
