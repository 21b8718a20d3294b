"""Collects the tokens that a local model generates, with the label scores among them, and builds the `Reply`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tabgate.engines.interface import LabelToken, Reply, strip_token
from tabgate.engines.local.chat_template import TokenIds
from tabgate.errors import CannotRun, ModelError

# A tokenizer's own spelling of a space or a line break adds a character or two to a token.
MAX_EXTRA_CHARACTERS = 3


class NonFiniteScore(ModelError):
    def __str__(self) -> str:
        return "the model gave a label score that is not finite"


@dataclass(frozen=True, eq=False)
class ReplyVocabulary:
    """The tokens that end a reply, and for each label the tokens that spell it."""

    tokenizer: Any
    stops: frozenset[int]
    spellings: Sequence[Sequence[int]]

    @property
    def watched(self) -> list[int]:
        return [token for tokens in self.spellings for token in tokens]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False))


def label_token_ids(tokenizer: Any, labels: Sequence[str]) -> list[list[int]]:
    pieces = tokenizer.get_vocab().items()
    spellings = []
    for label in labels:
        near = (token for piece, token in pieces if label in piece and len(piece) <= len(label) + MAX_EXTRA_CHARACTERS)
        spellings.append(sorted(token for token in near if strip_token(tokenizer.decode([token])) == label))
        if not spellings[-1]:
            raise CannotRun(
                f"the label {label} is several tokens, so it has no score in a generated text; "
                "use regime=nogen, or logprobs=False"
            )
    return spellings


@dataclass(eq=False)
class PartialReply:
    """A reply that is being generated. `opening` is the start of it that the chat template already holds."""

    vocabulary: ReplyVocabulary
    ids: TokenIds
    seed: int
    max_tokens: int
    opening: str = ""
    tokens: list[int] = field(default_factory=list)
    stopped: bool = False
    _scores: dict[int, list[float]] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        return self.stopped or len(self.tokens) >= self.max_tokens

    def add(self, token: int, logprobs: Mapping[int, float]) -> None:
        """Append a token. `logprobs` are those of the label tokens, before any temperature is applied."""
        if token in self.vocabulary.stops:
            self.stopped = True
            return
        spellings = self.vocabulary.spellings
        if any(token in tokens for tokens in spellings):
            scores = [float(np.logaddexp.reduce([logprobs[each] for each in tokens])) for tokens in spellings]
            if not np.isfinite(scores).all():
                raise NonFiniteScore
            self._scores[len(self.tokens)] = scores
        self.tokens.append(token)

    def reply(self) -> Reply:
        def text(count: int) -> str:
            return self.opening + self.vocabulary.decode(self.tokens[:count])

        return Reply(
            text=text(len(self.tokens)),
            spots=tuple(LabelToken(len(text(at)), len(text(at + 1)), scores) for at, scores in self._scores.items()),
            truncated=not self.stopped,
            prompt_tokens=len(self.ids),
            completion_tokens=len(self.tokens) + self.stopped,
        )
