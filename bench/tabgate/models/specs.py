"""From what a user types after `--model` to a model: aliases, targets and names."""

import importlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

from tabgate.core.installation import needs_extra
from tabgate.core.registry import Registry, unknown
from tabgate.errors import UsageError, first_line
from tabgate.models.classical import EIGHT, one_of_eight
from tabgate.models.estimators import baselines
from tabgate.models.estimators.given import Given, load_file
from tabgate.models.language.options import Regime, options_class, read_options
from tabgate.models.spec_syntax import parse_spec, write_spec

DEFAULT_MODELS = ("logreg", "logreg-plain", "naive_argmax")
GROUPS = {"eight-baselines": tuple(EIGHT)}
FILE = "file"
PROVIDERS = ("hf", "openrouter", "openai", "sklearn", FILE)
ESTIMATORS = ("", "sklearn", FILE)


@dataclass(frozen=True)
class Recipe:
    """An estimator under a name: `build(task, options)` gives a new one, which takes a DataFrame.

    `extra` names the extra that brings the package of the same name as the model. `given` is a user's object.
    """

    build: Callable[[str, Mapping[str, Any]], Any]
    tuned: bool = False
    extra: str = ""
    given: Given | None = None


MODELS = Registry[str | Recipe](
    "model",
    "Or name weights as hf:ORG/NAME, a hosted model as openrouter:ORG/NAME, a class as sklearn:PATH, "
    "or a fitted estimator as file:PATH.",
)


def register_model(name: str, model: Any, *, refit: bool | None = None) -> None:
    """Add a model under a short name: a spec, or a scikit-learn estimator that takes a DataFrame.

    A fitted estimator is judged as it is, and any other is fitted on each case's examples. `refit=True` fits a copy of
    a fitted one anew. `refit=False` says that it is trained, where it does not show that in scikit-learn's way.

    >>> register_model("prod", "hf:./checkpoints/latest,dtype=bfloat16")
    >>> register_model("prod", joblib.load("model.joblib"))
    """
    if refit not in (None, True, False):
        raise UsageError(f"refit is True or False, not {refit!r}")
    if isinstance(model, str) and refit is not None:
        if not model.lower().startswith(f"{FILE}:"):
            raise UsageError(f"the model {name}: refit goes with an estimator or with file:PATH")
        model += f",refit={refit}"
    if not isinstance(model, str | Recipe):
        if not hasattr(model, "predict") or (refit and not hasattr(model, "fit")):
            raise UsageError(f"the model {name} is neither a spec nor an estimator with fit and predict")
        given = Given(model, refit)
        model = Recipe(given.untrained, given=given)
    MODELS.add(name, model)


def _pretrained(package: str, task: str, options: Mapping[str, Any]) -> Any:
    from tabgate.models.estimators.pretrained import Pretrained

    return Pretrained(package, task, dict(options))


# A cutoff is the month of a model's release, where its makers state no earlier end of its training data.
for _name, _model in {
    **{name: Recipe(getattr(baselines, name), tuned=True) for name in ("logreg", "knn", "rf", "gboost")},
    "logreg-plain": Recipe(baselines.logreg_plain),
    "naive_argmax": Recipe(baselines.naive_argmax),
    "mlp": Recipe(baselines.mlp),
    **{name: Recipe(partial(one_of_eight, name)) for name in EIGHT},
    **{name: Recipe(partial(baselines.trees, name), extra="trees") for name in ("xgboost", "lightgbm", "catboost")},
    **{name: Recipe(partial(_pretrained, name), extra=name) for name in ("tabpfn", "tabicl")},
    "smollm2-135m": "hf:HuggingFaceTB/SmolLM2-135M-Instruct,cutoff=2024-11",
    "smollm2-360m": "hf:HuggingFaceTB/SmolLM2-360M-Instruct,cutoff=2024-11",
    "smollm2-1.7b": "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct,cutoff=2024-11",
    "qwen3-1.7b": "hf:Qwen/Qwen3-1.7B,cutoff=2025-04",
    "qwen3-8b": "hf:Qwen/Qwen3-8B,cutoff=2025-04",
    "qwen3-14b": "hf:Qwen/Qwen3-14B,cutoff=2025-04",
    "gemma-7b-it": "hf:google/gemma-7b-it,cutoff=2024-02",
    "deepseek-llm-7b-chat": "hf:deepseek-ai/deepseek-llm-7b-chat,cutoff=2023-11",
    "gpt-4o-mini": "openrouter:openai/gpt-4o-mini,price_in=0.15,price_out=0.6,cutoff=2023-10",
    "claude-opus-4-6": "openrouter:anthropic/claude-opus-4.6,price_in=5,price_out=25,cutoff=2026-02",
    "qwen3-235b-a22b": "openrouter:qwen/qwen3-235b-a22b,thinking=False,cutoff=2025-04",
}.items():
    register_model(_name, _model)


@dataclass(frozen=True)
class ModelSpec:
    """A model under its name. `provider` is empty for a registered estimator."""

    name: str
    provider: str
    location: str
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    renamed: bool = field(default=False, compare=False)

    @classmethod
    def restore(cls, name: str, resolved: str, renamed: bool = False) -> "ModelSpec":
        """From a stored result, which has to open where its model does not exist."""
        written = parse_spec(resolved)
        provider, location = written.target.split(":", 1) if ":" in written.target else ("", written.target)
        return cls(name, provider, location, written.options, renamed)

    @property
    def is_language_model(self) -> bool:
        return self.provider not in ESTIMATORS

    @cached_property
    def language(self) -> Regime | None:
        """A language model's options, with their defaults."""
        return read_options(self.provider, self.options, self.name) if self.is_language_model else None

    @cached_property
    def resolved(self) -> str:
        """The spec with no alias, no name, and no option that cannot change a reply: what really ran."""
        transport = options_class(self.provider).TRANSPORT if self.is_language_model else ()
        options = {name: value for name, value in self.options.items() if name not in transport}
        return write_spec(f"{self.provider}:{self.location}".removeprefix(":"), options)

    def estimator(self, task: str) -> Any:
        """A new, unfitted estimator for a DataFrame."""
        if self.provider == "sklearn":
            return baselines.with_preprocessing(_imported(self.location)(**self.options))
        assert self.recipe
        return self.recipe.build(task, self.options)

    def given(self, run_id: str) -> Given | None:
        """The user's own object, which a file's is loaded for."""
        if self.provider == FILE:
            return load_file(self.location, bool(self.options.get("refit")), run_id)
        return self.recipe.given if self.recipe else None

    @property
    def trained(self) -> bool:
        """Whether it is an estimator that needs no examples. No file is opened."""
        if self.provider == FILE:
            return not self.options.get("refit")
        return bool(self.recipe and self.recipe.given and self.recipe.given.trained)

    @property
    def parameters(self) -> dict[str, Any]:
        """The options that go to an estimator."""
        return {name: value for name, value in self.options.items() if (self.provider, name) != (FILE, "refit")}

    @cached_property
    def tuned(self) -> bool:
        """Whether the profile decides how far its settings are searched."""
        return bool(self.recipe and self.recipe.tuned and "search_steps" not in self.options)

    @property
    def recipe(self) -> Recipe | None:
        entry = None if self.provider else MODELS[self.location]
        return entry if isinstance(entry, Recipe) else None

    def __str__(self) -> str:
        return self.name


def resolve_model(text: str) -> ModelSpec:
    """Read a spec, and refuse a wrong one before anything runs. No file is opened and no weight is loaded."""
    written = parse_spec(text)
    provider, location, inherited = _resolve_target(written.target, ())
    options = inherited | written.options
    named = written.options
    if provider not in ESTIMATORS:
        where = f"the model {written.target}"
        checked = read_options(provider, options, where)
        options = checked.changed()
        before = read_options(provider, inherited, where).changed() if inherited else {}
        changed = {key for key in options | before if options.get(key) != before.get(key)} - checked.UNNAMED
        named = {key: options.get(key, written.options.get(key)) for key in changed}
    target = MODELS.canonical(written.target) if written.target in MODELS else written.target
    spec = ModelSpec(written.name or write_spec(target, named), provider, location, options, bool(written.name))
    if provider == FILE and not isinstance(options.get("refit", False), bool):
        raise UsageError(f"the model {written.target}: refit is True or False, not {options['refit']!r}")
    if spec.parameters and spec.trained:
        option = next(iter(spec.parameters))
        raise UsageError(f"the model {written.target} is judged as it was trained, so {option} needs refit=True")
    if provider == "sklearn" or (not provider and options):
        try:
            spec.estimator("binary")
        except (TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"the model {written.target}: {first_line(error)}") from None
    return spec


def ungrouped(texts: Iterable[str]) -> list[str]:
    return [member for text in texts for member in GROUPS.get(text.strip().lower(), [text])]


def resolve_models(texts: Iterable[str]) -> list[ModelSpec]:
    specs: dict[str, ModelSpec] = {}
    for spec in map(resolve_model, texts):
        if specs.setdefault(spec.name.casefold(), spec) != spec:
            raise UsageError(f"two models have the name {spec.name}; tell them apart as NAME={spec.resolved}")
    return list(specs.values())


def _resolve_target(target: str, aliases: tuple[str, ...]) -> tuple[str, str, dict[str, Any]]:
    if prefixed := re.fullmatch(r"(\w{2,}):(.*)", target):
        provider, location = prefixed[1].lower(), prefixed[2].strip()
        if provider not in PROVIDERS:
            raise unknown("kind of model", f"{provider}:", [f"{known}:" for known in PROVIDERS])
        if not location:
            raise UsageError(f"the model {target!r} names nothing after the colon")
        return provider, location, {}
    if "/" in target:
        return "hf", target, {}
    name = MODELS.canonical(target)
    entry = MODELS[name]
    if isinstance(entry, Recipe):
        if entry.extra and not find_spec(name):
            raise UsageError(f"the model {name} needs its package; {needs_extra(entry.extra)}")
        return "", name, {}
    if name in aliases:
        raise UsageError(f"the model alias {name} leads back to itself")
    written = parse_spec(entry)
    provider, location, options = _resolve_target(written.target, (*aliases, name))
    return provider, location, options | written.options


def _imported(path: str) -> Any:
    module, _, name = path.rpartition(".")
    try:
        found = getattr(importlib.import_module(module or name), name)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"cannot import {path} ({first_line(error)}); write it as sklearn.svm.SVC") from None
    if not (hasattr(found, "fit") and hasattr(found, "predict")):
        raise UsageError(f"{path} is not an estimator class with fit and predict")
    return found
