"""The protocol `table`: a language model is asked about many rows in one prompt, until its reply can be read.

One user turn holds the training features, their labels and the test features as CSV, and the reply ends in an array.
With `task_text="plain"`, the columns are numbered and nothing describes the table. `tabgate show iris --protocol table
--shots 6` prints one.

A reply is sampled at temperature 1, or at that of `regime=gen,temperature=T` if T is above 0. It may take 16,000
tokens, or `max_tokens`, or what a local model's context leaves. One that cannot be read, or has the wrong length, is
asked for again, up to 10 times. Each attempt has its own place in the call cache, so a rerun repeats them for free.
`--bench-plan` counts first attempts only.

After that the split has failed. It has no score, and reports give the rate of such splits beside each mean. It is
`unanswered`, which fails a gated model and never becomes a golden. A run with only failed splits exits with 1.
"""

import csv
import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate import Conversation, Generation, Predictions, Problem, Prompt, Protocol, Questions, Regime, Reply, Rows
from tabgate.errors import CannotRun
from tabgate.studies.diagnostics.grid_split import GRID
from tabgate.study_api.common import EXPRESSION_FUNCTIONS, short_digest
from tabgate.study_api.models import (
    QUOTED_LENGTH,
    class_labels,
    has_finished_thinking,
    label_meanings,
    log_odds,
    split_off_reasoning,
    table_cells,
)
from tabgate.study_api.tables import Description

Form = Literal["array", "lines", "explained", "rule"]

RULE_FIELDS = (
    '"explanation": "your rule, in words", "rule_expression": "your rule, as one NumPy expression that gives the label"'
)
RULE_LIMITS = "The expression may use {names}, numbers, arithmetic, comparisons, &, |, ^, ~, np.pi and: {functions}."
REQUESTS: dict[Form, str] = {
    "array": "Find how the label depends on the features, and label the {count} test rows. Your last line must be "
    "PREDICTIONS: followed by the {count} labels in the rows' order, between square brackets and separated by commas.",
    "lines": "Label the {count} test points. Reply with one line for each: its index, a space, and its label.",
    "explained": "Label the {count} test rows, and state the rule that you used. Reply with one JSON object: "
    '{{"predictions": [the {count} labels in the rows\' order], ' + RULE_FIELDS + "}}. " + RULE_LIMITS,
    "rule": "State the rule by which you would label further rows. Reply with one JSON object: "
    "{{" + RULE_FIELDS + "}}. " + RULE_LIMITS,
}
ARRAY = re.compile(r"(?:PREDICTIONS[\s*_`:=]{0,20}+|\A[\s`]*+(?:json\s*+)?)\[([^\[\]]*+)\]", re.IGNORECASE)
LINE = re.compile(r"^[ \t]*+([0-9]{1,6})[ \t:,|]++([0-9]{1,6})[ \t\r]*+$", re.MULTILINE)
MAX_BRACES = 200
TABLE = "table"
ATTEMPTS = {"full": 10, "quick": 2}
LONGEST_REPLY, QUICK_PROSE = 16_000, 128
TOKENS_FOR_A_ROW: dict[Form, int] = {"array": 3, "lines": 6, "explained": 3, "rule": 0}
TOKENS_AROUND = 16


@dataclass(frozen=True)
class ParsedReply:
    labels: Sequence[int] = ()
    explanation: str = ""
    rule: str = ""


def table_prompt(description: Description, examples: Rows, test: pd.DataFrame, task_text: str, form: Form) -> Prompt:
    """With `task_text=plain`, the columns have numbers for names. Those of a rule are always x0, x1, ..."""
    names = list(examples.features.columns)
    variables = [f"x{place}" for place in range(len(names))]
    shown = variables if form in ("explained", "rule") else range(len(names)) if task_text == "plain" else names
    titles = dict(zip(names, shown, strict=True))

    def features(frame: pd.DataFrame) -> list[list[Any]]:
        return [[titles[name] for name in frame.columns], *table_cells(frame, description)]

    train = features(examples.features)
    labels = ["label", *examples.target.tolist()]
    if form == "lines":
        documents = {
            "Labelled points": [[*row, label] for row, label in zip(train, labels, strict=True)],
            "Test points": [[at, *row] for at, row in zip(["index", *range(len(test))], features(test), strict=True)],
        }
    else:
        documents = {"Training features": train, "Training labels": [[label] for label in labels]}
        documents |= {} if form == "rule" else {"Test features": features(test)}
    *others, last = class_labels(description)
    functions = ", ".join(f"np.{name}" for name in EXPRESSION_FUNCTIONS if name not in ("min", "max"))
    request = REQUESTS[form].format(count=len(test), names=", ".join(variables), functions=functions)
    parts = [
        "" if task_text == "plain" else label_meanings(description, task_text),
        *(f"{title} (CSV):\n{_csv(rows)}" for title, rows in documents.items()),
        f"A label is one of {', '.join(others)} or {last}. {request}",
    ]
    return Prompt("", "\n\n".join(filter(None, parts)))


def _csv(rows: Sequence[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().removesuffix("\n")


def parse_reply(text: str, form: Form, count: int, classes: int) -> ParsedReply | None:
    """None unless it gives one of the labels for each test row. Of several answers, the last counts."""
    _, text = split_off_reasoning(text)
    stated: dict[str, Any] = {}
    if form == "array":
        arrays = ARRAY.findall(text)
        given = re.findall(r"[^\s,\"']+", arrays[-1]) if arrays else []
    elif form == "lines":
        by_index = {int(index): label for index, label in LINE.findall(text)}
        given = [by_index.get(index) for index in range(len(by_index))]
    else:
        stated = _last_object(text, "predictions" if form == "explained" else "rule_expression")
        given = stated["predictions"] if isinstance(stated.get("predictions"), list) else []
    explanation, rule = _text(stated.get("explanation")), _text(stated.get("rule_expression"))
    if form == "rule":
        return ParsedReply((), explanation, rule) if rule else None
    known = {spelling: label for label in range(classes) for spelling in (str(label), f"{label}.0")}
    if len(given) != count or not all(str(label) in known for label in given):
        return None
    return ParsedReply([known[str(label)] for label in given], explanation, rule)


def _text(value: object) -> str:
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _last_object(text: str, key: str) -> dict[str, Any]:
    for brace in reversed(list(re.finditer(r'\{\s*+"', text))[-MAX_BRACES:]):
        with suppress(ValueError, RecursionError):
            found, _ = json.JSONDecoder(strict=False).raw_decode(text, brace.start())
            if key in found:
                return dict(found)
    return {}


@dataclass(frozen=True)
class Exchange:
    """For each prompt, its first reply that could be read. `replies` are those of every attempt."""

    readings: list[ParsedReply | None]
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
    # A rule is about no test row.
    return [Questions(prompts, generation=generation, rows=[] if form == "rule" else [each.tolist() for each in rows])]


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


def with_rule_question(protocol: Protocol) -> Protocol:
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
        prompts = [first.prompts[place] for place in pending]
        about = [first.rows[place] for place in pending] if first.rows else []
        replies = conversation.ask(Questions(prompts, generation=generation, rows=about))
        exchange.replies.extend(replies)
        for place, reply in zip(pending, replies, strict=True):
            if not (reply.truncated and generation.thinking and not has_finished_thinking(reply.text)):
                exchange.readings[place] = parse_reply(reply.text, form, len(rows[place]), classes)
    return exchange


def _said(exchange: Exchange) -> dict[str, str]:
    reading = exchange.readings[0] or ParsedReply()
    return {"reply": exchange.replies[-1].text, "explanation": reading.explanation, "rule": reading.rule}


def _warnings(problem: Problem, exchange: Exchange, answered: int) -> dict[str, str]:
    """`answered` counts the orders that have a vote."""
    replies, effort, orders = exchange.replies, problem.axes["effort"], problem.axes["orders"]
    warnings = {}
    if not answered:
        warnings["unanswered"] = (
            f"the split failed: none of {ATTEMPTS[effort]} attempts gave a label for each row; "
            f"the last ends in {replies[-1].text[-QUOTED_LENGTH:]!r}"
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
