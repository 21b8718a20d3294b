"""Predictions from a language model. This module asks about one row at a time."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.core.storage import short_digest
from tabgate.engines.cached import CachedEngine, Progress
from tabgate.engines.calls import Generation, Reply
from tabgate.models.language.options import Regime
from tabgate.models.language.protocols import Questions, reply_provenance, reply_usage
from tabgate.models.language.reply_warnings import reply_warnings
from tabgate.models.predictions import Predictions, Problem, log_odds
from tabgate.models.whole_table import predict_whole_table, table_questions, with_rule
from tabgate.prompts.answers import read_answer, read_number
from tabgate.prompts.layout import class_labels, row_prompts, wording

KEPT_OF_A_REPLY = 200


def questions_for(problem: Problem, regime: Regime) -> list[Questions]:
    """All that a problem asks, if the first attempts can be read."""
    rows = [row_questions(problem, regime)] if problem.asking.protocol == "row" else []
    return [*rows, table_questions(problem, regime)] if not rows or problem.asking.for_rule else rows


def row_questions(problem: Problem, regime: Regime) -> Questions:
    assert problem.serializer is not None
    regime, labels, schema = _for_task(regime, problem), class_labels(problem.description), regime.json_schema
    if schema is True:
        schema = {"class": " or ".join(labels)} if labels else {"value": "a number"}
    hint = json.dumps(schema) if isinstance(schema, dict) else schema or ""
    prompts = row_prompts(
        problem.description, problem.examples, problem.test, problem.serializer, problem.task_text, hint
    )
    generation = Generation(regime.reply_tokens, regime.temperature, bool(regime.thinking), problem.seed)
    return Questions(prompts, labels if regime.logprobs else (), generation if regime.regime == "gen" else None)


def _for_task(regime: Regime, problem: Problem) -> Regime:
    """A number has no labels to score, so it is generated in any regime."""
    if problem.description.classes:
        return regime
    temperature = regime.temperature if regime.regime == "gen" else 0.0
    return regime.model_copy(update={"regime": "gen", "logprobs": False, "temperature": temperature})


def predict_with_language_model(
    engine: CachedEngine, problem: Problem, regime: Regime, progress: Progress
) -> Predictions:
    if problem.asking.protocol == "table":
        return predict_whole_table(engine, problem, regime, progress)
    predictions = _predict_rows(engine, problem, regime, progress)
    return with_rule(predictions, engine, problem, regime, progress) if problem.asking.for_rule else predictions


def _predict_rows(engine: CachedEngine, problem: Problem, regime: Regime, progress: Progress) -> Predictions:
    regime, labels = _for_task(regime, problem), class_labels(problem.description)
    asked = row_questions(problem, regime)
    replies = engine.answer(asked.prompts, asked.labels, asked.generation, progress)
    if not labels:
        answers: list[Any] = [_number(reply, regime) for reply in replies]
    elif asked.generation:
        answers, replies = map(list, zip(*(_at_answer(reply, labels, regime) for reply in replies), strict=True))
    else:
        answers = [np.argmax(reply.logprobs) if reply.logprobs else np.nan for reply in replies]
    values = np.array(answers, dtype=np.float64)
    logprobs = np.array([reply.logprobs or [np.nan] * len(labels) for reply in replies])

    # A prompt that several rows share was asked once, and is counted once.
    distinct = list(dict(zip(asked.prompts, replies, strict=True)).values())
    extras: dict[str, NDArray[Any]] = {}
    if regime.logprobs:
        measured = np.exp(logprobs)
        for row, reply in enumerate(replies):
            if reply.censored:
                measured[row, list(reply.censored)] = 0
        extras["label_mass"] = measured.sum(axis=1)
    if asked.generation:
        extras["reply"] = np.array([reply.text[-KEPT_OF_A_REPLY:] for reply in replies])
        extras["truncated"] = np.array([reply.truncated for reply in replies])
    if engine.remote:
        extras["censored"] = np.array([bool(reply.censored) for reply in replies])
        extras["provider"] = np.array([reply.provider for reply in replies])
    scores = "answers" if not regime.logprobs else "answer token" if asked.generation else "first token"
    predictions = Predictions(
        values=values,
        scores=log_odds(logprobs) if labels else None,
        extras=extras,
        seconds=sum(reply.seconds for reply in distinct),
        usage=reply_usage(distinct),
        variant=short_digest(wording(problem.description, str(problem.serializer), problem.task_text)),
        provenance=engine.engine.identity | reply_provenance(asked, distinct) | {"scores": scores},
        texts={"prompt": str(asked.prompts[0])},
    )
    return replace(predictions, warnings=reply_warnings(predictions, replies, len(distinct), regime))


def _number(reply: Reply, regime: Regime) -> float:
    unfinished = reply.truncated and regime.thinking and "</think>" not in reply.text
    number = None if unfinished else read_number(reply.text, reply.truncated)
    return np.nan if number is None else number


def _at_answer(reply: Reply, labels: Sequence[str], regime: Regime) -> tuple[float, Reply]:
    """The label that a text gives, and the reply with the log-probabilities at that label's token."""
    answer = read_answer(reply.text, labels)
    # A server may open the thinking block itself, so a thought that is cut off need not show a tag.
    if answer and reply.truncated and "</think>" not in reply.text:
        in_first_sentence = not re.search(r"[.\n]", reply.text[: answer.offset].lstrip()) or "{" in reply.text
        answer = answer if in_first_sentence and not regime.thinking else None
    if answer is None:
        return np.nan, reply
    if not regime.logprobs:
        return answer.label, replace(reply, logprobs=[float(label == answer.label) for label in range(len(labels))])
    for spot in reply.spots:
        if spot.start <= answer.offset < spot.end:
            scored = replace(reply, logprobs=spot.logprobs, censored=spot.censored, top_token=labels[answer.label])
            return answer.label, scored
    return np.nan, reply
