"""The public names of `tabgate`."""

from typing import TYPE_CHECKING, Any

from tabgate.api.evaluate import evaluate, load_results
from tabgate.api.results import Results, open_results
from tabgate.api.run import run
from tabgate.data.sources.catalog import (
    register_dataset,
    register_published_datasets,
    register_suite,
    suite,
)
from tabgate.data.sources.custom import Files, register_source
from tabgate.data.splits.custom import register_split, register_splitter
from tabgate.data.splits.rows import Rows, Split
from tabgate.data.splits.train_test import Splitter
from tabgate.engines.interface import Engine, Generation, Prompt, Reply
from tabgate.errors import TabgateError
from tabgate.gate.watched import Watched
from tabgate.models.backends import Backends, Provider, register_provider
from tabgate.models.catalog import register_model, register_model_group
from tabgate.models.estimators.providers import EstimatorProvider
from tabgate.models.language.ask import Ask
from tabgate.models.language.methods import register_method
from tabgate.models.language.prompt_search import register_search
from tabgate.models.language.protocols import Conversation, Protocol, Questions, register_protocol
from tabgate.models.language.providers import LanguageProvider
from tabgate.models.language_options import Regime
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.specs import ModelSpec, Tags
from tabgate.prompts.serializers import cell_text, register_serializer
from tabgate.prompts.templates import register_template
from tabgate.reports.aggregate.table_verdicts import TableVerdict
from tabgate.reports.contents import Report
from tabgate.reports.section import Cell, Section
from tabgate.results.case_definition import Axis, Case, register_axis
from tabgate.results.record import Caveat, Record
from tabgate.results.result import Result
from tabgate.running.evaluation import Trial
from tabgate.running.measurements import Measurements
from tabgate.running.preparation import Setup
from tabgate.shifts.registry import register_shift
from tabgate.stats.metrics import derive_metric, register_metric
from tabgate.study import Configuration, Study, register_study

if TYPE_CHECKING:
    from tabgate.api.classifier import LLMClassifier

# fmt: off
__all__ = [  # noqa: RUF022
    # To run cases and read their results.
    "run", "open_results", "Results", "evaluate", "load_results", "suite",
    "Case", "LLMClassifier", "Record", "Result", "TabgateError",
    # To add a table, a serializer, a shift, a metric, an axis, a source or a split.
    "register_dataset", "register_serializer", "cell_text", "register_shift", "register_metric",
    "register_axis", "Axis", "register_source", "Files", "register_split", "Split",
    "register_splitter", "Splitter", "derive_metric", "register_suite", "register_published_datasets",
    # To add a prompt or a method.
    "register_template", "register_method", "register_search", "Ask", "Rows",
    # To add a model, or a kind of model.
    "register_model", "register_provider", "Provider", "EstimatorProvider", "LanguageProvider", "ModelSpec", "Tags",
    "Backends", "Engine", "Problem", "Predictions", "Regime", "register_model_group",
    # To add a way of asking.
    "register_protocol", "Protocol", "Conversation", "Questions", "Prompt", "Generation", "Reply",
    # To add a study.
    "register_study", "Study", "Setup", "Trial", "Measurements", "Caveat", "Watched",
    "TableVerdict", "Report", "Section", "Cell", "Configuration",
]
# fmt: on


def __getattr__(name: str) -> Any:
    # It derives from scikit-learn, which takes a second to import.
    if name == "LLMClassifier":
        from tabgate.api.classifier import LLMClassifier

        return LLMClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
