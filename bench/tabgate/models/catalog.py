"""The built-in models by name, and `register_model` for the user's own."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from tabgate.errors import UsageError
from tabgate.models.backends import Provider, register_provider
from tabgate.models.estimators import baselines
from tabgate.models.estimators.providers import Baseline, ImportedClass, RegisteredEstimator, SavedFile
from tabgate.models.estimators.user_estimator import UserEstimator
from tabgate.models.external.endpoints import HttpEndpoint
from tabgate.models.external.files import PredictionFile
from tabgate.models.external.functions import PythonFunction
from tabgate.models.language.providers import ApiProvider, LocalProvider
from tabgate.models.specs import MODEL_GROUPS, MODELS

DEFAULT_MODELS = ("logreg", "logreg-plain", "naive_argmax")
# A cutoff is the month of a model's release, where its makers state no earlier end of its training data.
LANGUAGE_MODELS = {
    "smollm2-135m": "hf:HuggingFaceTB/SmolLM2-135M-Instruct,cutoff=2024-11",
    "smollm2-360m": "hf:HuggingFaceTB/SmolLM2-360M-Instruct,cutoff=2024-11",
    "smollm2-1.7b": "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct,cutoff=2024-11",
    "qwen3-1.7b": "hf:Qwen/Qwen3-1.7B,cutoff=2025-04",
    "qwen3-8b": "hf:Qwen/Qwen3-8B,cutoff=2025-04",
    "qwen3-14b": "hf:Qwen/Qwen3-14B,cutoff=2025-04",
    "gemma-7b-it": "hf:google/gemma-7b-it,cutoff=2024-02",
    "deepseek-llm-7b-chat": "hf:deepseek-ai/deepseek-llm-7b-chat,cutoff=2023-11",
    "flan-t5-small": "hf:google/flan-t5-small,cutoff=2022-10",
    "flan-t5-base": "hf:google/flan-t5-base,cutoff=2022-10",
    "gpt-4o-mini": "openrouter:openai/gpt-4o-mini,price_in=0.15,price_out=0.6,cutoff=2023-10",
    "claude-opus-4-6": "openrouter:anthropic/claude-opus-4.6,price_in=5,price_out=25,cutoff=2026-02",
    "qwen3-235b-a22b": "openrouter:qwen/qwen3-235b-a22b,thinking=False,cutoff=2025-04",
}


# The deep baselines, each with the start of its classes' names in pytabkit.
DEEP_NETWORKS = {
    "mlp-rtdl": "MLP_RTDL_D",
    "resnet": "Resnet_RTDL_D",
    "ft-transformer": "FTT_D",
    "tabr": "TabR_S_D",
    "realmlp": "RealMLP_TD",
    "tabm": "TabM_D",
}


def register_model(name: str, model: Any, *, refit: bool | None = None) -> None:
    """Add a model under a short name.

    Args:
        name: What `--model` takes.
        model: A spec, or a scikit-learn estimator that takes a DataFrame. A fitted estimator is judged as it is, and
            any other is fitted on each case's examples.
        refit: True refits a copy of a fitted estimator. False says that it is trained, where it does not show that
            in scikit-learn's way.

    >>> import tabgate
    >>> from sklearn.naive_bayes import GaussianNB
    >>> register_model("prod", "hf:./checkpoints/latest,dtype=bfloat16")
    >>> register_model("bayes", GaussianNB())
    >>> tabgate.evaluate("iris", "bayes").accuracy > 0.9
    True
    """
    if refit not in (None, True, False):
        raise UsageError(f"refit is True or False, not {refit!r}")
    if isinstance(model, str) and refit is not None:
        if not model.lower().startswith("file:"):
            raise UsageError(f"the model {name}: refit applies only to an estimator or to file:PATH")
        model += f",refit={refit}"
    if not isinstance(model, str | Provider):
        if not hasattr(model, "predict") or (refit and not hasattr(model, "fit")):
            advice = "name a function as python:MODULE:FUNCTION"
            raise UsageError(f"the model {name} is neither a spec nor an estimator with fit and predict; {advice}")
        model = RegisteredEstimator(UserEstimator(model, refit))
    MODELS.add(name, model)


def register_model_group(name: str, models: Iterable[str]) -> None:
    """Add one name that stands for several models, in `--model` and in `tabgate.run`.

    Args:
        name: What `--model` takes.
        models: Names or specs.

    >>> register_model_group("trees", ["rf", "gboost", "rf,max_depth=4"])
    """
    MODEL_GROUPS.add(name, (models,) if isinstance(models, str) else tuple(models))


def register_builtin_models() -> None:
    register_provider("hf", LocalProvider())
    register_provider("openrouter", ApiProvider(routes=True))
    register_provider("openai", ApiProvider(routes=False))
    register_provider("sklearn", ImportedClass())
    register_provider("file", SavedFile())
    register_provider("predictions", PredictionFile())
    register_provider("python", PythonFunction())
    register_provider("endpoint", HttpEndpoint())
    for name in ("logreg", "knn", "rf", "gboost"):
        register_model(name, Baseline(getattr(baselines, name), tuned=True))
    register_model("logreg-plain", Baseline(baselines.logreg_plain, encodes_text=False))
    register_model("naive_argmax", Baseline(baselines.naive_argmax, encodes_text=False))
    register_model("mlp", Baseline(baselines.mlp))
    for name in ("xgboost", "lightgbm", "catboost"):
        register_model(name, Baseline(partial(baselines.boosted_trees, name), extra="trees"))
    for name in ("tabpfn", "tabicl"):
        register_model(name, Baseline(partial(_pretrained, name), extra=name))
    for name in DEEP_NETWORKS:
        register_model(name, Baseline(partial(_deep, name), extra="deep", package="pytabkit"))
    for name, spec in LANGUAGE_MODELS.items():
        register_model(name, spec)


def _pretrained(package: str, task: str, options: Mapping[str, Any]) -> Any:
    from tabgate.models.estimators.tabpfn_tabicl import TabularFoundationModel

    return TabularFoundationModel(package, task, dict(options))


def _deep(name: str, task: str, options: Mapping[str, Any]) -> Any:
    from tabgate.models.estimators.deep_networks import DeepNetwork

    return DeepNetwork(DEEP_NETWORKS[name], task, dict(options))
