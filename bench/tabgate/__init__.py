"""Benchmark language models on tabular prediction, and fail the build when one gets worse."""

from typing import TYPE_CHECKING, Any

from tabgate.api import evaluate, load_results
from tabgate.data.catalog import register_dataset, suite
from tabgate.engines.calls import Generation, Prompt
from tabgate.errors import TabgateError
from tabgate.models.specs import register_model
from tabgate.prompts.serializers import cell_text, register_serializer
from tabgate.run.case import Case
from tabgate.run.result import Result
from tabgate.shifts import register_shift
from tabgate.stats.metrics import register_metric

if TYPE_CHECKING:
    from tabgate.classifier import LLMClassifier

__all__ = [
    "Case",
    "Generation",
    "LLMClassifier",
    "Prompt",
    "Result",
    "TabgateError",
    "cell_text",
    "evaluate",
    "load_results",
    "register_dataset",
    "register_metric",
    "register_model",
    "register_serializer",
    "register_shift",
    "suite",
]


def __getattr__(name: str) -> Any:
    # It derives from scikit-learn, which takes a second to import.
    if name == "LLMClassifier":
        from tabgate.classifier import LLMClassifier

        return LLMClassifier
    raise AttributeError(f"module 'tabgate' has no attribute {name!r}")
