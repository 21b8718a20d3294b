"""Importing this module registers all that ships with tabgate: tables, models, axes, methods and studies."""

import tabgate.builtin_methods  # noqa: F401
from tabgate.data.sources.catalog import mark_tables_as_builtin, register_builtin_tables
from tabgate.models.catalog import register_builtin_models
from tabgate.models.language.prompt_search import register_search
from tabgate.models.language.without_logprobs import register_methods_without_logprobs
from tabgate.project import mark_as_discovered
from tabgate.results.case_definition import register_axis
from tabgate.running.axes import BUILT_IN_AXES
from tabgate.stats.metrics import mark_metrics_as_builtin
from tabgate.studies import register_builtin_studies

register_builtin_tables()
register_builtin_models()
register_search("search")
register_methods_without_logprobs()
for _axis in BUILT_IN_AXES:
    register_axis(_axis)
register_builtin_studies()
mark_tables_as_builtin()
mark_metrics_as_builtin()
mark_as_discovered()
