"""`LocalModel`: a local model's files, tokenizer and context limit, which are known without loading its weights."""

import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.interface import Engine, Generation, Prompt, Replies, check_context_limit
from tabgate.engines.local.adapters import Adapter, base_and_adapter, config_with_labels
from tabgate.engines.local.chat_template import ChatEncoder, PlainEncoder, TokenIds
from tabgate.engines.local.checkpoints import CONFIG, Checkpoint, installed_version
from tabgate.engines.local.label_scoring import TokenizedLabels, tokenize_decoder_labels, tokenize_labels
from tabgate.engines.local.partial_reply import NonFiniteScore, PartialReply, ReplyVocabulary, label_token_ids
from tabgate.errors import ModelError, ModelUnavailable, first_line

# Part of each cache key. Raise it with any change to how prompts are encoded or labels are scored.
SCORING_VERSION = "1"
CAUSAL, SEQ2SEQ, CLASSIFIER = "causal", "encoder-decoder", "classifier"
SUPPORTED_KINDS_HINT = (
    "tabgate runs causal language models, encoder-decoders, and models with a head that classifies a whole text"
)
# The architectures that write or classify text. Older ones have no `For` in their name.
HEADS = re.compile("For(CausalLM|ConditionalGeneration|SequenceClassification)")


class LocalModel:
    """A model, an adapter or both, at `source`. With `allow_unused`, it may hold tensors that go unused."""

    def __init__(
        self,
        source: str,
        revision: str | None,
        max_model_len: int | None,
        cache: CallCache,
        adapter: str | None = None,
        allow_unused: bool = False,
    ) -> None:
        self.source = source
        self.max_model_len = max_model_len
        self.allow_unused = allow_unused
        self._revision = revision
        self._adapter = adapter
        self._cache = cache
        self._encoders: dict[bool, ChatEncoder] = {}
        self._spellings: dict[tuple[str, ...], list[list[int]]] = {}

    @cached_property
    def _files(self) -> tuple[Checkpoint, Adapter | None]:
        return base_and_adapter(self.source, self._revision, self._adapter, self._cache)

    @property
    def checkpoint(self) -> Checkpoint:
        """The model's files or, under an adapter, those of its base."""
        return self._files[0]

    @property
    def adapter(self) -> Adapter | None:
        return self._files[1]

    @cached_property
    def identity(self) -> dict[str, str]:
        transformers = installed_version("transformers", "local")
        identity = {"weights": self.checkpoint.identity, "transformers": transformers, "method": SCORING_VERSION}
        if self.allow_unused:
            identity["unused_tensors"] = "allowed"
        return identity | (self.adapter.identity if self.adapter else {})

    @cached_property
    def kind(self) -> str:
        """Causal, encoder-decoder or classifier. It is read from config.json, without importing transformers."""
        settings = self.checkpoint.read(CONFIG)
        architecture = str((settings.get("architectures") or [""])[0])
        if architecture.endswith("ForSequenceClassification") or (self.adapter and self.adapter.classifies):
            return CLASSIFIER
        if re.search("For[A-Z]", architecture) and not HEADS.search(architecture):
            raise ModelUnavailable(
                f"{self.source} is a {architecture}, which is not a causal language model; {SUPPORTED_KINDS_HINT}"
            )
        return SEQ2SEQ if settings.get("is_encoder_decoder") else CAUSAL

    @cached_property
    def head_labels(self) -> tuple[str, ...]:
        """The name of each output of a classification head. Empty for a model that generates its labels."""
        if self.kind != CLASSIFIER:
            return ()
        settings = config_with_labels(self.checkpoint, self.adapter)
        if settings.get("problem_type") == "multi_label_classification":
            raise ModelUnavailable(f"the head of {self.source} gives several labels to a text, and a row has one")
        named = settings.get("id2label") or {}
        count = len(named) or 2
        if self.adapter and self.adapter.classifies:
            with self.loading():
                heads = [shape[0] for name, shape in self.adapter.shapes.items() if re.match("score|classifier", name)]
            count = min(heads, default=count)
        if count != len(named):
            return tuple(f"LABEL_{number}" for number in range(count))
        return tuple(str(named[number]) for number in sorted(named, key=int))

    @cached_property
    def config(self) -> Any:
        with self.loading() as transformers:
            config = transformers.AutoConfig.from_pretrained(self.checkpoint.folder, trust_remote_code=False)
            reads_both_ways = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
            if self.kind == CAUSAL and reads_both_ways and not getattr(config, "is_decoder", False):
                raise ModelUnavailable(
                    f"it is an encoder with no head, not a causal language model; {SUPPORTED_KINDS_HINT}"
                )
            return config

    @cached_property
    def tokenizer(self) -> Any:
        """The tokenizer. One saved beside an adapter wins, since training may have added tokens or a chat template."""
        with self.loading() as transformers:
            files = self.adapter.files if self.adapter and self.adapter.files.has_tokenizer else self.checkpoint
            if not (files.has_tokenizer or (files.folder / "tokenizer_config.json").is_file()):
                raise ModelUnavailable("it has no tokenizer files")
            # Beside vLLM's mistral_common, a Mistral would get a class with another interface.
            settings = {"config": self.config, "trust_remote_code": False, "mistral_format": False}
            tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, **settings)
            # Without its vocabulary, a tokenizer is built empty rather than refused.
            if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
                raise ModelUnavailable("it has no tokenizer files")
            return tokenizer

    @contextmanager
    def base_folder(self) -> Iterator[Path]:
        """Yield a folder with the base weights and no adapter, since transformers would apply an adapter unchecked."""
        folder = self.checkpoint.download_weights()
        if not self.checkpoint.has_adapter:
            yield folder
            return
        with tempfile.TemporaryDirectory() as links:
            for path in folder.iterdir():
                if not path.name.startswith("adapter_"):
                    Path(links, path.name).symlink_to(path.resolve())
            yield Path(links)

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
        # RoBERTa and its kind count two positions that no token can take.
        stated = self.tokenizer.model_max_length if trained and self.kind == CLASSIFIER else None
        return min(filter(None, [trained, stated, self.max_model_len]), default=None)

    def end_token(self, prompt: Prompt) -> int:
        """Return the token that ends a reply: the one that ends the prompt's own turn, or else the EOS token."""
        (ids,) = self.encoder().encode([prompt])
        in_the_prompt = [token for token in ids[1:].tolist() if token in self.stop_tokens]
        end: int | None = in_the_prompt[-1] if in_the_prompt else self.tokenizer.eos_token_id
        if end is None:
            raise ModelUnavailable(f"the tokenizer of {self.source} has no token that ends a reply")
        return end

    def encoder(self, thinking: bool = False) -> ChatEncoder:
        if thinking not in self._encoders:
            kind = ChatEncoder if self.kind == CAUSAL else PlainEncoder
            self._encoders[thinking] = kind(self.tokenizer, thinking)
        return self._encoders[thinking]

    def encode(self, prompts: Sequence[Prompt], generation: Generation | None = None) -> list[TokenIds]:
        """Encode the prompts, and check that they fit the model's context and vocabulary."""
        encoded = self.encoder(bool(generation and generation.thinking)).encode(prompts)
        # A head needs no room for a reply.
        check_context_limit(max(map(len, encoded)) - (self.kind == CLASSIFIER), generation, self.context_limit)
        self._check_tokens(encoded)
        return encoded

    def tokenize_with_labels(
        self, prompts: Sequence[Prompt], labels: Sequence[str], ended: bool = False
    ) -> list[TokenizedLabels]:
        """Tokenize each prompt with the labels. With `ended`, leave room for an end token after each label."""
        join = tokenize_decoder_labels if self.kind == SEQ2SEQ else tokenize_labels
        joins = join(self.encoder(), prompts, labels)
        check_context_limit(max(join.length for join in joins) - 1 + ended, None, self.context_limit)
        self._check_tokens([*(join.context for join in joins), np.concatenate(joins[0].paths)])
        return joins

    def _check_tokens(self, encoded: Sequence[TokenIds]) -> None:
        largest = max(int(ids.max()) for ids in encoded)
        embedded = getattr(self.config.get_text_config(), "vocab_size", None)
        if embedded and largest >= embedded and not (self.adapter and largest < self.adapter.vocabulary):
            counts = f"{len(self.tokenizer):,} against {embedded:,}"
            raise ModelUnavailable(f"the tokenizer of {self.source} has more tokens than the model: {counts}")

    def completions(
        self, prompts: Sequence[Prompt], labels: Sequence[str], generation: Generation
    ) -> list[PartialReply]:
        encoder = self.encoder(generation.thinking)
        names = tuple(labels)
        encoded = self.encode(prompts, generation)
        if names not in self._spellings:
            self._spellings[names] = label_token_ids(self.tokenizer, labels)
        vocabulary = ReplyVocabulary(self.tokenizer, self.stop_tokens, self._spellings[names])
        opening = "<think>" if encoder.text(prompts[0]).rstrip().endswith("<think>") else ""
        limit = self.context_limit or sys.maxsize
        return [
            PartialReply(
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
        # Their own failures need no further explanation.
        _ = self.kind, self.adapter and self.adapter.identity
        try:
            import transformers

            hook = transformers.logging.set_tqdm_hook(
                lambda bar, args, options: bar(*args, **options | {"disable": True})
            )
            try:
                yield transformers
            finally:
                transformers.logging.set_tqdm_hook(hook)
        except ModelUnavailable as error:
            said = str(error).removeprefix(f"cannot load {self.source}: ")
            raise ModelUnavailable(f"cannot load {self.source}: {said}") from None
        except Exception as error:  # Each file format and backend raises errors of its own.
            raise ModelUnavailable(f"cannot load {self.source}: {first_line(error)}") from None


class LocalEngine(Engine):
    """Base class of the local engines, with the methods that need no weights."""

    def __init__(self, model: LocalModel) -> None:
        self.model = model

    @property
    def context_limit(self) -> int | None:
        return self.model.context_limit

    def text(self, prompt: Prompt, thinking: bool = False) -> str:
        return self.model.encoder(thinking).text(prompt)

    def count_tokens(self, prompts: Sequence[Prompt], thinking: bool = False) -> list[int]:
        return [len(ids) for ids in self.model.encoder(thinking).encode(prompts)]

    @property
    def head_labels(self) -> tuple[str, ...]:
        return self.model.head_labels

    @property
    def takes_answer_start(self) -> bool:
        return self.model.kind == CAUSAL

    def _with_advice(self, replies: Replies) -> Replies:
        try:
            yield from replies
        except NonFiniteScore as error:
            in_float32 = self.identity["dtype"] == "float32"
            advice = "its weights may be damaged" if in_float32 else "try dtype=float32"
            raise ModelError(f"{error}; {advice}") from None
