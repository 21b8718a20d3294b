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
from tabgate.engines.calls import Generation
from tabgate.engines.pages import Pages, PromptPages, held
from tabgate.models.language.asking import NeedsAnswers, answer, in_order, part_of, undecided, without_repeats
from tabgate.models.language.by_row import Answers, censored_labels, described, prompts_of, read_replies, row_questions
from tabgate.models.language.exchanges import Latest, Unread
from tabgate.models.language.methods import Link, chain_version
from tabgate.models.language.options import Regime
from tabgate.models.language.protocols import ONLY_BOUNDS, Conversation, Protocol, Questions, said_in
from tabgate.models.predictions import CENSORED, Predictions, Problem
from tabgate.prompts.templates import TEMPLATES

# What the vote adds to each class's count, so that the log-odds of a unanimous one are finite.
HALF_A_VOTE = 0.5


def with_methods(links: Sequence[Link]) -> Protocol:
    return Protocol(partial(_questions, links), partial(_predict, links))


class Shown(NamedTuple):
    """What is kept of a row's examples. `which` is equal for the same rows in any order.

    `vote` is the count of each class among them, or a regression's mean.
    """

    size: int
    which: int
    vote: tuple[float, ...]

    @classmethod
    def of(cls, examples: Rows, classes: int) -> "Shown":
        vote: list[float] = []
        if len(examples):
            vote = np.bincount(examples.target, minlength=classes).tolist() if classes else [examples.target.mean()]
        return cls(len(examples), hash(frozenset(examples.features.index)), tuple(vote))


@dataclass
class _Planner:
    """Takes note of the questions. `places` has the place among the case's test rows of each row at hand."""

    regime: Regime
    planning: bool = True
    places: "pd.Series[int]" = field(init=False)
    asked: list[Questions] = field(default_factory=list)

    def run(self, problem: Problem, links: Sequence[Link]) -> Predictions:
        batches = without_repeats(problem)
        parts = []
        for places in batches:
            self.places = pd.Series(places, index=problem.test.index[places])
            parts.append(answer(part_of(problem, places), links, self))
        return in_order(parts, batches)

    def predict(self, problem: Problem) -> Predictions:
        self._note(self._placed(row_questions(problem, self.regime), problem.test))
        return undecided(problem)

    def write(self, problem: Problem, generation: Generation) -> list[str]:
        self._note(self._free_questions(problem, generation))
        return [""] * len(problem.test)

    def _note(self, questions: Questions) -> None:
        if self.asked and not isinstance(questions.prompts, Pages):
            questions = replace(questions, prompts=PromptPages(questions.prompts))
        self.asked.append(questions)

    def _free_questions(self, problem: Problem, generation: Generation) -> Questions:
        prompts = prompts_of(problem, self.regime.model_copy(update={"json_schema": False}))
        return self._placed(Questions(prompts, generation=generation), problem.test)

    def _placed(self, questions: Questions, rows: pd.DataFrame) -> Questions:
        """A row that a method has made up has no place."""
        found = self.places.index.get_indexer(rows.index)
        places = self.places.to_numpy()
        about = (int(places[at]) if at >= 0 else () for at in found)
        return replace(questions, rows=held(about, Pages))


@dataclass(kw_only=True)
class _Asker(_Planner):
    """Puts the questions to the model. `latest` and `shown` are of the last question about each row's label.

    `censored` marks the classes that had only a bound in any reply about a row.
    """

    conversation: Conversation
    shown: list[Shown]
    censored: NDArray[np.bool_]
    planning: bool = False
    latest: Latest = field(default_factory=Latest)
    templates: set[str] = field(default_factory=set)
    unread: Unread = field(default_factory=Unread)

    def predict(self, problem: Problem) -> Predictions:
        questions = self._placed(row_questions(problem, self.regime), problem.test)
        replies = self.conversation.replies_to(questions)
        answers = read_replies(problem, self.regime, questions.prompts, replies)
        examples = problem.examples_by_row
        summaries = {each: Shown.of(each, len(problem.description.classes)) for each in set(examples)}
        censored = censored_labels(answers.replies, self.censored.shape[1])
        for place, at in questions.about():
            self.shown[place] = summaries[examples[at]]
            self.censored[place] |= censored[at]
        self.latest.add(questions.about(), questions.prompts, answers.replies)
        self.templates.add(problem.template)
        self.unread.add(questions.generation, questions.prompts, ~answers.predictions.valid)
        return replace(answers.predictions, prompts=questions.prompts, replies=said_in(replies))

    def write(self, problem: Problem, generation: Generation) -> list[str]:
        self.templates.add(problem.template)
        return [reply.text for reply in self.conversation.replies_to(self._free_questions(problem, generation))]


def _questions(links: Sequence[Link], problem: Problem, regime: Regime) -> list[Questions]:
    planner = _Planner(regime)
    try:
        planner.run(problem, links)
    except NeedsAnswers:
        return [*planner.asked, Questions([], more_may_follow=True)]
    return planner.asked


def _predict(links: Sequence[Link], problem: Problem, conversation: Conversation) -> Predictions:
    rows = len(problem.test)
    classes = len(problem.description.classes)
    nothing = Shown.of(problem.examples.head(0), classes)
    asker = _Asker(
        conversation.regime,
        conversation=conversation,
        shown=[nothing] * rows,
        censored=np.zeros((rows, classes), dtype=bool),
    )
    own = asker.run(problem, links)
    prompts = asker.latest.prompts(rows)
    replies = asker.latest.replies(rows)
    predictions = described(own, Answers(own, prompts, replies), problem, conversation)

    shown = asker.shown
    extras = {**predictions.extras, **own.extras, "n_examples": np.array([examples.size for examples in shown])}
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
        warnings.setdefault("censored", ONLY_BOUNDS)
    unread, asked = asker.unread.counts()
    if unread:
        warnings["invalid"] = f"{unread:,} of the {asked:,} replies to the method give no answer"
    variant = short_digest([predictions.variant, provenance])
    return replace(predictions, extras=extras, provenance=provenance, warnings=warnings, variant=variant, rows=None)


def _vote(shown: Sequence[Shown], classes: int) -> dict[str, NDArray[Any]]:
    """What each row's examples predict with no model: the share of each class among them, or their mean."""
    votes = np.array([examples.vote for examples in shown])
    if not classes:
        return {"vote_prediction": votes[:, 0]}
    vote = Predictions.from_logprobs(np.log(votes + HALF_A_VOTE))
    return {f"vote_{name}": array for name, array in vote.arrays().items()}
