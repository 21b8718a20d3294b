"""The names of `tabgate`, and the registering of the parts that ship with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tabgate.api.grids import run
from tabgate.api.results import Results, open_results
from tabgate.api.single import evaluate, load_results
from tabgate.data.catalog import mark_tables_as_shipped, register_dataset, register_shipped_tables, suite
from tabgate.data.seeded_splits import register_split
from tabgate.data.sources import Files, register_source
from tabgate.data.splits import Rows, Split
from tabgate.engines.calls import Engine, Generation, Prompt, Reply
from tabgate.errors import TabgateError
from tabgate.models.backends import Backends
from tabgate.models.catalog import register_model, register_shipped_models
from tabgate.models.estimators.providers import EstimatorProvider
from tabgate.models.language.asking import Ask
from tabgate.models.language.methods import register_method
from tabgate.models.language.options import Regime
from tabgate.models.language.protocols import Conversation, Questions, register_protocol
from tabgate.models.language.providers import LanguageProvider
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.specs import ModelSpec, Provider, Tags, register_provider
from tabgate.project import mark_as_found
from tabgate.prompts.serializers import cell_text, register_serializer
from tabgate.prompts.templates import register_template
from tabgate.reports.contents import Report
from tabgate.reports.section import Cell, Section
from tabgate.running.axes import BUILT_IN_AXES
from tabgate.running.case import Axis, Case, register_axis
from tabgate.running.evaluation import Trial
from tabgate.running.preparation import Setup
from tabgate.running.record import Caveat, Record
from tabgate.running.result import Result
from tabgate.running.study import Measurements, Study, TableVerdict, Watched, register_study
from tabgate.shifts.registry import register_shift
from tabgate.stats.metrics import register_metric
from tabgate.studies import register_shipped_studies

if TYPE_CHECKING:
    from tabgate.classifier import LLMClassifier

# fmt: off
__all__ = [  # noqa: RUF022
    # To run cases and read their results.
    "run", "open_results", "Results", "evaluate", "load_results", "suite",
    "Case", "LLMClassifier", "Record", "Result", "TabgateError",
    # To add a table, a serializer, a shift, a metric, an axis, a source or a split.
    "register_dataset", "register_serializer", "cell_text", "register_shift", "register_metric",
    "register_axis", "Axis", "register_source", "Files", "register_split", "Split",
    # To add a prompt or a method.
    "register_template", "register_method", "Ask", "Rows",
    # To add a model, or a kind of model.
    "register_model", "register_provider", "Provider", "EstimatorProvider", "LanguageProvider", "ModelSpec", "Tags",
    "Backends", "Engine", "Problem", "Predictions", "Regime",
    # To add a way of asking.
    "register_protocol", "Conversation", "Questions", "Prompt", "Generation", "Reply",
    # To add a study.
    "register_study", "Study", "Setup", "Trial", "Measurements", "Caveat", "Watched",
    "TableVerdict", "Report", "Section", "Cell",
]
# fmt: on

register_shipped_tables()
register_shipped_models()
for _axis in BUILT_IN_AXES:
    register_axis(_axis)
import_module("tabgate.methods")
register_shipped_studies()
mark_tables_as_shipped()
mark_as_found()


def __getattr__(name: str) -> Any:
    # It derives from scikit-learn, which takes a second to import.
    if name == "LLMClassifier":
        from tabgate.classifier import LLMClassifier

        return LLMClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
