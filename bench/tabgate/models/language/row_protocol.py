"""The default protocol, `row`: one prompt for each test row, and the reading of its replies."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.hashing import short_digest
from tabgate.data.splits.rows import Rows
from tabgate.engines.batching import collect_prompts, collect_replies, prompt_digests, reply_field
from tabgate.engines.interface import Generation, Prompt, Reply
from tabgate.engines.reasoning_tags import has_finished_thinking
from tabgate.errors import CannotRun
from tabgate.models.language.protocols import (
    PROTOCOLS,
    Conversation,
    Protocol,
    Questions,
)
from tabgate.models.language.reply_warnings import (
    reply_warnings,
)
from tabgate.models.language_options import Regime
from tabgate.models.predictions import CENSORED, DEFAULT_PROMPT, SAMPLED, STATED, Predictions, Problem, log_odds
from tabgate.prompts import stated_probabilities
from tabgate.prompts.answer_parsing import parse_label, parse_number
from tabgate.prompts.default_prompt import (
    UP_TO_THE_LABEL,
    Ending,
    class_labels,
    prompt_signature,
    question_ending,
    row_prompts,
)
from tabgate.prompts.templates import DEFAULT, TEMPLATES
from tabgate.stats.sample import Floats

ROW = "row"
STORED_REPLY_LENGTH = 200
TOKENS_FOR_A_PROBABILITY = 16


def row_questions(problem: Problem, regime: Regime) -> Questions:
    regime = _for_task(regime, problem)
    prompts = build_prompts(problem, regime)
    rows = range(len(prompts))
    template = TEMPLATES[problem.template]
    if regime.regime == "nogen":
        labels = problem.head_labels or template.continuations(problem.description)
        return Questions(prompts, labels, rows=rows, per_token=template.length_normalised)
    generation = Generation(regime.reply_tokens, regime.temperature, bool(regime.thinking), problem.seed)
    labels = _written_labels(problem)
    if problem.scoring == STATED:
        generation = replace(generation, reply_schema=stated_probabilities.reply_schema(labels))
    return Questions(prompts, labels if regime.logprobs else (), generation, rows)


def build_prompts(problem: Problem, regime: Regime) -> Sequence[Prompt]:
    """Return a prompt for each test row. Consecutive rows with the same examples are rendered together."""
    if not problem.own_examples:
        return _prompts(problem, problem.examples, problem.test, regime)
    return collect_prompts(_with_own_examples(problem, regime))


def _with_own_examples(problem: Problem, regime: Regime) -> Iterator[Prompt]:
    start = 0
    for examples, alike in itertools.groupby(problem.own_examples):
        end = start + len(list(alike))
        yield from _prompts(problem, examples, problem.test.iloc[start:end], regime)
        start = end


def _prompts(problem: Problem, examples: Rows, rows: pd.DataFrame, regime: Regime) -> Sequence[Prompt]:
    assert problem.serializer is not None
    description, template = problem.description, TEMPLATES[problem.template]
    if problem.scoring == STATED:
        return _asking_for_probabilities(problem, examples, rows, regime)
    if not template.user:
        schema = _schema(regime, class_labels(description))
        ending = _ending(problem, regime)
        return row_prompts(description, examples, rows, problem.serializer, problem.task_text, schema, ending)
    if template.answer_start and (regime.thinking or not problem.takes_answer_start):
        reason = "it would cut off the thinking" if regime.thinking else "this model's reply cannot be started for it"
        raise CannotRun(f"the template {template.name} has an answer_start, and {reason}")
    if regime.json_schema:
        raise CannotRun(f"json_schema is part of the default prompt; ask for JSON in the template {template.name}")
    if len(examples) and not template.shows_examples:
        raise CannotRun(f"the template {template.name} shows no examples, so it takes 0 shots")
    return template.prompts(description, examples, rows, problem.serializer, problem.task_text)


def _ending(problem: Problem, regime: Regime) -> Ending:
    scores_first_token = regime.regime == "nogen" and problem.description.classes and not problem.head_labels
    if problem.template == DEFAULT and scores_first_token:
        return question_ending(problem.description, problem.takes_answer_start)
    return UP_TO_THE_LABEL


def _asking_for_probabilities(problem: Problem, examples: Rows, rows: pd.DataFrame, regime: Regime) -> Sequence[Prompt]:
    template = TEMPLATES[problem.template]
    if not template.chat:
        raise CannotRun(f"verbal asks a question, and the template {template.name} is a plain text to be continued")
    labels = _written_labels(problem)
    if template.user:
        prompts = _prompts(replace(problem, scoring=""), examples, rows, regime)
    else:
        prompts = row_prompts(
            problem.description, examples, rows, str(problem.serializer), problem.task_text, ending=Ending(is_open=True)
        )
    return collect_prompts(
        stated_probabilities.with_question(
            prompt, labels, prompt.system if template.user else stated_probabilities.SYSTEM
        )
        for prompt in prompts
    )


def _schema(regime: Regime, labels: Sequence[str]) -> str:
    schema = regime.json_schema
    if schema is True:
        schema = {"class": " or ".join(labels)} if labels else {"value": "a number"}
    return json.dumps(schema) if isinstance(schema, dict) else schema or ""


def _written_labels(problem: Problem) -> tuple[str, ...]:
    """Return the labels as they are searched for in generated text."""
    labels = tuple(word.strip() for word in TEMPLATES[problem.template].words(problem.description))
    if len(set(labels)) < len(labels):
        raise CannotRun("labels that differ only by a space cannot be told apart in a generated text; use regime=nogen")
    return labels


@dataclass(frozen=True, eq=False)
class ParsedReplies:
    """The replies to some rows, each with the log-probabilities that belong to the answer in `predictions`.

    A row that a method has answered by itself has no prompt.
    """

    predictions: Predictions
    prompts: Sequence[Prompt | None]
    replies: Sequence[Reply]


def read_replies(
    problem: Problem, regime: Regime, prompts: Sequence[Prompt], replies: Sequence[Reply]
) -> ParsedReplies:
    regime = _for_task(regime, problem)
    template = TEMPLATES[problem.template]
    labels = _written_labels(problem) if regime.regime == "gen" else template.words(problem.description)
    values = np.empty(len(replies))

    def read_each() -> Iterator[Reply]:
        for row, reply in enumerate(replies):
            if problem.scoring == STATED:
                values[row], at_answer = _read_stated(reply, labels, regime)
            else:
                values[row], at_answer = _read(reply if template.chat else _first_line(reply), labels, regime)
            yield at_answer

    read = collect_replies(read_each())
    both = zip(reply_field(read, "per_token"), reply_field(read, "logprobs"), strict=True)
    ranked = (per_token or logprobs for per_token, logprobs in both)
    scores = log_odds(_as_table(ranked, len(labels))) if labels else None
    return ParsedReplies(Predictions(values, scores), prompts, read)


def with_reply_details(
    predictions: Predictions, answers: ParsedReplies, problem: Problem, conversation: Conversation
) -> Predictions:
    """Add to the predictions the label mass, provenance and warnings that come from their `answers`."""
    regime = _for_task(conversation.regime, problem)
    extras = _extras(answers.replies, len(problem.description.classes), regime, conversation.engine.remote)
    template = TEMPLATES[problem.template]
    worded = prompt_signature(problem.description, str(problem.serializer), problem.task_text)
    provenance = {"scores": _kind_of_scores(regime, problem)}
    if template.user:
        worded.append(template.listing)
        provenance["template"] = template.listing
    if problem.template == DEFAULT:
        provenance[DEFAULT_PROMPT] = "2"
    if problem.scoring:
        worded.append(problem.scoring)
    ending = _ending(problem, regime)
    if ending.question:
        worded += [ending.question, ending.answer_start]
    digests = np.fromiter(prompt_digests(answers.prompts), dtype="S16")
    asked = digests != b""
    of_those = {name: array[asked] for name, array in (answers.predictions.arrays() | extras).items()}
    replies = answers.replies if asked.all() else collect_replies(itertools.compress(answers.replies, asked))
    warnings = reply_warnings(
        Predictions.from_arrays(of_those), replies, len(np.unique(digests[asked])), regime, template.name
    )
    if problem.scoring:
        warnings.pop("answers", None)
    return replace(predictions, extras=extras, variant=short_digest(worded), provenance=provenance, warnings=warnings)


def predict_by_row(problem: Problem, conversation: Conversation) -> Predictions:
    questions = row_questions(problem, conversation.regime)
    answers = read_replies(problem, conversation.regime, questions.prompts, conversation.replies_to(questions))
    return with_reply_details(answers.predictions, answers, problem, conversation)


ROW_PROTOCOL = Protocol(lambda problem, regime: [row_questions(problem, regime)], predict_by_row)
PROTOCOLS.add(ROW, ROW_PROTOCOL)


def _for_task(regime: Regime, problem: Problem) -> Regime:
    """Adapt the regime to a regression, or to a `scoring`. Both are generated, with no log-probabilities."""
    classes = len(problem.description.classes)
    if classes and not problem.scoring:
        return regime
    if problem.head_labels:
        raise CannotRun("a classification head writes no text, so it cannot state or sample its answers")
    temperature = regime.temperature if regime.regime == "gen" else 0.0
    if problem.scoring == SAMPLED:
        temperature = temperature or 1.0
    if problem.scoring == STATED:
        room = regime.max_tokens or regime.reply_tokens + TOKENS_FOR_A_PROBABILITY * classes
        regime = regime.model_copy(update={"max_tokens": room, "json_schema": False})
    return regime.model_copy(update={"regime": "gen", "logprobs": False, "temperature": temperature})


def _as_table(logprobs: Iterable[Sequence[float]], classes: int) -> Floats:
    return np.fromiter((row or [np.nan] * classes for row in logprobs), dtype=(np.float64, (classes,)))


def _first_line(reply: Reply) -> Reply:
    """Keep only the first line. A model that continues plain text goes on to invent more rows and answers."""
    ended = re.match(r"\s*+[^\n]++(?=\n)", reply.text)
    return replace(reply, text=ended[0], truncated=False) if ended else reply


def _kind_of_scores(regime: Regime, problem: Problem) -> str:
    if not regime.logprobs:
        return problem.scoring or "answers"
    if regime.regime == "gen":
        return "answer token"
    if problem.head_labels:
        return "head"
    return "mean per token" if TEMPLATES[problem.template].length_normalised else "first token"


def censored_labels(replies: Sequence[Reply], classes: int) -> NDArray[np.bool_]:
    """For each reply and class, whether its probability is only a bound."""
    marks = np.zeros((len(replies), classes), dtype=bool)
    for row, censored in enumerate(reply_field(replies, "censored")):
        if censored:
            marks[row, list(censored)] = True
    return marks


def _extras(replies: Sequence[Reply], classes: int, regime: Regime, remote: bool) -> dict[str, NDArray[Any]]:
    extras: dict[str, NDArray[Any]] = {}
    if regime.logprobs:
        measured = np.exp(_as_table(reply_field(replies, "logprobs"), classes))
        censored = censored_labels(replies, classes)
        measured[censored] = 0
        extras["label_mass"] = measured.sum(axis=1)
        if remote:
            extras[CENSORED] = censored
    if regime.regime == "gen":
        extras["reply"] = np.array([text[-STORED_REPLY_LENGTH:] for text in reply_field(replies, "text")])
        extras["truncated"] = np.array(list(reply_field(replies, "truncated")))
    if remote:
        extras["censored"] = np.array(list(map(bool, reply_field(replies, "censored"))))
        extras["provider"] = np.array(list(reply_field(replies, "provider")))
    return extras


def _read(reply: Reply, labels: Sequence[str], regime: Regime) -> tuple[float, Reply]:
    """The answer or NaN, and the reply with the log-probabilities that belong to that answer."""
    if not labels:
        return _number(reply, regime), reply
    if regime.regime == "gen":
        return _parse_generated_label(reply, labels, regime)
    if not reply.logprobs:
        return np.nan, reply
    scores = reply.per_token or reply.logprobs
    return scores.index(max(scores)), reply


def _was_cut_while_thinking(reply: Reply, regime: Regime) -> bool:
    return bool(reply.truncated and regime.thinking) and not has_finished_thinking(reply.text)


def _read_stated(reply: Reply, labels: Sequence[str], regime: Regime) -> tuple[float, Reply]:
    if _was_cut_while_thinking(reply, regime):
        return np.nan, reply
    logprobs = stated_probabilities.parse_probabilities(reply.text, labels)
    if logprobs is None:
        return np.nan, reply
    return logprobs.index(max(logprobs)), replace(reply, logprobs=logprobs)


def _number(reply: Reply, regime: Regime) -> float:
    number = None if _was_cut_while_thinking(reply, regime) else parse_number(reply.text, reply.truncated)
    return np.nan if number is None else number


def _parse_generated_label(reply: Reply, labels: Sequence[str], regime: Regime) -> tuple[float, Reply]:
    """The label that a text gives, and the reply with the log-probabilities at that label's token."""
    answer = parse_label(reply.text, labels)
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
