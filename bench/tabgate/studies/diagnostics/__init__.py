"""The diagnostics of "Why Large Language Models Fail at Tabular Prediction" (arXiv 2608.02412)."""

from tabgate import Study, register_axis, register_protocol, register_study
from tabgate.data.splits import SPLITS
from tabgate.stats.metrics import add_metric
from tabgate.studies.diagnostics import eight, interventions, memorisation, study, tables, whole_table
from tabgate.studies.diagnostics.grid_split import GRID, GRID_SPLIT
from tabgate.studies.diagnostics.reports import chapters
from tabgate.studies.diagnostics.reports.memory import table_verdicts

__all__ = ["interventions"]

tables.register_tables()
eight.register_baselines()
SPLITS.add(GRID, GRID_SPLIT)
add_metric("unseen_recall", memorisation.UNSEEN_RECALL)
register_protocol(
    whole_table.TABLE, whole_table.questions, whole_table.predict, serializer="csv", samples=True, may_fail=True
)
for _axis in study.OWN_AXES:
    register_axis(_axis)
register_study(
    "diagnostics",
    Study(
        tests=study.TESTS,
        prepare=study.prepare,
        measure=study.measure,
        main_metric=study.main_metric,
        watch=memorisation.watch,
        chapters=chapters,
        table_verdicts=table_verdicts,
        place=3,
    ),
)
