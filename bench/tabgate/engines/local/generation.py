"""Batched text generation with a transformers model.

The prompts run through the prefix tree as for scoring. Each then joins a batch, which holds the start that all prompts
share once, and after it every row's own tokens. A step adds one token to each row, and a row sees only its own.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor

from tabgate.engines.interface import Generation
from tabgate.engines.local.forward_pass import ModelRunner
from tabgate.engines.local.partial_reply import NonFiniteScore, PartialReply
from tabgate.engines.local.prefix_tree import common_prefix_length
from tabgate.engines.local.prefix_tree_attention import ForwardStep, KeyValueCache
from tabgate.engines.local.weight_loading import unwrap_peft

# The most rows in a batch, and the most cache slots after the shared prefix. Every row's query passes over all of those
# slots, so larger is not faster.
CPU_BATCH, ACCELERATOR_BATCH = (32, 8192), (128, 32768)
# The compiled kernel passes over the slots of other rows, so memory is the limit. A step reads all weights once,
# however many rows it has.
COMPILED_ROWS, COMPILED_BYTES = 128, 2**31


def generate_completions(
    network: ModelRunner, completions: Sequence[PartialReply], generation: Generation
) -> Iterator[int]:
    """Finish each completion, and yield its position as soon as it is finished."""
    if not network.tree:
        for number, completion in enumerate(completions):
            _generate_unbatched(network, completion, generation)
            yield number
        return
    shared = min(common_prefix_length(completions[0].ids, completion.ids) for completion in completions)
    most_rows, most_slots = _batch_limits(network)
    longest = max(len(completion.ids) + completion.max_tokens for completion in completions) - shared
    size = min(len(completions), most_rows, max(1, most_slots // longest))
    batch = DecodingBatch(network, shared, size * longest)
    for pack, slots, logits in network.prefill([completion.ids for completion in completions]):
        for number, end, row in zip(pack.sequences.tolist(), pack.ends, logits, strict=True):
            _sample_token(completions[number], row, generation)
            if completions[number].finished:
                yield number
                continue
            batch.admit(number, slots, pack.path(end))
            if len(batch.rows) == size:
                yield from batch.finish(completions, generation)
    yield from batch.finish(completions, generation)


def _batch_limits(network: ModelRunner) -> tuple[int, int]:
    if network.device.type != "cpu":
        return ACCELERATOR_BATCH
    if not network.has_compiled_attention:
        return CPU_BATCH
    config = network.model.config
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    bytes_of_a_slot = 2 * config.num_hidden_layers * config.num_key_value_heads * width * torch.float32.itemsize
    return COMPILED_ROWS, max(CPU_BATCH[1], COMPILED_BYTES // bytes_of_a_slot)


class DecodingBatch:
    def __init__(self, network: ModelRunner, shared: int, capacity: int) -> None:
        self.rows: list[int] = []
        self._network = network
        self._shared = shared
        self._slots = KeyValueCache(shared + capacity, network.device)
        self._owners = np.empty(0, dtype=np.int64)
        self._has_start = False

    def admit(self, row: int, source: KeyValueCache, path: NDArray[np.int64]) -> None:
        if not self._has_start:
            self._slots.copy(source, self._network.tensor(path[: self._shared]), 0)
            self._has_start = True
        self._slots.copy(source, self._network.tensor(path[self._shared :]), self._shared + len(self._owners))
        self._owners = np.append(self._owners, np.full(len(path) - self._shared, row))
        self.rows.append(row)

    def finish(self, completions: Sequence[PartialReply], generation: Generation) -> Iterator[int]:
        while self.rows:
            active = [completions[row] for row in self.rows]
            start = self._shared + len(self._owners)
            self._owners = np.append(self._owners, self.rows)
            visible = self._network.tensor(np.array(self.rows)[:, None] == self._owners)
            logits = self._network.run(
                ForwardStep(self._slots, start, self._shared, visible),
                tokens=np.array([completion.tokens[-1] for completion in active], dtype=np.int32),
                depths=np.array([len(completion.ids) + len(completion.tokens) - 1 for completion in active]),
                wanted=np.arange(len(active)),
            )
            for completion, row in zip(active, logits, strict=True):
                _sample_token(completion, row, generation)
            yield from (row for row in self.rows if completions[row].finished)
            self.rows = [row for row in self.rows if not completions[row].finished]
        self._owners = self._owners[:0]


def _sample_token(completion: PartialReply, logits: Tensor, generation: Generation) -> None:
    scores = logits.float().cpu().numpy()
    # The largest is NaN if any is.
    token = int(scores.argmax())
    if not np.isfinite(scores[token]):
        raise NonFiniteScore
    if generation.temperature:
        # The largest of the tempered scores plus Gumbel noise is a draw from their softmax.
        noise = np.random.RandomState([completion.seed, len(completion.tokens)]).gumbel(size=len(scores))
        token = int((scores.astype(np.float64) / generation.temperature + noise).argmax())
    # Only a label's token is scored, which spares the others a softmax over the whole vocabulary.
    watched = completion.vocabulary.watched
    logprobs = torch.log_softmax(logits.cpu().double(), dim=-1)[watched].tolist() if token in watched else []
    completion.add(token, dict(zip(watched, logprobs, strict=False)))


def _generate_unbatched(network: ModelRunner, completion: PartialReply, generation: Generation) -> None:
    """Generate with transformers' own loop, which knows each architecture's cache, but choose each token here."""

    def force(_: Tensor, logits: Tensor) -> Tensor:
        _sample_token(completion, logits[0], generation)
        forced = torch.full_like(logits, -torch.inf)
        forced[0, completion.tokens[-1] if completion.tokens else 0] = 0
        return forced

    ids = network.tensor(completion.ids).long()[None]
    # The checkpoint's own settings, such as a repetition penalty, would change the scores.
    settings = transformers.GenerationConfig(
        max_new_tokens=completion.max_tokens, decoder_start_token_id=network.decoder_start
    )
    unwrap_peft(network.model).generation_config = settings
    network.model.generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        logits_processor=[force],
        stopping_criteria=[lambda *_, **__: torch.tensor([completion.finished], device=ids.device)],
    )
