"""The protocol `row`: one prompt for each test row, and what makes its scores less than they seem."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.core.storage import short_digest
from tabgate.engines.calls import Generation, Reply, bare
from tabgate.models.language.options import Regime
from tabgate.models.language.protocols import PROTOCOLS, Conversation, Protocol, Questions, said_by
from tabgate.models.predictions import Predictions, Problem, log_odds
from tabgate.prompts.answers import read_answer, read_number
from tabgate.prompts.layout import class_labels, row_prompts, wording
from tabgate.stats.sample import Floats

ROW = "row"
KEPT_OF_A_REPLY = 200
LOW_LABEL_MASS = 0.5
FEWEST_FOR_TIES = 10
QUOTED = 60
ANSWERS_ONLY = "it is judged by its answers alone, so ROC-AUC is that of a single threshold"


def row_questions(problem: Problem, regime: Regime) -> Questions:
    assert problem.serializer is not None
    regime = _for_task(regime, problem)
    labels = class_labels(problem.description)
    schema = regime.json_schema
    if schema is True:
        schema = {"class": " or ".join(labels)} if labels else {"value": "a number"}
    prompts = row_prompts(
        problem.description,
        problem.examples,
        problem.test,
        problem.serializer,
        task_text=problem.task_text,
        json_schema=json.dumps(schema) if isinstance(schema, dict) else schema or "",
    )
    generation = None
    if regime.regime == "gen":
        generation = Generation(regime.reply_tokens, regime.temperature, bool(regime.thinking), problem.seed)
    return Questions(prompts, labels if regime.logprobs else (), generation)


def predict_by_row(problem: Problem, conversation: Conversation) -> Predictions:
    regime = _for_task(conversation.regime, problem)
    labels = class_labels(problem.description)
    questions = row_questions(problem, regime)
    answered = [_read(reply, labels, regime) for reply in conversation.ask(questions)]
    replies = [reply for _, reply in answered]
    logprobs = np.array([reply.logprobs or [np.nan] * len(labels) for reply in replies])
    predictions = Predictions(
        values=np.array([value for value, _ in answered], dtype=np.float64),
        scores=log_odds(logprobs) if labels else None,
        extras=_extras(replies, logprobs, regime, conversation.engine.remote),
        variant=short_digest(wording(problem.description, str(problem.serializer), problem.task_text)),
        provenance={"scores": _kind_of_scores(regime)},
    )
    distinct = len({prompt.digest for prompt in questions.prompts})
    return replace(predictions, warnings=reply_warnings(predictions, replies, distinct, regime))


BY_ROW = Protocol(lambda problem, regime: [row_questions(problem, regime)], predict_by_row)
PROTOCOLS.add(ROW, BY_ROW)


def _for_task(regime: Regime, problem: Problem) -> Regime:
    """A number has no labels to score, so it is generated in any regime."""
    if problem.description.classes:
        return regime
    temperature = regime.temperature if regime.regime == "gen" else 0.0
    return regime.model_copy(update={"regime": "gen", "logprobs": False, "temperature": temperature})


def _kind_of_scores(regime: Regime) -> str:
    if not regime.logprobs:
        return "answers"
    return "answer token" if regime.regime == "gen" else "first token"


def _extras(replies: Sequence[Reply], logprobs: Floats, regime: Regime, remote: bool) -> dict[str, NDArray[Any]]:
    extras: dict[str, NDArray[Any]] = {}
    if regime.logprobs:
        measured = np.exp(logprobs)
        for row, reply in enumerate(replies):
            if reply.censored:
                measured[row, list(reply.censored)] = 0
        extras["label_mass"] = measured.sum(axis=1)
    if regime.regime == "gen":
        extras["reply"] = np.array([reply.text[-KEPT_OF_A_REPLY:] for reply in replies])
        extras["truncated"] = np.array([reply.truncated for reply in replies])
    if remote:
        extras["censored"] = np.array([bool(reply.censored) for reply in replies])
        extras["provider"] = np.array([reply.provider for reply in replies])
    return extras


def _read(reply: Reply, labels: Sequence[str], regime: Regime) -> tuple[float, Reply]:
    """The answer or NaN, and the reply with the log-probabilities that belong to that answer."""
    if not labels:
        return _number(reply, regime), reply
    if regime.regime == "gen":
        return _at_answer(reply, labels, regime)
    if not reply.logprobs:
        return np.nan, reply
    return reply.logprobs.index(max(reply.logprobs)), reply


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


def reply_warnings(predictions: Predictions, replies: Sequence[Reply], prompts: int, regime: Regime) -> dict[str, str]:
    """By kind. `prompts` counts the distinct ones."""
    rows = len(replies)
    unread = [reply for reply, valid in zip(replies, predictions.valid, strict=True) if not valid]
    warnings = _of_scores(predictions, replies, prompts) if regime.logprobs else {}
    if not regime.logprobs and predictions.scores is not None:
        warnings["answers"] = ANSWERS_ONLY
    if unread:
        sample = unread[0].text or unread[0].top_token
        wanted = "number" if predictions.scores is None else "label"
        warnings["invalid"] = f"{len(unread)} of {rows} replies give no {wanted}, such as {sample[-QUOTED:]!r}"
    cut = sum(reply.truncated for reply in unread)
    if cut:
        remedy = f"at max_tokens={regime.reply_tokens}; raise that"
        if regime.regime == "nogen":
            remedy = "before their first word; set thinking=False, or regime=gen with a larger max_tokens"
        warnings["truncated"] = f"{cut} of {rows} replies were truncated {remedy}"
    censored = sum(bool(reply.censored) for reply in replies)
    if censored:
        warnings["censored"] = (
            f"in {censored} of {rows} rows a label is not among the top tokens, so the score is a bound"
        )
    if len({reply.provider for reply in replies} - {""}) > 1:
        warnings["providers"] = (
            f"several providers served one case ({said_by(replies, 'provider')}); pin one with provider=NAME"
        )
    adapted = said_by(replies, "adapted")
    if adapted:
        warnings["adapted"] = f"the service refused a parameter: {adapted}"
    return warnings


def _of_scores(predictions: Predictions, replies: Sequence[Reply], prompts: int) -> dict[str, str]:
    warnings = {}
    valid = predictions.valid
    mass = predictions.extras["label_mass"][valid].mean() if valid.any() else 1.0
    if mass < LOW_LABEL_MASS:
        top_token, _ = Counter(reply.top_token for reply in replies if reply.logprobs).most_common(1)[0]
        instead = "" if bare(top_token).isdecimal() else f"; the likeliest token is {top_token!r}"
        warnings["label mass"] = f"the labels get only {mass:.1%} of the probability{instead}"
    # Rows that repeat one another tie by right, so the count is set against distinct prompts.
    assert predictions.scores is not None
    scores = len(np.unique(predictions.scores[valid], axis=0))
    questions = round(prompts * valid.mean())
    if questions >= FEWEST_FOR_TIES and scores * 2 < questions:
        warnings["ties"] = f"{questions} different prompts get only {scores} different scores, so ROC-AUC is coarse"
    return warnings
