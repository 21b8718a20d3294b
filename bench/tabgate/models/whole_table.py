"""Predictions from a language model that is asked about many rows in one prompt, until it can be read."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tabgate.core.storage import short_digest
from tabgate.engines.cached import CachedEngine, Progress
from tabgate.engines.calls import Generation, Reply
from tabgate.errors import CannotRun
from tabgate.models.language.options import Regime
from tabgate.models.language.protocols import Questions, reply_provenance, reply_usage
from tabgate.models.language.reply_warnings import QUOTED
from tabgate.models.predictions import Predictions, Problem, log_odds
from tabgate.prompts.layout import label_meanings
from tabgate.prompts.whole_table import REQUESTS, Form, Reading, read_reply, table_prompt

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
        return reply_usage(self.replies) | {"requests": len(self.replies), "unreadable": unreadable}


def form_of(problem: Problem) -> Form:
    if problem.asking.protocol == "row":
        return "rule"
    return "explained" if problem.asking.for_rule else "lines" if problem.asking.by_index else "array"


def batches(problem: Problem) -> list[NDArray[np.int64]]:
    """The test rows of each prompt, order by order. They are shuffled, since many tables are sorted by class."""
    count, asking = len(problem.test), problem.asking
    orders = (np.random.RandomState([problem.seed, order]).permutation(count) for order in range(asking.orders))
    return [batch for order in orders for batch in np.array_split(order, min(asking.prompts, count))]


def table_questions(problem: Problem, regime: Regime) -> Questions:
    """Those of the first attempt. They are always sampled, or a second attempt would only repeat the first."""
    if not problem.description.classes:
        raise CannotRun("protocol=table and probe=rule need a target with classes")
    form, parts = form_of(problem), batches(problem)
    prompts = [
        table_prompt(problem.description, problem.examples, problem.test.iloc[part], problem.task_text, form)
        for part in parts
    ]
    least = TOKENS_AROUND + TOKENS_FOR_A_ROW[form] * len(parts[0])
    brief = problem.asking.effort == "quick" and not regime.thinking
    most = regime.max_tokens or (least + QUICK_PROSE if brief else LONGEST_REPLY)
    seed = problem.seed * ATTEMPTS["full"]
    return Questions(prompts, (), Generation(most, regime.temperature or 1.0, bool(regime.thinking), seed, least))


def predict_whole_table(engine: CachedEngine, problem: Problem, regime: Regime, progress: Progress) -> Predictions:
    """The majority over the orders. An order counts only if all its prompts were answered."""
    asked, parts, classes = table_questions(problem, regime), batches(problem), len(problem.description.classes)
    exchange = _ask(engine, problem, asked, progress)
    answers = np.full((problem.asking.orders, len(problem.test)), -1)
    for number, (part, reading) in enumerate(zip(parts, exchange.readings, strict=True)):
        if reading:
            answers[number * len(answers) // len(parts), part] = reading.labels
    whole = answers[(answers >= 0).all(axis=1)]
    shares = np.eye(classes)[whole].mean(axis=0) if len(whole) else np.full((len(problem.test), classes), np.nan)
    task = "" if problem.task_text == "plain" else label_meanings(problem.description, problem.task_text)
    return Predictions(
        values=np.where(np.isnan(shares[:, 0]), np.nan, shares.argmax(axis=1)),
        scores=log_odds(shares),  # Only a ranking. The logarithm of a unanimous vote would not be finite.
        seconds=sum(reply.seconds for reply in exchange.replies),
        usage=exchange.usage,
        variant=short_digest([REQUESTS[form_of(problem)], task]),
        provenance=engine.engine.identity | reply_provenance(asked, exchange.replies) | {"scores": "answers"},
        warnings=_warnings(problem, asked, exchange, len(whole)),
        texts={"prompt": str(asked.prompts[0]), **_said(exchange)},
    )


def with_rule(
    predictions: Predictions, engine: CachedEngine, problem: Problem, regime: Regime, progress: Progress
) -> Predictions:
    """A model that labelled one row at a time is asked for its rule apart."""
    exchange = _ask(engine, problem, table_questions(problem, regime), progress)
    usage = {name: value + predictions.usage.get(name, 0) for name, value in exchange.usage.items()}
    return replace(predictions, usage=usage, texts={**predictions.texts, **_said(exchange)})


def _ask(engine: CachedEngine, problem: Problem, asked: Questions, progress: Progress) -> Exchange:
    assert asked.generation
    form, classes, parts = form_of(problem), len(problem.description.classes), batches(problem)
    exchange = Exchange([None] * len(parts), [])
    for attempt in range(ATTEMPTS[problem.asking.effort]):
        if not (pending := [number for number, reading in enumerate(exchange.readings) if reading is None]):
            break
        # The seed is part of the cache key, so each attempt is a request of its own.
        generation = replace(asked.generation, seed=asked.generation.seed + attempt)
        replies = engine.answer([asked.prompts[number] for number in pending], (), generation, progress)
        exchange.replies.extend(replies)
        for number, reply in zip(pending, replies, strict=True):
            if not (reply.truncated and generation.thinking and "</think>" not in reply.text):
                exchange.readings[number] = read_reply(reply.text, form, len(parts[number]), classes)
    return exchange


def _said(exchange: Exchange) -> dict[str, str]:
    reading = exchange.readings[0] or Reading()
    return {"reply": exchange.replies[-1].text, "explanation": reading.explanation, "rule": reading.rule}


def _warnings(problem: Problem, asked: Questions, exchange: Exchange, orders: int) -> dict[str, str]:
    assert asked.generation
    warnings, replies, effort = {}, exchange.replies, problem.asking.effort
    if not orders:
        warnings["unanswered"] = (
            f"the split failed: none of {ATTEMPTS[effort]} attempts gave a label for each row; "
            f"the last ends in {replies[-1].text[-QUOTED:]!r}"
        )
    elif orders < problem.asking.orders:
        warnings["orders"] = f"only {orders} of {problem.asking.orders} orders were answered, and have a vote"
    if orders < problem.asking.orders and (cut := sum(reply.truncated for reply in replies)):
        remedy = "raise regime=gen,max_tokens=N in its spec" + ", or use the full profile" * (effort == "quick")
        warnings["truncated"] = f"{cut} of {len(replies)} replies were truncated; {remedy}"
    return warnings
