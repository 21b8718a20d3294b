"""What is asked of an engine, and what it answers."""

import hashlib
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tabgate.core.storage import digest
from tabgate.errors import CannotRun, PromptTooLong

ESTIMATED_TOKEN = re.compile(r"\d{1,3}| ?[^\W\d_]{1,7}| ?[^\w\s]{1,2}|\s+|_")


@dataclass(frozen=True)
class Prompt:
    """A system message, which may be empty, and a user's message.

    Unless it is a `chat`, the model continues the two as plain text, outside its chat template.
    """

    system: str
    user: str
    chat: bool = True

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self._hashed_text).digest()

    @property
    def _hashed_text(self) -> bytes:
        kind = "" if self.chat else "plain:"
        return f"{kind}{len(self.system)}:{self.system}{self.user}".encode()

    def continued(self, endings: Iterable[str]) -> Iterator["Prompt"]:
        """A prompt for each ending of the user's message. Their shared start is hashed once."""
        start = hashlib.sha256(self._hashed_text)
        for ending in endings:
            whole = start.copy()
            whole.update(ending.encode())
            prompt = Prompt(self.system, self.user + ending, self.chat)
            vars(prompt)["digest"] = whole.digest()
            yield prompt

    @property
    def plain_text(self) -> str:
        return f"{self.system}\n\n{self.user}" if self.system else self.user

    @property
    def messages(self) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, {"role": "user", "content": self.user}]

    def __str__(self) -> str:
        if not self.chat:
            return self.plain_text
        return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in self.messages)


@dataclass(frozen=True)
class Generation:
    """How a reply is written. The seed matters only above temperature 0.

    With `least_tokens`, local weights get as much of `max_tokens` as their context leaves, if that is no less.
    """

    max_tokens: int = 32
    temperature: float = 0.0
    thinking: bool = False
    seed: int = 0
    least_tokens: int = 0

    @property
    def needed(self) -> int:
        """The tokens that have to fit beside the prompt."""
        return min(self.least_tokens or self.max_tokens, self.max_tokens)

    def seed_for(self, prompt: Prompt) -> int:
        """One of its own for each prompt, so that a reply does not depend on the others in its batch."""
        return int(digest([self.seed, prompt.system, prompt.user])[:7], 16)


def check_fits(prompt_tokens: int, generation: Generation | None, limit: int | None) -> None:
    """A score needs room for one token."""
    for_reply = generation.needed if generation else 0
    needed = prompt_tokens + (for_reply or 1)
    if limit and needed > limit:
        raise PromptTooLong(needed, limit, for_reply)


class Spot(NamedTuple):
    """A token of a generated text that spells a label, and each label's log-probability in its place."""

    start: int
    end: int
    logprobs: Sequence[float]
    censored: Sequence[int] = ()


@dataclass(frozen=True)
class Reply:
    """The answer to one prompt: `logprobs` from `score`, or `text` and `spots` from `generate`.

    `logprobs` holds the natural logarithm of each label's probability, and is empty if a service showed none of them.
    For the labels in `censored`, it holds only an upper bound. `adapted` says how the request had to be changed.
    `per_token` comes from `score_per_token`: each label's mean log-probability per token, with the reply's end token.
    `source` is for the call cache alone: what a server said, and which code read it.
    """

    logprobs: Sequence[float] = ()
    top_token: str = ""
    prompt_tokens: int = 0
    censored: Sequence[int] = ()
    text: str = ""
    spots: Sequence[Spot] = ()
    truncated: bool = False
    completion_tokens: int = 0
    cost: float | None = None
    provider: str = ""
    fingerprint: str = ""
    adapted: str = ""
    seconds: float = 0.0
    per_token: Sequence[float] = ()
    source: str = field(default="", repr=False)


class Price(NamedTuple):
    """US dollars for a million tokens."""

    prompt: float
    completion: float

    def of(self, prompt_tokens: float, completion_tokens: float) -> float:
        return (self.prompt * prompt_tokens + self.completion * completion_tokens) / 1e6


Replies = Generator[tuple[int, Reply], None, None]


def bare(token: str) -> str:
    """A token without the spacing and punctuation that tokenizers glue to a label."""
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
    def is_own_server(self) -> bool:
        """Whether it costs nothing to ask again, and may hold other weights under the same name at any time."""
        return False

    @property
    def head_labels(self) -> tuple[str, ...]:
        """The names of the outputs, if the model has a classification head. It scores those and no other labels."""
        return ()

    def text(self, prompt: Prompt, thinking: bool = False) -> str:
        """The prompt as the model reads it, as far as that can be known."""
        return str(prompt)

    def count_tokens(self, prompts: Sequence[Prompt], thinking: bool = False) -> list[int]:
        """Exact for local weights, and else an estimate."""
        return [len(ESTIMATED_TOKEN.findall(str(prompt))) for prompt in prompts]

    def score(self, prompts: Sequence[Prompt], labels: Sequence[str]) -> Replies:
        raise CannotRun("this model scores no labels; give it logprobs=False")

    def score_per_token(self, prompts: Sequence[Prompt], labels: Sequence[str]) -> Replies:
        """As `score`, and each reply has `per_token` too."""
        raise CannotRun("length-normalised scores need the tokens of each label, which only local weights show")

    def generate(self, prompts: Sequence[Prompt], labels: Sequence[str], generation: Generation) -> Replies:
        raise CannotRun("this model writes no text, which a regression and regime=gen need")

    def reread(self, reply: Reply, labels: Sequence[str], generated: bool) -> Reply | None:
        """A reply from the call cache as this version reads it, or None if it has to be asked for again."""
        return reply

    def close(self) -> None:
        """Free the weights or the connections. A later call opens them again."""
