"""The protocol `row` under a chain of methods. It keeps what the methods' own predictions would lose."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.storage import short_digest
from tabgate.data.splits import Rows
from tabgate.engines.calls import Generation, Prompt, Reply
from tabgate.models.language.asking import NeedsAnswers, answer, in_order, part_of, undecided, without_repeats
from tabgate.models.language.by_row import NOT_ASKED, Answers, described, prompts_of, read_replies, row_questions
from tabgate.models.language.methods import Link, chain_version
from tabgate.models.language.options import Regime
from tabgate.models.language.protocols import Conversation, Protocol, Questions, said_in
from tabgate.models.predictions import Predictions, Problem
from tabgate.prompts.templates import TEMPLATES

# What the vote adds to each class's count, so that the log-odds of a unanimous one are finite.
HALF_A_VOTE = 0.5


def with_methods(links: Sequence[Link]) -> Protocol:
    return Protocol(partial(_questions, links), partial(_predict, links))


class Exchange(NamedTuple):
    """The latest time that a test row was put to the model for its label."""

    prompt: Prompt
    reply: Reply
    examples: Rows


@dataclass
class _Planner:
    """Takes note of the questions. `places` has the place among the case's test rows of each row at hand."""

    regime: Regime
    planning: bool = True
    places: dict[Any, int] = field(default_factory=dict)
    asked: list[Questions] = field(default_factory=list)

    def run(self, problem: Problem, links: Sequence[Link]) -> Predictions:
        batches = without_repeats(problem)
        parts = []
        for places in batches:
            self.places = dict(zip(problem.test.index[places], places, strict=True))
            parts.append(answer(part_of(problem, places), links, self))
        return in_order(parts, batches)

    def predict(self, problem: Problem) -> Predictions:
        self.asked.append(self._placed(row_questions(problem, self.regime), problem.test))
        return undecided(problem)

    def write(self, problem: Problem, generation: Generation) -> list[str]:
        self.asked.append(self._free_questions(problem, generation))
        return [""] * len(problem.test)

    def _free_questions(self, problem: Problem, generation: Generation) -> Questions:
        prompts = prompts_of(problem, self.regime.model_copy(update={"json_schema": False}))
        return self._placed(Questions(prompts, generation=generation), problem.test)

    def _placed(self, questions: Questions, rows: pd.DataFrame) -> Questions:
        return replace(questions, rows=[self.places.get(row, ()) for row in rows.index])


@dataclass(kw_only=True)
class _Asker(_Planner):
    """Puts the questions to the model."""

    conversation: Conversation
    planning: bool = False
    latest: dict[int, Exchange] = field(default_factory=dict)
    templates: set[str] = field(default_factory=set)
    unread: dict[tuple[Prompt, Generation | None], bool] = field(default_factory=dict)

    def predict(self, problem: Problem) -> Predictions:
        questions = self._placed(row_questions(problem, self.regime), problem.test)
        replies = self.conversation.ask(questions)
        answers = read_replies(problem, self.regime, questions.prompts, replies)
        examples = problem.examples_by_row
        for place, at in questions.about():
            self.latest[place] = Exchange(questions.prompts[at], answers.replies[at], examples[at])
        self.templates.add(problem.template)
        requests = ((prompt, questions.generation) for prompt in questions.prompts)
        self.unread.update(zip(requests, ~answers.predictions.valid, strict=True))
        return replace(answers.predictions, prompts=questions.prompts, replies=list(map(said_in, replies)))

    def write(self, problem: Problem, generation: Generation) -> list[str]:
        self.templates.add(problem.template)
        return [reply.text for reply in self.conversation.ask(self._free_questions(problem, generation))]


def _questions(links: Sequence[Link], problem: Problem, regime: Regime) -> list[Questions]:
    planner = _Planner(regime)
    try:
        planner.run(problem, links)
    except NeedsAnswers:
        return [*planner.asked, Questions([], more_may_follow=True)]
    return planner.asked


def _predict(links: Sequence[Link], problem: Problem, conversation: Conversation) -> Predictions:
    asker = _Asker(conversation.regime, conversation=conversation)
    own = asker.run(problem, links)
    exchanges = [asker.latest.get(place) for place in range(len(problem.test))]
    replies = [exchange.reply if exchange else NOT_ASKED for exchange in exchanges]
    prompts = [exchange.prompt for exchange in exchanges if exchange]
    predictions = described(own, Answers(own, prompts, replies), problem, conversation)

    shown = [exchange.examples if exchange else problem.examples.head(0) for exchange in exchanges]
    extras = {**predictions.extras, **own.extras, "n_examples": np.array([len(examples) for examples in shown])}
    differ_by_row = len({frozenset(examples.features.index) for examples in set(shown)}) > 1
    if (links[0].method.picks_examples or differ_by_row) and all(map(len, shown)):
        extras |= _vote(shown, len(problem.description.classes))

    provenance = {**predictions.provenance, **own.provenance, "method_code": chain_version(links)}
    for name in sorted(asker.templates - {problem.template}):
        if TEMPLATES[name].user:
            provenance[f"template {name}"] = TEMPLATES[name].listing

    warnings = {**predictions.warnings, **own.warnings}
    unread = sum(asker.unread.values())
    if unread:
        warnings["invalid"] = f"{unread:,} of the {len(asker.unread):,} replies to the method give no answer"
    variant = short_digest([predictions.variant, provenance])
    return replace(predictions, extras=extras, provenance=provenance, warnings=warnings, variant=variant, rows=None)


def _vote(shown: Sequence[Rows], classes: int) -> dict[str, NDArray[Any]]:
    """What each row's examples predict with no model: the share of each class among them, or their mean."""
    if not classes:
        return {"vote_prediction": np.array([examples.target.mean() for examples in shown])}
    counts = np.array([np.bincount(examples.target, minlength=classes) for examples in shown])
    vote = Predictions.from_logprobs(np.log(counts + HALF_A_VOTE))
    return {f"vote_{name}": array for name, array in vote.arrays().items()}
