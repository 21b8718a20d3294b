"""A loaded transformers model, and the two ways to run it: as a prefix tree, or one sequence at a time.

The prompts of a case share the task and the examples, and many share their first features too.
`engines/local/prefix_tree.py` sorts their tokens into a trie and numbers its nodes depth first. This module runs a few
hundred nodes at a time as one sequence, with each node's depth as its position, and a mask that shows it only its
ancestors. Nothing is padded, and each distinct prefix is computed once.

In depth-first order, a node's ancestors are either in its own pack or on the path to that pack's first node. So the
only keys and values kept are those of one path, and memory does not grow with the number of rows. The next batch or
case reuses the whole packs of that path which it starts with. Running them again would give the same bits, so no score
depends on an earlier case.

`engines/local/prefix_tree_attention.py` is registered with transformers as an attention function, so the rest of each
model is transformers' own code. On a CPU, linear layers have their weights laid out once, for oneDNN or, in float32
with AVX2 or AVX-512, for `engines/local/linear_kernel.c`. Attention in float32 runs in
`engines/local/attention_kernel.c`, which passes over the slots that a token does not see. With it, Llama, Mistral and
Qwen get the layer of `engines/local/compiled_layer.py`, whose norms and rotary embedding are compiled too.

Without a compiler, attention is two plain products with a base-2 exponential between them. A layer whose scores are too
large for that, and a step of few tokens, take PyTorch's flash kernel. Where that or oneDNN is missing, plain PyTorch
stands in, and multiplies 16-bit values in float32. So it does under a sliding window or a soft cap.

For generation, `engines/local/generation.py` copies each prompt's own keys and values out of the tree into a batch that
holds the shared start once. Each step then adds one token to every row, under the same kind of mask.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor

from tabgate.engines.local import compiled_kernels, prefix_tree_attention
from tabgate.engines.local.chat_template import TokenIds
from tabgate.engines.local.compiled_layer import compile_layers
from tabgate.engines.local.cpu_linear import pack_linears
from tabgate.engines.local.label_scoring import NextTokenQuery, NextTokenScores
from tabgate.engines.local.model import CAUSAL, LocalModel
from tabgate.engines.local.prefix_tree import Pack, common_prefix_length, packs
from tabgate.engines.local.prefix_tree_attention import ForwardStep, KeyValueCache
from tabgate.engines.local.weight_loading import is_peft_model, load_model

# Architectures in which tokens meet in attention alone. Each has a test against a plain forward pass.
TREE_MODELS = frozenset({"gemma", "gemma2", "gemma3_text", "llama", "mistral", "qwen2", "qwen3", "qwen3_moe"})
LARGEST_KEPT_BLOCK = 31 * 2**20
# Tokens in a pack. The compiled kernel passes over the slots that a token does not see, so it gains from more.
CPU_PACK, COMPILED_PACK, ACCELERATOR_PACK = 256, 512, 2048

transformers.AttentionInterface.register(prefix_tree_attention.NAME, prefix_tree_attention.tree_attention)


class Float32Head(torch.nn.Module):
    """An output head in float32. In 16 bits, two labels' logits differ in so few steps that most rows tie."""

    def __init__(self, head: torch.nn.Module) -> None:
        super().__init__()
        self.linear = head
        # A copy, since the weights may be those of the embeddings too.
        for module in head.modules():
            for name, weights in list(module.named_parameters(recurse=False)):
                setattr(module, name, torch.nn.Parameter(weights.float(), requires_grad=False))

    @property
    def weight(self) -> Any:
        """Mamba reads its head's dtype from here."""
        return self.linear.weight

    def forward(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.linear(hidden.float())
        return logits


class SelectiveMlp(torch.nn.Module):
    """Runs the last layer's MLP only on the tokens whose logits are needed."""

    def __init__(self, mlp: torch.nn.Module) -> None:
        super().__init__()
        self.mlp = mlp
        self.wanted = torch.empty(0)

    def forward(self, hidden: Tensor) -> Tensor:
        output = torch.zeros_like(hidden)
        if len(self.wanted):
            output[:, self.wanted] = self.mlp(hidden[:, self.wanted])
        return output


def supports_prefix_tree(config: Any) -> bool:
    # These rotary embeddings change with the length of the sequence, so a prefix has no keys of its own.
    rope = str(getattr(config, "rope_parameters", ""))
    causal = not getattr(config, "use_bidirectional_attention", False)
    return config.model_type in TREE_MODELS and causal and "dynamic" not in rope and "longrope" not in rope


def _has_plain_attention(config: Any) -> bool:
    """Whether it has neither a soft cap nor a sliding window, which the compiled kernel lacks."""
    return not any(getattr(config, name, None) for name in ("attn_logit_softcapping", "sliding_window"))


class SharedPrefixPack(NamedTuple):
    """A pack of tokens that all sequences of a call start with, and the cache as it was after that pack."""

    tokens: TokenIds
    slots: KeyValueCache
    overflowing_layers: frozenset[int]


class ModelRunner:
    # The token that an encoder-decoder's reply starts from.
    decoder_start: int | None = None

    def __init__(self, source: LocalModel, dtype: str, device: str, tree: bool = True) -> None:
        self.device = torch.device(device)
        self.pack_size = CPU_PACK if self.device.type == "cpu" else ACCELERATOR_PACK
        tree = tree and source.kind == CAUSAL and supports_prefix_tree(source.config)
        self.model = load_model(source, dtype, prefix_tree_attention.NAME if tree else None).to(self.device)
        self.tree = tree and not is_peft_model(self.model)
        self.has_compiled_attention = False
        self._opening: list[SharedPrefixPack] = []
        if dtype != "float32":
            self._upcast_head()
        if self.tree and self.device.type == "cpu":
            pack_linears(self.model)
            if dtype == "float32" and compiled_kernels.load_library():
                self.pack_size = COMPILED_PACK
                self.has_compiled_attention = _has_plain_attention(self.model.config)
            if self.has_compiled_attention:
                compile_layers(self.model)
            # Once it has freed such a block, glibc keeps smaller ones, and scores are not paged in for each layer.
            torch.empty(LARGEST_KEPT_BLOCK, dtype=torch.uint8)
        if self.tree:
            last = self.model.model.layers[-1]
            last.mlp = self._last_mlp = SelectiveMlp(last.mlp)

    def _upcast_head(self) -> None:
        self.model.set_output_embeddings(Float32Head(self.model.get_output_embeddings()))

    def read(self, probes: Sequence[NextTokenQuery]) -> Iterator[NextTokenScores]:
        for numbers, logits in self.last_logits([probe.ids for probe in probes]):
            # In float64, so that a label near certainty keeps its distance from it.
            logprobs = torch.log_softmax(logits.cpu().double(), dim=-1)
            for number, row in zip(numbers.tolist(), logprobs, strict=True):
                yield number, row[list(probes[number].tokens)].tolist(), int(row.argmax())

    def last_logits(self, sequences: Sequence[TokenIds]) -> Iterator[tuple[NDArray[np.int64], Tensor]]:
        """The next-token logits after each sequence, in batches, beside the positions of those sequences."""
        if not self.tree:
            for number, ids in enumerate(sequences):
                yield np.array([number]), self._forward(ids, logits_to_keep=1)[-1:]
            return
        for pack, _, logits in self.prefill(sequences):
            yield pack.sequences, logits

    def prefill(self, sequences: Sequence[TokenIds]) -> Iterator[tuple[Pack, KeyValueCache, Tensor]]:
        """Run the prefix tree. Each pack comes with its slots, and the logits of the sequences that end in it."""
        slots = KeyValueCache(max(map(len, sequences)) + self.pack_size, self.device)
        shared = min(min(common_prefix_length(sequences[0], ids), len(ids) - 1) for ids in sequences)
        opening = self._opening = self._reuse_shared_prefix(sequences[0][:shared], slots)
        for pack in itertools.islice(packs(sequences, self.pack_size), len(opening), None):
            step = ForwardStep(slots, pack.start, pack.shared, self.tensor(pack.visible))
            yield pack, slots, self.run(step, pack.tokens, pack.depths, pack.ends)
            slots.copy(slots, self.tensor(pack.path(-1)[pack.shared :]), pack.shared)
            if (len(opening) + 1) * self.pack_size <= shared:
                opening.append(SharedPrefixPack(pack.tokens.copy(), slots, frozenset(slots.overflowing_layers)))

    def _reuse_shared_prefix(self, start: TokenIds, slots: KeyValueCache) -> list[SharedPrefixPack]:
        """Copy into `slots` the packs of this prefix that the previous call already computed.

        Only whole packs, since running those again would give the same bits. So no score depends on an earlier case.
        """
        size = self.pack_size
        reused = []
        for number, earlier in enumerate(self._opening):
            if not np.array_equal(earlier.tokens, start[number * size : (number + 1) * size]):
                break
            reused.append(earlier)
        if reused:
            slots.copy(reused[-1].slots, self.tensor(np.arange(len(reused) * size)), 0)
            slots.overflowing_layers = set(reused[-1].overflowing_layers)
        return [each._replace(slots=slots) for each in reused]

    def run(self, step: ForwardStep, tokens: TokenIds, depths: NDArray[np.int64], wanted: NDArray[np.int64]) -> Tensor:
        positions = self.tensor(depths)
        step.slots.positions[step.start : step.start + len(tokens)] = positions
        step.wanted = self._last_mlp.wanted = self.tensor(wanted)
        step.last_layer = len(self.model.model.layers) - 1
        return self._forward(tokens, position_ids=positions[None], logits_to_keep=step.wanted, tree_step=step)

    def _forward(self, tokens: TokenIds, **options: object) -> Tensor:
        with torch.no_grad():
            logits: Tensor = self.model(input_ids=self.tensor(tokens).long()[None], use_cache=False, **options).logits
        return logits[0]

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=self.device)
