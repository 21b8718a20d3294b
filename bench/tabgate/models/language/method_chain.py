"""Runs the protocol `row` under a chain of methods, and records each row's prompt, reply and examples."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.hashing import short_digest
from tabgate.data.splits.rows import Rows
from tabgate.engines.batching import CompressedList, CompressedPrompts, compress_if_long
from tabgate.engines.interface import Generation
from tabgate.models.language.ask import (
    NeedsAnswers,
    batches_without_repeats,
    placeholder_predictions,
    restore_row_order,
    run_chain,
    select_test_rows,
)
from tabgate.models.language.conversation_log import InvalidReplyLog, LastExchanges
from tabgate.models.language.methods import ChainStep, chain_version
from tabgate.models.language.protocols import CENSORED_WARNING, Conversation, Protocol, Questions, reply_texts
from tabgate.models.language.row_protocol import (
    ParsedReplies,
    build_prompts,
    censored_labels,
    read_replies,
    row_questions,
    with_reply_details,
)
from tabgate.models.language_options import Regime
from tabgate.models.predictions import CENSORED, CHOICE, Predictions, Problem
from tabgate.prompts.templates import TEMPLATES

# What the vote adds to each class's count, so that the log-odds of a unanimous one are finite.
VOTE_SMOOTHING = 0.5


def protocol_with_methods(links: Sequence[ChainStep]) -> Protocol:
    return Protocol(partial(_questions, links), partial(_predict, links))


class ExampleSummary(NamedTuple):
    """A summary of the examples shown for one row.

    Attributes:
        which: A hash that is equal for the same examples in any order.
        vote: The count of each class among them, or their mean for a regression.
    """

    size: int
    which: int
    vote: tuple[float, ...]

    @classmethod
    def of(cls, examples: Rows, classes: int) -> "ExampleSummary":
        vote: list[float] = []
        if len(examples):
            vote = np.bincount(examples.target, minlength=classes).tolist() if classes else [examples.target.mean()]
        return cls(len(examples), hash(frozenset(examples.features.index)), tuple(vote))


@dataclass
class _Planner:
    """Records the questions without asking them. `places` maps the current rows to the case's test rows."""

    regime: Regime
    planning: bool = True
    places: "pd.Series[int]" = field(init=False)
    asked: list[Questions] = field(default_factory=list)

    def run(self, problem: Problem, links: Sequence[ChainStep]) -> Predictions:
        batches = batches_without_repeats(problem)
        parts = []
        for places in batches:
            self.places = pd.Series(places, index=problem.test.index[places])
            parts.append(run_chain(select_test_rows(problem, places), links, self))
        return restore_row_order(parts, batches)

    def predict(self, problem: Problem) -> Predictions:
        self._note(self._placed(row_questions(problem, self.regime), problem.test))
        return placeholder_predictions(problem)

    def write(self, problem: Problem, generation: Generation) -> list[str]:
        self._note(self._free_questions(problem, generation))
        return [""] * len(problem.test)

    def _note(self, questions: Questions) -> None:
        if self.asked and not isinstance(questions.prompts, CompressedList):
            questions = replace(questions, prompts=CompressedPrompts(questions.prompts))
        self.asked.append(questions)

    def _free_questions(self, problem: Problem, generation: Generation) -> Questions:
        regime = self.regime.model_copy(update={"regime": "gen", "json_schema": False})
        prompts = build_prompts(replace(problem, scoring=""), regime)
        return self._placed(Questions(prompts, generation=generation), problem.test)

    def _placed(self, questions: Questions, rows: pd.DataFrame) -> Questions:
        """Attach each prompt's position among the case's test rows. A row that a method made up has none."""
        found = self.places.index.get_indexer(rows.index)
        places = self.places.to_numpy()
        about = (int(places[at]) if at >= 0 else () for at in found)
        return replace(questions, rows=compress_if_long(about, CompressedList))


@dataclass(kw_only=True)
class _Asker(_Planner):
    """Sends the questions to the model. `latest` and `shown` describe the last question about each row.

    `censored` marks the classes whose score was only a bound in any reply about a row.
    """

    conversation: Conversation
    shown: list[ExampleSummary]
    censored: NDArray[np.bool_]
    planning: bool = False
    latest: LastExchanges = field(default_factory=LastExchanges)
    templates: set[str] = field(default_factory=set)
    unread: InvalidReplyLog = field(default_factory=InvalidReplyLog)

    def predict(self, problem: Problem) -> Predictions:
        questions = self._placed(row_questions(problem, self.regime), problem.test)
        replies = self.conversation.replies_to(questions)
        answers = read_replies(problem, self.regime, questions.prompts, replies)
        examples = problem.examples_by_row
        summaries = {each: ExampleSummary.of(each, len(problem.description.classes)) for each in set(examples)}
        censored = censored_labels(answers.replies, self.censored.shape[1])
        for place, at in questions.about():
            self.shown[place] = summaries[examples[at]]
            self.censored[place] |= censored[at]
        self.latest.add(questions.about(), questions.prompts, answers.replies)
        self.templates.add(problem.template)
        self.unread.add(questions.generation, questions.prompts, ~answers.predictions.valid)
        return replace(answers.predictions, prompts=questions.prompts, replies=reply_texts(replies))

    def write(self, problem: Problem, generation: Generation) -> list[str]:
        self.templates.add(problem.template)
        return [reply.text for reply in self.conversation.replies_to(self._free_questions(problem, generation))]


def _questions(links: Sequence[ChainStep], problem: Problem, regime: Regime) -> list[Questions]:
    problem = replace(problem, scoring=links[-1].method.scoring or problem.scoring)
    planner = _Planner(regime)
    try:
        planner.run(problem, links)
    except NeedsAnswers:
        return [*planner.asked, Questions([], more_may_follow=True)]
    return planner.asked


def _predict(links: Sequence[ChainStep], problem: Problem, conversation: Conversation) -> Predictions:
    problem = replace(problem, scoring=links[-1].method.scoring or problem.scoring)
    rows = len(problem.test)
    classes = len(problem.description.classes)
    nothing = ExampleSummary.of(problem.examples.head(0), classes)
    asker = _Asker(
        conversation.regime,
        conversation=conversation,
        shown=[nothing] * rows,
        censored=np.zeros((rows, classes), dtype=bool),
    )
    own = asker.run(problem, links)
    prompts = asker.latest.prompts(rows)
    replies = asker.latest.replies(rows)
    predictions = with_reply_details(own, ParsedReplies(own, prompts, replies), problem, conversation)

    shown = asker.shown
    extras = {**predictions.extras, "n_examples": np.array([examples.size for examples in shown]), **own.extras}
    if CENSORED in extras:
        extras[CENSORED] = asker.censored
    differ_by_row = len({examples.which for examples in shown}) > 1
    if (links[0].method.picks_examples or differ_by_row) and all(examples.size for examples in shown):
        extras |= _vote(shown, classes)

    provenance = {**predictions.provenance, **own.provenance, "method_code": chain_version(links)}
    for name in sorted(asker.templates - {problem.template}):
        if TEMPLATES[name].user:
            provenance[f"template {name}"] = TEMPLATES[name].listing

    warnings = {**predictions.warnings, **own.warnings}
    if asker.censored.any():
        warnings.setdefault("censored", CENSORED_WARNING)
    unread, asked = asker.unread.counts()
    if unread:
        warnings["invalid"] = f"{unread:,} of the {asked:,} replies to the method give no answer"
    variant = short_digest([predictions.variant, {key: text for key, text in provenance.items() if key != CHOICE}])
    return replace(predictions, extras=extras, provenance=provenance, warnings=warnings, variant=variant, rows=None)


def _vote(shown: Sequence[ExampleSummary], classes: int) -> dict[str, NDArray[Any]]:
    """What each row's examples predict with no model: the share of each class among them, or their mean."""
    votes = np.array([examples.vote for examples in shown])
    if not classes:
        return {"vote_prediction": votes[:, 0]}
    vote = Predictions.from_logprobs(np.log(votes + VOTE_SMOOTHING))
    return {f"vote_{name}": array for name, array in vote.arrays().items()}
