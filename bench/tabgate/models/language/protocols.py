"""`register_protocol` and `Conversation`. A protocol turns rows into prompts, and replies into predictions."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tabgate.core.registry import Registry
from tabgate.engines.batching import collect_replies, prompt_digests, reply_field
from tabgate.engines.cache.cached_engine import CachedEngine
from tabgate.engines.interface import Generation, Prompt, Reply
from tabgate.engines.progress import Progress
from tabgate.engines.reasoning_tags import holds_reasoning
from tabgate.errors import ModelError
from tabgate.models.language.conversation_log import LastExchanges, UsageLog
from tabgate.models.language.truncation_check import check_not_truncated
from tabgate.models.language_options import Regime
from tabgate.models.predictions import CENSORED, REASONING, Predictions, Problem
from tabgate.models.source_version import source_version

WHOLE_NUMBER = (int, np.integer)
CENSORED_WARNING = "a label is not among the top tokens, so its score is a bound, and the intervals are wider for that"
REASONING_WARNING = "it reasons before it answers, though its spec does not ask for that; thinking=False turns that off"
COST_WARNING = "its cost is an upper bound, since the service had cached some of the prompts; give it price_cached"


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

    prompts: Sequence[Prompt]
    labels: tuple[str, ...] = ()
    generation: Generation | None = None
    rows: Sequence[int | Sequence[int]] = ()
    more_may_follow: bool = False
    per_token: bool = False

    def about(self) -> Iterator[tuple[int, int]]:
        """Yield (test row position, prompt index) pairs for the rows that each prompt asks about."""
        for number, places in enumerate(self.rows):
            for place in [places] if isinstance(places, WHOLE_NUMBER) else places:
                yield place, number


@dataclass(frozen=True)
class Protocol:
    """A way to ask a language model, as `Setup.protocol` holds it. The fields are those of `register_protocol`."""

    questions: Callable[[Problem, Regime], Sequence[Questions]]
    predict: Callable[[Problem, "Conversation"], Predictions]
    serializer: str | None = None
    samples: bool = False
    may_fail: bool = False


@dataclass(frozen=True, eq=False)
class ProblemWithProtocol(Problem):
    """A problem that also says how a language model is to be asked. With no protocol, it is asked row by row."""

    protocol: Protocol | None = None


PROTOCOLS = Registry[Protocol]("protocol")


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
    """A protocol's connection to a language model. `regime` holds the options of the model's spec."""

    engine: CachedEngine
    regime: Regime
    progress: Progress
    # The first prompt, and a digest of the first batch. Later batches may depend on its replies.
    _opening: dict[str, str] = field(default_factory=dict)
    # Warnings about the replies so far, by kind.
    _warnings: dict[str, str] = field(default_factory=dict)
    _spending: UsageLog = field(default_factory=UsageLog)
    _latest: LastExchanges = field(default_factory=LastExchanges)

    def ask(self, questions: Questions) -> list[Reply]:
        """A reply to each prompt, through the call cache and within the budget."""
        return list(self.replies_to(questions))

    def replies_to(self, questions: Questions) -> Sequence[Reply]:
        """As `ask`. Very many replies are held compressed, and cannot be changed."""
        prompts, labels, generation = questions.prompts, questions.labels, questions.generation
        replies = collect_replies(self.engine.stream(prompts, labels, generation, self.progress, questions.per_token))
        if "digest" not in self._opening:
            self._opening["digest"] = _digest_of(prompts)
        if prompts and "prompt" not in self._opening:
            self._opening["prompt"] = str(prompts[0])
        self._spending.add((tuple(labels), generation), prompts, replies)
        self._latest.add(questions.about(), prompts, replies)
        self._check_reasoning(replies, generation)
        if self.engine.remote and any(reply_field(replies, "cost_is_upper_bound")):
            self._warnings["cost"] = COST_WARNING
        return replies

    def _check_reasoning(self, replies: Sequence[Reply], generation: Generation | None) -> None:
        """Refuse or mark replies that hold reasoning which was not asked for."""
        if generation and generation.thinking:
            return
        is_reported = self.engine.remote and any(reply_field(replies, "reasoned"))
        if not (is_reported or (generation and any(map(holds_reasoning, reply_field(replies, "text"))))):
            return
        if self.regime.thinking is False:
            raise ModelError(
                "its replies hold reasoning despite thinking=False, so this model or server cannot turn that off; "
                "run it with regime=gen,thinking=True"
            )
        self._warnings[REASONING] = REASONING_WARNING

    def follow(self, protocol: Protocol, problem: Problem) -> Predictions:
        """Run the protocol, and add the prompts, replies, usage and provenance to its predictions."""
        predictions = protocol.predict(problem, self)
        if not isinstance(predictions, Predictions):
            raise ModelError(f"a protocol has to return tabgate.Predictions, not {type(predictions).__name__}")
        rows = len(problem.test)
        prompts = self._latest.prompts(rows)
        replies = self._latest.replies(rows)
        if self.engine.remote:
            check_not_truncated(self.engine, prompts, replies)
            predictions = _mark_censored(predictions, replies)
        usage, seconds = self._spending.totals()
        return replace(
            predictions,
            prompts=prompts,
            replies=reply_texts(replies),
            seconds=predictions.seconds or seconds,
            usage={**usage, **predictions.usage},
            variant=predictions.variant or source_version([protocol.questions, protocol.predict]),
            provenance={**self.engine.engine.identity, **self._provenance(), **predictions.provenance},
            warnings={**self._warnings, **predictions.warnings},
            texts={"prompt": self._opening.get("prompt", ""), **predictions.texts},
        )

    def _provenance(self) -> dict[str, str]:
        said = {name: "; ".join(sorted(texts)) for name, texts in self._spending.said.items() if texts}
        if REASONING in self._warnings:
            said[REASONING] = "unasked"
        return {"prompts": self._opening.get("digest") or _digest_of([]), **said}


def _mark_censored(predictions: Predictions, replies: Sequence[Reply]) -> Predictions:
    """Mark every class of a censored reply as censored, unless the protocol has marked them itself."""
    censored = np.fromiter(map(bool, reply_field(replies, "censored")), dtype=bool)
    if CENSORED in predictions.extras or predictions.scores is None or not censored.any():
        return predictions
    classes = max(np.size(predictions.scores) // len(censored), 2)
    extras = {**predictions.extras, CENSORED: np.repeat(censored[:, None], classes, axis=1)}
    return replace(predictions, extras=extras, warnings={"censored": CENSORED_WARNING, **predictions.warnings})


def _digest_of(prompts: Sequence[Prompt]) -> str:
    whole = hashlib.sha256()
    for digest in prompt_digests(prompts):
        whole.update(digest)
    return whole.hexdigest()[:16]


def reply_texts(replies: Sequence[Reply]) -> list[str]:
    """Return each reply's text or, if only the labels were scored, its likeliest token."""
    both = zip(reply_field(replies, "top_token"), reply_field(replies, "text"), strict=True)
    return [top_token or text for top_token, text in both]


def distinct_values(replies: Sequence[Reply], attribute: str) -> str:
    """Return the distinct values of one field of the replies, as one string."""
    return "; ".join(sorted(set(reply_field(replies, attribute)) - {""}))
