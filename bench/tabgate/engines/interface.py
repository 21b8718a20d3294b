"""The interface of every engine: `Engine`, the `Prompt` that it takes and the `Reply` that it gives."""

import hashlib
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tabgate.core.hashing import digest
from tabgate.errors import CannotRun, ModelUnavailable, PromptTooLong

ESTIMATED_TOKEN = re.compile(r"\d{1,3}| ?[^\W\d_]{1,7}| ?[^\w\s]{1,2}|\s+|_")


@dataclass(frozen=True)
class Prompt:
    """A system message, which may be empty, and a user's message.

    Unless it is a `chat`, the model continues the two as plain text, outside its chat template. `answer_start` is put
    into the model's mouth, so that its reply goes on from there. Only an engine that `takes_answer_start` gets one.
    """

    system: str
    user: str
    chat: bool = True
    answer_start: str = ""

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self._hashed_text).digest()

    @property
    def _hashed_text(self) -> bytes:
        kind = "" if self.chat else "plain:"
        if self.answer_start:
            kind += f"answer {len(self.answer_start)}:{self.answer_start}"
        return f"{kind}{len(self.system)}:{self.system}{self.user}".encode()

    def continued(self, endings: Iterable[str]) -> Iterator["Prompt"]:
        """Yield a prompt for each ending, appended to the user's message. The shared start is hashed only once."""
        start = hashlib.sha256(self._hashed_text)
        for ending in endings:
            whole = start.copy()
            whole.update(ending.encode())
            prompt = Prompt(self.system, self.user + ending, self.chat, self.answer_start)
            vars(prompt)["digest"] = whole.digest()
            yield prompt

    @property
    def plain_text(self) -> str:
        return f"{self.system}\n\n{self.user}" if self.system else self.user

    @property
    def messages(self) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system}] if self.system else []
        answer = [{"role": "assistant", "content": self.answer_start}] if self.answer_start else []
        return [*system, {"role": "user", "content": self.user}, *answer]

    def __str__(self) -> str:
        if not self.chat:
            return self.plain_text
        return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in self.messages)


@dataclass(frozen=True)
class Generation:
    """The settings for generating text. The seed matters only above temperature 0.

    With `least_tokens`, a local model may write fewer than `max_tokens` if its context is short, but needs room for at
    least `least_tokens`. `reply_schema` is a JSON Schema that a server with structured output holds the reply to.
    """

    max_tokens: int = 32
    temperature: float = 0.0
    thinking: bool = False
    seed: int = 0
    least_tokens: int = 0
    reply_schema: str = ""

    @property
    def needed(self) -> int:
        """The number of tokens that must fit in the context after the prompt."""
        return min(self.least_tokens or self.max_tokens, self.max_tokens)

    @property
    def settings(self) -> dict[str, object]:
        """Its fields, for a cache key. Keys were stored before there was a schema, so an empty one is left out."""
        return {name: value for name, value in vars(self).items() if value or name != "reply_schema"}

    def seed_for(self, prompt: Prompt) -> int:
        """Return a seed for this prompt alone, so that its reply does not depend on the others in its batch."""
        return int(digest([self.seed, prompt.system, prompt.user])[:7], 16)


def check_context_limit(prompt_tokens: int, generation: Generation | None, limit: int | None) -> None:
    """Raise `PromptTooLong` unless the prompt and its reply fit in `limit` tokens. Scoring needs one token."""
    for_reply = generation.needed if generation else 0
    needed = prompt_tokens + (for_reply or 1)
    if limit and needed > limit:
        raise PromptTooLong(needed, limit, for_reply)


class GivesNoLogprobs(ModelUnavailable):
    """A service has refused or ignored the request for log-probabilities, and has not given any in this run."""


class LabelToken(NamedTuple):
    """A token in a generated text that spells a label, and each label's log-probability at that position."""

    start: int
    end: int
    logprobs: Sequence[float]
    censored: Sequence[int] = ()


@dataclass(frozen=True)
class Reply:
    """The answer to one prompt: `logprobs` from scoring, or `text` and `spots` from generation.

    Attributes:
        logprobs: The natural logarithm of each label's probability. Empty if a service listed none of the labels.
        censored: The indices of the labels for which `logprobs` is only an upper bound.
        spots: Each token of `text` that spells a label.
        reasoned: Whether a service reported reasoning apart from `text`.
        cost_is_upper_bound: Whether `cost` leaves out a discount of unknown size for cached prompt tokens.
        adapted: How the request had to be changed to suit a service.
        per_token: From `score_per_token`: each label's mean log-probability per token, including the end token.
        source: The server's raw completion, which only the call cache uses.
    """

    logprobs: Sequence[float] = ()
    top_token: str = ""
    prompt_tokens: int = 0
    censored: Sequence[int] = ()
    text: str = ""
    spots: Sequence[LabelToken] = ()
    truncated: bool = False
    completion_tokens: int = 0
    cost: float | None = None
    provider: str = ""
    fingerprint: str = ""
    adapted: str = ""
    seconds: float = 0.0
    per_token: Sequence[float] = ()
    reasoned: bool = False
    cost_is_upper_bound: bool = False
    source: str = field(default="", repr=False)


class Price(NamedTuple):
    """US dollars for a million tokens."""

    prompt: float
    completion: float

    def of(self, prompt_tokens: float, completion_tokens: float) -> float:
        return (self.prompt * prompt_tokens + self.completion * completion_tokens) / 1e6


Replies = Generator[tuple[int, Reply], None, None]


def strip_token(token: str) -> str:
    """Strip the spacing and punctuation that tokenizers attach to a label."""
    return token.lstrip(" \t\r\n\"'*:=([").rstrip(" \t\r\n\"'*.,)]}")


class Engine:
    """A model behind one interface. It is cheap to make, and loads its weights when first asked for a reply.

    `score` and `generate` check the prompts and load the model. Then they yield each prompt's position with its
    reply, in any order, as soon as it is known. An engine of your own needs `identity` and one of those two.
    """

    @property
    def identity(self) -> dict[str, str]:
        """Everything beside the request that decides a reply. It is part of each cache key, and of provenance."""
        raise NotImplementedError(f"{type(self).__name__} has no identity")

    @property
    def context_limit(self) -> int | None:
        return None

    @property
    def price(self) -> Price | None:
        return None

    @property
    def planned_price(self) -> Price | None:
        """The price that a plan assumes, after any discount."""
        return self.price

    @property
    def is_own_server(self) -> bool:
        """Whether this is the user's own server: free to ask again, and able to swap weights under one name."""
        return False

    @property
    def head_labels(self) -> tuple[str, ...]:
        """The names of the outputs, if the model has a classification head. It scores those and no other labels."""
        return ()

    @property
    def takes_answer_start(self) -> bool:
        """Whether the model can go on from a prompt's `answer_start`."""
        return False

    def text(self, prompt: Prompt, thinking: bool = False) -> str:
        """Return the prompt as the model sees it, after any chat template."""
        return str(prompt)

    def count_tokens(self, prompts: Sequence[Prompt], thinking: bool = False) -> list[int]:
        """Count each prompt's tokens: exactly for local weights, and by an estimate otherwise."""
        return [len(ESTIMATED_TOKEN.findall(str(prompt))) for prompt in prompts]

    def score(self, prompts: Sequence[Prompt], labels: Sequence[str]) -> Replies:
        raise CannotRun("this model gives no label probabilities; add logprobs=False to its spec")

    def score_per_token(self, prompts: Sequence[Prompt], labels: Sequence[str]) -> Replies:
        """As `score`, and each reply has `per_token` too."""
        raise CannotRun("length-normalised scores need the tokens of each label, which only local weights show")

    def generate(self, prompts: Sequence[Prompt], labels: Sequence[str], generation: Generation) -> Replies:
        raise CannotRun("this model cannot generate text, which a regression and regime=gen need")

    def reread(self, reply: Reply, labels: Sequence[str], generated: bool) -> Reply | None:
        """Return a cached reply as the current code would parse it, or None to ask the model again."""
        return reply

    def close(self) -> None:
        """Free the weights or the connections. A later call opens them again."""
