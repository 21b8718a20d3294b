"""The protocol `table`: a language model is asked about many rows in one prompt, until its reply can be read."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tabgate.core.storage import short_digest
from tabgate.engines.calls import Generation, Reply
from tabgate.errors import CannotRun
from tabgate.models.language.options import Regime
from tabgate.models.language.protocols import Conversation, Protocol, Questions
from tabgate.models.language.reply_warnings import QUOTED
from tabgate.models.predictions import Predictions, Problem, log_odds
from tabgate.prompts.layout import label_meanings
from tabgate.studies.diagnostics.grid_split import GRID
from tabgate.studies.diagnostics.table_prompts import REQUESTS, Form, Reading, read_reply, table_prompt

TABLE = "table"
ATTEMPTS = {"full": 10, "quick": 2}
LONGEST_REPLY, QUICK_PROSE = 16_000, 128
TOKENS_FOR_A_ROW: dict[Form, int] = {"array": 3, "lines": 6, "explained": 3, "rule": 0}
TOKENS_AROUND = 16


@dataclass(frozen=True)
class Exchange:
    """For each prompt, its first reply that could be read. `replies` are those of every attempt."""

    readings: list[Reading | None]
    replies: list[Reply]

    @property
    def usage(self) -> dict[str, float]:
        unreadable = len(self.replies) - sum(reading is not None for reading in self.readings)
        return {"requests": len(self.replies), "unreadable": unreadable}


def form_of(problem: Problem) -> Form:
    if problem.axes["protocol"] != TABLE:
        return "rule"
    if problem.axes["probe"] == "rule":
        return "explained"
    return "lines" if problem.axes["split"] == GRID else "array"


def batches(problem: Problem) -> list[NDArray[np.int64]]:
    """The test rows of each prompt, order by order. They are shuffled, since many tables are sorted by class."""
    count = len(problem.test)
    randoms = (np.random.RandomState([problem.seed, order]) for order in range(problem.axes["orders"]))
    prompts = min(problem.axes["prompts"], count)
    return [batch for random in randoms for batch in np.array_split(random.permutation(count), prompts)]


def questions(problem: Problem, regime: Regime) -> list[Questions]:
    """Those of the first attempt. They are always sampled, or a second attempt would only repeat the first."""
    if not problem.description.classes:
        raise CannotRun("protocol=table and probe=rule need a target with classes")
    form, rows = form_of(problem), batches(problem)
    prompts = [
        table_prompt(problem.description, problem.examples, problem.test.iloc[batch], problem.task_text, form)
        for batch in rows
    ]
    least = TOKENS_AROUND + TOKENS_FOR_A_ROW[form] * len(rows[0])
    brief = problem.axes["effort"] == "quick" and not regime.thinking
    generation = Generation(
        max_tokens=regime.max_tokens or (least + QUICK_PROSE if brief else LONGEST_REPLY),
        temperature=regime.temperature or 1.0,
        thinking=bool(regime.thinking),
        seed=problem.seed * ATTEMPTS["full"],
        least_tokens=least,
    )
    return [Questions(prompts, generation=generation)]


def predict(problem: Problem, conversation: Conversation) -> Predictions:
    """The majority over the orders. An order counts only if all its prompts were answered."""
    exchange = _ask(problem, conversation)
    rows = batches(problem)
    classes = len(problem.description.classes)
    answers = np.full((problem.axes["orders"], len(problem.test)), -1)
    for place, (batch, reading) in enumerate(zip(rows, exchange.readings, strict=True)):
        if reading:
            answers[place * len(answers) // len(rows), batch] = reading.labels
    whole = answers[(answers >= 0).all(axis=1)]
    shares = np.eye(classes)[whole].mean(axis=0) if len(whole) else np.full((len(problem.test), classes), np.nan)
    task = "" if problem.task_text == "plain" else label_meanings(problem.description, problem.task_text)
    return Predictions(
        values=np.where(np.isnan(shares[:, 0]), np.nan, shares.argmax(axis=1)),
        scores=log_odds(shares),  # Only a ranking. The logarithm of a unanimous vote would not be finite.
        usage=exchange.usage,
        variant=short_digest([REQUESTS[form_of(problem)], task]),
        provenance={"scores": "answers"},
        warnings=_warnings(problem, exchange, len(whole)),
        texts=_said(exchange),
    )


def followed_by_the_rule(protocol: Protocol) -> Protocol:
    """A model that labels its rows in another way is asked for its rule apart."""

    def all_questions(problem: Problem, regime: Regime) -> list[Questions]:
        return [*protocol.questions(problem, regime), *questions(problem, regime)]

    def predict_and_ask(problem: Problem, conversation: Conversation) -> Predictions:
        predictions = conversation.follow(protocol, problem)
        exchange = _ask(problem, conversation)
        # The conversation counts the tokens of both.
        return replace(predictions, usage=exchange.usage, texts={**predictions.texts, **_said(exchange)})

    return replace(protocol, questions=all_questions, predict=predict_and_ask)


def _ask(problem: Problem, conversation: Conversation) -> Exchange:
    (first,) = questions(problem, conversation.regime)
    assert first.generation
    form, rows = form_of(problem), batches(problem)
    classes = len(problem.description.classes)
    exchange = Exchange([None] * len(rows), [])
    for attempt in range(ATTEMPTS[problem.axes["effort"]]):
        pending = [place for place, reading in enumerate(exchange.readings) if reading is None]
        if not pending:
            break
        # The seed is part of the cache key, so each attempt is a request of its own.
        generation = replace(first.generation, seed=first.generation.seed + attempt)
        replies = conversation.ask(Questions([first.prompts[place] for place in pending], generation=generation))
        exchange.replies.extend(replies)
        for place, reply in zip(pending, replies, strict=True):
            if not (reply.truncated and generation.thinking and "</think>" not in reply.text):
                exchange.readings[place] = read_reply(reply.text, form, len(rows[place]), classes)
    return exchange


def _said(exchange: Exchange) -> dict[str, str]:
    reading = exchange.readings[0] or Reading()
    return {"reply": exchange.replies[-1].text, "explanation": reading.explanation, "rule": reading.rule}


def _warnings(problem: Problem, exchange: Exchange, answered: int) -> dict[str, str]:
    """`answered` counts the orders that have a vote."""
    replies, effort, orders = exchange.replies, problem.axes["effort"], problem.axes["orders"]
    warnings = {}
    if not answered:
        warnings["unanswered"] = (
            f"the split failed: none of {ATTEMPTS[effort]} attempts gave a label for each row; "
            f"the last ends in {replies[-1].text[-QUOTED:]!r}"
        )
    elif answered < orders:
        warnings["orders"] = f"only {answered} of {orders} orders were answered, and have a vote"
    cut = sum(reply.truncated for reply in replies)
    if answered < orders and cut:
        remedy = "raise regime=gen,max_tokens=N in its spec"
        if effort == "quick":
            remedy += ", or use the full profile"
        warnings["truncated"] = f"{cut} of {len(replies)} replies were truncated; {remedy}"
    return warnings
