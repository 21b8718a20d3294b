"""The transformers engine: local weights on a CPU, CUDA or MPS.

The prompts of a case run as a prefix tree, so the task and the examples are computed once, and replies are generated in
batches. That covers Llama (with SmolLM2 and DeepSeek LLM), Mistral, Qwen2, Qwen3, Qwen3-MoE and text-only Gemma 1 to 3.
Other architectures, and rotary embeddings that depend on the length, run one prompt at a time.
"""

import gc
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

from tabgate.engines.interface import Generation, Prompt, Replies
from tabgate.engines.local.checkpoints import installed_version
from tabgate.engines.local.devices import may_have_accelerator
from tabgate.engines.local.label_scoring import NextTokenQuery, NextTokenScores, score_labels
from tabgate.engines.local.model import CLASSIFIER, SEQ2SEQ, LocalEngine, LocalModel
from tabgate.errors import CannotRun, ModelError, first_line

if TYPE_CHECKING:
    from tabgate.engines.local.encoder_models import SequenceClassifier
    from tabgate.engines.local.forward_pass import ModelRunner


class TransformersEngine(LocalEngine):
    def __init__(self, model: LocalModel, dtype: str = "auto", device: str = "auto", prefix_tree: bool = True) -> None:
        super().__init__(model)
        self._dtype = dtype
        self._device = device
        self._prefix_tree = prefix_tree
        self._network: ModelRunner | None = None

    @cached_property
    def device(self) -> str:
        if self._device != "auto":
            return self._device
        if not may_have_accelerator():
            return "cpu"
        installed_version("torch", "local")
        import torch

        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"

    @cached_property
    def identity(self) -> dict[str, str]:
        kind = self.device.partition(":")[0]
        dtype = self._dtype if self._dtype != "auto" else "bfloat16" if kind == "cuda" else "float32"
        own = {"engine": "transformers", "torch": installed_version("torch", "local"), "dtype": dtype, "device": kind}
        return self.model.identity | own | ({} if self._prefix_tree else {"prefix_tree": "off"})

    @property
    def network(self) -> "ModelRunner":
        if self._network is None:
            dtype = self.identity["dtype"]
            self.model.checkpoint.download_weights()
            with self.model.loading():
                from tabgate.engines.local.encoder_models import EncoderDecoder, SequenceClassifier
                from tabgate.engines.local.forward_pass import ModelRunner

                kind = {SEQ2SEQ: EncoderDecoder, CLASSIFIER: SequenceClassifier}.get(self.model.kind, ModelRunner)
                self._network = kind(self.model, dtype, self.device, self._prefix_tree)
        return self._network

    def score(self, prompts: Sequence[Prompt], labels: Sequence[str]) -> Replies:
        if self.head_labels:
            return self._classify(prompts, labels)
        joins = self.model.tokenize_with_labels(prompts, labels)
        return self._explained(score_labels(joins, self.network.read, self.model.token_text))

    def score_per_token(self, prompts: Sequence[Prompt], labels: Sequence[str]) -> Replies:
        if self.head_labels:
            return self._classify(prompts, labels)
        joins = self.model.tokenize_with_labels(prompts, labels, ended=True)
        end = self.model.end_token(prompts[0])
        return self._explained(score_labels(joins, self.network.read, self.model.token_text, end))

    def read(self, probes: Sequence[NextTokenQuery]) -> Iterator[NextTokenScores]:
        return self.network.read(probes)

    def generate(self, prompts: Sequence[Prompt], labels: Sequence[str], generation: Generation) -> Replies:
        if self.head_labels:
            return self._regress(prompts)
        completions = self.model.completions(prompts, labels, generation)
        network = self.network
        from tabgate.engines.local.generation import generate_completions

        return self._explained(
            (number, completions[number].reply()) for number in generate_completions(network, completions, generation)
        )

    def close(self) -> None:
        if self._network is not None:
            import torch

            self._network = None
            gc.collect()
            if self.device != "cpu":
                # torch.accelerator.empty_cache() fails on MPS before torch 2.13.
                torch.get_device_module(self.device).empty_cache()

    def _classify(self, prompts: Sequence[Prompt], labels: Sequence[str]) -> Replies:
        if not set(labels) <= set(self.head_labels):
            raise CannotRun(f"the head of {self.model.source} scores only {', '.join(self.head_labels)}")
        encoded = self.model.encode(prompts)
        return self._explained(cast("SequenceClassifier", self.network).classify(encoded, labels, self.head_labels))

    def _regress(self, prompts: Sequence[Prompt]) -> Replies:
        if len(self.head_labels) > 1:
            raise CannotRun(f"{self.model.source} has a classification head, so it writes neither text nor a number")
        encoded = self.model.encode(prompts)
        return self._explained(cast("SequenceClassifier", self.network).regress(encoded))

    def _explained(self, replies: Replies) -> Replies:
        try:
            yield from self._with_advice(replies)
        except (RuntimeError, IndexError) as error:
            raise ModelError(f"{self.model.source} failed on {self.device}: {first_line(error)}") from None
