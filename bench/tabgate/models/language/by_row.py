"""The protocol `row`: one prompt for each test row, and what makes its scores less than they seem."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.storage import short_digest
from tabgate.data.splits import Rows
from tabgate.engines.calls import Generation, Prompt, Reply, bare
from tabgate.engines.pages import digests_of, field_of, held_prompts, held_replies
from tabgate.engines.thoughts import has_finished_thinking
from tabgate.errors import CannotRun
from tabgate.models.language.options import Regime
from tabgate.models.language.protocols import ONLY_BOUNDS, PROTOCOLS, Conversation, Protocol, Questions, said_by
from tabgate.models.predictions import CENSORED, Predictions, Problem, log_odds
from tabgate.prompts.answers import read_answer, read_number
from tabgate.prompts.layout import class_labels, row_prompts, wording
from tabgate.prompts.templates import TEMPLATES
from tabgate.stats.sample import Floats

ROW = "row"
KEPT_OF_A_REPLY = 200
LOW_LABEL_MASS = 0.5
FEWEST_FOR_TIES = 10
QUOTED = 60
ANSWERS_ONLY = "it is judged by its answers alone, so ROC-AUC is that of a single threshold"


def row_questions(problem: Problem, regime: Regime) -> Questions:
    regime = _for_task(regime, problem)
    prompts = prompts_of(problem, regime)
    rows = range(len(prompts))
    template = TEMPLATES[problem.template]
    if regime.regime == "nogen":
        labels = problem.head_labels or template.continuations(problem.description)
        return Questions(prompts, labels, rows=rows, per_token=template.length_normalised)
    generation = Generation(regime.reply_tokens, regime.temperature, bool(regime.thinking), problem.seed)
    labels = _written_labels(problem)
    return Questions(prompts, labels if regime.logprobs else (), generation, rows)


def prompts_of(problem: Problem, regime: Regime) -> Sequence[Prompt]:
    """Neighbouring rows that share their examples are written together."""
    if not problem.own_examples:
        return _prompts(problem, problem.examples, problem.test, regime)
    return held_prompts(_with_own_examples(problem, regime))


def _with_own_examples(problem: Problem, regime: Regime) -> Iterator[Prompt]:
    start = 0
    for examples, alike in itertools.groupby(problem.own_examples):
        end = start + len(list(alike))
        yield from _prompts(problem, examples, problem.test.iloc[start:end], regime)
        start = end


def _prompts(problem: Problem, examples: Rows, rows: pd.DataFrame, regime: Regime) -> Sequence[Prompt]:
    assert problem.serializer is not None
    description, template = problem.description, TEMPLATES[problem.template]
    if not template.user:
        schema = _schema(regime, class_labels(description))
        return row_prompts(description, examples, rows, problem.serializer, problem.task_text, json_schema=schema)
    if regime.json_schema:
        raise CannotRun(f"json_schema is part of the default prompt; ask for JSON in the template {template.name}")
    if len(examples) and not template.shows_examples:
        raise CannotRun(f"the template {template.name} shows no examples, so it takes 0 shots")
    return template.prompts(description, examples, rows, problem.serializer, problem.task_text)


def _schema(regime: Regime, labels: Sequence[str]) -> str:
    schema = regime.json_schema
    if schema is True:
        schema = {"class": " or ".join(labels)} if labels else {"value": "a number"}
    return json.dumps(schema) if isinstance(schema, dict) else schema or ""


def _written_labels(problem: Problem) -> tuple[str, ...]:
    """As they are looked for in a generated text."""
    labels = tuple(word.strip() for word in TEMPLATES[problem.template].words(problem.description))
    if len(set(labels)) < len(labels):
        raise CannotRun("labels that differ only by a space cannot be told apart in a generated text; use regime=nogen")
    return labels


@dataclass(frozen=True, eq=False)
class Answers:
    """The replies to some rows, each with the log-probabilities that belong to the answer in `predictions`.

    A row that a method has answered by itself has no prompt.
    """

    predictions: Predictions
    prompts: Sequence[Prompt | None]
    replies: Sequence[Reply]


def read_replies(problem: Problem, regime: Regime, prompts: Sequence[Prompt], replies: Sequence[Reply]) -> Answers:
    regime = _for_task(regime, problem)
    template = TEMPLATES[problem.template]
    labels = _written_labels(problem) if regime.regime == "gen" else template.words(problem.description)
    values = np.empty(len(replies))

    def read_each() -> Iterator[Reply]:
        for row, reply in enumerate(replies):
            values[row], at_answer = _read(reply if template.chat else _first_line(reply), labels, regime)
            yield at_answer

    read = held_replies(read_each())
    both = zip(field_of(read, "per_token"), field_of(read, "logprobs"), strict=True)
    ranked = (per_token or logprobs for per_token, logprobs in both)
    scores = log_odds(_as_table(ranked, len(labels))) if labels else None
    return Answers(Predictions(values, scores), prompts, read)


def described(predictions: Predictions, answers: Answers, problem: Problem, conversation: Conversation) -> Predictions:
    """With what `answers`, one for each of their rows, say of them."""
    regime = _for_task(conversation.regime, problem)
    extras = _extras(answers.replies, len(problem.description.classes), regime, conversation.engine.remote)
    template = TEMPLATES[problem.template]
    worded = wording(problem.description, str(problem.serializer), problem.task_text)
    provenance = {"scores": _kind_of_scores(regime, problem)}
    if template.user:
        worded.append(template.listing)
        provenance["template"] = template.listing
    digests = np.fromiter(digests_of(answers.prompts), dtype="S16")
    asked = digests != b""
    of_those = {name: array[asked] for name, array in (answers.predictions.arrays() | extras).items()}
    replies = answers.replies if asked.all() else held_replies(itertools.compress(answers.replies, asked))
    warnings = reply_warnings(Predictions.from_arrays(of_those), replies, len(np.unique(digests[asked])), regime)
    return replace(predictions, extras=extras, variant=short_digest(worded), provenance=provenance, warnings=warnings)


def predict_by_row(problem: Problem, conversation: Conversation) -> Predictions:
    questions = row_questions(problem, conversation.regime)
    answers = read_replies(problem, conversation.regime, questions.prompts, conversation.replies_to(questions))
    return described(answers.predictions, answers, problem, conversation)


BY_ROW = Protocol(lambda problem, regime: [row_questions(problem, regime)], predict_by_row)
PROTOCOLS.add(ROW, BY_ROW)


def _for_task(regime: Regime, problem: Problem) -> Regime:
    """A number has no labels to score, so it is generated in any regime."""
    if problem.description.classes:
        return regime
    temperature = regime.temperature if regime.regime == "gen" else 0.0
    return regime.model_copy(update={"regime": "gen", "logprobs": False, "temperature": temperature})


def _as_table(logprobs: Iterable[Sequence[float]], classes: int) -> Floats:
    return np.fromiter((row or [np.nan] * classes for row in logprobs), dtype=(np.float64, (classes,)))


def _first_line(reply: Reply) -> Reply:
    """A model that continues a plain text goes on to make up further rows, with answers of their own."""
    ended = re.match(r"\s*+[^\n]++(?=\n)", reply.text)
    return replace(reply, text=ended[0], truncated=False) if ended else reply


def _kind_of_scores(regime: Regime, problem: Problem) -> str:
    if not regime.logprobs:
        return "answers"
    if regime.regime == "gen":
        return "answer token"
    if problem.head_labels:
        return "head"
    return "mean per token" if TEMPLATES[problem.template].length_normalised else "first token"


def censored_labels(replies: Sequence[Reply], classes: int) -> NDArray[np.bool_]:
    """For each reply and class, whether its probability is only a bound."""
    marks = np.zeros((len(replies), classes), dtype=bool)
    for row, censored in enumerate(field_of(replies, "censored")):
        if censored:
            marks[row, list(censored)] = True
    return marks


def _extras(replies: Sequence[Reply], classes: int, regime: Regime, remote: bool) -> dict[str, NDArray[Any]]:
    extras: dict[str, NDArray[Any]] = {}
    if regime.logprobs:
        measured = np.exp(_as_table(field_of(replies, "logprobs"), classes))
        censored = censored_labels(replies, classes)
        measured[censored] = 0
        extras["label_mass"] = measured.sum(axis=1)
        if remote:
            extras[CENSORED] = censored
    if regime.regime == "gen":
        extras["reply"] = np.array([text[-KEPT_OF_A_REPLY:] for text in field_of(replies, "text")])
        extras["truncated"] = np.array(list(field_of(replies, "truncated")))
    if remote:
        extras["censored"] = np.array(list(map(bool, field_of(replies, "censored"))))
        extras["provider"] = np.array(list(field_of(replies, "provider")))
    return extras


def _read(reply: Reply, labels: Sequence[str], regime: Regime) -> tuple[float, Reply]:
    """The answer or NaN, and the reply with the log-probabilities that belong to that answer."""
    if not labels:
        return _number(reply, regime), reply
    if regime.regime == "gen":
        return _at_answer(reply, labels, regime)
    if not reply.logprobs:
        return np.nan, reply
    scores = reply.per_token or reply.logprobs
    return scores.index(max(scores)), reply


def _number(reply: Reply, regime: Regime) -> float:
    unfinished = reply.truncated and regime.thinking and not has_finished_thinking(reply.text)
    number = None if unfinished else read_number(reply.text, reply.truncated)
    return np.nan if number is None else number


def _at_answer(reply: Reply, labels: Sequence[str], regime: Regime) -> tuple[float, Reply]:
    """The label that a text gives, and the reply with the log-probabilities at that label's token."""
    answer = read_answer(reply.text, labels)
    # A server may open the thinking block itself, so a thought that is cut off need not show a tag.
    if answer and reply.truncated and not has_finished_thinking(reply.text):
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
    unread = held_replies(replies[row] for row in np.flatnonzero(~predictions.valid).tolist())
    warnings = _of_scores(predictions, replies, prompts) if regime.logprobs else {}
    if not regime.logprobs and predictions.scores is not None:
        warnings["answers"] = ANSWERS_ONLY
    if unread:
        sample = unread[0].text or unread[0].top_token
        wanted = "number" if predictions.scores is None else "label"
        warnings["invalid"] = f"{len(unread)} of {rows} replies give no {wanted}, such as {sample[-QUOTED:]!r}"
    cut = sum(field_of(unread, "truncated"))
    if cut:
        remedy = f"at max_tokens={regime.reply_tokens}; raise that"
        if regime.regime == "nogen":
            remedy = "before their first word; set thinking=False, or regime=gen with a larger max_tokens"
        warnings["truncated"] = f"{cut} of {rows} replies were truncated {remedy}"
    censored = sum(map(bool, field_of(replies, "censored")))
    if censored:
        warnings["censored"] = f"in {censored} of {rows} rows {ONLY_BOUNDS}"
    if len(set(field_of(replies, "provider")) - {""}) > 1:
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
        of_the_scored = itertools.compress(field_of(replies, "top_token"), field_of(replies, "logprobs"))
        top_token, _ = Counter(of_the_scored).most_common(1)[0]
        instead = "" if bare(top_token).isdecimal() else f"; the likeliest token is {top_token!r}"
        warnings["label mass"] = f"the labels get only {mass:.1%} of the probability{instead}"
    # Rows that repeat one another tie by right, so the count is set against distinct prompts.
    assert predictions.scores is not None
    scores = len(np.unique(predictions.scores[valid], axis=0))
    questions = round(prompts * valid.mean()) if valid.any() else 0
    if questions >= FEWEST_FOR_TIES and scores * 2 < questions:
        warnings["ties"] = f"{questions} different prompts get only {scores} different scores, so ROC-AUC is coarse"
    return warnings
