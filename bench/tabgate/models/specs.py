"""`ModelSpec`: what the text after `--model` means. It gives a model's name, its provider and what it can do."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from tabgate.core.registry import Registry, unknown_name_error
from tabgate.data.dataset_declaration import TASKS
from tabgate.errors import UsageError, first_line
from tabgate.models.language_options import Regime
from tabgate.models.spec_syntax import ParsedSpec, format_spec, parse_spec


@dataclass(frozen=True)
class Tags:
    """What a model can do, and what it needs. tabgate asks these, and never which provider a model has.

    Attributes:
        tasks: Those that it can predict. A case of another task is skipped.
        probabilities: Whether its scores are log-odds. If they only rank the rows, it gets no calibration metrics.
        reads_text: Whether it is given prompts. If not, the axes of the text are collapsed for it.
        needs_examples: Whether it has nothing to say at 0 shots.
        needs_device: Whether it holds weights, so that only one worker for each device may run it.
        remote: Whether it is a service, which costs money and may change behind its name.
        samples: Whether its replies depend on the seed, even with no examples.
        tuned: Whether the axis `search` decides how far its settings are searched.
        learns: Whether a language model is trained on the examples, so that no method puts others in its prompt.
        reads_train: Whether it is given all the training rows as `problem.train`, beside its examples.
        trained: Whether it ignores the examples. A grid then gives it one case for all its shots and seeds.
        reads_features: Whether its predictions depend on the rows that it is given. If not, it has no shifted case.
    """

    tasks: tuple[str, ...] = TASKS
    probabilities: bool = True
    reads_text: bool = False
    needs_examples: bool = True
    needs_device: bool = False
    remote: bool = False
    samples: bool = False
    tuned: bool = False
    learns: bool = False
    reads_train: bool = False
    trained: bool = False
    reads_features: bool = True


class SpecHandler:
    """The part of a provider that is needed to parse a spec. `Provider` adds the running of the model."""

    def tags(self, model: "ModelSpec") -> Tags:
        """Say what the model can do. This is called while cases are collected, so it must not load anything."""
        return Tags()

    def check(self, model: "ModelSpec") -> None:
        """Raise a ValueError if the spec's location or options are wrong."""

    def transport_options(self) -> frozenset[str]:
        """Name the options that cannot change a prediction. They are left out of the model's name."""
        return frozenset()

    def regime(self, options: Mapping[str, Any], where: str) -> Regime | None:
        """A language model's options, with their defaults."""
        return None


PROVIDERS = Registry[SpecHandler]("kind of model")
MODELS = Registry[str | SpecHandler](
    "model",
    "Or name weights as hf:ORG/NAME, a hosted model as openrouter:ORG/NAME, a class as sklearn:PATH, "
    "a fitted estimator as file:PATH, a file of scores as predictions:PATH, a function as python:MODULE:NAME, "
    "or a service as endpoint:URL.",
)
# One name for several models.
MODEL_GROUPS = Registry[tuple[str, ...]]("model group")


@dataclass(frozen=True)
class ModelSpec:
    """A model under its name. `provider` is empty for an estimator that was registered under `location`."""

    name: str
    provider: str
    location: str
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    renamed: bool = field(default=False, compare=False)
    # Those of a stored model whose provider is not installed here.
    _assumed_tags: Tags = field(default=Tags(), compare=False, repr=False)

    @classmethod
    def restore(cls, name: str, resolved: str, renamed: bool = False, reads_text: bool = False) -> "ModelSpec":
        """Rebuild a spec from a stored result. This works even where its provider is not installed."""
        provider, location, options = _parts_of_target(resolved)
        assumed = Tags(reads_text=reads_text, needs_examples=not reads_text)
        model = cls(name, provider, location, options, renamed=renamed, _assumed_tags=assumed)
        vars(model)["resolved"] = resolved
        return model

    @property
    def source(self) -> SpecHandler | None:
        """The provider that runs this model."""
        registry, name = (PROVIDERS, self.provider) if self.provider else (MODELS, self.location)
        entry = registry.entries.get(name)
        return entry if isinstance(entry, SpecHandler) else None

    @cached_property
    def tags(self) -> Tags:
        return self.source.tags(self) if self.source else self._assumed_tags

    @property
    def is_language_model(self) -> bool:
        return self.tags.reads_text

    @cached_property
    def language(self) -> Regime | None:
        """A language model's options, with their defaults."""
        return self.source.regime(self.options, self.name) if self.source else None

    @cached_property
    def resolved(self) -> str:
        """The spec that really ran: aliases expanded, with no name and no option that cannot change a reply."""
        transport = self.source.transport_options() if self.source else frozenset()
        transport |= self.language.TRANSPORT if self.language else frozenset()
        options = {name: value for name, value in self.options.items() if name not in transport}
        target = f"{self.provider}:{self.location}" if self.provider else self.location
        return format_spec(target, options)

    @property
    def recipe(self) -> SpecHandler | None:
        """The source of an estimator that was registered under a name."""
        return None if self.provider else self.source

    def estimator(self, task: str) -> Any:
        """A new, unfitted estimator for a DataFrame."""
        build = getattr(self.source, "estimator", None)
        if build is None:
            raise UsageError(f"{self.name} is not a scikit-learn estimator")
        return build(self, task)

    def __str__(self) -> str:
        return self.name


def resolve_model(text: str) -> ModelSpec:
    """Parse and validate a spec. No file is opened and no weights are loaded."""
    written = parse_spec(text)
    provider, location, inherited = _resolve_target(written.target, ())
    source = ModelSpec("", provider, location).source
    assert source
    options, named = _options_of(written, inherited, source)
    target = MODELS.canonical(written.target) if written.target in MODELS else written.target
    name = written.name or format_spec(target, named)
    model = ModelSpec(name, provider, location, options, renamed=bool(written.name))
    try:
        source.check(model)
    except (TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"the model {written.target}: {first_line(error)}") from None
    return model


def resolve_models(texts: Iterable[str]) -> list[ModelSpec]:
    models: dict[str, ModelSpec] = {}
    for model in map(resolve_model, texts):
        if models.setdefault(model.name.casefold(), model) != model:
            raise UsageError(f"two models have the name {model.name}; tell them apart as NAME={model.resolved}")
    return list(models.values())


def expand_model_groups(texts: Iterable[str]) -> list[str]:
    """Replace the name of each group with its members."""
    expanded: list[str] = []
    for text in texts:
        is_group = text.strip() in MODEL_GROUPS
        expanded += MODEL_GROUPS[text.strip()] if is_group else [text]
    return expanded


def _options_of(
    written: ParsedSpec, inherited: dict[str, Any], source: SpecHandler
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return all of a model's options, and those that belong in its default name."""
    where = f"the model {written.target}"
    regime = source.regime(inherited | written.options, where)
    if regime is None:
        named = {key: value for key, value in written.options.items() if key not in source.transport_options()}
        return inherited | written.options, named
    options = regime.changed()
    of_the_alias = source.regime(inherited, where) if inherited else None
    before = of_the_alias.changed() if of_the_alias else {}
    changed = {key for key in options | before if options.get(key) != before.get(key)}
    return options, {key: options.get(key, written.options.get(key)) for key in changed - regime.UNNAMED}


def _resolve_target(target: str, aliases: tuple[str, ...]) -> tuple[str, str, dict[str, Any]]:
    """Follow aliases, and return the provider, the location, and the options that the aliases set."""
    prefixed = re.fullmatch(r"(\w{2,}):(.*)", target)
    if prefixed:
        provider = prefixed[1].lower()
        location = prefixed[2].strip()
        if provider not in PROVIDERS:
            raise unknown_name_error("kind of model", f"{provider}:", [f"{known}:" for known in PROVIDERS])
        if not location:
            raise UsageError(f"the model {target!r} needs a name after the colon, as in hf:Qwen/Qwen3-1.7B")
        return provider, location, {}
    if "/" in target:
        return "hf", target, {}
    name = MODELS.canonical(target)
    entry = MODELS[name]
    if isinstance(entry, SpecHandler):
        return "", name, {}
    if name in aliases:
        raise UsageError(f"the model alias {name} refers to itself")
    written = parse_spec(entry)
    provider, location, options = _resolve_target(written.target, (*aliases, name))
    return provider, location, options | written.options


@lru_cache(maxsize=256)
def _parts_of_target(resolved: str) -> tuple[str, str, Mapping[str, Any]]:
    written = parse_spec(resolved)
    provider, colon, location = written.target.partition(":")
    return (provider, location, written.options) if colon else ("", written.target, written.options)
