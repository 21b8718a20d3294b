"""A protocol is how rows become prompts, and how replies become predictions."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tabgate.core.registry import Registry
from tabgate.engines.cached import CachedEngine, Progress
from tabgate.engines.calls import Generation, Prompt, Reply
from tabgate.errors import ModelError
from tabgate.models.language.options import Regime
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.versions import source_version

WHOLE_NUMBER = (int, np.integer)
# A server's context is a multiple of the first, and it keeps up to the second free when it cuts a prompt.
SHORTEST_CONTEXT, TOKENS_KEPT_FREE = 256, 4
# No tokenizer needs this many times fewer tokens than the estimate.
WIDEST_GAP = 2
LETTERS_IN_A_TOKEN = 3


@dataclass(frozen=True)
class Questions:
    """A batch of prompts.

    Attributes:
        prompts: Each gets one `Reply`.
        labels: The texts whose log-probabilities each reply holds, in this order.
        generation: With it, the model writes a text. Without, the labels are scored as the start of its reply.
        rows: For each prompt, the place in `problem.test` of the row that it asks about, or a list of places. With
            them, each row's prompt and reply are stored, and `tabgate show --row` finds them.
        more_may_follow: In what a plan is told: further questions depend on the replies to these.
        per_token: Each reply also gets the labels' length-normalised scores, in `Reply.per_token`.
    """

    prompts: list[Prompt]
    labels: tuple[str, ...] = ()
    generation: Generation | None = None
    rows: Sequence[int | Sequence[int]] = ()
    more_may_follow: bool = False
    per_token: bool = False

    def about(self) -> Iterator[tuple[int, int]]:
        """Pairs of a test row's place, and the number of a prompt that asks about it."""
        for number, places in enumerate(self.rows):
            for place in [places] if isinstance(places, WHOLE_NUMBER) else places:
                yield place, number


@dataclass(frozen=True)
class Protocol:
    """See `register_protocol`."""

    questions: Callable[[Problem, Regime], Sequence[Questions]]
    predict: Callable[[Problem, "Conversation"], Predictions]
    serializer: str | None = None
    samples: bool = False
    may_fail: bool = False


PROTOCOLS = Registry[Protocol]("protocol")
UNASKED = (None, Reply())


def register_protocol(
    name: str,
    questions: Callable[[Problem, Regime], Sequence[Questions]],
    predict: Callable[[Problem, "Conversation"], Predictions],
    *,
    serializer: str | None = None,
    samples: bool = False,
    may_fail: bool = False,
) -> None:
    """Add a value of the axis `protocol`: another way to ask a language model.

    Args:
        name: What a grid or `--bench-protocol` takes.
        questions: `questions(problem, regime)` gives all that is asked when every reply can be read. Plans count these,
            and `tabgate show` prints them.
        predict: `predict(problem, conversation)` asks with `conversation.ask`, and gives the `Predictions`. Their time,
            usage and provenance are filled in.
        serializer: Set it if the protocol writes the rows in this one way, so that the axis is collapsed.
        samples: Whether its replies depend on the seed at any temperature.
        may_fail: Whether a case in which no reply can be read is `unanswered`, and not `invalid`.

    >>> import numpy, tabgate
    >>> def questions(problem, regime):
    ...     prompts = [Prompt("", f"Is this a case? {row}") for row in problem.test.to_dict("records")]
    ...     return [Questions(prompts, labels=("No", "Yes"))]
    >>> def predict(problem, conversation):
    ...     (asked,) = questions(problem, conversation.regime)
    ...     return tabgate.Predictions.from_logprobs([reply.logprobs for reply in conversation.ask(asked)])
    >>> register_protocol("yes_no", questions, predict)
    """
    PROTOCOLS.add(name, Protocol(questions, predict, serializer, samples, may_fail))


@dataclass(frozen=True)
class Conversation:
    """A language model, as a protocol meets it. `regime` holds the options of its spec."""

    engine: CachedEngine
    regime: Regime
    progress: Progress
    _asked: list[Questions] = field(default_factory=list)
    _answers: dict[tuple[object, ...], dict[bytes, Reply]] = field(default_factory=dict)
    _latest: dict[int, tuple[Prompt, Reply]] = field(default_factory=dict)

    def ask(self, questions: Questions) -> list[Reply]:
        """A reply to each prompt, through the call cache and within the budget."""
        replies = self.engine.answer(
            questions.prompts, questions.labels, questions.generation, self.progress, questions.per_token
        )
        self._asked.append(questions)
        # A prompt that several rows share was asked once, and is counted once.
        answers = self._answers.setdefault((tuple(questions.labels), questions.generation), {})
        answers.update(zip([prompt.digest for prompt in questions.prompts], replies, strict=True))
        self._latest.update((place, (questions.prompts[at], replies[at])) for place, at in questions.about())
        return replies

    def follow(self, protocol: Protocol, problem: Problem) -> Predictions:
        """The protocol's predictions, with what it has not said itself of its prompts and replies."""
        predictions = protocol.predict(problem, self)
        if not isinstance(predictions, Predictions):
            raise ModelError(f"a protocol has to give tabgate.Predictions, not {type(predictions).__name__}")
        first_prompts = [prompt for questions in self._asked for prompt in questions.prompts[:1]]
        latest = [self._latest.get(place, UNASKED) for place in range(len(problem.test))]
        replies = [reply for answers in self._answers.values() for reply in answers.values()]
        return replace(
            predictions,
            prompts=[prompt for prompt, _ in latest],
            replies=[said_in(reply) for _, reply in latest],
            seconds=predictions.seconds or sum(reply.seconds for reply in replies),
            usage={**_usage(replies), **predictions.usage},
            variant=predictions.variant or source_version([protocol.questions, protocol.predict]),
            provenance={**self.engine.engine.identity, **self._provenance(replies), **predictions.provenance},
            texts={"prompt": str(first_prompts[0]) if first_prompts else "", **predictions.texts},
            warnings={**self._warning_of_a_cut(), **predictions.warnings},
        )

    def _warning_of_a_cut(self) -> dict[str, str]:
        """Some servers cut a prompt down to their context, and show it only in their count of its tokens."""
        if not self.engine.remote or not self._latest:
            return {}
        prompt, reply = max(self._latest.values(), key=lambda asked: len(asked[0].user))
        read = reply.prompt_tokens
        if read < SHORTEST_CONTEXT:
            return {}
        # The estimate is rough, so a smaller gap counts only where the count is that of a usual context.
        at_a_limit = -read % SHORTEST_CONTEXT <= TOKENS_KEPT_FREE and self._all_read(read)
        # Most prompts are spared the estimate by their length alone.
        if not at_a_limit and len(prompt.user) < read * LETTERS_IN_A_TOKEN:
            return {}
        (estimated,) = self.engine.engine.count_tokens([prompt])
        if estimated < read * (1 if at_a_limit else WIDEST_GAP):
            return {}
        return {
            "cut": f"the server read {read:,} tokens of a prompt that has about {estimated:,}, so it may have cut it; "
            "give the server a longer context, or use fewer shots"
        }

    def _all_read(self, tokens: int) -> bool:
        counts = [reply.prompt_tokens for _, reply in self._latest.values()]
        return len(counts) > 1 and set(counts) == {tokens}

    def _provenance(self, replies: Sequence[Reply]) -> dict[str, str]:
        """The prompts are those of the first batch, since later ones may depend on its replies."""
        digests = b"".join(prompt.digest for questions in self._asked[:1] for prompt in questions.prompts)
        provenance = {"prompts": hashlib.sha256(digests).hexdigest()[:16]}
        for name in ("provider", "fingerprint", "adapted"):
            said = said_by(replies, name)
            if said:
                provenance[name] = said
        return provenance


def _usage(replies: Sequence[Reply]) -> dict[str, float]:
    usage: dict[str, float] = {
        "prompt_tokens": sum(reply.prompt_tokens for reply in replies),
        "completion_tokens": sum(reply.completion_tokens for reply in replies),
    }
    costs = [reply.cost for reply in replies if reply.cost is not None]
    if costs:
        usage["cost"] = sum(costs)
    return usage


def said_in(reply: Reply) -> str:
    """The whole text. Where only the labels were scored, the likeliest token."""
    return reply.top_token or reply.text


def said_by(replies: Sequence[Reply], attribute: str) -> str:
    """The distinct values that the replies have for it."""
    return "; ".join(sorted({getattr(reply, attribute) for reply in replies} - {""}))
