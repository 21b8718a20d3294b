"""Computes the log-probability of each whole label from next-token probabilities.

A row's score is the log-odds of its label as the start of the reply, from an output head in float32. In 16 bits, the
logits of two labels differ in so few steps that most rows tie.

Labels are tokenised together with the prompt, so one that merges with the prompt's last token, or spans several, is
scored whole. Where one label begins another, as `1` begins `10`, the longer one's probability is subtracted
from the shorter one's.

*Label mass* is the probability of all labels together. It is reported for each case. Under 50%, the scores are marked
`unsound` in every table. The gate calls a case invalid under 2%, and under 50% if its golden had more. The summary also
warns when ten or more different prompts get fewer than half as many different scores.

A prompt is never truncated. One that is over the context length gives no result, and a line with the tokens needed and
the limit.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabgate.engines.interface import Prompt, Replies, Reply
from tabgate.engines.local.chat_template import ChatEncoder, TokenIds
from tabgate.engines.local.partial_reply import NonFiniteScore
from tabgate.engines.local.prefix_tree import common_prefix_length
from tabgate.errors import ModelError

TokenPath = tuple[int, ...]

# A BPE merge spans only a few tokens, so prompts with the same last tokens tokenize their labels alike.
SUFFIX_TOKENS = 16
SMALLEST_SHARE = 1e-7
# For an encoder-decoder, this separates the encoder's tokens from the decoder's.
DECODER_SEPARATOR = -1


@dataclass(frozen=True, eq=False)
class TokenizedLabels:
    """A tokenized prompt (`context`), and the tokens of each label that can follow it (`paths`)."""

    context: TokenIds
    paths: tuple[TokenPath, ...]

    @property
    def length(self) -> int:
        return len(self.context) + max(map(len, self.paths))


@dataclass(frozen=True, eq=False)
class NextTokenQuery:
    """A request for the log-probabilities of `tokens` after `ids`."""

    ids: TokenIds
    tokens: tuple[int, ...]


# The position of a probe, the log-probability of each of its tokens, and the likeliest token of all.
NextTokenScores = tuple[int, Sequence[float], int]


def tokenize_labels(encoder: ChatEncoder, prompts: Sequence[Prompt], labels: Sequence[str]) -> list[TokenizedLabels]:
    endings: dict[bytes, tuple[int, tuple[TokenPath, ...]]] = {}
    joins = []
    for prompt, ids in zip(prompts, encoder.encode(prompts), strict=True):
        ending = ids[-SUFFIX_TOKENS:].tobytes()
        if ending not in endings:
            wholes = [encoder.encode([prompt], label)[0] for label in labels]
            shared = min(min(common_prefix_length(ids, whole), len(whole) - 1) for whole in wholes)
            paths = tuple(tuple(whole[shared:].tolist()) for whole in wholes)
            if len(set(paths)) < len(labels) or not shared:
                raise ModelError(f"the tokenizer cannot tell the labels {', '.join(labels)} apart after this prompt")
            endings[ending] = len(ids) - shared, paths
        merged, paths = endings[ending]
        joins.append(TokenizedLabels(ids[: len(ids) - merged], paths))
    return joins


def tokenize_decoder_labels(
    encoder: ChatEncoder, prompts: Sequence[Prompt], labels: Sequence[str]
) -> list[TokenizedLabels]:
    """Tokenize each label as an encoder-decoder's target text, without its end token."""
    tokenizer = encoder.tokenizer
    wholes = tokenizer(text_target=[label.strip() for label in labels])["input_ids"]
    paths = tuple(tuple(ids[:-1] if ids[-1] == tokenizer.eos_token_id else ids) for ids in wholes)
    if len(set(paths)) < len(labels):
        raise ModelError(f"the tokenizer cannot tell the labels {', '.join(labels)} apart")
    return [TokenizedLabels(np.append(ids, np.int32(DECODER_SEPARATOR)), paths) for ids in encoder.encode(prompts)]


def score_labels(
    joins: Sequence[TokenizedLabels],
    read: Callable[[list[NextTokenQuery]], Iterator[NextTokenScores]],
    decode: Callable[[int], str],
    end: int | None = None,
) -> Replies:
    """Yield each prompt's position and reply. Given the `end` token, also compute length-normalised scores."""
    ending = () if end is None else (end,)
    probes: list[NextTokenQuery] = []
    origins: list[tuple[int, TokenPath]] = []
    for position, join in enumerate(joins):
        for stem, tokens in _branches([path + ending for path in join.paths]).items():
            probes.append(
                NextTokenQuery(np.append(join.context, np.array(stem, np.int32)) if stem else join.context, tokens)
            )
            origins.append((position, stem))

    waiting = np.bincount([position for position, _ in origins])
    steps: dict[int, dict[TokenPath, float]] = defaultdict(dict)
    top_tokens: dict[int, int] = {}
    for number, logprobs, top in read(probes):
        if not all(map(math.isfinite, logprobs)):
            raise NonFiniteScore
        position, stem = origins[number]
        steps[position] |= {(*stem, token): value for token, value in zip(probes[number].tokens, logprobs, strict=True)}
        if not stem:
            top_tokens[position] = top
        waiting[position] -= 1
        if not waiting[position]:
            join = joins[position]
            own = steps.pop(position)
            means = tuple(_total(path + ending, own) / (len(path) + 1) for path in join.paths) if ending else ()
            top_token = decode(top_tokens.pop(position))
            yield position, Reply(_exclusive(join.paths, own), top_token, len(join.context), per_token=means)


def _total(path: TokenPath, steps: dict[TokenPath, float]) -> float:
    return sum(steps[path[: depth + 1]] for depth in range(len(path)))


def _branches(paths: Sequence[TokenPath]) -> dict[TokenPath, tuple[int, ...]]:
    """For each start of a label, the tokens that can follow it."""
    branches: dict[TokenPath, set[int]] = defaultdict(set)
    for path in paths:
        for depth, token in enumerate(path):
            branches[path[:depth]].add(token)
    return {stem: tuple(sorted(tokens)) for stem, tokens in branches.items()}


def _exclusive(paths: Sequence[TokenPath], steps: dict[TokenPath, float]) -> tuple[float, ...]:
    """Each label's log-probability, less the part that belongs to longer labels: a reply of "10" is not a "1"."""
    totals: dict[TokenPath, float] = {}
    for path in sorted(paths, key=len, reverse=True):
        total = _total(path, steps)
        taken = sum(math.exp(value - total) for longer, value in totals.items() if longer[: len(path)] == path)
        totals[path] = total + math.log(max(1 - taken, SMALLEST_SHARE))
    return tuple(totals[path] for path in paths)
