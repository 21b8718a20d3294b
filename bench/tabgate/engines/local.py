"""What every engine for local weights needs before it loads them: the files, the tokenizer and the context limit."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from tabgate.engines.cache import CallCache
from tabgate.engines.calls import Engine, Generation, Prompt, check_fits
from tabgate.engines.chat import ChatEncoder
from tabgate.engines.checkpoints import Checkpoint, installed_version, open_checkpoint
from tabgate.engines.generated import Completion, Vocabulary, label_spellings
from tabgate.engines.labels import Join, join_labels
from tabgate.errors import ModelUnavailable, first_line

# Part of each cache key. Raise it with any change to how prompts are encoded or labels are scored.
METHOD = "1"


class LocalModel:
    def __init__(self, source: str, revision: str | None, max_model_len: int | None, cache: CallCache) -> None:
        self.source = source
        self.max_model_len = max_model_len
        self._revision = revision
        self._cache = cache
        self._encoders: dict[bool, ChatEncoder] = {}
        self._spellings: dict[tuple[str, ...], list[list[int]]] = {}

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return open_checkpoint(self.source, self._revision, self._cache)

    @cached_property
    def identity(self) -> dict[str, str]:
        transformers = installed_version("transformers", "local")
        return {"weights": self.checkpoint.identity, "transformers": transformers, "method": METHOD}

    @cached_property
    def config(self) -> Any:
        with self.loading() as transformers:
            return transformers.AutoConfig.from_pretrained(self.checkpoint.folder, trust_remote_code=False)

    @cached_property
    def tokenizer(self) -> Any:
        with self.loading() as transformers:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.checkpoint.folder, trust_remote_code=False)
            # Without its files, a tokenizer is built empty rather than refused.
            if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
                raise ModelUnavailable("it has no tokenizer files")
            return tokenizer

    @cached_property
    def stop_tokens(self) -> frozenset[int]:
        sources = [self.tokenizer, self.config.get_text_config()]
        if (self.checkpoint.folder / "generation_config.json").is_file():
            with self.loading() as transformers:
                sources.append(transformers.GenerationConfig.from_pretrained(self.checkpoint.folder))
        stated = (getattr(source, "eos_token_id", None) for source in sources)
        named = [each for each in stated if each is not None]
        return frozenset(token for each in named for token in (each if isinstance(each, list) else [each]))

    @cached_property
    def context_limit(self) -> int | None:
        trained = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        return min(filter(None, [trained, self.max_model_len]), default=None)

    def encoder(self, thinking: bool = False) -> ChatEncoder:
        if thinking not in self._encoders:
            self._encoders[thinking] = ChatEncoder(self.tokenizer, thinking)
        return self._encoders[thinking]

    def join(self, prompts: Sequence[Prompt], labels: Sequence[str]) -> list[Join]:
        joins = join_labels(self.encoder(), prompts, labels)
        check_fits(max(join.length for join in joins) - 1, None, self.context_limit)
        return joins

    def completions(self, prompts: Sequence[Prompt], labels: Sequence[str], generation: Generation) -> list[Completion]:
        encoder = self.encoder(generation.thinking)
        names = tuple(labels)
        encoded = encoder.encode(prompts)
        check_fits(max(map(len, encoded)), generation, self.context_limit)
        if names not in self._spellings:
            self._spellings[names] = label_spellings(self.tokenizer, labels)
        vocabulary = Vocabulary(self.tokenizer, self.stop_tokens, self._spellings[names])
        opening = "<think>" if encoder.text(prompts[0]).rstrip().endswith("<think>") else ""
        limit = self.context_limit or sys.maxsize
        return [
            Completion(
                vocabulary, ids, generation.seed_for(prompt), min(generation.max_tokens, limit - len(ids)), opening
            )
            for prompt, ids in zip(prompts, encoded, strict=True)
        ]

    def token_text(self, token: int) -> str:
        return str(self.tokenizer.decode([token]))

    @contextmanager
    def loading(self) -> Iterator[Any]:
        """Yield the transformers module, and turn any failure to read the model's files into one line."""
        installed_version("transformers", "local")
        self.checkpoint  # noqa: B018 - its own failure needs no further explanation
        try:
            import transformers

            hook = transformers.logging.set_tqdm_hook(
                lambda bar, args, options: bar(*args, **options | {"disable": True})
            )
            try:
                yield transformers
            finally:
                transformers.logging.set_tqdm_hook(hook)
        except Exception as error:  # Each file format and backend raises errors of its own.
            raise ModelUnavailable(f"cannot load {self.source}: {first_line(error)}") from None


class LocalEngine(Engine):
    """The part of an engine that needs no weights."""

    def __init__(self, model: LocalModel) -> None:
        self.model = model

    @property
    def context_limit(self) -> int | None:
        return self.model.context_limit

    def text(self, prompt: Prompt, thinking: bool = False) -> str:
        return self.model.encoder(thinking).text(prompt)

    def count_tokens(self, prompts: Sequence[Prompt], thinking: bool = False) -> list[int]:
        return [len(ids) for ids in self.model.encoder(thinking).encode(prompts)]
